"""The paper's networks: their shape, one step of their training, and their file."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from edge_ilcoc import paper, presets, tensors
from edge_ilcoc.paper import descent, graphs, layout, scoring
from edge_ilcoc.paper.head import PaperHead
from edge_ilcoc.paper.modules import Phi
from edge_ilcoc.runtime import Stage

PAPER = [preset for preset in presets.PRESETS.values() if preset.network]
MLP, RESNET = presets.named("paper-mlp"), presets.named("paper-resnet")
every_preset = pytest.mark.parametrize("preset", PAPER, ids=lambda preset: preset.name)


@pytest.fixture(autouse=True)
def one_thread():
    with descent.hardware("cpu", 1):
        yield


def noise(preset, count):
    return np.random.default_rng(0).random((count, preset.width), np.float32)


def head_of(phi):
    network, photos = phi.preset.network, np.arange(3, dtype=np.uint64)
    centre = np.linspace(-0.1, 0.1, network.latent, dtype=np.float32)
    return PaperHead(phi.weights(), centre, 1.0, network.training, photos, photos[:0], True)


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("paper-mlp", 784 * 100 + 100 * 100 + 100 * 150),
        ("paper-mlp-code", 784 * 128 + 128 * 256 + 256 * 150),
        # The stem, the 3×3 convolutions of each stage, the three shortcuts and the last layer: 11.4 MB.
        ("paper-resnet", 864 + 9 * (4 * 32**2 + 3.5 * (64**2 + 128**2 + 256**2)) + 43_008 + 256 * 250),
    ],
)
def test_a_network_has_the_published_weights_and_no_bias(name, weights):
    parameters = list(Phi(presets.named(name)).parameters())
    assert sum(each.numel() for each in parameters) == weights
    assert min(each.ndim for each in parameters) > 1


@every_preset
def test_onnx_runtime_measures_the_distances_that_torch_does(preset):
    embeddings, heads = noise(preset, 3), []
    images = descent.as_images(embeddings, preset)
    for seed in (1, 2):
        phi = Phi.seeded(preset, seed).train()
        phi(images)  # so that the batch norms have statistics to fold
        heads.append(head_of(phi))
    constants = {
        f"head{place}.{name}": value
        for place, head in enumerate(heads)
        for name, value in scoring.folded(head, preset).items()
    }
    got = Stage(graphs.distances_graph(preset, 2), constants)(embedding=embeddings, limits=np.float32([7, 9]))
    expected = np.column_stack([descent.frozen_distances(head, images, preset) for head in heads])
    np.testing.assert_allclose(got["head_distances"], expected, rtol=1e-4)
    assert got["boundaries"].tolist() == [[7, 9]] * 3


def test_the_centre_is_the_mean_pushed_away_from_zero():
    points = torch.tensor([[0.0, -0.04, 2.0, -1.0, 0.0], [0.02, 0.0, 4.0, -2.0, 0.0]])
    assert descent.centre_of(points, 0.1).tolist() == pytest.approx([0.1, -0.1, 3.0, -1.5, 0.1])


@pytest.mark.parametrize("one_mean", [False, True])
def test_a_step_of_training_follows_the_gradient_of_the_papers_formulas(one_mean):
    """The loss is written again here, image by image, and differentiated numerically."""
    training = presets.Training(0.05, alpha1=2.0, alpha2=0.5, penalty=0.3, epochs=1, learning_rate=0.01)
    preset = replace(MLP, pixels=2, width=4, network=replace(MLP.network, widths=(6,), latent=2, one_mean=one_mean))
    x, older = noise(preset, 5), np.float32([[0.0, 9.0], [0.01, 0.0], [9.0, 9.0]])
    start = Phi.seeded(preset, int(np.random.default_rng(1).integers(1 << 63))).weights()
    weights = np.concatenate([each.ravel() for each in start.values()]).astype(float)

    def phi(w):
        return np.maximum((x - 0.5) @ w[:24].reshape(6, 4).T, 0) @ w[24:].reshape(2, 6).T

    mean = phi(weights)[1:4].mean(axis=0)
    centre = np.where(abs(mean) < 0.1, np.sign(mean) * 0.1, mean)

    def loss(w):
        d = ((phi(w) - centre) ** 2).sum(axis=1)
        own = [max(0, d[i] - 0.05) + 2 * np.mean([max(0, d[i] - dj) for dj in older[i - 1]]) for i in (1, 2, 3)]
        others = [0.5 / (d[i] + 1e-6) for i in (0, 4)]
        return (np.mean(own + others) if one_mean else np.mean(own) + np.mean(others)) + 0.3 * (w**2).sum()

    gradient = np.array([(loss(weights + h) - loss(weights - h)) / 2e-6 for h in 1e-6 * np.eye(len(weights))])
    images, random = descent.as_images(x, preset), np.random.default_rng(1)
    trained = descent.train(images, range(1, 4), older, preset, training, random, lambda done, total: None)
    step = np.concatenate([each.ravel() for each in trained.weights.values()]) - weights
    np.testing.assert_allclose(step, -0.01 * gradient, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(trained.centre, centre, rtol=1e-5)


def test_augmenting_shifts_and_flips_each_image_in_its_own_way():
    images = torch.zeros(1000, 1, 32, 32)
    images[:, :, 10, 6] = 1
    moved = descent.augment(images, np.random.default_rng(0))
    _, _, rows, columns = moved.nonzero().T.tolist()
    assert len(rows) == 1000
    assert (set(rows), set(columns)) == (set(range(6, 15)), {*range(2, 11), *range(21, 30)})


@every_preset
def test_a_head_comes_back_from_its_file(preset):
    data = tensors.encode(head_of(Phi(preset)).tensors())
    head = paper.load(tensors.decode(data), preset)
    assert tensors.encode(head.tensors()) == data
    assert head.training == preset.network.training
    assert head.weights.keys() == layout.shapes(preset).keys()


@pytest.fixture(scope="module")
def resnet_file():
    return head_of(Phi(RESNET)).tensors()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("centre", None),
        ("centre", np.zeros(249, np.float32)),
        ("centre", np.zeros(250, np.float64)),
        ("linears.0.weight", np.full((250, 256), np.nan, np.float32)),
        ("linears.0.bias", np.zeros(250, np.float32)),
        ("stem.norm.running_var", np.full(32, -1, np.float32)),
        ("reach", np.array(-1, np.float32)),
        ("photos", np.zeros(0, np.uint64)),
        ("training.epochs", np.array(0.5)),
        ("independent", np.array([True, False])),
    ],
)
def test_a_malformed_head_is_refused(resnet_file, name, value):
    changed = {key: each for key, each in (resnet_file | {name: value}).items() if each is not None}
    with pytest.raises(tensors.MALFORMED):
        paper.load(changed, RESNET)


def test_a_head_of_another_preset_is_refused(resnet_file):
    with pytest.raises(tensors.MALFORMED):
        paper.load(resnet_file, MLP)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_on_cuda_gives_nearly_the_cpus_head():
    def trained(device):
        with descent.hardware(device, 1):
            images, random = descent.as_images(noise(RESNET, 8), RESNET), np.random.default_rng(0)
            assert images.is_cuda == (device == "auto")
            training = replace(RESNET.network.training, epochs=1)
            older = np.zeros((4, 1), np.float32)
            return descent.train(images, range(4), older, RESNET, training, random, lambda done, total: None)

    assert trained("auto").reach == pytest.approx(trained("cpu").reach, rel=0.02)
