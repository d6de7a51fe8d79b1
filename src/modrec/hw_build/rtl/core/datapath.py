"""The datapath as a whole: a block for each stage of the plan, wired in a feed-forward graph."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from amaranth.hdl import (
    Cat,
    ClockSignal,
    Fragment,
    Instance,
    Module,
    ResetSignal,
    Signal,
    signed,
)
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from modrec.hw_build.rtl.core.block import Beat, Block, Word
from modrec.hw_build.rtl.core.layers import PER_LANE, build_block, result_bits
from modrec.hw_build.rtl.core.verilog import Component, each_to_verilog
from modrec.intnet.network import Network
from modrec.intnet.ops import Node
from modrec.intnet.streaming import stages
from modrec.intnet.streaming.plan import plan_datapath
from modrec.intnet.streaming.stages import Stage


class Part(NamedTuple):
    """A stage's Verilog module, of which the datapath holds `copies`."""

    stage: Stage
    block: Block
    copies: int


class Datapath(Component):
    """Takes whole frames, `lanes` samples to a beat, and pulses `scores_valid` once for each.

    A frame is `beats` beats. They may come with any gaps, but at least `interval` cycles apart.
    Sample 0, channel 0 is lowest in `samples`. Each node in `also` gives one more result, with its
    own pulse in `also_valid`. `latency` is the cycles from a frame's first beat to its scores when
    it has no gaps, and `tail` the cycles from its last beat, always.

    It elaborates to one instance of the module that `verilog` writes, so that a layer with many
    lanes is written once. Every module's name starts with `prefix`.
    """

    def __init__(
        self,
        network: Network,
        samples_per_clock: Fraction | int,
        also: Sequence[Node] = (),
        prefix: str = "modrec",
    ) -> None:
        self.network, self._prefix, self.module = network, prefix, f"{prefix}_datapath"
        self.plan = plan_datapath(network, samples_per_clock, also)
        self.lanes, self.interval = self.plan.lanes, self.plan.interval
        self.beats = -(-network.input.shape.height // self.lanes)
        self.cycles_per_frame = self.beats * self.interval
        self.input_bits, self.score_bits = network.input.bits, result_bits(network.output)
        names = ["scores", *(f"also{index}" for index in range(len(also)))]
        members = {
            "samples": In(self.lanes * network.input.shape.channels * self.input_bits),
            "samples_valid": In(1),
        }
        for name, node in zip(names, [network.output, *also], strict=True):
            members[name] = Out(ArrayLayout(signed(result_bits(node)), node.size))
            members[f"{name}_valid"] = Out(1)
        super().__init__(members)
        self.also = [getattr(self, name) for name in names[1:]]
        self.also_valid = [getattr(self, f"{name}_valid") for name in names[1:]]

        self.parts: list[Part] = []
        self._ports = {name: Signal(len(Cat(getattr(self, name))), name=name) for name in members}
        top = Module()
        streams = self._wire(top)
        for name, stage in zip(names, self.plan.exits, strict=True):
            top.d.comb += self._ports[name].eq(Cat(word.bits for word in streams[stage].words))
            top.d.comb += self._ports[f"{name}_valid"].eq(streams[stage].valid)
        self._top = Fragment.get(top, None)
        scores = self.plan.exits[0]
        self.latency = int(scores.pace.times[0]) + streams[scores].delay
        self.tail = self.latency - (self.beats - 1) * self.interval

    def elaborate(self, platform: object) -> Instance:
        ports = (
            ("i" if member.flow == In else "o", name, Cat(getattr(self, name)))
            for name, member in self.signature.members.items()
        )
        return Instance(
            self.module, ("i", "clk", ClockSignal()), ("i", "rst", ResetSignal()), *ports
        )

    def verilog(self) -> dict[str, str]:
        """The text of each file, by its name."""
        return dict(self._files)

    @cached_property
    def _files(self) -> dict[str, str]:
        designs = {part.block.name: part.block.design for part in self.parts}
        designs[self.module] = self._top, list(self._ports.values())
        return {f"{name}.v": text for name, text in each_to_verilog(designs).items()}

    def _wire(self, top: Module) -> dict[Stage, Beat]:
        """Place every stage. A stream's words are by lane, then channel."""
        streams: dict[Stage, Beat] = {}
        numbers = {node: number for number, node in enumerate(self.network.nodes)}
        for stage in self.plan.stages:
            sources = [streams[source] for source in stage.sources] or [self._samples(stage)]
            if isinstance(stage, stages.Select):
                lanes = _lanes(sources[0], stage.pace.lanes)
                words = [lane.words[channel] for lane in lanes for channel in stage.channels]
                streams[stage] = sources[0]._replace(words=words)
                continue
            kinds = (type(stage.node).__name__, type(stage).__name__)
            label = f"n{numbers[stage.node]:02}_{'_'.join(kinds).lower()}"
            if twins := sum(
                part.block.name.startswith(f"{self._prefix}_{label}") for part in self.parts
            ):
                label += str(twins + 1)
            copies = {label: sources}
            if isinstance(stage, PER_LANE) and stage.pace.lanes > 1:
                lanes = _lanes(sources[0], stage.pace.lanes)
                copies = {f"{label}_lane{index}": [lane] for index, lane in enumerate(lanes)}
            block = build_block(f"{self._prefix}_{label}", stage, *next(iter(copies.values())))
            placed = [block.place(top, name, *beats) for name, beats in copies.items()]
            words = [word for lane, _ in placed for word in lane]
            streams[stage] = Beat(words, placed[0][1], block.output.delay)
            self.parts.append(Part(stage, block, len(copies)))
        return streams

    def _samples(self, entry: Stage) -> Beat:
        samples, bits = self._ports["samples"], self.input_bits
        count = entry.pace.lanes * len(entry.spans)
        words = [Word(samples.word_select(i, bits), 0, (1 << bits) - 1) for i in range(count)]
        return Beat(words, self._ports["samples_valid"])


def _lanes(beat: Beat, count: int) -> list[Beat]:
    size = len(beat.words) // count
    return [beat._replace(words=beat.words[i * size : (i + 1) * size]) for i in range(count)]
