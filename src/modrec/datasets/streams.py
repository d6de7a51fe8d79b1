"""Samples as they arrive, through a backlog of bounded size."""

from __future__ import annotations

import os
import stat
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from modrec.datasets.capture import Samples, finite_samples, from_channels
from modrec.datasets.readers.recordings import RAW_TYPES, raw_type
from modrec.errors import InputError
from modrec.progress import log

BACKLOG_BYTES = 64 << 20
POLL_SECONDS = 0.1
_PIECE_BYTES = 1 << 19


class Chunk(NamedTuple):
    """Bytes as they were received. They may end inside a sample."""

    data: bytes | memoryview
    missed: int = 0
    """Samples that the sender lost just before these."""
    can_wait: bool = True
    """If not, a full backlog drops these samples rather than hold the sender up."""


@dataclass
class _Piece:
    gap: int
    data: bytearray = field(default_factory=bytearray)


class Stream:
    """Iterating yields `(gap, samples)`: the count dropped since the last samples, and the next.

    `receive(stream)` runs on a thread, so the sender is served while the samples are worked on.
    """

    def __init__(
        self,
        origin: str,
        kind: str | None,
        receive: Callable[[Stream], Iterable[Chunk]],
        *,
        from_file: bool = False,
    ) -> None:
        if kind is None or kind not in RAW_TYPES:
            raise InputError(
                f"{origin} is read as raw samples; give their type with "
                f"--format {', '.join(RAW_TYPES)} (rtl_sdr writes cu8, and hackrf_transfer cs8)"
            )
        self.origin, self.kind, self._receive = origin, kind, receive
        self._from_file = from_file
        self._dtype, self._width, *self._levels = raw_type(kind)
        self.real = self._width == 1
        self.sample_bytes = self._width * self._dtype.itemsize
        self.position = 0
        """Samples so far, with those dropped."""
        self.dropped = 0
        self.held_up = False
        """The backlog has been full, and the sender was made to wait."""
        self.stopped = False
        self._pieces: deque[_Piece] = deque()
        self._backlog = self._gap = 0
        self._dropping = self._ended = False
        self._error: Exception | None = None
        self._changed = threading.Condition()

    def stop(self) -> None:
        """Receive no more; the backlog is still yielded. Safe in a signal handler."""
        self.stopped = True

    def __iter__(self) -> Iterator[tuple[int, Samples]]:
        threading.Thread(target=self._fill, name="modrec-receive", daemon=True).start()
        try:
            while piece := self._take():
                self.dropped += piece.gap
                self.position += piece.gap
                values = np.frombuffer(piece.data, self._dtype).reshape(-1, self._width)
                with np.errstate(over="ignore", invalid="ignore"):
                    scaled = from_channels(values, *self._levels)
                    samples = finite_samples(scaled, self.origin, self.position)
                self.position += len(samples)
                yield piece.gap, samples
            if self._error:
                raise self._error
            if not self.position and not self.stopped:
                raise InputError(f"{self.origin} ended with no samples; check what feeds it")
        finally:
            self.stop()

    def _take(self) -> _Piece | None:
        with self._changed:
            while not (self._pieces or self._ended or self.stopped):
                self._changed.wait(POLL_SECONDS)
            if not self._pieces:
                gap, self._gap = self._gap, 0
                return _Piece(gap) if gap else None
            self._backlog -= len(self._pieces[0].data)
            self._changed.notify()
            return self._pieces.popleft()

    def _fill(self) -> None:
        spare = b""
        try:
            for chunk in self._receive(self):
                data = memoryview(spare + chunk.data if spare else chunk.data)
                whole = len(data) - len(data) % self.sample_bytes
                spare = bytes(data[whole:])
                with self._changed:
                    if self.stopped:
                        return
                    self._gap += chunk.missed
                    for start in range(0, whole, _PIECE_BYTES):
                        self._put(data[start : min(whole, start + _PIECE_BYTES)], chunk.can_wait)
            if spare:
                log.warning("%s ended %d bytes into a sample", self.origin, len(spare))
        except Exception as error:  # noqa: BLE001 (it is raised where the samples are used)
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()

    def _put(self, data: memoryview, can_wait: bool) -> None:
        while can_wait and self._backlog >= BACKLOG_BYTES and not self.stopped:
            self.held_up = not self._from_file
            self._changed.wait(POLL_SECONDS)
        # One long gap cuts fewer bursts than many short ones, so dropping lasts until half is free.
        self._dropping = not can_wait and self._backlog >= BACKLOG_BYTES >> self._dropping
        if self._dropping:
            self._gap += len(data) // self.sample_bytes
            return
        if self._gap or not self._pieces or len(self._pieces[-1].data) >= _PIECE_BYTES:
            self._pieces.append(_Piece(self._gap))
            self._gap = 0
        self._pieces[-1].data += data
        self._backlog += len(data)
        self._changed.notify()


def open_pipe(path: str, kind: str | None, *, drop: bool = False) -> Stream:
    """Standard input for `-`, or a named pipe. A file behind it never loses samples."""
    if path == "-" and os.isatty(0):
        raise InputError(
            "standard input is a terminal; pipe samples in, as in "
            "rtl_sdr - | modrec classify - --format cu8"
        )

    is_file = path == "-" and stat.S_ISREG(os.fstat(0).st_mode)

    def receive(_: Stream) -> Iterator[Chunk]:
        # Unbuffered, as a thread that waits inside a buffered reader aborts the interpreter's exit.
        with open(0 if path == "-" else path, "rb", buffering=0, closefd=path != "-") as pipe:
            while data := os.read(pipe.fileno(), _PIECE_BYTES):
                yield Chunk(data, can_wait=is_file or not drop)

    return Stream("standard input" if path == "-" else path, kind, receive, from_file=is_file)
