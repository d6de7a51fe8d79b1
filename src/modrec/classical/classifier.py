"""What a classifier is. Fitting may use scikit-learn; deciding needs only NumPy and SciPy."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from modrec.features.extractor import Real
from modrec.settings import Settings

Arrays = dict[str, NDArray[Any]]
Scorer = Callable[[Real], Real]


@dataclass(frozen=True, kw_only=True)
class Examples:
    """Features, in random order, and their labels."""

    x: Real
    y: NDArray[np.int64]
    snr: Real | None
    classes: tuple[str, ...]
    constellations: dict[str, NDArray[np.complex128]] = field(default_factory=dict)
    """The points of those classes that are known to be linear modulations."""

    def first(self, count: int) -> Examples:
        snr = None if self.snr is None else self.snr[:count]
        return replace(self, x=self.x[:count], y=self.y[:count], snr=snr)

    def accuracy(self, scorer: Scorer) -> float:
        return float(np.mean(in_blocks(scorer, self.x).argmax(axis=1) == self.y))


class Classifier(Settings):
    takes: ClassVar[str] = "vectors"
    """Or `symbols`, or `images`."""

    @abstractmethod
    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays: ...

    @abstractmethod
    def scorer(self, arrays: Arrays) -> Scorer:
        """Features to (N, classes): log-probabilities, but for a scale and an offset."""

    def frames_used(self, offered: int) -> int:
        return offered

    def notes(self, train: Examples) -> list[str]:
        """What a reader of its results should know."""
        return []

    def best(self, candidates: list[Arrays], validation: Examples) -> Arrays:
        return max(candidates, key=lambda arrays: validation.accuracy(self.scorer(arrays)))


def in_blocks(stage: Scorer, x: Real, size: int = 256) -> Real:
    return np.concatenate([stage(x[start : start + size]) for start in range(0, len(x), size)])


def squared_distances(x: Real, points: Real) -> Real:
    distances = x @ (-2 * points.T)
    distances += np.einsum("ij,ij->i", points, points)
    distances += np.einsum("ij,ij->i", x, x)[:, None]
    return np.maximum(distances, 0, out=distances)


def log_shares(counts: Real, prior: float = 0.1) -> Real:
    """Of each row, with no class ruled out."""
    counts = counts + prior / counts.shape[-1]
    return np.log(counts / counts.sum(axis=-1, keepdims=True))


def seed_from(rng: np.random.Generator) -> int:
    """For scikit-learn, which does not take a Generator."""
    return int(rng.integers(1 << 32))
