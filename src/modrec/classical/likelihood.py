"""Likelihood ratio tests, and their quasi forms, on a frame's symbols."""

from __future__ import annotations

from functools import partial
from math import comb, factorial
from typing import Literal

import numpy as np
from scipy import fft, interpolate, special

from modrec.classical.densities import log_density
from modrec.classical.hypotheses import (
    NOISE_POWERS,
    HypothesisTest,
    Test,
    moment_noise,
    moment_phase,
    symmetry,
)
from modrec.features.extractor import Complex, Real, histograms
from modrec.features.statistics import moments
from modrec.signals.constellations import Points

PHASES = 256
_RADII, _RADIUS_STEP = 112, 0.025
_LEAST_LOG_DENSITY = -25  # So that one wild symbol cannot overrule all the others.
_SERIES_ORDER = 8
_DISTANCES_PER_BLOCK = 1 << 19


class Likelihood(HypothesisTest):
    """The ALRT averages over the symbols, phase and SNR, and the GLRT maximises over them.

    The HLRT averages over the symbols and maximises over the rest, which the quasi-HLRT takes from
    moments instead. The quasi-ALRT averages the likelihood's series for low SNR.
    """

    kind: Literal["alrt", "glrt", "hlrt", "quasi-alrt", "quasi-hlrt"]

    def test(self, tables: list[Points]) -> Test:
        if self.kind == "quasi-alrt":
            return _series_test(tables)
        if self.kind == "quasi-hlrt":
            return lambda symbols: np.stack([_plugged_in(symbols, each) for each in tables], axis=1)
        grids = [Grid(points, nearest=self.kind == "glrt") for points in tables]
        combine = _log_mean if self.kind == "alrt" else partial(np.max, axis=1)
        # A long frame's likelihood peaks more sharply than the grid of SNRs is spaced.
        steps = np.arange(len(NOISE_POWERS))
        finer = interpolate.CubicSpline(steps, np.eye(len(steps)))(np.arange(0, steps[-1], 1 / 8))

        def scores(symbols: Complex) -> Real:
            counts = polar_harmonics(symbols)
            by_snr = (combine(grid.likelihoods(counts)) for grid in grids)
            return np.stack([combine(each @ finer.T) for each in by_snr], axis=1)

        return scores


class Grid:
    """A constellation's log-density on a polar grid, at every SNR.

    A frame's log-likelihood is its histogram times that table, and a change of phase slides one
    along the other. So one circular correlation gives every phase, whatever the frame's length.
    """

    def __init__(self, points: Points, *, nearest: bool = False) -> None:
        self.turns = symmetry(points)
        angles = 2 * np.pi * (np.arange(PHASES // self.turns) + 0.5) / PHASES
        cells = np.exp(1j * angles)[:, None] * (np.arange(_RADII) + 0.5) * _RADIUS_STEP
        table = [
            log_density(cells, points * np.sqrt(1 - noise), noise, nearest=nearest)
            for noise in NOISE_POWERS
        ]
        floored = np.maximum(np.stack(table, axis=2), _LEAST_LOG_DENSITY).astype(np.float32)
        self.harmonics = fft.rfft(floored, axis=0).conj()

    def likelihoods(self, counts: Complex) -> Real:
        """(N, phases, SNRs), for the phases that the constellation's symmetry leaves distinct."""
        products = counts[:: self.turns] @ self.harmonics
        return fft.irfft(products, PHASES // self.turns, axis=0).transpose(1, 0, 2)


def polar_harmonics(symbols: Complex) -> Complex:
    """(harmonics of the angle, N, radii) of each frame's counts on the polar grid."""
    angle = np.floor(np.angle(symbols) * (PHASES / (2 * np.pi))).astype(np.intp) % PHASES
    radius = np.minimum(abs(symbols) / _RADIUS_STEP, _RADII - 1).astype(np.intp)
    counts = histograms(radius * PHASES + angle, _RADII * PHASES) * symbols.shape[1]
    return np.ascontiguousarray(fft.rfft(counts.reshape(-1, _RADII, PHASES)).transpose(2, 0, 1))


def _log_mean(values: Real) -> Real:
    top = values.max(axis=1)
    return top + np.log(np.exp(np.maximum(values - top[:, None], -60)).mean(axis=1))


def _plugged_in(symbols: Complex, points: Points) -> Real:
    step = max(1, _DISTANCES_PER_BLOCK // (symbols.shape[1] * len(points)))
    if len(symbols) > step:
        blocks = np.split(symbols, range(step, len(symbols), step))
        return np.concatenate([_plugged_in(block, points) for block in blocks])
    upright = symbols * np.exp(-1j * moment_phase(symbols, points))[:, None]
    # Moments cannot tell little noise from none, so less than their estimate is tried as well.
    noise = moment_noise(symbols, points)[:, None] / np.array([1, 4])[:, None, None]
    # Dividing by the signal's amplitude scales the noise, and the density with it.
    density = log_density(upright / np.sqrt(1 - noise), points, noise / (1 - noise))
    return np.maximum(density - np.log(1 - noise), _LEAST_LOG_DENSITY).sum(axis=2).max(axis=0)


def _series_test(tables: list[Points]) -> Test:
    """The likelihood's ratio to that of noise alone, to second order in its Hermite series.

    For M-PSK the phase enters first through the sum of r^M, which is Kim and Polydoros's statistic.
    """
    terms = [(p, q) for p in range(1, _SERIES_ORDER + 1) for q in range(p // 2 + 1)]
    order, starred = np.array(terms).T
    spin = order - 2 * starred
    weights = np.where(spin, 2, 1) / special.factorial(order - starred) / special.factorial(starred)
    amplitudes = np.sqrt(1 - NOISE_POWERS[::2])[:, None, None]
    phases = np.linspace(0, 2 * np.pi, 64, endpoint=False)[:, None]
    shapes = (amplitudes**order * np.exp(1j * phases * spin)).reshape(-1, len(terms))
    expected = [shapes * hermite_means(points[None], terms) for points in tables]

    def scores(symbols: Complex) -> Real:
        seen = hermite_means(symbols, terms) * weights
        fits = ((seen @ mean.conj().T).real - abs(mean) ** 2 @ weights / 2 for mean in expected)
        return np.stack([_log_mean(symbols.shape[1] * fit) for fit in fits], axis=1)

    return scores


def hermite_means(symbols: Complex, terms: list[tuple[int, int]]) -> Complex:
    """(N, terms): the means of Ito's polynomials, which are all zero for unit Gaussian noise."""
    moment = moments(symbols, _SERIES_ORDER)
    columns = [
        sum(
            (-1) ** k * factorial(k) * comb(p - q, k) * comb(q, k) * moment[p - 2 * k, q - k]
            for k in range(q + 1)
        )
        for p, q in terms
    ]
    return np.array(columns).T
