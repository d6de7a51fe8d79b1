"""What `Classifier` asks of a device: take a batch now, and give its results later."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from modrec.errors import ModrecError
from modrec.pynq_runtime.head import Head
from modrec.pynq_runtime.link import FRAME_FAULTS, Link
from modrec.pynq_runtime.packing import Bytes, in_place, pack, unpack, value_type

Fill = Callable[[NDArray[Any]], None]
"""Writes a batch's inputs into the (frames, values) array that it is given."""


class Answers(NamedTuple):
    outputs: NDArray[np.integer]
    hidden: NDArray[np.integer] | None = None
    winners: NDArray[np.integer] | None = None
    seconds: float = 0.0
    """From the start of the transfer until it was seen to have finished."""


Ticket = Callable[[], Answers]
"""Waits for a batch that was submitted."""


class Engine(Protocol):
    clock_mhz: float
    max_frames: int

    def submit(self, count: int, fill: Fill, cheap: bool = False) -> Ticket:
        """`cheap` is only for a bundle of two models."""

    def write_head(self, head: Head) -> None:
        """Batches already submitted keep the old last layer."""

    def close(self) -> None:
        """Batches already submitted keep their results."""


def write_frames(rows: Bytes, link: Link, fill: Fill) -> None:
    if (view := in_place(rows, link.frame)) is not None:
        fill(view)
    else:
        values = np.empty((len(rows), link.frame.count), value_type(link.frame))
        fill(values)
        pack(values, link.frame, rows)


def read_results(rows: Bytes, link: Link, seconds: float) -> Answers:
    if link.status:
        status = unpack(rows, link.status)[:, 0]
        if not (status & 1).all():
            frame = int((status & 1).argmin())
            faults = [name for bit, name in enumerate(FRAME_FAULTS) if status[frame] & 2 << bit]
            cause = " and ".join(faults) or "without a result"
            raise ModrecError(f"the design marked frame {frame} of a transfer as {cause}")
    return Answers(
        outputs=unpack(rows, link.outputs),
        hidden=unpack(rows, link.hidden) if link.hidden else None,
        winners=unpack(rows, link.winner)[:, 0] if link.winner else None,
        seconds=seconds,
    )
