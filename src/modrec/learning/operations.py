"""The torch meaning of the ONNX operations that stand between an exported model's layers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Step:
    """One node of a graph. `shape` is its output's, after the batch axis."""

    op: str
    name: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]
    shape: tuple[int, ...]

    @property
    def window(self) -> tuple[list[int], list[int], list[int]]:
        """Stride, padding and dilation. torch pads both ends alike, so its exports do too."""
        axes = len(self.shape) - 1
        strides, dilations = (self.attributes.get(k, [1] * axes) for k in ("strides", "dilations"))
        return strides, self.attributes.get("pads", [0] * axes)[:axes], dilations


def _reshaped(step: Step, x: Tensor, *_: Tensor) -> Tensor:
    return x.reshape(len(x), *step.shape)


def _sliced(step: Step, x: Tensor, *bounds: Tensor) -> Tensor:
    index = [slice(None)] * x.dim()
    for start, stop, axis, stride in zip(*(values.tolist() for values in bounds), strict=True):
        index[axis] = slice(start, stop, stride)
    return x[tuple(index)]


def _convolved(step: Step, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    convolve = functional.conv1d if x.dim() == 3 else functional.conv2d
    return convolve(x, weight, bias, *step.window, step.attributes.get("group", 1))


def _pooled(step: Step, x: Tensor) -> Tensor:
    pool = functional.max_pool1d if x.dim() == 3 else functional.max_pool2d
    return pool(x, step.attributes["kernel_shape"], step.window[0])


def _summed(step: Step, x: Tensor, axes: Tensor) -> Tensor:
    return _reshaped(step, x.sum(axes.tolist()))


MOVES: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze"), _reshaped),
    "Concat": lambda step, *parts: torch.cat(parts, step.attributes["axis"]),
    "MaxPool": _pooled,
    "Relu": lambda step, x: x.relu(),
    "Slice": _sliced,
    "Transpose": lambda step, x: x.permute(step.attributes["perm"]),
}
"""These give values that their inputs had, so a quantizer's levels outlive them."""

OPERATIONS: dict[str, Callable[..., Tensor]] = MOVES | {
    "Add": lambda step, x, y: x + y,
    "Conv": _convolved,
    "Gemm": lambda step, *operands: functional.linear(*operands),
    "Mul": lambda step, x, y: x * y,
    "ReduceSum": _summed,
    "Tanh": lambda step, x: x.tanh(),
}
