"""Sums along lines through square images. Each transform is one sparse matrix for a whole batch.

A pixel is one unit wide, x runs along the columns and y along the rows, and the origin is the
image's centre. The line at angle t and offset d is x cos t + y sin t = d.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from modrec.features.extractor import Complex
from modrec.features.images.diagrams import MAX_SIZE, Diagram, Images
from modrec.features.options import within

Doubles = NDArray[np.float64]

_POINTS_PER_PIXEL_SIDE = 3  # With one, diagonal projections would ripple.
_FRAMES_PER_BLOCK = 64  # Long vectors, in a block that stays in the cache.


@dataclass(frozen=True, kw_only=True)
class Radon(Diagram):
    """The constellation's Radon transform (N, 1, size, angles), as a density along each offset.

    A quarter turn of `degrees` holds everything only if the constellation has four-fold symmetry.
    """

    angles: int = within(32, 2, MAX_SIZE)
    degrees: float = within(180, 1.0, 360)

    def __call__(self, frames: Complex) -> Images:
        sums = radon(self.density(frames), self.size, self.angles, self.degrees)
        return sums[:, None] / self.size


@dataclass(frozen=True, kw_only=True)
class RadonSvd(Radon):
    """The Radon transform's largest singular values, as vectors."""

    values: int = within(12, 1, MAX_SIZE)

    def __call__(self, frames: Complex) -> Images:
        return np.linalg.svd(super().__call__(frames)[:, 0], compute_uv=False)[:, : self.values]


@dataclass(frozen=True, kw_only=True)
class FanBeam(Diagram):
    """The constellation's fan-beam projections (N, 1, size, angles), over a whole turn."""

    angles: int = within(32, 2, MAX_SIZE)
    distance: float = within(2.0, 1.5, 100)
    """From the source to the centre, in half-widths of the diagram."""

    def __call__(self, frames: Complex) -> Images:
        sums = fan_beam(self.density(frames), self.size, self.angles, self.distance)
        return sums[:, None] / self.size


def radon(images: Images, offsets: int, angles: int, degrees: float = 180) -> Images:
    """(N, S, S) to line integrals (N, offsets, angles).

    Offsets are the centres of equal strips across the image's width, and angles run from 0 up to,
    but not including, `degrees`.
    """
    matrix = _radon_matrix(images.shape[-1], offsets, angles, degrees)
    return _applied(matrix, images).reshape(len(images), offsets, angles)


def fan_beam(images: Images, rays: int, angles: int, distance: float) -> Images:
    """(N, S, S) to line integrals (N, rays, angles), from a source that goes once around.

    The source is `distance` half-widths from the centre, D in pixels. Its rays are evenly spread
    over the fan that just covers the image's inner circle. At source angle b, the ray at g from
    the middle one is the line at angle b + g and offset D sin g.
    """
    matrix = _fan_matrix(images.shape[-1], rays, angles, distance)
    return _applied(matrix, images).reshape(len(images), rays, angles)


def _applied(matrix: sparse.csr_array, images: Images) -> Images:
    flat = images.reshape(len(images), matrix.shape[1])
    sums = np.empty((len(images), matrix.shape[0]), np.float32)
    for start in range(0, len(images), _FRAMES_PER_BLOCK):
        block = slice(start, start + _FRAMES_PER_BLOCK)
        sums[block] = (matrix @ flat[block].T).T
    return sums


@lru_cache(maxsize=4)
def _radon_matrix(size: int, offsets: int, angles: int, degrees: float) -> sparse.csr_array:
    (x, y), strip = _points(size), size / offsets
    views = [
        _view((x * math.cos(t) + y * math.sin(t)) / strip, np.full_like(x, 1 / strip), offsets)
        for t in np.radians(degrees) * np.arange(angles) / angles
    ]
    return _interleaved(views)


@lru_cache(maxsize=4)
def _fan_matrix(size: int, rays: int, angles: int, distance: float) -> sparse.csr_array:
    (x, y), spacing = _points(size), 2 * math.asin(1 / distance) / rays
    views = []
    for b in 2 * np.pi * np.arange(angles) / angles:
        across = x * math.cos(b) + y * math.sin(b)
        ahead = distance * size / 2 + x * math.sin(b) - y * math.cos(b)
        beam_width = np.hypot(across, ahead) * spacing
        views.append(_view(np.arctan2(across, ahead) / spacing, 1 / beam_width, rays))
    return _interleaved(views)


def _points(size: int) -> tuple[Doubles, Doubles]:
    """x and y, each (pixels, points in a pixel)."""
    parts = _POINTS_PER_PIXEL_SIDE
    along = ((np.arange(size * parts) + 0.5) / parts - size / 2).reshape(size, parts)
    x, y = np.broadcast_arrays(along[None, :, None, :], along[:, None, :, None])
    return x.reshape(size * size, -1), y.reshape(size * size, -1)


def _view(places: Doubles, weights: Doubles, sensors: int) -> sparse.csr_array:
    """(sensors, pixels). Each point is shared between the two sensors nearest to its place."""
    places = places + (sensors - 1) / 2
    below = np.floor(places)
    rows = np.stack([below, below + 1]).astype(np.int32)
    shares = np.stack([below + 1 - places, places - below]) * weights / places.shape[1]
    pixels = np.broadcast_to(np.arange(len(places))[:, None], rows.shape)
    seen = (rows >= 0) & (rows < sensors)
    return sparse.csr_array(
        (shares[seen].astype(np.float32), (rows[seen], pixels[seen])), shape=(sensors, len(places))
    )


def _interleaved(views: list[sparse.csr_array]) -> sparse.csr_array:
    """One matrix, whose rows run through the views for each sensor in turn."""
    stacked = sparse.csr_array(sparse.vstack(views))
    return stacked[np.arange(stacked.shape[0]).reshape(len(views), -1).T.ravel()]
