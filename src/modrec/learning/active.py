"""The frames that are most worth labelling, by margin sampling."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from modrec.datasets.frames import Indices

Floats = NDArray[np.floating]

_CANDIDATES = 4  # For each frame that is wanted.


def margins(logits: Floats) -> Floats:
    """How far each frame's likeliest class is ahead of the next, in probability."""
    second, first = np.sort(softmax(logits, axis=1), axis=1)[:, -2:].T
    return first - second


def worth_labelling(logits: Floats, count: int, labelled: Indices, seed: int = 0) -> Indices:
    """Frames of small margin, other than those `labelled`, and least margin first.

    The very least are mostly alike, and too noisy for any label to help. So the choice among them
    favours frames that are far, in their logits, from those already chosen, as k-means++ does.
    """
    rng, margin = np.random.default_rng(seed), margins(logits)
    free = np.setdiff1d(np.arange(len(logits)), labelled)
    candidates = free[np.argsort(margin[free], kind="stable")][: _CANDIDATES * count]
    places = logits - logits.mean(axis=1, keepdims=True, dtype=np.float64)
    near, distances = places[candidates], np.full(len(candidates), np.inf)
    is_open = np.ones(len(candidates), bool)

    def note(frame: int) -> None:
        np.minimum(distances, np.square(near - places[frame]).sum(axis=1), out=distances)

    for frame in labelled:
        note(frame)
    for _ in range(min(count, len(candidates))):
        odds = np.where(np.isinf(distances), 1, distances + 1e-9) * is_open
        pick = rng.choice(len(candidates), p=odds / odds.sum())
        is_open[pick] = False
        note(candidates[pick])
    return candidates[~is_open]
