"""The way to use a bundle: `Classifier(folder).predict(frames)`."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.errors import InputError
from modrec.fewshot.moments import Moments
from modrec.fewshot.refit import MAX_LOSS, Readout
from modrec.pynq_runtime.benchmark import benchmark_session
from modrec.pynq_runtime.bundle import Bundle, read_bundle
from modrec.pynq_runtime.devices import Device
from modrec.pynq_runtime.feed import Feed, feed_codes, feed_frames
from modrec.pynq_runtime.head import Head
from modrec.pynq_runtime.learned import LEARNED, Lesson, read_learned, save_learned, trained_readout
from modrec.pynq_runtime.session import Result, Session
from modrec.pynq_runtime.switching import Switch, Switching

if TYPE_CHECKING:
    from modrec.frontend.bursts.recogniser import Recogniser


class Classifier:
    """Checks a bundle's files, loads it on `device`, and replays its test vectors.

    `device` is "board", "emulator" or "rtl". A batch of any size goes in transfers of at most
    `max_frames`. A wait fails `timeout` seconds after it should have ended. The emulator runs on
    `threads` threads, by default one for each core. `port` is for a board on a serial link.
    `learned` is the file that `save` writes and that is loaded here, by default in the bundle.
    Threads may share a Classifier.
    """

    _on_board: ClassVar[weakref.WeakSet[Classifier]] = weakref.WeakSet()
    _session: Session

    def __init__(
        self,
        bundle: str | PathLike[str],
        device: str = "board",
        *,
        max_frames: int = 1024,
        timeout: float = 2.0,
        threads: int | None = None,
        port: str | None = None,
        learned: str | PathLike[str] | None = None,
    ) -> None:
        self._device = Device(device, max_frames, timeout, threads, port)
        self._lock = threading.RLock()
        self._start(*self._read(bundle, learned))

    def __enter__(self) -> Classifier:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Classifier({str(self.bundle.folder)!r}, device={self.device!r})"

    @property
    def device(self) -> str:
        return self._device.name

    @property
    def bundle(self) -> Bundle:
        return self._session.bundle

    @property
    def classes(self) -> tuple[str, ...]:
        return self._session.classes

    @property
    def clock_mhz(self) -> float:
        return self._session.engine.clock_mhz

    @property
    def frame_length(self) -> int | None:
        """The samples in a frame that `predict` takes, or None if the model takes no frames."""
        front_end = self.bundle.front_end
        return front_end.length * (self.bundle.link.decimation or 1) if front_end else None

    @property
    def head(self) -> Head | None:
        """The last layer in use, if the bundle was built to show or replace it."""
        return self._session.head

    @property
    def switching(self) -> Switching | None:
        """How a bundle of two models chooses between them. With None, the precise one does all."""
        return self._switch.settings if self._switch else None

    @switching.setter
    def switching(self, settings: Switching | None) -> None:
        with self._lock:
            if settings and not self.bundle.pair:
                raise InputError(
                    f"{self.bundle.folder} holds one model; build it again with --cheap MODEL"
                )
            self._switch = Switch(settings) if settings else None

    def classify(self, frames: ArrayLike, quality: ArrayLike | None = None) -> Result:
        """Complex (N, L) or real (N, 2, L) frames, at any gain: the front end is applied.

        `quality`, a number or one for each frame, is for switching by quality.
        """
        with self._lock:
            return self._submit(feed_frames(self.bundle, frames), quality)()

    def predict(self, frames: ArrayLike) -> NDArray[np.intp]:
        """Indices into `classes`."""
        return self.classify(frames).indices

    def scores(self, frames: ArrayLike) -> NDArray[np.integer]:
        return self.classify(frames).scores

    def hidden(self, frames: ArrayLike) -> NDArray[np.integer]:
        """What the last layer takes in."""
        if (hidden := self.classify(frames).hidden) is None:
            raise InputError(
                f"the results of {self.bundle.folder} leave out the last hidden layer; "
                "build with --host-head or --hidden-in-result"
            )
        return hidden

    def scores_of_codes(self, codes: ArrayLike) -> NDArray[np.integer]:
        """For int8 (N, L, 2) that have been through the front end already."""
        with self._lock:
            return self._submit(feed_codes(self.bundle, codes))().scores

    def predict_codes(self, codes: ArrayLike) -> NDArray[np.intp]:
        return self.scores_of_codes(codes).argmax(axis=1)

    def recogniser(self, *, only: Sequence[str] = (), real: bool = False) -> Recogniser:
        """Finds and tunes the bursts in a stream of samples, and has the fabric label them.

        It chooses among the classes known now: make another after `learn` or `switch`.
        """
        from modrec.frontend.bursts.recogniser import Recogniser  # SciPy is slow to import.

        classes, profile = self.classes, self.bundle.bursts
        if self.frame_length is None:
            raise InputError(f"{self.bundle.folder} takes no I/Q frames, so it can label no bursts")
        if profile.period:
            profile = replace(profile, period=profile.period * (self.bundle.link.decimation or 1))

        def logits(frames: ArrayLike) -> NDArray[np.floating]:
            result = self.classify(frames)
            if result.classes[: len(classes)] != classes:
                raise InputError("the classes have changed; make a new recogniser")
            return result.logits[:, : len(classes)]

        return Recogniser(logits, classes, self.frame_length, profile, only=only, real=real)

    def stream(
        self, batches: Iterable[ArrayLike], qualities: Iterable[ArrayLike] | None = None
    ) -> Iterator[Result]:
        """A result for each batch of frames, in order.

        The next batch is fetched and prepared while the fabric works, so results come one batch
        late. A source may reuse its array. Any other call may be made between two results.
        `qualities` gives each batch's `quality`.
        """
        waiting: list[Callable[[], Result]] = []
        readings = repeat(None) if qualities is None else iter(qualities)
        try:
            for frames in batches:
                quality = next(readings, None)
                with self._lock:
                    waiting.append(self._submit(feed_frames(self.bundle, frames), quality))
                if len(waiting) > 1:
                    yield self._collect(waiting.pop(0))
        except InputError:
            yield from map(self._collect, waiting)  # A bad batch does not cost the one before.
            raise
        yield from map(self._collect, waiting)

    def set_head(self, weights: ArrayLike, bias: ArrayLike, classes: Sequence[str]) -> None:
        """Replace the last layer between two batches, with integers (classes, inputs)."""
        head = Head(weights=np.asarray(weights), bias=np.asarray(bias), classes=tuple(classes))
        with self._lock:
            self._session.set_head(replace(head, gain=self.head.gain if self.head else 1))

    def learn(self, frames: ArrayLike, label: str, *, max_loss: float = MAX_LOSS) -> Lesson:
        """Add a class from a few of its frames, or show a known one more. `save` keeps it.

        A new class may be expected to take at most `max_loss` of the others' right answers.
        """
        while True:
            with self._lock:
                session = self._session
                before, hidden = session.readout, self.hidden(frames)
            if not len(hidden):
                raise InputError(f"there are no frames of {label!r} to learn from; give about 20")
            # Without the lock, so that other threads classify meanwhile.
            name, after = before.name_for(label), before.teach(label, Moments.of(hidden), max_loss)
            with self._lock:
                if self._session is session and session.readout is before:
                    session.set_readout(after)
                    break
        winners = (hidden @ after.weights.T + after.bias).argmax(axis=1)
        return Lesson(
            label=name,
            frames=after.taught[name].count,
            recognised=float(np.mean(winners == after.classes.index(name))),
            takes_from=after.takes_from(name),
        )

    def forget(self, label: str | None = None) -> None:
        """Undo what `learn` was shown of one class, or of all. `save` keeps that too."""
        with self._lock:
            readout = trained_readout(self.bundle)
            if label is not None:
                readout = self._session.readout.without(label, readout)
            self._session.set_readout(readout)

    def save(self) -> Path:
        """Keep what has been learned, for the next Classifier on this bundle. Returns the file."""
        with self._lock:
            save_learned(self._learned, self.bundle, self._session.readout)
            return self._learned

    def switch(
        self, bundle: str | PathLike[str], learned: str | PathLike[str] | None = None
    ) -> float:
        """Change to another bundle, and return the seconds for which nothing could be classified.

        If the new bundle fails a check, the old one is in use again when the error arrives.
        """
        new = self._read(bundle, learned)
        with self._lock:
            old, stopped = self._session, time.perf_counter()
            self.close()
            try:
                self._start(*new)
            except Exception:
                self._load(old.bundle)
                self._session.take_head_from(old)
                raise
            return time.perf_counter() - stopped

    def benchmark(self, seconds: float = 5.0) -> dict[str, Any]:
        """Throughput by batch size, latency, where the time goes and energy, as JSON values."""
        with self._lock:
            return benchmark_session(self._session, self.device, seconds)

    def close(self) -> None:
        """Free the buffers. That also happens when the Classifier is dropped, or Python exits."""
        with self._lock:
            self._finalizer()

    def _collect(self, wait: Callable[[], Result]) -> Result:
        with self._lock:
            return wait()

    def _submit(self, feed: Feed, quality: ArrayLike | None = None) -> Callable[[], Result]:
        if quality is not None and not (self.switching and self.switching.by == "quality"):
            raise InputError(
                'a quality is only used after `switching = Switching(by="quality", ...)`; '
                "set that, or leave it out"
            )
        if self._switch:
            return self._switch.submit(self._session, feed, quality)
        return self._session.submit(feed)

    def _read(
        self, folder: str | PathLike[str], learned: str | PathLike[str] | None
    ) -> tuple[Bundle, Path, Readout | None]:
        bundle = read_bundle(folder)
        self._device.check(bundle)
        path = Path(learned).expanduser().absolute() if learned else bundle.folder / LEARNED
        return bundle, path, read_learned(path, bundle)

    def _start(self, bundle: Bundle, learned: Path, readout: Readout | None) -> None:
        self._load(bundle)
        if readout:
            try:
                self._session.set_readout(readout)
            except BaseException:
                self.close()
                raise
        self._learned = learned
        self.switching = Switching() if bundle.pair else None

    def _load(self, bundle: Bundle) -> None:
        on_board = self.device == "board" and self._device.port is None
        if on_board:  # There is one fabric, and a notebook's cells are run again.
            for other in self._on_board:
                with other._lock:
                    other._session.close("a newer one has taken the fabric")
        self._session = Session(bundle, self._device.open(bundle))
        self._finalizer = weakref.finalize(self, self._session.close, "close() was called")
        if on_board:
            self._on_board.add(self)
