"""Training one class's network from nothing, by SGD on Eq. 7."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..calibration.summary import Array
from ..losses import Losses
from ..presets import Network, Preset, Training
from ..runtime import Tensors
from . import layout
from .head import TAIL, PaperHead
from .modules import Phi

SHIFT = 4  # pixels that the ResNet's photos are moved by, at most
AT_ONCE = 64  # images, where no gradient is taken
EXPLOSION = 1e4  # times the first loss; a healthy run never comes near it
ALLOWANCE = 3.0  # the least that kept 95% of held-out training photos, with 3 to 1,000 photos a class


class Diverged(Exception):
    """The loss exploded in this epoch, counted from 1."""


@dataclass(frozen=True)
class Trained:
    weights: Tensors
    centre: Array
    reach: float
    losses: Losses  # the means over the last epoch


@contextmanager
def hardware(device: str, threads: int | None) -> Iterator[None]:
    """Within this, torch works on that many threads, and on CUDA if there is one and `device` allows it."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with torch.device("cuda") if device != "cpu" and torch.cuda.is_available() else nullcontext():
            yield
    finally:
        torch.set_num_threads(before)


def as_images(embeddings: Array, preset: Preset) -> Tensor:
    return torch.as_tensor(embeddings).reshape(-1, *layout.image_shape(preset))


def distance(points: Tensor, centre: Tensor) -> Tensor:
    """D = ‖φ(x) − c‖². points: (n, latent)."""
    return (points - centre).square().sum(dim=1)


@torch.no_grad()
def outputs(phi: torch.nn.Module, images: Tensor) -> Tensor:
    phi.eval()
    return torch.cat([phi(part) for part in torch.split(images, AT_ONCE)])


def centre_of(points: Tensor, least: float) -> Tensor:
    """Their mean, kept away from zero, which a network reaches just by zeroing its weights."""
    mean = points.mean(dim=0)
    return mean.abs().clip(min=least).copysign(mean)


def frozen_distances(head: PaperHead, images: Tensor, preset: Preset) -> Array:
    """D_j of Eq. 5. They are plain numbers, so no gradient can reach an older head."""
    return distance(outputs(Phi.frozen(preset, head.weights), images), torch.tensor(head.centre)).cpu().numpy()


def epoch_of(
    images: Tensor, batch: int, augmented: bool, random: np.random.Generator
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each image once, in shuffled batches: their places in `images`, and the images as the network is shown them."""
    for places in torch.split(torch.as_tensor(random.permutation(len(images))), batch):
        yield places, augment(images[places], random) if augmented else images[places]


def augment(images: Tensor, random: np.random.Generator) -> Tensor:
    """Pad each image with black, crop it back at a random place, and flip it half of the time."""
    side, padded = images.shape[-1], torch.nn.functional.pad(images, [SHIFT] * 4)
    corners, flips = random.integers(2 * SHIFT + 1, size=(len(images), 2)), random.random(len(images)) < 0.5
    crops = (image[:, top : top + side, left : left + side] for image, (top, left) in zip(padded, corners, strict=True))
    return torch.stack([crop.flip(-1) if flip else crop for crop, flip in zip(crops, flips, strict=True)])


def optimiser_for(module: torch.nn.Module, training: Training) -> torch.optim.SGD:
    """Plain SGD. Its weight decay is the gradient of Eq. 1's λ‖W‖²."""
    return torch.optim.SGD(module.parameters(), training.learning_rate, weight_decay=2 * training.penalty)


def objective(losses: Losses, own_share: float, network: Network, training: Training) -> Tensor:
    """Eq. 7 for one batch. The authors' code takes `one_mean`, which weighs each side by its share of the batch."""
    own, others = (own_share, 1 - own_share) if network.one_mean else (1.0, 1.0)
    total: Tensor = losses.weighted(own, others).total(training.alpha1, training.alpha2)
    return total


def reach_of(phi: Phi, centre: Tensor, positives: Tensor, random: np.random.Generator) -> float:
    """How far out fresh photos of the class will lie.

    A network that has seen few photos knows them by heart, so their own D is too small a guess. Shifted copies show
    how far it sends what it has not seen, and a part of that is added, which falls with the number of photos.
    """
    seen, unseen = (distance(outputs(phi, x), centre) for x in (positives, augment(positives[:AT_ONCE], random)))
    return float(seen.quantile(1 - TAIL) + ALLOWANCE * unseen.mean() / len(positives) ** 0.5)


def train(
    images: Tensor,
    own: range,
    older: Array,
    preset: Preset,
    training: Training,
    random: np.random.Generator,
    progress: Callable[[int, int], None],
) -> Trained:
    """`images[own]` are the positives, and the rest the negatives. older: (positives, heads)."""
    network, positives = layout.network_of(preset), images[own.start : own.stop]
    phi = Phi.seeded(preset, int(random.integers(1 << 63)))
    optimiser, rivals = optimiser_for(phi, training), torch.as_tensor(older)
    ceiling, done = 0.0, 0
    for epoch in range(1, training.epochs + 1):
        centre, steps = centre_of(outputs(phi, positives), network.least_centre), []
        phi.train()
        for places, batch in epoch_of(images, network.batch, network.residual, random):
            mine = (own.start <= places) & (places < own.stop)
            distances, theirs = distance(phi(batch), centre), rivals[places[mine] - own.start]
            losses = Losses.of(distances[mine], theirs, distances[~mine], training.radius_sq)
            loss = objective(losses, len(theirs) / len(batch), network, training)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()

            ceiling = ceiling or EXPLOSION * max(loss.item(), 1)
            if not loss.item() < ceiling:  # as NaN is not
                raise Diverged(epoch)
            steps.append(losses.as_floats())
            progress(done := done + len(batch), training.epochs * len(images))
    weights, reach = phi.weights(), reach_of(phi, centre, positives, random)
    # No loss has shown the last step yet, and batch norm hides weights too large for a head file.
    if not (reach < ceiling and all(abs(each).max() < 1e9 for each in weights.values())):
        raise Diverged(training.epochs)
    return Trained(weights, centre.cpu().numpy(), reach, Losses.mean(steps))
