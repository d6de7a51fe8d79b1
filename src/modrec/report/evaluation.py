"""Accuracy overall, by SNR, by class and by family."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.classical.method import Method
from modrec.datasets.frames import FrameSet, Indices
from modrec.emulator.model import Model
from modrec.errors import InputError
from modrec.frontend.classes import ABSENT, chosen_classes, family, find_class
from modrec.progress import progress

_MOST_SNR_LABELS = 64  # More than this are measurements, which are grouped by whole dB.


def evaluate(
    model: Model | Method,
    frames: FrameSet,
    *,
    rows: Indices | None = None,
    only: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Score a model or method on the frames whose class the model has, in whatever spelling.

    `only` narrows both the frames and the model's choice. `left_out` counts the other frames.
    """
    length = frame_length(model) or frames.length
    if length != frames.length:
        raise InputError(
            f"{frames.origin}: its frames have {frames.length} samples and {model.path} takes "
            f"{length}; use frames of that length, or train a model on these"
        )
    rows = np.arange(len(frames)) if rows is None else rows
    names = _model_classes(model, frames)
    choices = chosen_classes(only or (), names)
    classes = [names[choice] for choice in choices]
    labels = np.array([find_class(name, classes) for name in frames.classes])
    known = labels[frames.y[rows]] != ABSENT
    if not known.any():
        raise InputError(
            f"{frames.origin}: none of its classes ({', '.join(frames.classes)}) is among "
            f"{', '.join(classes)}; use a model trained on them"
        )
    guesses, errors = [], []
    with progress("evaluate", int(known.sum())) as advance:
        for chunk, x in frames.chunks(rows[known]):
            guesses.append(model.scores(x)[:, choices].argmax(axis=1))
            if isinstance(model, Method) and model.snr and frames.snr is not None:
                errors.append(abs(model.estimate_snr(x) - frames.snr[chunk]))
            advance(len(x))
    unknown, counts = np.unique(frames.y[rows[~known]], return_counts=True)
    result = score(frames, rows[known], np.concatenate(guesses), classes, labels)
    if errors:
        result["snr_error_db"] = float(np.concatenate(errors).mean())
    return result | {
        "left_out": {frames.classes[i]: int(n) for i, n in zip(unknown, counts, strict=True)}
    }


def frame_length(model: Model | Method) -> int | None:
    if isinstance(model, Method):
        return model.length
    return model.file.front_end.length if model.file.front_end else None


def score(
    frames: FrameSet,
    rows: Indices,
    guesses: Indices,
    classes: Sequence[str] | None = None,
    labels: Indices | None = None,
) -> dict[str, Any]:
    """`guesses` index `classes`, and `labels` gives each of the frames' classes its place there.

    A family's accuracy is the share of its frames that were given any class of that family.
    """
    classes = frames.classes if classes is None else classes
    truth = frames.y[rows] if labels is None else labels[frames.y[rows]]
    right = guesses == truth
    families = np.array([family(name) for name in classes])
    confusion = np.bincount(truth * len(classes) + guesses, minlength=len(classes) ** 2)
    result: dict[str, Any] = {
        "accuracy": float(right.mean()),
        "frames": len(rows),
        "data": frames.origin,
        "synthetic": frames.synthetic,
        "by_snr": {},
        "from_snr": {},
        "by_class": {frames.classes[i]: mean for i, mean in _means(frames.y[rows], right).items()},
        "by_family": _means(families[truth], families[guesses] == families[truth]),
        "classes": list(classes),
        "confusion": confusion.reshape(len(classes), -1).tolist(),
    }
    if frames.snr is not None:
        snr = frames.snr[rows]
        snr = np.rint(snr) if len(np.unique(snr)) > _MOST_SNR_LABELS else snr
        for label, mean in _means(snr + 0, right).items():  # Adding zero turns -0 into 0.
            result["by_snr"][f"{label:g}"] = mean
            result["from_snr"][f"{label:g}"] = float(right[snr >= label].mean())
    return result


def _means(groups: NDArray[Any], values: NDArray[np.bool_]) -> dict[Any, float]:
    keys, group = np.unique(groups, return_inverse=True)
    means = np.bincount(group, values) / np.bincount(group)
    return dict(zip(keys.tolist(), means.tolist(), strict=True))


def _model_classes(model: Model | Method, frames: FrameSet) -> Sequence[str]:
    if isinstance(model, Method) or model.file.has_class_names:
        return model.classes
    if len(model.classes) != len(frames.classes):
        raise InputError(
            f"{model.path} does not name its {len(model.classes)} classes, and {frames.origin} has "
            f"{len(frames.classes)}; give frames of exactly its classes, in its order"
        )
    return frames.classes
