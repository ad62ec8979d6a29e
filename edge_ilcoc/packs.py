"""A bank, or some of its classes, as one zip file; and taking such a file into another bank."""

from __future__ import annotations

import io
import os
import zipfile
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from . import disk, index
from .backbone import Backbone
from .draft import Draft
from .errors import DamageError, IlcocError
from .state import Entry, State, digest
from .store import Store, backbone_file, files_of, head_file

Overlap: TypeAlias = Literal["refuse", "keep", "take"]

MOST_BYTES = 4 << 30
AGAIN = "Make the pack again with `edge-ilcoc pack`."


def write(store: Store, state: State, path: str | os.PathLike[str]) -> None:
    with disk.output(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("index.parquet", index.encode(state))
        for name in files_of(state):
            archive.writestr(name, store.read(name))


def read(path: str | os.PathLike[str], store: Store) -> Draft:
    """The pack's state and files, all checked. Members are looked up by checksum and never extracted by name."""
    try:
        if os.path.getsize(path) > MOST_BYTES:
            raise IlcocError(f"{path} is larger than {MOST_BYTES >> 30} GB. Pack fewer classes at a time.")
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if any(each.compress_type for each in members) or sum(each.file_size for each in members) > os.path.getsize(
                path
            ):
                raise ValueError("it is compressed")  # so its size would say nothing of the memory that it needs
            pack = Draft(store, index.decode(archive.read("index.parquet"), path))
            pack.files = {name: archive.read(name) for name in files_of(pack.state)}
        if not pack.state.entries or any(digest(data) not in name for name, data in pack.files.items()):
            raise ValueError("a checksum is wrong")
        for entry in pack.state.entries:
            head = pack.head(entry.head)
            if (len(head.photos), len(head.negatives)) != (entry.photos, entry.negatives):
                raise ValueError("its index does not match its heads")
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise IlcocError(f"Cannot open {path}: {error.strerror}. Give a file made by `edge-ilcoc pack`.") from error
    except Exception as error:  # zipfile raises many types
        if isinstance(error, IlcocError) and not isinstance(error, DamageError):
            raise
        raise DamageError(f"{path} is damaged, or not a pack. {AGAIN}") from error
    return pack


def take_backbone(draft: Draft, pack: Draft, path: object) -> None:
    """Use the pack's backbone, once it has shown that it is what it says."""
    assert pack.state.backbone is not None
    model = pack.files[backbone_file(pack.state.backbone)]
    if pack.state.backbone != draft.base.backbone:
        _refuse_outside_data(model, path)
        Backbone(pack.state.preset, model).verify(path)
    draft.adopt(pack.state.preset, model)


def _refuse_outside_data(model: bytes, path: object) -> None:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(io.BytesIO(model), load_external_data=False).graph
    except DecodeError as error:
        raise DamageError(f"The backbone in {path} is not a model. {AGAIN}") from error
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    if any(tensor.external_data for tensor in (*graph.initializer, *(attribute.t for attribute in attributes))):
        raise DamageError(f"The backbone in {path} refers to files outside the pack. {AGAIN}")


@dataclass(frozen=True)
class Imported:
    state: str  # the bank's id afterwards
    classes: dict[str, str]  # what became of each: added, skipped, replaced, merged, kept or removed


def copy(draft: Draft, pack: Draft, path: object) -> dict[str, str]:
    """Make the draft an exact copy of the pack."""
    take_backbone(draft, pack, path)
    draft.files |= pack.files
    draft.state = pack.state
    removed = {entry.name: "removed" for entry in draft.base.entries if not pack.state.find(entry.name)}
    return {
        entry.name: "replaced" if draft.base.find(entry.name) else "added" for entry in pack.state.entries
    } | removed


def pool(draft: Draft, pack: Draft, path: object, overlap: Overlap) -> dict[str, str]:
    """Merge the pack's classes into the draft, so that no photo counts twice."""
    ours, theirs = draft.state, pack.state
    if ours.entries and ours.recipe != theirs.recipe:
        raise IlcocError(
            f"{path} was taught with the backbone {theirs.recipe} and this bank with {ours.recipe}, so their classes"
            " cannot be compared. Import it into an empty bank, or take it whole with --replace."
        )
    if not ours.entries:
        take_backbone(draft, pack, path)
        draft.state = replace(draft.state, settings=theirs.settings)
    elif ours.backbone != theirs.backbone:  # two builds of one recipe differ in their bytes
        take_backbone(Draft(draft.store, ours), pack, path)
    outcomes = {}
    for entry in theirs.entries:
        ours.refuse_twin(entry.name)
        outcome = outcomes[entry.name] = _outcome(draft, pack, entry, overlap)
        known = ours.find(entry.name)
        if outcome in ("added", "replaced"):
            draft.files[head_file(entry.head)] = pack.files[head_file(entry.head)]
            # Lineage is this bank's own: the pack's may be that of a class that has another name here.
            lineage = known.lineage if known else digest(f"{entry.head}{entry.name}".encode())[:12]
            draft.state = draft.state.having(replace(entry, name=known.name if known else entry.name, lineage=lineage))
        elif outcome == "merged" and known:
            draft.kind.merge(draft, known.name, [draft.head(known.head), pack.head(entry.head)])
    return outcomes


def _outcome(draft: Draft, pack: Draft, entry: Entry, overlap: Overlap) -> str:
    known = draft.state.find(entry.name)
    if known is None:
        return "added"
    ours, theirs = draft.head(known.head), pack.head(entry.head)
    shared = len(np.intersect1d(ours.photos, theirs.photos))
    refusals = len(np.intersect1d(ours.negatives, theirs.negatives))
    if (shared, refusals) == (entry.photos, entry.negatives):
        return "skipped"
    if (shared, refusals) == (known.photos, known.negatives):
        return "replaced"
    if not shared or shared in (known.photos, entry.photos):
        return "merged"
    if overlap == "refuse":
        raise IlcocError(
            f"The class {entry.name!r} shares {shared} of its {known.photos} photos here with the pack's"
            f" {entry.photos}, and they would count twice. Choose --overlap keep for this bank's head, or --overlap"
            " take for the pack's."
        )
    return {"keep": "kept", "take": "replaced"}[overlap]
