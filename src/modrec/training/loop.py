"""The one training loop, for float and quantized networks alike."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from modrec.errors import InputError, ModrecError
from modrec.progress import log, progress
from modrec.training import cluster
from modrec.training.checkpoint import load_tensors, save_tensors
from modrec.training.feed import Lessons, rotated
from modrec.training.layout import ChannelsLast
from modrec.training.optimizer import Groups, Optimizer, decay_groups
from modrec.training.settings import TrainSettings

_SECONDS_BETWEEN_CHECKPOINTS = 10
_WARM_UP = 0.05

Objective = Callable[[Tensor, Tensor, Tensor], Tensor]
"""The loss, from a batch's logits, inputs and labels."""


def cross_entropy(logits: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits, y)


@dataclass
class _Position:
    step: int = 0
    summed_loss: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def fit(
    network: nn.Module,
    feed: Lessons,
    settings: TrainSettings,
    *,
    seed: int,
    checkpoint: Path | None,
    name: str = "train",
    objective: Objective = cross_entropy,
    groups: Groups | None = None,
    after_step: Callable[[int], None] = lambda step: None,
) -> list[dict[str, float]]:
    """Train in place on a cosine schedule, and return each epoch's loss and accuracy.

    It goes on from `checkpoint` if there is one, to the weights it would have reached unbroken.
    `groups` are the optimizer's parameter groups, and `after_step` hears how many steps are done.
    """
    device = _device(settings.device)
    half = settings.precision == "auto" and _has_bfloat16(device)
    network.to(device)
    optimizer = Optimizer(groups or decay_groups(network), settings)
    total = settings.epochs * feed.steps_per_epoch
    at, first = _Position(), cluster.rank() == 0
    stored = first and checkpoint and checkpoint.exists() and load_tensors(checkpoint)
    if state := cluster.from_first(stored):
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        at = _Position(**state["position"])
        log.info("%s: resuming at step %d of %d", name, at.step, total)

    def save() -> float:
        if first and checkpoint:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            save_tensors(state | {"position": vars(at)}, checkpoint)
        return time.monotonic()

    saved, shared = time.monotonic(), cluster.averaging_gradients(network)
    with progress(name, total) as advance, torch.random.fork_rng(devices=[]):
        advance(at.step)
        for epoch in range(len(at.history), settings.epochs):
            network.train()
            done = at.step - epoch * feed.steps_per_epoch
            for frames, labels in islice(feed.batches(epoch), done, feed.steps_per_epoch):
                rng = np.random.default_rng([seed, at.step, cluster.rank()])
                torch.default_generator.manual_seed(int(rng.integers(1 << 62)))  # For dropout.
                x = feed.inputs(rotated(frames, settings.rotation, rng))
                x, y = x.to(device), torch.from_numpy(labels).to(device)
                with torch.autocast(device.type, torch.bfloat16, enabled=half), ChannelsLast():
                    loss = objective(shared(x), x, y)
                at.summed_loss += _finite(loss)
                optimizer.descend(loss, _schedule((at.step + 0.5) / total))
                at.step += 1
                after_step(at.step)
                advance(1)
                if time.monotonic() - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                    saved = save()
            mean_loss, accuracy = at.summed_loss / feed.steps_per_epoch, feed.validate(network)
            at.history.append({"loss": mean_loss, "validation_accuracy": accuracy})
            at.summed_loss = 0.0
            saved = save()
            validated = "" if math.isnan(accuracy) else f", validation accuracy {accuracy:.1%}"
            log.info(
                "%s: epoch %d of %d, loss %.3f%s",
                *(name, epoch + 1, settings.epochs, mean_loss, validated),
            )
    # Batch norm's statistics are each process's own until here.
    network.load_state_dict(cluster.from_first(network.cpu().eval().state_dict()))
    return at.history


def _finite(loss: Tensor) -> float:
    if not math.isfinite(value := loss.item()):
        raise ModrecError("training diverged (the loss is not finite); lower the learning_rate")
    return value


def _schedule(fraction: float) -> float:
    return min(fraction / _WARM_UP, 1.0) * (1 + math.cos(math.pi * fraction)) / 2


def _device(name: str) -> torch.device:
    if name == "auto":
        return cluster.own_gpu() if torch.cuda.is_available() else torch.device("cpu")
    device, present = torch.device(name), torch.accelerator.current_accelerator(True)
    if device.type != "cpu" and (
        present is None
        or present.type != device.type
        or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise InputError(f'train.device: torch finds no {name} here; use "auto" or "cpu"')
    return device


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
