"""Signals of no named class. A model that has seen them learns to say when it does not know."""

from __future__ import annotations

import numpy as np

from modrec.signals.compiled import Floats, kernels
from modrec.signals.draws import Draws
from modrec.signals.modulations.digital import fsk, integers
from modrec.signals.pulses import PulseTrain
from modrec.signals.waveform import Waveform

_MOST_POINTS = 10


def _scattered(waveform: Waveform, draws: Draws, length: int) -> Floats:
    """Three to ten points, anywhere about zero or anywhere on a circle."""
    train = PulseTrain.of(waveform, draws, length)
    points = draws.normal(_MOST_POINTS)
    points /= np.hypot(points[:, :1], points[:, 1:]) ** (draws.index(3) == 0)[:, None, None]
    order = 3 + draws.index(_MOST_POINTS - 2)[:, None]
    chosen = integers(draws, range(2520), train.count).astype(np.int64) % order
    symbols = np.take_along_axis(points, chosen[:, None], axis=2)
    symbols -= symbols.mean(axis=2, keepdims=True) * draws.index(2)[:, None, None]
    return train.shape(symbols)


def _symmetric(waveform: Waveform, draws: Draws, length: int) -> Floats:
    """Two or three points, each repeated at two to six even turns, as a designer might."""
    train = PulseTrain.of(waveform, draws, length)
    seeds = draws.normal(3)
    seeds[:, 1] *= draws.index(3)[:, None] > 0  # Or they lie on one ray.
    chosen = integers(draws, range(6), train.count).astype(np.int64) % (2 + draws.index(2)[:, None])
    symbols = np.take_along_axis(seeds, chosen[:, None], axis=2)
    folds = (2 + draws.index(5)[:, None]).astype(np.float32)
    kernels.rotate(symbols, integers(draws, range(60), train.count) % folds / folds)
    return train.shape(symbols)


def _swept(waveform: Waveform, draws: Draws, length: int) -> Floats:
    """Keyed symbols on a carrier that wanders."""
    x = _scattered(waveform, draws.fork(), length)
    cycles = np.arange(length) / draws.within((40, 400))[:, None] + draws.uniform()[:, None]
    frequency = (np.abs(cycles % 1 - draws.uniform()[:, None]) - 0.3) * 0.15
    kernels.rotate(x, np.cumsum(frequency, axis=1, dtype=np.float32))
    return x


def _collided(waveform: Waveform, draws: Draws, length: int) -> Floats:
    """Two transmitters on one channel."""
    other = fsk(waveform, draws.fork(), length)
    kernels.mix(other, draws.uniform(), draws.within((-0.05, 0.05)))
    x = _scattered(waveform, draws.fork(), length)
    return x + other * draws.within((0.7, 2)).astype(np.float32)[:, None, None]


def irregular(waveform: Waveform, draws: Draws, length: int) -> Floats:
    kinds = (*[_scattered] * 2, *[_symmetric] * 4, _swept, _collided)
    chosen = draws.index(len(kinds))
    x = np.empty((len(draws), 2, length), np.float32)
    for number, kind in enumerate(kinds):
        own = draws.fork(chosen == number)
        if len(own):
            x[chosen == number] = kind(waveform, own, length)
    return x / np.sqrt(kernels.power(x)).astype(np.float32)[:, None, None]
