"""Features from clustering a frame's symbols in the I/Q plane."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modrec.errors import InputError
from modrec.features.extractor import Complex, Extractor, Real, power
from modrec.features.images.diagrams import count_points
from modrec.features.options import one_of, suggestion, within
from modrec.frontend.classes import canonical
from modrec.signals.constellations import CONSTELLATIONS

_GRID, _REACH = 64, 1.8
_DISTANCES_PER_BLOCK = 1 << 19


@dataclass(frozen=True, kw_only=True)
class GaussianClusters(Extractor):
    """Symbols go to the nearest point of each of `templates`, and each cluster is a Gaussian.

    For each template: the log variance of the symbols about their points; the mean peak density
    of the densest three quarters of the clusters; how unevenly the clusters are filled (the
    divergence from uniform); and the mixture's mean log-likelihood. `rounds` of k-means let the
    points follow a distorted constellation.
    """

    on: str = one_of("symbols", "samples")
    templates: tuple[str, ...] = ("BPSK", "QPSK", "8PSK", "16QAM", "32QAM", "64QAM")
    rounds: int = within(0, 0, 50)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.templates, tuple) and 1 <= len(self.templates) <= 32):
            raise InputError('templates must list 1 to 32 classes, as in ["QPSK", "16QAM"]')
        for name in self.templates:
            if canonical(str(name)) not in CONSTELLATIONS:
                remedy = suggestion(name, list(CONSTELLATIONS))
                raise InputError(f"there is no constellation {name!r:.40}; {remedy}")

    def __call__(self, frames: Complex) -> Real:
        columns = []
        for name in self.templates:
            points = CONSTELLATIONS[canonical(name)].astype(np.complex64)
            step = max(1, _DISTANCES_PER_BLOCK // (frames.shape[1] * len(points)))
            blocks = np.split(frames, range(step, len(frames), step))
            columns.append(np.concatenate([self._fit(block, points) for block in blocks]))
        return np.hstack(columns)

    def _fit(self, symbols: Complex, points: Complex) -> Real:
        count, size = symbols.shape[1], len(points)
        centres = np.tile(points, (len(symbols), 1))
        for _ in range(self.rounds + 1):
            distances = _squared_distances(symbols, centres)
            nearest = distances.argmin(axis=2)
            members = _sums(nearest, size, None)
            totals = _sums(nearest, size, symbols.real) + 1j * _sums(nearest, size, symbols.imag)
            centres = ((totals + points) / (members + 1)).astype(np.complex64)
        least = np.take_along_axis(distances, nearest[:, :, None], axis=2)
        variance = least.mean(axis=1) + np.float32(1e-4)
        own = (_sums(nearest, size, least[:, :, 0]) + variance) / (members + 1)
        peaks = np.sort(members / count / (np.pi * own), axis=1)[:, size // 4 :]
        unevenness = (members / count * np.log(np.maximum(members, 1) * size / count)).sum(axis=1)
        distances -= least
        distances *= -1 / variance[:, :, None]
        mixture = np.log(np.exp(np.maximum(distances, -60, out=distances)).mean(axis=2))
        likelihood = (mixture - least[:, :, 0] / variance - np.log(np.pi * variance)).mean(axis=1)
        return np.column_stack(
            [np.log(variance), np.log(peaks.mean(axis=1)), unevenness, likelihood]
        )


@dataclass(frozen=True, kw_only=True)
class SubtractiveClusters(Extractor):
    """Chiu's subtractive clustering, at radii of 0.8, 0.8 / 1.5 and so on times the RMS.

    For each radius: log2 of the number of centres, the mean of their densities over the first's,
    and their mean magnitude.
    """

    on: str = one_of("symbols", "samples")
    radii: int = within(5, 1, 6)
    least_density: float = within(0.3, 0.05, 1)

    def __call__(self, frames: Complex) -> Real:
        counts = count_points(frames, _GRID, _REACH)
        return np.hstack([self._centres(counts, 0.8 / 1.5**step) for step in range(self.radii)])

    def _centres(self, counts: Real, radius: float) -> Real:
        axis = ((np.arange(_GRID) + 0.5) * (2 / _GRID) - 1) * _REACH
        exponents = np.maximum(-4 * np.square((axis[:, None] - axis) / radius), -20)
        near, wider = (np.exp(exponents / widening).astype(np.float32) for widening in (1, 1.25**2))
        density = near @ counts @ near
        density /= density.max(axis=(1, 2), keepdims=True) + 1e-9
        active, sums = np.arange(len(counts)), np.zeros((len(counts), 3))
        while len(active):
            flat = density.reshape(len(active), -1)
            place = flat.argmax(axis=1)
            height, (row, column) = flat[np.arange(len(active)), place], np.divmod(place, _GRID)
            going = height >= self.least_density
            found = np.column_stack([going, height, np.hypot(axis[row], axis[column])])
            sums[active[going]] += found[going]
            density -= (height[:, None] * wider[row])[:, :, None] * wider[column][:, None]
            if not going.all():
                active, density = active[going], density[going]
        number = np.maximum(sums[:, :1], 1)
        return np.hstack([np.log2(number), sums[:, 1:] / number])


def _squared_distances(symbols: Complex, centres: Complex) -> Real:
    rows = np.stack([symbols.real, symbols.imag, power(symbols), np.ones_like(symbols.real)], 2)
    others = (-2 * centres.real, -2 * centres.imag, np.ones_like(centres.real), power(centres))
    return rows @ np.stack(others, axis=1)


def _sums(nearest: NDArray[np.intp], size: int, values: Real | None) -> np.ndarray:
    places = (nearest + size * np.arange(len(nearest))[:, None]).ravel()
    weights = None if values is None else values.ravel()
    return np.bincount(places, weights, size * len(nearest)).reshape(len(nearest), size)
