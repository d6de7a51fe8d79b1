"""How well a detector's boxes match a scene's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from modrec.classical.boxes import LEAST_CONFIDENCE, overlaps
from modrec.features.extractor import Real
from modrec.signals.scenes import ABSENT, Scenes

_MATCH = 0.5  # Intersection over union.


def detection_scores(found: Sequence[Real], scenes: Scenes) -> dict[str, Any]:
    """`found` holds each scene's boxes, the surest first.

    `map` is the mean over classes of the area under the envelope of precision against recall, as in
    PASCAL VOC since 2010. `found_by_snr` is the share of signals that have a box of their own class
    with a confidence of 0.25 or more.
    """
    present = scenes.boxes[:, :, 4] != ABSENT
    caught, marks = np.zeros(present.shape, bool), []
    for boxes, truth, sure in zip(found, scenes.boxes, caught, strict=True):
        fits = overlaps(boxes, truth) * (boxes[:, 4:5] == truth[:, 4])
        for box, fit in zip(boxes, fits, strict=True):
            signal = fit.argmax()
            if hit := fit[signal] >= _MATCH:
                fits[:, signal], sure[signal] = 0, box[5] >= LEAST_CONFIDENCE
            marks.append((box[4], box[5], hit))
    labels, confidences, hits = np.reshape(marks, (-1, 3)).T
    order = np.argsort(-confidences, kind="stable")
    classes, counts = np.unique(scenes.boxes[present][:, 4], return_counts=True)
    by_class = {
        int(label): _average_precision(hits[order][labels[order] == label], count)
        for label, count in zip(classes, counts, strict=True)
    }
    return {
        "map": float(np.mean(list(by_class.values()))),
        "scenes": len(found),
        "signals": int(present.sum()),
        "by_class": by_class,
        "found_by_snr": {
            f"{snr:g}": float(caught[present & (scenes.snr == snr)].mean())
            for snr in np.unique(scenes.snr[present])
        },
    }


def _average_precision(hits: Real, signals: int) -> float:
    precision = hits.cumsum() / np.arange(1, len(hits) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1] @ hits / signals)
