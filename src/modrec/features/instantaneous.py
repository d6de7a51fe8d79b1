"""Features of the instantaneous amplitude, phase and frequency, and of zero crossings."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from modrec.features.extractor import TINY, Complex, Extractor, Real, power, require_length
from modrec.features.options import within


@dataclass(frozen=True, kw_only=True)
class Instantaneous(Extractor):
    """Azzouz and Nandi's eight.

    They are gamma_max, sigma_ap, sigma_dp, sigma_aa, sigma_a, sigma_af, and the kurtoses of the
    amplitude and of the frequency, which is in cycles a sample.
    """

    threshold: float = within(0.8, 0.0, 1)
    """Phase and frequency are read only where the amplitude is above this share of its mean."""
    smoothing: int = within(1, 1, 256)
    """The samples in a moving average that comes first, against noise."""

    def __call__(self, frames: Complex) -> Real:
        require_length(frames, 2)
        if self.smoothing > 1:
            frames = ndimage.uniform_filter1d(frames, self.smoothing, axis=1)
        amplitude = normalised_amplitude(frames)
        strong = (amplitude >= self.threshold - 1).astype(np.float32)
        pairs = strong[:, 1:] * strong[:, :-1]
        phase = _centred(nonlinear_phase(frames), strong)
        frequency = _centred(np.angle(frames[:, 1:] * frames[:, :-1].conj()) / (2 * np.pi), pairs)
        every = np.ones_like(strong)
        columns = (
            spectral_peak(amplitude),
            *(_deviation(abs(phase), strong), _deviation(phase, strong)),
            *(_deviation(abs(amplitude), every), _deviation(amplitude, strong)),
            _deviation(abs(frequency), pairs),
            *(_kurtosis(amplitude, every), _kurtosis(frequency, pairs)),
        )
        return np.stack(columns, axis=1)


@dataclass(frozen=True, kw_only=True)
class ZeroCrossings(Extractor):
    """The intervals between zero crossings of the signal on a carrier, after Hsue and Soliman.

    They are the mean, deviation and kurtosis of the intervals, in the carrier's half periods; the
    mean step between neighbours; the logarithm of their histogram from 1/2 to 3/2, which shows
    keyed tones and jumps of phase. How often I and Q cross zero at baseband comes before that.
    """

    carrier: float = within(0.2, 0.01, 0.25)
    bins: int = within(16, 2, 256)
    smoothing: int = within(1, 1, 256)

    def __call__(self, frames: Complex) -> Real:
        require_length(frames, 8)
        if self.smoothing > 1:
            frames = ndimage.uniform_filter1d(frames, self.smoothing, axis=1)
        count, length = frames.shape
        carrier = np.exp(2j * np.pi * self.carrier * np.arange(length)).astype(np.complex64)
        rows, intervals = crossing_intervals((frames * carrier).real)
        intervals *= 2 * self.carrier
        totals = np.maximum(np.bincount(rows, minlength=count), 1)

        def mean(values: Real) -> Real:
            return np.bincount(rows, values, count) / totals

        middle = mean(intervals)
        squares = np.square(intervals - middle[rows])
        variance = mean(squares)
        steps = abs(np.diff(intervals, prepend=0)) * (np.diff(rows, prepend=-1) == 0)
        cells = np.clip((intervals - 0.5) * self.bins, 0, self.bins - 1).astype(np.intp)
        counts = np.bincount(rows * self.bins + cells, minlength=count * self.bins)
        shares = (counts.reshape(count, self.bins) + 1) / totals[:, None]
        rates = [np.diff(part < 0, axis=1).mean(axis=1) for part in (frames.real, frames.imag)]
        kurtosis = mean(np.square(squares)) / (variance**2 + TINY)
        columns = (middle, np.sqrt(variance), kurtosis, mean(steps), np.mean(rates, axis=0))
        return np.column_stack([*columns, np.log(shares)])


def crossing_intervals(signals: Real) -> tuple[NDArray[np.intp], Real]:
    """The row and length of every interval between crossings, which are placed by interpolation."""
    rows, places = np.nonzero(np.diff(signals < 0, axis=1))
    before, after = signals[rows, places], signals[rows, places + 1]
    within_row = rows[1:] == rows[:-1]
    return rows[1:][within_row], np.diff(places + before / (before - after))[within_row]


def normalised_amplitude(frames: Complex) -> Real:
    """A / mean(A) - 1."""
    amplitude = abs(frames)
    return amplitude / (amplitude.mean(axis=1, keepdims=True) + TINY) - 1


def spectral_peak(amplitude: Real) -> Real:
    return power(fft.rfft(amplitude)).max(axis=1) / amplitude.shape[1]


def nonlinear_phase(frames: Complex) -> Real:
    """From the frame's main axis, and cut a quarter turn from it, where ASK and BPSK never are."""
    axis = np.exp(-0.5j * np.angle(np.einsum("nk,nk->n", frames, frames)))
    axis *= np.where((frames.sum(axis=1) * axis).real < 0, 1j, -1j)
    return np.angle(frames * axis.astype(np.complex64)[:, None])


def _mean(values: Real, weights: Real) -> Real:
    return np.einsum("nk,nk->n", values, weights) / (weights.sum(axis=1) + TINY)


def _centred(values: Real, weights: Real) -> Real:
    return values - _mean(values, weights)[:, None]


def _deviation(values: Real, weights: Real) -> Real:
    return np.sqrt(_mean(np.square(_centred(values, weights)), weights))


def _kurtosis(values: Real, weights: Real) -> Real:
    squares = np.square(values)
    return _mean(np.square(squares), weights) / (np.square(_mean(squares, weights)) + TINY)
