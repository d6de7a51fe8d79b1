"""SNR along with the class: support vector regression on the features, for each class apart."""

from __future__ import annotations

import numpy as np

from modrec.classical.classifier import Arrays, Examples, Scorer
from modrec.classical.learners import kernel_width, rbf
from modrec.errors import InputError
from modrec.features.extractor import Real

_FRAMES_PER_CLASS = 600


def fit_snr(train: Examples) -> Arrays:
    from sklearn.svm import SVR

    if train.snr is None:
        raise InputError("estimate_snr: these frames have no SNR labels; set it to false")
    gamma, machines = kernel_width(train.x), []
    for label in range(len(train.classes)):
        rows = np.flatnonzero(train.y == label)[:_FRAMES_PER_CLASS]
        machines.append(SVR(C=100, epsilon=0.3, gamma=gamma).fit(train.x[rows], train.snr[rows]))
    return {
        "vectors": np.concatenate([each.support_vectors_ for each in machines], dtype=np.float32),
        "weights": np.concatenate([each.dual_coef_[0] for each in machines]),
        "owners": np.repeat(range(len(machines)), [len(each.support_) for each in machines]),
        "offsets": np.concatenate([each.intercept_ for each in machines]),
        "gamma": np.array(gamma, np.float32),
        "limits": np.array([train.snr.min(), train.snr.max()]),
    }


def snr_estimator(arrays: Arrays, scores: Scorer) -> Scorer:
    """Each frame goes to the regression of the class that `scores` gives it."""

    def estimate(x: Real) -> Real:
        labels = scores(x).argmax(axis=1)
        own = rbf(x, arrays) * (arrays["owners"] == labels[:, None])
        return np.clip(own @ arrays["weights"] + arrays["offsets"][labels], *arrays["limits"])

    return estimate
