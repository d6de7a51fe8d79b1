"""What there is of a model's old classes: its preset, its memory, and a file of the user's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from modrec.datasets.frames import FrameSet, Planes
from modrec.datasets.split import split_frames
from modrec.datasets.synthetic import preset_frames
from modrec.errors import InputError
from modrec.flow.data import Part
from modrec.frontend.classes import ABSENT, find_class
from modrec.intnet.modelfile import ModelFile
from modrec.learning.memory import KEY, Frames, Memory, file_name, load_memory
from modrec.learning.practice import Examples
from modrec.learning.remembering import drawn, streamed, viewed
from modrec.learning.trainable import Trainable
from modrec.signals import Preset, SignalRecipe

HELD_OUT = 0.2
_MOST_SAMPLES = 1 << 26
_TEST_FRAMES = 200  # Of each of a preset's classes.


class Past:
    """Labels are places among the model's classes. `notes` say what is missing."""

    def __init__(self, model: ModelFile, given: FrameSet | None, seed: int) -> None:
        self.model, self.seed = model, seed
        self.notes: list[str] = []
        memory = load_memory(model)
        if memory is None:
            name = file_name(getattr(model.metadata, KEY))
            self.notes.append(f"The model's memory, {name}, is not beside it.")
        self.memory = memory or Memory()
        self.preset, self.snrs = _preset(model)
        self.given = divided(relabelled(given, model.classes), seed) if given is not None else None

    def missing(self, model: Trainable) -> list[int]:
        """The classes of which it has no examples."""
        found = {
            *self.memory.exemplars,
            *(self.memory.mixtures.classes if self.fits(model) else ()),
        }
        for part in self.training(1):
            found |= set(part.frames.y[part.rows].tolist())
        return sorted(set(range(len(self.model.classes))) - found)

    def fits(self, model: Trainable) -> bool:
        """Whether the memory's mixtures are of this tail's inputs."""
        widths = {each.centres.shape[1] for each in self.memory.mixtures.classes.values()}
        cut = model.tail.cut
        return not widths or (self.memory.cut, widths) == (tuple(cut.inputs), {sum(cut.sizes)})

    def examples(self, model: Trainable, rows: int, rng: np.random.Generator) -> Examples:
        """About `rows` of each class from each source."""
        parts = [viewed(model, self.memory.exemplars, rows, rng)]
        if self.fits(model):
            parts += drawn(model, self.memory.mixtures, rows, rng)
        if self.preset:
            part = self._synthesised(self.preset.changed(snrs=self.snrs), "train", rows)
            parts.append(streamed(model, part.frames, part.rows))
        if self.given:
            parts.append(viewed(model, by_class(self.given[0], rows, rng), rows, rng))
        return Examples.joined(*parts)

    def training(self, rows: int) -> list[Part]:
        """Frames that may be trained on: `rows` of each of the preset's classes, and the rest."""
        parts = [self._synthesised(self.preset, "train", rows)] if self.preset else []
        given = [self.given[0]] if self.given else []
        return parts + given + self._remembered(self.memory.exemplars)

    def tests(self) -> list[Part]:
        parts = [self._synthesised(self.preset, "test", _TEST_FRAMES)] if self.preset else []
        given = [self.given[1]] if self.given else []
        return parts + given + self._remembered(self.memory.held_out)

    def _synthesised(self, preset: Preset, part: Literal["train", "test"], each: int) -> Part:
        frames = preset_frames(preset, each * len(preset.classes), self.seed, part=part)
        return Part(relabelled(frames, self.model.classes), np.arange(len(frames)))

    def _remembered(self, frames: Frames) -> list[Part]:
        return [as_part(frames, self.model.classes)] if frames else []


def relabelled(frames: FrameSet, classes: Sequence[str]) -> FrameSet:
    """The same frames, with labels that are places in `classes`."""
    places = [find_class(name, classes) for name in frames.classes]
    if strangers := [frames.classes[n] for n in np.unique(frames.y) if places[n] == ABSENT]:
        raise InputError(
            f"{frames.origin}: the model has no class {strangers[0]!r}; leave those frames out"
        )
    return replace(frames, classes=tuple(classes), y=np.array(places)[frames.y])


def divided(frames: FrameSet, seed: int) -> tuple[Part, Part]:
    """To train on, and held out. They share no samples."""
    split = split_frames(frames, validation=0, test=HELD_OUT, seed=seed)
    return Part(frames, split.train), Part(frames, split.test)


def by_class(part: Part, most: int, rng: np.random.Generator) -> dict[int, Planes]:
    """Up to `most` random frames of each class, and fewer if they would not fit in 512 MiB."""
    labels = part.frames.y[part.rows]
    most = min(most, max(1, _MOST_SAMPLES // part.frames.length // len(np.unique(labels))))
    return {
        label: part.frames.read(rng.permutation(part.rows[labels == label])[:most])
        for label in np.unique(labels).tolist()
    }


def as_part(frames: Mapping[int, NDArray[Any]], classes: Sequence[str]) -> Part:
    y = np.repeat(list(frames), [len(x) for x in frames.values()])
    whole = FrameSet.from_arrays(np.concatenate(list(frames.values())), y, classes, origin="memory")
    return Part(whole, np.arange(len(y)))


def _preset(model: ModelFile) -> tuple[Preset | None, list[float]]:
    """The preset that the model was trained on, and its SNRs that were."""
    recipe = (model.metadata and model.metadata.recipe) or {}
    data = recipe.get("data", {})
    if "signals" not in recipe or data.get("path"):
        return None, []
    try:
        preset = SignalRecipe.model_validate(recipe["signals"]).resolve()
    except ValidationError:
        raise InputError(
            f"{model.path}: its recipe has signals that this modrec cannot make; upgrade modrec"
        ) from None
    # A later release's preset of that name may have other classes, or none of them.
    shared = [name for name in preset.classes if find_class(name, model.classes) != ABSENT]
    if not shared:
        return None, []
    snrs = [snr for snr in preset.snrs if snr >= data.get("lowest_snr", -np.inf)]
    return preset.changed(classes=shared), snrs
