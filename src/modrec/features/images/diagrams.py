"""Where a frame's samples fall in the I/Q plane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from modrec.features.extractor import Complex, Extractor, require_length, unit_power
from modrec.features.options import one_of, within

Images = NDArray[np.floating]

MAX_SIZE = 128
_PAIRS_PER_BLOCK = 1 << 17
_BLURS = (0.5, 1.0, 2.0)  # Pixels.


@dataclass(frozen=True, kw_only=True)
class Diagram(Extractor):
    """The I/Q plane in `size` pixels a side, out to `reach` times the RMS magnitude each way."""

    on: str = one_of("symbols", "samples")
    size: int = within(32, 8, MAX_SIZE)
    reach: float = within(2.0, 0.5, 16)

    def density(self, frames: Complex) -> Images:
        """(N, size, size), which is 1 everywhere for points spread evenly over the diagram."""
        return count_points(frames, self.size, self.reach) * (self.size**2 / frames.shape[1])


@dataclass(frozen=True, kw_only=True)
class Constellation(Diagram):
    """The square root of the density, in which every pixel has about the same counting noise."""

    def __call__(self, frames: Complex) -> Images:
        return np.sqrt(self.density(frames))[:, None]


@dataclass(frozen=True, kw_only=True)
class PseudoConstellation(Diagram):
    """All differences among the first `symbols`, through three Gaussians, as three channels."""

    reach: float = within(3.0, 0.5, 16)
    symbols: int = within(75, 2, 1024)

    def __call__(self, frames: Complex) -> Images:
        require_length(frames, 2)
        points = unit_power(frames[:, : self.symbols])
        pairs = points.shape[1] * (points.shape[1] - 1)
        density = count_differences(points, self.size, self.reach) * (self.size**2 / pairs)
        return np.sqrt(blurred(density, _BLURS))


@dataclass(frozen=True, kw_only=True)
class ContourStellar(Diagram):
    """Each point coloured by how many lie within `radius` pixels of it."""

    radius: int = within(1, 0, 16)

    def __call__(self, frames: Complex) -> Images:
        return colour_by_density(count_points(frames, self.size, self.reach), self.radius)


def count_points(points: Complex, size: int, reach: float) -> Images:
    """(N, L) to counts (N, size, size) from -`reach` to `reach`. Points beyond are left out."""
    padded = size + 2  # A border takes the points that are left out.
    places = np.ascontiguousarray(points, np.complex64).view(np.float32)
    places = places * np.float32(size / (2 * reach)) + np.float32(padded / 2)
    places = np.clip(places, 0, padded - 1, out=places).astype(np.int32)
    cells = places[:, 1::2] * padded + places[:, ::2] + padded**2 * np.arange(len(points))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(points) * padded**2)
    return counts.reshape(-1, padded, padded)[:, 1:-1, 1:-1].astype(np.float32)


def count_differences(points: Complex, size: int, reach: float) -> Images:
    """As `count_points`, for the L (L - 1) differences between a frame's points."""
    first, second = np.triu_indices(points.shape[1], 1)
    counts = np.empty((len(points), size, size), np.float32)
    step = max(1, _PAIRS_PER_BLOCK // max(1, len(first)))
    for start in range(0, len(points), step):
        block = points[start : start + step]
        differences = block.take(first, axis=1) - block.take(second, axis=1)
        counts[start : start + step] = count_points(differences, size, reach)
    return counts + counts[:, ::-1, ::-1]  # Each pair in the other order.


def blurred(images: Images, sigmas: Sequence[float]) -> Images:
    """(N, S, S) to (N, sigmas, S, S), through Gaussians of those widths in pixels."""
    identity = np.eye(images.shape[-1], dtype=np.float32)
    filters = np.stack([ndimage.gaussian_filter(identity, (s, 0), mode="constant") for s in sigmas])
    return filters @ images[:, None] @ filters.transpose(0, 2, 1)


def colour_by_density(counts: Images, radius: int) -> Images:
    """(N, S, S) to RGB (N, 3, S, S): each point from blue through green to yellow.

    The colour follows the count within `radius` pixels each way, relative to the frame's densest
    point. Pixels with no point stay black.
    """
    pixels = np.arange(counts.shape[-1])
    near = (np.abs(pixels[:, None] - pixels) <= radius).astype(np.float32)
    occupied = counts > 0
    density = near @ counts @ near * occupied
    density *= 2 / np.maximum(density.max(axis=(1, 2), keepdims=True), 1)
    green = np.minimum(density, 1)
    return np.stack([density - green, green, occupied - green], axis=1)
