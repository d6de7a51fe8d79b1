"""A receiver's synchronisers. They know nothing of the class."""

from __future__ import annotations

from typing import Literal

import numpy as np
from pydantic import Field

from modrec.signals.channels.effect import Effect, Link
from modrec.signals.channels.hardware import filtered
from modrec.signals.compiled import Floats, kernels
from modrec.signals.draws import Draws
from modrec.signals.pulses import root_raised_cosine

_SPAN = 8  # Symbols.


class SymbolSampler(Effect):
    """A matched filter, read once a symbol at the instant of most power (Oerder and Meyr)."""

    media = ("radio",)

    effect: Literal["symbol_sampler"] = "symbol_sampler"
    probability: float = Field(default=1, ge=1, le=1)
    samples_per_symbol: int = Field(default=4, ge=3, le=64)
    rolloff: float = Field(default=0.35, ge=0.1, le=1)

    def margin(self, length: int, sample_rate: float) -> int:
        return (length + _SPAN) * self.samples_per_symbol - length

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        period = self.samples_per_symbol
        time = np.arange((_SPAN + 1) * period) / period - _SPAN / 2
        pulse = root_raised_cosine(time[: 1 - period], self.rolloff)
        matched = filtered(x, np.tile(pulse, (len(x), 1))).reshape(len(x), -1, period)
        line = np.einsum("nsp,nsp->np", matched, matched) @ np.exp(
            2j * np.pi * np.arange(period) / period
        )
        delay = np.angle(line)[:, None] / (2 * np.pi) % 1
        taps = root_raised_cosine(time - delay, self.rolloff) / period
        return sum(  # type: ignore[return-value]
            filtered(np.ascontiguousarray(x[:, :, phase::period]), taps[:, phase::period][:, ::-1])
            for phase in range(period)
        )


class FrequencyLock(Effect):
    """Shifts the frame until its mean frequency is zero."""

    media = ("radio",)

    effect: Literal["frequency_lock"] = "frequency_lock"

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        lagged = x[:, :, 1:] @ x[:, :, :-1].transpose(0, 2, 1)
        angle = np.arctan2(lagged[:, 1, 0] - lagged[:, 0, 1], lagged[:, 0, 0] + lagged[:, 1, 1])
        kernels.mix(x, np.zeros(len(x)), angle.astype(np.float64) / (-2 * np.pi))
        return x


class PhaseLock(Effect):
    """Turns the frame until its fourth power's mean is negative and real, as upright QAM's is."""

    media = ("radio",)

    effect: Literal["phase_lock"] = "phase_lock"

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        squares = np.square(x[:, 0] + 1j * x[:, 1])
        turns = np.angle(-np.square(squares).sum(axis=1)) / (8 * np.pi)
        kernels.mix(x, -turns.astype(np.float64), np.zeros(len(x)))
        return x
