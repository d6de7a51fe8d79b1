"""A recipe's `[meta]` table. Importing it does not import torch."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from modrec.settings import Settings
from modrec.signals import SignalRecipe

Few = Annotated[int, Field(ge=1, le=100)]


class MetaSettings(Settings):
    """A task is `ways` of the classes of `signals` at one SNR, with `shots` and `queries` each."""

    method: Literal["pgml", "maml"] = "pgml"
    signals: SignalRecipe
    ways: Annotated[int, Field(ge=2, le=100)] = 5
    shots: Few = 5
    queries: Few = 5
    tasks_per_epoch: Annotated[int, Field(ge=1, le=10_000_000)] = 125
    inner_steps: Few = 3
    inner_rate: Annotated[float, Field(gt=0)] = 0.01
    head: Literal["means", "zero"] = "means"
    """Where a task's last layer starts: at its classes' means, as in Proto-MAML, or at zero."""
    first_order: bool = False
    noise: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The most noise that is added to a task, as a share of its frames' power."""
    compression: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The most by which a task's LED shrinks a sample of RMS magnitude."""
    growth: Annotated[float, Field(gt=0, le=1)] = 0.5
    """PGML: the share of training after which tasks are at their hardest."""

    @model_validator(mode="after")
    def _has_classes_enough(self) -> Self:
        if (classes := len(self.signals.resolve().classes)) < self.ways:
            raise ValueError(f"its signals have {classes} classes; lower `ways` to that")
        return self

    def difficulty(self, progress: float) -> float:
        """From 0 to 1, once that share of training is done."""
        return min(progress / self.growth, 1) if self.method == "pgml" else 1
