"""Quantization-aware training and pruning, on the one training loop."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from torch import nn

from modrec.intnet.costs import front_end_costs, totals
from modrec.quantize.convert import fold_norms, make_exact
from modrec.quantize.layers import Requantized, Weighted
from modrec.quantize.pruning import Pruner
from modrec.quantize.settings import QuantizeSettings
from modrec.training.feed import Feed
from modrec.training.loop import Objective, cross_entropy, fit
from modrec.training.settings import TrainSettings

_FINE_RATE, _COARSE_RATE = 0.02, 0.06
_SETTLING_PART = 8
_SETTLING_SLOWDOWN = 30


def train_quantized(
    twin: nn.Module,
    feed: Feed,
    settings: QuantizeSettings,
    training: TrainSettings,
    *,
    seed: int,
    checkpoint: Path,
    objective: Objective = cross_entropy,
    samples_per_clock: float = 1,
) -> list[dict[str, float]]:
    """Train and prune a quantized twin in place, and leave it exact and ready for export."""
    layers = [module for module in twin.modules() if isinstance(module, Weighted)]
    learning = [layer for layer in layers if not layer.fixed]
    history: list[dict[str, float]] = []

    def phase(name: str, epochs: int, rate: float, prune: Pruner | None) -> None:
        def after_step(step: int) -> None:
            for layer in learning:
                layer.constrain()
            if prune:
                prune(step)

        done = len(history)
        history.extend(
            fit(
                twin,
                feed.after(done),
                training.model_copy(update={"epochs": epochs, "weight_decay": 0.0}),
                seed=seed + done,
                checkpoint=checkpoint.with_stem(f"{checkpoint.stem}-{name}"),
                name=name,
                objective=objective,
                groups=rate_groups(learning, rate),
                after_step=after_step,
            )
        )

    # Layers that train with a batch norm then settle for a while without it.
    normed = any(not isinstance(layer.norm, nn.Identity) for layer in layers)
    settling = max(1, settings.epochs // _SETTLING_PART) if normed else 0
    epochs = max(1, settings.epochs - settling)
    rate = settings.learning_rate or (_COARSE_RATE if normed else _FINE_RATE)
    if settings.itu_score:
        pools = sum(part.itu_score for part in twin.modules() if isinstance(part, Requantized))
        left = settings.itu_score - pools - totals(front_end_costs(feed.front_end))["itu_score"]
        settings = settings.model_copy(update={"itu_score": left})
    frames_per_clock = samples_per_clock / feed.front_end.length
    pruner = Pruner(layers, settings, epochs * feed.steps_per_epoch, frames_per_clock)
    phase("quantize", epochs, rate, pruner)
    if settling:
        fold_norms(twin)
        for layer in learning:
            layer.round_weights()
        phase("settle", settling, rate / _SETTLING_SLOWDOWN, None)
    make_exact(twin)
    return history


def rate_groups(layers: list[Weighted], rate: float) -> list[dict[str, Any]]:
    """Folding batch norm leaves layers of very different sizes, so each has a rate of its own."""
    groups: list[dict[str, Any]] = []
    for layer in layers:
        weight = layer.layer.weight
        size = float(weight.detach().square().mean().sqrt())
        groups.append({"params": [weight], "lr": rate * size})
        groups.append(
            {"params": [p for p in layer.parameters() if p is not weight], "lr": rate / 4}
        )
    return groups
