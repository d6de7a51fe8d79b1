"""A burst's samples to the frames that a model takes."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from modrec.frontend.bursts.pieces import Piece
from modrec.frontend.bursts.spectra import Samples, power
from modrec.frontend.bursts.tracking import BLOCK, Tracker
from modrec.frontend.bursts.tuning import tune

_FEWEST_FRAMES = 4


def cut(samples: Samples, length: int, most: int | None = None, period: int = 8) -> Samples:
    """Frames that cover the samples, less those that are nearly silent.

    A short burst gives frames that overlap. One shorter than a frame is repeated, in whole
    periods, so that its symbols keep their timing.
    """
    if len(samples) <= length:
        whole = samples[: len(samples) // period * period or None]
        return np.resize(whole, (1 if len(samples) == length else _FEWEST_FRAMES, length))
    count = max(-(-len(samples) // length), _FEWEST_FRAMES)
    starts = np.linspace(0, len(samples) - length, count).astype(np.intp)
    frames = np.lib.stride_tricks.sliding_window_view(samples, length)[starts]
    energy = power(frames).sum(axis=1)
    kept = np.flatnonzero(energy >= 0.3 * np.sort(energy)[3 * count // 4])
    return frames[
        kept[np.linspace(0, len(kept) - 1, min(len(kept), most or count)).astype(np.intp)]
    ]


def trimmed(samples: Samples, margin: int) -> tuple[int, int]:
    """Where the signal starts and stops, if either lies within `margin` of an end."""
    if len(samples) < 32:
        return 0, len(samples)
    envelope = power(samples)
    envelope = envelope - envelope.mean() / 3
    margin = min(margin, len(samples) // 2 - 8)
    first, last = (
        int(np.concatenate([[0], np.cumsum(part[:margin])]).argmin())
        for part in (envelope, envelope[::-1])
    )
    return first, len(samples) - last


def frames_of(
    samples: ArrayLike,
    low: float | None = None,
    high: float | None = None,
    *,
    length: int = 1024,
    period: float = 8,
    real: bool = False,
) -> Samples:
    """Complex (N, length) frames of one known burst, tuned as `classify` would tune them.

    `low` and `high` bound its band, in cycles a sample. Otherwise it is the strongest signal there.
    """
    samples = np.ascontiguousarray(samples, np.complex64)
    if low is None or high is None:
        tracker = Tracker(real)
        found = [*tracker.add(samples[:BLOCK]), *tracker.close()]
        piece = max(found, key=lambda one: one.energy, default=_between(-0.5, 0.5))
    else:
        piece = _between(max(low, 0), high).mirrored() if real else _between(low, high)
    return cut(tune(samples, piece, period).samples, length)


def _between(low: float, high: float) -> Piece:
    room = (high - low) / 2
    return Piece(
        start=0,
        stop=0,
        skirts=(low, high),
        core=(low, high),
        room=(room, room),
        power=0,
        noise=None,
    )
