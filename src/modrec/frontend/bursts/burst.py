"""One transmission, and what is known of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

NOISE, UNKNOWN = "noise", "unknown"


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


def overall_label(bursts: Iterable[Burst]) -> str:
    """The label that lasts longest, weighted by confidence. `unknown` wins only if it is alone."""
    votes: Counter[str] = Counter()
    for burst in bursts:
        votes[burst.label] += burst.length * burst.confidence  # type: ignore[assignment]
    known = [label for label, _ in votes.most_common() if label not in (NOISE, UNKNOWN)]
    return known[0] if known else UNKNOWN if UNKNOWN in votes else NOISE
