"""Two datapaths behind one input and one output, and the register that chooses between them."""

from __future__ import annotations

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.wiring import In, Out

from modrec.hw_build.rtl.core import Datapath
from modrec.hw_build.rtl.core.verilog import Component
from modrec.hw_build.rtl.shell.head import IP_NAME
from modrec.hw_build.rtl.shell.pipeline import delayed, stage
from modrec.hw_build.rtl.shell.queue import Queue
from modrec.hw_build.rtl.shell.registers import answer_reads, axi_lite
from modrec.pynq_runtime.link import Selector

MAGIC = int.from_bytes(b"MRC2", "big")
SELECTOR = Selector(ip=IP_NAME, offset=0x04)
SPAN = 4096  # The least that Vivado assigns.
EXTRA_CYCLES = 3  # Into a datapath, into its queue, and out of that.


class Pair(Component):
    """Each whole frame goes to one datapath, while the other's input stays at zero.

    The two take different times, so scores wait for their turn. They leave in the order of their
    frames, `spacing` or more cycles apart, and `generation` is 1 for the cheap one's.
    """

    def __init__(self, precise: Datapath, cheap: Datapath, *, spacing: int, credits: int) -> None:
        self._datapaths, self._spacing, self._credits = (precise, cheap), spacing, credits
        score = signed(max(precise.score_bits, cheap.score_bits))
        super().__init__(
            {
                "samples": In(len(precise.samples)),
                "samples_valid": In(1),
                "scores": Out(data.ArrayLayout(score, len(precise.scores))),
                "generation": Out(1),
                "scores_valid": Out(1),
                "bus": In(axi_lite(SPAN)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beats, selected = self._datapaths[0].beats, self._register(m)
        left, at_first, held = Signal(range(beats + 1)), Signal(init=1), Signal()
        choice = Mux(at_first, selected, held)
        with m.If(self.samples_valid):
            m.d.sync += [held.eq(choice), left.eq(Mux(at_first, beats, left) - 1)]
            m.d.sync += at_first.eq(Mux(at_first, beats == 1, left == 1))
        m.submodules.order = order = Queue(width=1, depth=self._credits)
        m.d.comb += [order.w_data.eq(choice), order.w_en.eq(self.samples_valid & at_first)]

        queues, leaving, resting = [], Signal(), Signal(range(self._spacing + 1))
        for number, datapath in enumerate(self._datapaths):
            m.submodules[f"datapath_{number}"] = datapath
            queue = Queue(width=self.scores.shape().size, depth=self._credits)
            m.submodules[f"scores_{number}"] = queue
            fed = self.samples_valid & (choice == number)
            slots = data.View(self.scores.shape(), queue.w_data)
            m.d.comb += [slot.eq(score) for slot, score in zip(slots, datapath.scores, strict=True)]
            m.d.comb += [
                datapath.samples.eq(stage(m, Mux(fed, self.samples, 0), f"samples_{number}")),
                datapath.samples_valid.eq(delayed(m, fed, 1, f"fed_{number}", reset=True)),
                queue.w_en.eq(datapath.scores_valid),
                queue.r_en.eq(leaving & (order.r_data == number)),
            ]
            queues.append(queue)

        ready = Cat(queue.r_rdy for queue in queues).bit_select(order.r_data, 1)
        m.d.sync += resting.eq(Mux(leaving, self._spacing - 1, resting - resting.any()))
        m.d.comb += [
            leaving.eq(order.r_rdy & ready & (resting == 0)),
            order.r_en.eq(leaving),
            self.scores.eq(stage(m, Mux(order.r_data, queues[1].r_data, queues[0].r_data), "next")),
            self.generation.eq(stage(m, order.r_data, "whose")),
            self.scores_valid.eq(delayed(m, leaving, 1, "leaving", reset=True)),
        ]
        return m

    def _register(self, m: Module) -> Value:
        bus, selected = self.bus, Signal()
        answer_reads(m, bus, [MAGIC, selected, 0, 0])
        accept = bus.awvalid & bus.wvalid & ~bus.awready & ~bus.bvalid
        m.d.sync += [bus.awready.eq(accept), bus.wready.eq(accept)]
        with m.If(bus.awready):
            m.d.sync += bus.bvalid.eq(1)
            with m.If((bus.awaddr == SELECTOR.offset) & bus.wstrb[0]):
                m.d.sync += selected.eq(bus.wdata[0])
        with m.Elif(bus.bready):
            m.d.sync += bus.bvalid.eq(0)
        return selected
