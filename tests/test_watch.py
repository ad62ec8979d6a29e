"""`watch`: steady labels that are never stale."""

import json
import os
import pty
import subprocess
import threading
from contextlib import closing, suppress
from itertools import islice

import pytest
from PIL import Image

from edge_ilcoc import Bank, IlcocError, Prediction, Video, watch
from edge_ilcoc.drawings import THINGS, draw
from edge_ilcoc.live import unsure, watching
from edge_ilcoc.live.readings import Vote

from .conftest import TAUGHT, command, process
from .filming import Lens, film, footage
from .loopback import PASSWORD, Camera, Running, until


def one(thing):
    return draw(thing, 1, seed=1)[0]


def next_event(readings):
    return next(reading for reading in islice(readings, 200) if reading.event != "update")


@pytest.fixture
def no_timer(monkeypatch):
    monkeypatch.setattr(watching, "REFRESH", 3600)


@pytest.mark.parametrize(
    ("answers", "labels"),
    [
        ("aaabaabaaa", "aaaaaaaaaa"),  # flicker
        ("aaaaabbbbb", "aaaaaaabbb"),
        ("aaaaabcdbc", "aaaaaaaaac"),  # no majority, but the old label must not outlive its votes
    ],
)
def test_the_label_is_a_vote(answers, labels):
    vote = Vote(5)
    assert "".join(vote.add(Prediction(None, answer)) or vote.label for answer in answers) == labels


def test_a_video_file_gives_an_event_for_each_change_and_then_ends(cli, bank, tmp_path):
    clip = film(tmp_path / "a.mp4", footage(map(one, THINGS), 10))
    ran = cli("watch", clip, "--json", "--changes", "--steady", 1)
    events = [json.loads(line) for line in ran.out.splitlines()]
    assert ran.status == 0 and {event["event"] for event in events} == {"change"}
    assert [(event["previous"], event["label"]) for event in events] == list(
        zip([None, *TAUGHT], [*TAUGHT, None], strict=True)
    )


def test_a_list_of_frames_plays_like_a_recording(bank):
    frames = list(footage([one("star"), one("leaf")], 10))
    assert [each.label for each in watch(bank, frames, steady=1) if each.event == "change"] == ["star", "leaf"]


def test_a_slow_reader_gets_the_newest_frame_and_no_backlog(bank):
    lens = Lens(one("star"))
    with closing(watch(bank, lens, steady=1)) as readings:
        assert next(readings).label == "star"
        for thing in ("orange", "leaf"):
            taken = lens.show(one(thing))
            until(lambda: lens.taken > taken + 10)  # noqa: B023
        assert next(readings).label == "leaf"


def test_the_model_rests_on_a_still_scene_and_wakes_when_it_moves(bank, no_timer):
    lens = Lens(one("star"))

    def change_later():
        until(lambda: lens.taken > 100)
        lens.show(one("leaf"))

    threading.Thread(target=change_later).start()
    with closing(watch(bank, lens, steady=3)) as readings:
        answers = [reading.prediction.label for reading in islice(readings, 5)]
    assert answers == ["star", "star", "star", "leaf", "leaf"]


def test_a_change_too_slight_to_see_is_found_by_the_timer(bank, monkeypatch):
    monkeypatch.setattr(watching, "stirred", lambda *_: False)
    monkeypatch.setattr(watching, "REFRESH", 0.2)
    lens = Lens(one("star"))
    with closing(watch(bank, lens, steady=3)) as readings:
        assert [reading.label for reading in islice(readings, 3)] == ["star"] * 3
        lens.show(one("leaf"))
        assert next_event(readings).label == "leaf"


def test_a_still_scene_follows_the_bank_as_another_process_changes_it(bank, pictures, no_timer):
    with closing(watch(bank, Lens(one("keyboard")))) as readings:
        assert [reading.label for reading in islice(readings, 5)] == [None] * 5
        assert process("learn", "-c", "keyboard", pictures / "test/keyboard").status == 0
        assert next(readings).label == "keyboard"
        other = Bank(bank.path)
        for name in other.classes():
            other.forget(name)
        assert "has no classes" in next(readings).problem
        other.undo()
        assert next(readings).label == "keyboard"


def test_it_reconnects_after_the_camera_is_killed_and_after_it_stalls(bank, pictures, tmp_path):
    camera = Camera(tmp_path).show(pictures / "test/star/00.jpg")
    with camera, Running(command("watch", camera.url, "--json", "--timeout", 2)) as watcher:
        watcher.expect(event="change", label="star")
        camera.kill()
        watcher.expect(event="unavailable", label=None, previous="star")
        camera.show(pictures / "test/leaf/00.jpg").start()
        watcher.expect(event="change", label="leaf")
        camera.show()
        watcher.expect(event="unavailable", previous="leaf")
        camera.show(pictures / "test/leaf/00.jpg")
        watcher.expect(event="change", label="leaf", previous=None)
        assert watcher.stop() == 0
    assert PASSWORD not in "".join(watcher.out + watcher.err)


def test_a_few_broken_frames_are_passed_over_and_many_make_it_unavailable(bank):
    lens, whole = Lens(one("star")), range(20, 1 << 30)

    def camera():
        frame = lens()
        return frame if lens.taken in whole else b"torn"

    with closing(watch(bank, Video(camera, timeout=2))) as readings:
        assert next(readings).label == "star"
        whole = range(0)
        assert "not an image" in next_event(readings).problem


def test_an_error_in_the_callers_camera_reaches_the_caller(bank):
    with pytest.raises(ZeroDivisionError):
        next(watch(bank, lambda: 1 / 0))


def test_only_unsure_frames_are_saved_once_each_and_no_more_than_asked(bank, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(unsure, "GAP", 0)
    folder = tmp_path / "unsure"

    def saved_after(*views):
        lens = Lens(one("star"))
        with closing(watch(bank, lens, steady=3, unsure=folder, most_unsure=3)) as readings:
            next(readings)
            for view in views:
                taken = lens.show(view)
                until(lambda: lens.taken > taken + 2)  # noqa: B023
                list(islice(readings, 3))
        return sorted(folder.iterdir())

    strangers = draw("keyboard", 5)
    assert saved_after(one("star"), one("leaf")) == []
    first = saved_after(*strangers[:2])
    assert len(first) == 2 and Image.open(first[0]).size == (320, 240)
    full = saved_after(*strangers[2:])
    assert len(full) == 3 and full[:2] == first
    assert caplog.text.count("Move them away") == 1
    assert bank.learn("keyboard", folder).classes[0].added == 3


def test_nothing_is_saved_unasked(bank, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(watch(bank, Lens(one("keyboard")))) as readings:
        assert next(readings).label is None
    assert not list(tmp_path.rglob("*.jpg"))


def test_the_live_view_shows_names_as_text(bank, tmp_path):
    bank.rename("star", "[red]a\u202e[/]")
    ours, theirs = pty.openpty()
    clip = film(tmp_path / "a.mp4", footage([one("star")], 3))
    with subprocess.Popen(command("watch", clip), stdout=theirs, env={**os.environ, "TERM": "xterm"}) as watcher:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # Linux ends a terminal with an error
            while chunk := terminal.read(4096):
                shown += chunk
    assert watcher.returncode == 0 and r"[red]a\u202e[/]" in shown.decode() and "█" in shown.decode()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steady": 0}, "Give 1 to"),
        ({"strictness": 2}, "out of range"),
        ({"unsure": os.devnull}, "Cannot make the folder"),
        ({"unsure": "unsure", "most_unsure": 0}, "1 or more"),
    ],
)
def test_bad_options_are_refused(bank, options, cause):
    with pytest.raises(IlcocError, match=cause):
        next(watch(bank, Lens(one("star")), **options))


def test_an_empty_bank_is_refused(cli):
    ran = cli("watch", "/dev/video97")
    assert ran.status == 1 and "has no classes" in ran.err
