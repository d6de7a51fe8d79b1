"""Classifiers that cluster the features, and then name each cluster by the frames in it."""

from __future__ import annotations

from abc import abstractmethod
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from modrec.classical.classifier import (
    Arrays,
    Classifier,
    Examples,
    Scorer,
    in_blocks,
    log_shares,
    seed_from,
    squared_distances,
)
from modrec.features.extractor import Real

_MOST_FRAMES = 2000  # Of one class, or of all if they are clustered together.


class _Clusters(Classifier):
    clusters: Annotated[int, Field(ge=1, le=256)] = 16
    """For each class."""
    by_class: bool = True
    """Cluster each class's frames apart. Otherwise the labels only name the clusters."""

    @abstractmethod
    def centres(self, x: Real, count: int, rng: np.random.Generator) -> Real: ...

    def memberships(self, x: Real, centres: Real) -> Real:
        nearest = squared_distances(x, centres).argmin(axis=1)
        return (nearest[:, None] == np.arange(len(centres))).astype(np.float32)

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        classes = len(train.classes)
        groups = [train.x[train.y == y] for y in range(classes)] if self.by_class else [train.x]
        count = self.clusters * classes // len(groups)
        groups = [np.unique(x[:_MOST_FRAMES], axis=0) for x in groups]
        centres = np.concatenate([self.centres(x, min(count, len(x)), rng) for x in groups])
        members = in_blocks(lambda x: self.memberships(x, centres), train.x)
        counts = members.T @ np.eye(classes, dtype=np.float32)[train.y]
        return {"centres": centres.astype(np.float32), "shares": np.exp(log_shares(counts))}

    def scorer(self, arrays: Arrays) -> Scorer:
        return lambda x: np.log(self.memberships(x, arrays["centres"]) @ arrays["shares"])


class KMeans(_Clusters):
    kind: Literal["k-means"]

    def centres(self, x: Real, count: int, rng: np.random.Generator) -> Real:
        from sklearn.cluster import k_means

        return k_means(x, count, random_state=seed_from(rng))[0]


class FuzzyMeans(KMeans):
    """Bezdek's fuzzy c-means, started from k-means. With many features, 2 is too fuzzy."""

    kind: Literal["fuzzy"]  # type: ignore[assignment]
    fuzziness: Annotated[float, Field(ge=1.05, le=4)] = 1.2

    def memberships(self, x: Real, centres: Real) -> Real:
        distances = squared_distances(x, centres) + 1e-9
        nearness = (distances.min(axis=1, keepdims=True) / distances) ** (1 / (self.fuzziness - 1))
        return nearness / nearness.sum(axis=1, keepdims=True)

    def centres(self, x: Real, count: int, rng: np.random.Generator) -> Real:
        centres = super().centres(x, count, rng)
        for _ in range(50):
            weights = self.memberships(x, centres) ** self.fuzziness
            centres = weights.T @ x / weights.sum(axis=0)[:, None]
        return centres


class Subtractive(_Clusters):
    """Chiu's method: take the densest frame, lower the density about it, and repeat."""

    kind: Literal["subtractive"]
    clusters: Annotated[int, Field(ge=1, le=256)] = 32
    """The most for each class. It stops sooner when no dense place is left."""
    radius: Annotated[float, Field(gt=0, le=10)] = 0.6
    """In units of the RMS distance of the frames from their mean."""

    def centres(self, x: Real, count: int, rng: np.random.Generator) -> Real:
        reach = self.radius**2 * max(float(x.var(axis=0).sum()), 1e-9)
        exponents = squared_distances(x, x) * np.float32(-4 / reach)
        density = np.exp(exponents).sum(axis=1)
        chosen: list[int] = []
        least = 0.02 * density.max()
        while len(chosen) < count and density.max() > least:
            chosen.append(densest := int(density.argmax()))
            density -= density[densest] * np.exp(exponents[densest] / 1.25**2)
        return x[chosen]
