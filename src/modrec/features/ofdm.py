"""Blind OFDM demodulation, for a known layout."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from modrec.errors import InputError
from modrec.features.extractor import TINY, Complex, power, require_length, unit_power
from modrec.features.options import Options, within


@dataclass(frozen=True, kw_only=True)
class Ofdm(Options):
    """Lengths are in samples. The subcarriers from `first` to `last`, every `step`, are read."""

    size: int = within(64, 4, 1 << 16)
    prefix: int = within(16, 1, 1 << 16)
    first: int = within(1, -(1 << 15), 1 << 15)
    last: int = within(24, -(1 << 15), 1 << 15)
    step: int = within(1, 1, 64)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not -self.size / 2 <= self.first <= self.last < self.size / 2:
            raise InputError(
                f"subcarriers {self.first} to {self.last} are not in an FFT of {self.size}; "
                "correct first, last or size"
            )

    def __call__(self, frames: Complex) -> Complex:
        """Every whole symbol's subcarriers in turn, with the channel's slope in level taken out."""
        period = self.size + self.prefix
        require_length(frames, 2 * period + self.size)
        count = (frames.shape[1] - self.size) // period
        frames = frames - frames.mean(axis=1, keepdims=True)
        # A prefix equals the end of its symbol, so the two differ least where a symbol starts.
        mismatch = power(frames[:, : -self.size] - frames[:, self.size :])[:, : count * period]
        folded = mismatch.reshape(len(frames), count, period).sum(axis=1)
        origin = -(self.prefix // 2)
        start = ndimage.uniform_filter1d(folded, self.prefix, mode="wrap", origin=origin)
        starts = (start.argmin(axis=1)[:, None] + self.prefix) % period + period * np.arange(count)
        blocks = sliding_window_view(frames, self.size, axis=1)[
            np.arange(len(frames))[:, None], starts
        ]
        cells = fft.fft(blocks)[:, :, np.arange(self.first, self.last + 1, self.step)]
        # A smooth curve, since each subcarrier's own level also follows its data.
        curves = np.vander(np.linspace(-1, 1, cells.shape[2]), 3).astype(np.float32)
        levels = np.log(power(cells).mean(axis=1) + TINY) @ curves @ np.linalg.pinv(curves)
        return unit_power((cells * np.exp(-levels / 2)[:, None]).reshape(len(frames), -1))
