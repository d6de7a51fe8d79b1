"""A block's spectrogram, and the small pieces of spectral arithmetic that the other steps share."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Samples = NDArray[np.complex64]
Powers = NDArray[np.float32]

BINS = 256
ROWS_PER_CELL = 4
CELL = BINS * ROWS_PER_CELL
LOOKS_PER_BIN = 2.2  # Independent values in a cell, for each bin of a wide band.
LOOKS = 7.0  # In one cell, which is smoothed over three bins.

_HANN = np.hanning(BINS + 1)[:-1]
_WINDOW = np.repeat(_HANN / np.linalg.norm(_HANN), 2).astype(np.float32)


def power(values: NDArray[np.complexfloating]) -> Powers:
    return np.square(values.real) + np.square(values.imag)


def spectrogram(block: Samples) -> tuple[Powers, Powers]:
    """A row for each `BINS` samples, and a smoothed cell for each `CELL`, in the FFT's order.

    White noise gives its own power in every bin.
    """
    whole = block[: len(block) // CELL * CELL] if len(block) >= CELL else np.resize(block, CELL)
    windowed = (whole.view(np.float32).reshape(-1, 2 * BINS) * _WINDOW).view(np.complex64)
    rows = power(fft.fft(windowed, overwrite_x=True))
    cells = rows.reshape(-1, ROWS_PER_CELL, BINS).mean(axis=1)
    return rows, (cells + np.roll(cells, 1, axis=1) + np.roll(cells, -1, axis=1)) / 3


def band_of(spectrum: Samples, first: int, count: int) -> Samples:
    """`count` bins from `first`, across the band's edge if need be."""
    first %= len(spectrum)
    return np.concatenate(
        [spectrum[first : first + count], spectrum[: max(first + count - len(spectrum), 0)]]
    )


def around(spectrum: Powers, width: int) -> Powers:
    """Each bin's `width` neighbours along a new last axis. The band's edges meet."""
    half = width // 2
    wrapped = np.concatenate([spectrum[-half:], spectrum, spectrum[:half]])
    return np.lib.stride_tricks.sliding_window_view(wrapped, 2 * half + 1)


def without_humps(spectrum: Powers, width: int) -> Powers:
    """What is left once all that is narrower than `width` bins is cut off."""
    return around(around(spectrum, width).min(axis=1), width).max(axis=1)


def line_strengths(spectrum: Powers, group: int = 64) -> Powers:
    """Each bin's power over the level of the continuum around it."""
    groups = max(len(spectrum) // group, 1)
    size = len(spectrum) // groups
    middle = np.partition(spectrum[: groups * size].reshape(groups, size), size // 2)[:, size // 2]
    level = np.maximum(middle, np.maximum(np.append(middle[1:], 0), np.append(0, middle[:-1])))
    levels = np.repeat(level / np.log(2), size)
    levels = np.append(levels, np.full(len(spectrum) - len(levels), levels[-1]))
    return spectrum / np.maximum(levels, 1e-30)


def occupied(spectrum: NDArray[np.floating], share: float) -> tuple[float, float]:
    """The ends of the middle `share` of the power, in bins from the first one's lower edge."""
    total = np.maximum.accumulate(np.concatenate([[0], np.cumsum(spectrum, dtype=np.float64)]))
    tail = (1 - share) / 2
    low, high = np.interp([tail * total[-1], (1 - tail) * total[-1]], total, np.arange(len(total)))
    return float(low), float(high)


def wrapped(frequency: float) -> float:
    return (frequency + 0.5) % 1 - 0.5
