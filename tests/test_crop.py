"""The region of interest is the same for teaching, predicting, watching, serving and the export."""

import json
import threading
from contextlib import closing
from itertools import islice

import httpx
import numpy as np
import onnxruntime
import pytest

from edge_ilcoc import Bank, watch
from edge_ilcoc.drawings import draw
from edge_ilcoc.live import watching

from .conftest import TAUGHT, command
from .filming import Lens, film, footage, pair
from .loopback import Running, until

LEFT, RIGHT = "0,0,0.5,1", "0.5,0,0.5,1"
STAR_AND_LEAF = pair(draw("star", 1, seed=1)[0], draw("leaf", 1, seed=1)[0])


def beside_others(thing):
    """The thing on the left, and on the right each of the taught things in turn."""
    return [pair(view, draw(TAUGHT[number % 3], 1, number)[0]) for number, view in enumerate(draw(thing, 9))]


@pytest.fixture
def left(bank_path):
    bank = Bank(bank_path)
    bank.learn_all({thing: beside_others(thing) for thing in TAUGHT}, preset="fast", crop=LEFT)
    return bank


def test_the_bank_keeps_its_crop_and_a_device_can_use_its_own(left, monkeypatch):
    assert Bank(left.path).predict(STAR_AND_LEAF).label == "star"
    assert Bank(left.path, crop=RIGHT).predict(STAR_AND_LEAF).label == "leaf"
    monkeypatch.setenv("EDGE_ILCOC_CROP", RIGHT)
    assert Bank(left.path).predict(STAR_AND_LEAF).label == "leaf"
    assert (Bank(left.path).crop(), left.state().settings.crop) == ((0.5, 0, 0.5, 1), (0, 0, 0.5, 1))


@pytest.mark.parametrize(("options", "label"), [((), "star"), (("--crop", RIGHT), "leaf")])
def test_the_export_crops(cli, left, tmp_path, options, label):
    assert cli("export", tmp_path / "model.onnx", *options).status == 0
    (index,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["label"], {"image": np.array(STAR_AND_LEAF)})
    assert left.classes()[index.item()] == label


@pytest.mark.parametrize(("options", "label"), [((), "star"), (("--crop", RIGHT), "leaf")])
def test_watch_crops(cli, left, tmp_path, options, label):
    clip = film(tmp_path / "a.mp4", footage([STAR_AND_LEAF], 2, size=(512, 256)))
    assert json.loads(cli("watch", clip, "--json", *options).out.splitlines()[0])["label"] == label


def test_movement_outside_the_region_wakes_no_model(left, monkeypatch):
    monkeypatch.setattr(watching, "REFRESH", 3600)
    passing = draw("keyboard", 7)
    lens = Lens(*(pair(draw("star", 1, seed=1)[0], other) for other in passing))

    def change_later():
        until(lambda: lens.taken > 100)
        lens.show(pair(draw("leaf", 1, seed=1)[0], passing[0]))

    threading.Thread(target=change_later).start()
    with closing(watch(left, lens, steady=1)) as readings:
        assert [reading.label for reading in islice(readings, 2)] == ["star", "leaf"]


def test_movement_outside_the_region_makes_no_new_view(left, tmp_path):
    views = [pair(draw("keyboard", 1)[0], other) for other in draw("leaf", 6)]
    clip = film(tmp_path / "a.avi", footage(views, 1, size=(512, 256)), codec="mjpeg")
    assert left.learn("keyboard", clip).classes[0].photos == 1


def test_a_new_bank_keeps_the_crop_of_the_service_that_taught_it(bank_path, tmp_path):
    STAR_AND_LEAF.save(tmp_path / "a.png")
    with Running(command("serve", "--port", 0, "--json", "--preset", "fast", "--crop", RIGHT)) as service:
        url = service.expect()["url"]
        httpx.post(f"{url}learn?class=leaf", content=(tmp_path / "a.png").read_bytes(), timeout=60).raise_for_status()
    assert Bank(bank_path).crop() == (0.5, 0, 0.5, 1)


def test_another_crop_cannot_be_taught_into_the_bank_and_a_bad_one_is_refused(cli, left, pictures):
    ran = cli("learn", "-c", "new", pictures / "test/keyboard", "--crop", RIGHT)
    assert ran.status == 1 and "another crop" in ran.err
    for arguments in (("watch", "/dev/video97"), ("serve", "--port", 0)):
        ran = cli(*arguments, "--crop", "0.5,0,0.6,1")
        assert ran.status == 1 and "is not a crop" in ran.err
