import numpy as np
import onnx.parser
import pytest

from edge_ilcoc import presets
from edge_ilcoc.resizing import squash
from edge_ilcoc.runtime import Stage
from edge_ilcoc.state import WHOLE

RESIZE = """<ir_version: 9, opset_import: ["" : 20]>
plain (float[1, 3, h, w] planes, int64[4] square) => (float[1, 3, s, s] pixels) {
    pixels = Resize <mode = "linear", antialias = 1> (planes, , , square)
}"""


def plainly(image, side):
    resize = Stage(onnx.parser.parse_model(RESIZE).SerializeToString())
    return resize(planes=image.transpose(2, 0, 1)[None].astype(np.float32), square=np.array([1, 3, side, side]))


@pytest.mark.parametrize("side", sorted({preset.pixels for preset in presets.PRESETS.values()}))
def test_any_size_is_squashed_as_by_onnxs_own_resize(side):
    chance = np.random.default_rng(side)
    for size in [(1, 1), (1, 900), (2, 3), (side, side), (side + 1, 2 * side), *chance.integers(1, 700, (25, 2))]:
        image = chance.integers(0, 256, (*size, 3), np.uint8)
        assert abs(squash(image, WHOLE, side)["pixels"] - plainly(image, side)["pixels"]).max() < 0.05


def test_nothing_outside_the_crop_leaks_in():
    image = np.random.default_rng(0).integers(0, 256, (400, 600, 3), np.uint8)
    cropped = squash(image, (0.25, 0.5, 0.75, 0.25), 160)["pixels"]
    assert abs(cropped - plainly(image[200:300, 150:], 160)["pixels"]).max() < 0.05
