"""MAML, and PGML's curriculum for it: weights from which a few steps learn any few formats."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from modrec.datasets.frames import Batch
from modrec.errors import InputError, ModrecError
from modrec.frontend.gain import FrontEnd
from modrec.learning.meta_settings import MetaSettings
from modrec.learning.meta_tasks import Tasks
from modrec.training import cluster
from modrec.training.feed import Feed, LastLayer, network_input
from modrec.training.loop import fit
from modrec.training.settings import TrainSettings

MAX_SHOTS = 4096  # Of all classes together. They are one batch.
_LONGEST_GRADIENT = 2.0
_CALIBRATION_TASKS = 10
_VALIDATION_TASKS = 20

Weights = dict[str, Tensor]


class Learner(nn.Module):
    """Takes a task's frames, learns from its shots, and gives the logits of its queries.

    The last layer starts afresh in each task, so it suits any number of classes in any order. Batch
    norm keeps the statistics that it has, so that no query is classified with another's help.
    """

    steps_done: Tensor

    def __init__(self, network: nn.Module, meta: MetaSettings, sample: Tensor, steps: int) -> None:
        super().__init__()
        self.network, self.meta, self._steps = network.eval(), meta, steps
        self.register_buffer("steps_done", torch.tensor(0))
        with closing(LastLayer(network)) as last:
            network(sample[:2])
        if not isinstance(last.layer, nn.Linear) or last.layer.bias is None:
            raise InputError("meta: it needs a network that ends in a linear layer with a bias")
        self.head = last.layer
        self._head_name = next(n for n, part in network.named_modules() if part is last.layer)

    def train(self, mode: bool = True) -> Learner:
        self.training = mode
        return self

    def forward(self, x: Tensor) -> Tensor:
        meta = self.meta
        shots, queries = x.split([meta.ways * meta.shots, meta.ways * meta.queries])
        difficulty = meta.difficulty(int(self.steps_done) / self._steps) if self.training else 1
        steps = max(1, math.ceil(difficulty * meta.inner_steps))
        labels = torch.arange(meta.ways, device=x.device).repeat(meta.shots)
        return self.logits(self.adapted(shots, labels, meta.ways, steps), queries)

    def logits(self, weights: Weights, x: Tensor) -> Tensor:
        return functional_call(self.network, weights, (x,))

    @torch.enable_grad()
    def adapted(self, x: Tensor, y: Tensor, classes: int, steps: int | None = None) -> Weights:
        """The inner loop. While training, gradients flow back through it."""
        weights: Weights = {
            name: p for name, p in self.network.named_parameters() if p.requires_grad
        }
        head = self._first_head(x, y, classes)
        weights[f"{self._head_name}.weight"], weights[f"{self._head_name}.bias"] = head
        # Copies, or a step's gradient would also run back through how the head was made.
        weights = {name: weight.clone() for name, weight in weights.items()}
        second_order = self.training and not self.meta.first_order
        for _ in range(steps or self.meta.inner_steps):
            loss = nn.functional.cross_entropy(self.logits(weights, x), y)
            gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=second_order)
            # One overshoot would make the next step longer still.
            size = torch.nn.utils.get_total_norm([gradient.detach() for gradient in gradients])
            rate = self.meta.inner_rate * min(1, _LONGEST_GRADIENT / max(float(size), 1e-9))
            weights = {
                name: torch.add(weight, gradient, alpha=-rate)
                for (name, weight), gradient in zip(weights.items(), gradients, strict=True)
            }
        return weights

    def _first_head(self, x: Tensor, y: Tensor, classes: int) -> tuple[Tensor, Tensor]:
        """All zero, or the one that chooses the class whose shots' mean is nearest."""
        means = x.new_zeros(classes, self.head.in_features, requires_grad=True)
        if self.meta.head == "means":
            with closing(LastLayer(self.network)) as last:
                self.network(x)
            members = nn.functional.one_hot(y, classes).T.to(x.dtype)
            means = means + nn.functional.normalize(members, p=1) @ last.input
        # What all classes share changes no answer, and would use up the weights' range.
        apart = means - means.mean(0)
        return apart, -(apart * (means + means.mean(0))).sum(1) / 2


@dataclass(frozen=True, kw_only=True)
class _TaskFeed(Feed):
    tasks: Tasks

    def validate(self, network: nn.Module) -> float:
        """The queries' accuracy, on the same tasks at full difficulty each time."""
        rng, right = np.random.default_rng(self.tasks.seed), []
        device = next(network.eval().parameters()).device
        for frames, labels in (self.tasks.draw(rng, 1) for _ in range(_VALIDATION_TASKS)):
            guesses = network(self.inputs(frames).to(device)).argmax(1).cpu().numpy()
            right.append(guesses == labels[-len(guesses) :])
        return float(np.mean(right))


def meta_train(
    network: nn.Module,
    front_end: FrontEnd,
    meta: MetaSettings,
    training: TrainSettings,
    *,
    seed: int,
    checkpoint: Path | None = None,
) -> tuple[Learner, list[dict[str, float]]]:
    """Train in place, a task to a step. Returns what adapts it, and each epoch's figures."""
    tasks, rng = Tasks(meta, seed), np.random.default_rng([seed, 0])
    if tasks.frames.length != front_end.length:
        raise InputError(
            f"meta.signals: its frames have {tasks.frames.length} samples; "
            f"set meta.signals.length to the data's {front_end.length}"
        )
    frames = np.concatenate([tasks.draw(rng, 1)[0] for _ in range(_CALIBRATION_TASKS)])
    sample = network_input(front_end, frames)
    torch.optim.swa_utils.update_bn([sample], network)
    learner = Learner(network, meta, sample, training.epochs * meta.tasks_per_epoch)
    feed = _TaskFeed(
        batches=partial(tasks.epoch, epochs=training.epochs, rank=cluster.rank()),
        steps_per_epoch=meta.tasks_per_epoch,
        front_end=front_end,
        validation=tasks.frames,
        validation_rows=np.empty(0, np.int64),
        tasks=tasks,
    )

    def count(steps: int) -> None:
        learner.steps_done.fill_(steps)

    learner.head.requires_grad_(False)  # No task uses it.
    history = fit(
        learner,
        feed,
        training.model_copy(update={"precision": "float32"}),
        seed=seed,
        checkpoint=checkpoint,
        name=meta.method,
        objective=lambda logits, x, y: nn.functional.cross_entropy(logits, y[-len(logits) :]),
        after_step=count,
    )
    learner.head.requires_grad_(True)
    return learner, history


def meta_fit(
    network: nn.Module,
    feed: Feed,
    training: TrainSettings,
    *,
    meta: MetaSettings,
    seed: int,
    checkpoint: Path | None = None,
) -> list[dict[str, float]]:
    """Meta-train, then adapt in place to the few frames of the feed's first epoch."""
    frames, labels = _shots(feed.batches(0))
    learner, history = meta_train(
        network, feed.front_end, meta, training, seed=seed, checkpoint=checkpoint
    )
    x, y = feed.inputs(frames), torch.from_numpy(labels)
    weights = learner.adapted(x, y, learner.head.out_features)
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise ModrecError("adapting diverged (the weights are not finite); lower meta.inner_rate")
    network.load_state_dict(weights, strict=False)
    return history


def _shots(batches: Iterable[Batch]) -> Batch:
    kept: list[Batch] = []
    for batch in batches:
        kept.append(batch)
        if sum(len(labels) for _, labels in kept) > MAX_SHOTS:
            raise InputError(
                f"meta: it adapts to at most {MAX_SHOTS:,} frames; lower data.frames_per_epoch, or "
                "with this many frames leave out [meta]"
            )
    return np.concatenate([x for x, _ in kept]), np.concatenate([y for _, y in kept])
