"""The most that any classifier could score on a preset: the ALRT with the channel known.

A receiver that is told the timing, carrier, gain and noise loses nothing by keeping only a matched
filter's outputs: each symbol plus white noise, at Es/N0. Those are simulated here. It is also told
which waveform was sent, so a class that shares its waveform with no other is always right.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from modrec.classical.densities import log_density
from modrec.flow.classical import constellations
from modrec.signals import Preset, labels
from modrec.signals.channels import OneOf
from modrec.signals.channels.effect import Effect, Link, amplitude, lengths_through, propagate
from modrec.signals.channels.multipath import Multipath
from modrec.signals.channels.noise import Noise, SnrReference
from modrec.signals.channels.receiver import SymbolSampler
from modrec.signals.compiled import Doubles, kernels
from modrec.signals.constellations import Points
from modrec.signals.draws import Draws
from modrec.signals.waveform import Waveform

# Once known, these can be undone, or are a gain.
_UNDONE = {"phase_offset", "carrier_offset", "clock_offset", "phase_noise", "phase_lock"}
_GAINS = {"underwater", "fog", "rain", "lognormal_turbulence", "gamma_gamma"}
_ORTHOGONAL_PULSES = {"rrc", "rect", "half-sine"}
_MOST_DISTANCES = 1 << 31
_DISTANCES_PER_BLOCK = 1 << 19
_FEWEST_FRAMES_OF_A_KIND = 4


class _Group(NamedTuple):
    labels: list[int]
    symbols: int
    gain: float
    """Es/N0 over the SNR."""


def ceiling(preset: Preset, frames: int, seed: int) -> dict[str, Any]:
    """Accuracy overall and by SNR, or why it is `unavailable`.

    If the preset has distortions, they are `ignored`, and the result is a yardstick but no bound.
    """
    place, noise = next((i, e) for i, e in enumerate(preset.channel) if isinstance(e, Noise))
    before = preset.channel[:place]
    marks = [i for i, effect in enumerate(before) if isinstance(effect, SnrReference)]
    fades = [e for e in before[marks[-1] + 1 :] if e.effect not in _UNDONE] if marks else []
    if unknown := [effect.effect for effect in fades if not _is_gain(effect)]:
        return {"unavailable": f"{unknown[0]} changes the true SNR in a way that is not modelled"}
    points = constellations(preset.classes, preset)
    groups, ignored = _groups(preset, points, before)
    if not groups:
        return {"unavailable": "no two classes are linear modulations of one fixed waveform"}
    harmless = {*_UNDONE, "snr_reference", "symbol_sampler"}
    ignored += [e.effect for e in before if e.effect not in harmless and not _is_gain(e)]

    rng, kinds = np.random.default_rng(seed), len(preset.classes) * len(preset.snrs)
    sizes = [len(points[preset.classes[label]]) for group in groups for label in group.labels]
    work = sum(sizes) * max(group.symbols for group in groups) * len(sizes) / len(preset.classes)
    rounds = max(round(min(frames, _MOST_DISTANCES / work) / kinds), _FEWEST_FRAMES_OF_A_KIND)
    y, snr = labels(preset, 0, rounds * kinds)
    decibels = noise.slope * snr + rng.uniform(*noise.offset_db, len(y))
    true_snr = np.square(amplitude(decibels)) * _faded(preset, fades, len(y), seed)
    right = np.ones(len(y), bool)
    for group in groups:
        tables = [points[preset.classes[label]] for label in group.labels]
        for sent, label in enumerate(group.labels):
            variances = 1 / (true_snr[y == label] * group.gain)
            right[y == label] = decisions(tables, sent, group.symbols, variances, rng) == sent
    modelled = {label for group in groups for label in group.labels}
    return {
        "accuracy": float(right.mean()),
        "by_snr": {f"{s + 0:g}": float(right[snr == s].mean()) for s in np.unique(snr)},
        "source": "simulated",
        "frames": len(y),
        "is_bound": not ignored,
        "ignored": list(dict.fromkeys(ignored)),
        "granted": [name for label, name in enumerate(preset.classes) if label not in modelled],
    }


def decisions(
    tables: list[Points], sent: int, symbols: int, variances: Doubles, rng: np.random.Generator
) -> np.ndarray:
    """The likeliest of `tables`, for a frame of table `sent` at each of the noise's variances."""
    step = max(1, _DISTANCES_PER_BLOCK // (symbols * max(map(len, tables))))
    chosen = []
    for variance in np.split(variances[:, None], range(step, len(variances), step)):
        noise = rng.standard_normal((len(variance), 2 * symbols)).view(np.complex128)
        received = rng.choice(tables[sent], noise.shape) + np.sqrt(variance / 2) * noise
        likelihoods = [log_density(received, table, variance).sum(axis=1) for table in tables]
        chosen.append(np.argmax(likelihoods, axis=0))
    return np.concatenate(chosen)


def _groups(
    preset: Preset, points: dict[str, Points], before: tuple[Effect, ...]
) -> tuple[list[_Group], list[str]]:
    """The linear classes that share a waveform, and what about those waveforms is left out."""
    sharing: dict[Waveform, list[int]] = {}
    for label, name in enumerate(preset.classes):
        waveform, *others = preset.transmitter(name).waveforms
        low, high = waveform.samples_per_symbol
        if name in points and low == high and not others and not waveform.line_code:
            sharing.setdefault(waveform, []).append(label)
    sampled = any(isinstance(effect, SymbolSampler) for effect in before)
    groups, ignored = [], []
    for waveform, members in sharing.items():
        period = 1 if sampled else waveform.samples_per_symbol[0]
        # Light's noise is real, and all of it falls in the half band that a subcarrier has.
        real = preset.medium == "light" and not any(e.effect == "downconvert" for e in before)
        if len(members) < 2:
            continue
        groups.append(_Group(members, math.ceil(preset.length / period), period / (1 + real)))
        if real and not waveform.subcarrier:
            ignored.append("light's mean")
        if not _free_of_interference(waveform):
            ignored.append("the pulses' overlap")
    return groups, ignored


def _free_of_interference(waveform: Waveform) -> bool:
    if waveform.samples_per_symbol[0] == 1:
        return waveform.pulse == ("rect",) or (waveform.pulse, waveform.timing) == (("rc",), (0, 0))
    return set(waveform.pulse) <= _ORTHOGONAL_PULSES


def _is_gain(effect: Effect) -> bool:
    if isinstance(effect, OneOf):
        return all(map(_is_gain, effect.options))
    if isinstance(effect, Multipath):
        return len(effect.delays) == 1 and effect.doppler == (0, 0)
    return effect.effect in _GAINS


def _faded(preset: Preset, fades: Sequence[Effect], count: int, seed: int) -> Doubles:
    """The power that each frame's fades leave of a steady signal."""
    lengths = lengths_through(fades, 1, preset.sample_rate)
    steady = np.zeros((count, 2, lengths[0]), np.float32)
    steady[:, 0] = 1
    link = Link(preset.medium, preset.sample_rate, np.zeros(count))
    draws = Draws.for_frames(seed, np.arange(count))
    return np.maximum(kernels.power(propagate(fades, steady, lengths, draws, link)), 1e-12)
