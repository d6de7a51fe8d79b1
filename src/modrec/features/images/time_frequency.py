"""A frame's power against frequency and time. Rows run from the lowest frequency to the highest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from modrec.features.extractor import Complex, Extractor, Real, power, require_length, unit_power
from modrec.features.options import within

MORLET_RADIANS = 6.0  # The wavelet's turning in one deviation of its Gaussian.
_BINS_PER_ROW = 16  # A line stands out only in a long window.
_FLOOR = 0.1  # Of the frame's mean power. Pictures are linear below it, and logarithmic above.


@dataclass(frozen=True, kw_only=True)
class TimeFrequency(Extractor):
    """(N, 1, rows, columns), whatever the frames' length."""

    rows: int = within(32, 4, 256)
    columns: int = within(64, 2, 1024)


@dataclass(frozen=True, kw_only=True)
class Spectrogram(TimeFrequency):
    """Through a Hann window of `rows` samples. Long frames have their windows averaged."""

    def __call__(self, frames: Complex) -> Real:
        require_length(frames, self.columns)
        per_column = -(-2 * frames.shape[1] // (self.columns * self.rows))  # Half overlapping.
        hop = frames.shape[1] // (self.columns * per_column)
        spectra = spectrogram(frames, _hann(self.rows), hop)
        return _picture(_averaged(spectra, self.columns))


@dataclass(frozen=True, kw_only=True)
class CarrierLines(TimeFrequency):
    """The strongest line that a carrier in each row could give in a power of the signal.

    QPSK has such a line in its fourth power and 8PSK has none, which a spectrogram hardly shows.
    A line cannot tell carriers 1 / `exponent` apart, so it appears in `exponent` rows.
    """

    exponent: int = within(4, 2, 8)

    def __call__(self, frames: Complex) -> Real:
        size = self.rows * _BINS_PER_ROW
        require_length(frames, size)
        spectra = spectrogram(unit_power(frames**self.exponent), _hann(size), size // 2)
        reach = self.exponent * _BINS_PER_ROW // 2
        centres = self.exponent * (np.arange(self.rows) * _BINS_PER_ROW - size // 2) + size // 2
        lines = spectra[:, (centres[:, None] + np.arange(-reach, reach)) % size].max(axis=2)
        return _picture(lines[:, :, np.arange(self.columns) * lines.shape[2] // self.columns])


@dataclass(frozen=True, kw_only=True)
class Scalogram(TimeFrequency):
    """Half the rows for each sign of frequency, in equal ratios from `lowest` cycles a sample."""

    lowest: float = within(0.01, 1e-4, 0.25)

    def __call__(self, frames: Complex) -> Real:
        require_length(frames, self.columns)
        below, above = (
            np.geomspace(self.lowest, 0.42, count)  # The last wavelet ends near the band's edge.
            for count in (self.rows // 2, self.rows - self.rows // 2)
        )
        return _picture(scalogram(frames, np.concatenate([-below[::-1], above]), self.columns))


@dataclass(frozen=True, kw_only=True)
class WignerVille(TimeFrequency):
    """The smoothed pseudo Wigner-Ville distribution, resampled first so that it cannot alias."""

    band: float = within(1.0, 0.01, 1)
    """The share of the sampled band that the rows span."""
    centre: bool = False
    """Put each frame's mean frequency in the middle row."""

    def __call__(self, frames: Complex) -> Real:
        require_length(frames, self.columns)
        hop = max(1, round(2 * self.band * frames.shape[1] / self.columns))
        resampled = zoomed(frames, hop * self.columns, self.centre)
        lag_window = _hann((self.rows - 2) | 1)
        return _picture(wigner_ville(resampled, _hann(2 * hop + 1), lag_window, self.rows, hop))


def spectrogram(frames: Complex, window: Real, hop: int) -> Real:
    """(N, L) to (N, len(window), L // hop), scaled so that white noise shows its power.

    Column c is centred on samples c x hop to (c + 1) x hop. Row r is at r / rows - 1/2 cycles a
    sample.
    """
    before = (len(window) - hop) // 2
    padded = np.pad(frames, ((0, 0), (max(before, 0), len(window))))[:, max(-before, 0) :]
    pieces = sliding_window_view(padded, len(window), axis=1)[:, ::hop][:, : frames.shape[1] // hop]
    # Alternate signs put zero frequency in the middle.
    taper = window / np.linalg.norm(window) * (-1) ** np.arange(len(window))
    return power(fft.fft(pieces * taper.astype(np.float32), overwrite_x=True)).transpose(0, 2, 1)


def scalogram(frames: Complex, frequencies: Real, columns: int) -> Real:
    """(N, L) to (N, frequencies, columns): the Morlet transform's power, averaged over time.

    A tone shows its own power at its own frequency, which may be negative. Frames count as
    periodic.
    """
    spectra, bins = fft.fft(frames), fft.fftfreq(frames.shape[1])
    means = np.empty((len(frames), len(frequencies), columns), np.float32)
    for row, frequency in enumerate(frequencies):
        response = np.exp(-0.5 * (MORLET_RADIANS * (bins / frequency - 1)) ** 2).astype(np.float32)
        filtered = fft.ifft(spectra * response, overwrite_x=True)
        means[:, row] = _averaged(power(filtered), columns)
    return means


def wigner_ville(frames: Complex, time_window: Real, lag_window: Real, bins: int, hop: int) -> Real:
    """The smoothed pseudo Wigner-Ville distribution: (N, L) to (N, bins, L // hop).

    W(t, f) = sum over k and u of h(k) g(u) x(t + u + k) x*(t + u - k) exp(-4 pi j f k).

    Both windows have an odd length, h at most `bins` - 1, and g is scaled to a sum of 1. Column c
    is at t = c x hop + hop // 2, and row r at f = (r / bins - 1/2) / 2: it spans half the band.
    """
    lags, reach = len(lag_window) // 2, len(time_window) // 2
    columns, taps = frames.shape[1] // hop, (time_window / time_window.sum()).astype(np.float32)
    # Time first and frames last, so that each step below works on long vectors.
    padded = np.pad(frames.T, ((lags + reach, lags + reach), (0, 0))).copy(order="C")
    conjugate, span = padded.conj(), len(padded) - 2 * lags
    means = np.zeros((bins // 2 + 1, columns, len(frames)), np.complex64)
    for lag in range(lags + 1):
        products = padded[lags + lag :][:span] * conjugate[lags - lag :][:span]
        pieces = sliding_window_view(products.view(np.float32), len(taps), axis=0)
        weights = taps * np.float32(lag_window[lags + lag] * (-1) ** lag)
        means[lag] = (pieces[hop // 2 :: hop][:columns] @ weights).view(np.complex64)
    return fft.hfft(means, bins, axis=0).transpose(2, 0, 1)


def zoomed(frames: Complex, length: int, centre: bool) -> Complex:
    """Frames resampled to `length`, with only the middle half of their new band left in.

    With `centre`, each frame's mean frequency moves to zero first.
    """
    count, spectra = frames.shape[1], fft.fft(frames, norm="forward")
    reach = min(length // 4, count // 2)
    bins = np.arange(-reach, reach)
    shifts = np.zeros((len(frames), 1), np.intp)
    if centre:
        turning = (frames[:, 1:] * frames[:, :-1].conj()).sum(axis=1, keepdims=True)
        shifts = np.rint(np.angle(turning) / (2 * np.pi) * count).astype(np.intp)
    kept = np.zeros((len(frames), length), np.complex64)
    kept[:, bins] = np.take_along_axis(spectra, (bins + shifts) % count, axis=1)
    return fft.ifft(kept, norm="forward", overwrite_x=True)


def _hann(length: int) -> Real:
    return np.hanning(length + 2)[1:-1]


def _averaged(values: Real, columns: int) -> Real:
    edges = np.arange(columns + 1) * values.shape[-1] // columns
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges).astype(np.float32)


def _picture(values: Real) -> Real:
    return np.arcsinh(values / _FLOOR)[:, None]
