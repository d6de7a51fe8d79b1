"""Gain and input rounding: received frames to the integer codes that a model takes.

The rule uses integers only, so x86, Arm and the fabric agree. For a frame of 16-bit samples:

1. `energy` is the sum of I^2 + Q^2.
2. `exponent` is the e for which `mantissa = floor(energy / 4^e)` lies in [256, 1024).
3. `code = clip(round(sample * gain_table[mantissa - 256] / 2^(e + gain_shift)))`, ties to even.

Frames of any other type are first scaled so that their peak is 32767, and rounded.
"""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.errors import InputError
from modrec.frontend.features import images, polar

MANTISSA_BITS = 10
SMALLEST_MANTISSA = 1 << (MANTISSA_BITS - 2)
GAIN_BITS = 9  # A 16-bit sample times a gain is then exact in float32.
FULL_SCALE = 32767
MAX_FRAME_LENGTH = 1 << 20  # Keeps a frame's energy exact in float64.
MAX_BINS, MAX_FOLDS = 64, 4
_SAMPLES_PER_BLOCK = 1 << 18  # Near the cache, and long enough for threads to share the GIL.


@dataclass(frozen=True, kw_only=True)
class FrontEnd:
    """Brings frames of `length` samples to an RMS magnitude of `level` codes, in [low, high].

    With `about_mean`, the level is that of the frame less its mean, though the mean stays in the
    codes. RadioML 2018 is scaled so, and models trained on it expect it. `features` may then turn
    the codes into `polar` ones, or into `images` of `bins` a side, mirrored `folds` times.
    """

    length: int
    level: float
    low: int
    high: int
    about_mean: bool = False
    features: str = "iq"
    bins: int = 8
    folds: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.length <= MAX_FRAME_LENGTH:
            raise InputError(f"frame length must be 1 to {MAX_FRAME_LENGTH}, not {self.length}")
        if not 0 < self.level < math.inf:
            raise InputError(f"the front end's level must be positive, not {self.level}")
        if not -128 <= self.low < self.high <= 127:
            raise InputError(
                f"the front end makes signed codes of up to 8 bits, not {self.low} to {self.high}"
            )
        if self.features not in ("iq", "polar", "images"):
            raise InputError(f"the front end has no features {self.features!r}; upgrade modrec")
        if not (2 <= self.bins <= MAX_BINS and 0 <= self.folds <= MAX_FOLDS):
            raise InputError(
                f"images have 2 to {MAX_BINS} bins a side, and up to {MAX_FOLDS} folds"
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The rows and channels of one frame's codes."""
        if self.features == "images":
            return 2 * self.bins, self.bins
        return self.length, 4 if self.features == "polar" else 2

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def gain_shift(self) -> int:
        largest = self.level * math.sqrt(self.length / SMALLEST_MANTISSA)
        return GAIN_BITS - math.frexp(largest)[1]

    @cached_property
    def gain_table(self) -> NDArray[np.int64]:
        centres = np.arange(SMALLEST_MANTISSA, 1 << MANTISSA_BITS) + 0.5
        gains = np.ldexp(self.level * np.sqrt(self.length / centres), self.gain_shift)
        return np.rint(gains).astype(np.int64)

    def codes(
        self, frames: ArrayLike, out: NDArray[np.int8] | None = None, *, first_frame: int = 0
    ) -> NDArray[np.int8]:
        """Complex (N, L) or real (N, 2, L) frames to codes (N, *shape), channel fastest.

        Errors count frames from `first_frame`.
        """
        planes = as_planes(frames, self.length)
        if out is None:
            out = np.empty((len(planes), *self.shape), np.int8)
        step = max(1, _SAMPLES_PER_BLOCK // self.length)
        for start in range(0, len(planes), step):
            block = self._levelled(sixteen_bit(planes[start : start + step], first_frame + start))
            rows = out[start : start + step]
            pairs = (
                rows if self.features == "iq" else np.empty((len(rows), self.length, 2), np.int8)
            )
            for part in (0, 1):
                pairs[:, :, part] = block[:, part]
            if self.features == "polar":
                rows[:] = polar(pairs, self.high)
            elif self.features == "images":
                rows[:] = images(pairs, self.high, self.bins, self.folds)
        return out

    @property
    def note(self) -> str | None:
        """What someone who deploys the model must know of its front end."""
        return None

    def agrees(self, codes: NDArray[np.integer], expected: NDArray[np.integer]) -> bool:
        """Whether codes made here show the same front end as those made on another machine."""
        return np.array_equal(codes, expected)

    def _levelled(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        wide = samples.reshape(len(samples), -1).astype(np.float64)
        energy = np.einsum("ij,ij->i", wide, wide)
        if self.about_mean:
            energy -= np.square(wide.reshape(samples.shape).sum(axis=2)).sum(axis=1) // self.length
        energy = np.maximum(energy, 1.0)
        exponent = (np.frexp(energy)[1] - (MANTISSA_BITS - 1)) >> 1
        mantissa = np.ldexp(energy, -2 * exponent).astype(np.int64)
        gain = self.gain_table[mantissa - SMALLEST_MANTISSA].astype(np.float32)
        samples *= np.ldexp(gain, -exponent - self.gain_shift)[:, None, None]
        return np.clip(np.rint(samples, out=samples), self.low, self.high, out=samples)


def as_planes(frames: ArrayLike, length: int) -> NDArray[Any]:
    """Check frames' type and shape, and view them as real (N, 2, L)."""
    array = np.asarray(frames)
    if array.dtype.kind not in "cfi":
        raise InputError(
            f"frames must hold complex, float or signed integer samples, not {array.dtype}; "
            "subtract the mid-point from unsigned samples first"
        )
    if array.dtype.kind == "c" and array.shape[1:] == (length,):
        pairs = np.ascontiguousarray(array).view(array.real.dtype)
        return pairs.reshape(len(array), length, 2).transpose(0, 2, 1)
    if array.dtype.kind != "c" and array.shape[1:] == (2, length):
        return array
    raise InputError(
        f"frames must be complex (N, {length}) or real (N, 2, {length}), "
        f"not {array.dtype} {array.shape}; cut or reshape them to the model's frame length"
    )


def sixteen_bit(planes: NDArray[Any], first_frame: int) -> NDArray[np.float32]:
    """A converter's samples as they are; anything else scaled to a converter's full range."""
    if planes.dtype == np.int16:
        return planes.astype(np.float32, order="C")
    # Wider types may hold values that float32 cannot.
    samples: NDArray[Any] = planes.astype(
        np.float32 if planes.itemsize <= 4 else np.float64, order="C"
    )
    peak = np.maximum(samples.max(axis=(1, 2)), -samples.min(axis=(1, 2)))
    if not np.isfinite(peak).all():
        frame = first_frame + int(np.flatnonzero(~np.isfinite(peak))[0])
        raise InputError(f"frame {frame} holds NaN or infinite samples; drop or repair that frame")
    samples /= np.where(peak > 0, peak, 1).astype(samples.dtype)[:, None, None]
    samples *= FULL_SCALE
    return np.rint(samples, out=samples).astype(np.float32, copy=False)
