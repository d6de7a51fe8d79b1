"""Chooses, frame by frame, between a bundle's precise model and its cheap one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.errors import InputError
from modrec.pynq_runtime.feed import Feed, feed_inputs
from modrec.pynq_runtime.packing import value_type
from modrec.pynq_runtime.session import Result, Session


@dataclass(frozen=True, kw_only=True)
class Switching:
    """The precise model takes over when a gauge falls below `low`, until it rises above `high`.

    The gauge is a running mean, over about `window` frames, of the cheap model's confidence or of
    the channel quality that the caller gives, in any unit in which more is better.
    """

    by: str = "confidence"
    low: float = 0.85
    high: float = 0.95
    window: int = 8

    def __post_init__(self) -> None:
        if self.by not in ("confidence", "quality"):
            raise InputError(f'switching is by "confidence" or "quality", not {self.by!r}')
        numbers = isinstance(self.low, Real) and isinstance(self.high, Real)
        if not (numbers and -math.inf < self.low <= self.high < math.inf):
            raise InputError(f"switching needs low <= high, not {self.low!r} and {self.high!r}")
        if self.by == "confidence" and not 0 <= self.low <= self.high <= 1:
            raise InputError(f"confidences are 0 to 1, not {self.low} and {self.high}")
        if self.by == "quality" and (self.low, self.high) == (Switching.low, Switching.high):
            raise InputError("switching by quality needs `low` and `high`, in the quality's unit")
        if not isinstance(self.window, Integral) or self.window < 1:
            raise InputError(f"the window is a whole number of frames from 1, not {self.window!r}")


class Switch:
    """Its state runs on from one batch to the next, so their sizes do not change its choices."""

    def __init__(self, settings: Switching) -> None:
        self.settings = settings
        self._gauge: float | None = None
        self._precise = True

    def choose(self, readings: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Whether each frame needs the precise model."""
        settings, chosen = self.settings, []
        for reading in readings.tolist():
            before = reading if self._gauge is None else self._gauge
            gauge = self._gauge = before + (reading - before) / settings.window
            self._precise = gauge <= settings.high if self._precise else gauge < settings.low
            chosen.append(self._precise)
        return np.array(chosen, bool)

    def submit(
        self, session: Session, feed: Feed, quality: ArrayLike | None
    ) -> Callable[[], Result]:
        """By confidence the cheap model sees every frame. By quality each goes to one model."""
        layout = session.bundle.link.frame
        inputs = np.empty((feed.frames, layout.count), value_type(layout))
        feed.write(0, inputs)
        if self.settings.by == "quality":
            precise = self.choose(_readings(quality, feed.frames))
            cheap, cheap_rows = session.submit(feed_inputs(inputs[~precise]), cheap=True), ~precise
        else:
            first = session.submit(feed_inputs(inputs), cheap=True)()
            precise = self.choose(first.probabilities.max(axis=1))
            cheap, cheap_rows = (lambda: first), np.ones_like(precise)
        second = session.submit(feed_inputs(inputs[precise]))
        return lambda: _merged(cheap(), cheap_rows, second(), precise)


def _readings(quality: ArrayLike | None, frames: int) -> NDArray[np.float64]:
    readings = np.asarray(quality)
    fits = readings.dtype.kind in "fiu" and readings.shape in ((), (frames,))
    if not (fits and np.isfinite(readings).all()):
        raise InputError(
            f"switching by quality needs `quality`: one finite number, or one for each of the "
            f"{frames} frames, not {quality!r:.60}"
        )
    return np.broadcast_to(readings.astype(np.float64), frames)


def _merged(
    cheap: Result, cheap_rows: NDArray[np.bool_], precise: Result, precise_rows: NDArray[np.bool_]
) -> Result:
    scores = np.empty((len(precise_rows), len(precise.classes)), np.int32)
    scores[cheap_rows], scores[precise_rows] = cheap.scores, precise.scores
    return replace(
        precise,
        scores=scores,
        output_scale=np.where(precise_rows[:, None], precise.output_scale, cheap.output_scale),
        winners=None,
        device_seconds=cheap.device_seconds + precise.device_seconds,
        precise=precise_rows,
        bit_operations=sum(part.bit_operations or 0 for part in (cheap, precise)),
    )
