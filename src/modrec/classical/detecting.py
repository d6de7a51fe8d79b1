"""A detector on a stream of samples: its boxes, joined from frame to frame, as bursts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from modrec.classical.boxes import LEAST_CONFIDENCE, boxes_from
from modrec.errors import InputError
from modrec.features.extractor import TINY, Complex, Real
from modrec.frontend.bursts.burst import Burst
from modrec.frontend.classes import chosen_classes, family

_FRAMES_PER_CALL = 64
_SLACK = 1 / 12  # Of a frame. Boxes this close in time are one burst, and no burst is shorter.


@dataclass
class _Track:
    start: float
    stop: float
    votes: Real
    """For each class, its boxes' durations times their confidence."""
    edges: Real
    """The low and high edges, summed with the same weights."""
    frames: int = 1

    @property
    def band(self) -> Real:
        return self.edges / self.votes.sum()


class BoxRecogniser:
    """Has `Recogniser`'s methods. `cells` takes complex (N, `length`) frames to a detector's grids.

    Frames overlap by half, and each speaks for its middle half, where it sees the most around.
    """

    _held: Complex
    _first: int
    """Where `_held` starts in the stream."""
    _next: int
    """Where the next frame starts."""

    def __init__(
        self,
        cells: Callable[[Complex], Real],
        classes: Sequence[str],
        length: int,
        *,
        only: Sequence[str] = (),
        real: bool = False,
    ) -> None:
        self._cells, self._classes, self._length, self._real = cells, classes, length, real
        self._allowed = np.isin(range(len(classes)), chosen_classes(only, classes))
        self._restart(0)

    def feed(self, samples: ArrayLike) -> list[Burst]:
        """The bursts that ended within the frames that these samples complete."""
        samples, length, hop = np.asarray(samples), self._length, self._length // 2
        if samples.ndim != 1 or samples.dtype.kind not in "cfi":
            raise InputError(f"samples must be a vector of numbers, not of shape {samples.shape}")
        self._held = np.concatenate([self._held, samples.astype(np.complex64)])
        bursts: list[Burst] = []
        while len(ahead := self._held[self._next - self._first :]) >= length:
            for grid in self._cells(sliding_window_view(ahead, length)[::hop][:_FRAMES_PER_CALL]):
                bursts += self._read(grid, self._next, self._next + (length + hop) // 2)
                self._next += hop
        # The last frame stays, in case the stream ends before the next is whole.
        dropped = max(0, self._next - hop - self._first)
        self._held, self._first = self._held[dropped:], self._first + dropped
        return bursts

    def skip(self, count: int) -> list[Burst]:
        """Samples were lost here. That ends every burst, and later ones count the gap."""
        bursts = self.finish()
        self._restart(self._first + count)
        return bursts

    def finish(self) -> list[Burst]:
        """The bursts that were still going on."""
        last, end = self._held[-self._length :], self._first + len(self._held)
        bursts = []
        if len(last):  # Too few samples for a frame are repeated.
            grid = self._cells(np.resize(last, (1, self._length)))[0]
            bursts = self._read(grid, end - len(last), end)
        bursts += self._ended(np.inf)
        self._restart(end)
        return bursts

    def _restart(self, position: int) -> None:
        self._first = self._next = self._judged = position
        self._held = np.empty(0, np.complex64)
        self._tracks: list[_Track] = []

    def _read(self, grid: Real, origin: int, until: int) -> list[Burst]:
        chances = (grid[:, 5:] + TINY) * self._allowed
        grid[:, 5:] = chances / chances.sum(axis=1, keepdims=True)
        for box in boxes_from(grid, LEAST_CONFIDENCE):
            start, stop = np.clip(origin + box[:2] * self._length, self._judged, until)
            # One channel shows each signal twice, about zero.
            if stop > start and not (self._real and box[3] < 0.5):
                votes = np.eye(len(self._classes))[int(box[4])] * (stop - start) * box[5]
                self._join(_Track(start, stop, votes, (box[2:4] - 0.5) * votes.sum()))
        self._judged = until
        return self._ended(until - _SLACK * self._length)

    def _join(self, piece: _Track) -> None:
        slack = _SLACK * self._length
        for track in self._tracks:
            (low, high), (other_low, other_high) = track.band, piece.band
            shared = min(high, other_high) - max(low, other_low)
            touching = piece.start < track.stop + slack and track.start < piece.stop + slack
            if touching and shared > min(high - low, other_high - other_low) / 2:
                track.start, track.stop = min(track.start, piece.start), max(track.stop, piece.stop)
                track.votes += piece.votes
                track.edges += piece.edges
                track.frames += 1
                return
        self._tracks.append(piece)

    def _ended(self, before: float) -> list[Burst]:
        ended = [track for track in self._tracks if track.stop < before]
        self._tracks = [track for track in self._tracks if track.stop >= before]
        return [self._burst(t) for t in ended if t.stop - t.start >= _SLACK * self._length]

    def _burst(self, track: _Track) -> Burst:
        (low, high), label = track.band.tolist(), self._classes[int(track.votes.argmax())]
        return Burst(
            start=round(track.start),
            length=round(track.stop) - round(track.start),
            centre=(low + high) / 2,
            bandwidth=high - low,
            symbol_rate=None,
            snr_db=None,
            label=label,
            family=family(label),
            confidence=min(1.0, float(track.votes.max() / (track.stop - track.start))),
            frames=track.frames,
        )
