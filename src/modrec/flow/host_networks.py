"""Training and export for the networks that stay in floats."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from modrec.classical.boxes import boxes_from
from modrec.datasets.frames import Planes
from modrec.errors import InputError
from modrec.flow.data import FileData, PresetData
from modrec.flow.networks import Networks
from modrec.flow.recipe import Recipe
from modrec.frontend.gain import FrontEnd
from modrec.models.detector import Decided
from modrec.models.float_export import export_float
from modrec.report.detection import detection_scores
from modrec.report.evaluation import score
from modrec.signals.scenes import Scenes, make_scenes
from modrec.training import cluster
from modrec.training.feed import Feed, Network, logits, network_input, predict
from modrec.training.loop import Objective

_FRAMES_TO_CHECK = 3
_SAMPLES_PER_DRAW = 1 << 20
_STREAMS = ("train", "validation", "test", "settling")


def networks_for(recipe: Recipe, data: FileData | PresetData, folder: Path) -> Networks:
    if recipe.model.detector:
        return DetectorNetworks(recipe, data, folder)
    return (HostNetworks if recipe.model.host_only else Networks)(recipe, data, folder)


class HostNetworks(Networks):
    def export(self, path: Path) -> None:
        export_float(self.float_network(), self._sample(_FRAMES_TO_CHECK), self.metadata(), path)


@dataclass(frozen=True, kw_only=True)
class _SceneFeed(Feed):
    scenes: Scenes

    def validate(self, network: Network) -> float:
        return _detected(network, self.front_end, self.scenes)["map"]


class DetectorNetworks(HostNetworks):
    """Trains on scenes of the preset's signals, with boxes for labels."""

    def __init__(self, recipe: Recipe, data: FileData | PresetData, folder: Path) -> None:
        super().__init__(recipe, data, folder)
        if recipe.data.path or not (recipe.signals and recipe.model.detector):
            raise InputError(
                "model.detector: it trains on scenes made from a preset, and a data file has no "
                "boxes; give signals.preset in place of the file"
            )
        if recipe.distill or recipe.meta or recipe.train.optimizer == "ridge":
            raise InputError("model.detector: it has its own loss; remove distill, meta and ridge")
        self.make_scenes = partial(
            make_scenes, recipe.signals.resolve(), most_signals=recipe.model.detector.most_signals
        )

    @contextmanager
    def _objective(self, teacher: Network | None, student: Any) -> Iterator[Objective]:
        yield student.loss

    def _tested(self, network: Network) -> dict[str, Any]:
        """As a classifier of the preset's frames, and under `boxes` as a detector."""
        test = self.data.part("test")
        guesses = predict(Decided(network, "logits"), self.front_end, test.frames, test.rows)
        boxes = _detected(network, self.front_end, self._scenes("test", len(test.rows)))
        boxes["by_class"] = {test.frames.classes[i]: ap for i, ap in boxes["by_class"].items()}
        return score(test.frames, test.rows, guesses) | {"boxes": boxes}

    def _settling_frames(self) -> tuple[Planes, None]:
        return self._scenes("settling", self._scenes_per_draw()).x, None

    def _feed(self) -> Feed:
        plain = super()._feed()
        size = len(self.data.part("train").rows) // cluster.size() // plain.steps_per_epoch
        steps = max(1, self._scenes_per_draw() // size)

        def batches(epoch: int) -> Iterator[Any]:
            for first in range(0, plain.steps_per_epoch, steps):
                drawn = self._scenes("train", steps * size, epoch, first, cluster.rank())
                yield from zip(np.split(drawn.x, steps), np.split(drawn.boxes, steps), strict=True)

        scenes = self._scenes("validation", len(plain.validation_rows))
        return _SceneFeed(**vars(replace(plain, batches=batches)), scenes=scenes)

    def _scenes(self, stream: str, count: int, *place: int) -> Scenes:
        rng = np.random.default_rng([self.recipe.seed, _STREAMS.index(stream), *place])
        return self.make_scenes(rng, count)

    def _scenes_per_draw(self) -> int:
        return max(16, _SAMPLES_PER_DRAW // self.data.frames.length)


def _detected(network: Network, front_end: FrontEnd, scenes: Scenes) -> dict[str, Any]:
    decided, step = Decided(network, "boxes"), max(1, _SAMPLES_PER_DRAW // front_end.length)
    found = [
        boxes_from(cells, least_confidence=0.01)
        for start in range(0, len(scenes.x), step)
        for cells in logits(decided, network_input(front_end, scenes.x[start : start + step]))
    ]
    return detection_scores(found, scenes)
