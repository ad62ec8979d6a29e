"""The paper's protocol, on scikit-learn's bundled digits (Alpaydin, Kaynak), written out as MNIST is."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from sklearn.datasets import load_digits
from torchvision import datasets

from benchmarks.protocol.__main__ import main
from benchmarks.protocol.data import DATA_SETS, capped
from benchmarks.protocol.experiment import Experiment
from benchmarks.protocol.runs import VARIANTS
from edge_ilcoc import Bank

QUICK = ("--cap", 10, "--test-cap", 10, "--set", "epochs=2")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder, bundled = tmp_path_factory.mktemp("digits"), load_digits()
    images = np.stack([Image.fromarray(np.uint8(each * 255 / 16)).resize((28, 28)) for each in bundled.images])
    for prefix, part in (("train", slice(1300)), ("t10k", slice(1300, None))):
        for name, values in (("images-idx3", images[part]), ("labels-idx1", np.uint8(bundled.target[part]))):
            header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(gzip.compress(header + values.tobytes()))
    return folder


def protocol(folder, out, *options, data_set="mnist"):
    return main([data_set, *map(str, (folder, "--out", out, "--threads", 1, "--device", "cpu", *options))])


def results(out):
    (folder,) = out.glob("*/results")
    return pq.read_table(folder).to_pylist()


def accuracies(out):
    return {(row["variant"], row["seed"], row["classes"]): row["accuracy"] for row in results(out)}


@pytest.fixture(scope="module")
def short_run(digits, tmp_path_factory):
    """The digits are few, so 100 epochs make about a third of the steps that MNIST's 10 do."""
    out = tmp_path_factory.mktemp("short")
    assert protocol(digits, out, "--variants", "ilcoc", "sgd", "joint", "--set", "epochs=100") == 0
    return out


@pytest.fixture
def taught(short_run):
    (path,) = short_run.glob("*/models/ilcoc-0")
    return Bank(path, threads=1)


def test_ilcoc_ends_well_ahead_of_sgd(short_run):
    found = accuracies(short_run)
    assert found["sgd", 0, 2] > 90  # so it falls behind by forgetting, and not by failing to learn
    assert found["ilcoc", 0, 10] > found["sgd", 0, 10] + 40
    assert found["joint", 0, 10] > 85


def test_the_protocol_measures_what_evaluate_does(short_run, taught, digits):
    evaluation = taught.evaluate(DATA_SETS["mnist"].load(digits)[1])
    assert accuracies(short_run)["ilcoc", 0, 10] == pytest.approx(100 * evaluation.nearest_accuracy)


def test_the_papers_heads_keep_known_photos_and_turn_away_noise(taught, digits):
    known = DATA_SETS["mnist"].load(digits)[1]
    noise = 255 * np.random.default_rng(0).integers(2, size=(20, 28, 28, 1), dtype=np.uint8).repeat(3, axis=3)
    usual, strict, nearest = (taught.evaluate({**known, "noise": noise}, strictness=s) for s in (None, 0.5, 0))
    assert usual.known_rejected < 0.05 < strict.known_rejected and usual.unknown_rejected > 0.9
    assert nearest.known_rejected == nearest.unknown_rejected == 0


def test_every_variant_is_run_and_shown_beside_table_1(digits, tmp_path, capsys):
    assert protocol(digits, tmp_path, *QUICK) == 0
    finals = {row["variant"]: row for row in results(tmp_path) if row["classes"] == 10}
    ablated = {
        name: [json.loads(row["settings"]).get(setting) for setting in ("radius_sq", "alpha1", "alpha2")]
        for name, row in finals.items()
    }
    assert ablated == {
        "ilcoc": [0.1, 1, 0.8],
        "no-radius": [0, 1, 0.8],
        "no-contrast": [0.1, 0, 0.8],
        "no-suppression": [0.1, 1, 0],
        "ilpoc": [0, 0, 0],
        "sgd": [None] * 3,
        "joint": [None] * 3,
    }
    out = capsys.readouterr().out
    lines = {line.split("|")[1].strip(): line for line in out.splitlines() if line.startswith("|")}
    assert all(f"{row['accuracy']:.2f}" in lines[VARIANTS[name].title] for name, row in finals.items())
    assert "74.51" in lines["ILCOC"] and "100 training and 100 test images, epochs 2" in out
    assert Image.open(next(tmp_path.glob("*/accuracy.png"))).format == "PNG"


@pytest.mark.parametrize("variant", ["ilcoc", "sgd"])
def test_an_interrupted_run_resumes_to_the_same_results(digits, tmp_path, monkeypatch, variant):
    options, record = (*QUICK, "--tasks", 3, "--variants", variant), Experiment.record
    protocol(digits, tmp_path / "whole", *options)

    def interrupted(self, name, seed, row):
        if row["classes"] == 4:  # learned, but not yet on record
            raise KeyboardInterrupt
        record(self, name, seed, row)

    with monkeypatch.context() as patch:
        patch.setattr(Experiment, "record", interrupted)
        assert protocol(digits, tmp_path / "cut", *options) == 130
    assert len(results(tmp_path / "cut")) == 1
    learned = {path: path.stat().st_mtime_ns for path in (tmp_path / "cut").rglob("*.safetensors")}

    assert protocol(digits, tmp_path / "cut", *options) == 0
    assert accuracies(tmp_path / "cut") == accuracies(tmp_path / "whole")
    assert learned and all(path.stat().st_mtime_ns == when for path, when in learned.items())
    cut, whole = ({path.read_bytes() for path in (tmp_path / out).rglob("*.safetensors")} for out in ("cut", "whole"))
    assert cut == whole


def test_seeds_are_summed_up_and_another_schedule_starts_afresh(digits, tmp_path, capsys):
    protocol(digits, tmp_path, *QUICK, "--tasks", 2, "--variants", "ilcoc", "--seeds", 2)
    one, other = (accuracies(tmp_path)["ilcoc", seed, 4] for seed in (0, 1))
    out = capsys.readouterr().out
    assert one != other and f"{(one + other) / 2:.2f} ± {abs(one - other) / 2**0.5:.2f}" in out
    assert "74.51" not in out  # which is of all five tasks
    protocol(digits, tmp_path, *QUICK, "alpha1=2", "--tasks", 2, "--variants", "ilcoc")
    assert len(list(tmp_path.glob("*/results"))) == 2


def test_a_diverging_run_does_not_stop_the_others(digits, tmp_path, capsys):
    assert protocol(digits, tmp_path, *QUICK, "learning_rate=100", "--variants", "ilcoc", "joint") == 1
    assert "diverged" in capsys.readouterr().err
    assert list(accuracies(tmp_path)) == [("joint", 0, 10)]


def test_a_pretrained_preset_runs_and_is_marked_as_not_like_for_like(digits, tmp_path, capsys):
    assert protocol(digits, tmp_path, "--preset", "fast", "--cap", 10, "--test-cap", 10, "--tasks", 2) == 0
    found = accuracies(tmp_path)
    assert min(found["ilcoc", 0, 4], found["joint", 0, 4]) > found["sgd", 0, 4] + 15
    assert "not like for like" in capsys.readouterr().out


def test_the_resnet_runs_on_cifars_folders(tmp_path, pictures):
    for split in ("train", "test"):
        for thing in sorted((pictures / "train").iterdir())[:2]:
            shutil.copytree(pictures / split / thing.name, tmp_path / "data" / split / thing.name)
    options = ("--cap", 2, "--set", "epochs=1", "--variants", "ilcoc", "sgd")
    assert protocol(tmp_path / "data", tmp_path / "out", *options, data_set="cifar10") == 0
    found = [(row["preset"], row["training_images"], row["test_images"]) for row in results(tmp_path / "out")]
    assert found == [("paper-resnet", 4, 12)] * 2


def test_tiny_imagenet_is_tested_on_its_validation_images(tmp_path):
    for name in ("train/n2/images/a.JPEG", "train/n2/n2_boxes.txt", "train/n1/images/b.JPEG", "val/images/c.JPEG"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "val" / "val_annotations.txt").write_text("c.JPEG\tn2\t0\t0\t9\t9\nd.JPEG\tn1\t0\t0\t9\t9\n")
    train, test = (
        [(name, [Path(path).name for path in paths]) for name, paths in split.items()]
        for split in DATA_SETS["tiny-imagenet"].load(tmp_path)
    )
    assert train == [("n1", ["b.JPEG"]), ("n2", ["a.JPEG"])]
    assert test == [("n1", ["d.JPEG"]), ("n2", ["c.JPEG"])]


def test_what_torchvision_downloads_is_read(digits, tmp_path, monkeypatch):
    def download(self):  # what torchvision leaves behind, without the network
        Path(self.raw_folder).mkdir(parents=True)
        for path in digits.iterdir():
            Path(self.raw_folder, path.stem).write_bytes(gzip.decompress(path.read_bytes()))

    monkeypatch.setattr(datasets.MNIST, "download", download)
    train, test = DATA_SETS["mnist"].load(tmp_path, download=True)
    assert list(train) == list("0123456789") and sum(map(len, test.values())) == 497


def test_a_cap_takes_the_same_random_sample_each_time():
    classes = {"a": list(range(100)), "b": [1, 2]}
    sample = capped(classes, ["a", "b"], 5)
    assert sample == capped(classes, ["a", "b"], 5)
    assert len(sample["a"]) == 5 < max(sample["a"]) and sorted(sample["b"]) == [1, 2]


@pytest.mark.parametrize(
    ("data_set", "options", "advice"),
    [
        ("mnist", [], "--download"),
        ("cifar10", [], "train/<class>/"),
        ("tiny-imagenet", ["--download"], "does not offer"),
        ("mnist", ["--preset", "fast", "--variants", "ilpoc"], "no losses to ablate"),
        ("mnist", ["--set", "epochs=0"], "whole number above 0"),
        ("mnist", ["--set", "seed=3"], "--seeds"),
    ],
)
def test_bad_input_gets_advice(tmp_path, capsys, data_set, options, advice):
    assert protocol(tmp_path, tmp_path / "out", *options, data_set=data_set) == 1
    assert advice in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
