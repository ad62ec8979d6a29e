"""Making one head let go of photos that are not its own: a wall against a crowd of them, and `push` rows by Eq. 7."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..calibration.summary import Array, Summary
from ..errors import needs
from ..losses import Losses
from .corrections import Standing
from .head import MOST_WALLS, PUSH_RANK
from .scoring import head_in, pool_of

if TYPE_CHECKING:
    from ..draft import Draft

# Chosen on training photos. Distances are in units of the boundary that `predict` draws, so r² is 1.
ALPHA1, ALPHA2 = 1.0, 0.8
NEAR = 1.05  # negatives beyond this need no push, and pushing them would only cost own photos
CLEAR = 1.15  # where weight decay balances Eq. 6, which alone would push for ever
DECAY = 1.0  # on the push that own photos get
# Rows that each served one photo cost more own photos than one that serves them all. So while negatives come
# a few at a time, and their summary still describes them well, earlier rows fade and the draws make up for it.
FEW, MANY, FADE = 8, 64, 0.4
# A wall starts this far along the way from fresh own photos to fresh negatives, and adds this much at its end.
PLACE, HEIGHT = 0.45, 4.0
NEW_ROWS, DRAWS, STEPS = PUSH_RANK // 2, 256, 60
ADAM: dict[str, Any] = {"lr": 0.05, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}


def oppose(draft: Draft, name: str, against: Summary, new: Summary, negatives: Array) -> Losses:
    """Correct a head by some `new` negatives, with `negatives` (m, d) as their sample. `against` has all so far."""
    if new.count > FEW:
        _wall_off(draft, name, against, new)
    # Among many negatives some always look like own photos, and to chase those would cost more than it gains.
    return _push_away(draft, name, against, negatives, np.inf if new.count > MANY else NEAR)


def _wall_off(draft: Draft, name: str, against: Summary, new: Summary) -> None:
    """Add a wall across Fisher's discriminant. A `push` row costs every own photo a little, and a wall most nothing."""
    head, random = head_in(draft, draft.state.entry(name).head), np.random.default_rng(0)
    crowd = against if len(head.walls) == MOST_WALLS else new  # if the oldest wall must go, this one takes over from it
    at = Standing.of(draft, name, crowd.draw(DRAWS, random))
    pool = pool_of(draft).plus([crowd])
    metric, way = pool.metric(pool.directions()), crowd.centre - head.own.centre
    (normal,) = metric.apply(way[None])
    gap = max(normal @ way, 1e-3)
    # Each centre's error is part of the gap, so fresh photos of both kinds lie further in than their centres.
    fresh = metric.length(_fresh_photos(head.own, crowd, at, random) - head.own.centre).mean()
    far = max(gap - fresh / (crowd.count + 1), gap / 2)
    near = min(fresh / (head.own.count + 1), 0.75 * far)
    start = near + PLACE * (far - near)
    steepness = np.sqrt(HEIGHT * at.boundary.mean() / at.typical) / (far - start)
    walls = np.vstack([head.walls, steepness * normal])
    offsets = np.append(head.wall_offsets, steepness * (normal @ head.own.centre + start))
    draft.put(name, replace(head, walls=walls[-MOST_WALLS:], wall_offsets=offsets[-MOST_WALLS:]))


def _push_away(draft: Draft, name: str, against: Summary, negatives: Array, reach: float) -> Losses:
    """Add rows for `negatives`, and for whatever else in `against`, that lie within `reach` boundaries of the head.

    The earlier rows stay, squeezed into the room that is left, and so do the corrections that they made.
    """
    head = head_in(draft, draft.state.entry(name).head)
    random, centre = np.random.default_rng(0), head.own.centre
    repeated = np.repeat(negatives, max(DRAWS // max(len(negatives), 1), 1), axis=0)  # to weigh as much as the draws
    others = np.vstack([repeated, against.draw(DRAWS, random)])
    outside = Standing.of(draft, name, others)
    own = _fresh_photos(head.own, against, outside, random)
    inside = Standing.of(draft, name, own)
    own, others = own - centre, others - centre
    earlier = np.linalg.svd(others @ head.push.T, full_matrices=False)[2][: PUSH_RANK - NEW_ROWS] @ head.push
    if len(negatives) <= FEW and against.count <= MANY:
        earlier *= FADE

    # The new rows are mixes of whitened negatives, turned so that own photos spread evenly along them.
    span = outside.metric.apply(np.vstack([against.centre - centre, against.directions]))
    span /= np.linalg.norm(span, axis=1, keepdims=True) + 1e-12
    _, spread, turn = np.linalg.svd(own @ span.T / DRAWS**0.5, full_matrices=False)
    span = turn @ span / (spread[:, None] + 1e-3 * spread[0] + 1e-12)

    def placed(deviations: Array, at: Standing) -> tuple[Array, Array]:
        """(n,) D under the earlier rows, and (n, rows of span) where they lie along it."""
        unit = at.typical / at.boundary
        squeezed_out = ((deviations @ head.push.T) ** 2).sum(axis=1) - ((deviations @ earlier.T) ** 2).sum(axis=1)
        return at.distance / at.boundary - unit * squeezed_out, deviations @ span.T * np.sqrt(unit)[:, None]

    base, along = placed(others, outside)
    near = base <= max(reach, base.min())
    mixes, losses = _descend(*placed(own, inside), inside.rival / inside.boundary, base[near], along[near])
    draft.put(name, replace(head, push=np.vstack([earlier, mixes @ span])))
    return losses


def _descend(*arrays: Array) -> tuple[Array, Losses]:
    with needs("Learning from --not photos", "Install it, or correct the bank on another machine."):
        import torch
        from torch.optim.adam import adam  # the class Adam imports torch's compiler, which takes a second

    own, own_along, rivals, others, along = map(torch.from_numpy, arrays)
    _, strength, start = torch.linalg.svd(along / len(along) ** 0.5, full_matrices=False)
    first = strength[0] + 1e-6
    mixes = (start[:NEW_ROWS] * (strength[:NEW_ROWS, None] / first) ** 2).requires_grad_()
    moments, steps = torch.zeros(2, *mixes.shape), torch.zeros(())
    for _ in range(STEPS):
        rows = mixes * (0.5 / first)
        pushed = (along @ rows.T).square().sum(1)
        losses = Losses.of(own + (own_along @ rows.T).square().sum(1), rivals[:, None], others + pushed, 1.0)
        total = losses.total(ALPHA1, ALPHA2) + ALPHA2 / CLEAR**2 * pushed.mean() + DECAY * rows.square().sum()
        slopes = list(torch.autograd.grad(total, mixes))
        adam([mixes.detach()], slopes, [moments[0]], [moments[1]], [], [steps], amsgrad=False, maximize=False, **ADAM)
    return rows.detach().numpy(), losses.as_floats()


def _fresh_photos(own: Summary, against: Summary, at: Standing, random: np.random.Generator) -> Array:
    """(DRAWS, d) stand-ins for photos of the class that were never taught.

    Draws from its own summary alone would let a row hide in any direction that its few photos missed.
    So they also vary as the negatives do, and in all directions, until they lie at the typical distance.
    """
    known = own.draw(DRAWS, random) + 0.5 * (against.draw(DRAWS, random) - against.centre)
    noise = random.standard_normal(known.shape, dtype=np.float32) / at.metric.scale
    missing = max(at.typical * (1 + 1 / own.count) - at.metric.length(known - own.centre).mean(), 0.1 * at.typical)
    return np.asarray(known + noise * np.sqrt(missing / at.metric.length(noise).mean()), np.float32)
