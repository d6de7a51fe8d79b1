"""Joins the pieces of successive blocks into whole bursts, and keeps their samples meanwhile."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace

import numpy as np

from modrec.errors import InputError
from modrec.frontend.bursts.finding import find_pieces
from modrec.frontend.bursts.floor import Floor, find_floor
from modrec.frontend.bursts.pieces import Piece, overlap, union
from modrec.frontend.bursts.spectra import BINS, CELL, Samples, spectrogram

BLOCK = 1 << 17
LONGEST_BURST = 1 << 22  # A longer signal is reported in parts.
_DEEPEST_FADE = 150
_FEWEST_SAMPLES = 32
_SHORT = 8 * CELL  # Too little for a band to be judged by.


class Tracker:
    """Give it blocks of `BLOCK` samples. Only the last before `close` may be shorter."""

    def __init__(self, real: bool, position: int = 0) -> None:
        self.position = position
        self._real = real
        self._open: list[Piece] = []
        self._blocks: deque[tuple[int, Samples]] = deque()
        self._floors: dict[int, Floor] = {}

    def add(self, block: Samples) -> list[Piece]:
        """The bursts that have ended. `samples` can read them until the next call."""
        needed = min((track.start for track in self._open), default=self.position) - CELL
        while self._blocks and self._blocks[0][0] + BLOCK <= needed:
            self._blocks.popleft()
        self._blocks.append((self.position, block))
        for piece in sorted(self._pieces(block), key=lambda piece: piece.start):
            start, stop = self.position + piece.start, self.position + piece.stop
            self._link(replace(piece, start=start, stop=stop))
        self.position += len(block)
        over = [
            self.position - track.stop > track.gap + CELL
            or self.position - track.start >= LONGEST_BURST
            for track in self._open
        ]
        ended = [track for track, done in zip(self._open, over, strict=True) if done]
        self._open = [track for track, done in zip(self._open, over, strict=True) if not done]
        return ended

    def close(self) -> list[Piece]:
        ended, self._open = self._open, []
        return ended

    @property
    def span(self) -> tuple[int, int]:
        """The samples that are held."""
        return self._blocks[0][0], self.position

    def samples(self, start: int, stop: int) -> Samples:
        return np.concatenate(
            [block[max(start - at, 0) : max(stop - at, 0)] for at, block in self._blocks]
        )

    def _pieces(self, block: Samples) -> list[Piece]:
        if self._real:
            block = block - block.mean()  # Ambient light, or a lamp's bias.
        values = block.view(np.float32)
        peak = float(max(values.max(), -values.min()))
        if not math.isfinite(peak):
            place = self.position + int(np.isfinite(block).argmin())
            raise InputError(f"sample {place} is NaN or infinite; check the sample type")
        if not peak or len(block) < _FEWEST_SAMPLES:
            return []
        # A power of two keeps float32 in range at any gain, and changes nothing else.
        exponent = round(math.log2(peak) / 24) * 24
        block = np.ldexp(values, -exponent).view(np.complex64) if exponent else block
        rows, cells = spectrogram(block)
        scale = 4.0**exponent
        floor = find_floor(block, cells, self._floors.get(exponent))
        self._floors = {exponent: floor}
        if self._real:  # The lower half of the spectrum only mirrors the upper.
            cells[:, BINS // 2 + 1 :] = floor.lines[BINS // 2 + 1 :] = 0
        pieces = (
            replace(piece, power=piece.power * scale, noise=piece.noise and piece.noise * scale)
            for piece in find_pieces(block, rows, cells, floor)
        )
        return [piece.mirrored() if self._real else piece for piece in pieces]

    def _link(self, piece: Piece) -> None:
        for place, track in enumerate(self._open):
            if _continues(piece, track):
                self._open[place] = _joined(track, piece)
                return
        self._open.append(piece)


def _continues(piece: Piece, track: Piece) -> bool:
    steady, shared = piece.steady or track.steady, overlap(piece.core, track.core)
    narrow, wide = sorted((piece.width, track.width))
    weak, strong = sorted((piece.power, track.power))
    if piece.start - track.stop > max(piece.gap, track.gap, 2 * CELL * steady):
        return False
    if steady:
        return strong < 5 * weak and shared > wide / 3
    if strong > _DEEPEST_FADE * weak:
        return False
    if min(piece.stop - piece.start, track.stop - track.start) < _SHORT:
        return shared > 0 and (wide < 8 * narrow or piece.start <= track.stop)
    return shared > max(narrow / 2, wide / 4)


def _joined(track: Piece, piece: Piece) -> Piece:
    lesser, main = sorted((track, piece), key=lambda one: one.energy)
    start, stop = min(track.start, piece.start), max(track.stop, piece.stop)
    if lesser.energy > main.energy / 8:
        room = min(main.room[0], lesser.room[0]), min(main.room[1], lesser.room[1])
        main = replace(main, skirts=union(main.skirts, lesser.skirts), room=room)
    return replace(
        main,
        start=start,
        stop=stop,
        noise=min((one.noise for one in (track, piece) if one.noise is not None), default=None),
        gap=max(main.gap, piece.gap),
        steady=track.steady and piece.steady,
    )
