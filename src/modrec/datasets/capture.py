"""A recording, read a stretch at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modrec.datasets.provenance import Provenance
from modrec.datasets.readahead import read_ahead
from modrec.errors import InputError

Samples = NDArray[np.complex64]


class Annotation(NamedTuple):
    start: int
    length: int
    label: str | None
    snr: float | None = None
    low_frequency: float | None = None
    high_frequency: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Capture:
    origin: str
    sample_count: int
    fetch: Callable[[int, int], NDArray[Any]] = field(repr=False)
    """Samples from a start to a stop, as a real or complex vector."""
    real: bool = False
    """The signal has one channel, as a photodiode gives. Its Q is read as zero."""
    sample_rate: float | None = None
    centre_frequency: float | None = None
    annotations: tuple[Annotation, ...] = ()
    frame_length: int | None = None
    """Set if the file holds separate frames of this length, which are read end to end."""
    provenance: Provenance | None = None

    def __post_init__(self) -> None:
        if self.sample_count <= 0:
            raise InputError(f"{self.origin} holds no samples; record or save it again")

    def __len__(self) -> int:
        return self.sample_count

    def read(self, start: int = 0, count: int | None = None) -> Samples:
        """Up to `count` samples from `start`; by default, the rest of the recording."""
        if not 0 <= start <= len(self) or (count is not None and count < 0):
            raise IndexError(f"cannot read {count} samples from {start} of {len(self)}")
        stop = len(self) if count is None else min(len(self), start + count)
        if stop == start:
            return np.empty(0, np.complex64)
        with np.errstate(over="ignore", invalid="ignore"):
            return finite_samples(self.fetch(start, stop), self.origin, start)

    def blocks(self, size: int = 1 << 20, overlap: int = 0) -> Iterator[tuple[int, Samples]]:
        """Yield `(start, samples)` to the end. Each block repeats `overlap` samples of the last."""
        if not 0 <= overlap < size:
            raise InputError(f"blocks of {size} samples cannot overlap by {overlap}")
        starts = range(0, max(1, len(self) - overlap), size - overlap)
        return read_ahead(lambda start: (start, self.read(start, size)), starts)


def finite_samples(values: NDArray[Any], origin: str, start: int) -> Samples:
    samples = np.array(values, np.complex64)
    if not np.isfinite(samples.view(np.float32)).all():
        raise InputError(
            f"{origin}: sample {start + np.isfinite(samples).argmin()} is NaN or "
            "infinite; repair it, or check that the sample type is right"
        )
    return samples


def from_channels(block: NDArray[Any], zero: float = 0, full_scale: float = 1) -> NDArray[Any]:
    """Rows of one real value, or of I and Q, to a vector in which `full_scale` is 1."""
    values: NDArray[Any] = block.astype(
        np.float32 if block.itemsize <= 4 else np.float64, order="C"
    )
    values -= zero
    values /= full_scale
    return values[:, 0] if values.shape[1] == 1 else values.view(f"c{2 * values.itemsize}")[:, 0]
