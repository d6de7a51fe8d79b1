"""What a recipe may say. Each table belongs to the package that uses it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from modrec.datasets.options import ReadOptions
from modrec.features.host import HostFrontEnd
from modrec.frontend.gain import MAX_BINS, MAX_FOLDS, FrontEnd
from modrec.hw_build.options import BuildOptions
from modrec.learning.meta_settings import MetaSettings
from modrec.models.settings import ModelSettings
from modrec.quantize.settings import QuantizeSettings
from modrec.settings import Settings
from modrec.signals import SignalRecipe
from modrec.training.settings import DistillSettings, TrainSettings

Count = Annotated[int, Field(ge=2, le=100_000_000)]
Share = Annotated[float, Field(gt=0, lt=0.5)]

_HOST_KEYS = {"host", "receiver"}


class DataSettings(Settings):
    """Frames come from `path` if there is one, and otherwise from the recipe's `[signals]`."""

    path: Path | None = None
    read: ReadOptions = ReadOptions()
    split: Literal["stratified", "challenge"] = "stratified"
    validation: Share = 0.1
    test: Share = 0.1
    lowest_snr: float | None = None
    """Frames below this label are tested but not trained on."""

    frames_per_epoch: Count = 50_000
    validation_frames: Count = 3_000
    test_frames: Count = 12_000


class FrontEndSettings(Settings):
    bits: Annotated[int, Field(ge=2, le=8)] = 6
    features: Literal["iq", "polar", "images"] = "iq"
    bins: Annotated[int, Field(ge=2, le=MAX_BINS)] = 8
    folds: Annotated[int, Field(ge=0, le=MAX_FOLDS)] = 0
    host: str | dict[str, Any] | tuple[str | dict[str, Any], ...] | None = None
    """Features that a processor works out, as in a classical method's `[frontend]`."""
    receiver: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _has_one_kind_of_features(self) -> Self:
        given = set(self.model_dump(exclude_defaults=True)) - {"bits"}
        if given & _HOST_KEYS:
            self.on_host()
            if others := given - _HOST_KEYS:
                raise ValueError(f"`host` features have no `{min(others)}`; remove one of the two")
        return self

    def on_host(self) -> HostFrontEnd:
        return HostFrontEnd.from_dict(self.model_dump(include=_HOST_KEYS, exclude_none=True))

    def for_length(self, length: int) -> FrontEnd:
        """Full scale is twice the RMS magnitude, and the level is a power of two, so exact."""
        high = (1 << self.bits - 1) - 1
        level, features = float(1 << self.bits - 2), self.model_dump(exclude={"bits", *_HOST_KEYS})
        return FrontEnd(length=length, level=level, low=-high, high=high, **features)


class BurstSettings(Settings):
    """The confidence in a burst's label is fitted to this many captures of the preset."""

    captures: Annotated[int, Field(ge=20, le=1_000_000)] = 4_000
    rarer: dict[str, Annotated[float, Field(ge=1, le=1e4)]] = Field(default_factory=dict)


class VerifySettings(Settings):
    frames: Annotated[int, Field(ge=2, le=100_000)] = 1_000


class Source(Settings):
    """What every kind of recipe has: a name, and frames."""

    format_version: Literal[1] = 1
    name: str
    description: str = ""
    seed: Annotated[int, Field(ge=0, lt=1 << 32)] = 0
    data: DataSettings = DataSettings()
    signals: SignalRecipe | None = None

    @model_validator(mode="after")
    def _has_frames(self) -> Self:
        if self.data.path is None and self.signals is None:
            raise ValueError("it names no frames; give --data FILE, data.path or signals.preset")
        return self

    def shareable(self) -> dict[str, Any]:
        """Every setting, with files by name alone: models and reports get passed around."""
        tables = self.model_dump(mode="json", exclude_none=True)
        if self.data.path:
            tables["data"]["path"] = self.data.path.name
            tables.pop("signals", None)
        if self.data.read.labels:
            tables["data"]["read"]["labels"] = Path(self.data.read.labels).name
        return tables


class Recipe(Source):
    frontend: FrontEndSettings = FrontEndSettings()
    model: ModelSettings
    train: TrainSettings = TrainSettings()
    meta: MetaSettings | None = None
    distill: DistillSettings | None = None
    quantize: QuantizeSettings = QuantizeSettings()
    bursts: BurstSettings | None = None
    verify: VerifySettings = VerifySettings()
    build: BuildOptions = BuildOptions()

    @model_validator(mode="after")
    def _can_be_calibrated(self) -> Self:
        if self.bursts and self.signals and not self.data.path:
            preset = self.signals.resolve()
            if preset.medium != "radio":
                raise ValueError("[bursts] needs a radio preset; remove the table")
        return self

    @model_validator(mode="after")
    def _trains_one_way(self) -> Self:
        if self.meta and (self.teacher or self.train.optimizer == "ridge"):
            raise ValueError("[meta] trains with no teacher and not by ridge; remove one of them")
        return self

    @property
    def teacher(self) -> ModelSettings | None:
        return self.distill.teacher if self.distill else None

    def shareable(self) -> dict[str, Any]:
        tables = super().shareable()
        if self.model.module:
            tables["model"]["module"] = Path(self.model.module).name
        if self.model.library and self.model.library.weights:
            tables["model"]["library"]["weights"] = self.model.library.weights.name
        if self.teacher and self.teacher.module:
            tables["distill"]["teacher"]["module"] = Path(self.teacher.module).name
        return tables
