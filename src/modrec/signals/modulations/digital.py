"""Single-carrier digital modulations."""

from __future__ import annotations

import numpy as np

from modrec.signals.compiled import Floats, kernels
from modrec.signals.constellations import CONSTELLATIONS, as_table
from modrec.signals.draws import Draws
from modrec.signals.pulses import PulseTrain, pulse_bank
from modrec.signals.waveform import Waveform

_EIGHTHS = as_table(CONSTELLATIONS["8PSK"])
_PWM_SLOTS = 5  # Two bits a symbol: duties of 20, 40, 60 and 80%.


def silence(waveform: Waveform, draws: Draws, length: int) -> Floats:
    return np.zeros((len(draws), 2, length), np.float32)


def carrier(waveform: Waveform, draws: Draws, length: int) -> Floats:
    return constant_envelope(np.zeros((len(draws), length), np.float32))


def constant_envelope(turns: Floats) -> Floats:
    """Unit phasors of the angles (frames, length)."""
    x = np.zeros((len(turns), 2, turns.shape[1]), np.float32)
    x[:, 0] = 1
    kernels.rotate(x, np.ascontiguousarray(turns, np.float32))
    return x


def integers(draws: Draws, values: range, count: int) -> Floats:
    return draws.symbols(np.array([values], np.float32), count)[:, 0]


def linear(waveform: Waveform, draws: Draws, length: int, *, table: Floats) -> Floats:
    train = PulseTrain.of(waveform, draws, length)
    return train.shape(draws.symbols(table, train.count))


def staggered(waveform: Waveform, draws: Draws, length: int, *, table: Floats) -> Floats:
    train = PulseTrain.of(waveform, draws, length)
    symbols = draws.symbols(table, train.count + 1)
    x = train.shape(symbols[:, :1])
    x[:, 1] = train.shape(symbols[:, 1:], advance=0.5)[:, 0]
    return x


def quarter_pi_dqpsk(waveform: Waveform, draws: Draws, length: int) -> Floats:
    train = PulseTrain.of(waveform, draws, length)
    steps = integers(draws, range(1, 8, 2), train.count).astype(np.int64)
    eighths = (np.cumsum(steps, axis=1) + draws.index(2)[:, None]) % 8
    return train.shape(_EIGHTHS[:, eighths].transpose(1, 0, 2))


def fsk(
    waveform: Waveform,
    draws: Draws,
    length: int,
    *,
    order: int = 2,
    index: float | None = None,
    gaussian: bool = False,
) -> Floats:
    """Continuous phase. Neighbouring tones are `index` times the symbol rate apart."""
    if gaussian:
        bank = pulse_bank(f"gaussian-phase-{waveform.gaussian_span}", waveform.bt, 8)
    else:
        bank = pulse_bank("triangle", (0, 0), 2)
    train = PulseTrain.of(waveform, draws, length, bank)
    spacing = draws.within(waveform.fsk_index if index is None else (index, index))
    levels = integers(draws, range(1 - order, order, 2), train.count)
    turns = np.cumsum(levels, axis=1) * (spacing[:, None] / 2).astype(np.float32)
    return constant_envelope(train.shape(turns[:, None])[:, 0])


def _slotted(waveform: Waveform, draws: Draws, length: int, words: Floats) -> Floats:
    """A stream of the rows of `words`, entered at any slot. A slot lasts one `symbol`."""
    train = PulseTrain.of(waveform, draws, length)
    width = words.shape[1]
    chosen = integers(draws, range(len(words)), train.count // width + 2).astype(np.int64)
    slots = words[chosen].reshape(len(draws), -1) / np.sqrt(np.mean(words))
    return train.shape(enter_anywhere(slots, draws, width, train.count)[:, None])


def enter_anywhere(stream: np.ndarray, draws: Draws, period: int, count: int) -> np.ndarray:
    """`count` items of each row, from a random place in its first `period`."""
    windows = np.lib.stride_tricks.sliding_window_view(stream, count, axis=1)
    return windows[np.arange(len(draws)), draws.index(period)]


def ppm(waveform: Waveform, draws: Draws, length: int, *, order: int) -> Floats:
    return _slotted(waveform, draws, length, np.eye(order, dtype=np.float32))


def pwm(waveform: Waveform, draws: Draws, length: int) -> Floats:
    return _slotted(waveform, draws, length, np.tri(_PWM_SLOTS - 1, _PWM_SLOTS, dtype=np.float32))
