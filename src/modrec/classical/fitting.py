"""Fits a classical method, whatever its parts, and saves it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from modrec.classical.classifier import Arrays, Examples, in_blocks
from modrec.classical.saved import Header, write_parameters
from modrec.classical.selection import selected
from modrec.classical.settings import MethodSettings
from modrec.classical.snr import fit_snr
from modrec.datasets.frames import FrameSet, Indices
from modrec.errors import InputError
from modrec.features.extractor import Real
from modrec.features.host import HostFrontEnd
from modrec.progress import progress
from modrec.signals.constellations import Points

Rows = tuple[FrameSet, Indices]

MAX_FEATURE_BYTES = 1 << 31
_SETTLING_SAMPLES = 1 << 21
_DIMENSIONS = {"vectors": 1, "symbols": 2, "images": 3}


def fit_method(
    settings: MethodSettings,
    train: Rows,
    validation: Rows,
    path: Path,
    *,
    seed: int = 0,
    constellations: Mapping[str, Points] | None = None,
    recipe: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Write the method to `path`, and return what the fit found."""
    rng, classifier = np.random.default_rng(seed), settings.classifier
    frames, rows = train[0], _shuffled(*train, rng)
    rows = rows[: max(classifier.frames_used(len(rows)), len(frames.classes))]
    sample = rows[: max(64, _SETTLING_SAMPLES // frames.length)]
    snr = None if frames.snr is None else frames.snr[sample]
    front_end = settings.frontend.fitted(frames.read(sample), snr)
    shape = front_end.shape(frames.length)
    _check_shape(settings, shape, len(rows))
    known = dict(constellations or {})
    taught = _examples(front_end, frames, rows, known)
    held = _examples(front_end, validation[0], rng.permutation(validation[1]), known)

    parts: dict[str, Arrays] = {}
    if settings.selection:
        parts["selection"] = settings.selection.fit(taught, rng)
        taught, held = (replace(e, x=selected(parts["selection"], e.x)) for e in (taught, held))
    if settings.estimate_snr:
        parts["snr"] = fit_snr(taught)
    parts["classifier"] = classifier.fit(taught, held, rng)
    scores = in_blocks(classifier.scorer(parts["classifier"]), held.x)
    chosen = {name: getattr(settings, name) for name in MethodSettings.model_fields}
    header = Header(
        classes=frames.classes,
        length=frames.length,
        method=MethodSettings.model_validate(chosen | {"frontend": front_end}),
        scale=_calibration(scores, held.y),
        recipe=recipe,
        trained_on=frames.origin,
    )
    write_parameters(path, header, parts)
    return {
        "frames": len(rows),
        "features": int(np.prod(shape)),
        "features_used": int(np.prod(taught.x.shape[1:])),
        "receiver": front_end.receiver.to_dict() if front_end.takes_symbols else None,
        "notes": classifier.notes(taught),
        "validation_accuracy": float(np.mean(scores.argmax(axis=1) == held.y)),
    }


def _shuffled(frames: FrameSet, rows: Indices, rng: np.random.Generator) -> Indices:
    """With a frame of each class first, so that no short prefix lacks a class."""
    rows = rng.permutation(rows)
    present, firsts = np.unique(frames.y[rows], return_index=True)
    if absent := [name for label, name in enumerate(frames.classes) if label not in present]:
        raise InputError(
            f"{frames.origin}: no training frame is of class {absent[0]}; bring more frames"
        )
    return np.concatenate([rows[firsts], np.delete(rows, firsts)])


def _check_shape(settings: MethodSettings, shape: tuple[int, ...], frames: int) -> None:
    takes = settings.classifier.takes
    if len(shape) != _DIMENSIONS[takes] or (takes == "symbols" and shape[0] != 2):
        raise InputError(
            f"the {settings.classifier.kind} classifier takes {takes}, but the front end gives "
            f"features of shape {shape}; change one of the two"
        )
    if frames * 4 * np.prod(shape) > MAX_FEATURE_BYTES:
        raise InputError(
            f"{frames:,} frames of {np.prod(shape):,} features are over "
            f"{MAX_FEATURE_BYTES >> 30} GiB; use fewer frames or features"
        )


def _examples(
    front_end: HostFrontEnd, frames: FrameSet, rows: Indices, constellations: dict[str, Points]
) -> Examples:
    x = np.empty((len(rows), *front_end.shape(frames.length)), np.float32)
    order, done = np.argsort(rows), 0  # A file is read fastest in its own order.
    with progress("features", len(rows)) as advance:
        for _, planes in frames.chunks(rows[order]):
            x[order[done : done + len(planes)]] = front_end(planes)
            done += len(planes)
            advance(len(planes))
    snr = None if frames.snr is None else frames.snr[rows]
    return Examples(
        x=x, y=frames.y[rows], snr=snr, classes=frames.classes, constellations=constellations
    )


def _calibration(scores: Real, truth: Indices) -> float:
    """The factor on the scores that makes their softmax likeliest on these frames."""

    def surprise(exponent: float) -> float:
        beliefs = scipy.special.softmax(np.exp(exponent) * scores.astype(np.float64), axis=1)
        return -np.log(beliefs[np.arange(len(truth)), truth] + 1e-4).mean()

    return float(np.exp(min(np.arange(-10, 8, 0.25), key=surprise)))
