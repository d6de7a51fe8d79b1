"""Recipes from TOML files, shipped or the user's, with `--set` changes on top."""

from __future__ import annotations

import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from modrec.errors import InputError
from modrec.flow.classical import ClassicalRecipe
from modrec.flow.recipe import Recipe, Source

SHIPPED = Path(__file__).parents[1] / "recipes"
MAX_RECIPE_BYTES = 1 << 20
_TOO_DEEP = "its tables are nested hundreds deep; flatten them"

Checked = TypeVar("Checked", bound=Source)


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}


def method_recipes() -> dict[str, Path]:
    """The surveyed methods. Each one's folder is its group."""
    return {path.stem: path for path in sorted(SHIPPED.glob("methods/*/*.toml"))}


def load_recipe(
    recipe: str | PathLike[str],
    changes: Mapping[str, Any] | None = None,
    *,
    data: str | PathLike[str] | None = None,
) -> Recipe:
    """A network's recipe. The arguments are those of `load_any_recipe`."""
    loaded = load_any_recipe(recipe, changes, data=data)
    if not isinstance(loaded, Recipe):
        raise InputError(
            f"{recipe}: it is a classical method, with no network to train, quantize or search; "
            "give it to `modrec run` or `modrec compare`"
        )
    return loaded


def load_any_recipe(
    recipe: str | PathLike[str],
    changes: Mapping[str, Any] | None = None,
    *,
    data: str | PathLike[str] | None = None,
) -> Recipe | ClassicalRecipe:
    """`recipe` is a file or a shipped name. `changes` maps dotted keys to values.

    Paths in the file are relative to it, and those given here to the working directory.
    """
    path = _locate(recipe)
    tables = {"name": path.stem} | read_tables(path)
    kind: Any = ClassicalRecipe if "classifier" in tables else Recipe
    return checked(kind, tables, path, changes, data=data, label=str(recipe))


def checked(
    kind: type[Checked],
    tables: dict[str, Any],
    path: Path,
    changes: Mapping[str, Any] | None = None,
    *,
    data: str | PathLike[str] | None = None,
    label: str,
) -> Checked:
    """The tables of the file at `path`, changed. Errors start with `label`."""
    try:
        _anchor_paths(tables, path.parent)
        for key, value in {**(changes or {}), **({"data.path": data} if data else {})}.items():
            _change(tables, key, value)
        _anchor_paths(tables, Path())
        return kind.model_validate(tables)
    except ValidationError as error:
        raise InputError(f"{label}: {_explained(error, kind)}") from None
    except RecursionError:
        raise InputError(f"{label}: {_TOO_DEEP}") from None


def parse_changes(texts: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` strings. A value is TOML, or else plain text, so words need no quotes."""
    changes = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals):
            raise InputError(f"--set {text}: write it as KEY=VALUE, such as train.epochs=10")
        try:
            changes[key] = tomllib.loads(f"value = {value}")["value"]
        except (RecursionError, tomllib.TOMLDecodeError):
            changes[key] = value
    return changes


def _locate(recipe: str | PathLike[str]) -> Path:
    shipped = shipped_recipes() | method_recipes()
    if Path(recipe).is_file():
        return Path(recipe)
    if (name := str(recipe).lower()) in shipped:
        return shipped[name]
    raise InputError(f"{recipe}: no such recipe; give a .toml file or one of {', '.join(shipped)}")


def read_tables(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_RECIPE_BYTES:
        raise InputError(f"{path}: it is over 1 MiB, the limit for a recipe; is it the right file?")
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text; save the recipe as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: it is not valid TOML: {error}; correct that line") from None
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    if not tables:
        raise InputError(f"{path}: it is empty; `modrec list quickstart` prints one to start from")
    return tables


def _anchor_paths(tables: dict[str, Any], folder: Path) -> None:
    files = ("data.path", "data.read.labels", "model.library.weights")
    for dotted in (*files, "model.module", "distill.teacher.module"):
        *parents, key = dotted.split(".")
        table: Any = tables
        for part in parents:
            table = table[part] if isinstance(table.get(part), dict) else {}
        if isinstance(value := table.get(key), str | PathLike):
            path = (folder / Path(value).expanduser()).absolute()
            # Labels may be an array's name, and a module a package's.
            if path.is_file() if key == "labels" else key != "module" or ".py:" in str(value):
                table[key] = str(path)


def _change(tables: dict[str, Any], key: str, value: Any) -> None:
    parts: list[Any] = [int(part) if part.isdecimal() else part for part in key.split(".")]
    *parents, last = parts
    table: Any = tables
    try:
        for part in parents:
            table = table[part] if isinstance(table, list) else table.setdefault(str(part), {})
        table[last if isinstance(table, list) else str(last)] = value
    except (AttributeError, IndexError, TypeError):
        raise InputError(
            f"--set {key}: the recipe has no such table or item; items of a list count from 0"
        ) from None


def _explained(error: ValidationError, kind: type[Source]) -> str:
    # A misspelt key also leaves the right one missing, which is not the cause.
    problem = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key}; {_suggestion(problem['loc'], kind)}"
    if problem["type"] == "missing":
        return f"{key} is missing; add it"
    message = problem["msg"].removeprefix("Value error, ")
    shown = "" if isinstance(problem["input"], dict) else f" = {problem['input']!r:.60}"
    return f"{key}{shown}: {message}" if key else message


def _suggestion(location: tuple[int | str, ...], kind: type[Source]) -> str:
    """The nearest key in the same table or, for a key in the wrong table, where it belongs."""
    *parents, typed = (str(part) for part in location if not isinstance(part, int))
    table: Any = kind
    for part, following in zip(parents, [*parents[1:], ""], strict=False):
        table = _table_type(table, part, following) or table
    if close := get_close_matches(typed.lower(), table.model_fields, 1):
        return f"did you mean {close[0]}?"
    for name in kind.model_fields:
        if (other := _table_type(kind, name)) and typed in other.model_fields:
            return f"did you mean {name}.{typed}?"
    return f"the keys there are {', '.join(table.model_fields)}"


def _table_type(table: Any, key: str, choice: str = "") -> Any:
    """`choice` picks among tables that differ by their `kind`."""
    pending = [table.model_fields[key].annotation] if key in table.model_fields else []
    while pending:
        if hasattr(annotation := pending.pop(0), "model_fields"):
            kinds = annotation.model_fields.get("kind")
            if not (kinds and kinds.is_required()) or choice in get_args(kinds.annotation):
                return annotation
        pending += getattr(annotation, "__args__", ())
    return None
