"""An Optuna study that any number of workers share through its folder."""

from __future__ import annotations

import math
from os import PathLike
from pathlib import Path
from typing import Any

import optuna
import tomli_w
from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from modrec.emulator.model import Model
from modrec.errors import InputError, ModrecError
from modrec.files import atomic_file, write_json, write_text
from modrec.flow.data import open_data
from modrec.flow.folder import MODEL_FILE, fingerprint
from modrec.flow.recipe import Recipe
from modrec.flow.run import run, torchrun_rank
from modrec.flow.search.space import in_words, vary
from modrec.hw_build.boards import find_board
from modrec.intnet.area_estimate import estimate_area
from modrec.intnet.costs import totals
from modrec.intnet.modelfile import read_model
from modrec.progress import log
from modrec.report.evaluation import evaluate
from modrec.report.plots import accuracy_against_area

FORMAT_VERSION = 1
RESULTS, PLOT, BEST = "search.json", "search.svg", "best.toml"
_JOURNAL, _LOCK = "study.journal", ".modrec-lock"
_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
_RANDOM_TRIALS = 6
_MOST_FAILURES = 5


def search(
    recipe: Recipe,
    folder: str | PathLike[str],
    *,
    luts: int | None = None,
    trials: int = 30,
    effort: float = 0.25,
) -> dict[str, Any]:
    """Try variants until the study has `trials`, counting other workers' and earlier ones.

    The board and the rate are `recipe.build`'s. Each variant trains for `effort` of its epochs,
    and is scored by the emulator on validation frames and by the RTL's area estimate.
    """
    if torchrun_rank() is not None:
        raise InputError("a search does not run under torchrun; start it once for each worker")
    folder, board = Path(folder), find_board(recipe.build.board)
    luts = luts or board.resources.lut
    if luts > board.resources.lut:
        raise InputError(f"--luts: the {board.name} has {board.resources.lut:,}; give at most that")
    build = recipe.build.model_dump() | {"backend": "rtl", "host_head": False}
    build["samples_per_clock"] = build["samples_per_clock"] or 1
    recipe = Recipe.model_validate(recipe.model_dump() | {"build": build})
    open_data(recipe, folder)  # Bad data stops the search before it leaves anything.
    study = _open_study(folder, fingerprint(recipe.shareable(), effort, luts))
    while len(study.get_trials(deepcopy=False, states=_FINISHED)) < trials:
        trial = study.ask()
        variant, place = vary(recipe, trial), folder / "trials" / str(trial.number)
        log.info("trial %d: %s", trial.number, in_words(trial.params))
        try:
            accuracy, area, score = _measure(_shortened(variant, effort), place)
        except ModrecError as error:
            log.info("trial %d: left out, since %s", trial.number, error)
            failed = len(study.get_trials(deepcopy=False, states=(TrialState.FAIL,))) + 1
            worked = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,))
            study.tell(trial, state=TrialState.PRUNED if worked else TrialState.FAIL)
            if not worked and failed >= _MOST_FAILURES:
                raise
            continue
        log.info("result: validation accuracy %.1f%% in %s LUTs", 100 * accuracy, f"{area:,}")
        trial.set_user_attr("itu_score", score)
        trial.set_constraint("luts", area - luts)
        study.tell(trial, (accuracy, area))
        _write_results(study, recipe, folder, luts)
    return _write_results(study, recipe, folder, luts)


def _open_study(folder: Path, identity: str) -> optuna.Study:
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    if folder.is_file() or (names - {_LOCK} and _JOURNAL not in names):
        raise InputError(f"{folder}: it is not a search's folder; give a new or empty one with -o")
    folder.mkdir(parents=True, exist_ok=True)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with FileLock(folder / _LOCK):
        storage = JournalStorage(JournalFileBackend(str(folder / _JOURNAL)))
        study = optuna.create_study(
            storage=storage,
            study_name="modrec",
            directions=("maximize", "minimize"),
            load_if_exists=True,
        )
        if study.user_attrs.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{folder}: a newer modrec wrote this search; upgrade, or change -o")
        if study.user_attrs.get("identity", identity) != identity:
            raise InputError(
                f"{folder}: its search has another recipe, board, rate, budget or effort; "
                "give the same ones, or change -o"
            )
        # A seed for each worker that joins, or they would all try the same variants.
        worker = study.user_attrs.get("workers", 0)
        notes = {"format_version": FORMAT_VERSION, "identity": identity, "workers": worker + 1}
        for key, value in notes.items():
            study.set_user_attr(key, value)
    study.sampler = optuna.samplers.TPESampler(seed=worker, n_startup_trials=_RANDOM_TRIALS)
    return study


def _shortened(recipe: Recipe, effort: float) -> Recipe:
    tables = recipe.model_dump()
    for table in ("train", "quantize"):
        tables[table]["epochs"] = math.ceil(tables[table]["epochs"] * effort)
    if tables["distill"] and tables["distill"]["teacher_epochs"]:
        tables["distill"]["teacher_epochs"] = math.ceil(
            tables["distill"]["teacher_epochs"] * effort
        )
    return Recipe.model_validate(tables)


def _measure(recipe: Recipe, folder: Path) -> tuple[float, int, float]:
    run(recipe, folder, until="export")
    model = Model(read_model(folder / MODEL_FILE))
    part = open_data(recipe, folder).part("validation")
    area = estimate_area(model.file.network, recipe.build.samples_per_clock or 1).lut
    accuracy = evaluate(model, part.frames, rows=part.rows)["accuracy"]
    return accuracy, area, totals(model.file.layers)["itu_score"]


def _write_results(study: optuna.Study, recipe: Recipe, folder: Path, luts: int) -> dict[str, Any]:
    with FileLock(folder / _LOCK):
        done = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,))
        fitting = [trial for trial in done if trial.values[1] <= luts]
        best = max(fitting, key=lambda trial: (trial.values[0], -trial.values[1]), default=None)
        results = {
            "format_version": FORMAT_VERSION,
            "board": recipe.build.board,
            "samples_per_clock": str(recipe.build.samples_per_clock),
            "lut_budget": luts,
            "best": best and best.number,
            "trials": [_described(trial, done) for trial in done],
        }
        write_json(folder / RESULTS, results)
        with atomic_file(folder / PLOT) as scratch:
            accuracy_against_area(results).savefig(scratch, format="svg")
        if best:
            chosen = vary(recipe, optuna.trial.FixedTrial(best.params))  # type: ignore[arg-type]
            write_text(folder / BEST, as_toml(chosen))
        else:
            (folder / BEST).unlink(missing_ok=True)
    return results


def as_toml(recipe: Recipe) -> str:
    tables = recipe.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    # In full, since the name of a channel's step is one of its defaults.
    tables |= recipe.model_dump(mode="json", include={"signals"}, exclude_none=True)
    return tomli_w.dumps({"format_version": recipe.format_version} | tables)


def _described(trial: FrozenTrial, everything: list[FrozenTrial]) -> dict[str, Any]:
    accuracy, area = trial.values
    rivals = (other.values for other in everything if other.values != trial.values)
    return {
        "number": trial.number,
        "validation_accuracy": accuracy,
        "lut": {"value": int(area), "source": "assumed"},
        "itu_score": trial.user_attrs["itu_score"],
        "on_front": not any(a >= accuracy and size <= area for a, size in rivals),
        "settings": trial.params,
        "model": f"trials/{trial.number}/{MODEL_FILE}",
    }
