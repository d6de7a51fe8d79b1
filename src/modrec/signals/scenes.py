"""Scenes: several of a preset's signals in one frame, each with its box in time and frequency."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from modrec.errors import InputError
from modrec.signals.compiled import Doubles, Floats, kernels
from modrec.signals.presets import Preset
from modrec.signals.synthesis import synthesise_at

ABSENT = -1
_SHORTEST = 0.25  # Of the frame.
_NARROWEST = 1 / 16  # Of the band: a box around a bare carrier still needs a width.
_OUTSIDE = 0.005  # The share of a signal's energy beyond each side of its box.
_EMPTY = 0.08  # The share of scenes that are only noise.
_TRIES = 6
_NOISELESS = 150


class Scenes(NamedTuple):
    x: Floats
    """(N, 2, L), with noise of unit power."""
    boxes: Floats
    """(N, signals, 5): start and stop as shares of the frame, low and high as shares of the band
    from -1/2 to 1/2 cycles a sample, and the class, or `ABSENT`."""
    snr: Floats
    """(N, signals): each signal's power while it is on, over the noise in the whole band."""


def make_scenes(preset: Preset, rng: np.random.Generator, count: int, most_signals: int) -> Scenes:
    """Up to `most_signals` signals a scene, each with its own class and SNR. No boxes overlap."""
    if preset.medium != "radio":
        raise InputError(f"preset {preset.name} is of light, and scenes need a radio preset")
    length, shape = preset.length, (count, most_signals)
    quiet, seed = preset.changed(snrs=[_NOISELESS]), int(rng.integers(1 << 62))
    snr = rng.choice(np.array(preset.snrs, np.float32), shape)
    x = rng.standard_normal((count, 2, length), np.float32) * np.float32(np.sqrt(0.5))
    boxes, wanted = np.full((*shape, 5), ABSENT, np.float32), rng.integers(most_signals, size=count)
    wanted[rng.random(count) < _EMPTY] = -1
    for slot in range(wanted.max() + 1):
        rows = np.flatnonzero(wanted >= slot)
        signal, labels, _ = synthesise_at(quiet, seed, rng.integers(1 << 40, size=len(rows)))
        signal *= _gates(rng, len(rows), length)[:, None]
        envelope = np.square(signal).sum(axis=1)
        spectrum = np.square(abs(fft.fftshift(fft.fft(signal[:, 0] + 1j * signal[:, 1]), axes=1)))
        times, band = _extent(envelope), _extent(spectrum)
        width = np.maximum(band[:, 1] - band[:, 0], _NARROWEST)
        low, free = _free_bands(rng, times, width, boxes[rows, :slot])
        power = envelope.mean(axis=1) / (times[:, 1] - times[:, 0])
        free &= power > 1e-6  # A radar pulse may miss its gate.
        kernels.mix(signal, np.zeros(len(rows)), low + width / 2 - band.mean(axis=1))
        rows = rows[free]
        gain = np.sqrt(10 ** (snr[rows, slot] / 10) / power[free]).astype(np.float32)
        x[rows] += signal[free] * gain[:, None, None]
        boxes[rows, slot] = np.column_stack([times, low, low + width, labels])[free]
    return Scenes(x, boxes, snr)


def _gates(rng: np.random.Generator, count: int, length: int) -> NDArray[np.bool_]:
    """Signals may begin before the frame and end after it, as in a capture cut into frames."""
    duration = rng.uniform(_SHORTEST, 1.5, (count, 1))
    start = _SHORTEST - duration + rng.random((count, 1)) * (1 + duration - 2 * _SHORTEST)
    time = np.arange(length) / length
    return (start <= time) & (time < start + duration)


def _extent(energy: Floats) -> Doubles:
    """(N, 2): the shares of the axis between which nearly all the energy lies."""
    total = energy.cumsum(axis=1)
    first, last = (
        (total < share * total[:, -1:]).sum(axis=1) for share in (_OUTSIDE, 1 - _OUTSIDE)
    )
    return np.column_stack([first, last + 1]) / energy.shape[1]


def _free_bands(
    rng: np.random.Generator, times: Doubles, width: Doubles, taken: Floats
) -> tuple[Doubles, NDArray[np.bool_]]:
    """A low edge for each signal, and whether its box is then clear of those in its scene."""
    lows = rng.random((_TRIES, len(width), 1)) * (1 - width[:, None])
    start, stop, low, high, label = taken.transpose(2, 0, 1)
    together = (times[:, :1] < stop) & (start < times[:, 1:]) & (label != ABSENT)
    clear = ~(together & (lows < high) & (low < lows + width[:, None])).any(axis=2)
    return lows[clear.argmax(axis=0), np.arange(len(width)), 0], clear.any(axis=0)
