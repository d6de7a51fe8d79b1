"""A saved method's accuracy, speed, size and FPGA cost."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from modrec.classical.method import Method
from modrec.emulator.model import Model
from modrec.errors import InputError
from modrec.flow.data import Part
from modrec.frontend.classes import find_class
from modrec.intnet.area_estimate import estimate_area
from modrec.intnet.costs import totals
from modrec.intnet.modelfile import ModelFile
from modrec.report.evaluation import frame_length, score


def measure(model: Model | Method, test: Part) -> dict[str, Any]:
    """The model chooses among the frames' classes. Frames of one that it lacks count as wrong."""
    frames = test.frames
    if (length := frame_length(model)) != frames.length:
        raise InputError(
            f"{model.path.name} does not take frames of {frames.length} samples"
            + f", but of {length}" * bool(length)
            + "; compare its recipe in its place"
        )
    columns = np.array([find_class(name, model.classes) for name in frames.classes])
    if (known := np.flatnonzero(columns >= 0)).size < 2:
        raise InputError(
            f"{model.path.name} knows under two of these classes; compare its recipe in its place"
        )
    model.scores(frames.read(test.rows[:2]))  # Compiling is not part of its speed.
    scores, errors, seconds = [], [], 0.0
    for rows, x in frames.chunks(test.rows):
        started = time.thread_time()
        scores.append(model.scores(x)[:, columns[known]])
        seconds += time.thread_time() - started
        if isinstance(model, Method) and model.snr and frames.snr is not None:
            errors.append(abs(model.estimate_snr(x) - frames.snr[rows]))
    every = np.concatenate(scores, dtype=np.float64)
    return score(frames, test.rows, known[every.argmax(axis=1)]) | {
        "auroc": area_under_roc(every, frames.y[test.rows, None] == known),
        "unknown_classes": [frames.classes[i] for i in np.flatnonzero(columns < 0)],
        "snr_error_db": float(np.concatenate(errors).mean()) if errors else None,
        "frames_per_second": {"value": len(test.rows) / max(seconds, 1e-6), "source": "measured"},
        "file_bytes": model.path.stat().st_size,
        "host_only": isinstance(model, Method),
        "fpga": None if isinstance(model, Method) else _fpga_cost(model.file),
    }


def area_under_roc(scores: np.ndarray, truth: np.ndarray) -> float | None:
    """The mean over classes, each against the rest, by its lead over the best other class."""
    second, best = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
    areas = []
    for lead, own in zip((scores - np.where(scores == best, second, best)).T, truth.T, strict=True):
        if own.any() and len(others := np.sort(lead[~own])):
            below = others.searchsorted(lead[own], "left") + others.searchsorted(lead[own], "right")
            areas.append(below.mean() / 2 / len(others))
    return float(np.mean(areas)) if areas else None


def _fpga_cost(file: ModelFile) -> dict[str, Any]:
    counted = totals(file.layers)
    cost: dict[str, Any] = {k: counted[k] for k in ("itu_score", "bit_operations", "weight_bits")}
    cost["host_front_end"] = bool(file.front_end and file.front_end.features == "host")
    try:
        cost["lut"] = {"value": estimate_area(file.network).lut, "source": "assumed"}
    except InputError:  # Only FINN builds it.
        cost["lut"] = None
    return cost
