"""Running statistics of the last hidden layer, for each class, and their stored form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.floating]

MAX_WIDTH = 256  # A class's covariance grows with the square of this.


@dataclass(frozen=True, eq=False)
class Moments:
    """Of `count` hidden vectors. A sum of two is what all of their vectors would have given."""

    count: int
    mean: Floats
    covariance: Floats

    @classmethod
    def of(cls, hidden: ArrayLike) -> Moments:
        values = np.asarray(hidden, np.float64)
        mean = values.mean(axis=0)
        centred = values - mean
        return cls(len(values), mean, centred.T @ centred / len(values))

    def __add__(self, other: Moments) -> Moments:
        count, apart = self.count + other.count, other.mean - self.mean
        share = other.count / count
        within = (1 - share) * self.covariance + share * other.covariance
        between = share * (1 - share) * np.outer(apart, apart)
        return Moments(count, self.mean + share * apart, within + between)


Statistics = Mapping[str, Moments]
"""By class name. A class with no frames has no entry."""


def pooled(statistics: Statistics, name: str, added: Moments) -> Statistics:
    return {**statistics, name: statistics[name] + added if name in statistics else added}


def to_arrays(statistics: Statistics, precision: DTypeLike = np.float16) -> dict[str, Any]:
    """Correlations are most of the size, and all within +-1, so they alone are made `precision`."""
    covariances = np.array([each.covariance for each in statistics.values()])
    deviations = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
    rows, columns = np.triu_indices(deviations.shape[1], 1)
    spreads = deviations[:, rows] * deviations[:, columns]
    correlations = covariances[:, rows, columns] / np.where(spreads, spreads, 1)
    return {
        "names": np.array(list(statistics)),
        "counts": np.array([each.count for each in statistics.values()], np.int64),
        "means": np.array([each.mean for each in statistics.values()]),
        "deviations": deviations,
        "correlations": correlations.astype(precision),
    }


def from_arrays(arrays: Mapping[str, Any], width: int) -> Statistics:
    """Raises KeyError or ValueError for arrays that `to_arrays` did not make for this width."""
    names, counts = arrays["names"], arrays["counts"]
    if names.dtype.kind != "U" or names.ndim != 1 or not len(names) or width > MAX_WIDTH:
        raise ValueError("they name no classes, or are too wide")
    rows, columns = np.triu_indices(width, 1)
    means, deviations, correlations = (
        checked(arrays[key], (len(names), size))
        for key, size in (("means", width), ("deviations", width), ("correlations", len(rows)))
    )
    if checked(counts, names.shape).min() < 1:
        raise ValueError("a class has no frames")
    covariances = np.ones((len(names), width, width))
    covariances[:, rows, columns] = covariances[:, columns, rows] = correlations
    covariances *= deviations[:, :, None] * deviations[:, None, :]
    return {
        str(name): Moments(int(count), mean, covariance)
        for name, count, mean, covariance in zip(names, counts, means, covariances, strict=True)
    }


def checked(array: NDArray[Any], shape: tuple[int, ...]) -> Floats:
    if array.shape != shape or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise ValueError(f"wanted {shape} finite numbers, and found {array.dtype} {array.shape}")
    return array.astype(np.float64)
