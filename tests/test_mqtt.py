"""Publishing to a real Mosquitto."""

import json
import re
from contextlib import contextmanager

import httpx
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from .conftest import command
from .loopback import PASSWORD, Broker, Camera, Running, free_port, until

STATE, AVAILABILITY, EVENT = (f"edge-ilcoc/porch/{topic}" for topic in ("state", "availability", "event"))
CONFIG = "homeassistant/sensor/edge-ilcoc-porch/label/config"


class Listener:
    """The last payload of each topic."""

    def __init__(self, client):
        self.client, self.heard = client, {}
        client.on_connect = lambda *_: client.subscribe("#")
        client.on_message = lambda _client, _data, message: self.heard.update({message.topic: message.payload.decode()})

    def hears(self, topic, payload):
        until(lambda: self.heard.get(topic) == payload)

    def hears_json(self, topic, **fields):
        until(lambda: topic in self.heard and fields.items() <= json.loads(self.heard[topic]).items())
        return json.loads(self.heard[topic])


@contextmanager
def listening(broker):
    listener = Listener(client := Client(CallbackAPIVersion.VERSION2))
    client.username_pw_set("edge", PASSWORD)
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    try:
        yield listener
    finally:
        client.disconnect()
        client.loop_stop()


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as broker:
        yield broker


@pytest.fixture
def camera(tmp_path, pictures):
    with Camera(tmp_path).show(pictures / "test/star/00.jpg") as camera:
        yield camera


def watching(camera, url):
    return Running(command("watch", camera.url, "--json", "--mqtt", url))


def test_it_announces_itself_follows_the_camera_and_says_goodbye(bank, broker, camera, pictures):
    bank.rename("leaf", name := 'a/+/# {{ 1 }} "葉"')
    with listening(broker) as listener, watching(camera, broker.url) as watcher:
        config = listener.hears_json(CONFIG, state_topic=STATE, availability_topic=AVAILABILITY)
        assert config["unique_id"] and config["device"]["identifiers"]
        listener.hears_json(STATE, label="star")
        listener.hears(AVAILABILITY, "online")
        camera.show(pictures / "test/leaf/00.jpg")
        listener.hears_json(EVENT, label=name, previous="star")
        camera.kill()
        listener.hears(AVAILABILITY, "offline")
        listener.hears_json(STATE, event="unavailable", label=None)
        camera.start()
        listener.hears(AVAILABILITY, "online")
        assert all(re.fullmatch(r"[a-z/-]+", topic) for topic in listener.heard)
        assert watcher.stop() == 0
        listener.hears(AVAILABILITY, "offline")
        listener.hears_json(STATE, label=None)
    assert PASSWORD not in str([listener.heard, watcher.out, watcher.err]) and not watcher.err


def test_it_announces_again_when_home_assistant_starts_and_a_crash_leaves_it_offline(bank, broker, camera):
    with listening(broker) as listener, watching(camera, broker.url) as watcher:
        listener.hears(AVAILABILITY, "online")
        listener.hears_json(CONFIG)
        listener.heard.clear()
        listener.client.publish("homeassistant/status", "online")
        listener.hears_json(CONFIG)
        listener.hears_json(STATE, label="star")
        watcher.process.kill()
        listener.hears(AVAILABILITY, "offline")


def test_recognition_goes_on_without_the_broker_which_is_told_all_when_it_is_back(bank, broker, camera, pictures):
    broker.kill()
    with watching(camera, broker.url) as watcher:
        watcher.expect(label="star")
        until(lambda: "cannot be reached" in "".join(watcher.err))
        for thing in ("leaf", "orange"):  # before the first connection, and then after it
            camera.show(pictures / f"test/{thing}/00.jpg")
            watcher.expect(label=thing)
            with broker, listening(broker) as listener:  # a new Mosquitto has retained nothing
                listener.hears_json(CONFIG)
                listener.hears_json(STATE, label=thing)
                listener.hears(AVAILABILITY, "online")
        assert watcher.stop() == 0
    assert PASSWORD not in "".join(watcher.err)


def test_a_wrong_password_is_reported_and_never_shown(bank, broker, camera):
    with watching(camera, broker.url.replace(PASSWORD, f"{PASSWORD}x")) as watcher:
        until(lambda: "Not authorized" in "".join(watcher.err))
        watcher.expect(label="star")
    assert PASSWORD not in "".join(watcher.err)


def test_the_service_shares_its_camera_between_the_page_and_mqtt(broker, camera):
    arguments = "serve", "--port", 0, "--json", "--preset", "fast", "--source", camera.url, "--mqtt", broker.url
    with listening(broker) as listener, Running(command(*arguments)) as service:
        url = service.expect()["url"]
        listener.hears(AVAILABILITY, "offline")  # the bank is empty
        httpx.post(f"{url}learn?class=star", content=httpx.get(f"{url}camera/frame").content, timeout=60)
        listener.hears_json(STATE, label="star")
        assert httpx.get(f"{url}camera").json()["label"] == "star"
        camera.kill()
        listener.hears(AVAILABILITY, "offline")
        assert [httpx.get(url + path).status_code for path in ("camera/frame", "health", "classes")] == [503, 503, 200]
        assert service.stop() == 0
    assert PASSWORD not in "".join(service.err)


@pytest.mark.parametrize(
    "url",
    ["{1}", "http://a:{0}@{1}", "mqtt://a:{0}", "mqtt://a:{0}@{1}/a/b", "mqtt://a:{0}@{1}/+", "mqtt://"],
)
def test_a_bad_broker_url_is_refused(cli, bank, url):
    ran = cli("watch", "/dev/video97", "--mqtt", url.format(PASSWORD, f"127.0.0.1:{free_port()}"))
    assert ran.status == 1 and "not a broker's URL" in ran.err and PASSWORD not in ran.err
