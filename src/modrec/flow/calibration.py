"""Fits a model's confidence to whole captures of its preset, seen through the burst front end."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from modrec.emulator.model import Model
from modrec.errors import InputError
from modrec.flow.recipe import BurstSettings
from modrec.frontend.bursts.burst import Burst
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.bursts.verdict import LIGHT_ONLY
from modrec.frontend.classes import chosen_classes, family
from modrec.intnet.burst_profile import burst_profile
from modrec.intnet.modelfile import load_graph, read_model, write_model
from modrec.progress import progress
from modrec.signals import Preset
from modrec.signals.captures import synthetic_capture

_IRREGULAR_CAPTURES = 0.2  # Of all. The weights then stand for air on which that share is unknown.
_RIDGE = 0.5
_NOT_BURSTS = ("noise", "carrier", "irregular")


def calibrate(path: Path, preset: Preset, settings: BurstSettings, seed: int) -> None:
    """Writes the fit into the model's metadata."""
    file = read_model(path)
    if file.metadata is None:
        raise InputError(f"{path} has no modrec metadata, where a calibration would be kept")
    rarer = {
        file.classes[chosen_classes([name], file.classes)[0]]: times
        for name, times in settings.rarer.items()
    }
    profile = Profile(period=burst_profile(file.metadata).period, rarer=rarer)
    model = Model(replace(file, metadata=file.metadata.model_copy(update={"bursts": profile})))
    seen = observe(model, preset, settings.captures, seed)
    found = [burst.evidence for _, burst in seen if burst.evidence]
    known = np.array([family(truth) != "irregular" for truth, _ in seen])
    right = np.array([truth == burst.label for truth, burst in seen])
    profile = replace(
        profile,
        known=_logistic(np.array([one.known for one in found]), known),
        right=_logistic(np.array([one.right for one in found])[known], right[known]),
    )
    write_model(load_graph(path), file.metadata.model_copy(update={"bursts": profile}), path)


def observe(model: Model, preset: Preset, count: int, seed: int) -> list[tuple[str, Burst]]:
    """Each capture's class and strongest burst, for the captures in which one was found."""
    odd = [name for name in preset.classes if family(name) == "irregular"]
    named = [n for n in preset.classes if family(n) not in _NOT_BURSTS and n not in LIGHT_ONLY]
    odd *= round(len(named) * _IRREGULAR_CAPTURES / (1 - _IRREGULAR_CAPTURES))
    mixed, found = preset.model_copy(update={"classes": (*named, *odd)}), []
    with progress("calibrate", count) as advance:
        for index in range(count):
            scene, recogniser = synthetic_capture(mixed, seed, index), model.recogniser()
            if bursts := recogniser.feed(scene.samples) + recogniser.finish():
                found.append((scene.label, max(bursts, key=lambda burst: burst.energy)))
            advance(1)
    return found


def _logistic(signs: NDArray[np.float64], outcomes: NDArray[np.bool_]) -> tuple[float, ...]:
    def loss(weights: NDArray[np.float64]) -> float:
        margins = np.where(outcomes, 1, -1) * (signs @ weights)
        return float(_RIDGE * weights[1:] @ weights[1:] - special.log_expit(margins).sum())

    weights = optimize.minimize(loss, np.zeros(signs.shape[1])).x
    return tuple(round(float(weight), 4) for weight in weights)
