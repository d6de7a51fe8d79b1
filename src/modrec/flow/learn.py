"""`modrec learn`: a new model from an old one and frames from the field."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from modrec.datasets.frames import FrameSet, Planes
from modrec.datasets.labels import MAX_CLASSES
from modrec.datasets.options import NO_OPTIONS, ReadOptions
from modrec.emulator.model import Model
from modrec.emulator.statistics import FRAMES_PER_CLASS, measure_statistics, write_statistics
from modrec.emulator.statistics import KEY as STATISTICS
from modrec.errors import InputError
from modrec.fewshot.moments import Statistics, pooled
from modrec.files import atomic_file, can_write
from modrec.flow.answers import read_answers
from modrec.flow.data import Part
from modrec.flow.field_frames import open_field_frames, retuned
from modrec.flow.past import Past, as_part, by_class, divided, relabelled
from modrec.frontend.classes import ABSENT, canonical, find_class
from modrec.intnet.modelfile import (
    SHIPPED,
    ModelFile,
    load_graph,
    read_metadata,
    read_model,
    write_model,
)
from modrec.learning import memory
from modrec.learning.adaptation import NO_LABEL, adapt
from modrec.learning.incremental import learn_classes
from modrec.learning.practice import Schedule
from modrec.learning.refit import refit
from modrec.learning.remembering import remembered, viewed
from modrec.learning.settings import LearnSettings
from modrec.learning.trainable import Trainable
from modrec.learning.views import pool_views
from modrec.progress import log

_ROWS_PER_CLASS, _FEWEST_ROWS = 2000, 100
_MOST_VALUES = 1 << 26  # In all examples of one kind together.
_MOST_POOL_SAMPLES = 1 << 24
_MOST_RETUNED = 300  # Of a class's frames.
_LEARNED = "learned_by"
_MOST_TESTED = 20_000


def learn(
    model: str | PathLike[str],
    data: str | PathLike[str],
    output: str | PathLike[str],
    settings: LearnSettings | None = None,
    options: ReadOptions = NO_OPTIONS,
) -> dict[str, Any]:
    """Write the new model and its memory, and return its accuracy before and after."""
    before, output = Model(read_model(model)), Path(output)
    _check_output(output, before.path)
    update = _Update(before, data, settings or LearnSettings(), options)
    update.train()
    after, kept = update.write(output)
    layers = [place.step.name for place in update.model.tail.places]
    return {
        "model": str(model),
        "output": str(output),
        "memory": kept and str(kept),
        "method": update.method,
        "layers": layers[-1:] if update.method == "refit" else layers,
        "classes": list(update.classes),
        "new_classes": list(update.classes[len(before.classes) :]),
        "trained_on": update.used,
        **update.scores(after),
        "notes": update.past.notes,
    }


class _Update:
    """`lesson` is the frames to learn from. If `answers` is set, they are a pool with those."""

    def __init__(
        self,
        before: Model,
        data: str | PathLike[str],
        settings: LearnSettings,
        options: ReadOptions,
    ) -> None:
        self.before, self.settings, self.options = before, settings, options
        self.rng = np.random.default_rng(settings.seed)
        self.model = Trainable(before.file, settings.layers)
        self.past = Past(before.file, self._labelled(settings.old), settings.seed)
        self.size = self.past.memory.size if settings.memory is None else settings.memory
        most = memory.MAX_SAMPLES // self.model.front_end.length
        if settings.memory and settings.memory > most:
            raise InputError(f"--memory {settings.memory}: the limit for this model is {most:,}")
        self.size = min(self.size, most)
        self.statistics: Statistics | None = None
        self._open(data)
        self.method = self._chosen_method()
        width = sum(self.model.tail.cut.sizes) * len(self.classes)
        drawn = max(settings.steps * Schedule.batch // len(self.classes), _FEWEST_ROWS)
        self.rows = max(1, min(_ROWS_PER_CLASS, drawn, _MOST_VALUES // width))
        most = max(_ROWS_PER_CLASS, memory.shares(self.size, len(self.classes))[0])
        self.frames = by_class(self.labelled, most, self.rng) if self.labelled else {}
        pool = min(len(self.lesson.rows), _MOST_POOL_SAMPLES // self.model.front_end.length)
        self.used = pool if self.method == "adapt" else sum(map(len, self.frames.values()))

    def train(self) -> None:
        settings, model = self.settings, self.model
        schedule = Schedule(steps=settings.steps, rate=settings.learning_rate, seed=settings.seed)
        log.info("learn: %s, on %d frames", self.method, self.used)
        if self.method == "refit":
            new = viewed(model, self._with_retuned(), 0, self.rng)
            self.statistics = refit(model, new, self.classes)
        elif self.method == "adapt":
            old = self.past.examples(model, max(1, self.rows // 2), self.rng)
            rows = self.rng.permutation(self.lesson.rows)
            labels = np.array([self.answers.get(row, NO_LABEL) for row in rows.tolist()])
            chosen = np.argsort(labels == NO_LABEL, kind="stable")[: self.used]
            pool = pool_views(model, self.lesson.frames.read(rows[chosen]), self.rng)
            adapt(model.tail, pool, labels[chosen], old, schedule)
        else:
            old = self.past.examples(model, self.rows, self.rng)
            new = viewed(model, self._with_retuned(), 2 * self.rows, self.rng)
            method = "replay" if self.method == "mixture" else self.method
            learn_classes(model, old, new, method, schedule)

    def write(self, output: Path) -> tuple[Model, Path | None]:
        """The new model, and its memory's file. The last step renames the model into place."""
        graph, kept = self.model.exact_graph(), self._next_memory()
        packed = memory.Packed(kept, embedded=self.settings.embed_memory)
        old, beside = self.model.metadata, None
        origins = filter(None, (old.trained_on, Path(self.lesson.frames.origin).name))
        changes = {"classes": self.classes, "trained_on": ", then ".join(origins)}
        metadata = old.model_copy(
            update=changes | {memory.KEY: packed.entry, _LEARNED: self.method}
        )
        for key in (STATISTICS,) if kept.classes else (STATISTICS, memory.KEY):
            (metadata.model_extra or {}).pop(key, None)
        with atomic_file(output) as scratch:
            write_model(graph, metadata, scratch)
            file = read_model(scratch)
            if statistics := self.statistics or self._measured(file, kept):
                write_statistics(file, statistics)
            if kept.classes and not self.settings.embed_memory:
                beside = packed.write_beside(output)
        return Model(read_model(output)), beside

    def scores(self, after: Model) -> dict[str, Any]:
        """On held-out frames: `old` as the model knew them, and the data's `known` and `new`."""
        groups: dict[str, list[Part]] = {"old": self.past.tests(), "known": [], "new": []}
        if test := self.test:
            is_new = test.frames.y[test.rows] >= len(self.before.classes)
            for name, rows in (("known", test.rows[~is_new]), ("new", test.rows[is_new])):
                groups[name] = [Part(test.frames, rows)] if len(rows) else []
        result: dict[str, Any] = {"frames": {}, "before": {}, "after": {}, "by_class": {}}
        for group, whole in groups.items():
            parts = [part.sample(_MOST_TESTED, self.settings.seed) for part in whole]
            counts = self._counts(parts, [self.before if group != "new" else None, after])
            result["frames"][group] = total = int(counts[0].sum())
            for when, right in zip(("before", "after"), counts[1:], strict=True):
                result[when][group] = float(right.sum() / total) if total else None
            result["by_class"][group] = {
                name: {"frames": int(count), "before": old / count, "after": new / count}
                for name, count, old, new in zip(self.classes, *counts.tolist(), strict=True)
                if count
            }
        return result

    def _counts(self, parts: list[Part], models: list[Model | None]) -> np.ndarray:
        """For each class: its frames, then how many of them each model gets right."""
        counts = np.zeros((1 + len(models), len(self.classes)))
        for part in parts:
            for rows, x in part.frames.chunks(part.rows):
                y = part.frames.y[rows]
                rights = [np.ones(len(y)), *(m.predict(x) == y if m else 0 * y for m in models)]
                counts += [np.bincount(y, right, len(self.classes)) for right in rights]
        return counts

    def _open(self, data: str | PathLike[str]) -> None:
        settings = self.settings
        opened = open_field_frames(data, self.options, self.before, settings.label)
        frames, self.is_tuned, self.is_pool = opened.frames, opened.tuned, opened.places is not None
        if settings.answers and not self.is_pool:
            raise InputError(f"{data} has labels already; leave --answers out")
        rows = read_answers(settings.answers, len(frames)) if settings.answers else {}
        answers = {frame: row["label"] for frame, row in rows.items() if row["label"]}
        if settings.answers and not answers:
            raise InputError(f"{settings.answers}: its label column is empty; fill it in")
        present = [frames.classes[label] for label in np.unique(frames.y)]
        self.classes = _grown(self.before.classes, [*answers.values()] if self.is_pool else present)
        self.answers = {n: find_class(name, self.classes) for n, name in answers.items()}
        given = self._labelled(settings.test)
        self.test = given and Part(relabelled(given, self.classes), np.arange(len(given)))
        self.lesson = Part(frames, np.arange(len(frames)))
        self.labelled: Part | None = None
        if not self.is_pool:
            self.lesson = self.labelled = Part(relabelled(frames, self.classes), self.lesson.rows)
            if not given:
                self.lesson, self.test = divided(self.lesson.frames, settings.seed)
            self.labelled = None if settings.method == "adapt" else self.lesson
        elif answers:
            y = np.zeros(len(frames), np.int64)
            y[list(self.answers)] = list(self.answers.values())
            named = replace(frames, classes=self.classes, y=y)
            self.labelled = Part(named, np.array(sorted(answers)))

    def _labelled(self, path: Path | None) -> FrameSet | None:
        if path is None:
            return None
        opened = open_field_frames(path, self.options, self.before)
        if opened.places is not None:
            raise InputError(f"{path} has no labels; --old and --test take labelled frames")
        return opened.frames

    def _chosen_method(self) -> str:
        method, added = self.settings.method, self.classes[len(self.before.classes) :]
        if method == "adapt" and added:
            raise InputError(f"--method adapt cannot add the class {added[0]}; leave --method out")
        if method == "adapt" or (method == "auto" and self.is_pool and not added):
            return "adapt"
        if self.labelled is None:
            raise InputError(
                f"{self.lesson.frames.origin} has no labels, which --method {method} needs; give "
                "--label or --answers, or leave --method out"
            )
        self.lesson = self.labelled
        taught = set(self.lesson.frames.y[self.lesson.rows].tolist())
        missing = [self.classes[n] for n in self.past.missing(self.model) if n not in taught]
        if not missing or method in ("refit", "finetune"):
            return "mixture" if method == "auto" else method
        lack = f"There are no frames of {', '.join(missing[:5])}{' and more' * (len(missing) > 5)}"
        if method != "auto" or self.settings.layers:
            raise InputError(
                f"{self.before.path}: {' '.join([*self.past.notes, lack])} to keep them from being "
                "forgotten; give some with --old, or leave --method and --layers out"
            )
        self.past.notes.append(f"{lack}, so only the last layer is refitted; --old gives some.")
        return "refit"

    def _with_retuned(self) -> dict[int, Planes]:
        """A model made for `classify` also meets frames after the tuning that it does."""
        profile = self.model.metadata.bursts
        if self.is_tuned or not (profile and profile.period):
            return self.frames
        return {
            label: np.concatenate([retuned(x[:_MOST_RETUNED], profile.period), x])
            for label, x in self.frames.items()
        }

    def _next_memory(self) -> memory.Memory:
        kept = replace(self.past.memory, size=self.size)
        if not self.past.fits(self.model):
            kept = memory.Memory(size=self.size, exemplars=kept.exemplars, held_out=kept.held_out)
        lessons = [(self.frames, None if self.settings.test else self.test)]
        if self.past.given:
            lessons.append((by_class(self.past.given[0], self.rows, self.rng), self.past.given[1]))
        for frames, test in lessons:
            held_out = by_class(test, memory.MOST_HELD_OUT, self.rng) if test and frames else {}
            as_mixtures = self.method == "mixture"
            kept = remembered(self.model, kept, frames, held_out, self.rng, as_mixtures=as_mixtures)
        return kept

    def _measured(self, file: ModelFile, kept: memory.Memory) -> Statistics:
        parts = self.past.training(FRAMES_PER_CLASS)
        only_mixtures = {n: x for n, x in kept.held_out.items() if n in kept.mixtures.classes}
        if frames := only_mixtures | self.frames:
            parts.append(as_part(frames, self.classes))
        statistics: Statistics = {}
        for part in parts:
            for name, moments in measure_statistics(file, part.frames, part.rows).items():
                statistics = pooled(statistics, name, moments)
        return statistics


def _grown(classes: tuple[str, ...], names: Sequence[str]) -> tuple[str, ...]:
    """A name that the model has, in any spelling, is not a new class."""
    spelled = dict.fromkeys(map(canonical, dict.fromkeys(names)))
    added = [name for name in spelled if find_class(name, classes) == ABSENT]
    if bad := [name for name in added if not name.isprintable()]:
        raise InputError(f"{bad[0]!r:.60} cannot name a class; use printable characters")
    if len(classes) + len(added) > MAX_CLASSES:
        raise InputError(
            f"the labels name {len(added):,} new classes, and a model has up to {MAX_CLASSES:,}; "
            "check that they are the right labels"
        )
    return (*classes, *added)


def _check_output(output: Path, source: Path) -> None:
    if output.exists() and output.samefile(source):
        raise InputError(f"-o {output} is the model to start from, which is kept; name a new file")
    if output.suffix != ".onnx" or not can_write(output) or output.resolve().parent == SHIPPED:
        raise InputError(f"-o {output}: name a .onnx file in a folder of yours that can be written")
    if output.exists() and output.stat().st_size and not _was_learned(output):
        raise InputError(
            f"-o {output} exists, and `learn` did not write it; delete it or name another"
        )


def _was_learned(path: Path) -> bool:
    with suppress(InputError):
        return hasattr(read_metadata(load_graph(path)), _LEARNED)
    return False
