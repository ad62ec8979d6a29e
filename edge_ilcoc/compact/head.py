"""The compact head, and its file. It holds no pixels, no paths and no row for any one photo."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..batch import Fingerprints
from ..calibration.summary import RANK, Array, Summary, strongest
from ..runtime import Tensors
from ..tensors import ANY_COUNT, expect, from_int8, to_int8

MOST_BYTES = 200_000  # of a file, besides 8 bytes a photo
PUSH_RANK, MOST_WALLS = 8, 3
NEGATIVE_RANK = 12


@dataclass(frozen=True)
class CompactHead:
    """D = ‖W(z − c)‖² / (1 + 1/n) + E·(‖push·(z − c)‖² − ‖pull·(z − c)‖² + ‖max(walls·z − wall_offsets, 0)‖²).

    E is a fresh own photo's D.
    """

    own: Summary
    photos: Fingerprints
    against: Summary | None  # of the negatives
    negatives: Fingerprints
    push: Array  # (≤ PUSH_RANK, d): A, trained by Eq. 7 against the negatives
    pull: Array  # (rows, d): directions in which own photos were wrongly answered
    walls: Array  # (≤ MOST_WALLS, d): each stands between the class and a crowd of negatives
    wall_offsets: Array  # (walls,)

    @classmethod
    def new(cls, own: Summary, photos: Fingerprints) -> CompactHead:
        kept, none = replace(own, directions=own.directions[:RANK]), own.directions[:0]
        return cls(kept, photos, None, photos[:0], none, none, none, none[:, 0])

    @property
    def independent(self) -> bool:
        return not (len(self.push) or len(self.pull) or len(self.walls))

    def tensors(self) -> Tensors:
        tensors: Tensors = {"photos": self.photos, "centre": self.own.centre, "scatter": self.own.scatter}
        tensors |= to_int8("directions", self.own.directions) | to_int8("push", self.push)
        if self.against:
            tensors |= {
                "negatives": self.negatives,
                "against.centre": (self.against.centre - self.own.centre).astype(np.float16),
                "against.deviation": np.sqrt(self.against.scatter).astype(np.float16),
                **to_int8("against.directions", self.against.directions),
            }
        if len(self.walls):  # their offsets are stored from the centre, where rounding the rows hardly moves them
            margins = (self.wall_offsets - self.walls @ self.own.centre).astype(np.float32)
            tensors |= to_int8("walls", self.walls) | {"walls.margins": margins}
        # `pull` gets the room that is left; past that, its weakest directions fade.
        used = 2000 + sum(tensor.nbytes for tensor in tensors.values() if tensor.dtype != np.uint64)
        return tensors | to_int8("pull", strongest(self.pull, (MOST_BYTES - used) // (len(self.own.centre) + 4)))

    @classmethod
    def load(cls, tensors: Tensors, width: int) -> CompactHead:
        photos = expect(tensors, "photos", np.uint64, ANY_COUNT[1:])
        centre, scatter = (expect(tensors, name, np.float32, width) for name in ("centre", "scatter"))
        own = Summary(len(photos), centre, scatter, from_int8(tensors, "directions", min(RANK, len(photos) - 1), width))
        if scatter.min() < 0 or (own.directions**2).sum() > 1.1 * scatter.sum() + 1e-6:
            raise ValueError("its scatter is impossible")
        against, negatives = None, photos[:0]
        if "negatives" in tensors:
            negatives = expect(tensors, "negatives", np.uint64, ANY_COUNT[1:])
            offset, deviation = (
                expect(tensors, f"against.{name}", np.float16, width).astype(np.float32)
                for name in ("centre", "deviation")
            )
            directions = from_int8(tensors, "against.directions", RANK, width)
            against = Summary(len(negatives), centre + offset, deviation**2, directions)
        push, pull = (from_int8(tensors, name, MOST_BYTES // width, width) for name in ("push", "pull"))
        walls, offsets = push[:0], centre[:0]
        if "walls" in tensors:
            walls = from_int8(tensors, "walls", MOST_WALLS, width)
            offsets = expect(tensors, "walls.margins", np.float32, len(walls)) + walls @ centre
        return cls(own, photos, against, negatives, push, pull, walls, offsets)
