"""The density of a symbol in complex Gaussian noise."""

from __future__ import annotations

import numpy as np

from modrec.features.extractor import Complex, Real


def log_density(
    received: Complex, points: Complex, variance: Real | float, *, nearest: bool = False
) -> Real:
    """Averaged over equally likely `points`, or given the `nearest` of them.

    `variance` is the noise's whole power, and broadcasts against `received`.
    """
    along = points.reshape(-1, *[1] * received.ndim)
    exponents = np.square(received.real.astype(np.float32) - along.real.astype(np.float32))
    exponents += np.square(received.imag.astype(np.float32) - along.imag.astype(np.float32))
    least = exponents.min(axis=0)
    given_nearest = -least / variance - np.log(np.pi * variance)
    if nearest:
        return given_nearest
    exponents -= least
    exponents *= -1 / np.asarray(variance, np.float32)
    np.maximum(exponents, -60, out=exponents)  # Subnormal numbers are slow.
    return given_nearest + np.log(np.exp(exponents, out=exponents).mean(axis=0))
