"""Frames to tensors: augmentation, then the same front end that the board runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from modrec.datasets.frames import Batch, FrameSet
from modrec.frontend.gain import FrontEnd

Network = nn.Module
Inputs = Tensor

_VALUES_PER_PASS = 1 << 18  # Keeps activations near the cache.


class Lessons(Protocol):
    """What the training loop needs. `validate` gives an accuracy, or NaN if it has no frames."""

    @property
    def batches(self) -> Callable[[int], Iterable[Batch]]: ...

    @property
    def steps_per_epoch(self) -> int: ...

    def inputs(self, frames: NDArray[np.float32]) -> Tensor: ...

    def validate(self, network: nn.Module) -> float: ...


@dataclass(frozen=True, kw_only=True)
class Feed:
    """`batches(epoch)` gives the same `steps_per_epoch` batches whenever it is called."""

    batches: Callable[[int], Iterable[Batch]]
    steps_per_epoch: int
    front_end: FrontEnd
    validation: FrameSet
    validation_rows: NDArray[np.int64]

    def after(self, epochs: int) -> Feed:
        """The same feed, from where that many epochs leave it."""
        return replace(self, batches=lambda epoch: self.batches(epochs + epoch))

    def inputs(self, frames: NDArray[np.float32]) -> Tensor:
        return network_input(self.front_end, frames)

    def validate(self, network: nn.Module) -> float:
        guesses = predict(network, self.front_end, self.validation, self.validation_rows)
        return float(np.mean(guesses == self.validation.y[self.validation_rows]))


def network_input(front_end: FrontEnd, frames: NDArray[np.float32]) -> Tensor:
    """(N, channels, ...), of about unit size: the front end's codes divided by its level."""
    return torch.from_numpy(front_end.codes(frames)).movedim(-1, 1) / front_end.level


def rotated(
    frames: NDArray[np.float32], share: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    """A share of the frames at a random carrier phase. Real signals, such as light, have none."""
    if not share or not frames[:, 1].any():
        return frames
    turns = rng.random(len(frames)) * (rng.random(len(frames)) < share)
    cos, sin = np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)
    return np.array([[cos, -sin], [sin, cos]], np.float32).transpose(2, 0, 1) @ frames


class LastLayer:
    """The weighted layer that ran last, and its input. Modules may be listed in any order."""

    layer: nn.Module
    input: Tensor

    def __init__(self, network: nn.Module) -> None:
        self.hooks = [
            module.register_forward_pre_hook(self._note)
            for module in network.modules()
            if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d)
        ]

    def close(self) -> None:
        for hook in self.hooks:
            hook.remove()

    def _note(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.layer, self.input = layer, inputs[0]


def logits(network: nn.Module, x: Tensor | NDArray[np.float32]) -> NDArray[np.float32]:
    device = next(network.parameters()).device
    step = max(1, _VALUES_PER_PASS // x[0].reshape(-1).shape[0])
    network.eval()
    with torch.no_grad():
        parts = [network(part.to(device)) for part in torch.as_tensor(x).split(step)]
    return torch.cat(parts).cpu().numpy()


def predict(
    network: nn.Module, front_end: FrontEnd, frames: FrameSet, rows: NDArray[np.int64]
) -> NDArray[np.int64]:
    inputs = (network_input(front_end, x) for _, x in frames.chunks(rows))
    return np.concatenate([logits(network, x).argmax(axis=1) for x in inputs])
