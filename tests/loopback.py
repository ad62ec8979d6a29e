"""Real servers for the tests, each a process of its own on loopback. Run as a script, this is the camera."""

import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

PASSWORD = "s3cret-word"
PATIENCE = 60  # seconds; only a failing test waits this long


def until(condition):
    """Its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin") or pytest.skip(f"needs {name}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """A process that listens on `port`, and can be killed and started again."""

    def __init__(self):
        self.port = free_port()

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        until(self._listening)
        return self

    def kill(self, *_):
        self.process.kill()
        self.process.wait()

    __enter__, __exit__ = start, kill

    def _listening(self):
        assert self.process.poll() is None, "it did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Camera(Server):
    """An MJPEG camera with a password. It plays the JPEGs that `show` gave it, round and round."""

    def __init__(self, folder, rate=20):
        super().__init__()
        self.reel = Path(folder, "reel")
        self.url = f"http://admin:{PASSWORD}@127.0.0.1:{self.port}/stream"
        self.command = [sys.executable, __file__, str(self.port), str(self.reel), str(rate)]

    def show(self, *paths):
        """With no paths, it keeps the connection open and sends nothing."""
        self.reel.with_suffix(".new").write_text("\n".join(map(str, paths)))
        self.reel.with_suffix(".new").replace(self.reel)
        return self


class Broker(Server):
    """Mosquitto, with a password."""

    def __init__(self, folder):
        super().__init__()
        passwords, config = Path(folder, "passwords"), Path(folder, "mosquitto.conf")
        subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, "edge", PASSWORD], check=True)
        # Started by root, it would otherwise become a user who cannot read this folder.
        config.write_text(f"listener {self.port} 127.0.0.1\npassword_file {passwords}\nuser root\n")
        self.url = f"mqtt://edge:{PASSWORD}@127.0.0.1:{self.port}/porch"
        self.command = [program("mosquitto"), "-c", str(config)]


class Running:
    """A command that goes on, and the JSON lines that it prints."""

    def __init__(self, command):
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.out, self.err, self._lines = [], [], queue.Queue()
        self._readers = [threading.Thread(target=self._read, args=[name], daemon=True) for name in ("out", "err")]
        for reader in self._readers:
            reader.start()

    def _read(self, name):
        with getattr(self.process, f"std{name}") as stream:
            for line in stream:
                getattr(self, name).append(line)
                if name == "out":
                    self._lines.put(json.loads(line))
        if name == "out":
            self._lines.put(None)

    def expect(self, **fields):
        """The next line that has these fields."""
        deadline = time.monotonic() + PATIENCE
        while line := self._lines.get(timeout=max(deadline - time.monotonic(), 0)):
            if fields.items() <= line.items():
                return line
            assert time.monotonic() < deadline, f"no line had {fields}; the last was {line}"
        raise AssertionError(f"it ended with {self.stop()}: {''.join(self.err)}")

    def stop(self):
        """As systemd would. It gives the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            for reader in self._readers:
                reader.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class _Stream(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != f"Basic {b64encode(f'admin:{PASSWORD}'.encode()).decode()}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        start = time.monotonic()
        with suppress(ConnectionError):
            for number in range(1 << 60):
                time.sleep(max(start + number / float(sys.argv[3]) - time.monotonic(), 0))
                if paths := Path(sys.argv[2]).read_text().splitlines():
                    # Decoders ignore what follows a JPEG, so the time of sending can ride there.
                    jpeg = Path(paths[number % len(paths)]).read_bytes() + b"%20.6f" % time.monotonic()
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                    self.wfile.write(head + jpeg + b"\r\n")


def sent_at(frame):
    """When the camera sent this frame, by `time.monotonic`."""
    return float(frame.photo()[-20:])


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), _Stream).serve_forever()
