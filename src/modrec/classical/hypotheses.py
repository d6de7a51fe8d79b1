"""What the likelihood and distribution tests share: a constellation for each class.

A frame of unit power is taken to be a s exp(j phase) + noise, where a^2 + the noise's power = 1.
So its SNR and phase are all that is unknown, besides its symbols.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from modrec.classical.classifier import Arrays, Classifier, Examples, Scorer
from modrec.errors import InputError
from modrec.features.extractor import TINY, Complex, Real, power
from modrec.signals.constellations import Points, unit_power

Test = Callable[[Complex], Real]

MAX_POINTS = 1 << 14  # In all classes together.
NOISE_POWERS = 1 / (1 + 10 ** (np.arange(-6, 33) / 10))  # Es/N0 of -6 to 32 dB.
_RINGS, _SECTORS = 6, 16


class HypothesisTest(Classifier):
    takes: ClassVar[str] = "symbols"

    constellations: Literal["known", "learned"] = "known"
    """A class with no known constellation, such as FSK, always has one learned from its frames."""

    @abstractmethod
    def test(self, tables: list[Points]) -> Test:
        """Symbols (N, K) to scores (N, classes)."""

    def frames_used(self, offered: int) -> int:
        return min(offered, 4000)  # They only settle the receiver and any learned points.

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        learned = self._learned(train)
        tables = [
            _typical_points(train, label) if name in learned else train.constellations[name]
            for label, name in enumerate(train.classes)
        ]
        return {"points": np.concatenate(tables), "sizes": np.array(list(map(len, tables)))}

    def scorer(self, arrays: Arrays) -> Scorer:
        if len(arrays["points"]) > MAX_POINTS:
            raise InputError(f"the constellations have over {MAX_POINTS} points; use fewer classes")
        test = self.test(np.split(arrays["points"], np.cumsum(arrays["sizes"])[:-1]))
        return lambda x: test(x[:, 0] + 1j * x[:, 1])

    def notes(self, train: Examples) -> list[str]:
        names = ", ".join(self._learned(train))
        return [f"It has no model of {names}, and learned points for them."] * bool(names)

    def _learned(self, train: Examples) -> list[str]:
        known = train.constellations if self.constellations == "known" else {}
        return [name for name in train.classes if name not in known]


def symmetry(points: Points) -> int:
    """The number of turns, a power of two up to 64, that leave the points as they are."""
    order = 1
    while order < 64:
        turned = points * np.exp(1j * np.pi / order)
        if abs(turned[:, None] - points).min(axis=1).max() > 1e-4:
            break
        order *= 2
    return order


def moment_phase(symbols: Complex, points: Points) -> Real:
    """The carrier's phase, from the lowest power that does not average to zero."""
    order = symmetry(points)
    order *= 2 if abs(np.mean(points**order)) < 0.05 else 1
    raised = symbols.astype(np.complex128) ** order
    return np.angle(raised.sum(axis=1) * np.mean(points**order).conj()) / order


def moment_noise(symbols: Complex, points: Points) -> Real:
    """The noise's power, by M2M4; or from the mean, where the kurtosis is too near noise's."""
    excess = 2 - np.mean(power(points) ** 2)
    if abs(excess) < 0.3 < abs(points.mean()):
        signal = power(symbols.mean(axis=1)) / abs(points.mean()) ** 2
    else:
        signal = np.sqrt(
            np.maximum((2 - np.mean(power(symbols) ** 2, axis=1)) / (excess + TINY), 0)
        )
    # The estimate's own scatter, which must not be taken for a clean signal.
    scatter = 2 * np.std(power(points)) / symbols.shape[1] ** 0.5
    return np.clip(np.hypot(np.maximum(1 - signal, 0), scatter), *NOISE_POWERS[[-1, 0]])


def _typical_points(train: Examples, label: int) -> Points:
    """One point for each cell of a polar grid that the clearest frames fill evenly."""
    own = train.y == label
    if train.snr is not None:
        own &= train.snr >= np.quantile(train.snr[own], 0.8)
    symbols = (train.x[own, 0] + 1j * train.x[own, 1]).ravel()
    symbols = np.resize(symbols, max(len(symbols), _RINGS * _SECTORS))
    points = []
    for place, ring in enumerate(np.array_split(symbols[np.argsort(abs(symbols))], _RINGS)):
        around = ring[np.argsort(np.angle(ring))]
        shares = (np.arange(_SECTORS) + (place + 0.5) / _RINGS) / _SECTORS
        angles = np.angle(around[(shares * len(ring)).astype(np.intp)])
        points.append(np.sqrt(power(ring).mean() + TINY) * np.exp(1j * angles))
    return unit_power(np.concatenate(points))
