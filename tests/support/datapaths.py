"""Driving a bare datapath in Verilator, cycle by cycle."""

import numpy as np

from modrec.hw_build.rtl.sim.simulation import Simulation
from tests.support.networks import random_codes


def simulation_of(datapath, files):
    """The datapath under the clock and reset names that `Simulation` drives."""
    ports = datapath.signature.members
    declared = "".join(
        f", {'input' if name.startswith('samples') else 'output'} [{_width(member) - 1}:0] {name}"
        for name, member in ports.items()
    )
    wired = "".join(f", .{name}({name})" for name in ports)
    bench = (
        f"module bench(input aclk, input aresetn{declared});\n"
        f"{datapath.module} core(.clk(aclk), .rst(!aresetn){wired});\nendmodule\n"
    )
    return Simulation({**files, "bench.v": bench}, "bench")


def _width(member):
    return member.shape if isinstance(member.shape, int) else member.shape.size


def drive(simulation, datapath, codes, gaps, rng, stop=None):
    """Send frames, with `gaps[frame, beat]` extra cycles before each beat, and noise between.

    Returns each frame's last cycle, and the (cycle, values) of each pulse by the result's name.
    """
    bits, channels = datapath.input_bits, codes.shape[-1]
    spare = (datapath.beats * datapath.lanes - codes.shape[1]) * channels
    values = np.hstack([codes.reshape(len(codes), -1), rng.integers(0, 256, (len(codes), spare))])
    rows = (values & (1 << bits) - 1).reshape(gaps.size, -1).tolist()
    cycles = np.cumsum(gaps.ravel() + datapath.interval) - datapath.interval
    beats = {
        int(cycle): sum(value << place * bits for place, value in enumerate(row))
        for cycle, row in zip(cycles, rows, strict=True)
    }
    members = datapath.signature.members
    results = {name: [] for name in members if f"{name}_valid" in members and name != "samples"}
    noise, mask = int.from_bytes(rng.bytes(64)), (1 << _width(members["samples"])) - 1
    for cycle in range(stop or cycles[-1] + datapath.tail + datapath.cycles_per_frame + 50):
        simulation["samples"] = beats.get(cycle, noise * cycle & mask)
        simulation["samples_valid"] = cycle in beats
        for name, pulses in results.items():
            if simulation[f"{name}_valid"]:
                pulses.append((cycle, list(members[name].shape.from_bits(simulation[name]))))
        simulation.advance(1)
    simulation["samples_valid"] = 0
    return cycles.reshape(gaps.shape)[:, -1], results


def check(datapath, *, also=(), files=None, frames=48, seed=0):
    """Equal to NumPy and exactly on time: back to back, with gaps, and after a reset in a frame."""
    rng = np.random.default_rng(seed)
    codes = random_codes(datapath.network, frames, rng)
    simulation = simulation_of(datapath, files or datapath.verilog())
    shape = frames, datapath.beats
    chance = rng.choice([0, 0, 0.1, 0.7], (frames, 1))
    gaps = rng.integers(1, 2 * datapath.interval + 3, shape) * (rng.random(shape) < chance)
    gaps[rng.random(shape) < 0.2 / datapath.beats] = datapath.latency + 3
    gaps[:, 0] += rng.choice([0, 0, 1, 2, 3], frames)
    gaps[:8] = 0

    interrupted = datapath.cycles_per_frame + int(rng.integers(datapath.latency))
    drive(simulation, datapath, codes[-4:], gaps[:4], rng, stop=interrupted)
    simulation.reset()
    ends, results = drive(simulation, datapath, codes, gaps, rng)

    tensors = datapath.network.trace(codes)
    for node, pulses in zip([datapath.network.output, *also], results.values(), strict=True):
        expected = tensors[node].reshape(frames, -1)
        np.testing.assert_array_equal([values for _, values in pulses], expected)
    times = np.array([cycle for cycle, _ in results["scores"]])
    assert list(times[:8]) == [datapath.latency + i * datapath.cycles_per_frame for i in range(8)]
    assert (times - ends).max() <= datapath.tail
    return tensors[datapath.network.output]
