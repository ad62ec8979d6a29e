"""rename, merge, forget, history, undo, check, pack and import."""

import json
import shutil
import zipfile

import pyarrow.parquet as pq
import pytest

from edge_ilcoc import Bank, DamageError, DamageWarning, IlcocError, index, store
from edge_ilcoc.drawings import draw

from .conftest import ROOT, STRANGER, TAUGHT, files_in
from .test_learning import distances


def counts(bank):
    return {entry.name: entry.photos for entry in bank.state().entries}


def head_path(bank, name):
    return bank.path / store.head_file(bank.state().entry(name).head)


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def test_the_index_is_plain_parquet(bank):
    table = pq.read_table(max((bank.path / "index").iterdir()))
    assert table.select(["name", "photos"]).to_pylist() == [{"name": name, "photos": 12} for name in sorted(TAUGHT)]


@pytest.mark.parametrize("purge", [False, True])
def test_after_forget_the_bank_answers_as_if_it_never_had_the_class(bank, pictures, purge):
    before = distances(bank, pictures / "test")
    bank.learn(STRANGER, draw(STRANGER, 20))
    bank.forget(STRANGER, purge=purge)
    assert distances(bank, pictures / "test") == pytest.approx(before, rel=1e-3)


def test_purge_erases_every_version_under_every_name(bank):
    bank.learn("secret", draw(STRANGER, 3))
    bank.learn("secret", draw(STRANGER, 3, seed=1))
    centre = bank._ledger.draft().head_of("secret").own.centre.tobytes()
    bank.rename("secret", "hidden")
    bank.learn("star", negatives=draw(STRANGER, 3))
    result = bank.forget("hidden", purge=True)
    everything = b"".join(path.read_bytes() for path in bank.path.rglob("*") if path.is_file())
    assert not any(trace in everything for trace in (b"secret", b"hidden", centre))
    assert (result.purged, result.influenced, bank.check().whole) == (2, ("star",), True)
    bank.undo()
    assert (bank.classes(), bank.state().entry("star").negatives) == (sorted(TAUGHT), 0)


def test_merged_classes_answer_like_one_taught_from_all(bank, pictures, tmp_path):
    bank.merge("leaf", "star")
    train, whole = pictures / "train", Bank(tmp_path / "whole")
    whole.learn_all({"orange": train / "orange", "star": [train / "star", train / "leaf"]}, preset="fast")
    assert counts(bank) == {"orange": 12, "star": 24}
    assert distances(bank, pictures / "test") == pytest.approx(distances(whole, pictures / "test"), rel=0.03)


def test_one_class_goes_back_while_the_others_keep_theirs(bank):
    bank.learn("star", draw(STRANGER, 2), replace=True)
    bank.learn("leaf", draw("leaf", 2, seed=4))
    bank.rename("star", "sun")
    bank.undo(to=1, name="sun")
    assert counts(bank) == {"leaf": 14, "orange": 12, "sun": 12}


def test_an_older_change_is_undone_alone_unless_a_later_one_builds_on_it(bank):
    bank.forget("star")
    bank.learn("leaf", draw("leaf", 2, seed=4))
    bank.learn("leaf", draw("leaf", 2, seed=5))
    bank.undo(2)
    assert counts(bank) == {"leaf": 16, "orange": 12, "star": 12}
    with pytest.raises(IlcocError, match="changed again"):
        bank.undo(3)


def test_history_and_its_files_are_bounded(bank):
    for day in range(store.HISTORY + 5):
        bank.learn("star", draw("star", 1, seed=10 + day, side=64)[0].rotate(90 * day))
    assert len(bank.history()) == store.HISTORY
    assert len(list((bank.path / "heads").iterdir())) == store.HISTORY + 1 + 2


def test_a_damaged_head_is_named_left_out_and_repaired(bank, pictures):
    bank.learn("star", draw("star", 2, seed=4))
    flip(head_path(bank, "star"))
    assert Bank().predict(pictures / "test/star/00.jpg").label == "star"  # from the cache, which has its own checksum
    assert ["'star'" in each for each in Bank().check().damaged] == [True]
    shutil.rmtree(bank.path / "cache")
    with pytest.warns(DamageWarning, match="'star'"):
        assert Bank().predict(pictures / "test/leaf/00.jpg").label == "leaf"
        with pytest.raises(DamageError, match="lack the damaged"):
            Bank().export(bank.path.parent / "model.onnx")
    assert Bank().check(repair=True).whole
    assert (Bank().check().damaged, counts(Bank())) == ((), dict.fromkeys(TAUGHT, 12))


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize("folder", ["index", "backbones", "cache"])
def test_other_damage_is_repaired_to_the_newest_whole_state(bank, folder, cached, pictures):
    bank.rename("star", "sun")
    flip(max((bank.path / folder).iterdir()))
    if not cached:
        shutil.rmtree(bank.path / "cache")
    assert Bank().check().whole == (folder == "cache")
    Bank().check(repair=True)
    assert Bank().check().damaged == ()
    assert Bank().predict(pictures / "test/star/00.jpg").label == (
        "star" if folder == "index" and not cached else "sun"
    )


@pytest.fixture
def packed(tmp_path):
    def make(classes, **options):
        other = Bank(tmp_path / f"other{len(list(tmp_path.iterdir()))}")
        other.learn_all(classes, **{"preset": "fast"} | options)
        other.pack(path := other.path.with_suffix(".ilcoc"))
        return path

    return make


def test_no_photo_counts_twice_in_an_import(bank, packed, pictures):
    stars, leaves = (sorted((pictures / "train" / thing).iterdir()) for thing in ("star", "leaf"))
    test = pictures / "test"
    pack = packed(
        {"star": stars[:5], "leaf": [*leaves, test / "leaf"], "orange": test / "orange", "new": test / STRANGER}
    )
    assert bank.import_pack(pack).classes == {"star": "skipped", "leaf": "replaced", "orange": "merged", "new": "added"}
    assert counts(bank) == {"leaf": 18, "orange": 18, "star": 12, "new": 6}
    assert set(bank.import_pack(pack).classes.values()) == {"skipped"}

    partial, before = packed({"star": [*stars[:5], test / "star"]}), files_in(bank.path)
    with pytest.raises(IlcocError, match=r"shares 5 .* --overlap keep .* --overlap take"):
        bank.import_pack(partial)
    assert bank.import_pack(partial, overlap="keep").classes == {"star": "kept"}
    assert files_in(bank.path) == before
    bank.import_pack(partial, overlap="take")
    assert counts(bank)["star"] == 11


def test_import_replace_rolls_out_an_exact_undoable_copy_with_another_backbone(bank, packed, pictures, tmp_path):
    pack, before = packed(pictures / "test", preset="accurate", crop="0,0,0.9,0.9"), bank.state().id
    with pytest.raises(IlcocError, match="backbone accurate-1 and this bank with fast-1"):
        bank.import_pack(pack)
    source = Bank(pack.with_suffix(""))
    assert bank.import_pack(pack, replace=True).state == source.state().id
    assert distances(bank, pictures / "train/star") == pytest.approx(
        distances(source, pictures / "train/star"), rel=1e-3
    )
    bank.undo()
    assert (bank.state().id, bank.predict(pictures / "test/star/00.jpg").label) == (before, "star")


def test_chosen_classes_can_be_packed(bank, tmp_path):
    bank.pack(tmp_path / "some.ilcoc", ["star", "leaf"])
    assert Bank(tmp_path / "new").import_pack(tmp_path / "some.ilcoc").classes == {"leaf": "added", "star": "added"}


def test_nothing_in_a_pack_names_a_file_outside_it(bank, tmp_path):
    bank.pack(pack := tmp_path / "bank.ilcoc")
    with zipfile.ZipFile(pack, "a") as archive:
        archive.writestr("../escaped", "text")
    Bank(tmp_path / "deep" / "new").import_pack(pack)
    assert not list(tmp_path.rglob("escaped"))
    state = bank.state()
    object.__setattr__(state.entries[0], "head", "../../escaped")
    with zipfile.ZipFile(pack, "w") as archive:
        archive.writestr("index.parquet", index.encode(state))
    with pytest.raises(DamageError):
        Bank(tmp_path / "newer").import_pack(pack)


def test_a_newer_format_is_refused_and_left_alone(bank, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(index, "FORMAT", index.FORMAT + 1)
        bank.rename("star", "sun")
    shutil.rmtree(bank.path / "cache")
    before = files_in(bank.path)
    for act in (Bank().classes, lambda: Bank().forget("leaf"), lambda: Bank().check(repair=True)):
        with pytest.raises(IlcocError, match="Upgrade edge-ilcoc"):
            act()
    assert files_in(bank.path) == before


@pytest.mark.parametrize("name", ["1-accurate", "1-paper-mlp", *(f"{n}-fast" for n in range(1, index.FORMAT + 1))])
def test_a_stored_bank_of_each_format_opens_whole(name, bank_path):
    """The stored banks leave out the pretrained backbone, which `check --repair` puts back from its recipe."""
    shutil.copytree(stored := ROOT / "tests" / "banks" / name, bank_path)
    expected, bank = json.loads(stored.with_suffix(".json").read_text()), Bank()
    assert len(bank.history()) == expected["changes"]
    assert all("backbone" in each for each in bank.check(repair=True).damaged)
    assert (bank.state().id, counts(bank)) == (expected["state"], expected["photos"])
    assert [
        bank.predict(draw(thing, 1, seed=1)[0], strictness=0).label for thing in expected["photos"]
    ] == bank.classes()
    if bank.state().entries[0].negatives:  # they were oranges
        assert bank.predict(draw("orange", 1)[0]).label is None
