"""What all settings share: they are frozen and checked, and a number may be a range."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from modrec.settings import Settings


class Parameters(Settings):
    model_config = ConfigDict(defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                remedy = suggestion(str(key), cls.model_fields)
                raise ValueError(f"there is no setting {key!r}; {remedy}")
        return table


def quiet_default(default: Any) -> Any:
    """A default that is not written out, so that the runs made without it stay up to date."""
    return Field(default=default, exclude_if=lambda value: value == default)


def _as_pair(value: Any) -> Any:
    pair = tuple(value) if isinstance(value, list | tuple) else (value, value)
    if len(pair) != 2 or any(isinstance(end, bool | str | dict | list) for end in pair):
        raise ValueError(f"give a number or a range [low, high], not {value!r}")
    return pair


# Written as a number, or as [low, high] to be drawn uniformly for each frame.
Range = Annotated[tuple[float, float], BeforeValidator(_as_pair)]


def between(least: float, most: float) -> AfterValidator:
    """The limits of a `Range`."""

    def check(pair: tuple[float, float]) -> tuple[float, float]:
        low, high = pair
        if low > high:
            raise ValueError(f"a range is [low, high], so write [{high:g}, {low:g}]")
        if low < least or high > most:
            outside = low if low < least else high
            raise ValueError(f"must lie between {least:g} and {most:g}, not {outside:g}")
        return pair

    return AfterValidator(check)


def _as_list(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float) else value


ONE_OR_MORE = BeforeValidator(_as_list)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest ones, or else all."""
    by_folded = {option.casefold(): option for option in known}
    near = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded)]
    if near:
        return f"did you mean {' or '.join(near)}?"
    return f"choose from {', '.join(by_folded.values())}"


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    cause = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {cause}" if place else cause
