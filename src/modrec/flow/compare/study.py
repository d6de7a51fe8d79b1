"""A whole comparison: the frames, the ceiling, every method, and the report."""

from __future__ import annotations

import os
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import modrec
from modrec.emulator.workers import thread_count
from modrec.errors import InputError
from modrec.files import sha256_of
from modrec.flow.classical import ClassicalRecipe, fit
from modrec.flow.compare.ceiling import ceiling
from modrec.flow.compare.frames import SharedData, narrowed
from modrec.flow.compare.measure import measure
from modrec.flow.compare.plan import Comparison, Entry, entries
from modrec.flow.compare.processes import run_all
from modrec.flow.compare.worker import classical_entry, network_entry
from modrec.flow.data import open_data
from modrec.flow.folder import MODEL_FILE, RunFolder, fingerprint
from modrec.flow.recipe import Recipe, Source
from modrec.flow.run import source_digest
from modrec.frontend.classes import find_class
from modrec.intnet.modelfile import PARAMETERS_FILE, load_graph, read_metadata
from modrec.progress import log
from modrec.report.comparison import write_comparison

_STOPPED = {"error": "the comparison was stopped before it finished; run it again to resume"}


def compare(
    comparison: Comparison,
    folder: str | PathLike[str],
    *,
    jobs: int | None = None,
    time_limit: float | None = None,
) -> dict[str, Any]:
    """Write `report.html` and `report.json`, and return the latter.

    Methods that have finished on these frames are not run again. `jobs` defaults to every core.
    """
    comparison, folder = narrowed(comparison), Path(folder).absolute()
    chosen, shared = entries(comparison), SharedData(comparison, folder)
    frames = shared.prepare()
    recipes = {entry.name: entry.recipe(comparison) for entry in chosen if not entry.trained}
    with RunFolder.claim(folder) as run:
        if run.record.recipe and not run.holds_comparison:
            raise InputError(f"{folder}: it holds a recipe's run; give -o another folder")
        run.record.recipe = {"name": comparison.name, "methods": [e.name for e in chosen]}
        if not run.finished("data", frames):
            run.finish("data", frames, shared.source.files, {"sha256": shared.source.prepare()})
        if not run.finished("ceiling", frames):
            run.finish("ceiling", frames, [], _ceiling(comparison))
        chosen = [entry for entry in chosen if not entry.optional or _suits(entry, shared)]
        if not chosen:
            raise InputError("no shipped model knows these classes at this length; choose recipes")
        inputs = {e.name: fingerprint(frames, _identity(e, recipes.get(e.name))) for e in chosen}
        results = dict.fromkeys(inputs, _STOPPED)
        for name in inputs:
            if done := run.finished(f"method {name}", inputs[name]):
                log.info("%s: up to date", name)
                results[name] = done.result
        pending = [entry for entry in chosen if results[entry.name] is _STOPPED]
        pending.sort(key=lambda entry: not isinstance(recipes.get(entry.name), Recipe))
        outcomes = run_all(comparison, pending, folder, jobs or thread_count(None), time_limit)
        try:
            with closing(outcomes):
                for entry, result in outcomes:
                    results[entry.name] = _shareable(result, entry, comparison, folder)
                    _record(run, entry.name, inputs[entry.name], result)
        finally:
            about = _about(comparison, shared, run.record.stages["ceiling"].result)
            report = write_comparison(folder, about, results)
    return report


def run_on_host(recipe: ClassicalRecipe | Recipe, folder: Path) -> dict[str, Any]:
    """What `modrec run` does with a host-only recipe: a comparison's report, of one method."""
    data = open_data(recipe, folder)
    if isinstance(recipe, Recipe):
        about, file = network_entry(recipe, folder, data), MODEL_FILE
    else:
        about, file = classical_entry(recipe, fit(recipe, folder, data)), PARAMETERS_FILE
    model = modrec.load(folder / file, threads=1)
    result = {"name": recipe.name, "file": model.path.name} | about
    result |= measure(model, data.part("test"))
    return write_comparison(folder, _about(recipe, data, _ceiling(recipe)), {recipe.name: result})


def _record(run: RunFolder, name: str, inputs: str, result: dict[str, Any]) -> None:
    if "error" in result:
        log.info("%s: failed: %s", name, result["error"])
        return
    run.finish(f"method {name}", inputs, [result["file"]] if result["file"] else [], result)
    log.info("%s: %.1f%%", name, 100 * result["accuracy"])


def _shareable(
    result: dict[str, Any], entry: Entry, comparison: Comparison, folder: Path
) -> dict[str, Any]:
    """Reports get passed around, so an error in one names no folder of the user's."""
    if (error := result.get("error")) is None:
        return result
    files = filter(None, (Path(entry.path), comparison.data.path))
    folders = {folder, Path.cwd(), Path.home(), *(file.parent for file in files)}
    for each in sorted(folders, key=lambda path: -len(path.parts)):
        error = error.replace(f"{each}{os.sep}", "")
    return {"error": error}


def _identity(entry: Entry, recipe: Source | None) -> Any:
    if recipe is None:
        return sha256_of(Path(entry.path))
    tables = recipe.model_dump(mode="json", exclude_defaults=True, exclude={"data": {"path"}})
    return tables, isinstance(recipe, Recipe) and source_digest(recipe.model.module)


def _suits(entry: Entry, shared: SharedData) -> bool:
    metadata, frames = read_metadata(load_graph(Path(entry.path))), shared.frames
    return bool(
        metadata
        and metadata.front_end
        and metadata.front_end.length == frames.length
        and all(find_class(name, metadata.classes) >= 0 for name in frames.classes)
    )


def _ceiling(source: Source) -> dict[str, Any]:
    if source.data.path or not source.signals:
        return {"unavailable": "the channel behind a file's frames is not known"}
    return ceiling(source.signals.resolve(), source.data.test_frames, source.seed)


def _about(source: Source, data: Any, bound: dict[str, Any]) -> dict[str, Any]:
    frames = data.frames
    return {
        "name": source.name,
        "description": source.description,
        "data": {
            "origin": frames.origin,
            "synthetic": frames.synthetic,
            "classes": list(frames.classes),
            "length": frames.length,
            "frames": {name: len(data.part(name).rows) for name in ("train", "validation", "test")},
        },
        "ceiling": bound,
    }
