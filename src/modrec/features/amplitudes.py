"""How the symbols' amplitudes are spread: after blind equalisation, in OFDM-IM, and in PPM."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from modrec.features.equaliser import equalised
from modrec.features.extractor import (
    TINY,
    Complex,
    Extractor,
    Real,
    histograms,
    require_length,
)
from modrec.features.options import one_of, within

_HIGHEST_AMPLITUDE = 2  # Times the RMS.


@dataclass(frozen=True, kw_only=True)
class AmplitudeHistogram(Extractor):
    """The amplitudes from 0 to twice their RMS, after a constant-modulus equaliser of `taps`."""

    on: str = one_of("symbols", "samples")
    bins: int = within(32, 2, 1024)
    taps: int = within(7, 1, 63)
    steps: int = within(12, 1, 200)
    cumulative: bool = False

    def __call__(self, frames: Complex) -> Real:
        frames = equalised(frames, self.taps, self.steps)
        cells = (abs(frames) * (self.bins / _HIGHEST_AMPLITUDE)).astype(np.intp)
        shares = histograms(cells, self.bins)
        return shares.cumsum(axis=1) if self.cumulative else shares


@dataclass(frozen=True, kw_only=True)
class IndexHistogram(Extractor):
    """OFDM-IM's: the subcarriers' amplitudes, from the frame's least to its greatest."""

    on: str = one_of("symbols", "samples")
    bins: int = within(16, 2, 1024)

    def __call__(self, frames: Complex) -> Real:
        amplitude = abs(frames)
        amplitude -= amplitude.min(axis=1, keepdims=True)
        amplitude *= self.bins / (amplitude.max(axis=1, keepdims=True) + TINY)
        return histograms(amplitude.astype(np.intp), self.bins)


@dataclass(frozen=True, kw_only=True)
class PpmIntegrals(Extractor):
    """The light in windows of `window` slots, of which L-PPM fills one in L.

    The features are the logarithm of the mean integral, in pulses a slot; its deviation between
    windows; and the mean of the frame, which is 1 / sqrt(L) unless the receiver has removed it.
    The dark level and the pulse's height are the two centres that the slots cluster about.
    """

    on: str = one_of("symbols", "samples")
    window: int = within(48, 1, 1 << 16)

    def __call__(self, frames: Complex) -> Real:
        require_length(frames, self.window)
        light = frames.real
        threshold = (light.max(axis=1) + light.min(axis=1))[:, None] / 2
        for _ in range(6):
            lit = light > threshold
            dark, bright = (_mean_where(light, chosen) for chosen in (~lit, lit))
            threshold = (dark + bright) / 2
        pulses = ((light - dark) / (bright - dark + TINY))[:, light.shape[1] % self.window :]
        integrals = pulses.reshape(len(light), -1, self.window).mean(axis=2)
        filled = np.log(np.maximum(integrals.mean(axis=1), 1e-3))
        return np.column_stack([filled, integrals.std(axis=1), light.mean(axis=1)])


def _mean_where(values: Real, chosen: np.ndarray) -> Real:
    return (values * chosen).sum(axis=1)[:, None] / np.maximum(chosen.sum(axis=1), 1)[:, None]
