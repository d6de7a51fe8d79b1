"""A burst's centre, width and SNR, from the spectrum of its own samples."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from modrec.frontend.bursts.pieces import Piece
from modrec.frontend.bursts.spectra import Powers, Samples, band_of, occupied, power

_GROUPS = 192
_FULL_BAND = 0.8  # A signal this wide can only be symbols, one a sample.
_FEWEST_CYCLES = 6  # Width times length. With less, the width is only that of the length.


@dataclass(frozen=True, kw_only=True)
class Measures:
    """Frequencies are in cycles a sample."""

    centre: float
    width: float
    """What holds 90% of the power, less any carrier's."""
    reach: float
    """`width`, or more for pulses, whose edges lie further out than their power."""
    bandwidth: float
    """What holds 99%, or at most three times `width`."""
    snr_db: float | None
    is_symbols: bool
    is_carrier: bool
    is_lines: bool
    """It is no more than two bare tones."""


def measure(spectrum: Samples, length: int, piece: Piece, noise: float) -> Measures:
    """`spectrum` is the FFT of `length` samples, and `noise` their noise's power."""
    size, (low, high) = len(spectrum), piece.skirts
    first, count = int(low * size), min(max(int((high - low) * size), 4), size)
    group = max(count // _GROUPS, 1)
    whole = power(band_of(spectrum, first, count // group * group)).reshape(-1, group).sum(axis=1)
    whole -= noise * length * group
    less_one = _without_line(whole)
    total, rest, last = (float(part.sum()) for part in (whole, less_one, _without_line(less_one)))
    # A carrier says nothing of how wide its modulation is. Two tones do.
    density = less_one if total - rest > max(0.3 * total, 3 * (rest - last)) else whole
    core, wide, widest = (
        (first - 0.5 + group * np.array(occupied(density, share))) / size
        for share in (0.9, 0.97, 0.99)
    )
    width = float(np.ptp(core))
    # Echoes tilt a spectrum, but do not move its edges, if it has sharp ones.
    edges = next(band for band in (widest, wide, core) if np.ptp(band) <= 1.5 * width)
    centre = 0.0 if piece.baseband else float(edges.mean())
    reach = min(max(width, float(np.ptp(wide)) / 1.5), 1.3 * width)
    bandwidth = min(float(np.ptp(widest)), 3 * width)
    is_carrier = reach * length < _FEWEST_CYCLES or float(density.sum()) < total / 200
    is_symbols = width > _FULL_BAND and high - low > 0.95
    if is_symbols:
        centre, bandwidth = 0.0, 1.0
    elif is_carrier:
        centre = (first + group * (int(whole.argmax()) + 0.5) - 0.5) / size
        width = reach = bandwidth = group / size
    snr = max(total / (noise * length * size * bandwidth), 1e-3) if noise else None
    return Measures(
        centre=centre,
        width=width,
        reach=reach,
        bandwidth=bandwidth,
        snr_db=None if snr is None else float(10 * np.log10(snr)),
        is_symbols=is_symbols,
        is_carrier=is_carrier and not is_symbols,
        is_lines=last < total / 200 + 4 * noise * length * count**0.5,
    )


def _without_line(density: Powers) -> Powers:
    """With the highest line cut to the level beside it."""
    peak = int(density.argmax())
    line = slice(max(peak - 1, 0), peak + 2)
    beside = np.concatenate([density[max(peak - 3, 0) : line.start], density[line.stop : peak + 4]])
    cut = density.copy()
    cut[line] = np.minimum(cut[line], max(beside.mean(), 0) if len(beside) else np.inf)
    return cut
