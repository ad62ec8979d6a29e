"""Unknown, confidence, calibration and corrections."""

import io

import numpy as np
import pytest
from PIL import ImageDraw

from edge_ilcoc import Bank, IlcocError
from edge_ilcoc.drawings import draw

from .conftest import STRANGER, TAUGHT, files_in


def spotted(thing, count, seed, colour="navy", size=22):
    """The thing, with a blemish."""
    images, chance = draw(thing, count, seed), np.random.default_rng(seed)
    for image in images:
        ImageDraw.Draw(image).circle(tuple(chance.uniform(110, 150, 2)), size, colour)
    return images


def labels(bank, photos, **options):
    return [each.label for each in bank.predict_all(photos, **options)]


def test_strictness_is_kept_and_zero_forces_the_nearest_class(bank):
    stars, strangers = draw("star", 40, seed=2), draw(STRANGER, 5)
    assert labels(bank, strangers) == [None] * 5
    assert None not in labels(bank, strangers, strictness=0)
    usual = labels(bank, stars).count(None)
    bank.configure(strictness=0.5)
    assert labels(Bank(), stars).count(None) > usual
    with pytest.raises(IlcocError, match="out of range"):
        bank.configure(strictness=5)


def test_confidence_is_shared_between_classes_that_cannot_be_told_apart(bank):
    stars = draw("star", 20, seed=2)
    assert min(each.confidence for each in bank.predict_all(stars)) > 0.95
    bank.learn("twin", draw("star", 12, seed=3))
    answers = list(bank.predict_all(stars, top=4))
    assert 0.5 < np.mean([each.confidence for each in answers]) < 0.9
    assert [sum(c.confidence for c in each.candidates) for each in answers] == pytest.approx([1] * 20)


def test_negatives_are_let_go_long_after_the_own_photos_are_gone(bank):
    fresh_bad, fresh_good = spotted("orange", 20, 1, size=12), draw("orange", 20, seed=4)
    assert labels(bank, fresh_bad).count("orange") >= 15
    others = bank.state().without(bank.state().entry("orange")).entries
    (lesson,) = bank.learn("orange", negatives=spotted("orange", 20, 2, size=12)).classes
    assert labels(bank, fresh_bad).count("orange") <= 5
    assert labels(bank, fresh_good).count("orange") >= 16
    assert lesson.losses.negative_suppression > 0
    assert set(others) < set(bank.state().entries)


def test_later_lessons_keep_an_earlier_correction(bank):
    (first,) = spotted("orange", 1, 1, size=8)
    assert bank.predict(first).label == "orange"
    bank.learn("orange", negatives=first)
    for lesson in (
        {"negatives": spotted("orange", 1, 2, "white")},
        {"photos": draw("orange", 20, seed=5)},
        {"negatives": draw(STRANGER, 80) + draw("leaf", 80)},
        {"negatives": spotted("orange", 1, 3, "green")},
    ):
        assert bank.predict(first).label is None
        bank.learn("orange", **lesson)
    assert bank.predict(first).label is None


def test_a_crowd_of_negatives_leaves_most_own_distances_nearly_as_they_were(bank):
    def distances():
        return np.array([each.candidates[0].distance for each in bank.predict_all(draw("orange", 20, seed=4))])

    before = distances()
    bank.learn("orange", negatives=spotted("orange", 70, 2, size=12))
    assert np.median(distances() / before) < 1.01
    assert "orange" not in labels(bank, spotted("orange", 20, 1, size=12))


def test_more_crowds_than_a_head_has_walls_all_stay_out_and_an_own_photo_can_still_be_let_in(bank):
    colours = ["navy", "white", "green", "black", "magenta"]
    assert labels(bank, spotted("orange", 10, 9, colours[0], 12)).count("orange") >= 7
    crowds = [spotted("orange", 12, seed, colour, 12) for seed, colour in enumerate(colours)]
    for crowd in crowds:
        bank.learn("orange", negatives=crowd)
    assert "orange" not in labels(bank, [photo for crowd in crowds for photo in crowd])
    assert labels(bank, draw("orange", 20, seed=4)).count("orange") >= 15
    (stained,) = spotted("orange", 1, 9, colours[-1], 12)
    assert bank.predict(stained).label is None
    assert bank.learn("orange", stained).classes[0].corrected == 1
    assert bank.predict(stained).label == "orange"


def test_a_negative_given_again_is_pushed_out_again_only_if_it_is_back_inside(bank):
    (photo,) = spotted("orange", 1, 1, size=8)
    state = bank.learn("orange", negatives=photo).state
    assert bank.learn("orange", negatives=photo).state == state
    bank.configure(strictness=0.0002)
    assert bank.predict(photo).label == "orange"
    (lesson,) = bank.learn("orange", negatives=photo).classes
    assert (bank.predict(photo).label, lesson.uncorrected, lesson.negatives) == (None, [], 1)


def test_one_photo_corrects_a_large_class(bank):
    bank.learn_all({thing: draw(thing, 150, seed=6, side=96) for thing in ("star", "orange")})
    odd = draw("orange", 1, seed=9)[0].convert("L")
    assert bank.predict(odd).label != "star"
    (lesson,) = bank.learn("star", odd).classes
    assert (lesson.corrected, lesson.uncorrected, bank.predict(odd).label) == (1, [], "star")
    assert labels(bank, draw("orange", 10, seed=8)) == ["orange"] * 10


def test_a_frame_corrects_a_class_that_has_nearly_the_same_view(bank):
    scene = draw(STRANGER, 1)[0]
    bank.learn("good", scene)
    marked = scene.copy()
    ImageDraw.Draw(marked).circle((128, 128), 3, "red")
    marked.save(file := io.BytesIO(), "PNG")
    bank.learn("bad", file.getvalue())
    ImageDraw.Draw(marked).circle((131, 128), 2, "red")
    assert bank.predict(marked).label == "bad"
    (lesson,) = bank.learn("good", marked).classes
    assert (lesson.added, lesson.corrected + len(lesson.uncorrected)) == (0, 1)
    assert (bank.predict(marked).label == "good") == bool(lesson.corrected)


def test_a_correction_that_did_not_take_is_reported(bank):
    (photo,) = draw(STRANGER, 1)
    bank.learn("first", photo)
    (lesson,) = bank.learn("star", photo).classes
    assert (bank.predict(photo).label, lesson.uncorrected) == ("first", ["#1"])


def test_the_most_corrected_head_still_fits_in_200_kb():
    bank = Bank()
    bank.learn_all({thing: draw(thing, 40) for thing in ("star", "leaf")})
    for seed in range(2):
        bank.learn("star", negatives=spotted("star", 20, seed))
    bank.learn("star", draw(STRANGER, 15) + draw("orange", 15))
    entry = bank.state().entry("star")
    assert 190_000 < entry.size - 8 * (entry.photos + entry.negatives) <= 200_000


def test_a_photo_cannot_be_both_positive_and_negative(bank, pictures):
    before, new = files_in(bank.path), draw("star", 1, seed=3)
    for lesson in ({"photos": new, "negatives": new}, {"negatives": pictures / "train/star/00.jpg"}):
        with pytest.raises(IlcocError, match="both as 'star' and as not 'star'"):
            bank.learn("star", **lesson)
    assert files_in(bank.path) == before


def test_calibrating_fits_the_place_of_use_and_can_be_undone(bank):
    def site(seed):
        return {thing: [image.convert("L").resize((40, 40)) for image in draw(thing, 20, seed)] for thing in TAUGHT}

    before, heads = bank.evaluate(site(1)).known_rejected, bank.state().entries
    bank.calibrate(site(2))
    assert bank.evaluate(site(1)).known_rejected < 0.15 < before
    assert bank.state().entries == heads and not bank.state().calibration_outdated
    assert bank.learn(STRANGER, draw(STRANGER, 3)).calibration_outdated
    bank.undo(), bank.undo()
    assert bank.evaluate(site(1)).known_rejected == before


def test_too_few_fresh_photos_do_not_calibrate(bank, pictures):
    before = files_in(bank.path)
    with pytest.raises(IlcocError, match=r"at least 40 photos .* has 18"):
        bank.calibrate({thing: [pictures / "train" / thing, pictures / "test" / thing] for thing in TAUGHT})
    assert files_in(bank.path) == before


def test_evaluate_counts_each_kind_of_answer(bank, pictures):
    test = pictures / "test"
    result = bank.evaluate({"star": [test / "star", test / "leaf", test / STRANGER], "mug": [test / "orange"]})
    assert (result.accuracy, result.known_rejected, result.unknown_rejected) == (1 / 3, 1 / 3, 0)
    assert result.confusions == {("star", "leaf"): 6, ("star", None): 6, ("mug", "orange"): 6}
    assert result.calibration_error > 0.5


def test_explain_points_at_the_thing(bank):
    scene = draw("leaf", 1)[0].resize((1, 1)).resize((320, 320))
    scene.paste(draw("orange", 1, seed=1, side=170)[0], (150, 0))
    picture = np.asarray(bank.explain(scene), float)
    grey = np.asarray(scene.resize((640, 640)).convert("L"), float)[..., None]
    change = abs(picture - np.asarray(scene.resize((640, 640))) / 2 - grey / 2).sum(axis=2)
    assert change[:320, 320:].mean() > 3 * change[320:, :320].mean()
