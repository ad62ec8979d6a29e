"""Mangled indexes, heads and packs give clear errors, also when their checksums are made to fit."""

import json
import random
import shutil
import zipfile
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from edge_ilcoc import Bank, IlcocError, index, store, tensors
from edge_ilcoc.drawings import draw
from edge_ilcoc.state import digest

pytestmark = pytest.mark.filterwarnings("ignore::edge_ilcoc.DamageWarning", "error::RuntimeWarning")
PHOTO = draw("star", 1)[0]
ODD_VALUES = [None, -1, 1e308, 2**70, "", "../x", "\x1b[2J", [], {}, [[]], True, float("nan")]


def mangled(data, chance):
    place = chance.choice([chance.randrange(len(data)), chance.randrange(600), len(data) - chance.randrange(1, 600)])
    patch = chance.choice([chance.randbytes(1), chance.randbytes(8), b"\xff" * 4, b"\0" * 4])
    return chance.choice(
        [data[:place], data[:place] + data[place + 9 :], *[data[:place] + patch + data[place + len(patch) :]] * 4]
    )


def use(bank):
    """Whether the bank answered. Anything but our own errors gets through."""
    for act in (bank.history, bank.check):
        with suppress(IlcocError):
            act()
    with suppress(IlcocError):
        json.dumps(bank.predict(PHOTO).as_dict(), allow_nan=False)
        return True
    return False


def with_index(bank, data, number):
    path = bank.path / "index" / f"{number:010}-{digest(data)[:16]}.parquet"
    path.write_bytes(data)
    answered = use(bank)
    path.unlink()
    return answered


def test_mangled_indexes(bank):
    chance, data = random.Random(0), index.encode(replace(bank.state(), number=2))
    assert with_index(bank, data, 2)
    assert sum(with_index(bank, mangled(data, chance), 2) for _ in range(120)) < 100


def test_indexes_with_odd_fields(bank):
    state = replace(bank.state(), number=2)
    table, header = pq.read_table(pa.BufferReader(index.encode(state))), state.header()
    variants = [header | {name: value} for name in header for value in ODD_VALUES]
    settings = header["settings"]
    variants += [header | {"settings": settings | {name: value}} for name in settings for value in ODD_VALUES]
    tables = [
        table.replace_schema_metadata(table.schema.metadata | {b"edge_ilcoc.state": json.dumps(each)})
        for each in variants
    ]
    for place, column in enumerate(table.schema):
        for value in (None, *((0, -1, 2**62) if column.type == pa.int64() else ("", "x"))):
            tables.append(table.set_column(place, column, pa.array([value] * 3, column.type)))
    answered = 0
    for each in tables:
        pq.write_table(each, sink := pa.BufferOutputStream())
        answered += with_index(bank, bytes(sink.getvalue()), 2)
    assert answered < len(tables) / 2


def test_mangled_heads(bank):
    bank.learn("star", negatives=draw("leaf", 9))  # enough for a wall
    chance, state = random.Random(0), replace(bank.state(), number=3)
    data = (bank.path / store.head_file(state.entry("star").head)).read_bytes()
    parts, heads = tensors.decode(data), [mangled(data, chance) for _ in range(50)]
    for name, value in parts.items():
        odd = [value[:0], value[..., None], value.astype(np.int16), np.zeros_like(value)]
        odd += [np.full_like(value, each) for each in (np.nan, -1, 6e4) if value.dtype.kind == "f"]
        odd += [np.full_like(value, 9e8)] if value.dtype == np.float32 else []
        heads += [tensors.encode(parts | {name: each}) for each in odd]
    for head in heads:
        (bank.path / store.head_file(digest(head))).write_bytes(head)
        forged = state.having(replace(state.entry("star"), head=digest(head)))
        assert with_index(bank, index.encode(forged), 3)  # the other classes answer, whatever became of this one


def test_mangled_packs(bank, tmp_path):
    bank.pack(pack := tmp_path / "bank.ilcoc")
    chance, data, whole, refused = random.Random(0), pack.read_bytes(), bank.state().id, 0
    for _ in range(80):
        pack.write_bytes(mangled(data, chance))
        try:
            assert bank.import_pack(pack, replace=True).state == whole
        except IlcocError:
            refused += 1
    assert refused > 40


def test_a_pack_that_would_unpack_to_far_more_than_its_size_is_refused(bank, tmp_path):
    with zipfile.ZipFile(pack := tmp_path / "bomb.ilcoc", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("index.parquet", bytes(10_000_000))
    with pytest.raises(IlcocError, match="not a pack"):
        bank.import_pack(pack)


def test_a_pack_whose_backbone_is_not_what_it_says_is_refused(bank, tmp_path):
    from edge_ilcoc import packs, presets, weights

    other = weights.obtain(presets.named("paper-mlp"), lambda *_: None)
    shutil.copytree(bank.path, tmp_path / "forged")
    for model in (other, b"no model"):
        (tmp_path / "forged" / store.backbone_file(digest(model))).write_bytes(model)
        packs.write(store.Store(tmp_path / "forged"), replace(bank.state(), backbone=digest(model)), tmp_path / "pack")
        with pytest.raises(IlcocError, match="backbone in"):
            Bank(tmp_path / "new").import_pack(tmp_path / "pack")
