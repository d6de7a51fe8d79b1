"""A run's frames: a file split three ways, or separate streams of a preset."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.datasets.batches import epoch_batches
from modrec.datasets.frames import Batch, FrameSet, Indices
from modrec.datasets.opening import open_frames
from modrec.datasets.split import challenge_split, split_frames
from modrec.datasets.synthetic import fresh_batches, preset_frames
from modrec.errors import InputError
from modrec.files import atomic_file
from modrec.flow.recipe import Source
from modrec.progress import progress

SPLIT_FILE = "split.npz"
_SAMPLES_TO_SPOT_CHECK = 1 << 21


@dataclass(frozen=True)
class Part:
    frames: FrameSet
    rows: Indices

    def sample(self, count: int, seed: int) -> Part:
        rows = np.random.default_rng(seed).permutation(self.rows)[:count]
        return Part(self.frames, np.sort(rows))

    def trained_on(self, recipe: Source) -> Indices:
        """The rows that are not below the recipe's lowest SNR."""
        snr = self.frames.snr
        return self.rows if snr is None else self.rows[_trained_on(snr[self.rows], recipe)]


class FileData:
    files = (SPLIT_FILE,)

    def __init__(self, recipe: Source, path: Path, folder: Path) -> None:
        self.recipe, self.path, self.folder = recipe, path, folder
        frames = open_frames(path, recipe.data.read)
        # The model and the report say where frames came from, and they get passed around.
        self.frames = replace(frames, origin=frames.origin.replace(str(path), path.name))
        if len(self.frames.classes) < 2:
            raise InputError(f"{path}: it has one class, and training needs frames of two or more")

    def identity(self) -> Any:
        """Quick to work out. If it changes, the data stage reads the file to see if frames did."""
        files = sorted(self.path.rglob("*")) if self.path.is_dir() else [self.path]
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        count = min(len(self.frames), max(1, _SAMPLES_TO_SPOT_CHECK // self.frames.length))
        spots = np.linspace(0, len(self.frames) - 1, count, dtype=np.int64)
        settings = self.recipe.data.model_dump(mode="json", include={"split", "validation", "test"})
        return stamps, self._digest(spots), settings, self.recipe.seed

    def prepare(self) -> str:
        """Split the frames, and return a digest of them all."""
        data, seed = self.recipe.data, self.recipe.seed
        digest = self._digest(np.arange(len(self.frames)))
        if data.split == "challenge":
            split = challenge_split(self.frames, validation=data.validation, seed=seed)
        else:
            split = split_frames(self.frames, validation=data.validation, test=data.test, seed=seed)
        if min(len(split.train), len(split.validation), len(split.test)) < 2:
            raise InputError(
                f"{self.path}: {len(self.frames)} frames are too few to split for training, "
                "validation and test; bring more"
            )
        with atomic_file(self.folder / SPLIT_FILE) as scratch:
            np.savez(scratch, train=split.train, validation=split.validation, test=split.test)
        return digest

    def part(self, name: str) -> Part:
        with np.load(self.folder / SPLIT_FILE) as split:
            part = Part(self.frames, split[name])
        return Part(self.frames, part.trained_on(self.recipe)) if name == "train" else part

    def batches(self, share: tuple[int, int], size: int, seed: int, epoch: int) -> Iterable[Batch]:
        train = self.part("train")
        return epoch_batches(train.frames, train.rows[share[0] :: share[1]], size, seed, epoch)

    def _digest(self, rows: Indices) -> str:
        digest = hashlib.sha256(repr(self.frames.classes).encode())
        for labels in (self.frames.y, self.frames.snr):
            digest.update(b"" if labels is None else labels.tobytes())
        with progress("reading frames", len(rows)) as advance:
            for _, x in self.frames.chunks(rows):
                digest.update(x.tobytes())
                advance(len(x))
        return digest.hexdigest()


class PresetData:
    files = ()

    def __init__(self, recipe: Source, preset: Any) -> None:
        self.recipe, self.preset = recipe, preset
        self.counts = {
            "train": recipe.data.frames_per_epoch,
            "validation": recipe.data.validation_frames,
            "test": recipe.data.test_frames,
        }

    @cached_property
    def frames(self) -> FrameSet:
        return self.part("test").frames

    def identity(self) -> Any:
        return self.preset.model_dump(mode="json"), self.counts, self.recipe.seed

    def prepare(self) -> str:
        return hashlib.sha256(self.preset.model_dump_json().encode()).hexdigest()

    def part(self, name: Any) -> Part:
        frames = preset_frames(self.preset, self.counts[name], self.recipe.seed, part=name)
        return Part(frames, np.arange(len(frames)))

    def batches(self, share: tuple[int, int], size: int, seed: int, epoch: int) -> Iterable[Batch]:
        rank, processes = share
        count = self.counts["train"] // processes
        snrs = np.array(self.preset.snrs)
        kept = snrs[_trained_on(snrs, self.recipe)].tolist()
        return fresh_batches(self.preset, count, size, seed, epoch * processes + rank, snrs=kept)


def _trained_on(snrs: NDArray[np.floating], recipe: Source) -> NDArray[np.bool_]:
    lowest = recipe.data.lowest_snr
    chosen = snrs >= (-np.inf if lowest is None else lowest)
    if not chosen.any():
        raise InputError(f"data.lowest_snr: no frame has an SNR of {lowest:g} or more; lower it")
    return chosen


def open_data(recipe: Source, folder: Path) -> FileData | PresetData:
    if recipe.data.path is not None:
        return FileData(recipe, recipe.data.path, folder)
    if recipe.signals is None:
        raise TypeError("a validated recipe has a path or signals")
    return PresetData(recipe, recipe.signals.resolve())
