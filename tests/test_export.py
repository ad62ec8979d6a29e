import json

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from edge_ilcoc import Bank, IlcocError, backbone, runtime
from edge_ilcoc.drawings import draw
from edge_ilcoc.floats import to_float

from .conftest import TAUGHT


def answers(model, images):
    """What a program that has only onnxruntime does."""
    session = onnxruntime.InferenceSession(model)
    names = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    for image in images:
        label, confidence, distances = session.run(["label", "confidence", "distances"], {"image": np.asarray(image)})
        yield None if label < 0 else names[label], confidence, dict(zip(names, distances, strict=True))


@pytest.mark.parametrize(
    ("preset", "float32", "slack"), [("fast", False, 1e-3), ("accurate", False, 0.02), ("accurate", True, 1e-3)]
)
def test_the_export_gives_the_librarys_answers(preset, float32, slack, pictures, tmp_path, monkeypatch):
    bank = Bank()
    bank.learn_all(pictures / "train", preset=preset)
    bank.learn("twin/星", draw("star", 12, seed=3), negatives=draw("star", 2, seed=4))
    bank.export(tmp_path / "model.onnx", float32=float32)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    operators = {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    assert ("MatMulInteger" in operators) == (preset == "accurate" and not float32)

    images = [Image.open(path) for path in sorted(pictures.glob("test/*/*"))]
    if float32:  # the library as a GPU runs it; test_devices.py compares that with int8
        monkeypatch.setattr(backbone, "Session", lambda model, threads: runtime.Session(to_float(model), threads))
    ours = list(Bank().predict_all(images, top=4))
    assert {None, "leaf"} < {each.label for each in ours}
    for each, (label, confidence, distances) in zip(ours, answers(tmp_path / "model.onnx", images), strict=True):
        assert distances == pytest.approx({c.label: c.distance for c in each.candidates}, rel=slack)
        assert confidence == pytest.approx(each.confidence, abs=2 * slack)
        assert label == each.label


def test_the_export_takes_any_size(bank, tmp_path):
    bank.export(tmp_path / "model.onnx")
    images = [
        draw(thing, 1, seed=1)[0].resize(size)
        for thing, size in zip(TAUGHT, [(1920, 1080), (140, 333), (161, 159)], strict=True)
    ]
    assert [label for label, *_ in answers(tmp_path / "model.onnx", [*images, Image.new("RGB", (1, 1))])] == [
        *TAUGHT,
        None,
    ]


def test_a_bank_of_one_photo_exports(tmp_path):
    Bank().learn("star", draw("star", 1), preset="fast")
    Bank().export(tmp_path / "model.onnx")
    assert [each[:2] for each in answers(tmp_path / "model.onnx", draw("star", 1))] == [("star", 1)]


def test_an_export_that_cannot_be_written_says_so(bank, tmp_path):
    for target in (tmp_path, tmp_path / "missing" / "model.onnx"):
        with pytest.raises(IlcocError, match="folder"):
            bank.export(target)
