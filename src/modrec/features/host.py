"""A whole host front end: gain, the blind receiver, extractors and scaling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.errors import InputError
from modrec.features.extractor import Complex, Extractor, Real, unit_power
from modrec.features.options import Options
from modrec.features.receiver import Receiver
from modrec.features.registry import extractor, name_of
from modrec.frontend.gain import as_planes

MAX_EXTRACTORS = 32
_SAMPLES_PER_BLOCK = 1 << 17


@dataclass(frozen=True, kw_only=True)
class HostFrontEnd(Options):
    """Frames to float32 features: those of each of `host`, joined along the first axis after N.

    Call `fitted` before use. What it finds is kept by `to_dict`, and so travels with the method.
    """

    host: tuple[Extractor, ...]
    receiver: Receiver = field(default_factory=Receiver)
    standardise: bool = True
    """Each feature of a vector becomes asinh((x - centre) / spread), which tames long tails."""
    centre: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()

    @classmethod
    def from_dict(cls, table: Mapping[str, Any]) -> HostFrontEnd:
        listed = table.get("host")
        listed = [listed] if isinstance(listed, (str, Mapping)) else listed
        if not isinstance(listed, (list, tuple)) or not 1 <= len(listed) <= MAX_EXTRACTORS:
            raise InputError(
                f'host must list 1 to {MAX_EXTRACTORS} front ends, as in [{{ name = "cumulants" }}]'
            )
        receiver = Receiver.from_dict(table.get("receiver", {}))
        parts = {"host": tuple(map(extractor, listed)), "receiver": receiver}
        return super().from_dict({**table, **parts})

    def to_dict(self) -> dict[str, Any]:
        host = [{"name": name_of(part)} | part.to_dict() for part in self.host]
        return super().to_dict() | {"host": host, "receiver": self.receiver.to_dict()}

    @cached_property
    def takes_symbols(self) -> bool:
        return any(part.on == "symbols" for part in self.host)

    def fitted(self, frames: ArrayLike, snr: Real | None = None) -> HostFrontEnd:
        """Settle the receiver and the scaling on a few thousand training frames of all classes."""
        front_end = replace(self, centre=(), spread=())
        batch = np.asarray(frames)
        if self.takes_symbols:
            clearest = batch if snr is None else batch[snr >= np.quantile(snr, 0.7)]
            front_end = replace(front_end, receiver=self.receiver.fitted(levelled(clearest)))
        if len(front_end.shape(batch.shape[-1])) > 1 or not self.standardise:
            return front_end
        features = front_end(batch).astype(np.float64)
        centre = np.median(features, axis=0)
        spread = abs(features - centre).mean(axis=0)
        # What varies by less than rounding is constant, and must not be magnified.
        spread[spread < 1e-6 * (1 + abs(centre))] = 1
        return replace(front_end, centre=tuple(centre.tolist()), spread=tuple(spread.tolist()))

    def shape(self, length: int) -> tuple[int, ...]:
        """Of one frame's features."""
        return self._block(np.ones((1, length), np.complex64)).shape[1:]

    def __call__(self, frames: ArrayLike, *, first_frame: int = 0) -> NDArray[np.float32]:
        """Complex (N, L) or real (N, 2, L), at any gain. Errors count frames from `first_frame`."""
        batch = np.asarray(frames)
        length = batch.shape[-1]
        if len(batch) == 0:
            return np.empty((0, *self.shape(length)), np.float32)
        step = max(1, _SAMPLES_PER_BLOCK // length)
        for start in range(0, len(batch), step):
            block = self._block(levelled(batch[start : start + step], first_frame + start))
            if start == 0:
                features = np.empty((len(batch), *block.shape[1:]), np.float32)
            features[start : start + step] = block
        return features

    def _block(self, frames: Complex) -> Real:
        inputs = {"samples": frames}
        if self.takes_symbols:
            inputs["symbols"] = self.receiver(frames)
        parts = []
        for part in self.host:
            try:
                parts.append(part(inputs[part.on]))
            except InputError as error:
                raise InputError(f"front end {name_of(part)}: {error}") from None
        if len({part.shape[2:] for part in parts}) > 1:
            shapes = ", ".join(str(part.shape[1:]) for part in parts)
            raise InputError(f"features of shapes {shapes} cannot be joined; use ones that match")
        features = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        if not self.centre:
            return features
        return np.arcsinh((features - np.array(self.centre)) / np.array(self.spread))


def levelled(frames: NDArray[Any], first_frame: int = 0) -> Complex:
    """Complex or (N, 2, L) frames of any type and gain, as complex64 of unit power."""
    planes = as_planes(frames, frames.shape[-1])
    planes = planes.astype(np.float32 if planes.itemsize <= 4 else np.float64, copy=False)
    peak = np.maximum(planes.max(axis=(1, 2)), -planes.min(axis=(1, 2)))
    if not np.isfinite(peak).all():
        frame = first_frame + int(np.isfinite(peak).argmin())
        raise InputError(f"frame {frame} holds NaN or infinite samples; drop or repair that frame")
    peak = np.where(peak > 0, peak, 1)[:, None]
    out = np.empty((len(planes), planes.shape[2]), np.complex64)
    out.real, out.imag = planes[:, 0] / peak, planes[:, 1] / peak
    return unit_power(out)
