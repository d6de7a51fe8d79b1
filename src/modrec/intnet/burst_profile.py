"""What a model expects of a burst: stored with it, or else read from its recipe."""

from __future__ import annotations

from typing import Any

from pydantic import ValidationError

from modrec.errors import InputError
from modrec.frontend.bursts.profile import Profile
from modrec.intnet.modelfile import Metadata


def burst_profile(metadata: Metadata | None) -> Profile:
    """Other people's models are taken to expect RadioML's 8 samples a symbol."""
    if metadata is None:
        return Profile()
    return metadata.bursts or Profile(period=recipe_period(metadata.recipe or {}))


def recipe_period(recipe: dict[str, Any]) -> float | None:
    """None if it was trained on a file or on light, and so expects samples as they were taken."""
    if "signals" not in recipe or recipe.get("data", {}).get("path"):
        return None
    from modrec.signals import SignalRecipe  # It takes a third of a second.

    try:
        preset = SignalRecipe.model_validate(recipe["signals"]).resolve()
    except ValidationError:
        raise InputError(
            "the model's recipe has signals that this modrec cannot make; upgrade modrec"
        ) from None
    if preset.medium == "light" or any(step.effect == "symbol_sampler" for step in preset.channel):
        return None
    return sum(preset.waveform.samples_per_symbol) / 2
