"""One bundle, loaded on one device and proved by its test vectors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.errors import InputError, ModrecError
from modrec.fewshot.refit import Readout
from modrec.pynq_runtime.bundle import Bundle
from modrec.pynq_runtime.engine import Answers, Engine, Ticket
from modrec.pynq_runtime.feed import Feed, feed_frames, feed_inputs
from modrec.pynq_runtime.head import Head
from modrec.pynq_runtime.learned import head_for, trained_readout
from modrec.pynq_runtime.packing import value_type


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """One batch. It keeps the `classes` that were in force when it was sent."""

    scores: NDArray[np.integer]
    classes: tuple[str, ...]
    output_scale: float | NDArray[np.float64]
    """Scores times this are logits. Where two models took turns, it is a column, (N, 1)."""
    hidden: NDArray[np.integer] | None
    winners: NDArray[np.integer] | None
    """The fabric's own choice, if it makes one."""
    device_seconds: float
    precise: NDArray[np.bool_] | None = None
    """In a bundle of two models: which frames have the precise one's scores."""
    bit_operations: int | None = None
    """In a bundle of two models: all that both spent on this batch."""

    @property
    def indices(self) -> NDArray[np.intp]:
        return self.scores.argmax(axis=1)

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.indices]

    @property
    def logits(self) -> NDArray[np.floating]:
        return self.scores * self.output_scale

    @property
    def probabilities(self) -> NDArray[np.float64]:
        logits = self.logits
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


class Session:
    def __init__(self, bundle: Bundle, engine: Engine) -> None:
        self.bundle = bundle
        self.engine = engine
        self.head = bundle.head
        self._readout: Readout | None = None
        self.closed_because: str | None = None
        try:
            self._replay_vectors()
        except BaseException:
            self.close("its test vectors failed")
            raise

    @property
    def classes(self) -> tuple[str, ...]:
        return self.head.classes if self.head else self.bundle.classes

    @property
    def readout(self) -> Readout:
        """The last layer in use, as something to teach."""
        if self._readout is None:
            trained = trained_readout(self.bundle)
            if self.head is not self.bundle.head:
                raise InputError(
                    "set_head has replaced the last layer by one that has no statistics; "
                    "call forget() to go back to the trained one"
                )
            self._readout = trained
        return self._readout

    def submit(self, feed: Feed, *, cheap: bool = False) -> Callable[[], Result]:
        """Returns while the last transfer still runs. Call what it returns to wait for that."""
        self._require_open()
        step = self.engine.max_frames
        tickets = [
            self.engine.submit(min(step, feed.frames - start), partial(feed.write, start), cheap)
            for start in range(0, feed.frames, step)
        ]
        return partial(self._result, tickets, self.head, self.classes, cheap)

    def set_readout(self, readout: Readout) -> None:
        self.set_head(head_for(self.bundle, readout))
        self._readout = readout

    def take_head_from(self, other: Session) -> None:
        if other.head and other.head is not other.bundle.head:
            self.set_head(other.head)
            self._readout = other._readout

    def set_head(self, head: Head) -> None:
        self._require_open()
        trained, registers = self.bundle.head, self.bundle.link.head
        if trained is None or not (registers or self.bundle.host_head):
            raise InputError(
                f"the last layer of {self.bundle.folder} is fixed in the fabric; "
                "build with --host-head or --writable-head"
            )
        if head.weights.shape[1] != trained.weights.shape[1]:
            raise InputError(
                f"the last layer has {trained.weights.shape[1]} inputs, not {head.weights.shape[1]}"
            )
        if registers:
            head.check_fits(registers)
            self.engine.write_head(head)
        self.head, self._readout = head, None

    def close(self, because: str) -> None:
        if not self.closed_because:
            self.closed_because = because
            self.engine.close()

    def _require_open(self) -> None:
        if self.closed_because:
            raise ModrecError(f"this Classifier is closed, since {self.closed_because}")

    def _result(
        self, tickets: list[Ticket], head: Head | None, classes: tuple[str, ...], cheap: bool
    ) -> Result:
        parts = [ticket() for ticket in tickets] or [self._no_answers()]
        outputs, hidden, winners = (_joined([part[field] for part in parts]) for field in range(3))
        if head and self.bundle.host_head:
            outputs, hidden, winners = head.scores(outputs), outputs, None
        result = Result(
            scores=outputs[:, : len(classes)],
            classes=classes,
            output_scale=self.bundle.output_scale / (head.gain if head else 1),
            hidden=hidden,
            winners=winners,
            device_seconds=sum(part.seconds for part in parts),
        )
        if (pair := self.bundle.pair) is None:
            return result
        each = pair.cheap_bit_operations if cheap else pair.precise_bit_operations
        return replace(
            result,
            output_scale=pair.cheap_output_scale if cheap else result.output_scale,
            precise=np.full(len(outputs), not cheap),
            bit_operations=each * len(outputs),
        )

    def _no_answers(self) -> Answers:
        link = self.bundle.link
        hidden = np.empty((0, link.hidden.count), np.int32) if link.hidden else None
        return Answers(np.empty((0, link.outputs.count), np.int32), hidden)

    def _replay_vectors(self) -> None:
        vectors, frame = self.bundle.test_vectors, self.bundle.link.frame
        if vectors.frames is not None:
            made = np.empty((len(vectors.frames), frame.count), value_type(frame))
            feed_frames(self.bundle, vectors.frames).write(0, made)
            built = vectors.inputs[: len(made)].reshape(made.shape)
            if not (self.bundle.front_end and self.bundle.front_end.agrees(made, built)):
                raise ModrecError(
                    f"the front end gives other codes here than when {self.bundle.folder} was "
                    "built; use the runtime inside that bundle, or build it again"
                )
        result = self.submit(feed_inputs(vectors.inputs))()
        wrong = (result.scores != vectors.scores).any(axis=1)
        if result.hidden is not None:
            wrong |= (result.hidden != vectors.hidden).any(axis=1)
        if result.winners is not None:
            wrong |= result.winners != result.indices
        if vectors.cheap_scores is not None:
            cheap = self.submit(feed_inputs(vectors.inputs), cheap=True)()
            wrong |= (cheap.scores != vectors.cheap_scores).any(axis=1)
        if wrong.any():
            raise ModrecError(
                f"{wrong.sum()} of the {len(wrong)} test vectors of {self.bundle.folder} came back "
                f"wrong, first number {wrong.argmax()}. The design that is loaded is not this "
                f"bundle's model, or fails at {self.engine.clock_mhz:g} MHz; build it again"
            )


def _joined(arrays: list[Any]) -> Any:
    """One array, or None if the design leaves this part out of its results."""
    return arrays[0] if len(arrays) == 1 or arrays[0] is None else np.concatenate(arrays)
