"""The paper's presets through the commands that they share with the compact ones."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from edge_ilcoc import Bank, IlcocError
from edge_ilcoc.draft import Draft
from edge_ilcoc.paper import descent
from edge_ilcoc.paper.modules import Phi
from edge_ilcoc.store import Store

from .conftest import STRANGER, TAUGHT, files_in

FIRST, SECOND, THIRD = TAUGHT


def on_cpu(path):
    return Bank(path, device="cpu", threads=1)


def heads(bank):
    return {entry.name: entry.head for entry in bank.state().entries}


def head_of(bank, name):
    return Draft(Store(bank.path), bank.state()).head_of(name)


@pytest.fixture(scope="module")
def photos(pictures):
    return {name: pictures / "train" / name for name in TAUGHT}


@pytest.fixture(scope="module")
def first_task(photos):
    return {name: photos[name] for name in (FIRST, SECOND)}


@pytest.fixture(scope="module")
def mlp_once(tmp_path_factory, first_task):
    path = tmp_path_factory.mktemp("mlp") / "bank"
    on_cpu(path).learn_all(first_task, preset="paper-mlp")
    return path


@pytest.fixture
def mlp(mlp_once, bank_path):
    """The default bank, with the preset paper-mlp and one task of two classes."""
    shutil.copytree(mlp_once, bank_path)
    return on_cpu(bank_path)


@pytest.mark.parametrize("preset", ["paper-mlp", "paper-resnet"])
def test_a_seeded_run_repeats_exactly_and_another_seed_differs(tmp_path, first_task, preset):
    def run(folder, seed):
        bank = on_cpu(tmp_path / folder)
        bank.learn_all(first_task, preset=preset, training={"epochs": 1, "seed": seed})
        return bank

    one, again, other = run("one", 1), run("again", 1), run("other", 2)
    assert heads(one) == heads(again)
    assert not np.allclose(
        head_of(one, FIRST).weights["linears.0.weight"], head_of(other, FIRST).weights["linears.0.weight"]
    )


@pytest.mark.parametrize("preset", ["paper-mlp", "paper-resnet"])
def test_an_export_gives_the_banks_answers(tmp_path, first_task, pictures, preset):
    bank = on_cpu(tmp_path / "bank")
    bank.learn_all(first_task, preset=preset, training={"epochs": 2})
    bank.export(tmp_path / "model.onnx")
    model = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    labels = json.loads(model.get_modelmeta().custom_metadata_map["labels"])
    for path in pictures.glob("test/*/00.jpg"):
        image = np.asarray(Image.open(path).resize((50, 40)))
        label, confidence, distances = model.run(None, {"image": image})
        prediction = bank.predict(image)
        assert [*labels, None][label] == prediction.label
        assert confidence == pytest.approx(prediction.confidence, abs=1e-3)
        assert sorted(distances) == pytest.approx([each.distance for each in prediction.candidates], rel=1e-3)


def test_no_gradient_reaches_an_older_head(mlp, photos, monkeypatch):
    loaded, frozen, before = [], Phi.frozen, heads(mlp)

    def thawed(preset, weights):  # so that a gradient would show, if there were a way for one
        loaded.append(frozen(preset, weights).requires_grad_(True))
        return loaded[-1]

    monkeypatch.setattr(Phi, "frozen", thawed)
    (lesson,) = mlp.learn(THIRD, photos[THIRD], training={"epochs": 1}).classes
    assert lesson.losses.classifier_contrastive > 0
    assert len(loaded) == 2
    assert all(weight.grad is None for phi in loaded for weight in phi.parameters())
    assert before.items() < heads(mlp).items()


def test_each_class_is_trained_against_all_older_heads_and_the_rest_of_its_task(mlp, photos, pictures, monkeypatch):
    calls, train = [], descent.train
    monkeypatch.setattr(descent, "train", lambda *given: calls.append(given) or train(*given))
    mlp.learn_all({THIRD: photos[THIRD], STRANGER: pictures / "test" / STRANGER}, negatives=pictures / "test" / FIRST)
    assert [(len(images), own, older.shape) for images, own, older, *_ in calls] == [
        (12 + 6 + 6, range(12), (12, 2)),
        (12 + 6 + 6, range(12, 18), (6, 3)),
    ]
    judge = Draft(Store(mlp.path), mlp.state()).scorer().judge()
    for images, own, older, *_ in calls:
        measured = judge(images[own.start : own.stop].flatten(1).numpy())["head_distances"]
        np.testing.assert_allclose(older, measured[:, : older.shape[1]], rtol=1e-3)


def test_every_setting_is_taken_from_the_command_line_and_recorded(cli, photos, bank_path):
    asked = {
        "radius_sq": 0.2,
        "alpha1": 2,
        "alpha2": 0.3,
        "penalty": 0.01,
        "epochs": 3,
        "learning_rate": 2e-3,
        "seed": 7,
    }
    options = [f"--{name.replace('_', '-')}={value}" for name, value in asked.items()]
    ran = cli("learn", "--class", FIRST, photos[FIRST], "--preset", "paper-mlp", "--verbose", *options)
    assert ran.status == 0 and "scale-boundary" in ran.out
    assert json.loads(cli("classes", "--json").out)["training"] == asked

    cli("learn", "--class", SECOND, photos[SECOND], "--epochs", 1)
    assert vars(head_of(Bank(bank_path), FIRST).training) == asked
    assert vars(head_of(Bank(bank_path), SECOND).training) == asked | {"epochs": 1}


def test_the_presets_have_the_papers_settings(mlp):
    assert {"radius_sq": 0.1, "alpha1": 1, "alpha2": 0.8}.items() < mlp.state().settings.training.items()


@pytest.mark.parametrize(
    "training",
    [
        {"epochs": 0},
        {"epochs": 1.5},
        {"learning_rate": 0},
        {"alpha1": -1},
        {"alpha2": float("nan")},
        {"penalty": float("inf")},
        {"seed": "1"},
        {"momentum": 0.9},
    ],
    ids=str,
)
def test_an_impossible_setting_is_refused_by_name(bank_path, photos, training):
    with pytest.raises(IlcocError, match=next(iter(training))):
        Bank(bank_path).learn(FIRST, photos[FIRST], preset="paper-mlp", training=training)
    assert not bank_path.exists()


def test_a_compact_preset_refuses_training_settings(cli, photos):
    ran = cli("learn", "--class", FIRST, photos[FIRST], "--preset", "fast", "--epochs", 3)
    assert ran.status == 1 and "no training settings" in ran.err


@pytest.mark.parametrize("epochs", [1, 10], ids=["in its only step", "on the way"])
def test_a_diverging_run_stops_and_leaves_the_bank_as_it_was(mlp, cli, photos, epochs):
    before = files_in(mlp.path)
    ran = cli("learn", "--class", THIRD, photos[THIRD], "--learning-rate", 100, "--epochs", epochs)
    assert ran.status == 1 and "diverged" in ran.err and "--learning-rate" in ran.err
    assert files_in(mlp.path) == before


def test_what_needs_the_old_photos_is_refused(mlp, photos, pictures):
    before, more = files_in(mlp.path), pictures / "test" / FIRST
    for message, attempt in {
        "cannot learn more photos": lambda: mlp.learn(FIRST, more),
        "cannot learn from --not": lambda: mlp.learn(FIRST, negatives=photos[THIRD]),
        "cannot take other training settings": lambda: mlp.learn(FIRST, photos[FIRST], training={"epochs": 20}),
        "cannot be merged": lambda: mlp.merge(FIRST, SECOND),
    }.items():
        with pytest.raises(IlcocError, match=f"{message}.*--replace"):
            attempt()
    assert files_in(mlp.path) == before


def test_the_shared_radius_changes_only_with_every_class(mlp, photos, first_task):
    with pytest.raises(IlcocError, match=r"share r² = 0\.1"):
        mlp.learn(THIRD, photos[THIRD], training={"radius_sq": 0.5})
    mlp.learn_all(first_task, replace=True, training={"radius_sq": 0.5})
    assert head_of(mlp, SECOND).training.radius_sq == 0.5


def test_a_folder_given_again_teaches_only_its_new_class(mlp, pictures):
    before = heads(mlp)
    lesson = mlp.learn_all(pictures / "train")
    assert {each.name: (each.added, each.skipped) for each in lesson.classes} == {
        FIRST: (0, 12),
        SECOND: (0, 12),
        THIRD: (12, 0),
    }
    assert before.items() < heads(mlp).items()


def test_a_class_is_replaced_with_negatives_and_brought_back_by_undo(mlp, photos):
    before = heads(mlp)
    (lesson,) = mlp.learn(FIRST, photos[FIRST], negatives=photos[THIRD], replace=True).classes
    assert lesson.negatives == 12 and lesson.losses.negative_suppression > 0
    assert heads(mlp)[FIRST] != before[FIRST] and heads(mlp)[SECOND] == before[SECOND]
    mlp.undo()
    assert heads(mlp) == before


def test_a_pack_gives_the_same_answers_in_another_bank(mlp, tmp_path, pictures):
    mlp.pack(tmp_path / "pack.zip")
    other = Bank(tmp_path / "other")
    other.import_pack(tmp_path / "pack.zip")
    assert list(other.predict_all(pictures / "test")) == list(mlp.predict_all(pictures / "test"))


def test_teaching_leaves_torchs_random_numbers_and_threads_alone(mlp, photos):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    Bank(mlp.path, threads=threads + 1).learn(THIRD, photos[THIRD], training={"epochs": 1})
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


def test_without_torch_a_bank_predicts_and_exports_but_says_that_it_cannot_learn(mlp, photos, tmp_path):
    shutil.rmtree(mlp.path / "cache")
    script = f"""
import sys
sys.modules["torch"] = None
from edge_ilcoc import Bank, IlcocError
print(Bank().predict({str(photos[FIRST] / "00.jpg")!r}).candidates[0].distance)
Bank().export({str(tmp_path / "model.onnx")!r})
try:
    Bank().learn("more", {str(photos[THIRD])!r})
except IlcocError as error:
    print(error)
"""
    distance, refusal = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert float(distance) == mlp.predict(photos[FIRST] / "00.jpg").candidates[0].distance
    assert "needs torch" in refusal and (tmp_path / "model.onnx").exists()
