"""Test vectors: inputs that reach a model's corners and its classes, with the right answers."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from modrec.frontend.decimation import decimate
from modrec.frontend.gain import FrontEnd, as_planes, sixteen_bit
from modrec.intnet.network import Network
from modrec.pynq_runtime.bundle import Vectors

_CANDIDATES = 64
_FRAMES = 16
_CORNERS = 8


def make_vectors(
    network: Network,
    front_end: FrontEnd | None,
    decimation: int | None,
    hidden: bool,
    cheap: Network | None = None,
) -> Vectors:
    """The answers come from the NumPy reference, so they test the emulator too."""
    rng = np.random.default_rng(0)
    if front_end is None:
        frames, inputs = None, _corners(rng, _FRAMES, network.input.shape, network.input.limits)
    else:
        length = front_end.length * (decimation or 1)
        frames = _signals(rng, length, decimation or 1)
        received: NDArray
        if decimation:
            received = sixteen_bit(as_planes(frames, length), 0).transpose(0, 2, 1)
            corners = _corners(rng, _CORNERS, (length, 2), (-32768, 32767))
        else:
            received = front_end.codes(frames)
            corners = _corners(rng, _CORNERS, front_end.shape, network.input.limits)
        received = received.astype(corners.dtype)
        chosen = _most_varied(network.reference(_codes(received, front_end, decimation)))
        frames, inputs = frames[chosen], np.concatenate([received[chosen], corners])
    codes = _codes(inputs, front_end, decimation)
    return Vectors(
        inputs=inputs,
        scores=network.reference(codes),
        hidden=Network(network.output.inputs[0]).reference(codes) if hidden else None,
        frames=frames,
        cheap_scores=cheap.reference(codes) if cheap else None,
    )


def _codes(inputs: NDArray, front_end: FrontEnd | None, decimation: int | None) -> NDArray:
    if not (decimation and front_end):
        return inputs
    return front_end.codes(decimate(inputs.transpose(0, 2, 1), decimation))


def _corners(
    rng: np.random.Generator, count: int, shape: tuple[int, ...], limits: tuple[int, int]
) -> NDArray[np.integer]:
    """All least, all greatest, two at full scale, and the rest uniform."""
    values = rng.integers(*limits, (count, *shape), endpoint=True)
    values[0], values[1] = limits
    values[2:4] = rng.choice(limits, values[2:4].shape)
    fitting = (
        kind for kind in (np.int8, np.int16, np.int32) if (values.astype(kind) == values).all()
    )
    return values.astype(next(fitting))


def _signals(rng: np.random.Generator, length: int, stretch: int) -> NDArray[np.complex64]:
    """Keyed carriers in noise, at many gains. Uniform codes would leave most neurons saturated."""
    frames = np.empty((_CANDIDATES, length), np.complex64)
    time = np.arange(length) / stretch
    for frame in frames:
        phases, levels, period = 2 ** rng.integers(4), rng.integers(1, 5), rng.choice([4, 8, 16])
        starts = np.arange(time[-1] // period + 2) * period
        symbols = np.exp(2j * np.pi * rng.integers(phases, size=len(starts)) / phases)
        symbols *= rng.integers(1, levels + 1, len(starts)) / levels
        signal = np.interp(time, starts, symbols)
        if rng.random() < 0.25:
            signal = np.exp(1j * np.cumsum(signal.real) * np.pi / period / stretch)
        signal = signal * np.exp(2j * np.pi * (rng.random() + rng.normal(0, 2e-4) * time))
        noise = rng.normal(size=(length, 2)) @ [1, 1j] * 10 ** rng.uniform(-2, -0.5)
        frame[:] = (signal + noise) * 10 ** rng.uniform(-4, 4)
    return frames


def _most_varied(scores: NDArray[np.integer]) -> NDArray[np.intp]:
    """One frame for each class that wins, then a second for each, and so on."""
    winners = scores.argmax(axis=1)
    earlier = np.tril(winners[:, None] == winners, -1).sum(axis=1)
    return np.argsort(earlier, kind="stable")[:_FRAMES]
