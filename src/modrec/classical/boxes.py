"""A detector's grid of cells to labelled boxes.

Boxes are rows of start, stop, low, high, class and confidence. The first four are shares of the
frame's time, and of the band from -1/2 to 1/2 cycles a sample.
"""

from __future__ import annotations

import numpy as np

from modrec.features.extractor import TINY, Real

LEAST_CONFIDENCE = 0.25
_SAME_SIGNAL = 0.3  # Intersection over union. Signals do not overlap, so it can be low.


def boxes_from(cells: Real, least_confidence: float) -> Real:
    """One frame's cells (cells, 5 + classes) to boxes, the surest first.

    The cells that see one signal are averaged, since each knows its own stretch best.
    """
    cells = cells[cells[:, 4] >= least_confidence]
    cells = cells[np.argsort(-cells[:, 4], kind="stable")]
    cells[:, :4] = cells[:, :4].clip(0, 1)
    alike, left = overlaps(cells, cells) > _SAME_SIGNAL, np.ones(len(cells), bool)
    boxes = []
    for surest in range(len(cells)):
        if not left[surest] or not (group := alike[surest] & left).any():
            continue
        left &= ~group
        mean = np.average(cells[group], axis=0, weights=cells[group, 4] ** 2)
        label = mean[5:].argmax()
        if (confidence := cells[surest, 4] * mean[5 + label]) >= least_confidence:
            boxes.append([*mean[:4], label, confidence])
    return np.array(sorted(boxes, key=lambda box: -box[5])).reshape(-1, 6)


def overlaps(first: Real, second: Real) -> Real:
    """The intersection over union of each of `first` with each of `second`."""
    a, b = first[:, None, :4], second[None, :, :4]
    sides = np.minimum(a[..., 1::2], b[..., 1::2]) - np.maximum(a[..., ::2], b[..., ::2])
    shared = sides.clip(min=0).prod(axis=2)
    areas = sum((box[..., 1::2] - box[..., ::2]).prod(axis=2) for box in (a, b))
    return shared / (areas - shared + TINY)
