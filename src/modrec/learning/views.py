"""Several views of each frame, at other starts and carrier phases, through the frozen layers."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from modrec.learning.trainable import Trainable
from modrec.training.feed import rotated

_SAMPLES_PER_BLOCK = 1 << 20
_POOL_VIEWS, _MOST_POOL_VALUES = 16, 1 << 26
_FRAMES_TO_JUDGE = 500
_LOCKED = 0.5  # How far frames' phases agree, from 0 to 1.


def views(model: Trainable, frames: NDArray[Any], count: int, rng: np.random.Generator) -> Tensor:
    """(count, N, values). The first view is of the frames as they are."""
    turn = _any_phase(model, frames)
    out = torch.empty(count, len(frames), sum(model.tail.cut.sizes))
    step = max(1, _SAMPLES_PER_BLOCK // frames.shape[2])
    for view in range(count):
        for start in range(0, len(frames), step):
            block = frames[start : start + step].astype(np.float32, copy=False)
            if view:
                block = rotated(np.roll(block, rng.integers(frames.shape[2]), axis=2), turn, rng)
            out[view, start : start + step] = model.inputs(block)
    return out


def pool_views(model: Trainable, frames: NDArray[Any], rng: np.random.Generator) -> Tensor:
    """As many views of unlabelled frames as are of use, within a limit on memory."""
    room = _MOST_POOL_VALUES // (len(frames) * sum(model.tail.cut.sizes))
    return views(model, frames, max(1, min(_POOL_VIEWS, room)), rng)


def _any_phase(model: Trainable, frames: NDArray[Any]) -> bool:
    """A model that learned both upright and turned frames gets whichever kind these are."""
    share = (model.metadata.recipe or {}).get("train", {}).get("rotation", 1)
    if share in (0, 1):
        return bool(share)
    sample = frames[:: -(-len(frames) // _FRAMES_TO_JUDGE)].astype(np.float64)
    moments = ((sample[:, 0] + 1j * sample[:, 1]) ** 4).mean(axis=1)
    return bool(abs(np.exp(1j * np.angle(moments)).mean()) < _LOCKED)
