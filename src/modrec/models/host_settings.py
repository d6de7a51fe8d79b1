"""The parts of a `[model]` table that make it host-only. Importing them does not import torch."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from modrec.settings import Settings

Width = Annotated[int, Field(ge=4, le=512)]


class LibrarySettings(Settings):
    """The convolutional layers of one of torchvision's networks."""

    name: Literal["alexnet", "vgg16", "vgg19", "inception", "squeezenet"]
    side: Annotated[int, Field(ge=32, le=512)] = 224
    """Images are stretched to this many pixels each way."""
    pretrained: bool = False
    """Download ImageNet's weights."""
    weights: Path | None = None
    """Start from this `.safetensors` or `.pth` file, which has torchvision's names."""
    frozen: bool = False

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.pretrained and self.weights:
            raise ValueError("give `pretrained` or `weights`, not both")
        if self.frozen and not (self.pretrained or self.weights):
            raise ValueError("`frozen` would keep random weights; add `pretrained` or `weights`")
        if self.side < (least := {"alexnet": 63, "inception": 75}.get(self.name, 0)):
            raise ValueError(f"{self.name} needs a `side` of {least} or more")
        return self


class BiGruSettings(Settings):
    units: Width = 32
    """In each direction."""
    layers: Annotated[int, Field(ge=1, le=8)] = 1


class VlcmSettings(Settings):
    equaliser: Width = 8
    """The channels of the TCN and the units of the LSTM."""
    size: Annotated[int, Field(ge=8, le=128)] = 32
    """Pixels a side of the equalised constellation."""
    channels: Width = 16


class DetectorSettings(Settings):
    channels: Width = 16
    most_signals: Annotated[int, Field(ge=1, le=16)] = 3
    """In one training scene."""
