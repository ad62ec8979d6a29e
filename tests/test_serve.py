"""The HTTP service. Most tests call the app in this process; the rest run the real command."""

import asyncio
import io
import json
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import onnxruntime
import pytest
from PIL import Image

from edge_ilcoc import Bank
from edge_ilcoc.drawings import draw
from edge_ilcoc.server.access import PUBLIC, Tokens
from edge_ilcoc.server.app import create_app
from edge_ilcoc.server.uploads import MOST_BYTES

from .conftest import command, files_in
from .filming import footage
from .loopback import Running

TEACH, PREDICT = "t" * 20, "p" * 20


def encoded(picture, kind="JPEG"):
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(file := io.BytesIO(), kind)
    return file.getvalue()


def form(pictures, field="photos"):
    return [(field, (f"{number}.jpg", encoded(picture))) for number, picture in enumerate(pictures)]


STAR, KEYBOARD = (encoded(draw(thing, 1, seed=1)[0]) for thing in ("star", "keyboard"))


def caller(bank, *tokens, peer="127.0.0.1"):
    """A function from a method and a path to the app's response."""
    app = create_app(bank, Tokens(*tokens or (None, None)))

    async def request(*arguments, **options):
        transport = httpx.ASGITransport(app, client=(peer, 1))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost:8000") as client:
            return await client.request(*arguments, **options)

    return lambda *arguments, **options: asyncio.run(request(*arguments, **options))


@pytest.fixture
def call(bank):
    return caller(bank)


def private_routes(call):
    paths = call("GET", "/openapi.json").json()["paths"]
    return [(method, path) for path in paths if path not in PUBLIC for method in paths[path]]


def test_predict_gives_the_librarys_answer_for_a_body_and_for_a_form(call, bank):
    expected = bank.predict(STAR, top=2).as_dict()
    assert call("POST", "/predict?top=2", content=STAR).json() == expected and expected["label"] == "star"
    assert call("POST", "/predict?top=2", files={"file": STAR}).json() == expected
    assert call("POST", "/predict", content=KEYBOARD).json()["label"] is None
    assert call("POST", "/predict?strictness=0", content=KEYBOARD).json()["label"] is not None


def test_learn_rename_forget_and_undo(call):
    def label():
        return call("POST", "/predict", content=KEYBOARD).json()["label"]

    files = [*form(draw("keyboard", 8)), ("photos", ("notes.txt", b"no photo"))]
    lesson = call("POST", "/learn?class=keyboard", files=files).json()
    assert lesson["classes"][0]["added"] == 8 and "notes.txt" in lesson["unreadable"][0] and label() == "keyboard"
    call("POST", "/rename", params={"class": "keyboard", "to": (name := "../<b>é&?#")})
    assert label() == name == call("GET", "/classes").json()["classes"][-1]["name"]
    call("POST", "/forget", params={"class": name})
    assert label() is None
    assert call("POST", "/undo").json()["details"] == [f"+ {name}"] and label() == name


def test_frames_of_one_view_count_once_across_requests(call):
    def photos(view, seed):
        files = form(footage([view], 6, seed=seed))
        return call("POST", "/learn?class=keyboard&frames=true", files=files).json()["classes"][0]["photos"]

    first, second = draw("keyboard", 2)
    assert [photos(first, 0), photos(first, 1), photos(second, 2), photos(first, 3)] == [1, 1, 2, 2]


def test_the_export_runs(call, bank):
    session = onnxruntime.InferenceSession(call("GET", "/export").content)
    (index,) = session.run(["label"], {"image": np.asarray(Image.open(io.BytesIO(STAR)))})
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"])[index.item()] == "star"


def test_health_notices_a_damaged_bank_and_says_no_more(call, bank):
    assert call("GET", "/health").json() == {"status": "ok", "bank": True, "camera": None}
    max((bank.path / "index").iterdir()).write_bytes(b"torn")
    answer = caller(Bank(bank.path))("GET", "/health")
    assert (answer.status_code, answer.json()) == (503, {"status": "failing", "bank": False, "camera": None})


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("/predict", {}, "Send one"),
        ("/predict", {"content": b"text"}, "not an image"),
        ("/predict", {"content": __file__.encode()}, "not an image"),  # a body is never taken for a path
        ("/predict", {"files": form(draw("star", 2))}, "Send one"),
        ("/predict?top=many", {"content": STAR}, "top"),
        ("/predict", {"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "boundary"),
        ("/predict", {"content": b"xyz", "headers": {"content-type": "multipart/form-data; boundary=a"}}, "form"),
        ("/learn", {"content": STAR}, "class"),
        ("/learn?class=new", {}, "No photos"),
        ("/learn?class=new", {"content": b"text"}, "not an image"),
        ("/learn?class=new", {"data": {"class": "new"}, "files": {"photos": STAR}}, "in the URL"),
        ("/learn?class=a%1Bb", {"content": STAR}, "control characters"),
        ("/rename?class=star&to=leaf", {}, "already"),
        ("/forget?class=stor", {}, "Did you mean 'star'"),
    ],
)
def test_bad_requests_get_a_reason_and_change_nothing(call, bank, path, options, cause):
    before = files_in(bank.path)
    answer = call("POST", path, **options)
    assert answer.status_code == 400 and cause in answer.json()["error"] and files_in(bank.path) == before


def test_an_upload_over_the_limit_is_refused_without_being_read(call):
    sent = 0

    async def endless():
        nonlocal sent
        while True:
            sent += 1 << 20
            yield bytes(1 << 20)

    declared = {"content-length": str(MOST_BYTES + 1)}
    assert call("POST", "/predict", content=endless(), headers=declared).status_code == 413 and sent == 0
    assert call("POST", "/predict", content=endless()).status_code == 413 and sent <= MOST_BYTES + (1 << 20)


def test_a_large_upload_never_touches_the_disk(call, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda *_, **__: pytest.fail("it was spooled to a file"))
    large = encoded(draw("star", 1, seed=1, side=1200)[0], "BMP")
    assert len(large) > 4e6 and call("POST", "/predict", files={"file": large}).json()["label"] == "star"


def test_each_token_opens_what_it_should_and_no_more(bank):
    call, before = caller(bank, TEACH, PREDICT, peer="192.0.2.1"), files_in(bank.path)

    def let_in(token):
        options = {"content": STAR, "params": {"class": "star", "to": "sun"}}
        options["headers"] = {"authorization": f"Bearer {token}"} if token else {}
        return {path for method, path in routes if call(method, path, **options).status_code not in (401, 403)}

    routes = private_routes(call)
    assert let_in(None) == let_in(TEACH[:-1]) == set()
    assert let_in(PREDICT) == {"/predict", "/classes", "/camera"} and files_in(bank.path) == before
    assert let_in(TEACH) == {path for _, path in routes} >= {"/learn", "/export", "/camera/frame"}
    assert {call("GET", path).status_code for path in PUBLIC} == {200}


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://other.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"host": "other.example:8000", "origin": "http://other.example:8000", "sec-fetch-site": "same-origin"},
    ],
)
def test_another_site_is_refused(call, headers):
    answers = [call(method, path, headers=headers) for method, path in private_routes(call)]
    assert {answer.status_code for answer in answers} == {403}
    assert not any("access-control-allow-origin" in answer.headers for answer in answers)


def test_without_a_token_a_caller_behind_a_proxy_is_refused(bank):
    assert caller(bank, peer="192.0.2.1")("GET", "/classes").status_code == 403


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--host", "0.0.0.0"), "--token"),
        (("--host", ""), "--token"),
        (("--token", "short"), "16 or more"),
        (("--token", ""), "16 or more"),
        (("--token", TEACH, "--predict-token", TEACH), "the same"),
        (("--mqtt", "mqtt://"), "--source"),
        (("--preset", "accurate"), "preset fast"),
        (("--preset", "quick"), "no preset"),
        (("--port", 70000), "Cannot listen"),
    ],
)
def test_unsafe_or_impossible_options_are_refused(cli, bank, options, cause):
    ran = cli("serve", "--port", 0, *options)
    assert ran.status == 1 and cause in ran.err and TEACH not in ran.err


def test_a_port_in_use_is_refused(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = cli("serve", "--port", taken.getsockname()[1])
    assert ran.status == 1 and "already in use" in ran.err


def test_sixteen_clients_predict_while_another_teaches(bank):
    done = threading.Event()

    def predict_until_done():
        labels = []
        with httpx.Client(base_url=url, timeout=60) as client:
            while not labels or not done.is_set():
                labels.append(client.post("predict", content=STAR).raise_for_status().json()["label"])
        return labels

    with Running(command("serve", "--port", 0, "--json")) as service, ThreadPoolExecutor(16) as pool:
        url = service.expect()["url"]
        assert url.startswith("http://127.0.0.1:")
        clients = [pool.submit(predict_until_done) for _ in range(16)]
        try:
            for name in ("one", "two"):
                httpx.post(f"{url}learn?class={name}", files=form(draw("keyboard", 8)), timeout=60).raise_for_status()
                assert httpx.post(f"{url}predict", content=KEYBOARD, timeout=60).json()["label"] == name
                httpx.post(f"{url}forget?class={name}", timeout=60).raise_for_status()
        finally:
            done.set()
        assert {label for client in clients for label in client.result()} == {"star"}
        assert service.stop() == 0 and not service.err
