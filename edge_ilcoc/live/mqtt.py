"""Publishing readings to an MQTT broker, in a form that Home Assistant discovers.

Class names travel only inside JSON payloads, never in a topic or a template.
"""

from __future__ import annotations

import json
import logging
import re
import socket
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from .. import __version__
from ..errors import IlcocError, needs
from .addresses import shown
from .readings import Reading

PORTS = {"mqtt": 1883, "mqtts": 8883}
DISCOVERY = "homeassistant"
HEARTBEAT = 5.0  # seconds after which an unchanged label is published again
KEEPALIVE = 15  # seconds; the broker says `offline` for us after one and a half of these in silence
EXPIRY = 60  # seconds after which Home Assistant distrusts a state, should this process hang
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")  # Home Assistant ignores a discovery topic with any other letter

log = logging.getLogger(__name__)


class Publisher:
    """To mqtt[s]://[user:password@]host[:port][/name]. It connects in the background, and never holds up a caller."""

    def __init__(self, url: str) -> None:
        with needs("MQTT", 'Run `pip install ".[mqtt]"` in the project\'s folder.'):
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion

        self._broker = shown(url)
        try:
            parts = urlsplit(url)
            self.name = parts.path.strip("/") or _NOT_IN_NAME.sub("-", socket.gethostname())
            if not parts.hostname or _NOT_IN_NAME.search(self.name) or parts.query or parts.fragment:
                raise ValueError
            self._address = parts.hostname.encode("idna").decode(), parts.port or PORTS[parts.scheme]
            secure = PORTS[parts.scheme] == PORTS["mqtts"]
        except (KeyError, ValueError):
            raise IlcocError(
                "That is not a broker's URL. Give mqtt://user:password@host:port/name, or mqtts:// for TLS. Only the"
                " host is needed. The name may have letters, digits, - and _. Percent-encode signs in the password."
            ) from None
        self._topic = f"edge-ilcoc/{self.name}"
        self._reading = Reading("unavailable", problem="No frame has been seen yet.")
        self._due, self._failing = 0.0, False
        self._lock = threading.Lock()  # so that an older reading is never published after a newer one

        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id=f"edge-ilcoc-{self.name}")
        if parts.username:
            client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
        if secure:
            client.tls_set()
        client.will_set(f"{self._topic}/availability", "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 8)
        client.on_connect = lambda _client, _data, _flags, reason, _properties: self._connected(reason)
        client.on_connect_fail = lambda *_: self._failed("cannot be reached")
        client.on_disconnect = lambda *_: self._failed("has dropped the connection")
        client.on_message = lambda _client, _data, message: self._announce() if message.payload == b"online" else None

    def __enter__(self) -> Publisher:
        self._client.connect_async(*self._address, KEEPALIVE)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._failing = True  # leaving is not worth a warning
        self.publish(Reading("unavailable", previous=self._reading.label, problem="Watching has stopped."))
        with suppress(RuntimeError):  # it is not connected
            self._client.publish(f"{self._topic}/availability", "offline", qos=1, retain=True).wait_for_publish(2)
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, reading: Reading) -> None:
        with self._lock:
            self._reading = reading
            if reading.event != "update" or time.monotonic() >= self._due:
                self._send_state()
            if reading.event == "change":
                self._send(f"{self._topic}/event", json.dumps(reading.as_dict()), retain=False)

    def _send_state(self) -> None:
        self._due = time.monotonic() + HEARTBEAT
        state = f"{self._topic}/state", json.dumps(self._reading.as_dict())
        # In this order, no subscriber is ever told `online` beside a state that is not.
        if self._reading.event == "unavailable":
            self._send(f"{self._topic}/availability", "offline")
            self._send(*state)
        else:
            self._send(*state)
            self._send(f"{self._topic}/availability", "online")

    def _send(self, topic: str, payload: str, retain: bool = True) -> None:
        # At QoS 0 nothing queues up for an absent broker, to arrive when it is no longer true.
        if self._client.is_connected():
            self._client.publish(topic, payload, retain=retain)

    def _connected(self, reason: Any) -> None:
        if reason.is_failure:
            self._failed(f"refuses the connection ({reason})")
            return
        if self._failing:
            log.info("The broker %s is connected.", self._broker)
        self._failing = False
        self._client.subscribe(f"{DISCOVERY}/status")  # where Home Assistant says that it has started
        self._announce()

    def _failed(self, how: str) -> None:
        if not self._failing:
            log.warning("The broker %s %s. Recognition goes on, and it will be tried again.", self._broker, how)
        self._failing = True

    def _announce(self) -> None:
        device = f"edge-ilcoc-{self.name}"
        sensors = {
            "label": {"value_template": "{{ value_json.label }}", "icon": "mdi:eye-outline"},
            "confidence": {"value_template": "{{ (100 * value_json.confidence) | round }}", "unit_of_measurement": "%"},
        }
        for sensor, own in sensors.items():
            config = {
                "name": sensor.capitalize(),
                "unique_id": f"{device}-{sensor}",
                "state_topic": f"{self._topic}/state",
                "availability_topic": f"{self._topic}/availability",
                "expire_after": EXPIRY,
                "device": {"identifiers": [device], "name": f"edge-ilcoc {self.name}", "sw_version": __version__},
                "origin": {"name": "edge-ilcoc", "sw_version": __version__},
                **own,
            }
            self._send(f"{DISCOVERY}/sensor/{device}/{sensor}/config", json.dumps(config))
        with self._lock:
            self._send_state()
