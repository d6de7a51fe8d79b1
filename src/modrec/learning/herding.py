"""Exemplars by herding (Welling; Rebuffi et al.)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


def herded(features: NDArray[np.floating], count: int) -> NDArray[np.int64]:
    """Rows in an order in which each next one brings their mean nearest to the mean of all.

    So a class's exemplars can be cut down later by dropping the last.
    """
    centred = features - features.mean(axis=0, dtype=np.float64)
    squares, total = np.square(centred).sum(axis=1), np.zeros(centred.shape[1])
    chosen = np.empty(min(count, len(features)), np.int64)
    for place in range(len(chosen)):
        chosen[place] = row = np.argmin(squares + 2 * centred @ total)
        total += centred[row]
        squares[row] = np.inf
    return chosen
