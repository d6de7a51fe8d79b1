"""Wavelet features, after denoising."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pywt

from modrec.errors import InputError
from modrec.features.extractor import (
    TINY,
    Complex,
    Extractor,
    Real,
    histograms,
    require_length,
    unit_power,
)
from modrec.features.instantaneous import nonlinear_phase, normalised_amplitude, spectral_peak
from modrec.features.options import one_of, within

_NORMAL_MEDIAN = 0.6744897501960817  # Of the magnitude of a standard normal variable.


@dataclass(frozen=True, kw_only=True)
class Wavelets(Extractor):
    """The log energy of each DWT band; then, of the denoised frame, gamma_max, the variances of
    amplitude and phase, and the Haar transform's magnitude.

    That magnitude is steady within a symbol, at a level set by its amplitude and tone, and peaks
    where the phase jumps. Its mean, deviation, skewness and kurtosis are taken at each of `scales`
    (2, 4, 8, ... samples), with and without amplitude normalisation, and its histogram at the last.
    """

    wavelet: str = "db4"
    levels: int = within(4, 1, 12)
    denoise: str = one_of("bayes", "universal", "none")
    scales: int = within(3, 1, 10)
    bins: int = within(8, 2, 256)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.wavelet not in pywt.wavelist(kind="discrete"):
            raise InputError(
                f"PyWavelets has no discrete wavelet {self.wavelet!r:.40}; try haar, db4 or sym8"
            )

    def __call__(self, frames: Complex) -> Real:
        reach = (pywt.Wavelet(self.wavelet).dec_len - 1) << self.levels
        require_length(frames, max(reach, 2 << self.scales))
        planes = np.stack([frames.real, frames.imag], axis=1)
        bands = pywt.wavedec(planes, self.wavelet, level=self.levels)
        columns = [np.log(np.square(band).mean(axis=(1, 2)) + 1e-6) for band in bands]
        if self.denoise != "none":
            planes = pywt.waverec(shrunk(bands, self.denoise, frames.shape[1]), self.wavelet)
            frames = unit_power((planes[:, 0] + 1j * planes[:, 1])[:, : frames.shape[1]])
        amplitude = normalised_amplitude(frames)
        columns += [np.log(spectral_peak(amplitude) + 1e-6), amplitude.var(axis=1)]
        columns.append(nonlinear_phase(frames).var(axis=1))
        for signal in (frames, frames / (abs(frames) + TINY)):
            for exponent in range(1, self.scales + 1):
                magnitude = abs(haar_transform(signal, 1 << exponent))
                columns += _shape(magnitude)
            relative = magnitude * (self.bins / 2.5 / (magnitude.mean(axis=1)[:, None] + TINY))
            columns.append(histograms(relative.astype(np.intp), self.bins))
        return np.column_stack(columns)


def shrunk(bands: list[Real], rule: str, length: int) -> list[Real]:
    """Soft thresholds, by BayesShrink or the universal rule. The finest band gives the noise."""
    noise = np.median(abs(bands[-1]), axis=-1, keepdims=True) / _NORMAL_MEDIAN
    kept = bands[:1]
    for band in bands[1:]:
        signal = np.maximum(np.square(band).mean(axis=-1, keepdims=True) - noise**2, TINY)
        factor = noise / np.sqrt(signal) if rule == "bayes" else (2 * float(np.log(length))) ** 0.5
        kept.append(band - np.clip(band, -factor * noise, factor * noise))
    return kept


def haar_transform(frames: Complex, scale: int) -> Complex:
    """The continuous transform at one even scale, wherever the wavelet lies wholly in the frame."""
    half, sums = scale // 2, np.cumsum(np.pad(frames, ((0, 0), (1, 0))), axis=1)
    return (2 * sums[:, half:-half] - sums[:, :-scale] - sums[:, scale:]) / scale**0.5


def _shape(values: Real) -> list[Real]:
    mean = values.mean(axis=1)
    centred = values - mean[:, None]
    squares = np.square(centred)
    variance = squares.mean(axis=1) + 1e-8
    skewness = np.einsum("nk,nk->n", squares, centred) / values.shape[1] / variance**1.5
    kurtosis = np.einsum("nk,nk->n", squares, squares) / values.shape[1] / variance**2
    return [np.log(mean + 1e-4), np.sqrt(variance) / (mean + 1e-4), skewness, kurtosis]
