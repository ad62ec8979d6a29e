import tracemalloc

import numpy as np
import pytest
from PIL import Image

from edge_ilcoc import Bank, IlcocError, PhotoError
from edge_ilcoc.drawings import draw

from .conftest import STRANGER, TAUGHT, files_in


def distances(bank, photos):
    answers = bank.predict_all(photos, top=99)
    return np.array([[each.distance for each in sorted(a.candidates, key=lambda c: c.label)] for a in answers])


@pytest.mark.parametrize("preset", ["accurate", "fast"])
def test_classes_taught_one_at_a_time_are_found_and_a_stranger_is_unknown(preset, pictures):
    bank = Bank()
    for thing in TAUGHT:
        bank.learn(thing, pictures / "train" / thing, preset=preset)
    result = bank.evaluate(pictures / "test")
    assert result.nearest_accuracy == 1
    assert result.accuracy >= 0.9
    assert result.recall[STRANGER] == 1


@pytest.mark.parametrize("preset", ["accurate", "fast"])
def test_one_photo_of_one_class_is_enough(preset):
    bank = Bank()
    bank.learn("orange", draw("orange", 1), preset=preset)
    unrelated = Image.effect_mandelbrot((256, 256), (-0.8, 0.1, -0.7, 0.2), 100)
    assert [each.label for each in bank.predict_all([*draw("orange", 3, seed=1), unrelated])] == [*["orange"] * 3, None]


def test_learning_a_class_leaves_other_heads_byte_for_byte(bank):
    before = {name: data for name, data in files_in(bank.path).items() if name.startswith("heads")}
    entries = bank.state().entries
    bank.learn(STRANGER, draw(STRANGER, 5))
    assert bank.state().entries[:3] == entries
    assert before.items() < files_in(bank.path).items()


def test_order_and_instalments_do_not_move_the_distances(bank, pictures, tmp_path):
    other = Bank(tmp_path / "other")
    for start in range(4):
        for thing in reversed(TAUGHT):
            other.learn(thing, sorted((pictures / "train" / thing).iterdir())[start::4], preset="fast")
    assert distances(other, pictures / "test") == pytest.approx(distances(bank, pictures / "test"), rel=0.05)


def test_photos_that_a_class_has_are_skipped_whatever_their_name(bank, pictures, tmp_path):
    (tmp_path / "copy.jpeg").write_bytes((pictures / "train/star/00.jpg").read_bytes())
    state = bank.state()
    (again,) = bank.learn("star", [pictures / "train/star", tmp_path / "copy.jpeg"]).classes
    assert (again.added, again.skipped, bank.state()) == (0, 13, state)
    (more,) = bank.learn("star", [pictures / "train/star", pictures / "test/star"]).classes
    assert (more.added, more.skipped, more.photos) == (6, 12, 18)


def test_replace_starts_a_class_afresh(bank, pictures):
    bank.learn("star", draw(STRANGER, 8), replace=True)
    assert bank.state().entry("star").photos == 8
    assert bank.predict(pictures / "test" / STRANGER / "00.jpg").label == "star"
    assert bank.predict(pictures / "test/star/00.jpg").label != "star"


def test_paths_bytes_images_and_arrays_give_one_answer(bank, pictures):
    path = pictures / "test/leaf/00.jpg"
    forms = [path, str(path), path.read_bytes(), Image.open(path), np.asarray(Image.open(path))]
    assert len({bank.predict(form).candidates for form in forms}) == 1


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_an_answer_does_not_depend_on_what_else_is_in_the_call(threads, pictures):
    bank = Bank(device="cpu", threads=threads)
    bank.learn_all(pictures / "train")
    bank.learn_all({str(number): image for number, image in enumerate(draw(STRANGER, 45))})  # enough to share out
    together = list(Bank(device="cpu", threads=1).predict_all(pictures / "test"))
    assert [each.path for each in together] == sorted(map(str, pictures.glob("test/*/*")))
    for each in together[::3]:
        assert bank.predict(each.path) == each


def test_memory_and_the_head_do_not_grow_with_the_photos(bank, tmp_path):
    noise, peaks = np.random.default_rng(0), []
    for number in range(1200):
        (folder := tmp_path / "many" / str(number // 520)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise.integers(0, 255, (8, 8, 3), np.uint8)).save(folder / f"{number}.bmp")
    for name, photos in (("some", tmp_path / "many/0"), ("many", tmp_path / "many")):
        tracemalloc.start()
        bank.learn(name, photos)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 680 * 2000  # an embedding alone takes 6,756 bytes
    some, many = bank.state().entries[-2:]
    assert many.photos == 1200
    assert many.size - 8 * 1200 == pytest.approx(some.size - 8 * 520, abs=100)


def test_a_bank_keeps_no_path_or_file_name(bank, pictures):
    kept = b"".join(path.read_bytes() for path in bank.path.rglob("*") if path.is_file())
    assert not any(text in kept for text in (bytes(pictures), b"00.jpg", b"site-packages", b"JFIF\0"))


def test_unreadable_photos_are_named_and_the_rest_learned(bank, pictures, tmp_path):
    (tmp_path / "bad.jpg").write_text("no photo")
    lesson = bank.learn(STRANGER, [tmp_path / "bad.jpg", pictures / "test" / STRANGER])
    assert lesson.classes[0].photos == 6
    assert ["bad.jpg" in message for message in lesson.unreadable] == [True]
    with pytest.raises(PhotoError, match="not an image"):
        bank.predict(tmp_path / "bad.jpg")


def test_the_report_names_strays_lookalikes_and_what_would_help(bank, pictures, tmp_path):
    stray, twin = pictures / "test" / STRANGER / "00.jpg", pictures / "test/orange/00.jpg"
    (lesson,) = bank.learn("star", [pictures / "train/star", stray, twin], replace=True).classes
    assert str(stray) in lesson.strays
    assert lesson.lookalikes[str(twin)] == "orange"
    assert 12 / 14 <= lesson.accuracy <= 13 / 14
    (few,) = bank.learn(STRANGER, draw(STRANGER, 4)).classes
    assert "More photos would help" in few.advice
    still = np.asarray(draw("leaf", 1, seed=7)[0]) // 2
    for step in range(12):
        Image.fromarray(still + np.uint8(step)).save(tmp_path / f"{step}.png")
    (narrow,) = bank.learn("still", list(tmp_path.glob("*.png"))).classes
    assert "More varied" in narrow.advice


@pytest.mark.parametrize(
    "name", ["猫 / ねこ", "../../etc", "[bold]x[/]", "=1+1", "unknown", " padded ", "a\\b:c*?", "👩‍🌾"]
)
def test_any_name_is_kept_as_typed(bank, name):
    bank.learn(name, draw(STRANGER, 3))
    assert Bank().predict(draw(STRANGER, 1)[0]).label == name


def test_unicode_forms_of_a_name_are_one_class(bank):
    bank.learn("caf\u00e9", draw(STRANGER, 2))
    bank.learn("cafe\u0301", draw(STRANGER, 2, seed=1))
    assert [(entry.name, entry.photos) for entry in bank.state().entries[3:]] == [("caf\u00e9", 4)]


@pytest.mark.parametrize("name", ["Star", "star ", "st ar", "ｓｔａｒ", "star\u200b"])
def test_a_slip_in_case_or_spacing_makes_no_second_class(bank, name):
    with pytest.raises(IlcocError, match="only in case or spacing"):
        bank.learn(name, draw("star", 1, seed=5))


def test_nor_does_one_within_a_single_lesson():
    with pytest.raises(IlcocError, match="only in case or spacing"):
        Bank().learn_all({"cat": draw("star", 1), "Cat": draw("leaf", 1)}, preset="fast")


def test_a_bank_keeps_its_preset(bank):
    with pytest.raises(IlcocError, match="taught with the preset fast"):
        bank.learn(STRANGER, draw(STRANGER, 1), preset="accurate")
