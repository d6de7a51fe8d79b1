"""Takes regions of a block's spectrogram one at a time, strongest first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modrec.frontend.bursts.pieces import Band, edges_of
from modrec.frontend.bursts.spectra import (
    BINS,
    CELL,
    LOOKS_PER_BIN,
    ROWS_PER_CELL,
    Powers,
    around,
)

Places = NDArray[np.intp]

MOST_REGIONS = 256  # In one block.
LONGEST_GAP = 1 << 17
DYNAMIC_RANGE = 1000  # Between two signals at one time.
_THRESHOLD = 5.5  # Noise passes this in about one cell of 10^10.
_GAP_SYMBOLS = 64
_GAP_PULSES = 36
_PULSE_AREA = 30  # Length times bandwidth. A transmission that carries data has more.
_SPREAD = 3.5  # Bins that the window and the smoothing add to any width.


@dataclass
class Region:
    on: Places
    """The cells in which it is lit."""
    bins: Places
    """Consecutive, and so not within 0 to BINS if they cross an edge."""
    spectrum: Powers
    """Above the background, in the FFT's order, and zero outside `bins`."""
    gap: int
    clipped: bool = False

    @property
    def power(self) -> float:
        return float(self.spectrum.sum())

    @property
    def band(self) -> Band:
        return edges_of(self.bins)


def regions(rows: Powers, cells: Powers, background: Powers) -> Iterator[Region]:
    reference = np.tile(background, (len(cells), 1))  # It rises where a region has been taken.
    for _ in range(MOST_REGIONS):
        excess = cells - _THRESHOLD * reference
        cell, peak = divmod(int(excess.argmax()), BINS)
        if excess[cell, peak] <= 0:
            return
        np.maximum(cells - reference, 0, out=excess)
        region = _grown(excess, reference, rows, cell, peak)
        span = reference[max(region.on[0] - 1, 0) : region.on[-1] + 2]
        taken = region.bins % BINS
        span[:, taken] = np.maximum(span[:, taken], 2 * region.spectrum[taken])
        reference[cell, peak] = cells[cell, peak]
        yield region


def _grown(excess: Powers, reference: Powers, rows: Powers, cell: int, peak: int) -> Region:
    """From one cell, by turns in time and in frequency. A slow sweep takes many turns."""
    core, size = np.arange(peak - 1, peak + 2), (0, 0)
    while True:
        gap = _longest_gap(rows, core % BINS, cell)
        on = _lit_cells(excess, reference, core % BINS, cell, gap)
        spectrum = excess[on].mean(axis=0)
        margin = reference[on].mean(axis=0) * (0.6 + 1.2 / len(on) ** 0.5)
        # A few cells give a ragged spectrum, whose dips are no valleys.
        smooth = spectrum if len(on) > 8 else around(spectrum, 3 if len(on) > 3 else 5).mean(axis=1)
        bins = _skirts(smooth, margin, core[smooth[core % BINS].argmax()])
        strong = bins[spectrum[bins % BINS] >= 0.1 * spectrum[bins % BINS].max()]
        grew = len(on) > size[0] or strong[-1] - strong[0] > size[1]
        core = np.arange(strong[0], strong[-1] + 1)
        size = max(len(on), size[0]), max(len(core) - 1, size[1])
        if not grew:
            own = np.zeros(BINS, np.float32)
            own[bins % BINS] = spectrum[bins % BINS]
            return Region(on, bins, own, gap)


def _lit_cells(excess: Powers, reference: Powers, core: Places, cell: int, gap: int) -> Places:
    """The cells about `cell` in which the band is in use, across silences of up to `gap`."""
    level, looks = excess[:, core].sum(axis=1), LOOKS_PER_BIN * (len(core) + 1)
    noise = reference[:, core].sum(axis=1) * (0.4 + 5 / looks**0.5 + 8 / looks)
    lit = level > np.maximum(noise, level[cell] / 100)
    lit[cell] = True
    on = np.flatnonzero(lit)
    runs = np.concatenate([[0], np.cumsum(np.diff(on) > 1 + gap // CELL)])
    return on[runs == runs[np.searchsorted(on, cell)]]


def _skirts(spectrum: Powers, margin: Powers, peak: int) -> Places:
    """The bins about `peak`, down to the noise, or to the valley before another signal."""
    top, reach = spectrum[peak % BINS], []
    for way in (-1, 1):
        path = (peak + way * np.arange(BINS)) % BINS
        levels = spectrum[path]
        faint = levels < np.maximum(margin[path], top / (3 * DYNAMIC_RANGE))
        valley = np.minimum.accumulate(levels)
        rises = (valley < top / 12) & (levels > 4 * valley)
        ends = np.flatnonzero((faint & np.append(faint[1:], True)) | rises)
        end = int(ends[0]) if len(ends) else BINS - 1
        reach.append(int(levels[: end + 1].argmin()) if rises[end] else end)
    if sum(reach) >= BINS - 1:  # It goes all the way round, so cut it where it is lowest.
        lowest = int(around(spectrum, 9).sum(axis=1).argmin())
        return np.arange(BINS) + peak - (peak - lowest) % BINS
    return np.arange(peak - max(reach[0], 1), peak + max(reach[1], 1) + 1)


def _longest_gap(rows: Powers, core: Places, cell: int) -> int:
    """So many symbols or, if the signal there is a pulse of bare carrier, so many pulses."""
    width = max(len(core) - _SPREAD, 1.5)
    level = rows[:, core].sum(axis=1)
    row = cell * ROWS_PER_CELL + int(level[cell * ROWS_PER_CELL :][:ROWS_PER_CELL].argmax())
    dark = np.concatenate([[-1], np.flatnonzero(level < level[row] / 8), [len(level)]])
    after = int(np.searchsorted(dark, row))
    pulse = dark[after] - dark[after - 1] - 1
    pulse *= pulse * width < _PULSE_AREA and 1 < after < len(dark) - 1  # Not cut by the block.
    return int(min(BINS * max(_GAP_SYMBOLS / width, _GAP_PULSES * pulse), LONGEST_GAP))
