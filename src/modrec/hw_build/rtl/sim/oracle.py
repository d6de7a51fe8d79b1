"""What each record must hold, according to the NumPy front end and the emulator."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from modrec.emulator import Emulator
from modrec.frontend.decimation import decimate
from modrec.frontend.gain import FrontEnd
from modrec.hw_build.rtl.shell.gate import Status
from modrec.hw_build.rtl.sim.testbench import Records
from modrec.intnet.network import Network
from modrec.pynq_runtime.head import Head
from modrec.pynq_runtime.link import Link

_FAULTS = Status.SHORT | Status.LONG | Status.INVALID | Status.OVERRUN


class Oracle:
    def __init__(self, network: Network, front_end: FrontEnd | None, link: Link) -> None:
        self._link, self._front_end = link, front_end
        self._emulator = Emulator(network, threads=1)
        self._hidden = None
        if link.hidden or link.head:
            self._hidden = Emulator(Network(network.output.inputs[0]), threads=1)
        self._heads: list[Head] = []
        self._cheap: Emulator | None = None
        self.limits = (-32768, 32767) if link.decimation else network.input.limits

    def add_generation(self, head: Head) -> int:
        self._heads.append(head)
        return len(self._heads)

    def add_cheap_model(self, network: Network) -> None:
        """From now on, a record may name it, as generation 1."""
        self._cheap = Emulator(network, threads=1)

    def out_of_range(
        self, frame: NDArray[np.integer], rng: np.random.Generator
    ) -> list[NDArray[np.integer]]:
        """Copies with one value just past a limit, where the stream's type can hold it."""
        layout, copies = self._link.frame, []
        least = -1 << layout.bits - 1 if layout.signed else 0
        for value in (self.limits[0] - 1, self.limits[1] + 1):
            if 0 <= value - least < 1 << layout.bits:
                copies.append(frame.copy())
                copies[-1][rng.integers(len(frame))] = value
        return copies

    def mismatches(
        self,
        records: Records,
        frames: NDArray[np.integer],
        *,
        bad: NDArray[np.bool_] | bool = False,
        ends_packet: NDArray[np.bool_] | bool = True,
    ) -> int:
        """Frames with no record or a wrong one. A `bad` frame's must say that it is bad."""
        count = len(records.words)
        if not count:
            return len(frames)
        bad, ends_packet = (np.broadcast_to(f, len(frames))[:count] for f in (bad, ends_packet))
        scores, hidden = self._answers(frames[:count], records.generations)
        right = (records.status == Status.GOOD) & (records.winners == scores.argmax(axis=1))
        right &= (records.scores == scores).all(axis=1)
        right &= records.generations <= len(self._heads) + bool(self._cheap)
        if self._link.hidden:
            right &= (records.hidden == hidden).all(axis=1)
        refused = (records.status & Status.GOOD == 0) & (records.status & _FAULTS != 0)
        refused &= records.winners == -1
        passed = np.where(bad, refused, right) & (records.ends_packet == ends_packet)
        return len(frames) - int(passed.sum())

    def _answers(
        self, frames: NDArray[np.integer], generations: NDArray[np.integer]
    ) -> tuple[NDArray[np.int64], NDArray[np.integer] | None]:
        codes, link = frames, self._link
        if link.decimation and self._front_end:
            planes = frames.reshape(len(frames), -1, 2).transpose(0, 2, 1).astype(np.int16)
            codes = self._front_end.codes(decimate(planes, link.decimation))
        built_in = self._emulator.scores(codes)
        hidden = self._hidden.scores(codes) if self._hidden else None
        unused = link.head.unused_bias if link.head else 0
        scores = np.full((len(frames), link.outputs.count), unused, np.int64)
        scores[generations == 0, : built_in.shape[1]] = built_in[generations == 0]
        if self._cheap:
            scores[generations == 1] = self._cheap.scores(codes)[generations == 1]
        for generation, head in enumerate(self._heads, 1):
            if hidden is not None and (own := generations == generation).any():
                scores[own, : len(head.classes)] = head.scores(hidden[own])
        return scores, hidden
