"""Brevitas layers whose float arithmetic is exact, so that every executor agrees with them.

Every value is a small whole multiple of a power of two. Before each quantizer there is an offset
of half the finest step in play, so no sum lands on a tie, where executors round differently.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import brevitas.nn as qnn
import torch
from brevitas.quant import Int8ActPerTensorFloat, Int8WeightPerChannelFloat
from brevitas.quant.binary import SignedBinaryWeightPerTensorConst
from torch import Tensor, nn
from torch.nn.utils import parametrize

from modrec.errors import ModrecError
from modrec.intnet.costs import UNQUANTIZED_BITS
from modrec.intnet.ops import bits_for
from modrec.models.fused import activate
from modrec.quantize.scales import MANTISSA_BITS, FixedScale, best_scales, floored, snapped

FloatLayer = nn.Conv1d | nn.Conv2d | nn.Linear

_FLOAT32_INTEGERS = 1 << 24
COARSE_BITS = 4  # Wider weights lose little to a scale that is a power of two: a free shift.
_CALIBRATION_VALUES = 1 << 17
_TANH_ERROR = 2e-6  # Relative: well past that of any float32 tanh.
_NO_NORM = nn.Identity()


@dataclass(frozen=True)
class Grid:
    """A tensor's values are whole multiples of `unit`, and at most `peak` in size."""

    unit: float
    peak: float
    bits: int = 0
    """The width of the quantizer that they came from, for costs."""
    signed: bool = True

    @classmethod
    def covering(cls, grids: list[Grid]) -> Grid:
        return cls(
            min(g.unit for g in grids),
            max(g.peak for g in grids),
            max(g.bits for g in grids),
            any(g.signed for g in grids),
        )


class _Calibrated(nn.Module):
    """Saves what calibration chose with the weights: another machine might choose otherwise."""

    chosen: tuple[str, ...]

    def get_extra_state(self) -> Tensor:
        return torch.tensor([getattr(self, name) for name in self.chosen], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        for name, value in zip(self.chosen, state.tolist(), strict=True):
            setattr(self, name, value)


class Activation(_Calibrated):
    """A quantizer with a power-of-two step. An unsigned one is a ReLU as well."""

    chosen = ("step",)

    def __init__(self, step: float, bits: int, *, signed: bool) -> None:
        super().__init__()
        self.step, self.limits = step, _limits(bits, signed)
        self.quantizer = (qnn.QuantIdentity if signed else qnn.QuantReLU)(
            act_quant=Int8ActPerTensorFloat,
            bit_width=max(bits, 1 + signed),
            signed=signed,
            narrow_range=signed,
            scaling_impl=FixedScale(torch.tensor(step)),
        )

    @classmethod
    def calibrated(cls, values: Tensor, bits: int, *, signed: bool) -> Activation:
        flat = values.flatten()
        picks = torch.randperm(len(flat), generator=torch.Generator().manual_seed(0))
        sample = flat[None, picks[:_CALIBRATION_VALUES]]
        step = best_scales(sample if signed else sample.relu(), *_limits(bits, signed), 1)
        return cls(float(step), bits, signed=signed)

    @classmethod
    def up_to(cls, ceiling: float, bits: int, *, signed: bool) -> Activation:
        """The quantizer whose last level is nearest to `ceiling`, and at most a step under it."""
        top = _limits(bits, signed)[1]
        power = max(round(math.log2(ceiling / top)), math.ceil(math.log2(ceiling / (top + 1))))
        return cls(2.0**power, bits, signed=signed)

    @property
    def grid(self) -> Grid:
        return Grid(
            self.step, self.step * self.limits[1], bits_for(*self.limits), self.limits[0] < 0
        )

    def forward(self, x: Tensor, norm: nn.Module = _NO_NORM) -> Tensor:
        if not self.training:
            return self.quantizer(norm(x))
        # Brevitas's values and gradients, in one pass for each.
        low, high = self.limits
        return activate(x, norm, low * self.step, high * self.step, self.step)


class Weighted(_Calibrated):
    """A convolution or dense layer, batch norm folded in. The last one has no `activation`."""

    chosen = ("input_unit", "input_peak")
    mask: Tensor
    live: Tensor
    sensitivity: Tensor

    def __init__(
        self, source: FloatLayer, grid: Grid, bits: int, *, positions: int, last: bool
    ) -> None:
        super().__init__()
        self.input_unit, self.input_peak, self.input_signed = grid.unit, grid.peak, grid.signed
        self.bits, self.input_bits, self.positions = bits, grid.bits, positions
        weight = source.weight.detach()
        # One scale for the last layer makes the largest integer score the winning class.
        rows = weight.reshape(1 if last else len(weight), -1)
        mantissa_bits = MANTISSA_BITS if bits <= COARSE_BITS else 1
        scale = best_scales(rows, *_limits(bits, True), mantissa_bits)
        scale = scale.reshape(() if last else (-1,) + (1,) * (weight.dim() - 1))
        self.layer = _brevitas_twin(source, bits, FixedScale(scale))
        self.layer.weight.data.copy_(weight)
        self.layer.bias.data.copy_(torch.zeros(len(weight)) if source.bias is None else source.bias)
        self.register_buffer("mask", torch.ones_like(weight, dtype=torch.bool))
        self.register_buffer("live", torch.ones(len(weight), dtype=torch.bool))
        self.register_buffer("sensitivity", torch.zeros_like(weight))
        self.fixed = is_fixed(source)
        self.layer.requires_grad_(not self.fixed)
        self.prunable, self.largest = bits > 1 and not self.fixed, _limits(bits, True)[1]
        self.norm: nn.Module = nn.Identity()
        self.activation: Activation | None = None

    @property
    def scale(self) -> Tensor:
        return self.layer.weight_quant.tensor_quant.scaling_impl.value

    @property
    def sums(self) -> Grid:
        """The grid of a fixed layer that has no bias and no activation."""
        unit = min(map(power_of_two_in, self.scale.flatten().tolist())) * self.input_unit
        gain = float(self.layer.quant_weight().value.abs().flatten(1).sum(1).max())
        return Grid(unit, gain * self.input_peak, UNQUANTIZED_BITS)

    def forward(self, x: Tensor) -> Tensor:
        y = self.layer(x)
        return y if self.activation is None else self.activation(y, self.norm)

    def nonzero_weights(self) -> int:
        return int(self.layer.quant_weight().value.count_nonzero())

    def add_norm(self, sample: Tensor) -> None:
        """Hold each channel's mean and spread to those of `sample`, the float layer's output.

        Rounding to a few levels or pruning deeply shifts both, and training recovers far sooner
        with them held.
        """
        rows = sample.transpose(0, 1).flatten(1)
        norm = (nn.BatchNorm2d if sample.dim() == 4 else nn.BatchNorm1d)(len(rows))
        variance, mean = torch.var_mean(rows, dim=1, correction=0)
        spread = (variance + norm.eps).sqrt()
        # The norm would cancel the bias, which would then drift until bfloat16 lost the signal.
        centre = mean - self.layer.bias.requires_grad_(False)
        self.layer.bias.zero_()
        state = {"running_mean": centre, "running_var": variance, "weight": spread, "bias": mean}
        norm.load_state_dict(state, strict=False)
        self.norm = norm

    @torch.no_grad()
    def fold_norm(self) -> None:
        """Move the batch norm into the layer. Coarse weights keep their integers."""
        norm, self.norm = self.norm, nn.Identity()
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d) and norm.running_var is not None:
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            gain, weight = gain.view_as(self.scale), self.layer.weight
            if self.bits <= COARSE_BITS:
                scale = snapped(floored(self.scale * gain.abs()), MANTISSA_BITS)
                gain = scale / self.scale * gain.sign()
                weight.mul_(gain)
            else:
                weight.copy_(self.layer.quant_weight().value * gain)
                scale = best_scales(weight.flatten(1), -self.largest, self.largest, 1)
            self.scale.copy_(scale.view_as(self.scale))
            centred = self.layer.bias - norm.running_mean
            self.layer.bias.copy_(centred * gain.flatten() + norm.bias).requires_grad_()

    @torch.no_grad()
    def round_weights(self) -> None:
        """Training leaves many on the edge of two levels, where any step would flip them."""
        self.layer.weight.copy_(self.layer.quant_weight().value)

    @torch.no_grad()
    def constrain(self) -> None:
        """After each step: pruned weights stay zero, and none drifts far past the last level."""
        reach = self.scale * (self.largest + 0.5)
        self.layer.weight.mul_(self.mask).clamp_(-reach, reach)
        for per_channel in (self.layer.bias, *self.norm.parameters()):
            per_channel.mul_(self.live)

    @torch.no_grad()
    def make_exact(self, name: str) -> None:
        """Put weights and biases on their grids, and prove that float32 holds every sum."""
        quantized = self.layer.quant_weight()
        self.layer.weight.copy_(quantized.value)
        weights = quantized.value.double().flatten(1)
        units = quantized.scale.double().flatten().expand(len(weights)) * self.input_unit
        bias = self.layer.bias.double()
        if self.activation is None:
            finest = torch.tensor([power_of_two_in(unit) for unit in units.tolist()])
            bias = (bias / units).round() * units
        else:
            finest = torch.tensor([tie_offset(u, self.activation.step) for u in units.tolist()])
            bias = ((bias - finest) / units).round() * units + finest
        up, down = weights.relu().sum(dim=1), (-weights).relu().sum(dim=1)
        gain = up + down if self.input_signed else torch.maximum(up, down)
        _prove(name, (gain * self.input_peak + bias.abs()) / finest)
        self.layer.bias.copy_(bias)


class Requantized(_Calibrated):
    """Quantizes an exact sum, from an add or a pool, after multiplying it by about `factor`."""

    chosen = ("offset", "worst")
    itu_score = 0.0
    """Of the convolution that makes its sums, if one does."""

    def __init__(self, sums: Tensor, grid: Grid, bits: int, *, signed: bool, factor: float) -> None:
        super().__init__()
        self.factor = float(snapped(torch.tensor(factor), MANTISSA_BITS))
        self.activation = Activation.calibrated(sums * self.factor, bits, signed=signed)
        self.offset = tie_offset(grid.unit * self.factor, self.activation.step)
        self.worst = grid.peak * self.factor / self.offset + 1

    def forward(self, x: Tensor) -> Tensor:
        return self.activation((x if self.factor == 1 else x * self.factor) + self.offset)

    def make_exact(self, name: str) -> None:
        _prove(name, torch.tensor(self.worst))


class Squashed(nn.Module):
    """The tanh of a quantized tensor, quantized."""

    def __init__(self, source: Activation, bits: int) -> None:
        super().__init__()
        self.activation = Activation.up_to(1, bits, signed=True)
        self.source = [source]  # In a list, so that it stays its own layer's submodule.

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(x.tanh())

    def make_exact(self, name: str) -> None:
        """Prove that no input comes so near a step that two libraries' tanh could disagree."""
        (source,) = self.source
        inputs = torch.arange(source.limits[1] + 1, dtype=torch.float64) * source.step
        levels = (inputs.tanh() / self.activation.step).clamp(max=self.activation.limits[1])
        if ((levels % 1 - 0.5).abs() < _TANH_ERROR * levels).any():
            raise ModrecError(
                f"layer {name} cannot be made exact: one of its inputs falls on a step of its "
                "tanh; give it or the layer before it another width"
            )


def is_fixed(layer: FloatLayer) -> bool:
    """A parametrized weight counts, since training its twin would break its rule."""
    return parametrize.is_parametrized(layer) or not layer.weight.requires_grad


def tie_offset(unit: float, step: float) -> float:
    """Half the largest power of two that divides both a sum's unit and half the output's step."""
    return min(power_of_two_in(unit), step / 2) / 2


def power_of_two_in(value: float) -> float:
    numerator, denominator = Fraction(value).as_integer_ratio()
    return (numerator & -numerator) / denominator


def _prove(name: str, worst_sums: Tensor) -> None:
    if (worst := float(worst_sums.max())) >= _FLOAT32_INTEGERS:
        raise ModrecError(
            f"layer {name} cannot be made exact: its worst sum needs {math.log2(worst):.1f} bits "
            "and float32 has 24; give it or its input fewer bits, or fewer inputs"
        )


def _limits(bits: int, signed: bool) -> tuple[int, int]:
    largest = max((1 << bits - signed) - 1, 1)
    return -largest * signed, largest


def _brevitas_twin(source: FloatLayer, bits: int, scale: FixedScale) -> Any:
    quantizer: dict[str, Any] = {"weight_quant": SignedBinaryWeightPerTensorConst}
    if bits > 1:
        quantizer = {"weight_quant": Int8WeightPerChannelFloat, "weight_bit_width": bits}
    quantizer |= {"weight_scaling_impl": scale, "bias": True}
    with torch.random.fork_rng(devices=[]):
        if isinstance(source, nn.Linear):
            return qnn.QuantLinear(source.in_features, source.out_features, **quantizer)
        twin = qnn.QuantConv1d if isinstance(source, nn.Conv1d) else qnn.QuantConv2d
        keys = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation")
        return twin(*(getattr(source, key) for key in keys), groups=source.groups, **quantizer)
