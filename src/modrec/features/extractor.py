"""What every host front end is made of."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.errors import InputError
from modrec.features.options import Options, one_of

Complex = NDArray[np.complexfloating]
Real = NDArray[np.floating]

TINY = 1e-12  # Keeps a silent frame's features finite.


@dataclass(frozen=True, kw_only=True)
class Extractor(Options, ABC):
    """Complex64 frames (N, L) of unit power to real features, each frame's from itself alone.

    The result is vectors (N, F), sequences (N, channels, T) or images (N, channels, H, W).
    """

    on: str = one_of("samples", "symbols")
    """The frame as it came, or the symbols that the blind receiver finds in it."""

    @abstractmethod
    def __call__(self, frames: Complex) -> Real: ...


def power(values: NDArray[Any]) -> Real:
    return np.square(values.real) + np.square(values.imag)


def unit_power(frames: Complex) -> Complex:
    return frames / np.sqrt(power(frames).mean(axis=1, keepdims=True) + TINY)


def histograms(cells: NDArray[np.integer], bins: int) -> Real:
    """The share of each row's cells that are 0, 1, ... Cells beyond the ends count as the ends."""
    places = np.clip(cells, 0, bins - 1) + bins * np.arange(len(cells))[:, None]
    counts = np.bincount(places.ravel(), minlength=bins * len(cells))
    return counts.reshape(len(cells), bins).astype(np.float32) / cells.shape[1]


def require_length(frames: Complex, least: int) -> None:
    if frames.shape[1] < least:
        raise InputError(
            f"it needs {least} samples or symbols a frame, and has {frames.shape[1]}; "
            "use longer frames, or smaller options"
        )
