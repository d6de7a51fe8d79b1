"""The constellation diagram, shuffled by the chaotic Baker map."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modrec.errors import InputError
from modrec.features.extractor import Complex, Real
from modrec.features.images.diagrams import Diagram, blurred


@dataclass(frozen=True, kw_only=True)
class Baker(Diagram):
    """`key` gives the widths of the map's strips, which divide `size` and add up to it."""

    key: tuple[int, ...] = (4, 8, 2, 16, 2)

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = self.key if isinstance(self.key, tuple) else ()
        divides = all(isinstance(n, int) and n > 0 and self.size % n == 0 for n in widths)
        if not divides or sum(widths) != self.size:
            raise InputError(
                f"key must list whole numbers that each divide the size, {self.size}, and add up "
                f"to it, not {self.key!r:.60}"
            )

    def __call__(self, frames: Complex) -> Real:
        images = np.sqrt(blurred(self.density(frames), [0.5])).reshape(len(frames), -1)
        return images[:, baker_sources(self.key)].reshape(len(frames), 1, self.size, self.size)


def baker_sources(key: tuple[int, ...]) -> NDArray[np.intp]:
    """For each pixel of the shuffled image, the flat place that it comes from."""
    size = sum(key)
    row, column = np.indices((size, size))
    start = np.repeat(np.cumsum(key) - key, key)[:, None]
    stretch = size // np.repeat(key, key)[:, None]
    targets = (stretch * (row - start) + column % stretch) * size + column // stretch + start
    return np.argsort(targets.ravel())
