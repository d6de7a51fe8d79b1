"""Decision trees: the literature's hierarchy of thresholds, and learned trees and forests."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from modrec.classical.classifier import (
    Arrays,
    Classifier,
    Examples,
    Scorer,
    log_shares,
    seed_from,
)
from modrec.features.extractor import Real

_CANDIDATE_THRESHOLDS = 256


class _Trees(Classifier):
    """Nodes in one table. A child comes after its parent, and a leaf is its own child."""

    def scorer(self, arrays: Arrays) -> Scorer:
        if (arrays["children"] < np.arange(len(arrays["children"]))[:, None]).any():
            raise ValueError("a tree has a loop")
        return lambda x: log_shares(arrays["shares"][_leaves(arrays, x)].mean(axis=1), 0.01)


class ThresholdTree(_Trees):
    """Each test parts the classes in two by one feature, until each class has its one leaf."""

    kind: Literal["thresholds"]

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        count = len(train.classes)
        pending, nodes = [np.arange(count)], []
        for place, group in enumerate(pending):
            if len(group) == 1:
                nodes.append((0, 0.0, (place, place)))
                continue
            feature, threshold, low, high = _best_test(train, group)
            nodes.append((feature, threshold, (len(pending), len(pending) + 1)))
            pending += [low, high]
        columns = map(np.array, zip(*nodes, strict=True))
        arrays = dict(zip(("feature", "threshold", "children"), columns, strict=True))
        arrays["roots"] = np.array([0])
        # A leaf answers with its class, as surely as it was right in training.
        own, reached = np.array([group[0] for group in pending]), _leaves(arrays, train.x)[:, 0]
        right = np.bincount(reached, own[reached] == train.y, len(own))
        sure = np.maximum((right + 1) / (np.bincount(reached, None, len(own)) + 2), 1.1 / count)
        shares = np.where(np.eye(count)[own], sure[:, None], (1 - sure[:, None]) / (count - 1))
        return arrays | {"shares": shares}


class LearnedTree(_Trees):
    """CART, or a random forest of several `trees`. Validation chooses a lone tree's leaf size."""

    kind: Literal["tree"]
    trees: Annotated[int, Field(ge=1, le=500)] = 1
    leaf: Annotated[int, Field(ge=1)] | None = None

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        from sklearn.ensemble import RandomForestClassifier

        lone, candidates = self.trees == 1, []
        for leaf in [self.leaf] if self.leaf else [4, 16, 48] if lone else [5]:
            forest = RandomForestClassifier(
                self.trees,
                min_samples_leaf=leaf,
                bootstrap=not lone,
                max_features=None if lone else "sqrt",
                random_state=seed_from(rng),
            ).fit(train.x, train.y)
            candidates.append(tree_table([each.tree_ for each in forest.estimators_]))
        return self.best(candidates, validation)


def tree_table(trees: list[Any]) -> Arrays:
    """From scikit-learn's trees."""
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])
    children = []
    for root, tree in zip(roots, trees, strict=False):
        pairs = np.stack([tree.children_left, tree.children_right], axis=1)
        children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
    return {
        "roots": roots[:-1],
        "children": np.concatenate(children).astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "shares": np.concatenate([tree.value[:, 0] for tree in trees]).astype(np.float32),
    }


def _leaves(arrays: Arrays, x: Real) -> NDArray[np.intp]:
    nodes, rows = np.tile(arrays["roots"], (len(x), 1)), np.arange(len(x))[:, None]
    while True:
        above = x[rows, arrays["feature"][nodes]] > arrays["threshold"][nodes]
        following = arrays["children"][nodes, above.astype(np.intp)]
        if np.array_equal(following, nodes):
            return nodes
        nodes = following


def _best_test(train: Examples, group: NDArray[np.intp]) -> tuple[int, float, NDArray, NDArray]:
    """The feature and threshold that misdirect fewest frames, and the classes on each side."""
    members = [train.x[train.y == label] for label in group]
    levels = np.linspace(0, 1, _CANDIDATE_THRESHOLDS)
    quantiles = np.quantile(np.concatenate(members), levels, axis=0)
    tests = []
    for feature, edges in enumerate(quantiles.T):
        thresholds = (edges[1:] + edges[:-1]) / 2
        columns = [np.sort(x[:, feature]) for x in members]
        order = np.argsort([column[len(column) // 2] for column in columns])
        below = np.array([columns[i].searchsorted(thresholds, "right") for i in order])
        below = below / np.array([len(columns[i]) for i in order])[:, None]
        wrong = np.cumsum(1 - below, axis=0)[:-1] + np.cumsum(below[::-1], axis=0)[-2::-1]
        cut = int(wrong.min(axis=1).argmin())
        ties = thresholds[wrong[cut] == wrong[cut].min()]
        test = (feature, float(np.median(ties)), group[order[: cut + 1]], group[order[cut + 1 :]])
        tests.append((wrong[cut].min(), test))
    return min(tests, key=lambda pair: pair[0])[1]
