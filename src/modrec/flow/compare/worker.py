"""One method of a comparison, in a process of its own: `python -m ... JOB.json RESULT.json`."""

from __future__ import annotations

import json
import logging
import os
import sys
import threading
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

import modrec
from modrec.errors import ModrecError, missing_extra
from modrec.files import write_json
from modrec.flow.classical import ClassicalRecipe, fit
from modrec.flow.compare.frames import SharedData, training_data
from modrec.flow.compare.measure import measure
from modrec.flow.compare.plan import Comparison, Entry, stretched
from modrec.flow.data import FileData, PresetData
from modrec.flow.recipe import Recipe
from modrec.progress import log

METHODS_FOLDER = "methods"


def run_method(comparison: Comparison, entry: Entry, folder: Path) -> dict[str, Any]:
    if entry.trained:
        model = modrec.load(entry.path, threads=1)
        test = SharedData(comparison, folder).part("test")
        return {"name": entry.name, "kind": "trained", "file": None} | measure(model, test)
    recipe, own = entry.recipe(comparison), folder / METHODS_FOLDER / entry.name
    shared = SharedData(comparison, folder, recipe)
    if isinstance(recipe, ClassicalRecipe):
        about = classical_entry(recipe, fit(recipe, own, _loaded(shared)))
    else:
        about = _train_network(recipe, own, shared)
    model = modrec.load(own, threads=1)
    file = model.path.relative_to(folder).as_posix()
    return {"name": entry.name, "file": file} | about | measure(model, shared.part("test"))


def classical_entry(recipe: ClassicalRecipe, fitted: dict[str, Any]) -> dict[str, Any]:
    return {
        "kind": "classical",
        "description": recipe.description,
        "front_ends": [part["name"] for part in recipe.frontend.to_dict()["host"]],
        "training_seconds": {"value": fitted["seconds"], "source": "measured"},
        "training_frames": fitted["frames"],
    } | {key: fitted[key] for key in ("features", "features_used", "receiver", "notes")}


def _train_network(recipe: Recipe, folder: Path, shared: SharedData) -> dict[str, Any]:
    data = training_data(shared)
    if recipe.data.path and not shared.comparison.fresh:  # A file may have fewer than were asked.
        recipe = stretched(recipe, recipe.data.frames_per_epoch / len(data.part("train").rows))
    return network_entry(recipe, folder, _loaded(shared) if data is shared else data)


def network_entry(recipe: Recipe, folder: Path, data: FileData | PresetData) -> dict[str, Any]:
    from modrec.flow.run import run

    import_module("modrec.flow.networks")  # Importing torch is not training.
    resumed, started = folder.exists(), time.process_time()
    results = run(recipe, folder, until="export", data=data)
    frames = len(data.part("train").rows) * (recipe.train.epochs if type(data) is PresetData else 1)
    notes = ["Its training time leaves out any work kept from before."] * resumed
    if boxes := results["train"]["test"].get("boxes"):
        notes.append(
            f"Its boxes have a mean average precision of {boxes['map']:.3f}, at an overlap of 0.5, "
            f"on {boxes['scenes']:,} scenes."
        )
    return {
        "kind": "network",
        "description": recipe.description,
        "training_seconds": {"value": time.process_time() - started, "source": "measured"},
        "training_frames": frames,
        "notes": notes,
    } | ({"boxes": boxes} if boxes else {})


def _loaded(shared: SharedData) -> SharedData:
    """Making or reading the frames is no part of any method's training time."""
    for name in ("train", "validation"):
        shared.part(name).frames.read([0])
    return shared


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # Nothing is sent, so this returns when the pipe closes.
    os._exit(1)


def main(job_file: Path, result_file: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    job = json.loads(job_file.read_bytes())
    try:
        comparison = Comparison.model_validate(job["comparison"])
        result = run_method(comparison, Entry(**job["entry"]), Path(job["folder"]))
    except ModrecError as error:
        result = {"error": str(error)}
    except Exception as error:  # noqa: BLE001 - a user's module may raise anything.
        traceback.print_exc()
        result = {"error": missing_extra(error) or f"{type(error).__name__}: {error}"}
    write_json(result_file, result)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
