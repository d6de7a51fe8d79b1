"""Plain arrays decide as scikit-learn does, and our own classifiers find what is there."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from modrec.classical import clustering, learners, selection, trees
from modrec.classical.classifier import Examples
from modrec.classical.snr import fit_snr, snr_estimator
from modrec.classical.templates import Correlation, fuse


def blobs(classes=4, count=600, seed=0, apart=2.5, noise_features=0):
    """Class centres on the corners of a square, in the first two features."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % classes
    x = rng.normal(size=(count, 2 + noise_features))
    x[:, :2] += apart * np.column_stack([y % 2, y // 2])
    return Examples(x=x.astype(np.float32), y=y, snr=None, classes=tuple("abcd"[:classes]))


def fitted(classifier, train):
    return classifier.scorer(classifier.fit(train, train, np.random.default_rng(0)))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_svm_knn_and_discriminant_equal_scikit_learn(classes):
    train, x = blobs(classes), blobs(classes, seed=1).x
    machine = SVC(C=10, gamma=0.3).fit(train.x, train.y)
    scores = fitted(learners.SupportVectors(kind="svm", c=10, gamma=0.3), train)(x)
    undisputed = scores.max(axis=1) > 1e-3
    assert undisputed.mean() > 0.97
    assert (scores.argmax(axis=1) == machine.predict(x))[undisputed].all()

    votes = KNeighborsClassifier(7).fit(train.x, train.y).predict_proba(x)
    chosen = fitted(learners.Neighbours(kind="knn", k=7), train)(x).argmax(axis=1)
    assert (votes[np.arange(len(x)), chosen] == votes.max(axis=1)).all()

    theirs = LinearDiscriminantAnalysis().fit(train.x, train.y).predict(x)
    assert (fitted(learners.Linear(kind="linear"), train)(x).argmax(axis=1) == theirs).all()


def test_a_forest_equals_scikit_learn():
    train, x = blobs(), blobs(seed=1).x
    forest = RandomForestClassifier(7, min_samples_leaf=3, random_state=0).fit(train.x, train.y)
    table = trees.tree_table([each.tree_ for each in forest.estimators_])
    shares = np.exp(trees.LearnedTree(kind="tree").scorer(table)(x))
    assert shares == pytest.approx(forest.predict_proba(x), abs=0.01)


def test_thresholds_fall_midway_between_equal_gaussians():
    train = blobs(count=8000, apart=4, noise_features=2)
    table = trees.ThresholdTree(kind="thresholds").fit(train, train, None)
    tests = table["children"][:, 0] != np.arange(7)
    assert set(table["feature"][tests]) == {0, 1}
    assert table["threshold"][tests] == pytest.approx([2, 2, 2], abs=0.25)


@pytest.mark.parametrize(
    "classifier",
    [
        learners.Perceptron(kind="mlp", steps=300),
        trees.LearnedTree(kind="tree", leaf=16),
        clustering.KMeans(kind="k-means", clusters=3),
        clustering.KMeans(kind="k-means", clusters=1, by_class=False),
        clustering.FuzzyMeans(kind="fuzzy", clusters=1, by_class=False, fuzziness=2),
        clustering.Subtractive(kind="subtractive", by_class=False),
    ],
    ids=lambda classifier: classifier.kind,
)
def test_classifiers_come_near_the_bayes_rate(classifier):
    bayes = 0.97725**2  # Two features, each 2 deviations from its boundary.
    accuracy = blobs(count=4000, seed=1, apart=4).accuracy(fitted(classifier, blobs(apart=4)))
    assert bayes - 0.03 < accuracy < bayes + 0.01


def test_fuzzy_memberships_follow_bezdeks_formula():
    fuzzy = clustering.FuzzyMeans(kind="fuzzy", fuzziness=2)
    found = fuzzy.memberships(np.array([[1.0]]), np.array([[0.0], [3.0]]))
    assert found[0] == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize(
    "method",
    [
        selection.Genetic(kind="genetic"),
        selection.Swarm(kind="swarm"),
        selection.RoughSet(kind="rough-set"),
    ],
    ids=lambda method: method.kind,
)
def test_selection_keeps_the_two_features_that_matter(method):
    kept = method.fit(blobs(apart=8, noise_features=10), np.random.default_rng(0))["kept"]
    assert kept.tolist() == [0, 1]


def test_pca_keeps_the_plane_that_holds_the_variance():
    train = blobs(apart=100, noise_features=5)
    arrays = selection.Components(kind="pca").fit(train, None)
    assert selection.selected(arrays, train.x).shape[1] == 2
    assert abs(np.linalg.det(arrays["axes"][:2])) == pytest.approx(1, abs=1e-3)


def test_snr_is_read_by_each_classs_own_rule():
    y, snr = np.arange(400) % 2, np.random.default_rng(0).uniform(0, 20, 400)
    x = np.column_stack([y, np.where(y, snr, 20 - snr) / 10]).astype(np.float32)
    arrays = fit_snr(Examples(x=x, y=y, snr=snr, classes=("a", "b")))
    estimate = snr_estimator(arrays, lambda x: np.column_stack([1 - x[:, 0], x[:, 0]]))
    assert estimate(x) == pytest.approx(snr, abs=0.4)


def test_fusion_averages_the_coarse_and_keeps_the_strongest_detail():
    flat, edged = np.full((2, 2), 4.0), np.array([[1.0, -1], [1, -1]])
    assert fuse(np.stack([flat, edged])) == pytest.approx(2 + edged)


def test_a_templates_score_is_pearsons_correlation():
    images = np.random.default_rng(0).random((3, 1, 4, 4)).astype(np.float32)
    train = Examples(x=images[:2], y=np.arange(2), snr=None, classes=("a", "b"))
    scores = fitted(Correlation(kind="correlation"), train)(images[2:])
    assert scores[0] == pytest.approx(np.corrcoef(images.reshape(3, -1))[2, :2], abs=1e-5)
