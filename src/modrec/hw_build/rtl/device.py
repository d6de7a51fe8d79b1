"""`Classifier(device="rtl")`: memory and an AXI DMA's registers, in front of the simulated Verilog.

The DMA is a model of AMD's, in direct register mode (PG021), so the runtime drives it with the code
that it uses on a board. Time passes while the runtime polls a status register.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.errors import ModrecError
from modrec.hw_build.rtl.shell.gate import Framing
from modrec.hw_build.rtl.sim.simulation import Beats, Simulation
from modrec.hw_build.rtl.sim.testbench import Testbench
from modrec.pynq_runtime.bundle import Bundle
from modrec.pynq_runtime.dma import AxiDma
from modrec.pynq_runtime.hardware import Registers
from modrec.pynq_runtime.link import LARGEST_AXI_DMA_TRANSFER

_FIRST_ADDRESS = 0x1000_0000
_PAGE_BYTES = 4096
_INTERNAL_ERROR, _DECODE_ERROR = 0x10, 0x40
_SLOWEST_CYCLES_PER_SECOND = 500  # A large design on a busy machine.


class SimulatedBuffer:
    """The program sees a cache. Only `flush` and `invalidate` connect it to what the DMA sees."""

    def __init__(self, owner: dict[int, SimulatedBuffer], address: int, size: int) -> None:
        self._owner, self.device_address = owner, address
        self._cache, self.memory = np.zeros((2, size), np.uint8)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[np.uint8]:
        return self._cache

    def flush(self) -> None:
        self.memory[:] = self._cache

    def invalidate(self) -> None:
        self._cache[:] = self.memory

    def freebuffer(self) -> None:
        self._owner.pop(self.device_address, None)


@dataclass
class _Channel:
    status: int = AxiDma.HALTED
    address: int = 0
    length: int = 0
    memory: NDArray[np.uint8] | None = None
    """Set while a transfer is under way."""

    def stop(self, status: int) -> None:
        self.status, self.memory = status, None


class SimulatedDma:
    def __init__(self, bench: Testbench, buffers: dict[int, SimulatedBuffer]) -> None:
        self._simulation, self._patience, self._buffers = bench.simulation, bench.patience, buffers
        self.reset()

    def reset(self) -> None:
        self._channels = {AxiDma.SEND: _Channel(), AxiDma.RECEIVE: _Channel()}
        self._simulation.abandon()

    def read(self, offset: int) -> int:
        channel, register = self._decode(offset)
        if register == AxiDma.STATUS:
            self._run()
            return channel.status
        running = 0 if channel.status & AxiDma.HALTED else AxiDma.RUN
        readable = {
            AxiDma.CONTROL: running,
            AxiDma.ADDRESS: channel.address & 0xFFFF_FFFF,
            AxiDma.ADDRESS + 4: channel.address >> 32,
            AxiDma.LENGTH: channel.length,
        }
        return readable.get(register, 0)

    def write(self, offset: int, data: int) -> None:
        channel, register = self._decode(offset)
        if register == AxiDma.CONTROL and data & AxiDma.RESET:
            self.reset()
        elif register == AxiDma.CONTROL:
            # After an error only a reset starts it again.
            if channel.status == AxiDma.HALTED and data & AxiDma.RUN:
                channel.status = 0
            elif not data & AxiDma.RUN:
                channel.status |= AxiDma.HALTED
        elif register == AxiDma.ADDRESS:
            channel.address = channel.address >> 32 << 32 | data
        elif register == AxiDma.ADDRESS + 4:
            channel.address = channel.address & 0xFFFF_FFFF | data << 32
        elif register == AxiDma.LENGTH:
            channel.length = data & LARGEST_AXI_DMA_TRANSFER
            if channel.length and not channel.status & AxiDma.HALTED:
                self._start(channel)

    def _decode(self, offset: int) -> tuple[_Channel, int]:
        base = AxiDma.RECEIVE if offset >= AxiDma.RECEIVE else AxiDma.SEND
        return self._channels[base], offset - base

    def _start(self, channel: _Channel) -> None:
        for start, buffer in self._buffers.items():
            if start <= channel.address <= start + len(buffer.memory) - channel.length:
                memory = buffer.memory[channel.address - start :][: channel.length]
                break
        else:
            channel.stop(AxiDma.HALTED | _DECODE_ERROR)
            return
        channel.status, channel.memory = 0, memory
        simulation = self._simulation
        if channel is self._channels[AxiDma.SEND]:
            self._sent = Beats.of_packets([memory], simulation.input_bytes)
            simulation.send(self._sent)
        else:
            width = simulation.output_bytes
            self._received = Beats.blank(channel.length // width, width)
            simulation.receive(self._received, one_packet=True)

    def _run(self) -> None:
        simulation = self._simulation
        send, receive = self._channels.values()
        simulation.settle(self._patience)
        if send.memory is not None and simulation.sent == len(self._sent.lasts):
            send.stop(AxiDma.IDLE)
        if receive.memory is not None and (count := simulation.received):
            data = self._received.beats[:count].ravel()
            receive.memory[: len(data)] = data
            if self._received.lasts[count - 1]:
                receive.length = len(data)
                receive.stop(AxiDma.IDLE)
            elif count == len(self._received.lasts):
                receive.stop(AxiDma.HALTED | _INTERNAL_ERROR)


class SimulatedBoard:
    """The runtime's `Hardware`."""

    def __init__(self, bundle: Bundle) -> None:
        self.clock_mhz = bundle.clock_mhz
        self.slowdown = bundle.clock_mhz * 1e6 / _SLOWEST_CYCLES_PER_SECOND
        bench = Testbench.of_bundle(bundle)
        self._simulation: Simulation = bench.simulation
        self._simulation["framing"] = Framing.BATCHES
        self._buffers: dict[int, SimulatedBuffer] = {}
        self._next_address = _FIRST_ADDRESS
        self._dma = SimulatedDma(bench, self._buffers)
        self._blocks: dict[str, Registers] = {bundle.link.sender: self._dma}
        if registers := bundle.link.head or bundle.link.selector:
            self._blocks[registers.ip] = self._simulation

    def registers(self, ip: str) -> Registers:
        if ip not in self._blocks:
            raise ModrecError(f"the simulation has no block {ip}, only {', '.join(self._blocks)}")
        return self._blocks[ip]

    def allocate(self, size: int) -> SimulatedBuffer:
        address = self._next_address
        self._next_address += -(-size // _PAGE_BYTES) * _PAGE_BYTES + _PAGE_BYTES
        self._buffers[address] = SimulatedBuffer(self._buffers, address, size)
        return self._buffers[address]

    def reset(self) -> None:
        self._dma.reset()
        self._simulation.reset()

    def close(self) -> None:
        self._buffers.clear()


def open_hardware(bundle: Bundle) -> SimulatedBoard:
    return SimulatedBoard(bundle)
