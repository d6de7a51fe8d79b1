"""The options of `modrec learn`. Importing them does not import torch."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from modrec.settings import Settings

Method = Literal[
    "auto", "mixture", "replay", "icarl", "bic", "lucir", "finetune", "joint", "refit", "adapt"
]


class LearnSettings(Settings):
    method: Method = "auto"
    label: Annotated[str, Field(pattern=r"\S")] | None = None
    answers: Path | None = None
    old: Path | None = None
    test: Path | None = None
    memory: Annotated[int, Field(ge=0)] | None = None
    embed_memory: bool = False
    layers: Annotated[int, Field(ge=1)] | None = None
    steps: Annotated[int, Field(ge=1, le=1_000_000)] = 800
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.03
    seed: Annotated[int, Field(ge=0, lt=1 << 32)] = 0
