"""Frames as sequences, for recurrent networks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from modrec.features.extractor import Complex, Extractor, Real
from modrec.features.options import one_of


@dataclass(frozen=True, kw_only=True)
class Polar(Extractor):
    """I, Q, amplitude and phase, as sequences (N, 4, symbols).

    Unlike the `polar` features of the integer front end, these can follow the blind receiver.
    """

    on: str = one_of("symbols", "samples")

    def __call__(self, frames: Complex) -> Real:
        return np.stack([frames.real, frames.imag, abs(frames), np.angle(frames)], axis=1)
