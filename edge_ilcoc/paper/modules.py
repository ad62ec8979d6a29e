"""φ in torch. No layer has a bias, or a network could send every image to its centre."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..presets import Preset
from ..runtime import Tensors
from . import layout


def _normed(layer: layout.Convolution) -> nn.Module:
    conv = nn.Conv2d(layer.inputs, layer.outputs, layer.size, layer.stride, layer.size // 2, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(layer.outputs, layout.NORM_EPSILON, affine=False)))


class Block(nn.Module):
    def __init__(self, layers: Mapping[str, layout.Convolution]) -> None:
        super().__init__()
        self.first, self.second = _normed(layers["first"]), _normed(layers["second"])
        self.shortcut = _normed(layers["shortcut"]) if "shortcut" in layers else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.second(self.first(x).relu()) + self.shortcut(x))


class Phi(nn.Module):
    """From images (n, channels, side, side), with pixels from 0 to 1, to points (n, latent)."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        network = layout.network_of(preset)
        self.preset, self.residual = preset, network.residual
        self.register_buffer("mean", torch.tensor(network.mean)[:, None, None], persistent=False)
        self.register_buffer("deviation", torch.tensor(network.deviation)[:, None, None], persistent=False)
        self.linears = nn.ModuleList(nn.Linear(*sizes, bias=False) for sizes in layout.linears(preset))
        if network.residual:
            self.stem = _normed(layout.stem(network))
            self.blocks = nn.Sequential(*map(Block, layout.blocks(network)))
        else:
            for weight in self.parameters():
                nn.init.kaiming_normal_(weight)  # as the authors' code does; torch's default does far worse

    @classmethod
    def seeded(cls, preset: Preset, seed: int) -> Phi:
        """Fresh weights, the same on any device. The caller's random numbers are left as they were."""
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            torch.default_generator.manual_seed(seed)
            phi = cls(preset)
        return phi.to(torch.get_default_device()).to(memory_format=torch.channels_last)

    @classmethod
    def frozen(cls, preset: Preset, weights: Tensors) -> Phi:
        phi = cls.seeded(preset, 0)
        phi.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        return phi.eval().requires_grad_(False)

    def weights(self) -> Tensors:
        state = self.state_dict()
        return {name: state[name].cpu().numpy().copy() for name in layout.shapes(self.preset)}

    def forward(self, images: Tensor) -> Tensor:
        x = (images - self.mean) / self.deviation
        x = self.blocks(self.stem(x).relu()).mean(dim=(2, 3)) if self.residual else x.flatten(1)
        for at, linear in enumerate(self.linears):
            x = linear(x.relu() if at else x)
        return x
