"""A blind receiver: frames to symbols, knowing nothing of the class."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft, ndimage

from modrec.errors import InputError
from modrec.features.equaliser import equalised
from modrec.features.extractor import TINY, Complex, Extractor, Real, power, unit_power
from modrec.features.ofdm import Ofdm
from modrec.features.options import Options, one_of, within

_PULSES = ("rrc", "rect", "rc")
_FEWEST_SYMBOLS = 6
_PADDING = 4  # Spectra are searched on a grid this much finer than their resolution.
_ORDERS = np.array([1, 2, 4, 8])  # The powers that turn a constellation into a tone.
_UPRIGHT = np.array([1, 1, -1, 1])  # Their means' signs, for OOK, BPSK, QAM and 8PSK.
_CLEAR_LINE = 14  # Times the mean of its spectrum. Noise seldom reaches it.
_FITTING_SAMPLES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Receiver(Options):
    """A matched filter read once a symbol, then carrier recovery. `fitted` fills in each None."""

    samples_per_symbol: float | None = within(None, 1.0, 4096)
    pulse: str | None = one_of(None, *_PULSES)
    rolloff: float = within(0.35, 0.05, 1)
    recentre: bool | None = one_of(None, True, False)
    """Move each frame's spectral centroid to zero first, for offsets near the symbol rate."""
    most_offset: float | None = within(None, 0.0, 0.5)
    """The carrier offset that is searched for, in cycles a symbol."""
    lock_phase: bool | None = one_of(None, True, False)
    equaliser: int = within(1, 1, 63)
    """The taps of a constant-modulus equaliser, against multipath."""
    ofdm: Ofdm | None = None
    """If it is given, the symbols are the subcarriers of OFDM with this layout."""

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> Receiver:
        if isinstance(table, Mapping) and "ofdm" in table:
            table = {**table, "ofdm": Ofdm.from_dict(table["ofdm"])}
        return super().from_dict(table)

    def __call__(self, frames: Complex) -> Complex:
        symbols = equalised(self._sampled(frames), self.equaliser)
        if not (self.most_offset or self.lock_phase):
            return symbols
        _, offset, phase = _carrier(symbols, self.most_offset or 0)
        return _mixed(symbols, -offset, -phase * bool(self.lock_phase))

    def fitted(self, frames: Complex) -> Receiver:
        """From unlabelled frames that share a symbol rate, the clearer the better."""
        if self.ofdm:
            return self
        frames = frames[: max(64, _FITTING_SAMPLES // frames.shape[1])]
        made = replace(self, samples_per_symbol=self.samples_per_symbol or symbol_period(frames))
        period = made.samples_per_symbol or 1
        if made.recentre is None:
            off_centre = np.median(abs(_centroid(frames))) * period > 0.08
            made = replace(made, recentre=bool(period > 1 and off_centre))
        if made.pulse is None:  # The right filter leaves the sharpest constellations.
            tried = (replace(made, pulse=pulse)._sampled(frames) for pulse in _PULSES)
            made = replace(made, pulse=_PULSES[np.argmax([_sharpness(each) for each in tried])])
        symbols = equalised(made._sampled(frames), self.equaliser)
        if made.most_offset is None:
            made = replace(made, most_offset=_usual_offset(symbols))
        if made.lock_phase is None:
            made = replace(made, lock_phase=bool(made.most_offset or not _upright(symbols)))
        return made

    def _sampled(self, frames: Complex) -> Complex:
        if self.ofdm:
            return self.ofdm(frames)
        period = self.samples_per_symbol or 1
        if period == 1:
            return frames
        if (count := int(frames.shape[1] / period)) < _FEWEST_SYMBOLS:
            raise InputError(
                f"frames of {frames.shape[1]} samples hold under {_FEWEST_SYMBOLS} symbols of "
                f"{period:g} samples; use longer frames, or correct receiver.samples_per_symbol"
            )
        if self.recentre:
            frames = _mixed(frames, -_centroid(frames), np.zeros(len(frames)))
        slots, size = _transform_sizes(frames.shape[1], period)
        # The band is two symbol rates wide, or all there is; column k lies at k - slots bins.
        bins = np.arange(-slots, slots)
        response = _response(self.pulse or "rrc", bins / slots, self.rolloff)
        response[abs(bins + 0.5) > size / 2] = 0
        band = fft.fft(frames, size)[:, bins % size] * response.astype(np.float32)
        # Godard's timing line: the spectrum against itself, one symbol rate away.
        delay = np.angle(np.einsum("nk,nk->n", band[:, :slots], band[:, slots:].conj()))
        turns = delay / (2 * np.pi) % 1
        band = _mixed(band, turns / slots, np.zeros(len(band)))
        symbols = fft.ifft(band[:, :slots] + band[:, slots:])
        symbols *= np.exp(-2j * np.pi * turns).astype(np.complex64)[:, None]
        return unit_power(symbols[:, 1 : count - 1])  # The outermost pulses are cut short.


@dataclass(frozen=True, kw_only=True)
class Symbols(Extractor):
    """The received symbols themselves, as sequences (N, 2, symbols)."""

    on: str = one_of("symbols", "samples")

    def __call__(self, frames: Complex) -> Real:
        return np.stack([frames.real, frames.imag], axis=1)


def symbol_period(frames: Complex) -> float:
    """Samples a symbol, from the line that most frames' envelopes share; 1 if there is none."""
    length = frames.shape[1]
    changing = unit_power(frames - frames.mean(axis=1, keepdims=True))
    if np.median(power(_neighbours(changing))) < 2 * length:
        return 1.0  # Neighbouring samples are no more alike than those of white noise.
    size, window = length * _PADDING, np.hanning(length).astype(np.float32)
    excess = np.zeros(size // 2 + 1)
    for envelope in (power(frames), power(np.diff(frames, prepend=frames[:, :1]))):
        varying = (envelope - envelope.mean(axis=1, keepdims=True)) * window
        spectra = power(unit_power(fft.rfft(varying, size)))
        spectrum = np.log(np.median(spectra, axis=0) + TINY)
        floor = ndimage.median_filter(spectrum, 12 * _PADDING + 1, mode="mirror")
        # A line also stands above both feet of its lobe, as the shoulder of a slope does not.
        padded = np.pad(spectrum, 2 * _PADDING, "reflect")
        feet = (padded[: len(spectrum)] + padded[-len(spectrum) :]) / 2
        excess = np.maximum(excess, spectrum - np.maximum(floor, feet))
    excess[: (_FEWEST_SYMBOLS + 1) * _PADDING] = 0
    if excess.max() < max(0.3, 8 / math.sqrt(len(frames))):
        return 1.0
    first = int(np.argmax(excess > 0.6 * excess.max()))  # Square pulses have harmonics.
    line = first + int(excess[first : first + 2 * _PADDING].argmax())
    whole = round(size / line)
    if abs(size / whole - line) <= 1.5:
        return float(whole)
    return float(size / (line + _vertex(*np.pad(excess, 1, "reflect")[line : line + 3])))


@lru_cache(maxsize=16)
def _transform_sizes(length: int, period: float) -> tuple[int, int]:
    """Whole numbers of symbols and of samples that last equally long, and hold the frame."""
    slots = np.arange(64) + math.ceil(length / period)
    best = int(slots[np.round(abs(slots * period - np.rint(slots * period)), 2).argmin()])
    return best, round(best * period)


def _response(pulse: str, frequency: Real, rolloff: float) -> Real:
    """The receive filter, at frequencies in symbol rates."""
    if pulse == "rect":
        return np.sinc(frequency)
    if pulse == "rc":  # Such pulses are free of interference as they are.
        return (abs(frequency) <= (1 + rolloff) / 2).astype(np.float64)
    return np.cos(np.pi / 2 * np.clip((abs(frequency) - 0.5) / rolloff + 0.5, 0, 1))


def _neighbours(frames: Complex) -> Complex:
    return np.einsum("nk,nk->n", frames[:, 1:], frames[:, :-1].conj())


def _centroid(frames: Complex) -> Real:
    return np.angle(_neighbours(frames)) / (2 * np.pi)


def _mixed(frames: Complex, frequency: Real, phase: Real) -> Complex:
    turns = frequency[:, None] * np.arange(frames.shape[1]) + phase[:, None] / (2 * np.pi)
    angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    return frames * (np.cos(angle) + 1j * np.sin(angle))


def _vertex(before: Real, peak: Real, after: Real) -> Real:
    """Where the parabola through three evenly spaced values turns, from the middle one."""
    return np.clip((after - before) / (2 * np.maximum(2 * peak - before - after, TINY)), -0.5, 0.5)


def _powers(symbols: Complex) -> Complex:
    """(N, orders, symbols), of unit power."""
    raised = [symbols]
    for _ in _ORDERS[1:]:
        raised.append(unit_power(np.square(raised[-1])))
    return np.stack(raised, axis=1)


def _carrier(symbols: Complex, most_offset: float) -> tuple[Real, Real, Real]:
    """The strength, cycles a symbol and first phase of the clearest line in any power."""
    rows, count = np.arange(len(symbols)), symbols.shape[1]
    raised, frequency = _powers(symbols), np.zeros(len(symbols))
    size = fft.next_fast_len(count * _PADDING) if most_offset else 1
    lines = abs(fft.fft(raised, size) if most_offset else raised.sum(axis=2, keepdims=True))
    grid = fft.fftfreq(size)
    searched = abs(grid) <= _ORDERS[:, None] * most_offset + 0.5 / size
    # A higher power has more false peaks to choose from, and a more ambiguous phase.
    strength = np.square(lines) / count * searched - 2 * np.arange(len(_ORDERS))[:, None]
    which, peak = np.divmod(strength.reshape(len(rows), -1).argmax(axis=1), size)
    if most_offset:
        around = (lines[rows, which, (peak + step) % size] for step in (-1, 0, 1))
        frequency = grid[peak] + _vertex(*around) / size
    tone = _mixed(raised[rows, which], -frequency, np.zeros(len(rows))).sum(axis=1)
    order = _ORDERS[which]
    return power(tone) / count, frequency / order, np.angle(tone * _UPRIGHT[which]) / order


def _sharpness(symbols: Complex) -> float:
    """How steady the fourth power is in the steadier frames, whatever the carrier's offset."""
    fourth = _powers(symbols)[:, 2]
    steadiness = abs(_neighbours(fourth)) / (fourth.shape[1] - 1)
    return float(-np.log(1.01 - np.minimum(steadiness, 1)).mean())


def _usual_offset(symbols: Complex) -> float:
    count = symbols.shape[1]
    strength, offset, _ = _carrier(symbols, 0.5)
    clear = strength > min(_CLEAR_LINE, 0.6 * count)
    # Keyed tones have lines of their own, far from the carrier, so the few largest mislead.
    typical = np.quantile(abs(offset[clear]), 0.4) if clear.any() else 0
    noise = 0.15 * count**-1.5
    return float(min(6 * typical, 0.5)) if typical > noise else 0.0


def _upright(symbols: Complex) -> bool:
    """Whether the frames' carrier phases already agree."""
    strength, _, phase = _carrier(symbols, 0)
    clear = strength > min(_CLEAR_LINE, 0.6 * symbols.shape[1])
    return not clear.any() or bool(np.median(abs(np.sin(4 * phase[clear]))) < 0.4)
