"""Narrow signals that last a whole block. Most are the receiver's own spurs, and are left out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import fft

from modrec.frontend.bursts.floor import Floor
from modrec.frontend.bursts.pieces import Piece, core_of, edges_of
from modrec.frontend.bursts.spectra import BINS, CELL, Powers, Samples, band_of, power

_LEAST_LINE = 10  # Times the noise.
_LEAST_CARRIER = 100
_LINE_REACH = 4  # Bins.
_SIDEBAND_REACH = 110
_CELLS_EXAMINED = 16


def steady_pieces(block: Samples, floor: Floor) -> Iterator[Piece]:
    left = np.where(floor.lines > _LEAST_LINE * floor.noise, floor.lines, 0)
    if not left.any() or floor.clipped.any():
        return
    samples = block[: _CELLS_EXAMINED * CELL]
    window = np.hanning(len(samples)).astype(np.float32)
    spectrum = fft.fft(samples * (window / np.linalg.norm(window)))
    while left.any():
        peak = int(left.argmax())
        low, high = _sidebands(left, peak, floor.noise[peak])
        bins = np.arange(low - _LINE_REACH, high + _LINE_REACH + 1)
        left[bins % BINS] = 0
        if low < high or _is_modulated(spectrum, peak, floor.noise[peak]):
            yield Piece(
                start=0,
                stop=len(block),
                skirts=edges_of(bins),
                core=core_of(floor.lines, bins),
                power=float(floor.lines[bins % BINS].sum()) / BINS,
                noise=float(floor.noise[peak]),
                steady=True,
            )


def _is_modulated(spectrum: Samples, peak: int, noise: float) -> bool:
    """Whether a closer look shows more than a line or two."""
    fine = len(spectrum) / BINS
    near = power(band_of(spectrum, int((peak - _LINE_REACH) * fine), int(2 * _LINE_REACH * fine)))
    total = near.sum()
    for _ in range(1 + (fine > 8)):
        top = int(near.argmax())
        near[max(top - 3, 0) : top + 4] = 0
    return bool(near.sum() > 2.5 * noise * len(near) + total / 300)


def _sidebands(lines: Powers, peak: int, noise: float) -> tuple[int, int]:
    """The outermost of the strong lines that mirror one another with `peak`, or else `peak`."""
    bins = np.arange(peak - _SIDEBAND_REACH, peak + _SIDEBAND_REACH + 1)
    levels = lines[bins % BINS]
    heights = np.sqrt(levels / lines[peak])
    mirrored = np.convolve(heights, heights)
    twice_centre = int(mirrored.argmax())
    paired = np.flatnonzero(heights * np.roll(heights[::-1], twice_centre + 1 - len(bins)) > 1e-3)
    if lines[peak] < _LEAST_CARRIER * noise or mirrored[twice_centre] < 0.985 * heights @ heights:
        return peak, peak
    return int(bins[paired[0]]), int(bins[paired[-1]])
