"""The stages that need torch: train, quantize and export."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from modrec.datasets.frames import Planes
from modrec.emulator.statistics import add_statistics
from modrec.features.coding import CodedFrontEnd
from modrec.flow.data import FileData, PresetData
from modrec.flow.folder import FLOAT_FILE, QUANTIZED_FILE
from modrec.flow.recipe import Recipe
from modrec.frontend.gain import FrontEnd
from modrec.intnet.modelfile import Metadata
from modrec.learning import memory
from modrec.learning.meta import meta_fit
from modrec.models.factory import make_network
from modrec.models.settings import ModelSettings
from modrec.progress import log
from modrec.quantize.convert import fold_norms, quantized_twin
from modrec.quantize.export import export
from modrec.quantize.qat import train_quantized
from modrec.quantize.rehearsal import rehearse
from modrec.report.evaluation import score
from modrec.training import cluster
from modrec.training.checkpoint import load_tensors, save_tensors
from modrec.training.distillation import Distillation
from modrec.training.feed import Feed, Inputs, Network, logits, network_input, predict
from modrec.training.loop import Objective, cross_entropy, fit
from modrec.training.ridge import fit_readout

_CALIBRATION_SAMPLES = 1 << 19
_SETTLING_SAMPLES, _SETTLING_FRAMES = 1 << 21, 2048


class Networks:
    """A run's float and quantized torch networks."""

    def __init__(self, recipe: Recipe, data: FileData | PresetData, folder: Path) -> None:
        self.recipe, self.data, self.folder = recipe, data, folder

    @cached_property
    def front_end(self) -> FrontEnd:
        settings, length = self.recipe.frontend, self.data.frames.length
        if settings.host is None:
            return settings.for_length(length)
        return CodedFrontEnd.fitted(settings.on_host(), *self._settling_frames(), settings.bits)

    def train(self, checkpoint: Path) -> dict[str, Any]:
        self._call_helpers("train", checkpoint)
        network, recipe = self._untrained(self.recipe.model), self.recipe
        if not recipe.model.host_only:
            # Find out now, and not after training, if it cannot be quantized.
            twin = self._twin(network, frames=2)
            if recipe.model.module:
                rehearse(network, twin, self._sample(2))
        feed, teacher = self._feed(), None
        if recipe.distill and recipe.distill.teacher:
            teacher = self._untrained(recipe.distill.teacher)
            epochs = recipe.distill.teacher_epochs or recipe.train.epochs
            fit(
                teacher,
                feed,
                recipe.train.model_copy(update={"epochs": epochs}),
                seed=recipe.seed,
                checkpoint=checkpoint.with_stem(f"{checkpoint.stem}-teacher"),
                name="teacher",
            )
        with self._objective(teacher, network) as objective:
            descend = partial(fit, seed=recipe.seed, checkpoint=checkpoint, objective=objective)
            method = fit_readout if recipe.train.optimizer == "ridge" else descend
            if recipe.meta:
                method = partial(
                    meta_fit, meta=recipe.meta, seed=recipe.seed, checkpoint=checkpoint
                )
            history = method(network, feed, recipe.train)
        if cluster.rank():
            return {}
        networks = {"network": network} | ({"teacher": teacher} if teacher else {})
        save_tensors(
            {role: net.state_dict() for role, net in networks.items()}, self.folder / FLOAT_FILE
        )
        return {
            "parameters": sum(parameter.numel() for parameter in network.parameters()),
            "history": history,
            "test": self._tested(network),
            "teacher_test": teacher and self._tested(teacher),
        }

    def quantize(self, checkpoint: Path) -> dict[str, Any]:
        self._call_helpers("quantize", checkpoint)
        network, recipe = self.float_network(), self.recipe
        twin, teacher = self._twin(network), network if recipe.distill else None
        if recipe.teacher:
            teacher = self._loaded(self._untrained(recipe.teacher), FLOAT_FILE, "teacher")
        with self._objective(teacher, twin) as objective:
            history = train_quantized(
                twin,
                self._feed().after(recipe.train.epochs),
                recipe.quantize,
                recipe.train,
                seed=recipe.seed + (1 << 32),  # Not the float network's rotations over again.
                checkpoint=checkpoint,
                objective=objective,
                samples_per_clock=float(recipe.build.samples_per_clock or 1),
            )
        if not cluster.rank():
            save_tensors({"network": twin.state_dict()}, self.folder / QUANTIZED_FILE)
        return {"history": history}

    def help_first_process(self) -> None:
        """Join whichever stages the first of `torchrun`'s processes finds that it must run."""
        log.setLevel(logging.WARNING)
        while work := cluster.from_first(None):
            stage, checkpoint = work
            getattr(self, stage)(checkpoint)

    def dismiss_helpers(self) -> None:
        cluster.from_first(None)

    def export(self, path: Path) -> None:
        train, metadata = self.data.part("train"), self.metadata()
        if isinstance(self.data, FileData):  # A preset's frames can be made again.
            held_out = self.data.part("validation").rows
            kept = memory.Packed(memory.Memory.sampled(train.frames, train.rows, held_out))
            kept.write_beside(path)
            metadata = metadata.model_copy(update={memory.KEY: kept.entry})
        export(self.quantized_network(), self.front_end.shape, metadata, path)
        add_statistics(path, train.frames, train.rows)

    def metadata(self) -> Metadata:
        return Metadata(
            classes=self.data.frames.classes,
            front_end=self.front_end,
            recipe=self.recipe.shareable(),
            trained_on=self.data.frames.origin,
        )

    def float_network(self) -> Network:
        return self._loaded(self._untrained(self.recipe.model), FLOAT_FILE)

    def quantized_logits(self) -> Callable[[Planes], Planes]:
        return partial(logits, self.quantized_network())

    def quantized_network(self) -> Network:
        twin = self._twin(self._untrained(self.recipe.model), frames=2)
        fold_norms(twin)
        return self._loaded(twin, QUANTIZED_FILE)

    def _call_helpers(self, stage: str, checkpoint: Path) -> None:
        if not cluster.rank():
            cluster.from_first((stage, checkpoint))

    @contextmanager
    def _objective(self, teacher: Network | None, student: Network) -> Iterator[Objective]:
        if teacher is None or self.recipe.distill is None:
            yield cross_entropy
        else:
            with closing(Distillation(teacher, student, self.recipe.distill)) as objective:
                yield objective

    def _tested(self, network: Network) -> dict[str, Any]:
        test = self.data.part("test")
        return score(
            test.frames, test.rows, predict(network, self.front_end, test.frames, test.rows)
        )

    def _loaded(self, network: Network, name: str, role: str = "network") -> Network:
        network.load_state_dict(load_tensors(self.folder / name)[role])
        return network.eval()

    def _untrained(self, model: ModelSettings) -> Network:
        *height, length, channels = self.front_end.shape
        return make_network(
            model,
            classes=len(self.data.frames.classes),
            channels=channels,
            height=height[0] if height else None,
            length=length,
            seed=self.recipe.seed,
        )

    def _settling_frames(self) -> tuple[Planes, Planes | None]:
        """The frames, and their SNRs, that a host front end is fitted to."""
        count = max(64, min(_SETTLING_SAMPLES // self.data.frames.length, _SETTLING_FRAMES))
        sample = self.data.part("train").sample(count, self.recipe.seed)
        snr = sample.frames.snr
        return sample.frames.read(sample.rows), None if snr is None else snr[sample.rows]

    def _twin(self, network: Network, frames: int | None = None) -> Network:
        largest = max(self.front_end.length, math.prod(self.front_end.shape[:-1]))
        count = frames or max(64, _CALIBRATION_SAMPLES // largest)
        return quantized_twin(network, self.recipe.quantize, self.front_end, self._sample(count))

    def _sample(self, count: int) -> Inputs:
        sample = self.data.part("train").sample(count, self.recipe.seed)
        return network_input(self.front_end, sample.frames.read(sample.rows))

    def _feed(self) -> Feed:
        count, validation = len(self.data.part("train").rows), self.data.part("validation")
        # Each of torchrun's processes takes its share of the frames, and of every batch.
        count, share = count // cluster.size(), (cluster.rank(), cluster.size())
        size = min(max(self.recipe.train.batch_size // cluster.size(), 2), count)
        batches = partial(self.data.batches, share, size, self.recipe.seed)
        return Feed(
            # A few-shot model must not be shown fresh frames in later epochs.
            batches=(lambda epoch: batches(0)) if self.recipe.meta else batches,
            steps_per_epoch=count // size,
            front_end=self.front_end,
            validation=validation.frames,
            validation_rows=validation.rows,
        )
