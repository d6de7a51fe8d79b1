"""Training on what the frozen layers make of frames, through the one training loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from modrec.datasets.frames import Batch, Planes
from modrec.quantize.layers import Weighted
from modrec.quantize.qat import rate_groups
from modrec.training.loop import fit
from modrec.training.settings import TrainSettings

_VALUES_PER_PASS = 1 << 18
_SETTLING_PART = 5
_SETTINGS = TrainSettings(epochs=1, rotation=0, weight_decay=0, precision="float32", device="cpu")

Loss = Callable[[Tensor, Tensor], Tensor]
"""From the network's outputs for a batch, and the batch's rows among the examples."""


@dataclass(frozen=True)
class Examples:
    """A tail's inputs, and their classes."""

    x: Tensor
    y: Tensor

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> Examples:
        return Examples(self.x[rows], self.y[rows])

    @classmethod
    def joined(cls, *parts: Examples) -> Examples:
        return cls(torch.cat([part.x for part in parts]), torch.cat([part.y for part in parts]))

    def balance(self) -> Tensor:
        """Weights that give each class a total of one."""
        return 1 / self.y.bincount()[self.y]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """`rate` is relative to the size of each layer's weights."""

    steps: int = 400
    rate: float = 0.05
    batch: int = 256
    seed: int = 0


@dataclass(frozen=True)
class _Draws:
    """Batches for the loop, with rows in the place of labels."""

    x: Tensor
    weights: Tensor
    schedule: Schedule

    @property
    def steps_per_epoch(self) -> int:
        return self.schedule.steps

    def batches(self, epoch: int) -> Iterator[Batch]:
        rng, ends = (
            np.random.default_rng(self.schedule.seed),
            self.weights.double().cumsum(0).numpy(),
        )
        while True:
            rows = np.searchsorted(ends, ends[-1] * rng.random(self.schedule.batch), "right")
            yield self.x.numpy()[rows], rows

    def inputs(self, frames: Planes) -> Tensor:
        return torch.from_numpy(frames)

    def validate(self, network: nn.Module) -> float:
        return math.nan


def practise(
    network: nn.Module, x: Tensor, loss: Loss, schedule: Schedule, weights: Tensor | None = None
) -> None:
    """Train in place. Each row of `x` is drawn as often as its weight says.

    Quantized layers keep their scales, and their pruned weights stay zero.
    """
    quantized = [module for module in network.modules() if isinstance(module, Weighted)]
    theirs = {parameter for layer in quantized for parameter in layer.parameters()}
    others = [p for p in network.parameters() if p.requires_grad and p not in theirs]
    draws = _Draws(x, torch.ones(len(x)) if weights is None else weights, schedule)

    def constrain(step: int) -> None:
        for layer in quantized:
            layer.constrain()

    fit(
        network,
        draws,
        _SETTINGS,
        seed=schedule.seed,
        checkpoint=None,
        name="learn",
        objective=lambda outputs, _, rows: loss(outputs, rows),
        groups=[
            *rate_groups(quantized, schedule.rate),
            {"params": others, "lr": schedule.rate / 4},
        ],
        after_step=constrain,
    )


def settle(
    network: nn.Module, x: Tensor, loss: Loss, schedule: Schedule, weights: Tensor | None = None
) -> None:
    """Train the biases alone, briefly.

    Weights change level up to the last step. On an input that is far from zero and varies little,
    such as a frame's average, one such change shifts a unit by more than its classes differ.
    """
    held = [module.layer.weight for module in network.modules() if isinstance(module, Weighted)]
    for weight in held:
        weight.requires_grad_(False)
    brief = replace(
        schedule, steps=max(1, schedule.steps // _SETTLING_PART), seed=schedule.seed + 1
    )
    practise(network, x, loss, brief, weights)
    for weight in held:
        weight.requires_grad_()


def towards(targets: Tensor) -> Loss:
    """Cross-entropy against labels, or against rows of class probabilities."""
    return lambda logits, rows: functional.cross_entropy(logits, targets[rows])


@torch.no_grad()
def applied(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    step = max(1, _VALUES_PER_PASS // math.prod(x.shape[1:]))
    return torch.cat([function(part) for part in x.split(step)])
