"""One transmission, and what is known of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NOISE, UNKNOWN = "noise", "unknown"


class Evidence(NamedTuple):
    """The best guess, even for a burst that is called `unknown`."""

    label: str
    share: float
    """Its mean probability over the frames, among the classes that could be chosen."""
    known: NDArray[np.float64]
    right: NDArray[np.float64]
    """With `known`, the signs that a profile's weights apply to."""


@dataclass(frozen=True, kw_only=True)
class Burst:
    """Times are in samples of the capture, and frequencies in cycles a sample."""

    start: int
    length: int
    centre: float
    bandwidth: float
    symbol_rate: float | None
    snr_db: float | None
    """Signal over the noise within `bandwidth`. None if the signal leaves no noise to be seen."""
    label: str
    family: str
    confidence: float
    frames: int
    """How many frames the model saw."""
    evidence: Evidence | None = field(default=None, compare=False, repr=False)

    @property
    def energy(self) -> float:
        """In units of the noise's density. A signal that hides the noise counts as 30 dB."""
        snr_db = 30 if self.snr_db is None else self.snr_db
        return self.length * self.bandwidth * 10 ** (snr_db / 10)


def overall_label(bursts: Iterable[Burst]) -> str:
    """The label with the most energy, or `noise` if there is no burst."""
    energies: defaultdict[str, float] = defaultdict(float)
    for burst in bursts:
        energies[burst.label] += burst.energy
    return strongest(energies)


def strongest(energies: Mapping[str, float]) -> str:
    return max(energies, key=energies.__getitem__, default=NOISE)
