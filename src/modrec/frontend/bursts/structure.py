"""Tests that tell a signal from Gaussian noise of the same spectrum. Samples have unit power."""

from __future__ import annotations

import numpy as np
from scipy import fft

from modrec.frontend.bursts.spectra import Samples, line_strengths, power

_SURE_LINE = 30  # Noise passes this in one bin of e^30.


def is_flat_topped(samples: Samples, real: bool) -> bool:
    """Whether the fourth cumulant is clearly negative, as it is for any constellation."""
    cumulant = np.mean(np.square(power(samples))) - abs(np.mean(np.square(samples))) ** 2 - 2
    if not power(samples).any():
        return False
    return bool(cumulant < -(2.5 if real else 1) * (0.15 + 9 / len(samples) ** 0.5))


def has_cycles(samples: Samples, real: bool) -> bool:
    """Whether there is a constellation, a symbol rate, a doubled carrier or a cyclic prefix."""
    if is_flat_topped(samples, real):
        return True
    envelope = power(samples)
    if line_strengths(power(fft.rfft(envelope - envelope.mean())))[64:].max(initial=0) > _SURE_LINE:
        return True
    if not real and line_strengths(power(fft.fft(np.square(samples)))).max() > _SURE_LINE:
        return True
    return has_prefix(samples)


def has_prefix(samples: Samples) -> bool:
    """Whether the samples repeat at some lag, as OFDM's do after one FFT."""
    size = fft.next_fast_len(len(samples))
    spectrum = power(fft.fft(samples, size))
    # Spurs repeat at every lag, and so hide nothing, once they are cut to the signal's level.
    np.minimum(spectrum, 20 * np.average(spectrum, weights=np.sqrt(spectrum) + 1e-20), out=spectrum)
    echoes = power(fft.rfft(spectrum))
    first = int(24 * echoes[:64].sum() / max(echoes[0], 1e-30))
    lags = echoes[first : len(samples) // 4]
    return len(lags) > 64 and bool(line_strengths(lags, 256).max() > 0.6 * _SURE_LINE)
