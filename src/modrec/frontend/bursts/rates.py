"""The symbol rate, from the spectral line that a signal's transitions make."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import fft

from modrec.frontend.bursts.spectra import Powers, Samples, line_strengths, power

_FEWEST_SYMBOLS = 20
_PLAIN = 3  # A line this many times stronger than it need be, near the width, ends the search.
_CHANCE = 9  # Noise passes for a line once in e^9 bursts.


def symbol_rate(samples: Samples, lowest: float, highest: float) -> float | None:
    """In cycles a sample, or None if no line stands out between the limits."""
    size = len(samples)
    first, last = max(int(lowest * size), _FEWEST_SYMBOLS), min(int(highest * size), size // 2 - 2)
    if last - first < 16:
        return None
    needed, found = np.log(3 * (last - first)) + _CHANCE, []
    for feature in _features(samples):
        row = fft.rfft(feature)[first - 1 : last + 2]
        # The difference of two neighbours catches a line that falls between them.
        heights = np.maximum(power(row[1:]), power(np.diff(row)) / 2)
        found.append((row, line_strengths(heights, min(12 + len(heights) // 40, 64))))
        if found[-1][1].max() > _PLAIN * needed and found[-1][1].argmax() > len(heights) / 3:
            break
    spectra, strengths = map(np.stack, zip(*found, strict=True))
    which, place = np.unravel_index(strengths.argmax(), strengths.shape)
    best = strengths[which, place]
    if best < needed:
        return None
    for harmonic in (4, 3, 2):
        near = max(round((first + place) / harmonic) - first - 1, 0)
        beside = strengths[:, near : near + 3]
        if near and beside.max() > max(_CHANCE + 4, best / 30):
            which, offset = np.unravel_index(beside.argmax(), beside.shape)
            place = near + offset
            break
    row = spectra[which]
    peak = int(np.clip(place + np.abs(row[place : place + 2]).argmax(), 1, len(row) - 2))
    before, at, after = row[peak - 1 : peak + 2]
    fraction = np.clip(((before - after) / (2 * at - before - after)).real, -1, 1)  # Jacobsen.
    return float(first - 1 + peak + fraction) / size


def _features(samples: Samples) -> Iterator[Powers]:
    """The envelope shows shaped pulses, its steps show square ones, and the last shows FSK."""
    yield power(samples)
    earlier = np.roll(samples, 1)
    yield power(samples - earlier)
    turns = samples * earlier.conj()
    yield power(turns - np.roll(turns, 1))
