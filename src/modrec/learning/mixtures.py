"""Classes remembered as Gaussian mixtures of a tail's inputs, in the space of a few frames.

Values that are sums over a frame are nearly Gaussian once the timing and the like are given, and a
few clusters cover those. Draws from the mixture never repeat, so they cannot be learned by heart
as exemplars are. Their errors must be correlated as real ones are, or the draws are far from any
real frame: a class keeps its own correlations while there is room, and then shares the others'.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky

Floats = NDArray[np.float32]

_MAX_WIDTH = 1024
_CLUSTERS, _FRAMES_PER_CLUSTER, _ROUNDS = 8, 40, 12
_REFITTING_DRAWS = 2000
_JITTER = 1e-4


@dataclass(frozen=True, eq=False)
class Mixture:
    """`root` is lower triangular: times its transpose, it gives the errors' correlations."""

    counts: Floats
    centres: Floats
    spreads: Floats
    root: Floats | None

    @classmethod
    def of(cls, x: Floats, clusters: int, rng: np.random.Generator) -> Mixture:
        clusters = max(1, min(clusters, _CLUSTERS, len(x) // _FRAMES_PER_CLUSTER))
        centres = x[rng.choice(len(x), clusters, replace=False)]
        for _ in range(_ROUNDS):
            nearest = (np.square(centres).sum(axis=1) - 2 * x @ centres.T).argmin(axis=1)
            members = (nearest == np.unique(nearest)[:, None]).astype(np.float32)
            counts = members.sum(axis=1, keepdims=True)
            centres = members @ x / counts
        errors = x - members.T @ centres
        spreads = np.sqrt(members @ np.square(errors) / np.maximum(counts - 1, 1))
        errors /= np.maximum(members.T @ spreads, np.abs(x).max() / 100 or 1)
        return cls(counts[:, 0], centres, spreads, _root(errors.T @ errors / len(x)))


@dataclass(frozen=True, eq=False)
class Mixtures:
    """By class. `shared` is the root for the classes that have given up their own."""

    classes: dict[int, Mixture] = field(default_factory=dict)
    shared: Floats | None = None

    def draw(self, label: int, count: int, rng: np.random.Generator) -> Floats:
        mixture = self.classes[label]
        root = self.shared if mixture.root is None else mixture.root
        if root is None:
            raise TypeError("a class gives up its root only to the shared one")
        shares = mixture.counts / mixture.counts.sum(dtype=np.float64)
        cluster = rng.choice(len(shares), count, p=shares / shares.sum())
        errors = rng.standard_normal((count, len(root)), np.float32) @ root.T
        errors *= mixture.spreads[cluster] / np.linalg.norm(root, axis=1)
        return mixture.centres[cluster] + errors

    def with_class(self, label: int, x: Floats, rng: np.random.Generator) -> Mixtures:
        return replace(self, classes=self.classes | {label: Mixture.of(x, _CLUSTERS, rng)})

    def within(self, frames: int, values_per_frame: int, rng: np.random.Generator) -> Mixtures:
        """With no more clusters than `frames`, and no more values than that many frames have."""
        classes, shared = dict(self.classes), self.shared
        for label, mixture in self.classes.items():
            width = mixture.centres.shape[1]
            room = (frames * values_per_frame - _triangle(width)) // (2 * width + 1)
            if len(mixture.counts) > (most := max(1, min(frames, room) // len(classes))):
                classes[label] = Mixture.of(self.draw(label, _REFITTING_DRAWS, rng), most, rng)
        for label, mixture in classes.items():
            if Mixtures(classes, shared).values <= frames * values_per_frame:
                break
            if (root := mixture.root) is not None:
                shared = root if shared is None else _root(shared @ shared.T + root @ root.T)
                classes[label] = replace(mixture, root=None)
        return Mixtures(classes, shared)

    @property
    def values(self) -> int:
        roots = [self.shared, *(mixture.root for mixture in self.classes.values())]
        clusters = sum(2 * each.centres.size + len(each.counts) for each in self.classes.values())
        return clusters + sum(_triangle(len(root)) for root in roots if root is not None)


def has_room(width: int, values: int) -> bool:
    """Whether that many values hold a class's mixture of inputs this wide."""
    return width <= _MAX_WIDTH and _triangle(width) + _CLUSTERS * (2 * width + 1) <= values


def _triangle(width: int) -> int:
    return width * (width + 1) // 2


def _root(products: Floats) -> Floats:
    steadied = products + _JITTER * max(products.diagonal().mean(), 1) * np.eye(len(products))
    return cholesky(steadied, lower=True).astype(np.float32)
