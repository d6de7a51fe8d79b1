"""Moments and cumulants to eighth order. M_pq and C_pq have p factors, q of them conjugated."""

from __future__ import annotations

from dataclasses import dataclass
from math import comb

import numpy as np

from modrec.features.extractor import Complex, Extractor, Real, power, require_length, unit_power
from modrec.features.options import one_of, within

Table = dict[tuple[int, int], Complex]

_SAMPLES_IN_CACHE = 1 << 13


def moments(frames: Complex, order: int) -> Table:
    """M_pq, the mean of x^(p - q) conj(x)^q, for all q <= p <= `order`."""
    step = max(1, _SAMPLES_IN_CACHE // frames.shape[1])
    blocks = np.split(frames, range(step, len(frames), step))
    sums = np.concatenate([_power_sums(block, order) for block in blocks], dtype=np.float64)
    means = (sums[:, ::2] + 1j * sums[:, 1::2]).transpose(1, 0, 2) / frames.shape[1]
    table = {}
    for p in range(order + 1):
        for q in range(p // 2 + 1):
            table[p, p - q] = means[p - 2 * q, :, q].conj()
            table[p, q] = means[p - 2 * q, :, q]
    return table


def _power_sums(frames: Complex, order: int) -> Real:
    """(N, 2 k + part, q): the sums of the real and imaginary parts of x^k |x|^2q."""
    count, length = frames.shape
    raised = np.empty((order + 1, 2, count, length), frames.real.dtype)
    energies = np.empty((order // 2 + 1, count, length), raised.dtype)
    raised[0, 0], raised[0, 1], raised[1, 0], raised[1, 1] = 1, 0, frames.real, frames.imag
    energies[0], energies[1], twice_real = 1, power(frames), 2 * frames.real
    for k in range(2, order + 1):  # x^2 = 2 Re(x) x - |x|^2, so the planes never mix.
        np.multiply(raised[k - 1], twice_real, out=raised[k])
        raised[k] -= raised[k - 2] * energies[1]
    for q in range(2, len(energies)):
        np.multiply(energies[q - 1], energies[1], out=energies[q])
    return raised.reshape(-1, count, length).transpose(1, 0, 2) @ energies.transpose(1, 2, 0)


def cumulants(moment: Table) -> Table:
    """By the recursion that ties a moment to the lower cumulants, which holds for any mean."""
    table: Table = {}
    for p, q in sorted(moment)[1:]:
        if p == q:
            table[p, q] = table[p, 0].conj()
            continue
        table[p, q] = moment[p, q] - sum(
            comb(p - q - 1, plain)
            * comb(q, starred)
            * table[plain + starred + 1, starred]
            * moment[p - 1 - plain - starred, q - starred]
            for plain in range(p - q)
            for starred in range(q + 1)
            if plain + starred < p - 1
        )
    return table


@dataclass(frozen=True, kw_only=True)
class Moments(Extractor):
    """|M_10|, then M_pq for even p and q <= p / 2. M_21 is left out, since it is always 1."""

    order: int = within(8, 2, 8)
    phase: str = one_of("unknown", "known")
    """If it is unknown, what a rotation changes is given as a magnitude; else as its real part."""
    differential: bool = False
    """Take those of x[n] conj(x[n - 1]), which a carrier's phase does not turn."""

    def __call__(self, frames: Complex) -> Real:
        if self.differential:
            require_length(frames, 2)
            frames = unit_power(frames[:, 1:] * frames[:, :-1].conj())
        table = self.table(frames)
        keys = [(p, q) for p in range(2, self.order + 1, 2) for q in range(p // 2 + 1)]
        keys.remove((2, 1))
        columns = [
            table[p, q].real if p == 2 * q or self.phase == "known" else abs(table[p, q])
            for p, q in [(1, 0), *keys]
        ]
        return np.stack(columns, axis=1)

    def table(self, frames: Complex) -> Table:
        return moments(frames, self.order)


@dataclass(frozen=True, kw_only=True)
class Cumulants(Moments):
    """|C_10|, C_20, C_40, C_41, C_42, C_60 and so on, of frames of unit power."""

    def table(self, frames: Complex) -> Table:
        return cumulants(moments(frames, self.order))
