"""Tests that tell a signal from Gaussian noise of the same spectrum."""

from __future__ import annotations

import numpy as np
from scipy import fft

from modrec.frontend.bursts.spectra import Samples, line_strengths, power

_SURE_LINE = 30  # Noise passes this in one bin of e^30.


def is_flat_topped(samples: Samples, clearly: float = 1) -> bool:
    """Whether the fourth cumulant is clearly negative, as it is for any constellation."""
    samples = _standard(samples)
    realness = abs(np.mean(np.square(samples))) ** 2
    cumulant = np.mean(np.square(power(samples))) - realness - 2 * np.mean(power(samples))
    return bool(cumulant < -clearly * (1 + 1.5 * realness) * (0.15 + 9 / len(samples) ** 0.5))


def has_cycles(samples: Samples) -> bool:
    """Whether there is a constellation, a symbol rate, a doubled carrier or a cyclic prefix."""
    if is_flat_topped(samples):
        return True
    standard = _standard(samples)
    rates = line_strengths(power(fft.rfft(power(standard) - 1)))[64:]
    # Upsampled noise has a rate too, and real noise a doubled carrier at zero.
    if rates.max(initial=0) > _SURE_LINE and is_flat_topped(samples, 0.4):
        return True
    doubled = line_strengths(power(fft.fft(np.square(standard))))[1:]
    return bool(doubled.max(initial=0) > _SURE_LINE) or has_prefix(samples)


def has_prefix(samples: Samples) -> bool:
    """Whether the samples repeat at some lag, as OFDM's do after one FFT."""
    spectrum = power(fft.fft(_standard(samples), fft.next_fast_len(len(samples))))
    # A spur would repeat at every lag, and so hide the one.
    np.minimum(spectrum, 20 * np.average(spectrum, weights=np.sqrt(spectrum) + 1e-20), out=spectrum)
    echoes = power(fft.rfft(spectrum))
    first = int(24 * echoes[:64].sum() / max(echoes[0], 1e-30))
    lags = echoes[first : len(samples) // 4]
    return len(lags) > 64 and bool(line_strengths(lags, 256).max() > 0.6 * _SURE_LINE)


def _standard(samples: Samples) -> Samples:
    """Of zero mean and unit power, or else all zero."""
    centred = samples - samples.mean()
    centred /= np.abs(centred.view(np.float32)).max() or 1
    return centred / (np.sqrt(power(centred).mean()) or 1)
