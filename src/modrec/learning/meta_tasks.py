"""Few-shot tasks from a preset, as hard as the curriculum asks."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from modrec.datasets.frames import Batch, Planes
from modrec.datasets.synthetic import preset_frames
from modrec.learning.meta_settings import MetaSettings
from modrec.signals.constellations import CONSTELLATIONS

_POOL_FRAMES = 1000  # Of each class at each SNR.


class Tasks:
    """A task's frames are its shots and then its queries, with labels from 0 to `ways` - 1."""

    def __init__(self, settings: MetaSettings, seed: int) -> None:
        self.settings, self.seed = settings, seed
        preset = settings.signals.resolve()
        self.classes = sorted(preset.classes, key=order_of)
        self._snrs = len(preset.snrs)
        count = len(self.classes) * self._snrs * _POOL_FRAMES
        self.frames = preset_frames(preset, count, seed, part="train")
        self._labels = np.array([preset.classes.index(name) for name in self.classes])

    def draw(self, rng: np.random.Generator, difficulty: float) -> Batch:
        """At difficulty 0, the formats of lowest order alone, and undistorted."""
        meta, classes = self.settings, len(self.classes)
        allowed = meta.ways + round(difficulty * (classes - meta.ways))
        chosen = rng.choice(self._labels[:allowed], meta.ways, replace=False)
        rounds = rng.choice(_POOL_FRAMES, meta.shots + meta.queries, replace=False)
        # A preset's frames take the classes, then the SNRs, in turn.
        rows = (rounds[:, None] * self._snrs + rng.integers(self._snrs)) * classes + chosen
        compression, noise = difficulty * rng.random(2) * (meta.compression, meta.noise)
        frames = _distorted(self.frames.read(rows), float(compression), float(noise), rng)
        return frames, np.tile(np.arange(meta.ways), len(rounds))

    def epoch(self, number: int, epochs: int, rank: int) -> Iterator[Batch]:
        count = self.settings.tasks_per_epoch
        for step in range(number * count, (number + 1) * count):
            rng = np.random.default_rng([self.seed, step, rank])
            yield self.draw(rng, self.settings.difficulty(step / (epochs * count)))


def order_of(name: str) -> int:
    """The points in a format's alphabet. One with none, such as FM, counts as binary."""
    number = re.match(r"\d+", name)
    return len(CONSTELLATIONS[name]) if name in CONSTELLATIONS else int(number[0]) if number else 2


def _distorted(x: Planes, compression: float, noise: float, rng: np.random.Generator) -> Planes:
    powers = np.square(x).sum(axis=1, keepdims=True)
    mean = powers.mean(axis=2, keepdims=True)
    x = x / np.sqrt(mean + 2 * compression * powers)
    planes = 2 if x[:, 1].any() else 1
    added = rng.standard_normal((len(x), planes, x.shape[2]), np.float32)
    x[:, :planes] += added * (noise / planes) ** 0.5
    return x
