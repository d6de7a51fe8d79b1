"""A burst's samples to the frames that a model takes."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from modrec.frontend.bursts.pieces import Piece, overlap
from modrec.frontend.bursts.spectra import Samples, power
from modrec.frontend.bursts.tracking import BLOCK, Tracker
from modrec.frontend.bursts.tuning import tune

_FEWEST_FRAMES = 4
_ALL = slice(None)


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
    within: slice = _ALL,
) -> Samples:
    """Complex (N, length) frames of one known burst, tuned as `classify` would tune them.

    It is the strongest signal `within` those samples and, if they are given, between `low` and
    `high` cycles a sample. The samples about it show the floor; start them where a block starts.
    """
    samples = np.ascontiguousarray(samples, np.complex64)
    start, stop, _ = within.indices(len(samples))
    band = (-0.5, 0.5) if low is None or high is None else (low, high)
    tracker = Tracker(real)
    found = [p for at in range(0, len(samples), BLOCK) for p in tracker.add(samples[at:][:BLOCK])]
    there = [
        piece
        for piece in (*found, *tracker.close())
        if min(piece.stop, stop) - max(piece.start, start) > (stop - start) / 8
        and overlap(piece.core, band) > piece.width / 2
    ]
    marked = _between(max(band[0], 0), band[1]).mirrored() if real else _between(*band)
    piece = max(there, key=lambda one: one.power, default=marked)
    return cut(tune(samples[within], piece, period).samples, length)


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
