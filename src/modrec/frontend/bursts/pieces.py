"""A signal's share of one block, as the search hands it on."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from modrec.frontend.bursts.spectra import BINS, Powers, occupied

Band = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Piece:
    """Frequencies are in cycles a sample, and may pass 0.5 where it lies across the band's edge."""

    start: int
    stop: int
    skirts: Band
    """Where it meets the noise or a neighbour."""
    core: Band
    """What holds 90% of its power."""
    room: Band = (0.5, 0.5)
    """How far below and above its skirts the nearest other signal lies."""
    power: float
    noise: float | None
    """In the whole band, were it all as it is here."""
    gap: int = 0
    """The longest silence that would not end it."""
    steady: bool = False
    """Narrow, and there throughout: more likely the receiver's own than a transmission."""
    baseband: bool = False
    """Real, and on no carrier, as light keyed on and off is."""

    @property
    def energy(self) -> float:
        return self.power * (self.stop - self.start)

    @property
    def width(self) -> float:
        return self.core[1] - self.core[0]

    def mirrored(self) -> Piece:
        """From the upper half of a real spectrum. A signal on no carrier gets its lower half."""
        if self.core[0] > max(self.core[1] / 5, 1.5 / BINS):
            below = max(min(self.room[0], 0.8 * self.skirts[0]), 0)
            return replace(self, room=(below, max(min(self.room[1], 0.5 - self.skirts[1]), 0)))
        (_, skirt), (_, core), (_, room) = self.skirts, self.core, self.room
        skirts, room = (-min(skirt, 0.5), min(skirt, 0.5)), min(room, 0.5)
        return replace(self, skirts=skirts, core=(-core, core), room=(room, room), baseband=True)


def edges_of(bins: NDArray[np.intp]) -> Band:
    return (bins[0] - 0.5) / BINS, (bins[-1] + 0.5) / BINS


def core_of(spectrum: Powers, bins: NDArray[np.intp]) -> Band:
    low, high = occupied(spectrum[bins % BINS], 0.9)
    return edges_of(bins)[0] + low / BINS, edges_of(bins)[0] + high / BINS


def overlap(one: Band, other: Band) -> float:
    """The width that two bands share. If negative, the distance between them."""
    turns = round((sum(one) - sum(other)) / 2)
    return min(one[1], other[1] + turns) - max(one[0], other[0] + turns)


def union(one: Band, other: Band) -> Band:
    """Of the two ways round the band, the shorter."""
    turns = round((sum(one) - sum(other)) / 2)
    low = min(one[0], other[0] + turns)
    return low, min(max(one[1], other[1] + turns), low + 1)
