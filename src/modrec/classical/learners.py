"""Classifiers that scikit-learn fits, kept as plain arrays."""

from __future__ import annotations

import warnings
from itertools import combinations, pairwise, product
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from modrec.classical.classifier import (
    Arrays,
    Classifier,
    Examples,
    Scorer,
    log_shares,
    seed_from,
    squared_distances,
)
from modrec.features.extractor import Real

Positive = Annotated[float, Field(gt=0, le=1e6)]

_TUNING_FRAMES = 1500


class Linear(Classifier):
    """Fisher's discriminant: the nearest class mean, in the metric of the pooled covariance."""

    kind: Literal["linear"]

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        fitted = LinearDiscriminantAnalysis("lsqr", shrinkage=1e-4).fit(train.x, train.y)
        return _layers([fitted.coef_.T], [fitted.intercept_])

    def scorer(self, arrays: Arrays) -> Scorer:
        return lambda x: forward(arrays, x)


class Perceptron(Linear):
    """Dense layers and ReLUs, in float. The epoch that validates best is kept."""

    kind: Literal["mlp"]  # type: ignore[assignment]
    hidden: Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], Field(max_length=8)] = (
        64,
        64,
    )
    steps: Annotated[int, Field(ge=1, le=10_000_000)] = 6000

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        from sklearn.neural_network import MLPClassifier

        batch = min(128, len(train.y))
        epochs = max(1, min(round(self.steps * batch / len(train.y)), 300))
        network = MLPClassifier(
            self.hidden,
            batch_size=batch,
            alpha=0.01,
            max_iter=max(1, epochs // 8),
            n_iter_no_change=epochs,
            warm_start=True,
            random_state=seed_from(rng),
        )
        candidates = []
        for rate in (0.01, 0.01, 0.005, 0.005, 0.002, 0.001, 0.0005, 0.0002):
            with warnings.catch_warnings(action="ignore"):  # That each stretch has not converged.
                network.set_params(learning_rate_init=rate).fit(train.x, train.y)
            candidates.append(_layers(network.coefs_, network.intercepts_))
        return self.best(candidates[::-1], validation)


class Neighbours(Classifier):
    """A vote of the `k` nearest training frames. Validation chooses `k` if it is not given."""

    kind: Literal["knn"]
    k: Annotated[int, Field(ge=1, le=1000)] | None = None
    most_frames: Annotated[int, Field(ge=2, le=200_000)] = 50_000

    def frames_used(self, offered: int) -> int:
        return min(offered, self.most_frames)

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        kept = train.first(self.most_frames)
        arrays = {"points": kept.x, "labels": kept.y}
        counts = [min(k, len(kept.y)) for k in ([self.k] if self.k else [5, 15, 45])]
        return self.best([arrays | {"k": np.array(k)} for k in counts], validation)

    def scorer(self, arrays: Arrays) -> Scorer:
        k, classes = int(arrays["k"]), np.arange(arrays["labels"].max() + 1)

        def scores(x: Real) -> Real:
            distances = squared_distances(x, arrays["points"])
            nearest = np.argpartition(distances, k - 1, axis=1)[:, :k]
            # Nearness counts for too little to outvote anything, and only settles ties.
            weights = 1 + 1 / (k * (2 + np.take_along_axis(distances, nearest, axis=1)))
            votes = arrays["labels"][nearest][:, :, None] == classes
            return log_shares(np.einsum("nk,nkc->nc", weights, votes))

        return scores


class SupportVectors(Classifier):
    """One RBF machine for each pair of classes. Validation chooses what is not given.

    Training time grows with the square of the frames, so it takes `most_frames` of them.
    """

    kind: Literal["svm"]
    c: Positive | None = None
    gamma: Positive | None = None
    most_frames: Annotated[int, Field(ge=2, le=200_000)] = 10_000

    def frames_used(self, offered: int) -> int:
        return min(offered, self.most_frames)

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        from sklearn.svm import SVC

        def machine(c: float, gamma: float, frames: int) -> Any:
            part = train.first(max(frames, len(train.classes)))
            return SVC(C=c, gamma=gamma).fit(part.x, part.y)

        usual, trial = kernel_width(train.x), validation.first(_TUNING_FRAMES)
        costs = [self.c] if self.c else [10, 100]
        gammas = [self.gamma] if self.gamma else [usual / 16, usual / 4, usual]
        c, gamma = max(
            product(costs, gammas),
            key=lambda pair: machine(pair[0], pair[1], _TUNING_FRAMES).score(trial.x, trial.y),
        )
        return machine_table(machine(c, gamma, self.most_frames))

    def scorer(self, arrays: Arrays) -> Scorer:
        count = len(arrays["counts"])
        edges = np.cumsum([0, *arrays["counts"]])
        first, second = np.array(list(combinations(range(count), 2))).T

        def scores(x: Real) -> Real:
            kernel = rbf(x, arrays)
            # sums[i, j] is what class i's vectors add to its contest with the j-th other class.
            sums = np.stack(
                [
                    kernel[:, start:stop] @ arrays["weights"][:, start:stop].T
                    for start, stop in pairwise(edges)
                ]
            )
            margins = np.zeros((count, count, len(x)), np.float32)
            margins[first, second] = sums[first, :, second - 1] + sums[second, :, first]
            margins[first, second] += arrays["offsets"][:, None]
            margins[second, first] = -margins[first, second]
            margins[range(count), range(count)] = np.inf
            return margins.min(axis=1).T  # Positive only for a class that wins every contest.

        return scores


def machine_table(machine: Any) -> Arrays:
    """From scikit-learn's SVC, which turns the signs of a lone pair."""
    sign = -1 if len(machine.classes_) == 2 else 1
    return {
        "vectors": machine.support_vectors_.astype(np.float32),
        "weights": sign * machine.dual_coef_.astype(np.float32),
        "offsets": sign * machine.intercept_,
        "counts": machine.n_support_,
        "gamma": np.array(machine.gamma, np.float32),
    }


def kernel_width(x: Real) -> float:
    return 1 / max(float(x.var(axis=0).sum()), 1e-9)


def rbf(x: Real, arrays: Arrays) -> Real:
    exponents = squared_distances(x, arrays["vectors"])
    exponents *= -arrays["gamma"]
    return np.exp(exponents, out=exponents)


def forward(arrays: Arrays, x: Real) -> Real:
    for layer in range(len(arrays) // 2):
        x = (np.maximum(x, 0) if layer else x) @ arrays[f"weights{layer}"] + arrays[f"bias{layer}"]
    return x if x.shape[1] > 1 else np.hstack([-x, x]) / 2  # Two classes share one output.


def _layers(weights: list[Real], biases: list[Real]) -> Arrays:
    named = {f"weights{layer}": values for layer, values in enumerate(weights)}
    named |= {f"bias{layer}": values for layer, values in enumerate(biases)}
    return {name: values.astype(np.float32) for name, values in named.items()}
