"""The Hough transform for lines: one sparse matrix of ones, applied to many frames at once."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from modrec.features.extractor import Complex
from modrec.features.images.diagrams import MAX_SIZE, Diagram, Images
from modrec.features.options import within

_FRAMES_PER_WORD = 8  # A byte each. In `MAX_SIZE` pixels a side, no line has 256 votes.
_MOST_WORDS = 32
_LEVELS = (1.0, 3.0, 9.0)  # Times the density of points spread evenly.


@dataclass(frozen=True, kw_only=True)
class Hough(Diagram):
    """Votes of the constellation's pixels above three densities: (N, 3, offsets, angles)."""

    angles: int = within(32, 2, MAX_SIZE)

    def __call__(self, frames: Complex) -> Images:
        density, first = self.density(frames), _offsets(self.size) // 2 - self.size // 2
        votes = np.stack([hough(density > level, self.angles) for level in _LEVELS], axis=1)
        # Lines further out cross only the corners.
        return votes[:, :, first : first + self.size] / np.float32(self.size)


def hough(lit: NDArray[np.bool_], angles: int) -> NDArray[np.uint8]:
    """(N, S, S) to votes (N, offsets, angles): how many lit pixels lie on each line.

    Angles cover a half turn. Offsets are whole pixels, out to the corners on either side of pixel
    (S // 2, S // 2).
    """
    size = lit.shape[-1]
    flat = np.ascontiguousarray(lit).reshape(len(lit), size * size).view(np.uint8)
    votes = np.empty((len(lit), _offsets(size) * angles), np.uint8)
    _vote(flat, *_lines(size, angles), votes)
    return votes.reshape(len(lit), _offsets(size), angles)


def _offsets(size: int) -> int:
    return 2 * round(math.sqrt(2) * (size // 2)) + 1


@lru_cache(maxsize=4)
def _lines(size: int, angles: int) -> tuple[NDArray[np.uint64], NDArray[np.uint16]]:
    """Where each line starts in a list of all lines' pixels, and that list."""
    y, x = np.indices((size, size)).reshape(2, -1, 1) - size // 2
    t, count = np.pi * np.arange(angles) / angles, _offsets(size)
    # The nudge keeps a pixel on an edge on one side, whatever the platform's last bit.
    offsets = np.floor(x * np.cos(t) + y * np.sin(t) + 0.5 + 1e-9).astype(np.intp) + count // 2
    lines = (offsets * angles + np.arange(angles)).ravel()
    order = np.argsort(lines, kind="stable")
    starts = np.searchsorted(lines[order], np.arange(count * angles + 1))
    return starts.astype(np.uint64), (order // angles).astype(np.uint16)


@njit(cache=True, nogil=True)
def _vote(lit: Any, starts: Any, pixels: Any, votes: Any) -> None:
    words = min(len(lit) // _FRAMES_PER_WORD + 1, _MOST_WORDS)
    across = np.zeros((lit.shape[1] + 1, words), np.uint64)
    sums = np.empty((votes.shape[1], words), np.uint64)
    packed, unpacked = np.empty(lit.shape[1], np.uint64), np.empty(len(sums), np.uint64)
    for first in range(0, len(lit), words * _FRAMES_PER_WORD):
        count = min(len(lit) - first, words * _FRAMES_PER_WORD)
        for frame in range(0, count, _FRAMES_PER_WORD):
            packed[:] = 0
            for byte in range(min(count - frame, _FRAMES_PER_WORD)):
                row, shift = lit[first + frame + byte], np.uint64(8 * byte)
                for pixel in range(len(packed)):
                    packed[pixel] |= np.uint64(row[pixel]) << shift
            for pixel in range(len(packed)):
                across[pixel, frame // _FRAMES_PER_WORD] = packed[pixel]
        _add_lines(across, starts, pixels, sums)
        for frame in range(0, count, _FRAMES_PER_WORD):
            for line in range(len(unpacked)):
                unpacked[line] = sums[line, frame // _FRAMES_PER_WORD]
            for byte in range(min(count - frame, _FRAMES_PER_WORD)):
                row, shift = votes[first + frame + byte], np.uint64(8 * byte)
                for line in range(len(unpacked)):
                    row[line] = unpacked[line] >> shift


@njit(nogil=True)
def _add_lines(across: Any, starts: Any, pixels: Any, sums: Any) -> None:
    """The last row of `across` is dark, and pads each line to a multiple of four pixels."""
    ever_lit, kept = np.zeros(len(across), np.uint8), np.empty(2 * MAX_SIZE + 3, np.uint16)
    for pixel in range(len(across)):
        for word in range(across.shape[1]):
            ever_lit[pixel] |= across[pixel, word] != 0
    sums[:] = 0
    for line in range(len(sums)):
        count = 0
        for at in range(starts[line], starts[line + 1]):
            kept[np.uint64(count)] = pixels[at]
            count += ever_lit[pixels[at]]
        kept[count] = kept[count + 1] = kept[count + 2] = len(across) - 1
        for at in range(0, count, 4):
            a, b, c, d = kept[at], kept[at + 1], kept[at + 2], kept[at + 3]
            for word in range(across.shape[1]):
                sums[line, word] += (
                    across[a, word] + across[b, word] + across[c, word] + across[d, word]
                )
