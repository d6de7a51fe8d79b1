"""Double buffering: the processor fills one buffer while the fabric works through the other."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from modrec.errors import ModrecError
from modrec.pynq_runtime.bundle import Bundle
from modrec.pynq_runtime.dma import DMAS
from modrec.pynq_runtime.engine import Answers, Fill, Ticket, read_results, write_frames
from modrec.pynq_runtime.hardware import Buffer, Hardware
from modrec.pynq_runtime.head import Head
from modrec.pynq_runtime.packing import Bytes

_SIZE_STEP = 8
_PATIENCE = 4  # A transfer may take this many times the design's own time, plus the time limit.


@dataclass(frozen=True, eq=False)
class _Slot:
    frames: Buffer
    results: Buffer


@dataclass(eq=False)
class _Transfer:
    slot: _Slot
    count: int
    started: float = 0.0
    seconds: float = 0.0
    answers: Answers | None = None


class DmaPipeline:
    """An `Engine`. After any failure or interrupt it resets the design, and can be used again."""

    def __init__(self, hardware: Hardware, bundle: Bundle, max_frames: int, timeout: float) -> None:
        self._hardware = hardware
        self._link = bundle.link
        self._dma = DMAS[bundle.link.kind](hardware, bundle.link)
        self._timeout = timeout
        self._figures = bundle.figures
        self._buffers: list[Buffer] = []
        self._slots: dict[int, list[_Slot]] = {}
        self._running: _Transfer | None = None
        self._head: Head | None = None
        self._head_in_fabric: Head | None = None
        self.clock_mhz = hardware.clock_mhz
        self.max_frames = min(max_frames, bundle.link.max_frames)

    def submit(self, count: int, fill: Fill, cheap: bool = False) -> Ticket:
        slot = self._free_slot(count)
        write_frames(_rows(slot.frames, count, self._link.frame_bytes), self._link, fill)
        transfer = _Transfer(slot, count)
        with self._reset_on_failure():
            slot.frames.flush()
            previous = self._wait()
            self._write(self._head)  # Again after a reset, which forgets it.
            self._select(cheap)
            self._running = transfer
            addresses = int(slot.frames.device_address), int(slot.results.device_address)
            transfer.started = time.perf_counter()
            self._dma.start(*addresses, count, self._timeout)
            self._read(previous)  # Only now, so that the fabric is busy meanwhile.
        return lambda: self._answers(transfer)

    def write_head(self, head: Head) -> None:
        self._finish()
        with self._reset_on_failure():
            self._write(head)
        self._head = head

    def close(self) -> None:
        try:
            with suppress(ModrecError):  # Whoever waits for that batch hears that it was lost.
                self._finish()
        finally:
            self._free()
            self._hardware.close()

    def _answers(self, transfer: _Transfer) -> Answers:
        if transfer is self._running:
            self._finish()
        if transfer.answers is None:
            raise ModrecError("this batch was lost when the design was reset; send it again")
        return transfer.answers

    def _finish(self) -> None:
        with self._reset_on_failure():
            self._read(self._wait())

    def _wait(self) -> _Transfer | None:
        transfer = self._running
        if transfer:
            cycles = transfer.count * self._figures["cycles_per_frame"]["value"]
            cycles += self._figures["latency_cycles"]["value"]
            expected = cycles / self.clock_mhz / 1e6 * self._hardware.slowdown
            self._dma.wait(transfer.count, self._timeout + _PATIENCE * expected)
            transfer.seconds = time.perf_counter() - transfer.started
            self._running = None
        return transfer

    def _read(self, transfer: _Transfer | None) -> None:
        if transfer:
            transfer.slot.results.invalidate()
            rows = _rows(transfer.slot.results, transfer.count, self._link.result_bytes)
            transfer.answers = read_results(rows, self._link, transfer.seconds)

    def _write(self, head: Head | None) -> None:
        if head and head is not self._head_in_fabric and (registers := self._link.head):
            head.write(self._hardware.registers(registers.ip), registers)
            self._head_in_fabric = head

    def _select(self, cheap: bool) -> None:
        if selector := self._link.selector:
            port = self._hardware.registers(selector.ip)
            port.write(selector.offset, int(cheap))
            # Reading it back also keeps the DMA from starting before the write has landed.
            if port.read(selector.offset) != cheap:
                raise ModrecError(f"{selector.ip} did not change to the model that was asked for")

    def _free_slot(self, count: int) -> _Slot:
        # pynq flushes a whole buffer, whatever part was used, so small batches get small ones.
        capacity = 1
        while capacity < count:
            capacity = min(capacity * _SIZE_STEP, self.max_frames)
        slots = self._slots.setdefault(capacity, [])
        for slot in slots:
            if not self._running or slot is not self._running.slot:
                return slot
        sizes = capacity * self._link.frame_bytes, capacity * self._link.result_bytes
        for size in sizes:
            self._buffers.append(self._hardware.allocate(size))
        slots.append(_Slot(*self._buffers[-2:]))
        slots[-1].results.flush()  # A dirty cache line could later be written over the results.
        return slots[-1]

    @contextmanager
    def _reset_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            # In this order: a DMA that is still running must never be left with freed memory.
            self._running, self._head_in_fabric = None, None
            with suppress(ModrecError):  # Another overlay may have taken the DMA's place.
                self._dma.stop()
            self._hardware.reset()
            self._free()
            raise

    def _free(self) -> None:
        self._slots.clear()
        while self._buffers:
            self._buffers.pop().freebuffer()


def _rows(buffer: Buffer, count: int, size: int) -> Bytes:
    return np.asarray(buffer)[: count * size].reshape(count, size)
