"""What lies under the bursts: the receiver's noise, its passband, and its spurs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from modrec.frontend.bursts.spectra import (
    BINS,
    CELL,
    LOOKS,
    Powers,
    Samples,
    around,
    without_humps,
)
from modrec.frontend.bursts.structure import has_cycles, is_flat_topped

_QUIET_SHARE = 0.15
_WIDEST_HUMP = 77  # Bins. Anything wider may be the receiver's passband, and is examined.
_WIDEST_LINE = 9
_NARROWEST_PASSBAND = 15
_LEAST_PLATEAU = 48
_CELLS_EXAMINED = 16
_ENOUGH_CELLS = 16
_CLIPPED_VALUES = 8  # At the greatest value, in one cell.
_DYNAMIC_RANGE = 1e6  # Stands in for the noise of a capture that has none.


@dataclass(frozen=True)
class Floor:
    noise: Powers
    lines: Powers
    """The power of narrow signals that last the whole block, and zero in other bins."""
    clipped: NDArray[np.bool_]
    """The cells in which the converter overflowed."""
    hidden: bool
    """A signal fills the band all the time, so `noise` is only a level far below it."""


def find_floor(block: Samples, cells: Powers, earlier: Floor | None) -> Floor:
    """The `earlier` block's floor stands if this one shows too little of its own."""
    clipped = _clipped_cells(block, len(cells))
    # A signal that overflows the converter squeezes the noise and spurs out, and adds harmonics.
    unclipped = np.sum(~clipped)
    if earlier and unclipped < _ENOUGH_CELLS:
        return replace(earlier, clipped=clipped)
    enough = unclipped >= _ENOUGH_CELLS // 2
    sound = cells[~clipped] if enough and clipped.any() else cells
    rank = int(_QUIET_SHARE * len(sound))
    least = np.float32(max(cells.max() / _DYNAMIC_RANGE, 1e-30))
    quiet = np.partition(sound, rank, axis=0)[rank] / _order_bias((rank + 1) / (len(sound) + 1))
    quiet = np.maximum(quiet, least)
    broad = without_humps(quiet, _WIDEST_LINE)
    smooth = (around(broad, 5) if len(cells) > 8 else around(quiet, 11)).mean(axis=1)
    noise = without_humps(smooth, _WIDEST_HUMP)
    top, bottom = noise.max(), np.partition(smooth, BINS // 20)[BINS // 20]
    hidden = False
    if top > 10 * least and _is_signal(block, cells, quiet, smooth, top / bottom, top):
        hidden = bool(top < 4 * bottom)
        noise = np.full_like(noise, top / 1000) if hidden else np.minimum(noise, bottom)
    if len(cells) >= _ENOUGH_CELLS and smooth[0] > 10 * noise[0]:
        noise = np.maximum(noise, _narrow_passband(block, cells, quiet, smooth, noise))
    alone = broad < np.maximum(2.5 * noise, around(quiet, _WIDEST_LINE).max(axis=1) * 1e-4)
    return Floor(noise, np.where(alone & (quiet > 3 * noise) & enough, quiet, 0), clipped, hidden)


def _is_signal(
    block: Samples,
    cells: Powers,
    quiet: Powers,
    smooth: Powers,
    rise: float,
    top: float,
) -> bool:
    """Whether the wide, steady level `top`, which is `rise` times the lowest, is no noise."""
    if rise > 4 and np.sum((smooth > top / 2) & (smooth < 2 * top)) < _LEAST_PLATEAU:
        return True  # It is where the slopes of one peak cross that level.
    if rise > 10 and len(cells) < 4:
        return True  # There is too little to tell, so the model will.
    passed = (around(quiet, 3).max(axis=1) < 6 * top) & ((smooth > top / 8) | (rise < 4))
    return (has_cycles if rise > 10 else is_flat_topped)(_typical(block, cells, quiet, passed))


def _narrow_passband(
    block: Samples, cells: Powers, quiet: Powers, smooth: Powers, noise: Powers
) -> Powers:
    """The hump about zero, if it is only noise, as in a capture that was filtered or upsampled."""
    level = without_humps(smooth, _NARROWEST_PASSBAND)
    # Only the hump that zero lies in, from there upwards and downwards.
    sides = [
        np.minimum.accumulate(side) for side in (level[: BINS // 2], level[: BINS // 2 - 1 : -1])
    ]
    level = np.concatenate([sides[0], sides[1][::-1]])
    narrower, wider = sorted(int(np.sum(side > level[0] / 8)) for side in sides)
    is_plateau = smooth[0] < 3 * level[0] and narrower >= _NARROWEST_PASSBAND // 2
    if level[0] < 10 * noise[0] or not is_plateau or wider > 1.15 * narrower + 2:
        return noise
    passed = (around(quiet, 3).max(axis=1) < 6 * level[0]) & (level > level[0] / 8)
    if has_cycles(_typical(block, cells, quiet, passed)):
        return noise
    return np.where(level > 2 * noise, np.maximum(level, np.minimum(smooth, 4 * level[0])), noise)


def _clipped_cells(block: Samples, count: int) -> NDArray[np.bool_]:
    values = block[: count * CELL].view(np.float32).reshape(count, -1)
    at_limit = (values == values.max()) | (values == values.min())
    if np.count_nonzero(at_limit) < _CLIPPED_VALUES:
        return np.zeros(count, np.bool_)
    return np.count_nonzero(at_limit, axis=1) >= _CLIPPED_VALUES


def _order_bias(share: float) -> np.float32:
    """That quantile of a cell of noise, over its mean (Wilson and Hilferty)."""
    spread = 1 / (9 * LOOKS)
    return np.float32((1 - spread + NormalDist().inv_cdf(share) * spread**0.5) ** 3)


def _typical(block: Samples, cells: Powers, quiet: Powers, bins: NDArray[np.bool_]) -> Samples:
    """The stretch that is most like the `quiet` spectrum, through a filter that passes `bins`."""
    count = min(len(cells), _CELLS_EXAMINED)
    unlike = np.abs(np.log((cells @ bins + 1e-30) / (quiet @ bins + 1e-30)))
    first = int(np.convolve(unlike, np.ones(count), "valid").argmin())
    samples = block[first * CELL : (first + count) * CELL]
    if not bins.all():
        place = (np.arange(len(samples)) * BINS + len(samples) // 2) // len(samples) % BINS
        samples = fft.ifft(fft.fft(samples) * bins[place])
    return samples
