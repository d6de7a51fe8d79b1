"""Two-level waveforms in the line codes of sensors and remote controls, with their pauses."""

from __future__ import annotations

import numpy as np

from modrec.signals.compiled import Floats, kernels
from modrec.signals.constellations import CONSTELLATIONS, as_table
from modrec.signals.draws import Draws
from modrec.signals.modulations.digital import constant_envelope, fsk, linear
from modrec.signals.waveform import Waveform

_LEAD = 8  # Words, within which a frame starts.
_PREAMBLE_CHANCE = 0.25
_PAUSE_CHIPS = (6, 48)
_LEVELS = as_table(CONSTELLATIONS["OOK"])


def _words(code: str, bits: np.ndarray, draws: Draws) -> tuple[np.ndarray | float, ...]:
    """The chips for which each bit is off, then on, then off again."""
    long, pause = draws.within((1.8, 4))[:, None], draws.within((1, 6))[:, None]
    whole = draws.index(2)[:, None] == 1  # Many transmitters count whole chips.
    long, pause = np.where(whole, np.rint(long), long), np.where(whole, np.rint(pause), pause)
    if code == "manchester":
        return bits, 1, 1 - bits
    if code == "return-to-zero":
        return 0, bits, long - bits
    if code == "pulse-distance":
        return 0, 1, pause + bits * np.where(draws.index(2)[:, None], pause, long - 1)
    if code == "pulse-width":
        width = 1 + (long - 1) * bits
        return 0, width, np.where(draws.index(3)[:, None], long + 1 - width, 1)
    return 0, bits, 1 - bits


def keying(waveform: Waveform, draws: Draws, length: int, *, pauses: bool) -> Floats:
    """(frames, length), from 0 to 1. A chip, the shortest pulse, lasts one `symbol`."""
    count = int(length / waveform.samples_per_symbol[0]) + _LEAD + 2
    bits = (draws.uniforms(count) < draws.within((0.25, 0.75))[:, None]).astype(np.float64)
    runs = np.empty((len(draws), count, 3))
    for part, chips in enumerate(_words(str(waveform.line_code), bits, draws)):
        runs[:, :, part] = chips
    preamble = draws.uniform() * count / 4 * (draws.uniform() < _PREAMBLE_CHANCE)
    runs[np.arange(count) < preamble[:, None]] = (0, 1, 1)
    paused = draws.uniforms(count) < draws.within((0, 0.06 * pauses))[:, None]
    paused[:, : 2 * _LEAD] = False  # So that every frame holds some pulses.
    runs[:, :, 2] += paused * draws.within(_PAUSE_CHIPS)[:, None]
    edges = np.cumsum(runs.reshape(len(draws), -1), axis=1).reshape(runs.shape)[:, :, :2]
    edges -= draws.within((0, _LEAD))[:, None, None]
    edges = np.clip(edges * draws.within(waveform.samples_per_symbol)[:, None, None], 0, length)
    # An edge between two samples is shared between them.
    whole, fraction = np.divmod(edges, 1)
    places = whole.astype(np.int64) + (length + 2) * np.arange(len(draws))[:, None, None]
    steps = sum(
        np.bincount((places + late).ravel(), (share * (1, -1)).ravel(), len(draws) * (length + 2))
        for late, share in ((0, 1 - fraction), (1, fraction))
    )
    return np.cumsum(np.reshape(steps, (len(draws), -1))[:, :length], axis=1, dtype=np.float32)


def on_off(waveform: Waveform, draws: Draws, length: int) -> Floats:
    """A keyed oscillator: its frequency is pulled as it starts, and its phase may be lost."""
    if waveform.line_code is None:
        return linear(waveform, draws, length, table=_LEVELS)
    key = keying(waveform, draws, length, pauses=True)
    x = np.zeros((len(draws), 2, length), np.float32)
    x[:, 0] = key
    kernels.low_pass(x, np.exp(-1 / (draws.within((0.2, 1.5)) * waveform.samples_per_symbol[1])))
    pull = draws.within(waveform.key_chirp) * (draws.index(3) - 1)
    restart = draws.within((0, 0.1)) * (draws.index(3) == 0)
    frequency = (key - x[:, 0]) * key * pull[:, None] + (1 - key) * restart[:, None]
    x[:, 0] = key / np.sqrt(np.maximum(np.mean(key**2, axis=1, keepdims=True), 1e-6))
    kernels.rotate(x, np.cumsum(frequency, axis=1, dtype=np.float32))
    return x


def two_tone(waveform: Waveform, draws: Draws, length: int) -> Floats:
    if waveform.line_code is None:
        return fsk(waveform, draws, length)
    spacing = draws.within(waveform.fsk_index) / np.mean(waveform.samples_per_symbol)
    frequency = (keying(waveform, draws, length, pauses=False) - 0.5) * spacing[:, None]
    return constant_envelope(np.cumsum(frequency, axis=1, dtype=np.float32))
