"""The Kolmogorov-Smirnov test: the class whose distribution is nearest to the frame's."""

from __future__ import annotations

from typing import Literal

import numpy as np
from scipy import spatial, special

from modrec.classical.hypotheses import NOISE_POWERS, HypothesisTest, Test, moment_phase
from modrec.features.extractor import Complex, Real, histograms
from modrec.signals.constellations import Points

_STEP, _REACH = 1 / 64, 3
EDGES = np.arange(-_REACH + _STEP, _REACH, _STEP)  # Where the distributions are compared.
_TURNS = np.exp(1j * np.pi / 4 * np.arange(4))


class KolmogorovSmirnov(HypothesisTest):
    """A class's distance is the least over the SNRs, and the score is its negative.

    `magnitude` needs no phase, and so cannot tell one PSK from another. `quadrature` adds the
    distances of I and of Q, once the moments have given the phase, and those of the diagonals:
    I and Q alone would take BPSK at 45 degrees for QPSK.
    """

    kind: Literal["kolmogorov-smirnov"]
    statistic: Literal["both", "quadrature", "magnitude"] = "both"

    def test(self, tables: list[Points]) -> Test:
        rings = [magnitude_cdfs(points) for points in tables]
        axes = [[axis_cdfs((points * turn).real) for turn in _TURNS] for points in tables]

        def scores(symbols: Complex) -> Real:
            total = np.zeros((len(tables), len(symbols), len(NOISE_POWERS)), np.float32)
            for label, points in enumerate(tables):
                if self.statistic != "quadrature":
                    total[label] += distances(abs(symbols), rings[label])
                if self.statistic != "magnitude":
                    upright = symbols * np.exp(-1j * moment_phase(symbols, points))[:, None]
                    for turn, cdfs in zip(_TURNS, axes[label], strict=True):
                        total[label] += distances((upright * turn).real, cdfs)
            return -total.min(axis=2).T

        return scores


def distances(values: Real, cdfs: Real) -> Real:
    """(N, SNRs): the greatest gap between each row's empirical distribution and each of `cdfs`."""
    shares = histograms(np.floor((values + _REACH) / _STEP).astype(np.intp), len(EDGES) + 1)
    return spatial.distance.cdist(shares.cumsum(axis=1)[:, :-1], cdfs, "chebyshev")


def axis_cdfs(levels: Real) -> Real:
    levels, counts = np.unique(levels.round(6), return_counts=True)
    noise = NOISE_POWERS[:, None, None]
    scaled = (EDGES[:, None] - np.sqrt(1 - noise) * levels) / np.sqrt(noise / 2)
    return special.ndtr(scaled) @ counts / counts.sum()


def magnitude_cdfs(points: Points) -> Real:
    """Of a mixture of Rice distributions."""
    radii, counts = np.unique(abs(points).round(6), return_counts=True)
    noise = NOISE_POWERS[:, None, None]
    squares = np.maximum(EDGES, 0)[:, None] ** 2
    return (
        special.chndtr(2 * squares / noise, 2, 2 * (1 - noise) * radii**2 / noise)
        @ counts
        / counts.sum()
    )
