"""What oscillators, mixers, filters and converters do to a signal."""

from __future__ import annotations

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from modrec.signals.channels.effect import Effect, Link, amplitude, per_frame
from modrec.signals.compiled import Floats, kernels
from modrec.signals.draws import Draws
from modrec.signals.parameters import Range, between
from modrec.signals.pulses import SINC_SPAN, PulseTrain, windowed_sinc


class PhaseOffset(Effect):
    """A constant rotation."""

    media = ("radio",)

    effect: Literal["phase_offset"] = "phase_offset"
    degrees: Annotated[Range, between(-360, 360)] = (0, 360)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        kernels.mix(x, draws.within(self.degrees) / 360, np.zeros(len(x)))
        return x


class CarrierOffset(Effect):
    """A frequency error, with no rotation at the first sample."""

    media = ("radio",)

    effect: Literal["carrier_offset"] = "carrier_offset"
    cycles_per_sample: Annotated[Range, between(-0.5, 0.5)] = (-1e-3, 1e-3)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        kernels.mix(x, np.zeros(len(x)), draws.within(self.cycles_per_sample))
        return x


class ClockOffset(Effect):
    """Sampling by a clock that is `ppm` fast, from any instant."""

    effect: Literal["clock_offset"] = "clock_offset"
    ppm: Annotated[Range, between(-1e4, 1e4)] = (-50, 50)

    def margin(self, length: int, sample_rate: float) -> int:
        return max(0, math.ceil(length / (1 + self.ppm[0] * 1e-6)) - length) + SINC_SPAN + 2

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        periods = (1 + self.ppm[0] * 1e-6, 1 + self.ppm[1] * 1e-6)
        return PulseTrain.interpolating(draws, length, periods).shape(x)


class PhaseNoise(Effect):
    """A random walk of the phase, by `degrees` RMS each sample."""

    media = ("radio",)

    effect: Literal["phase_noise"] = "phase_noise"
    degrees: Annotated[Range, between(0, 90)] = (0.1, 0.1)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        steps = draws.normal(length)[:, 0] * per_frame(draws.within(self.degrees) / 360)[:, 0]
        kernels.rotate(x, np.cumsum(steps, axis=1))
        return x


class IqImbalance(Effect):
    """A Q branch that is `gain_db` stronger than I, and `degrees` off a right angle."""

    media = ("radio",)

    effect: Literal["iq_imbalance"] = "iq_imbalance"
    gain_db: Annotated[Range, between(-20, 20)] = (-0.5, 0.5)
    degrees: Annotated[Range, between(-45, 45)] = (-3, 3)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        gain, skew = amplitude(draws.within(self.gain_db)), np.radians(draws.within(self.degrees))
        x[:, 1:] *= per_frame(gain * np.cos(skew))
        x[:, 1:] -= per_frame(gain * np.sin(skew)) * x[:, :1]
        return x


class DcOffset(Effect):
    """A constant of any phase, `level_db` relative to the signal."""

    effect: Literal["dc_offset"] = "dc_offset"
    level_db: Annotated[Range, between(-100, 60)] = (-40, -20)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        level = np.sqrt(link.signal_power(x)) * amplitude(draws.within(self.level_db))
        angle = 2 * np.pi * draws.uniform() if link.medium == "radio" else np.zeros(len(x))
        x[:, :1] += per_frame(level * np.cos(angle))
        x[:, 1:] += per_frame(level * np.sin(angle))
        return x


class AcCoupling(Effect):
    """Removes the frame's mean."""

    effect: Literal["ac_coupling"] = "ac_coupling"

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        x -= x.mean(axis=2, keepdims=True)
        return x


class Pause(Effect):
    """The transmitter pauses once, anywhere in the frame, for a `share` of it."""

    effect: Literal["pause"] = "pause"
    share: Annotated[Range, between(0, 0.9)] = (0.05, 0.5)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        phase = (np.arange(length) / length + draws.uniform()[:, None]) % 1
        x *= (phase >= draws.within(self.share)[:, None])[:, None]
        return x


class LowPass(Effect):
    """A receiver's channel filter: linear phase, 6 dB down at `cycles_per_sample`.

    It is a windowed sinc that is `span` zero crossings long; a longer one is steeper.
    """

    effect: Literal["low_pass"] = "low_pass"
    cycles_per_sample: Annotated[Range, between(0.005, 0.5)] = (0.25, 0.25)
    span: int = Field(default=12, ge=4, le=64)

    def margin(self, length: int, sample_rate: float) -> int:
        return 2 * math.ceil(self.span / (4 * self.cycles_per_sample[0]))

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        band = 2 * draws.within(self.cycles_per_sample)[:, None]
        half = self.margin(length, link.sample_rate) // 2
        return filtered(x, band * windowed_sinc(band * np.arange(-half, half + 1), self.span))


def filtered(x: Floats, taps: np.ndarray) -> Floats:
    out = np.empty((len(x), 2, x.shape[2] - taps.shape[1] + 1), np.float32)
    kernels.convolve(x, np.ascontiguousarray(taps, np.float32), out)
    return out


def _above_rms(x: Floats, decibels: Range, draws: Draws) -> Floats:
    rms = np.sqrt(np.maximum(kernels.power(x), 1e-36))
    return per_frame(rms * amplitude(draws.within(decibels)))


class Clipping(Effect):
    """An overdriven amplifier: the magnitude is limited to `level_db` above its RMS."""

    effect: Literal["clipping"] = "clipping"
    level_db: Annotated[Range, between(-40, 40)] = (3, 3)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        limit = _above_rms(x, self.level_db, draws)
        x *= limit / np.maximum(np.sqrt(x[:, :1] ** 2 + x[:, 1:] ** 2), limit)
        return x


class Adc(Effect):
    """Signed converters of `bits`, with full scale `headroom_db` above the RMS magnitude."""

    effect: Literal["adc"] = "adc"
    bits: int = Field(default=8, ge=2, le=24)
    headroom_db: Annotated[Range, between(-40, 60)] = (12, 12)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        codes = 1 << (self.bits - 1)
        step = _above_rms(x, self.headroom_db, draws) / codes
        np.clip(np.rint(x / step), -codes, codes - 1, out=x)
        x *= step
        return x
