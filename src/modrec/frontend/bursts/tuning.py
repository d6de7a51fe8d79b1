"""Shifts, filters and resamples one burst to what a model expects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from modrec.frontend.bursts.measuring import Measures, measure
from modrec.frontend.bursts.pieces import Piece
from modrec.frontend.bursts.rates import symbol_rate
from modrec.frontend.bursts.spectra import Samples, band_of

NOMINAL_WIDTH = 1.12  # Where no rate is found, this many symbol rates are taken to hold 90%.
_ROLLOFF = 0.35
_PASSBAND = 1.4  # Each way from the centre, in widths.
_CARRIER_SYMBOLS = 256  # A bare carrier has no pace of its own.
_RATE_TOLERANCE = 3e-4  # A model that counts on the rate does not notice this much.
_SMALL_PRIMES = 2**20 * 3**9 * 5**5 * 7**4 * 11**2 * 13**2 * 17 * 19 * 23 * 29 * 31 * 37 * 41 * 43


class Tuned(NamedTuple):
    samples: Samples
    measures: Measures
    symbol_rate: float | None


def tune(samples: Samples, piece: Piece, period: float) -> Tuned:
    """To `period` samples a symbol where the rate shows, and otherwise to a like bandwidth."""
    level = float(np.abs(samples.view(np.float32)).max()) or 1.0
    samples = (samples.view(np.float32) / np.float32(level)).view(np.complex64)
    if piece.baseband:
        samples = samples - samples.mean()
    size = fft.next_fast_len(len(samples))
    spectrum = fft.fft(samples, size)
    found = measure(spectrum, len(samples), piece, (piece.noise or 0) / level / level)
    below = min(found.centre - piece.skirts[0] + piece.room[0], 0.5)
    above = min(piece.skirts[1] - found.centre + piece.room[1], 0.5)

    def filtered(half: float, length: int) -> Samples:
        edges = [max(int(min(side, half) * size), 1) for side in (below, above)]
        return _filtered(spectrum, round(found.centre * size), edges[0], edges[1], length)

    rate = None
    if found.is_symbols:
        tuned, rate = _shaped(spectrum, _quick_length(size * period)), 1.0
    elif found.is_carrier:
        pace = min(_CARRIER_SYMBOLS / size, 1 / period)
        tuned = filtered(_PASSBAND * pace, fft.next_fast_len(int(size * pace * period) + 1))
    else:
        probe = fft.next_fast_len(int(5 * found.reach * size) + 8)
        share = found.reach * size / probe
        if line := symbol_rate(filtered(1.1 * found.reach, probe), share / 20, 2.1 * share):
            rate = line * probe / size
        pace = rate or _likely_rate(found)
        if found.width / 2 < pace < found.reach / 0.45:
            length = _quick_length(size * pace * period)
        else:
            pace = found.reach / NOMINAL_WIDTH
            length = fft.next_fast_len(int(size * pace * period) + 1)
        tuned = filtered(_PASSBAND * max(found.width, pace), length)
    tuned = tuned[: max(len(tuned) * len(samples) // size, 1)]
    return Tuned(_lit(tuned, found.snr_db) if piece.baseband else tuned, found, rate)


def _likely_rate(found: Measures) -> float:
    """A short burst of tight pulses shows no line, but many have whole samples a symbol."""
    period = 0.97 / (found.width * found.bandwidth) ** 0.5
    tight = found.bandwidth < 1.35 * found.width and abs(round(period) / period - 1) < 0.08
    return 1 / round(period) if tight else 0


def _quick_length(wanted: float) -> int:
    """The nearest length that the FFT can factor, if there is one close enough."""
    nearest, slack = max(round(wanted), 4), int(wanted * _RATE_TOLERANCE)
    for offset in sorted(range(-slack, slack + 1), key=abs):
        if _SMALL_PRIMES % (nearest + offset) == 0:
            return nearest + offset
    return nearest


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
