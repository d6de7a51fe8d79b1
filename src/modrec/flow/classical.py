"""A classical method's recipe, and its two stages: frames and fit."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from modrec.classical.settings import MethodSettings
from modrec.errors import InputError
from modrec.flow.data import FileData, PresetData, open_data
from modrec.flow.folder import MODEL_FILE, RunFolder, fingerprint
from modrec.flow.recipe import Source
from modrec.frontend.classes import canonical
from modrec.intnet.modelfile import PARAMETERS_FILE
from modrec.progress import log
from modrec.signals import Preset
from modrec.signals.constellations import CONSTELLATIONS, Points, unit_power


class ClassicalRecipe(MethodSettings, Source):
    pass


def fit(
    recipe: ClassicalRecipe, folder: Path, data: FileData | PresetData | None = None
) -> dict[str, Any]:
    """Leave `method.npz` in the folder, unless it is up to date. `data` replaces the recipe's."""
    from modrec.classical.fitting import fit_method

    data = data or open_data(recipe, folder)
    with RunFolder.claim(folder) as run:
        # `modrec.load` would go on opening the network, and a comparison would lose its report.
        if (folder / MODEL_FILE).exists() or run.holds_comparison:
            raise InputError(f"{folder}: it holds another kind of run; give -o another folder")
        run.record.recipe = shared = recipe.shareable()
        frames = fingerprint(data.identity())
        if not run.finished("frames", frames):
            run.finish("frames", frames, data.files, {"sha256": data.prepare()})
        settings = {key: shared.get(key) for key in (*MethodSettings.model_fields, "seed")}
        inputs = fingerprint(frames, settings, recipe.data.lowest_snr)
        if done := run.finished("fit", inputs):
            log.info("fit: up to date")
            return done.result
        started = time.process_time()
        train, validation = data.part("train"), data.part("validation")
        preset = recipe.signals.resolve() if recipe.signals and not recipe.data.path else None
        result = fit_method(
            recipe,
            (train.frames, train.trained_on(recipe)),
            (validation.frames, validation.rows),
            folder / PARAMETERS_FILE,
            seed=recipe.seed,
            constellations=constellations(train.frames.classes, preset),
            recipe=shared,
        )
        result["seconds"] = time.process_time() - started
        run.finish("fit", inputs, [PARAMETERS_FILE], result)
        return result


def constellations(classes: tuple[str, ...], preset: Preset | None) -> dict[str, Points]:
    """The points of each class that is a plain linear modulation."""
    known = dict(CONSTELLATIONS)
    for name, points in preset.constellations.items() if preset else ():
        known[name] = unit_power([complex(*point) for point in points])
    known.pop("OQPSK", None)  # Its halves are staggered, so no instant shows its points.
    return {name: known[canonical(name)] for name in classes if canonical(name) in known}
