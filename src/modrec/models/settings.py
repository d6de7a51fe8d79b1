"""A recipe's `[model]` table. Importing it does not import torch."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from modrec.models.host_settings import (
    BiGruSettings,
    DetectorSettings,
    LibrarySettings,
    VlcmSettings,
)
from modrec.settings import Settings

Width = Annotated[int, Field(ge=1, le=4096)]
Share = Annotated[float, Field(gt=0, le=1)]
Taps = Annotated[int, Field(ge=1, le=1024)]

_HEAD = {"pooling", "hidden", "dropout"}
# What else a `[model]` table may hold beside each of these.
_COMPANIONS: dict[str, set[str]] = {
    "reservoir": set(),
    "bigru": _HEAD | {"layers"},
    "library": _HEAD,
    "vlcmnet": _HEAD,
    "detector": set(),
}


class LayerSettings(Settings):
    kind: Literal["plain", "depthwise", "separable", "inverted", "double", "histograms"] = "plain"
    channels: Width
    kernel: Taps = 3
    stride: Taps = 1
    dilation: Taps = 1
    expand: Width | None = None
    matched: bool = False
    ramps: bool = False
    relu: bool = True
    residual: bool = False
    pool: Taps = 1
    pool_kind: Literal["max", "average"] = "max"
    period: Annotated[int, Field(ge=1, le=64)] = 8
    bins: Annotated[int, Field(ge=2, le=64)] = 16

    @model_validator(mode="after")
    def _settings_fit_the_kind(self) -> Self:
        counting = {"period", "bins"}
        allowed = set(type(self).model_fields) - counting
        if self.kind == "histograms":
            allowed = counting | {"kind", "channels", "kernel"}
        elif self.kind != "inverted":
            allowed.remove("expand")
        if unused := set(self.model_dump(exclude_defaults=True)) - allowed:
            raise ValueError(f"a {self.kind} layer has no `{min(unused)}`; remove it")
        return self

    @property
    def outputs(self) -> int:
        return self.channels * (self.bins if self.kind == "histograms" else 1)

    @property
    def padding(self) -> int:
        """Enough to leave about length / stride samples."""
        return max((self.kernel - 1) * self.dilation + 2 - self.stride, 0) // 2

    def length_after(self, length: int) -> int:
        if self.kind == "histograms":
            return self.period
        reach = length + 2 * self.padding - (self.kernel - 1) * self.dilation - 1
        return (reach // self.stride + 1) // self.pool


class ReservoirSettings(Settings):
    nodes: Annotated[int, Field(ge=2, le=2048)] = 96
    steps: Annotated[int, Field(ge=1, le=64)] = 4
    leak: Share = 0.25
    density: Share = 0.05
    spectral_radius: Annotated[float, Field(ge=0, le=10)] = 0.9
    input_density: Share = 0.25
    input_gain: Annotated[float, Field(gt=0, le=100)] = 1.0


class ModelSettings(Settings):
    """The layers of the built-in CNN, a `reservoir`, or `module`: the user's own network."""

    layers: Annotated[tuple[LayerSettings, ...], Field(max_length=200)] = ()
    beside: Annotated[tuple[LayerSettings, ...], Field(max_length=200)] = ()
    """A second stack on the same input. Both are pooled, and the dense layers see both."""
    pooling: Literal["average", "max", "average+max", "flatten"] = "average"
    inputs_as: Literal["channels", "rows"] = "channels"
    hidden: tuple[Width, ...] = ()
    mask: Share | None = None
    """The share of the dense layers' inputs that a learned mask lets through."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    reservoir: ReservoirSettings | None = None
    bigru: BiGruSettings | None = None
    """It follows `layers`, if there are any."""
    library: LibrarySettings | None = None
    vlcmnet: VlcmSettings | None = None
    detector: DetectorSettings | None = None
    module: Annotated[str, Field(pattern=r"^.+:\w+$")] | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)

    @property
    def host_only(self) -> bool:
        """Whether it has layers that the integer network cannot express."""
        return bool(self.bigru or self.library or self.vlcmnet or self.detector)

    @model_validator(mode="after")
    def _names_a_network(self) -> Self:
        given = set(self.model_dump(exclude_defaults=True))
        for name, companions in _COMPANIONS.items():
            if name in given and (others := given - companions - {name}):
                raise ValueError(f"a `{name}` has no `{min(others)}`; remove one of the two")
        if not (self.layers or self.pooling == "flatten" or self.module or given & {*_COMPANIONS}):
            raise ValueError('give `layers`, `reservoir`, or `module = "file.py:ClassName"`')
        if self.arguments and self.module is None:
            raise ValueError("`arguments` are for a `module`")
        return self
