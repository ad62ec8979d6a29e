"""Teaching from videos, streams and a camera's frames."""

import json
import os
import shutil
import socket
import subprocess
import sys
from itertools import cycle

import av
import numpy as np
import pytest
from PIL import Image

from edge_ilcoc import Bank, IlcocError, Video, presets
from edge_ilcoc.backbone import Seen
from edge_ilcoc.drawings import draw
from edge_ilcoc.live.addresses import shown
from edge_ilcoc.live.views import Views
from edge_ilcoc.photos import Item

from .conftest import TAUGHT, files_in, process
from .filming import film, footage
from .loopback import PASSWORD, Camera, free_port

VIEWS = 6


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """For each taught thing, six views of one second each, from an unsteady hand."""
    folder = tmp_path_factory.mktemp("clips")
    return {thing: film(folder / f"{thing}.mp4", footage(draw(thing, VIEWS), 10, shake=0.01)) for thing in TAUGHT}


def still(count, thing="keyboard", seed=0):
    return list(footage(draw(thing, 1), count, seed=seed))


def test_a_video_teaches_as_well_as_its_views_and_better_than_its_frames_as_files(clips, tmp_path):
    def found(name, classes):
        bank = Bank(tmp_path / name)
        bank.learn_all(classes, preset="fast")
        return np.mean([each.label == thing for thing in TAUGHT for each in bank.predict_all(draw(thing, 20, seed=1))])

    for thing, clip in clips.items():
        (tmp_path / thing).mkdir()
        for number, frame in enumerate(Video(clip)):
            Image.fromarray(frame).save(tmp_path / thing / f"{number}.bmp")
    from_video = found("video", clips)
    assert from_video >= found("photos", {thing: draw(thing, VIEWS) for thing in TAUGHT}) - 0.05
    assert from_video >= found("files", {thing: tmp_path / thing for thing in TAUGHT}) + 0.3


def test_a_video_is_given_like_a_photo_and_a_second_time_adds_nothing(cli, clips, pictures, bank_path):
    arguments = "learn", "--class", "star", clips["star"], pictures / "test/star/00.jpg", "--preset", "fast", "--json"
    (lesson,) = json.loads(cli(*arguments).out)["classes"]
    assert VIEWS < lesson["added"] <= 2 * VIEWS and lesson["added"] + lesson["skipped"] == 61
    before = files_in(bank_path)
    assert json.loads(cli(*arguments).out)["classes"][0]["added"] == 0
    assert files_in(bank_path) == before


@pytest.mark.parametrize(("limit", "taken"), [(("--frames", 7), 7), (("--seconds", 1.5), 15)])
def test_frames_and_seconds_limit_a_video(cli, bank, clips, limit, taken):
    (lesson,) = json.loads(cli("learn", "-c", "new", clips["star"], *limit, "--json").out)["classes"]
    assert lesson["added"] + lesson["skipped"] == taken


def test_a_quick_video_is_read_at_ten_frames_a_second(tmp_path):
    assert len(list(Video(film(tmp_path / "a.mkv", still(60), rate=30)))) == 20


@pytest.mark.skipif(not hasattr(av.VideoStream, "set_display_rotation"), reason="this PyAV cannot write such a video")
def test_a_phones_video_is_turned_upright(tmp_path):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:8] = 255
    (frame,) = Video(film(tmp_path / "a.mov", [pixels], rotation=90))  # anticlockwise, so the top goes to the left
    assert frame.shape == (64, 48, 3) and frame[:, :6].min() > 200 and frame[:, 10:].max() < 50


@pytest.mark.parametrize(
    "given",
    [
        lambda frames: frames,
        lambda frames: iter(frames),
        lambda frames: np.stack(frames),
        lambda frames: [Image.fromarray(frame) for frame in frames],
        lambda frames: Video(frames),
        lambda frames: Video(cycle(frames).__next__, frames=5),
    ],
    ids=["list", "iterator", "stack", "images", "video", "function"],
)
def test_a_cameras_frames_of_one_view_count_once_however_they_are_handed_over(bank, given):
    assert bank.learn("keyboard", given(still(12))).classes[0].photos == 1


def test_frames_handed_over_one_call_at_a_time_count_once(bank):
    for frame in still(4):
        lesson = bank.learn("keyboard", frame)
    assert lesson.classes[0].photos == 1


def test_distinct_pictures_in_memory_and_all_photo_files_count_in_full(bank, tmp_path):
    assert bank.learn("keyboard", [np.asarray(each) for each in draw("keyboard", 12)]).classes[0].photos == 12
    for number, frame in enumerate(still(5)):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    assert bank.learn("burst", sorted(tmp_path.glob("*.png"))).classes[0].photos == 5


def test_in_a_varied_class_a_stronger_shake_is_still_one_view():
    preset, random = presets.named("fast"), np.random.default_rng(0)
    poses = random.normal(size=(60, preset.width))  # with their frames, more than wait at one time
    frames = np.repeat(poses, 5, axis=0) + random.normal(0, 0.3, (300, preset.width))  # ‖z − z′‖² ≈ 0.17·‖z‖²
    seen = [Seen(Item("", b"", frame=True), None, place, {"embedding": z}) for place, z in enumerate(frames)]
    kept = [each.fingerprint for each in Views().distinct(seen, preset, set(), None) if not each.repeat]
    assert kept == list(range(0, 300, 5))


def test_a_view_is_known_in_a_later_lesson_and_new_again_after_undo(bank):
    bank.learn("keyboard", draw("keyboard", 40, seed=5))  # too many for the head alone to recall each
    added = [bank.learn("keyboard", Video(still(3, seed=seed))).classes[0].added for seed in range(2)]
    bank.undo()
    assert [*added, bank.learn("keyboard", Video(still(3, seed=2))).classes[0].added] == [1, 0, 1]


def test_a_view_that_another_process_taught_is_known(bank, clips):
    bank.learn("keyboard", Video(footage(draw("keyboard", VIEWS), 2)))
    assert Bank(bank.path).learn("keyboard", Video(still(3, seed=1))).classes[0].added == 0
    assert Bank(bank.path).learn("keyboard", Video(draw("keyboard", 1, seed=9))).classes[0].added == 1


def test_learning_from_a_stream_writes_no_frame_and_prints_no_password(bank, pictures, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    before = set(files_in(bank.path))
    with Camera(tmp_path).show(*sorted((pictures / "test/keyboard").iterdir())) as camera:
        arguments = "learn", "-c", "keyboard", camera.url, "--frames", 20, "--verbose"
        ran = process(*arguments, cwd=scratch, env={**os.environ, "TMPDIR": str(scratch)})
    assert ran.status == 0 and PASSWORD not in ran.out + ran.err
    assert 2 <= bank.state().entry("keyboard").photos <= 6
    assert bank.predict(pictures / "test/keyboard/00.jpg").label == "keyboard"
    assert not list(scratch.iterdir())
    assert sorted(name.split("/")[0] for name in set(files_in(bank.path)) - before) == ["heads", "index"]


def test_a_stream_that_dies_while_teaching_teaches_nothing(bank, pictures, tmp_path):
    with Camera(tmp_path).show(pictures / "test/keyboard/00.jpg") as camera:
        dying = Bank(bank.path, threads=1, progress=lambda *_: camera.kill())
        with pytest.raises(IlcocError, match=r"127\.0\.0\.1"):
            dying.learn("keyboard", Video(camera.url, seconds=60))
    assert "keyboard" not in bank.classes()


@pytest.mark.parametrize("command", [("learn", "-c", "new"), ("watch",), ("serve", "--port", "0", "--source")])
def test_bad_sources_get_a_clear_error(cli, bank, clips, tmp_path, command):
    whole = clips["star"].read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.mkv").touch()
    before = files_in(bank.path)
    with Camera(tmp_path).show() as camera:
        for source, cause in {
            "/dev/video97": "There is no camera",
            tmp_path / "absent.mp4": "Cannot find",
            tmp_path / "cut.mp4": "broken",
            tmp_path / "empty.mkv": "broken",
            f"rtsp://admin:{PASSWORD}@127.0.0.1:{free_port()}/live": "Connection refused",
            f"http://127.0.0.1:{free_port()}/video?password={PASSWORD}": "Connection refused",
            camera.url.replace("admin", "nobody"): "401",
            f"gopher://admin:{PASSWORD}@127.0.0.1": "starts with rtsp",
        }.items():
            ran = cli(*command, source)
            assert (ran.status, ran.out) == (1, "") and cause in ran.err and PASSWORD not in ran.err, ran.err
    assert files_in(bank.path) == before


def test_a_server_that_never_answers_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(IlcocError, match="no answer in"):
        list(Video(f"rtsp://127.0.0.1:{silent.getsockname()[1]}/live", timeout=0.3))


def test_a_playlist_in_a_video_file_reaches_no_server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        segment = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{segment}\n#EXT-X-ENDLIST\n")
        with pytest.raises(IlcocError, match="Cannot open"):
            list(Video(tmp_path / "a.m3u8", timeout=0.3))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:{0}@{1}/live",
        "rtsp://admin:a@{0}@{1}/live",
        "rtsp://admin:{0}/a#b@{1}/live",
        "rtsp://{1}/user=admin_password={0}",
        "http://{1}/video?password=a@{0}",
        "rtsp://admin:{0}",
        "rtsp:/admin:{0}@{1}",
        "admin:{0}@{1}/live",
    ],
)
def test_no_form_of_address_shows_its_password(cli, bank, address):
    address = address.format(PASSWORD, f"127.0.0.1:{free_port()}")
    printed = [cli("predict", address, "--json"), cli("learn", address), shown(address), Video(address)]
    printed += [cli("watch", "/dev/video97", address), cli("serve", "--port", -1, address)]
    assert PASSWORD not in repr(printed)


@pytest.mark.filterwarnings("always:The videos")
def test_a_video_where_photos_belong_says_what_to_do(cli, bank, clips, pictures, tmp_path):
    (folder := tmp_path / "set" / "keyboard").mkdir(parents=True)
    shutil.copy(clips["star"], folder)
    for arguments in (("predict", clips["star"]), ("predict", folder), ("learn", folder.parent)):
        ran = cli(*arguments)
        assert ran.status == 1 and "learn --class NAME VIDEO" in ran.err
    shutil.copy(pictures / "test/keyboard/00.jpg", folder)
    ran = cli("learn", folder.parent)
    assert ran.status == 0 and "videos in" in ran.err and "learn --class NAME VIDEO" in ran.err


@pytest.mark.parametrize("limit", [("--frames", 0), ("--seconds", -1), ("--seconds", "nan")])
def test_impossible_limits_are_refused(cli, bank, clips, limit):
    ran = cli("learn", "-c", "new", clips["star"], *limit)
    assert ran.status == 1 and "above 0" in ran.err


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("av", "video", ("watch", "/dev/video97")),
        ("paho.mqtt.client", "mqtt", ("watch", "/dev/video97", "--mqtt", "mqtt://")),
        ("uvicorn", "serve", ("serve", "--port", 0)),
    ],
)
def test_a_missing_extra_is_named(cli, bank, monkeypatch, module, extra, arguments):
    monkeypatch.setitem(sys.modules, module, None)
    ran = cli(*arguments)
    assert ran.status == 1 and f'pip install ".[{extra}]"' in ran.err


def test_predict_imports_none_of_the_extras(bank, pictures):
    command = [sys.executable, "-X", "importtime", "-m", "edge_ilcoc", "predict", pictures / "test/star/00.jpg"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "onnxruntime" in imported and not imported & {"av", "paho", "fastapi", "uvicorn", "edge_ilcoc.live.video"}
