"""The built-in CNN: a recipe's layers, a pool over the frame, and dense layers."""

from __future__ import annotations

from collections import OrderedDict

import torch
from torch import Tensor, nn

from modrec.errors import InputError
from modrec.models.blocks import Block, Mask, Statistics, dense
from modrec.models.histograms import Histograms
from modrec.models.recurrent import BiGru
from modrec.models.settings import LayerSettings, ModelSettings


class Branches(nn.Module):
    def __init__(self, main: nn.Module, beside: nn.Module) -> None:
        super().__init__()
        self.main, self.beside = main, beside

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.main(x), self.beside(x)], 1)


def build_cnn(
    settings: ModelSettings, classes: int, channels: int, length: int, height: int | None = None
) -> nn.Module:
    """With a `height` it takes images (N, channels, height, length), through square windows."""
    parts, width = _stack(settings, "layers", channels, length, height)
    if settings.beside:
        others, more = _stack(settings, "beside", channels, length, height)
        both = Branches(nn.Sequential(parts), nn.Sequential(others))
        parts, width = OrderedDict(branches=both), width + more
    return with_dense_layers(parts, width, settings, classes)


def with_dense_layers(
    parts: OrderedDict[str, nn.Module], width: int, settings: ModelSettings, classes: int
) -> nn.Module:
    """`parts` give vectors of `width` values."""
    if settings.mask:
        parts["mask"] = Mask(width, settings.mask)
    for number, outputs in enumerate(settings.hidden, 1):
        parts[f"dense{number}"], width = dense(width, outputs), outputs
    parts["dropout"] = nn.Dropout(settings.dropout)
    parts["classifier"] = nn.Linear(width, classes)
    return nn.Sequential(parts)


def _stack(
    settings: ModelSettings, key: str, channels: int, length: int, height: int | None
) -> tuple[OrderedDict[str, nn.Module], int]:
    """The layers under `key`, pooled to a vector, and that vector's size."""
    parts: OrderedDict[str, nn.Module] = OrderedDict()
    rows, square = height or 1, height is not None
    if settings.inputs_as == "rows":
        parts["rows"], rows, channels = nn.Unflatten(1, (1, channels)), channels, 1
    for number, layer in enumerate(getattr(settings, key), 1):
        if problem := _misfit(layer, channels, min(length, rows) if square else length):
            raise InputError(f"model.{key}: layer {number} {problem}")
        parts[f"block{number}"] = (
            Histograms(layer, length)
            if layer.kind == "histograms"
            else Block(channels, layer, rows=square or rows > 1, square=square)
        )
        rows = layer.length_after(rows) if square else rows
        channels, length = layer.outputs, layer.length_after(length)
    if settings.bigru:
        parts["bigru"], channels = BiGru(channels, settings.bigru), 2 * settings.bigru.units
    if settings.pooling != "flatten":
        parts["statistics"], length = Statistics(settings.pooling), len(settings.pooling.split("+"))
    parts["flatten"] = nn.Flatten()
    return parts, channels * rows * length


def _misfit(layer: LayerSettings, channels: int, length: int) -> str | None:
    if layer.residual and (layer.channels, layer.stride, layer.kernel % 2) != (channels, 1, 1):
        return f"is residual, so it needs {channels} channels, stride 1 and an odd kernel"
    if layer.kind == "depthwise" and layer.channels % channels:
        return f"is depthwise, so its channels must be a multiple of {channels}"
    if layer.kind in ("double", "histograms") and layer.kernel % 2 == 0:
        return f"is of kind {layer.kind}, so it needs an odd kernel"
    if layer.kind == "histograms" and (channels != 2 or length % layer.period):
        return f"needs I and Q as its two channels, in whole periods of {layer.period} samples"
    if layer.length_after(length) < 1:
        return "leaves no samples; use smaller strides and pools, or longer frames"
    return None
