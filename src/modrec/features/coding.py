"""Host features as the integer codes that a network takes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.errors import InputError
from modrec.features.extractor import Extractor, Real
from modrec.features.host import HostFrontEnd
from modrec.features.registry import name_of
from modrec.frontend.gain import FrontEnd, as_planes

_FULL_SCALE_BITS = 2  # The codes reach four deviations each way.
_VALUES_PER_BLOCK = 1 << 20
_MOST_VALUES = 1 << 21
_VALUES_TO_FIT = 1 << 24
_PACKAGES = {"hough": "Numba", "wavelet": "PyWavelets", "gaussian-clusters": "all of modrec"}


@dataclass(frozen=True, kw_only=True)
class CodedFrontEnd(FrontEnd):
    """A processor works out `host`'s features, and rounds (feature - offset) x gain to codes.

    Each channel of a sequence or an image, and each feature of a vector, has its own offset and
    gain. Unlike `FrontEnd` it uses floats, so another kind of CPU may round a code the other way.
    """

    features: str = "host"
    host: HostFrontEnd
    extent: tuple[int, ...]
    """One channel's size: (1,) for vectors, (steps,) or (rows, columns)."""
    offsets: tuple[float, ...]
    gains: tuple[float, ...]

    def __post_init__(self) -> None:
        FrontEnd(length=self.length, level=self.level, low=self.low, high=self.high)
        _check_size(self.shape)
        numbers = (*self.offsets, *self.gains)
        if len(self.offsets) != len(self.gains) or not all(map(math.isfinite, numbers)):
            raise InputError("the front end needs a finite offset and gain for each channel")

    @classmethod
    def fitted(
        cls, host: HostFrontEnd, frames: NDArray[Any], snr: Real | None, bits: int
    ) -> CodedFrontEnd:
        """From a thousand or more training frames, of all classes."""
        host = host.fitted(frames, snr)
        size = _check_size(host.shape(frames.shape[-1]))
        values = _channels_last(host(frames[:: -(-len(frames) * size // _VALUES_TO_FIT)]))
        flat = values.reshape(-1, values.shape[-1])
        mean, spread = flat.mean(axis=0, dtype=np.float64), flat.std(axis=0, dtype=np.float64)
        level, high = 2.0 ** (bits - 1 - _FULL_SCALE_BITS), (1 << bits - 1) - 1
        return cls(
            length=frames.shape[-1],
            level=level,
            low=-high,
            high=high,
            host=host,
            extent=values.shape[1:-1],
            offsets=tuple(mean.tolist()),
            gains=tuple((level / np.where(spread > 1e-6, spread, 1)).tolist()),
        )

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> CodedFrontEnd:
        try:
            lists = {key: tuple(table[key]) for key in ("extent", "offsets", "gains")}
            return cls(**{**table, **lists, "host": HostFrontEnd.from_dict(table["host"])})
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"its front end is damaged ({error!r})") from None

    def to_dict(self) -> dict[str, Any]:
        kept = ("features", "length", "level", "low", "high", "extent", "offsets", "gains")
        return {key: getattr(self, key) for key in kept} | {"host": self.host.to_dict()}

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.extent, len(self.gains)

    @property
    def note(self) -> str:
        receiver = ["the blind receiver"] if self.host.takes_symbols else []
        names = dict.fromkeys(map(name_of, self.host.host))
        extras = sorted({need for part in self.host.host for need in _needs(part)})
        return (
            f"The front end ({', '.join([*receiver, *names])}) runs on the processor, and the "
            f"fabric runs only the network. A board needs {', '.join([*extras, 'NumPy'])} and "
            "SciPy for it. The ITU score and the hardware figures leave it out, and it may set "
            "the frame rate."
        )

    def agrees(self, codes: NDArray[np.integer], expected: NDArray[np.integer]) -> bool:
        """Rounding may move a few codes, or tip the receiver's choice in a few frames."""
        return bool(np.mean((codes != expected).mean(axis=1) < 0.02) >= 0.75)

    def codes(
        self, frames: ArrayLike, out: NDArray[np.int8] | None = None, *, first_frame: int = 0
    ) -> NDArray[np.int8]:
        planes = as_planes(frames, self.length)
        if out is None:
            out = np.empty((len(planes), *self.shape), np.int8)
        offsets, gains = np.array([self.offsets, self.gains], np.float32)
        step = max(1, _VALUES_PER_BLOCK // math.prod(self.shape))
        for start in range(0, len(planes), step):
            block = planes[start : start + step]
            values = _channels_last(self.host(block, first_frame=first_frame + start))
            if values.shape[1:] != self.shape:
                raise InputError(
                    f"the front end gives features {values.shape[1:]}, and the model takes "
                    f"{self.shape}; export it again"
                )
            scaled = np.rint((values - offsets) * gains)
            out[start : start + step] = np.clip(scaled, self.low, self.high, out=scaled)
        return out


def _check_size(shape: tuple[int, ...]) -> int:
    if not 1 <= (size := math.prod(shape)) <= _MOST_VALUES:
        raise InputError(
            f"the front end gives {size:,} values a frame, and a network takes 1 to "
            f"{_MOST_VALUES:,}; use smaller images or shorter frames"
        )
    return size


def _needs(part: Extractor) -> list[str]:
    return [package for name, package in _PACKAGES.items() if name in name_of(part)]


def _channels_last(features: Real) -> Real:
    return features[:, None] if features.ndim == 2 else np.moveaxis(features, 1, -1)
