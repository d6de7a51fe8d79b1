"""Features of spectra: FFT peaks, cepstral coefficients and cyclic autocorrelation."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from modrec.errors import InputError
from modrec.features.extractor import (
    TINY,
    Complex,
    Extractor,
    Real,
    power,
    require_length,
    unit_power,
)
from modrec.features.options import one_of, within

_FLOOR = 1e-6  # Of a frame's power, under every logarithm.
_MEL_CORNER = 700 / 16_000  # Speech's scale, in cycles a sample at speech's usual rate.
_ABOVE_FLOOR = 12  # Times the mean of a spectrum. Noise seldom reaches it.


@dataclass(frozen=True, kw_only=True)
class FftPeaks(Extractor):
    """The spectral lines of x, x^2, x^4 and so on to `order`, where FSK and PSK have theirs.

    For each power: the log shares of power of the highest `peaks`, the distances of the others
    from the highest in cycles a sample, in increasing order, and the number of clear peaks.
    """

    peaks: int = within(4, 1, 64)
    order: int = one_of(8, 1, 2, 4)
    spacing: int = within(2, 1, 1024)
    """A peak is the highest within this many bins each way."""

    def __call__(self, frames: Complex) -> Real:
        require_length(frames, self.peaks)
        length, columns = frames.shape[1], []
        for squarings in range(int(self.order).bit_length()):
            frames = unit_power(np.square(frames)) if squarings else frames
            spectrum = power(fft.fft(frames, norm="forward"))
            # With its larger neighbour, a line holds most of its power wherever it falls.
            beside = np.maximum(np.roll(spectrum, 1, axis=1), np.roll(spectrum, -1, axis=1))
            highest = ndimage.maximum_filter1d(spectrum, 2 * self.spacing + 1, mode="wrap")
            lines = (spectrum + beside) * (spectrum == highest)
            clear = np.count_nonzero(lines > _ABOVE_FLOOR / length, axis=1)
            heights, places = _highest(lines, self.peaks)
            apart = abs((places[:, 1:] - places[:, :1] + length / 2) % length - length / 2)
            columns += [np.log(heights + _FLOOR), np.sort(apart, axis=1) / length, clear]
        return np.column_stack(columns)


@dataclass(frozen=True, kw_only=True)
class Cepstrum(Extractor):
    """Cepstral coefficients of overlapping segments: their means, then their deviations.

    Positive and negative frequencies are added, and go through triangular filters that are even
    on the mel or the `linear` scale. The coefficients are the orthonormal DCT of the logarithms.
    """

    coefficients: int = within(13, 1, 128)
    filters: int = within(20, 2, 128)
    segment: int = within(128, 8, 1 << 16)
    scale: str = one_of("mel", "linear")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.coefficients > self.filters:
            raise InputError(f"{self.filters} filters give no more coefficients; ask for fewer")

    @cached_property
    def bank(self) -> Real:
        """(segment, filters). Each filter sums to 1, and is no narrower than a bin."""
        top = np.log1p(0.5 / _MEL_CORNER)
        even = (np.arange(-1, self.filters + 1) + 0.5) / self.filters
        corners = _MEL_CORNER * np.expm1(even * top) if self.scale == "mel" else even / 2
        offset = abs(fft.fftfreq(self.segment))[:, None] - corners[1:-1]
        widths = np.maximum(np.diff(corners), 1 / self.segment)
        weights = np.maximum(1 - np.maximum(-offset / widths[:-1], offset / widths[1:]), 0)
        return (weights / weights.sum(axis=0)).astype(np.float32)

    def __call__(self, frames: Complex) -> Real:
        require_length(frames, self.segment)
        window = np.hanning(self.segment + 1)[:-1].astype(np.float32)
        segments = sliding_window_view(frames, self.segment, axis=1)[:, :: self.segment // 2]
        spectra = power(fft.fft(segments * (window / np.linalg.norm(window))))
        cepstra = fft.dct(np.log(spectra @ self.bank + _FLOOR), norm="ortho")
        cepstra = cepstra[:, :, : self.coefficients]
        return np.hstack([cepstra.mean(axis=1), cepstra.std(axis=1)])


@dataclass(frozen=True, kw_only=True)
class Cyclic(Extractor):
    """Second- and fourth-order cyclostationarity, which needs no carrier, phase or timing.

    For each lag: |R| at cycle frequency 0, then the height and cycle frequency of the highest
    other line; and the heights and spacing of the two highest of the conjugate function. Then the
    same for the fourth-order moments x^4 and |x|^4. Last is the cycle-frequency profile: the RMS
    of R over the lags, at its highest in each of `bins` ranges.
    """

    lags: int = within(6, 1, 12)
    """They are 0, 1, 2, 4 and so on."""
    bins: int = within(16, 1, 512)

    def __call__(self, frames: Complex) -> Real:
        lags = [0, *(1 << exponent for exponent in range(self.lags - 1))]
        require_length(frames, max(2 * lags[-1], 2 * self.bins + 2, 8))
        half, columns, profile = frames.shape[1] // 2, [], 0.0
        squares = unit_power(np.square(frames))
        for signal, lag in [*((frames, lag) for lag in lags), (squares, 0)]:
            plain = abs(cyclic_autocorrelation(signal, lag))
            folded = np.maximum(plain[:, 1 : half + 1], plain[:, : -half - 1 : -1])
            columns += [plain[:, 0], np.log(folded.max(axis=1) + _FLOOR)]
            columns.append((folded.argmax(axis=1) + 1) / frames.shape[1])
            columns += _two_lines(abs(cyclic_autocorrelation(signal, lag, conjugate=True)))
            if signal is frames:
                profile = profile + np.square(folded)
        edges = np.arange(self.bins) * half // self.bins
        highest = np.maximum.reduceat(profile, edges, axis=1) / len(lags)
        return np.column_stack([*columns, np.log(highest + TINY) / 2])


def cyclic_autocorrelation(frames: Complex, lag: int, *, conjugate: bool = False) -> Complex:
    """The mean of x(t + lag) x*(t) exp(-2 pi j a t), for a = k / L. `conjugate` drops the star."""
    length = frames.shape[1]
    earlier = frames[:, : length - lag]
    products = frames[:, lag:] * (earlier if conjugate else earlier.conj())
    return fft.fft(products, length) / (length - lag)


def _highest(values: Real, count: int) -> tuple[Real, np.ndarray]:
    """The highest of each row, in order, and their places. They are taken out of `values`."""
    rows, heights, places = np.arange(len(values)), [], []
    for _ in range(count):
        places.append(place := values.argmax(axis=1))
        heights.append(values[rows, place])
        values[rows, place] = 0
    return np.stack(heights, axis=1), np.stack(places, axis=1)


def _two_lines(magnitudes: Real) -> list[Real]:
    rows, length = np.arange(len(magnitudes))[:, None], magnitudes.shape[1]
    first, place = magnitudes.max(axis=1), magnitudes.argmax(axis=1)
    magnitudes[rows, (place[:, None] + np.arange(-2, 3)) % length] = 0
    apart = abs((magnitudes.argmax(axis=1) - place + length / 2) % length - length / 2)
    return [np.log(first + _FLOOR), np.log(magnitudes.max(axis=1) + _FLOOR), apart / length]
