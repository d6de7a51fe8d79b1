"""Symbols in plain noise, made without the signals package's transmitter."""

import numpy as np

from modrec.signals.constellations import CONSTELLATIONS


def noisy(name, snr_db, frames=1, length=4096, *, phase=0.0, seed=0):
    """Complex64 (frames, length), with signal and noise adding up to unit power."""
    rng = np.random.default_rng(seed)
    share = 1 / (1 + 10 ** (snr_db / 10))
    noise = rng.normal(size=(frames, 2 * length)).view(complex) * np.sqrt(share / 2)
    sent = rng.choice(CONSTELLATIONS[name], (frames, length)) * np.exp(1j * phase)
    return (np.sqrt(1 - share) * sent + noise).astype(np.complex64)
