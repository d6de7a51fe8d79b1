"""Analogue modulations of a random message."""

from __future__ import annotations

import numpy as np

from modrec.signals.compiled import Floats, kernels
from modrec.signals.draws import Draws
from modrec.signals.modulations.digital import constant_envelope
from modrec.signals.parameters import Range
from modrec.signals.pulses import PulseTrain, sinc_bank
from modrec.signals.waveform import Waveform

_HARMONICS = 8
_TONES = 3
_HILBERT_SIGN = {"upper": 1, "both": 0, "lower": -1}


def _message(waveform: Waveform, draws: Draws, length: int) -> Floats:
    """A message of unit variance in I, and its Hilbert transform in Q."""
    source = {"noise": _noise, "voice": _voice, "tones": _tones}[waveform.message]
    x = source(draws.fork(), length, waveform.message_bandwidth)
    x[:, 0] += draws.within(waveform.message_mean).astype(np.float32)[:, None]
    return x


def _noise(draws: Draws, length: int, bandwidths: Range) -> Floats:
    """Flat from 0.05 to 0.95 of the band, to its -6 dB points."""
    bandwidth = draws.within(bandwidths)
    train = PulseTrain(draws, length, sinc_bank(), 1 / (0.9 * bandwidth), 1 / (0.9 * bandwidths[1]))
    x = train.shape(draws.normal(train.count))
    kernels.mix(x, np.zeros(len(draws)), bandwidth / 2)
    return x


def _voice(draws: Draws, length: int, bandwidths: Range) -> Floats:
    """A held vowel: harmonics of one pitch, with Rayleigh amplitudes that fall 6 dB an octave."""
    pitch = draws.within(bandwidths) / _HARMONICS * draws.within((0.4, 1))
    falling = 1 / np.arange(1, _HARMONICS + 1, dtype=np.float32)
    amplitudes = draws.normal(_HARMONICS) * (falling / np.sqrt(np.sum(falling**2)))
    x = np.zeros((len(draws), 2, length), np.float32)
    for harmonic in reversed(range(_HARMONICS)):  # Horner's rule in the pitch's phasor.
        x += amplitudes[:, :, harmonic, None]
        kernels.mix(x, np.zeros(len(draws)), pitch)
    return x


def _tones(draws: Draws, length: int, bandwidths: Range) -> Floats:
    """One to three tones, as a signal generator gives."""
    top, count = draws.within(bandwidths), 1 + draws.index(_TONES)
    x = np.zeros((len(draws), 2, length), np.float32)
    for number in range(_TONES):
        tone = np.zeros_like(x)
        tone[:, 0] = ((number < count) * np.sqrt(2 / count))[:, None]
        kernels.mix(tone, draws.uniform(), top * draws.within((0.1 if number else 1, 1)))
        x += tone
    return x


def am(
    waveform: Waveform, draws: Draws, length: int, *, sideband: str | None, carrier: bool
) -> Floats:
    """Without a `sideband` of its own, the class takes the waveform's."""
    x = _message(waveform, draws, length)
    x[:, 1] *= _HILBERT_SIGN[sideband or waveform.sideband]
    if carrier:
        x *= draws.within(waveform.am_depth).astype(np.float32)[:, None, None]
        x[:, 0] += 1
    return x


def fm(waveform: Waveform, draws: Draws, length: int) -> Floats:
    message = _message(waveform, draws, length)[:, 0]
    turns = np.cumsum(message * draws.within(waveform.fm_deviation)[:, None], axis=1)
    return constant_envelope((turns - np.rint(turns)).astype(np.float32))


def pm(waveform: Waveform, draws: Draws, length: int) -> Floats:
    message = _message(waveform, draws, length)[:, 0]
    turns = (draws.within(waveform.pm_deviation) / (2 * np.pi)).astype(np.float32)
    return constant_envelope(message * turns[:, None])
