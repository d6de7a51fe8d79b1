"""Correlation with reference images, each fused from several SNRs in the wavelet domain."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from modrec.classical.classifier import Arrays, Classifier, Examples, Scorer
from modrec.features.extractor import TINY, Real

_MOST_LEVELS = 64


class Correlation(Classifier):
    """A class has a template for each run of `fused` SNR labels, and scores as its best one."""

    takes: ClassVar[str] = "images"

    kind: Literal["correlation"]
    fused: Annotated[int, Field(ge=1, le=_MOST_LEVELS)] = 5

    def fit(self, train: Examples, validation: Examples, rng: np.random.Generator) -> Arrays:
        snr = np.zeros(len(train.y)) if train.snr is None else train.snr
        snr = np.rint(snr) if len(np.unique(snr)) > _MOST_LEVELS else snr
        templates, owners = [], []
        for label in range(len(train.classes)):
            images, levels = train.x[train.y == label], snr[train.y == label]
            means = np.stack([images[levels == level].mean(axis=0) for level in np.unique(levels)])
            for run in np.array_split(means, -(-len(means) // self.fused)):
                templates.append(fuse(run))
                owners.append(label)
        return {"templates": np.array(templates, np.float32), "owners": np.array(owners)}

    def scorer(self, arrays: Arrays) -> Scorer:
        references = _standardised(arrays["templates"])
        firsts = np.unique(arrays["owners"], return_index=True)[1]
        return lambda x: np.maximum.reduceat(_standardised(x) @ references.T, firsts, axis=1)


def fuse(images: Real) -> Real:
    """The mean of the Haar approximations, with the strongest of each detail."""
    import pywt

    coarse, details = pywt.dwt2(images, "haar")
    strongest = (np.take_along_axis(d, abs(d).argmax(axis=0)[None], axis=0)[0] for d in details)
    fused = pywt.idwt2((coarse.mean(axis=0), tuple(strongest)), "haar")
    return fused[..., : images.shape[-2], : images.shape[-1]]


def _standardised(images: Real) -> Real:
    rows = images.reshape(len(images), -1)
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + TINY)
