"""The symbol rate, from the spectral line that a signal's transitions make."""

from __future__ import annotations

import numpy as np
from scipy import fft

from modrec.frontend.bursts.spectra import Samples, line_strengths, power

_FEWEST_SYMBOLS = 20
_CHANCE = 9  # Noise passes for a line once in e^9 bursts.


def symbol_rate(samples: Samples, lowest: float, highest: float) -> float | None:
    """In cycles a sample, or None if no line stands out between the limits."""
    size = len(samples)
    first, last = max(int(lowest * size), _FEWEST_SYMBOLS), min(int(highest * size), size // 2 - 2)
    if last - first < 16:
        return None
    turns = samples * np.roll(samples, 1).conj()
    # The envelope shows shaped pulses, its steps show square ones, and the last shows FSK.
    features = np.stack(
        [power(samples), power(samples - np.roll(samples, 1)), power(turns - np.roll(turns, 1))]
    )
    spectra = fft.rfft(features)[:, first - 1 : last + 2]
    # The difference of two neighbours catches a line that falls between them.
    heights = np.maximum(power(spectra[:, 1:]), power(np.diff(spectra)) / 2)
    strengths = np.stack([line_strengths(row, min(12 + len(row) // 40, 64)) for row in heights])
    feature, place = np.unravel_index(strengths.argmax(), strengths.shape)
    needed, best = np.log(strengths.size) + _CHANCE, strengths[feature, place]
    if best < needed:
        return None
    for harmonic in (4, 3, 2):
        near = max(round((first + place) / harmonic) - first - 1, 0)
        beside = strengths[:, near : near + 3]
        if near and beside.max() > max(_CHANCE + 4, best / 30):
            feature, offset = np.unravel_index(beside.argmax(), beside.shape)
            place = near + offset
            break
    row = spectra[feature]
    peak = int(np.clip(place + np.abs(row[place : place + 2]).argmax(), 1, len(row) - 2))
    before, at, after = row[peak - 1 : peak + 2]
    fraction = np.clip(((before - after) / (2 * at - before - after)).real, -1, 1)  # Jacobsen.
    return float(first - 1 + peak + fraction) / size
