"""The whole accelerator: gate, input stage, datapath, last layer and results, behind AXI ports."""

from __future__ import annotations

from fractions import Fraction
from functools import cached_property
from typing import Any

from amaranth import Cat, ClockDomain, Module, Shape, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from modrec.errors import InputError
from modrec.frontend.gain import FrontEnd
from modrec.hw_build.rtl.core import Datapath
from modrec.hw_build.rtl.core.verilog import Component, to_verilog
from modrec.hw_build.rtl.shell.gate import Gate
from modrec.hw_build.rtl.shell.head import Head
from modrec.hw_build.rtl.shell.input_stage import InputStage
from modrec.hw_build.rtl.shell.pair import EXTRA_CYCLES, SELECTOR, SPAN, Pair
from modrec.hw_build.rtl.shell.pipeline import delayed, stage, tree_levels
from modrec.hw_build.rtl.shell.queue import Queue
from modrec.hw_build.rtl.shell.results import WORD_BITS, Record, Results
from modrec.intnet.network import Network
from modrec.intnet.ops import Conv
from modrec.pynq_runtime.link import Layout, Link

TOP = "modrec_top"
DMA_NAME = "dma"
_HANDSHAKE_CYCLES = 6  # Through the gate, past the hidden layer's queue, and a credit's way back.


class Accelerator(Component):
    """`front_end` gives it an input stage, and `spare_classes`, even 0, a writable last layer.

    `cheap` is a second network with the same input and classes, and excludes the next two.
    The port `feeding` is high for each beat that enters the datapath.
    """

    def __init__(
        self,
        network: Network,
        samples_per_clock: int | Fraction,
        *,
        front_end: FrontEnd | None = None,
        decimation: int = 1,
        cheap: Network | None = None,
        spare_classes: int | None = None,
        hidden: bool = False,
    ) -> None:
        rate, writable = Fraction(samples_per_clock), spare_classes is not None
        last = _dense_last_layer(network) if writable or hidden else None
        if last and writable:
            self.datapath = Datapath(Network(last.source), rate)
        else:
            self.datapath = Datapath(network, rate, also=(last.source,) if last else ())
        self.datapaths = [self.datapath]
        if cheap:
            self.datapaths.append(Datapath(cheap, rate, prefix="modrec_cheap"))
        self.cycles_per_frame: int = self.datapath.cycles_per_frame

        self.head = None
        if last and spare_classes is not None:
            # This could take a whole frame's time, but then the result would come late.
            cycles = min(self.cycles_per_frame, max(64, self.cycles_per_frame // 4))
            bits = self.datapath.score_bits
            self.head = Head(last, spare=spare_classes, feature_bits=bits, cycles=cycles)
        self.record = Record.within(
            self.cycles_per_frame,
            classes=network.output.size + (spare_classes or 0),
            hidden=last.source.size if last and hidden else 0,
        )
        self.input_stage = front_end and InputStage(front_end, decimation=decimation, rate=rate)

        tail = max(datapath.tail for datapath in self.datapaths) + (EXTRA_CYCLES if cheap else 0)
        round_trip = self.cycles_per_frame + tail + _HANDSHAKE_CYCLES
        round_trip += sum(p.latency for p in (self.input_stage, self.head, self.record) if p)
        self.credits = -(-round_trip // self.cycles_per_frame)
        self.pair = cheap and Pair(*self.datapaths, spacing=self.record.beats, credits=self.credits)
        self.span = self.head.span if self.head else SPAN if cheap else 0
        """The bytes of AXI4-Lite address space."""
        self._frame, self._gate = self._make_gate(network, decimation)
        self._decimation = decimation if front_end else None

        ports = {"aclk": In(1), "aresetn": In(1), "framing": In(2), "feeding": Out(1)}
        ports |= _stream_ports("s_axis", len(self._gate.tdata), In, Out)
        ports |= _stream_ports("m_axis", self.record.lanes * WORD_BITS, Out, In)
        if owner := self.head or self.pair:
            ports |= {f"s_axi_{n}": port for n, port in owner.bus.signature.members.items()}
        super().__init__(ports)

    @property
    def link(self) -> Link:
        """Where everything lies in a frame and in a result."""
        record = self.record

        def words(first: int, count: int) -> Layout:
            return Layout(count=count, bits=WORD_BITS, signed=True, offset=4 * first)

        return Link(
            kind="axi-dma",
            sender=DMA_NAME,
            receiver=DMA_NAME,
            frame=self._frame,
            result_bytes=4 * record.words,
            outputs=words(0, record.classes),
            hidden=words(record.classes, record.hidden) if record.hidden else None,
            winner=words(record.words - 2, 1),
            status=words(record.words - 1, 1),
            decimation=self._decimation,
            head=self.head.registers if self.head else None,
            selector=SELECTOR if self.pair else None,
        )

    def verilog(self) -> dict[str, str]:
        """Every source by its file's name. The top module is `TOP`."""
        files = {f"{TOP}.v": self._text}
        for datapath in self.datapaths:
            files |= datapath.verilog()
        return files

    @cached_property
    def _text(self) -> str:
        return to_verilog(self, name=TOP)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain()
        m.d.comb += [sync.clk.eq(self.aclk), sync.rst.eq(~self.aresetn)]
        m.submodules.gate = gate = self._gate
        m.submodules.datapath = datapath = self.pair or self.datapath
        m.d.comb += [gate.framing.eq(self.framing), self.s_axis_tready.eq(gate.tready)]
        for name in ("tdata", "tkeep", "tlast", "tvalid"):
            m.d.comb += getattr(gate, name).eq(getattr(self, f"s_axis_{name}"))

        codes, valid = gate.data, gate.valid
        if first := self.input_stage:
            m.submodules.input_stage = first
            m.d.comb += [first.samples.eq(codes), first.valid.eq(valid), first.last.eq(gate.last)]
            codes, valid = first.codes, first.codes_valid
        width = 8 if self.input_stage else self._frame.bits
        narrowed = (codes[at : at + self.datapath.input_bits] for at in range(0, len(codes), width))
        m.d.comb += [datapath.samples.eq(Cat(narrowed)), datapath.samples_valid.eq(valid)]
        m.d.comb += self.feeding.eq(valid)

        values, generation, valid = self._values(m)
        bits = max(map(len, values))
        m.submodules.results = results = Results(self.record, value_bits=bits, credits=self.credits)
        m.d.comb += [slot.eq(value) for slot, value in zip(results.values, values, strict=True)]
        m.d.comb += [
            results.generation.eq(generation),
            results.values_valid.eq(valid),
            results.status.eq(gate.status),
            results.ends_packet.eq(gate.ends_packet),
            results.status_valid.eq(gate.status_valid),
            gate.result_left.eq(results.result_left),
            results.tready.eq(self.m_axis_tready),
            self.m_axis_tdata.eq(results.tdata),
            self.m_axis_tkeep.eq(-1),
            self.m_axis_tlast.eq(results.tlast),
            self.m_axis_tvalid.eq(results.tvalid),
        ]
        return m

    def _values(self, m: Module) -> tuple[list[Value], Value | int, Value]:
        """A record's scores and hidden values, the weights' generation, and their valid flag."""
        datapath, scorer = self.datapath, self.head or self.pair or self.datapath
        if head := self.head:
            m.submodules.head = head
            m.d.comb += [head.features.eq(datapath.scores)]
            m.d.comb += [head.features_valid.eq(datapath.scores_valid)]
        if owner := head or self.pair:
            for name, member in owner.bus.signature.members.items():
                outer, inner = getattr(self, f"s_axi_{name}"), getattr(owner.bus, name)
                m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
        generation = owner.generation if owner else 0
        if not self.record.hidden:
            return list(scorer.scores), generation, scorer.scores_valid

        # The hidden layer is ready before its scores, perhaps by several frames.
        hidden = datapath.scores if head else datapath.also[0]
        m.submodules.hidden = waiting = Queue(width=hidden.shape().size, depth=self.credits)
        valid = delayed(m, scorer.scores_valid, 1, "scored", reset=True)
        m.d.comb += [
            waiting.w_data.eq(hidden),
            waiting.w_en.eq(datapath.scores_valid if head else datapath.also_valid[0]),
            waiting.r_en.eq(valid),
        ]
        scores = [stage(m, score, "score") for score in scorer.scores]
        generation = stage(m, Value.cast(generation), "generation")
        return [*scores, *data.View(hidden.shape(), waiting.r_data)], generation, valid

    def _make_gate(self, network: Network, decimation: int) -> tuple[Layout, Gate]:
        source = network.input
        if self.input_stage:
            value, limits, count = signed(16), (-32768, 32767), source.size * decimation
        else:
            value = Shape(8 << tree_levels(-(-source.bits // 8)), source.low < 0)
            limits, count = source.limits, source.size
        taker = self.input_stage or self.datapath
        gate = Gate(
            values_per_frame=count,
            values_per_beat=taker.lanes * source.size // source.shape.height,
            value=value,
            limits=limits,
            interval=taker.interval,
            credits=self.credits,
        )
        return Layout(count=count, bits=value.width, signed=value.signed), gate


def _dense_last_layer(network: Network) -> Conv:
    if (last := network.dense_last_layer) is None:
        raise InputError(
            f"the last layer, {network.output.name!r}, is not a dense layer on a hidden vector; "
            "build without a writable last layer and without the hidden layer in the result"
        )
    return last


def _stream_ports(prefix: str, bits: int, forward: Any, back: Any) -> dict[str, Any]:
    widths = {"tdata": bits, "tkeep": bits // 8, "tlast": 1, "tvalid": 1}
    ports = {f"{prefix}_{name}": forward(width) for name, width in widths.items()}
    return ports | {f"{prefix}_tready": back(1)}
