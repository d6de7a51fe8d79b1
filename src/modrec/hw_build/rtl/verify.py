"""Simulated Verilog against the emulator, in good conditions and in bad ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from modrec.errors import InputError
from modrec.frontend.gain import FrontEnd
from modrec.hw_build.bundle import fabric_network
from modrec.hw_build.rtl.shell.gate import Framing
from modrec.hw_build.rtl.sim.oracle import Oracle
from modrec.hw_build.rtl.sim.simulation import Beats
from modrec.hw_build.rtl.sim.testbench import Testbench, Timing
from modrec.intnet.modelfile import read_model
from modrec.intnet.network import Network
from modrec.progress import progress
from modrec.pynq_runtime.bundle import read_bundle
from modrec.pynq_runtime.head import Head

Frames = NDArray[np.integer]

_USUAL_FRAMES = 1000
_USUAL_CYCLES = 2_000_000  # Slow designs get fewer frames, unless a number is asked for.
_FRAMES_PER_ROUND = 100
_FEW = 8


@dataclass(frozen=True)
class Verification(Timing):
    frames: dict[str, int]
    """For each condition, the frames sent."""
    checks: dict[str, int]
    """For each condition, the results that were wrong, missing or uncalled for."""

    @property
    def mismatches(self) -> int:
        return sum(self.checks.values())


def verify_bundle(folder: Path, *, frames: int | None = None, seed: int = 0) -> Verification:
    """Simulate the bundle's own Verilog. `frames` pass with stalls, and a few in each check."""
    if frames is not None and frames < 1:
        raise InputError(f"the number of frames must be at least 1, not {frames}")
    bundle = read_bundle(folder)
    cycles = int(bundle.figures["cycles_per_frame"]["value"])
    frames = frames or max(_FEW, min(_USUAL_FRAMES, _USUAL_CYCLES // cycles))
    bench = Testbench.of_bundle(bundle, frames=frames)
    network = fabric_network(read_model(bundle.model_path).network, bundle.host_head)
    examples = bundle.vectors()[0]
    cheap = read_model(bundle.cheap_model_path).network if bundle.pair else None
    return verify_design(
        bench, network, bundle.front_end, examples, frames=frames, seed=seed, cheap=cheap
    )


def verify_design(
    bench: Testbench,
    network: Network,
    front_end: FrontEnd | None,
    examples: Frames,
    *,
    frames: int,
    seed: int = 0,
    cheap: Network | None = None,
) -> Verification:
    """The frames are `examples` and variations on them."""
    trial = _Trial(bench, Oracle(network, front_end, bench.link), examples, seed)
    timing = bench.time(examples[0])
    conditions: dict[str, Callable[[], int]] = {
        "full rate": trial.full_rate,
        "bad frames": trial.bad_frames,
        "reset in mid-frame": trial.reset,
    }
    if bench.link.frame_bytes % bench.simulation.input_bytes == 0:
        conditions["batches"] = trial.batches
    if bench.link.decimation:
        conditions["converter"] = trial.converter
    if bench.link.head:
        conditions["new weights"] = trial.new_weights  # Last, since the weights stay.
    if cheap:
        conditions["cheap model"] = partial(trial.cheap_model, cheap, frames)
        conditions["changes of model"] = trial.changes_of_model
    checks, sent = {"stalls": 0}, {"stalls": frames}
    with progress("Simulating the Verilog", frames + _FEW * len(conditions)) as advance:
        for start in range(0, frames, _FRAMES_PER_ROUND):
            count = min(_FRAMES_PER_ROUND, frames - start)
            checks["stalls"] += trial.stalls(count, with_examples=start == 0)
            advance(count)
        for name, check in conditions.items():
            before = trial.sent
            checks[name] = check() + trial.strays(timing.latency_cycles)
            sent[name] = trial.sent - before
            advance(_FEW)
    return Verification(**asdict(timing), frames=sent, checks=checks)


class _Trial:
    """Each check returns its mismatches. Only `reset` resets, so each must leave the design fit."""

    def __init__(self, bench: Testbench, oracle: Oracle, examples: Frames, seed: int) -> None:
        self.bench, self.oracle, self.rng = bench, oracle, np.random.default_rng(seed)
        self.examples = examples.reshape(len(examples), -1).astype(np.int32)
        self.sent = 0

    def draw(self, count: int) -> Frames:
        """Examples turned in time, with noise, and at every level that the input can take."""
        rng, (low, high) = self.rng, self.oracle.limits
        self.sent += count
        size = self.examples.shape[1]
        turns = (np.arange(size) + 2 * rng.integers(size, size=(count, 1))) % size
        chosen = np.take_along_axis(rng.choice(self.examples, count), turns, axis=1)
        noise = rng.normal(0, (high - low) * 10 ** rng.uniform(-3, -1, (count, 1)), chosen.shape)
        gain = 2 ** rng.uniform(-17 if self.bench.link.decimation else -1, 1, (count, 1))
        return np.clip(np.rint((chosen + noise) * gain), low, high).astype(np.int32)

    def stalls(self, count: int, *, with_examples: bool) -> int:
        frames = self.draw(count)
        if with_examples:
            kept = self.examples[-max(1, count // 2) :]
            frames[: len(kept)] = kept
        return self.oracle.mismatches(self.bench.run(frames, stalls=self.rng), frames)

    def full_rate(self) -> int:
        frames = self.draw(_FEW)
        return self.oracle.mismatches(self.bench.run(frames), frames)

    def batches(self) -> int:
        """As a DMA sends them. The second batch ends in mid-frame."""
        frames = self.draw(_FEW)
        packets = [frames[:3], frames[3:5].ravel()[: -self._part()], frames[5:6], frames[6:]]
        streams = self.bench.start(packets, _FEW, framing=Framing.BATCHES, stalls=self.rng)
        index = np.arange(_FEW)
        return self.oracle.mismatches(
            self.bench.finish(*streams),
            frames,
            bad=index == 4,
            ends_packet=np.isin(index, [2, 4, 5, _FEW - 1]),
        )

    def bad_frames(self) -> int:
        """Each kind of fault, followed by a good frame, and then two faults in a row."""
        (frame,), size = self.draw(1), self.examples.shape[1]
        twice = np.concatenate([frame, frame])
        faults = [frame[:1], frame[:-1], twice[: size + 1], twice]
        faults += self.oracle.out_of_range(frame, self.rng)
        frames = self.draw(2 * len(faults) + 3)
        packets = list(frames)
        packets[::2] = [*faults, frame[: self._part()], frames[-1]]
        packets[-2] = twice[: size + self._part()]
        bad = np.arange(len(frames)) % 2 == 0
        bad[-2:] = True, False
        return self.oracle.mismatches(self.bench.run(packets, stalls=self.rng), frames, bad=bad)

    def reset(self) -> int:
        """With results in flight and unread. The source carries on with the rest of its frame."""
        simulation, cycles = self.bench.simulation, self.bench.frame_cycles
        mismatches = 0
        for earlier in (0, 2):
            self.bench.start(self.draw(earlier + 1), 0)
            simulation.advance(earlier * cycles + int(self.rng.integers(1, max(2, cycles))))
            simulation.reset()
            frames = self.draw(2)
            records = self.bench.run([frames[0][self._part() :], frames[1]])
            mismatches += self.oracle.mismatches(records, frames, bad=np.array([True, False]))
        return mismatches

    def converter(self) -> int:
        """A source with no TLAST that never waits, at the design's full rate."""
        frames = self.draw(_FEW)
        sent, received = self.bench.start([frames], _FEW, framing=Framing.CONVERTER)
        sent.pauses[:] = self.bench.frame_cycles * _FEW // len(sent.pauses) - 1
        return self.oracle.mismatches(self.bench.finish(sent, received), frames)

    def new_weights(self) -> int:
        """Two uploads while frames flow. Every result must fit the one generation that it names."""
        registers, simulation = self.bench.link.head, self.bench.simulation
        if registers is None:
            return 0
        upload_cycles = 6 * registers.capacity * (registers.inputs + 1)
        mismatches = 0
        for classes in (registers.capacity, max(1, registers.capacity - 1)):
            limit = 1 << registers.weight_bits - 1
            head = Head(
                weights=self.rng.integers(-limit, limit, (classes, registers.inputs)),
                bias=self.rng.integers(-registers.bias_limit, registers.bias_limit, classes),
                classes=tuple(map(str, range(classes))),
            )
            frames = self.draw(upload_cycles // self.bench.frame_cycles + _FEW)
            streams = self.bench.start(frames, len(frames))
            simulation.advance(_FEW // 2 * self.bench.frame_cycles)
            head.write(simulation, registers)
            generation = self.oracle.add_generation(head)
            records = self.bench.finish(*streams)
            mismatches += self.oracle.mismatches(records, frames)
            in_order = (np.diff(records.generations) >= 0).all()
            mismatches += not (in_order and generation in records.generations)
        return mismatches

    def cheap_model(self, network: Network, count: int) -> int:
        self.oracle.add_cheap_model(network)
        self._select(1)
        mismatches = 0
        for start in range(0, count, _FRAMES_PER_ROUND):
            frames = self.draw(min(_FRAMES_PER_ROUND, count - start))
            records = self.bench.run(frames, stalls=self.rng)
            mismatches += self.oracle.mismatches(records, frames) + (records.generations != 1).sum()
        return int(mismatches)

    def changes_of_model(self) -> int:
        """At any moment, at full rate and with stalls. A result must fit the model it names."""
        mismatches = 0
        for stalls in (None, self.rng):
            self._select(0)
            frames = self.draw(4 * _FEW)
            streams = self.bench.start(frames, len(frames), stalls=stalls)
            for change in range(2 * _FEW):
                self.bench.simulation.advance(int(self.rng.integers(4 * self.bench.frame_cycles)))
                self._select(1 - change % 2)
            records = self.bench.finish(*streams)
            mismatches += self.oracle.mismatches(records, frames)
            mismatches += stalls is None and len(set(records.generations)) < 2
        return mismatches

    def strays(self, latency: int) -> int:
        simulation = self.bench.simulation
        simulation.receive(Beats.blank(1, simulation.output_bytes))
        simulation.advance(latency)
        return simulation.received

    def _select(self, model: int) -> None:
        if selector := self.bench.link.selector:
            self.bench.simulation.write(selector.offset, model)

    def _part(self) -> int:
        return int(self.rng.integers(1, self.examples.shape[1]))
