"""The blocks of the built-in CNNs. They are plain torch, and `modrec.quantize` converts them."""

from __future__ import annotations

from collections import OrderedDict
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from modrec.models.fused import activate
from modrec.models.settings import LayerSettings

Layer = TypeVar("Layer", nn.Conv1d, nn.Linear)

_RAMP_WEIGHT = 4.0  # Batch norm undoes its size, which only slows its learning.
_LAST_RAMP = 1.7  # Deviations: the edge of a uniform distribution.


class Unit(nn.Module):
    """Convolution, batch norm and ReLU. With `rows`, on (N, C, rows, L).

    Each row is then on its own, unless the window is `square`.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        layer: LayerSettings,
        *,
        groups: int = 1,
        rows: bool,
        square: bool = False,
    ) -> None:
        super().__init__()
        window: list[Any] = [layer.kernel, layer.stride, layer.padding, layer.dilation]
        if rows and not square:
            window = list(zip((1, 1, 0, 1), window, strict=True))
        convolution = nn.Conv2d if rows else nn.Conv1d
        self.conv = convolution(inputs, outputs, *window, groups=groups, bias=False)  # type: ignore[misc]
        self.norm = (nn.BatchNorm2d if rows else nn.BatchNorm1d)(outputs)
        self.relu = nn.ReLU() if layer.relu else nn.Identity()
        if layer.matched:
            _start_as_matched_filters(self.conv.weight, layer.stride, depthwise=groups > 1)
        if layer.ramps:
            _start_as_ramps(self.conv.weight, self.norm.bias)

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(x)
        if not (self.training and self.norm.training):
            return self.relu(self.norm(y))
        return (
            activate(y, self.norm, 0) if isinstance(self.relu, nn.ReLU) else activate(y, self.norm)
        )


class Block(Unit):
    """One entry of a recipe's `layers`: the units before its last, the last, a skip and a pool."""

    def __init__(
        self, inputs: int, layer: LayerSettings, *, rows: bool, square: bool = False
    ) -> None:
        unit = partial(Unit, rows=rows, square=square)
        inner = layer.model_copy(update={"relu": True})
        pointwise = LayerSettings(channels=layer.channels, kernel=1, relu=layer.relu)
        units: dict[str, Unit] = {}
        last, width = layer, inputs
        if layer.kind == "double":
            units["first"], width = unit(inputs, layer.channels, inner), layer.channels
            last = layer.model_copy(update={"stride": 1, "matched": False, "ramps": False})
        if layer.kind == "inverted":
            width = layer.expand or 4 * inputs
            widen = LayerSettings(channels=width, kernel=1)
            units["expand"] = unit(inputs, width, widen)
            pointwise = pointwise.model_copy(update={"relu": False})
        if layer.kind in ("separable", "inverted"):
            units["depthwise"], last = unit(width, width, inner, groups=width), pointwise
        groups = inputs if layer.kind == "depthwise" else 1
        super().__init__(width, layer.channels, last, groups=groups, rows=rows, square=square)
        for name, part in units.items():
            self.add_module(name, part)
        self.earlier, self.residual = tuple(units), layer.residual
        self.pool: nn.Module = nn.Identity()
        if layer.pool > 1:
            pools = (nn.MaxPool1d, nn.MaxPool2d), (nn.AvgPool1d, nn.AvgPool2d)
            size: Any = (1, layer.pool) if rows and not square else layer.pool
            self.pool = pools[layer.pool_kind == "average"][rows](size)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for name in self.earlier:
            y = self.get_submodule(name)(y)
        y = super().forward(y)
        return self.pool(x + y if self.residual else y)


class Statistics(nn.Module):
    """Each channel's average over the frame, its largest value, or both."""

    def __init__(self, which: str) -> None:
        super().__init__()
        self.which = which.split("+")

    def forward(self, x: Tensor) -> Tensor:
        parts = [x.mean(-1) if name == "average" else x.amax(-1) for name in self.which]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


class Mask(nn.Module):
    """Lets a `share` of a vector's values through, and learns which."""

    def __init__(self, values: int, share: float) -> None:
        super().__init__()
        self.gates = nn.Conv1d(values, values, 1, groups=values, bias=False)
        nn.init.normal_(self.gates.weight, std=0.01)
        parametrize.register_parametrization(self.gates, "weight", _Largest(share))

    def forward(self, x: Tensor) -> Tensor:
        return self.gates(x.unsqueeze(2)).flatten(1)


class _Largest(nn.Module):
    """One for the largest scores and zero for the rest. Gradients go straight to the scores."""

    def __init__(self, share: float) -> None:
        super().__init__()
        self.share = share

    def forward(self, scores: Tensor) -> Tensor:
        ranks = scores.argsort(dim=0, descending=True).argsort(dim=0)
        return (ranks < self.share * len(scores)) + (scores - scores.detach())


def dense(inputs: int, outputs: int) -> nn.Module:
    linear = nn.Linear(inputs, outputs, bias=False)
    return nn.Sequential(OrderedDict(linear=linear, norm=nn.BatchNorm1d(outputs), relu=nn.ReLU()))


@torch.no_grad()
def fixed(layer: Layer, weight: Tensor, bias: Tensor | None = None) -> Layer:
    """`layer` with these values, which neither training nor pruning changes."""
    layer.weight.copy_(weight)
    if layer.bias is not None and bias is not None:
        layer.bias.copy_(bias)
    return layer.requires_grad_(False)


def low_pass_pulse(taps: int, first_zero: float) -> Tensor:
    time = torch.arange(taps) - (taps - 1) / 2
    return torch.sinc(time / first_zero) * torch.hann_window(taps + 2, periodic=False)[1:-1]


@torch.no_grad()
def _start_as_matched_filters(weight: Tensor, stride: int, *, depthwise: bool) -> None:
    """One low-pass pulse, seen from evenly spread carrier phases.

    From random weights a network takes far longer to tell one constellation from another.
    """
    outputs, inputs, taps = len(weight), weight.shape[1], weight.shape[-1]
    pulse = low_pass_pulse(taps, 1.5 * stride)
    angles = torch.arange(outputs)[:, None] * (0 if depthwise else 2 * torch.pi / outputs)
    steered = (angles - torch.arange(inputs) * torch.pi / 2).cos()[:, :, None] * pulse
    weight.mul_(0.1).add_(steered.view_as(weight) / pulse.norm())


@torch.no_grad()
def _start_as_ramps(weight: Tensor, shift: Tensor) -> None:
    """Each input, up and down, from evenly spread levels. Their averages give its histogram."""
    outputs, directions = torch.arange(len(weight)), 2 * weight.shape[1]
    weight.mul_(0.1)
    centre = weight.view(*weight.shape[:2], -1)[:, :, weight.shape[-1] // 2]
    centre[outputs, outputs // 2 % weight.shape[1]] = _RAMP_WEIGHT * (1 - 2 * (outputs % 2))
    shift.copy_(-_LAST_RAMP * (outputs // directions) * directions / len(weight))
