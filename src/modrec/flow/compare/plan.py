"""What to compare, and on which frames."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from modrec.errors import InputError
from modrec.features.options import suggestion
from modrec.flow.classical import ClassicalRecipe
from modrec.flow.recipe import Count, DataSettings, Recipe, Source
from modrec.flow.recipe_files import (
    checked,
    load_any_recipe,
    method_recipes,
    read_tables,
    shipped_recipes,
)
from modrec.intnet.modelfile import find_model, shipped_models
from modrec.settings import Settings
from modrec.signals import preset_names

DEFAULT_METHODS = (
    *("few-cumulants", "cumulants-svm", "instantaneous-thresholds", "wavelets-forest"),
    *("cyclic-knn", "all-features-mlp", "hlrt", "kolmogorov-smirnov"),
    *("cumulants-mlp-6bit", "constellation-cnn", "quickstart"),
)
SHIPPED_PREFIX = "shipped:"  # A shipped model has the name of the recipe that made it.
MAX_METHODS = 200
_MOST_EPOCHS = 40


class Choice(Settings):
    """A name, a group or a file; `set` changes a recipe as `--set` does."""

    recipe: str
    name: str | None = None
    set: dict[str, Any] = Field(default_factory=dict)


class SharedDataSettings(DataSettings):
    """For a file, the counts are the most that are taken from each part of its split."""

    frames_per_epoch: Count = 24_000
    validation_frames: Count = 2_000
    test_frames: Count = 6_000


def _choices(listed: Any) -> Any:
    listed = listed.split(",") if isinstance(listed, str) else listed
    if not isinstance(listed, list | tuple):
        return listed
    return [{"recipe": each} if isinstance(each, str) else each for each in listed]


class Comparison(Source):
    data: SharedDataSettings = SharedDataSettings()
    methods: Annotated[
        tuple[Choice, ...], BeforeValidator(_choices), Field(min_length=1, max_length=MAX_METHODS)
    ] = (Choice(recipe="default"),)
    only: tuple[str, ...] = ()
    fresh: bool = False
    """Networks train on as many frames as their recipes ask for, and not on the shared ones."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One method: a recipe to train, or a model that is ready."""

    name: str
    path: str
    changes: dict[str, Any]
    trained: bool = False
    optional: bool = False
    """A shipped model that came with its group, and is dropped if the frames do not suit it."""

    def recipe(self, comparison: Comparison) -> Recipe | ClassicalRecipe:
        """With the comparison's frames in place of its own."""
        signals = comparison.signals and comparison.signals.model_dump(exclude_none=True)
        changes = {"signals": signals, "seed": comparison.seed, "data.path": comparison.data.path}
        own = load_any_recipe(self.path, self.changes | changes)
        data = dict(comparison.data)
        if own.data.lowest_snr is not None:
            data["lowest_snr"] = own.data.lowest_snr
        if isinstance(own, Recipe) and comparison.fresh:
            data["frames_per_epoch"] = own.data.frames_per_epoch
        made = own.model_copy(update={"data": DataSettings(**data)})
        if isinstance(made, Recipe):
            return stretched(made, own.data.frames_per_epoch / made.data.frames_per_epoch)
        return made


def load_comparison(
    target: str | PathLike[str],
    methods: Sequence[str] = (),
    changes: Mapping[str, Any] | None = None,
) -> Comparison:
    """`target` is a preset's name, labelled frames, or a comparison's TOML file."""
    path, preset = Path(target), str(target).strip().lower()
    tables: dict[str, Any] = {"name": path.resolve().stem}
    if path.suffix.lower() == ".toml" and path.is_file():
        tables |= read_tables(path)
    elif preset in preset_names() and not path.is_file():
        tables = {"name": preset, "signals": {"preset": preset}}
    elif path.exists():
        tables["data"] = {"path": str(path.absolute())}
    else:
        raise InputError(
            f"{target}: there is no such file or preset; {suggestion(preset, preset_names())}"
        )
    comparison = checked(Comparison, tables, path, changes, label=str(target))
    if methods:
        names = [name for text in methods for name in _split(text)]
        if not names:
            raise InputError("--methods: it names none; `modrec list` shows them")
        chosen = tuple(Choice(recipe=name) for name in names)
    else:
        chosen = tuple(_beside(choice, path.parent) for choice in comparison.methods)
    return comparison.model_copy(update={"methods": chosen})


def groups() -> dict[str, list[str]]:
    by_folder: dict[str, list[str]] = {}
    for name, path in method_recipes().items():
        by_folder.setdefault(path.parent.name, []).append(name)
    shipped = [SHIPPED_PREFIX + name for name in shipped_models()]
    return {
        "default": [*DEFAULT_METHODS, *shipped],
        **by_folder,
        "networks": list(shipped_recipes()),
        "shipped": shipped,
    }


def entries(comparison: Comparison) -> list[Entry]:
    """Each method once, under a name that no other has and that can name a folder."""
    found: dict[str, Entry] = {}
    for choice in comparison.methods:
        members = groups().get(choice.recipe.strip().lower())
        for reference in members or [choice.recipe]:
            stem, path, trained = _located(reference)
            twins = [key for key, e in found.items() if (e.path, e.changes) == (path, choice.set)]
            if twins:
                optional = found[twins[0]].optional and bool(members)
                found[twins[0]] = replace(found[twins[0]], optional=optional)
                continue
            stem = re.sub(r"[^\w+-]+", "-", choice.name or stem).strip("-")[:80] or "method"
            names = (stem if n == 1 else f"{stem}-{n}" for n in range(1, len(found) + 2))
            name = next(name for name in names if name.casefold() not in found)
            found[name.casefold()] = Entry(
                name=name,
                path=path,
                changes=choice.set,
                trained=trained,
                optional=trained and bool(members),
            )
    if len(found) > MAX_METHODS:
        raise InputError(f"{len(found)} methods are chosen, and the limit is {MAX_METHODS}")
    return list(found.values())


def _located(reference: str) -> tuple[str, str, bool]:
    """A name for it, its file, and whether that is a trained model."""
    known = {name: (path, False) for name, path in (shipped_recipes() | method_recipes()).items()}
    known |= {SHIPPED_PREFIX + name: (path, True) for name, path in shipped_models().items()}
    key, path = reference.strip().lower(), Path(reference).expanduser()
    if key in known and not path.is_file():
        return key, str(known[key][0]), known[key][1]
    if path.suffix.lower() == ".toml" and path.is_file():
        return path.stem, str(path.resolve()), False
    if path.exists() and (model := find_model(path).resolve()).is_file():
        name = model.parent.name if model.stem in ("model", "method") else model.stem
        return name, str(model), True
    raise InputError(
        f"{reference}: there is no such method, group, recipe or saved model; "
        + suggestion(key, [*groups(), *known])
    )


def _split(text: str) -> list[str]:
    parts = [text] if text and Path(text).exists() else text.split(",")
    return [part.strip() for part in parts if part.strip()]


def _beside(choice: Choice, folder: Path) -> Choice:
    """A file that a comparison's file names is relative to it."""
    is_path = Path(choice.recipe).suffix or "/" in choice.recipe
    return choice.model_copy(update={"recipe": str(folder / choice.recipe)}) if is_path else choice


def stretched(recipe: Recipe, factor: float) -> Recipe:
    """As many steps as the recipe meant, though the epochs are of another size."""

    def epochs(count: int) -> int:
        return count and max(1, min(round(count * factor), max(count, _MOST_EPOCHS)))

    changes = {
        name: table.model_copy(update={"epochs": epochs(table.epochs)})
        for name, table in (("train", recipe.train), ("quantize", recipe.quantize))
    }
    return recipe.model_copy(update=changes)
