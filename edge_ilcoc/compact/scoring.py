"""From the heads of a bank to the constants of `compact.onnxtxt`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..calibration.decision import boundary, sharpness_for
from ..calibration.heldout import PROBED_CLASSES, typical_distances
from ..calibration.metric import Metric, Pool
from ..calibration.summary import Array
from ..errors import HeadError
from ..graphs import graph
from ..presets import Preset
from ..runtime import Stage, Tensors, batches
from ..tensors import decode, from_json, to_json
from .head import CompactHead

if TYPE_CHECKING:
    from ..draft import Draft

AVERAGE_PHOTO = Path(__file__).with_name("average-photo.safetensors")  # its embedding, for each recipe


def load(tensors: Tensors, preset: Preset) -> CompactHead:
    return CompactHead.load(tensors, preset.width)


def head_in(draft: Draft, checksum: str) -> CompactHead:
    head = draft.head(checksum)
    assert isinstance(head, CompactHead)
    return head


def average_photo(preset: Preset) -> Array:
    return np.asarray(decode(AVERAGE_PHOTO.read_bytes())[preset.recipe], np.float32)


def pool_of(draft: Draft) -> Pool:
    """The pool that the last `fit` used."""
    return Pool(draft.carried["sketch"], draft.carried["scatter"], float(draft.carried["freedom"]))


def _catch_up(draft: Draft) -> Tensors:
    """Bring the pool, and a row of facts for each class, from the heads of the last fit to those of now."""
    wanted = [entry.head for entry in draft.whole]
    pool, facts = Pool.empty(draft.state.preset.width), {}
    had: list[str] = from_json(draft.carried["heads"]) if draft.carried else []
    gone = Counter(had) - Counter(wanted)
    try:
        if 2 * gone.total() < len(had):  # otherwise starting afresh is quicker, and leaves no rounding behind
            pool = pool_of(draft).plus([head_in(draft, checksum).own for checksum in gone.elements()], -1)
            facts = dict(
                zip(
                    had,
                    zip(*(draft.carried[name] for name in ("centres", "spreads", "bent")), strict=True),
                    strict=True,
                )
            )
    except HeadError:
        pass
    for group in batches((Counter(wanted) - Counter(had if facts else ())).elements(), 64):
        heads = [head_in(draft, checksum) for checksum in group]
        pool = pool.plus([head.own for head in heads])
        facts |= {
            key: (head.own.centre, head.own.spread, not head.independent)
            for key, head in zip(group, heads, strict=True)
        }
    centres, spreads, bent = zip(*(facts[checksum] for checksum in wanted), strict=True)
    return {
        "heads": to_json(wanted),
        "sketch": pool.sketch,
        "scatter": pool.scatter,
        "freedom": np.array(pool.freedom),
        "centres": np.stack(centres),
        "spreads": np.array(spreads, np.float32),
        "bent": np.array(bent),
    }


def fit(draft: Draft) -> Tensors:
    draft.carry(_catch_up(draft))
    entries, pool, centres = draft.whole, pool_of(draft), draft.carried["centres"]
    counts = np.array([entry.photos for entry in entries], np.float32)
    metric = pool.metric(pool.directions())
    probed = sorted(entry.head for entry in entries if entry.photos > 1)[:PROBED_CLASSES]
    typical = typical_distances(
        pool, metric, [head_in(draft, each).own for each in probed], counts, draft.carried["spreads"]
    )
    # Distances are given in the unit in which a fresh photo of a middling class lies at 1.
    unit = np.median(typical)
    metric, typical = Metric(metric.scale / np.sqrt(unit), metric.basis), typical / unit

    middle = centres.mean(axis=0)
    centres, average = centres - middle, average_photo(draft.state.preset)[None] - middle
    basis = metric.basis if len(metric.basis) else np.zeros_like(average)  # ONNX Runtime wants a row
    scaled = centres * metric.scale
    shrunk = scaled @ basis.T
    return {
        "middle": middle,
        "scale": metric.scale,
        "basis": basis,
        "centres": -2 * scaled,
        "centre_lengths": (scaled**2).sum(axis=1),
        "shrunk_centres": -2 * shrunk,
        "shrunk_lengths": (shrunk**2).sum(axis=1),
        "average": -2 * metric.apply(average),
        "average_length": metric.length(average),
        "divisors": 1 + 1 / counts,
        **_bends(draft, middle, typical),
        "typical": typical,
        "counts": counts,
        "freedom": np.array(pool.freedom),
        "sharpness": np.array(sharpness_for(counts)),
    }


def _bends(draft: Draft, middle: Array, typical: Array) -> Tensors:
    """The rows of all heads' corrections, stacked, after one idle row."""
    rows, facts = [np.zeros_like(middle)[None]], [(0, 0.0, 0.0, 0.0)]
    for place in np.flatnonzero(draft.carried["bent"]):
        head = head_in(draft, draft.whole[place].head)
        centre = head.own.centre - middle
        for part, offsets, floor, sign in (
            (head.push, head.push @ centre, -np.inf, 1),
            (head.pull, head.pull @ centre, -np.inf, -1),
            (head.walls, head.wall_offsets - head.walls @ middle, 0, 1),
        ):
            rows.append(part)
            facts += [(int(place), offset, floor, sign * typical[place]) for offset in offsets]
    owners, offsets, floors, weights = np.array(facts, np.float32).T.copy()
    spread = np.zeros((len(owners), len(typical)), np.float32)
    spread[np.arange(len(owners)), owners.astype(int)] = weights
    return {"bends": np.vstack(rows), "bend_offsets": -offsets, "bend_floors": floors, "bend_weights": spread}


def stage(fitted: Tensors, preset: Preset, slack: float) -> Stage:
    constants = {
        name: value for name, value in fitted.items() if name not in ("typical", "counts", "freedom", "sharpness")
    }
    limits = boundary(fitted["typical"], fitted["counts"], float(fitted["freedom"]), slack)
    return Stage(graph("compact"), constants | limits)
