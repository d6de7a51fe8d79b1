"""A preset says which frames to make: classes, SNRs, transmitter and channel."""

from __future__ import annotations

import tomllib
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from modrec.errors import InputError
from modrec.frontend.classes import FAMILIES, canonical, family
from modrec.signals.channels import AnyEffect, OneOf
from modrec.signals.channels.effect import Effect, Medium
from modrec.signals.channels.noise import Noise, SnrReference
from modrec.signals.channels.optical import Downconvert
from modrec.signals.modulations import MODULATORS
from modrec.signals.parameters import (
    ONE_OR_MORE,
    Parameters,
    first_problem,
    quiet_default,
    suggestion,
)
from modrec.signals.transmitter import Transmitter, Transmitters
from modrec.signals.waveform import Waveform

Scale = Literal["power", "variance", "none"]  # What is made 1 in each frame.

_FOLDER = Path(__file__).with_name("preset_files")
_Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
_Points = Annotated[tuple[tuple[_Coordinate, _Coordinate], ...], Field(max_length=4096)]
_Variants = Annotated[tuple[dict[str, Any], ...], Field(min_length=1, max_length=64)]
_ANY_CLASS = "others"
_Snr = Annotated[float, Field(ge=-100, le=150)]


class Preset(Parameters):
    name: str
    description: str = ""
    classes: Annotated[tuple[str, ...], ONE_OR_MORE, Field(min_length=1, max_length=1024)]
    snrs: Annotated[tuple[_Snr, ...], ONE_OR_MORE, Field(min_length=1, max_length=4096)]
    length: int = Field(default=1024, ge=16, le=1 << 20)
    sample_rate: float = Field(default=1e6, ge=1, le=1e12)
    medium: Medium = "radio"
    waveform: Waveform = Waveform()
    per_class: dict[str, dict[str, Any]] = Field(default_factory=dict)
    variants: dict[str, _Variants] = quiet_default({})
    constellations: dict[str, _Points] = Field(default_factory=dict)
    channel: tuple[AnyEffect, ...] = Field(default=(), max_length=64, validate_default=True)
    scale: Scale = "power"

    def changed(self, **changes: Any) -> Preset:
        """A checked copy. Tables are merged key by key; all else is replaced."""
        try:
            return Preset.model_validate(_merged(self.model_dump(), changes))
        except ValidationError as error:
            raise InputError(f"preset {self.name}: {first_problem(error)}") from None

    def transmitter(self, name: str) -> Transmitters:
        """The common settings, under the family's, under the class's, under each variant's."""
        own = self.per_class.get(family(name), {}) | self.per_class.get(name, {})
        listed = (self.variants.get(key) for key in (name, family(name), _ANY_CLASS))
        points, light = self.constellations.get(name), self.medium == "light"
        return Transmitters(
            Transmitter(name, self.waveform.model_copy(update=own | variant), points, light)
            for variant in next(filter(None, listed), ({},))
        )

    @field_validator("classes")
    @classmethod
    def _spell_classes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return _spelled(names)

    @field_validator("constellations")
    @classmethod
    def _check_points(cls, tables: dict[str, Any]) -> dict[str, Any]:
        for name, points in tables.items():
            if not name.strip() or not name.isprintable():
                raise ValueError(f"{name!r} cannot name a class; use printable characters")
            if len(set(points)) < 2:
                raise ValueError(f"{name} needs two or more different points [I, Q]")
        return dict(zip(_spelled(tables), tables.values(), strict=True))

    @field_validator("per_class")
    @classmethod
    def _check_settings(cls, tables: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        checked: dict[str, dict[str, Any]] = {}
        for name, settings in tables.items():
            checked[_key(name)] = checked.get(_key(name), {}) | _checked(name, settings)
        return checked

    @field_validator("variants")
    @classmethod
    def _check_variants(cls, tables: dict[str, Any]) -> dict[str, Any]:
        return {
            _key(name): tuple(_checked(name, settings) for settings in variants)
            for name, variants in tables.items()
        }

    @field_validator("channel")
    @classmethod
    def _with_noise(cls, channel: tuple[Effect, ...]) -> tuple[Effect, ...]:
        """Without noise, the SNR labels would be false."""
        places = [place for place, effect in enumerate(channel) if isinstance(effect, Noise)]
        if len(places) > 1:
            raise ValueError("noise is listed more than once; keep one, as the SNR is set by it")
        if places and any(isinstance(effect, SnrReference) for effect in channel[places[0] :]):
            raise ValueError("snr_reference comes after noise; move it before")
        return channel if places else (*channel, Noise())

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        known = [*MODULATORS, *self.constellations]
        for name in self.classes:
            if name not in known:
                raise ValueError(
                    f"unknown class {name!r}, which is not under constellations either; "
                    + suggestion(name, known)
                )
            self.transmitter(name).check_bandwidth()
        for table, keys in (("per_class", ()), ("variants", (_ANY_CLASS,))):
            for name in getattr(self, table):
                if name not in (allowed := [*known, *FAMILIES, *keys]):
                    remedy = suggestion(name, allowed)
                    raise ValueError(f"{table}: unknown class or family {name!r}; {remedy}")
        return self

    @model_validator(mode="after")
    def _check_medium(self) -> Self:
        medium = self.medium
        for entry in self.channel:
            for effect in entry.options if isinstance(entry, OneOf) else (entry,):
                if medium not in effect.media:
                    raise ValueError(
                        f"channel: {effect.effect} acts on {effect.media[0]}, but the signal "
                        f"there is {medium}; remove it, move it or change the medium"
                    )
            if isinstance(entry, Downconvert):
                medium = "radio"
        return self


def _key(name: str) -> str:
    return name if name in FAMILIES else canonical(name)


def _checked(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    try:
        waveform = Waveform.model_validate(settings)
    except ValidationError as error:
        raise ValueError(f"{name}: {first_problem(error)}") from None
    return {key: value for key, value in waveform if key in waveform.model_fields_set}


def _spelled(names: Iterable[str]) -> tuple[str, ...]:
    counts = Counter(map(canonical, names))
    for name, count in counts.items():
        if count > 1:
            raise ValueError(f"{name} is listed {count} times; list each class once")
    return tuple(counts)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def preset_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


@cache
def preset(name: str) -> Preset:
    key = name.strip().casefold()
    if key not in preset_names():
        raise InputError(f"there is no preset {name!r}; {suggestion(name, preset_names())}")
    settings = tomllib.loads((_FOLDER / f"{key}.toml").read_text(encoding="utf-8"))
    return Preset(name=key, **settings)


class SignalRecipe(Parameters):
    """A recipe's table: a preset, and what to change in it."""

    preset: str = "quickstart"
    classes: Annotated[tuple[str, ...] | None, ONE_OR_MORE] = None
    snrs: Annotated[tuple[float, ...] | None, ONE_OR_MORE] = None
    length: int | None = None
    sample_rate: float | None = None
    medium: Medium | None = None
    waveform: dict[str, Any] | None = None
    per_class: dict[str, dict[str, Any]] | None = None
    variants: dict[str, _Variants] | None = None
    constellations: dict[str, _Points] | None = None
    channel: tuple[AnyEffect, ...] | None = None
    scale: Scale | None = None

    def resolve(self) -> Preset:
        base = preset(self.preset)
        changes = self.model_dump(exclude={"preset"}, exclude_none=True)
        if self.classes is None:  # A new constellation is there to be used.
            added = [canonical(name) for name in self.constellations or ()]
            changes["classes"] = tuple(dict.fromkeys([*base.classes, *added]))
        return base.changed(**changes)

    @model_validator(mode="after")
    def _resolves(self) -> Self:
        self.resolve()
        return self
