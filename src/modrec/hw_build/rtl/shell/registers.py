"""The AXI4-Lite side of the writable last layer."""

from __future__ import annotations

from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from modrec.hw_build.rtl.shell.pipeline import delayed, is_zero, stage, tree_levels
from modrec.hw_build.rtl.shell.results import GENERATION_BITS
from modrec.pynq_runtime.link import HeadRegisters

IDENTITY, CAPACITY, INPUTS, GENERATION, COMMIT = 0x00, 0x04, 0x08, 0x0C, 0x10
MAGIC = int.from_bytes(b"MRC1", "big")


def axi_lite(span: int) -> wiring.Signature:
    """As the processor sees it."""
    address = tree_levels(span)
    driven = {"awaddr": address, "wdata": 32, "wstrb": 4, "araddr": address}
    driven |= dict.fromkeys(("awvalid", "wvalid", "bready", "arvalid", "rready"), 1)
    answers = {"bresp": 2, "rdata": 32, "rresp": 2}
    answers |= dict.fromkeys(("awready", "wready", "bvalid", "arready", "rvalid"), 1)
    return wiring.Signature(
        {name: Out(bits) for name, bits in driven.items()}
        | {name: In(bits) for name, bits in answers.items()}
    )


class Registers(wiring.Component):
    """Every response is OKAY, since Linux on a Zynq treats any other as a bus fault.

    A write that is out of place or does not fit makes the next commit do nothing instead.
    """

    def __init__(self, layout: HeadRegisters, span: int, bias_bits: int) -> None:
        self._layout = layout
        super().__init__(
            {
                "bus": In(axi_lite(span)),
                "row": Out(range(layout.capacity + 1)),
                "column": Out(range(layout.inputs + 1)),
                "value": Out(bias_bits),
                "write_weight": Out(1),
                "write_bias": Out(1),
                "between_frames": In(1),
                "generation": Out(GENERATION_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # A reset leaves the memories as they are, so it must leave these too.
        generation, spoiled = Signal(GENERATION_BITS, reset_less=True), Signal(reset_less=True)
        m.d.comb += self.generation.eq(generation)
        answer_reads(
            m, self.bus, [MAGIC, self._layout.capacity, self._layout.inputs, self.generation]
        )

        bus, layout = self.bus, self._layout
        address = Signal.like(bus.awaddr, name="address", reset_less=True)
        value, whole = Signal(32, reset_less=True), Signal(reset_less=True)
        writing, committing = Signal(), Signal()
        accept = bus.awvalid & bus.wvalid & ~writing
        m.d.sync += [bus.awready.eq(accept), bus.wready.eq(accept)]
        with m.If(accept):
            m.d.sync += [address.eq(bus.awaddr), value.eq(bus.wdata), whole.eq(bus.wstrb.all())]
            m.d.sync += writing.eq(1)
        with m.If(bus.bvalid & bus.bready):
            m.d.sync += [bus.bvalid.eq(0), writing.eq(0)]

        region, word = address[-2:], address[2:-2]
        column, row = word[: tree_levels(layout.inputs)], word[tree_levels(layout.inputs) :]
        in_weights = Cat(region == 2, row < layout.capacity, column < layout.inputs, whole)
        in_weights = stage(m, in_weights, "in_weights").all()
        in_biases = stage(m, Cat(region == 1, word < layout.capacity, whole), "in_biases").all()
        unused = is_zero(m, value ^ layout.unused_bias % (1 << 32), "unused")
        weight_fits = _fits(m, value, layout.weight_bits, "weight_fits")
        bias_fits = _fits(m, value, layout.bias_limit.bit_length() + 1, "bias_fits")
        is_weight = stage(m, in_weights & weight_fits, "is_weight")
        is_bias = stage(m, in_biases & (bias_fits | unused), "is_bias")
        is_commit = stage(m, address == COMMIT, "is_commit")
        decoded = delayed(m, bus.awready, 2, "decoded", reset=True)
        m.d.comb += [
            self.row.eq(stage(m, Mux(region == 1, word, row), "written_row", len(self.row))),
            self.column.eq(column),
            self.value.eq(value),
        ]
        m.d.sync += [
            self.write_weight.eq(decoded & is_weight),
            self.write_bias.eq(decoded & is_bias),
        ]
        with m.If(decoded & is_commit):
            m.d.sync += committing.eq(1)
        with m.Elif(decoded):
            m.d.sync += [bus.bvalid.eq(1), spoiled.eq(spoiled | ~(is_weight | is_bias))]
        with m.If(committing & self.between_frames):
            m.d.sync += [generation.eq(generation + ~spoiled), spoiled.eq(0)]
            m.d.sync += [committing.eq(0), bus.bvalid.eq(1)]
        return m


def answer_reads(m: Module, bus: Any, words: list[Value | int]) -> None:
    """The first four words of the address space are these, and the rest zero."""
    m.d.sync += bus.arready.eq(bus.arvalid & ~bus.arready & ~bus.rvalid)
    with m.If(bus.arready):
        m.d.sync += bus.rdata.eq(Mux(bus.araddr[4:] == 0, Array(words)[bus.araddr[2:4]], 0))
        m.d.sync += bus.rvalid.eq(1)
    with m.Elif(bus.rready):
        m.d.sync += bus.rvalid.eq(0)


def _fits(m: Module, value: Value, bits: int, name: str) -> Value:
    """A cycle later: whether `value` is a signed number of this many bits."""
    sign = value[bits - 1 :]
    return is_zero(m, sign ^ sign[-1].replicate(len(sign)), name)
