"""Measures one burst, then shifts, filters and resamples it to what a model expects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from modrec.frontend.bursts.pieces import Piece
from modrec.frontend.bursts.rates import symbol_rate
from modrec.frontend.bursts.spectra import Samples, band_of, occupied, power, wrapped

NOMINAL_WIDTH = 1.12  # Where no rate is found, this many symbol rates are taken to hold 90%.
_FULL_BAND = 0.8  # A signal this wide can only be symbols, one a sample.
_GROUPS = 192
_ROLLOFF = 0.35
_PASSBAND = 1.4  # Each way from the centre, in widths.
_FEWEST_SYMBOLS = 6


@dataclass(frozen=True, kw_only=True)
class Tuned:
    samples: Samples
    """Empty for a bare carrier, which has no width to go by."""
    centre: float
    bandwidth: float
    symbol_rate: float | None
    snr_db: float | None
    """Of the modulation: an unmodulated carrier beside it is counted in `total_snr_db` alone."""
    total_snr_db: float | None


def tune(samples: Samples, piece: Piece, period: float) -> Tuned:
    """To `period` samples a symbol."""
    level = float(np.abs(samples.view(np.float32)).max()) or 1.0
    samples = (samples.view(np.float32) / np.float32(level)).view(np.complex64)
    if piece.baseband:
        samples = samples - samples.mean()
    size = fft.next_fast_len(len(samples))
    spectrum = fft.fft(samples, size)
    noise = (piece.noise or 0) / level / level * len(samples)  # In one bin.

    first = int(piece.skirts[0] * size)
    count = min(max(int((piece.skirts[1] - piece.skirts[0]) * size), 4), size)
    group = max(count // _GROUPS, 1)
    density = power(band_of(spectrum, first, count // group * group)).reshape(-1, group).sum(axis=1)
    density -= noise * group
    total = float(density.sum())
    density = _without_carrier(density)
    (low, high), wide, widest = (
        (first - 0.5 + group * np.array(occupied(density, share))) / size
        for share in (0.9, 0.97, 0.99)
    )
    centre, width = 0.0 if piece.baseband else float(low + high) / 2, float(high - low)
    # Pulses with long pauses have most of their power near the carrier, but not their edges.
    reach = min(max(width, float(np.ptp(wide)) / 1.5), 4 * width)
    bandwidth = max(min(float(np.ptp(widest)), 2 * reach), 1 / len(samples))
    symbols = width > _FULL_BAND and piece.skirts[1] - piece.skirts[0] > 0.95
    centre, bandwidth = (0.0, 1.0) if symbols else (centre, bandwidth)
    in_band = noise * size * bandwidth
    found = {
        "centre": wrapped(centre),
        "bandwidth": bandwidth,
        "snr_db": _decibels(float(density.sum()), in_band),
        "total_snr_db": _decibels(total, in_band),
    }
    if reach * len(samples) < _FEWEST_SYMBOLS or density.sum() < total / 200:
        return Tuned(samples=samples[:0], symbol_rate=None, **found)  # type: ignore[arg-type]

    if symbols:
        rate: float | None = 1.0
        tuned = _shaped(spectrum, round(size * period))
    else:
        middle = round(centre * size)
        below = min(centre - piece.skirts[0] + piece.room[0], 0.5)
        above = min(piece.skirts[1] - centre + piece.room[1], 0.5)

        def filtered(half: float, length: int) -> Samples:
            edges = (max(int(min(side, half) * size), 1) for side in (below, above))
            return _filtered(spectrum, middle, *edges, length)

        probe = fft.next_fast_len(int(5 * reach * size) + 8)
        share = reach * size / probe
        rate = symbol_rate(filtered(1.1 * reach, probe), share / 20, 2.1 * share)
        rate = rate and rate * probe / size
        pace = rate if rate and width / 2 < rate < reach / 0.45 else reach / NOMINAL_WIDTH
        length = max(round(size * pace * period), 8)
        tuned = filtered(
            _PASSBAND * max(width, pace), length if pace == rate else fft.next_fast_len(length)
        )
    tuned = tuned[: len(tuned) * len(samples) // size]
    return Tuned(
        samples=_lit(tuned, found["total_snr_db"]) if piece.baseband else tuned,
        symbol_rate=rate,
        **found,
    )  # type: ignore[arg-type]


def _without_carrier(density: NDArray[np.float32]) -> NDArray[np.float32]:
    """A carrier says nothing of how wide its modulation is."""
    peak = int(density.argmax())
    line = slice(max(peak - 1, 0), peak + 2)
    beside = np.concatenate([density[max(peak - 3, 0) : line.start], density[line.stop : peak + 4]])
    if not len(beside) or density[line].sum() < 0.3 * density.sum():
        return density
    cut = density.copy()
    cut[line] = np.minimum(cut[line], max(beside.mean(), 0))
    return cut


def _filtered(spectrum: Samples, middle: int, below: int, above: int, length: int) -> Samples:
    """The bins about `middle`, with gentle edges, as `length` samples."""
    below, above = min(below, length // 2), min(above, (length - 1) // 2)
    out = np.zeros(length, np.complex64)
    out[:above] = band_of(spectrum, middle, above) * _taper(above)
    out[length - below :] = band_of(spectrum, middle - below, below) * _taper(below)[::-1]
    return fft.ifft(out, overwrite_x=True)


def _taper(count: int) -> NDArray[np.float32]:
    return np.minimum(np.arange(count, 0, -1, dtype=np.float32) * (6 / count), 1)


def _shaped(spectrum: Samples, length: int) -> Samples:
    """Symbols as a transmitter would send them, in root-raised-cosine pulses."""
    reach = min(int(len(spectrum) * (1 + _ROLLOFF) / 2), (length - 1) // 2)
    bins = np.arange(-reach, reach + 1)
    fall = np.clip((np.abs(bins) / len(spectrum) - (1 - _ROLLOFF) / 2) / _ROLLOFF, 0, 1)
    out = np.zeros(length, np.complex64)
    out[bins] = spectrum[bins % len(spectrum)] * np.cos(np.pi / 2 * fall)
    return fft.ifft(out, overwrite_x=True)


def _lit(samples: Samples, snr_db: float | None) -> Samples:
    """Light is never negative, so its lowest level is put at zero, whatever coupling took it."""
    lowest, low = np.quantile(samples.real, (0.02, 0.25))
    noise = samples.real.std() * 10 ** (-(snr_db or 20) / 20)
    return (samples.real - min(lowest + 2 * noise, low)).astype(np.complex64)


def _decibels(signal: float, noise: float) -> float | None:
    return float(10 * np.log10(max(signal / noise, 1e-3))) if noise else None
