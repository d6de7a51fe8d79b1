"""Blind equalisation by the constant modulus algorithm."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modrec.features.extractor import Complex, power, require_length, unit_power


def equalised(symbols: Complex, taps: int, steps: int = 12) -> Complex:
    """Godard's constant-modulus cost, descended on the whole frame in whitened coordinates."""
    if taps == 1:
        return symbols
    require_length(symbols, 2 * taps)
    windows = np.ascontiguousarray(sliding_window_view(symbols, taps, axis=1))
    adjoint = windows.conj().transpose(0, 2, 1) / windows.shape[1]
    ridge = 1e-3 * np.eye(taps, dtype=np.float32)
    projection = np.linalg.inv(adjoint @ windows + ridge) @ adjoint
    output = unit_power(windows[:, :, taps // 2])
    for _ in range(steps):
        energy = power(output)
        error = output * (energy - np.square(energy).mean(axis=1, keepdims=True))
        output = unit_power(output - 0.7 * (windows @ (projection @ error[:, :, None]))[:, :, 0])
    return output
