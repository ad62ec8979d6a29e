from ctypes.util import find_library

import numpy as np
import pytest

from edge_ilcoc import Bank, IlcocError, backbone, runtime
from edge_ilcoc.doctor import examine

from .conftest import STRANGER, TAUGHT

needs_no_gpu = pytest.mark.skipif(runtime.offers("cuda"), reason="this build of ONNX Runtime has CUDA")


@needs_no_gpu
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_device_that_the_build_lacks_is_an_error(device):
    with pytest.raises(IlcocError, match="onnxruntime-gpu"):
        Bank(device=device)


@needs_no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_device_that_is_listed_but_does_not_run_is_never_a_silent_fallback(bank, pictures, monkeypatch):
    monkeypatch.setattr(runtime, "offers", lambda device: device != "tensorrt")
    photo = pictures / "test/star/00.jpg"
    with pytest.raises(IlcocError, match="cuda device does not work"):
        Bank(device="cuda").predict(photo)
    with pytest.warns(UserWarning, match="Using the CPU"):
        assert Bank().predict(photo).label == "star"
    fixes = {each.part: each.fix for each in examine(bank)}
    assert fixes["fast on cpu"] is None and "onnxruntime-gpu" in fixes["fast on cuda"]
    with pytest.raises(IlcocError, match="cuda device does not work") as first_lesson:
        Bank(bank.path / "new", device="cuda").learn("star", photo, preset="fast")
    assert "delete" not in f"{first_lesson.value} {fixes}"  # the backbone's file is not to blame


@pytest.fixture(params=["float graph on the cpu", "cuda", "tensorrt"])
def gpu(request, monkeypatch):
    """A device that runs the float graph in batches."""
    if request.param in runtime.DEVICES:
        library = {"cuda": "cuda", "tensorrt": "nvinfer"}[request.param]
        if not (runtime.offers(request.param) and find_library(library)):
            pytest.skip(f"needs a GPU, lib{library} and ONNX Runtime with {request.param}")
        return request.param
    monkeypatch.setattr(runtime, "offers", lambda device: True)
    monkeypatch.setattr(backbone, "Session", lambda model, threads, *_: runtime.Session(model, threads))
    return "cuda"


def test_a_bank_taught_on_one_device_serves_on_the_other(gpu, pictures, tmp_path):
    strangeness = []
    for teacher in ("cpu", gpu):
        Bank(tmp_path / teacher, device=teacher).learn_all(pictures / "train")
        for server in ("cpu", gpu):
            result = Bank(tmp_path / teacher, device=server).evaluate(pictures / "test")
            assert result.recall == dict.fromkeys([*TAUGHT, STRANGER], 1)
            strangeness.append([each.prediction.strangeness for each in result.outcomes])
    assert 0 < np.abs(np.log(strangeness) - np.log(strangeness[0])).mean() < 0.1  # int8 rounding shows on drawings
