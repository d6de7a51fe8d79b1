"""A bundle's fabric on the emulator. Unlike the rest of the runtime, it needs modrec installed."""

from __future__ import annotations

import time

import numpy as np

from modrec.emulator import Emulator
from modrec.frontend.decimation import decimate
from modrec.intnet.modelfile import read_model
from modrec.intnet.network import Network
from modrec.intnet.ops import Unary
from modrec.pynq_runtime.bundle import Bundle
from modrec.pynq_runtime.engine import Answers, Fill, Ticket
from modrec.pynq_runtime.head import Head
from modrec.pynq_runtime.packing import value_type


class EmulatedFabric:
    """An `Engine` that has finished each batch by the time `submit` returns."""

    def __init__(self, bundle: Bundle, max_frames: int, threads: int | None) -> None:
        network = read_model(bundle.model_path).network
        if bundle.head and isinstance(network.output, Unary):
            network = Network(network.output.source)
        self._emulators = [Emulator(network, threads)]
        if bundle.pair:
            self._emulators.append(Emulator(read_model(bundle.cheap_model_path).network, threads))
        self._bundle = bundle
        self._head = None if bundle.host_head else bundle.head
        self.clock_mhz = bundle.clock_mhz
        self.max_frames = max_frames

    def submit(self, count: int, fill: Fill, cheap: bool = False) -> Ticket:
        link, front_end = self._bundle.link, self._bundle.front_end
        inputs = np.empty((count, link.frame.count), value_type(link.frame))
        fill(inputs)
        started = time.perf_counter()
        if link.decimation and front_end:
            planes = inputs.reshape(count, -1, 2).transpose(0, 2, 1)
            inputs = front_end.codes(decimate(planes, link.decimation))
        outputs = self._emulators[cheap].scores(inputs)
        answers = Answers(
            outputs=self._head.scores(outputs) if self._head else outputs,
            hidden=outputs if link.hidden else None,
            seconds=time.perf_counter() - started,
        )
        return lambda: answers

    def write_head(self, head: Head) -> None:
        self._head = head

    def close(self) -> None:
        """Nothing is held."""
