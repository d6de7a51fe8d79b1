"""Fewer features: by projection, by search, or by rough sets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from modrec.classical.classifier import Arrays, Examples, squared_distances
from modrec.features.extractor import Real
from modrec.settings import Settings

Masks = NDArray[np.bool_]

_REFERENCE_FRAMES, _TRIAL_FRAMES = 1500, 1000
_COST_OF_ALL = 0.02  # The accuracy that keeping every feature must be worth.


def selected(arrays: Arrays, x: Real) -> Real:
    if "kept" in arrays:
        return x[:, arrays["kept"]]
    return (x - arrays["mean"]) @ arrays["axes"] if arrays else x


class Components(Settings):
    """The principal components that hold `variance` of the whole."""

    kind: Literal["pca"]
    variance: Annotated[float, Field(gt=0, lt=1)] = 0.99

    def fit(self, train: Examples, rng: np.random.Generator) -> Arrays:
        from sklearn.decomposition import PCA

        fitted = PCA(self.variance, svd_solver="covariance_eigh").fit(train.x)
        return {"mean": fitted.mean_, "axes": fitted.components_.T}


class _Search(Settings):
    """Subsets are judged by a nearest-neighbour vote on training frames that it does not hold."""

    population: Annotated[int, Field(ge=4, le=1000)] = 16
    rounds: Annotated[int, Field(ge=1, le=1000)] = 20

    def first_masks(self, train: Examples, rng: np.random.Generator) -> Masks:
        masks = rng.random((self.population, train.x.shape[1])) < 0.5
        masks[0] = True
        return masks


class Genetic(_Search):
    """Tournaments, uniform crossover and mutation. The fittest always survives."""

    kind: Literal["genetic"]

    def fit(self, train: Examples, rng: np.random.Generator) -> Arrays:
        fitness, masks = _judge(train), self.first_masks(train, rng)
        for _ in range(self.rounds):
            masks = masks[np.argsort(-fitness(masks), kind="stable")]
            mothers, fathers = masks[rng.integers(len(masks), size=(3, 2, len(masks))).min(axis=0)]
            children = np.where(rng.random(masks.shape) < 0.5, mothers, fathers)
            masks[1:] = (children ^ (rng.random(masks.shape) < 1.5 / masks.shape[1]))[1:]
        return {"kept": np.flatnonzero(masks[fitness(masks).argmax()])}


class Swarm(_Search):
    """Kennedy and Eberhart's binary particle swarm: a velocity is the log-odds of a feature."""

    kind: Literal["swarm"]

    def fit(self, train: Examples, rng: np.random.Generator) -> Arrays:
        fitness, masks = _judge(train), self.first_masks(train, rng)
        bests, velocity = masks.copy(), np.zeros(masks.shape)
        for _ in range(self.rounds):
            for target in (bests, bests[fitness(bests).argmax()]):
                velocity += 2 * rng.random(masks.shape) * (target.astype(np.int8) - masks)
            velocity = velocity.clip(-4, 4)
            masks = rng.logistic(size=masks.shape) < velocity
            improved = fitness(masks) > fitness(bests)
            bests[improved] = masks[improved]
        return {"kept": np.flatnonzero(bests[fitness(bests).argmax()])}


class RoughSet(Settings):
    """QuickReduct: add the feature that most enlarges the positive region, until none does.

    Features are cut into `levels` equally full ranges. Frames that agree in all the kept ones
    cannot be told apart, and such a block is positive if `precision` of it is of one class.
    """

    kind: Literal["rough-set"]
    levels: Annotated[int, Field(ge=2, le=64)] = 4
    precision: Annotated[float, Field(gt=0.5, le=1)] = 0.95

    def fit(self, train: Examples, rng: np.random.Generator) -> Arrays:
        edges = np.quantile(train.x, np.arange(1, self.levels) / self.levels, axis=0)
        codes, classes = (train.x > edges[:, None]).sum(axis=0).T, len(train.classes)

        def dependency(blocks: NDArray[np.intp]) -> tuple[int, int]:
            """The positive region; and, for ties, the frames that are their block's majority."""
            cells = np.bincount(blocks * classes + train.y, None, (blocks.max() + 1) * classes)
            counts = cells.reshape(-1, classes)
            sizes, majority = counts.sum(axis=1), counts.max(axis=1)
            return int(sizes[majority >= self.precision * sizes].sum()), int(majority.sum())

        kept: list[int] = []
        blocks, reached = np.zeros(len(train.y), np.intp), (-1, -1)
        while reached[0] < len(train.y):
            gains = [dependency(blocks * self.levels + column) for column in codes]
            best = max(range(len(gains)), key=gains.__getitem__)
            if gains[best] <= reached:
                break
            kept.append(best)
            blocks = np.unique(blocks * self.levels + codes[best], return_inverse=True)[1]
            reached = gains[best]
        return {"kept": np.sort(kept)}


def _judge(train: Examples) -> Callable[[Masks], Real]:
    held = min(_REFERENCE_FRAMES, len(train.y) // 2 + 1)
    references, trials = train.x[:held], train.x[held : held + _TRIAL_FRAMES]
    labels = np.eye(len(train.classes), dtype=np.float32)[train.y[:held]]
    truth, known = train.y[held : held + _TRIAL_FRAMES], {}

    def fitness(mask: Masks) -> float:
        if not mask.any():
            return -1
        if (key := mask.tobytes()) not in known:
            distances = squared_distances(trials[:, mask], references[:, mask]) + np.float32(1e-9)
            votes = np.square(np.square(distances.min(axis=1, keepdims=True) / distances)) @ labels
            known[key] = np.mean(votes.argmax(axis=1) == truth) - _COST_OF_ALL * mask.mean()
        return known[key]

    return lambda masks: np.array([fitness(mask) for mask in masks])
