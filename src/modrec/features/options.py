"""Checked options on plain dataclasses, since a board has no pydantic."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from difflib import get_close_matches
from typing import Any, TypeVar

from modrec.errors import InputError

T = TypeVar("T", bound="Options")


def within(default: Any, low: float, high: float) -> Any:
    """A number from `low` to `high`, which is whole if `low` is. It may be None if `default` is."""
    return field(default=default, metadata={"limits": (low, high)})


def one_of(default: Any, *others: Any) -> Any:
    return field(default=default, metadata={"choices": (default, *others)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks its `within`, `one_of` and true-or-false fields."""

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if value is None and option.default is None:
                continue
            if limits := option.metadata.get("limits"):
                _check_number(option.name, value, *limits)
            elif isinstance(option.default, bool) or "choices" in option.metadata:
                _check_choice(option.name, value, option.metadata.get("choices", (True, False)))

    @classmethod
    def from_dict(cls: type[T], table: Mapping[str, Any]) -> T:
        if not isinstance(table, Mapping):
            raise InputError(f"{table!r:.40} is not a table; write it as {{ key = value }}")
        known = [option.name for option in fields(cls)]
        for key in table:
            if key not in known:
                raise InputError(f"unknown option {key!r}; {suggestion(key, known)}")
        return cls(**{k: tuple(v) if isinstance(v, list) else v for k, v in table.items()})

    def to_dict(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


def suggestion(typed: object, known: Sequence[str]) -> str:
    close = get_close_matches(str(typed).lower(), known, 1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"


def _check_number(name: str, value: Any, low: float, high: float) -> None:
    whole = isinstance(low, int)
    typed = isinstance(value, int if whole else (int, float)) and not isinstance(value, bool)
    if not (typed and low <= value <= high):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} from {low:g} to {high:g}, not {value!r:.40}")


def _check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        words = (str(choice).lower() for choice in choices if choice is not None)
        raise InputError(f"{name} must be one of {', '.join(words)}, not {value!r:.40}")
