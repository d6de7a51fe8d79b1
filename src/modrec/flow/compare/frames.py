"""The frames that every method of a comparison gets."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from modrec.datasets.frames import FrameSet
from modrec.errors import InputError
from modrec.flow.compare.plan import Comparison
from modrec.flow.data import FileData, Part, PresetData, open_data
from modrec.flow.folder import fingerprint
from modrec.flow.recipe import Source
from modrec.frontend.classes import find_class

_SAMPLES_IN_MEMORY = 1 << 26  # 512 MB for a part.


class SharedData(FileData):
    """Fixed parts of a file or a preset, for one method's run. The split lies in `folder`."""

    files = ()  # type: ignore[assignment]

    def __init__(self, comparison: Comparison, folder: Path, recipe: Source | None = None) -> None:
        self.comparison, self.recipe = comparison, recipe or comparison
        self.source = open_data(comparison, folder)
        self._parts: dict[str, Part] = {}

    @cached_property
    def frames(self) -> FrameSet:  # type: ignore[override]
        return self.part("test").frames

    @cached_property
    def labels(self) -> list[int]:
        """The source's classes that are compared."""
        frames, only = self.source.frames, self.comparison.only
        places = {name: find_class(name, frames.classes) for name in only}
        if missing := [name for name, place in places.items() if place < 0]:
            raise InputError(
                f"--only: {frames.origin} has no class {missing[0]!r}; "
                f"choose from {', '.join(frames.classes)}"
            )
        labels = sorted(set(places.values())) or list(range(len(frames.classes)))
        if len(labels) < 2:
            raise InputError(f"{frames.origin}: a comparison needs two or more classes; add one")
        return labels

    def identity(self) -> Any:
        counts = self.recipe.data.model_dump(mode="json", exclude={"path", "lowest_snr"})
        return self.source.identity(), counts, self.labels, self.comparison.fresh

    def prepare(self) -> str:
        return fingerprint(self.identity())

    def part(self, name: str) -> Part:
        if name not in self._parts:
            self._parts[name] = self._made(name)
        return self._parts[name]

    def _made(self, name: str) -> Part:
        part, settings = self.source.part(name), self.comparison.data
        frames, rows = part.frames, part.rows[np.isin(part.frames.y[part.rows], self.labels)]
        if len(rows) < 2:
            raise InputError(f"{frames.origin}: too few frames are left for {name}; bring more")
        count = {
            "train": len(rows) if self.comparison.fresh else settings.frames_per_epoch,
            "validation": settings.validation_frames,
            "test": settings.test_frames,
        }[name]
        rows = Part(frames, rows).sample(count, self.comparison.seed).rows
        own = replace(
            frames,
            classes=tuple(frames.classes[label] for label in self.labels),
            y=np.searchsorted(self.labels, frames.y[rows]),
            snr=None if frames.snr is None else frames.snr[rows],
            fetch=_Store(frames, rows),
            captures=None,
        )
        whole = Part(own, np.arange(len(rows)))
        return Part(own, whole.trained_on(self.recipe)) if name == "train" else whole


class _Store:
    """Some rows of a set, which are read or synthesised once if memory allows."""

    def __init__(self, frames: FrameSet, rows: np.ndarray) -> None:
        self._frames, self._rows = frames, rows

    @cached_property
    def _planes(self) -> np.ndarray:
        planes, done = np.empty((len(self._rows), 2, self._frames.length), np.float32), 0
        for _, x in self._frames.chunks(self._rows):
            planes[done : done + len(x)] = x
            done += len(x)
        return planes

    def __call__(self, wanted: np.ndarray) -> np.ndarray:
        if len(self._rows) * self._frames.length > _SAMPLES_IN_MEMORY:
            return self._frames.read(self._rows[wanted])
        return self._planes[wanted]


def narrowed(comparison: Comparison) -> Comparison:
    """A preset makes only the classes of `only`, so that no frames are made to be dropped."""
    if comparison.data.path or not (comparison.signals and comparison.only):
        return comparison
    classes = comparison.signals.resolve().classes
    kept = tuple(classes[label] for label in SharedData(comparison, Path()).labels)
    signals = comparison.signals.model_copy(update={"classes": kept})
    return comparison.model_copy(update={"signals": signals, "only": ()})


def training_data(shared: SharedData) -> FileData | PresetData:
    """A network's."""
    if shared.comparison.fresh and isinstance(shared.source, PresetData):
        return PresetData(shared.recipe, shared.source.preset)
    return shared
