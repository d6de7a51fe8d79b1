"""A recipe's stages, in order. Each is skipped if it has already run on the same inputs."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modrec.errors import HostOnlyError, InputError, ModrecError
from modrec.files import sha256_of
from modrec.flow.data import FileData, PresetData, open_data
from modrec.flow.folder import FLOAT_FILE, MODEL_FILE, QUANTIZED_FILE, RunFolder, fingerprint
from modrec.flow.recipe import Recipe
from modrec.hw_build.boards import find_board
from modrec.progress import log

if TYPE_CHECKING:
    from modrec.emulator.model import Model
    from modrec.flow.networks import Networks

STAGES = ("data", "train", "quantize", "export", "verify", "build", "report")
BUNDLE = "bundle"


def run(
    recipe: Recipe,
    folder: str | PathLike[str],
    *,
    until: str = "report",
    data: FileData | PresetData | None = None,
) -> dict[str, Any]:
    """Run the stages up to and including `until`, and return each one's result by name.

    `data` stands in for the recipe's frames.
    Under `torchrun` the first process does this, and the others only help it to train.
    """
    if until not in STAGES:
        raise InputError(f"there is no stage {until!r}; the stages are {', '.join(STAGES)}")
    if recipe.model.host_only and until not in ("data", "train", "export"):
        raise HostOnlyError(
            f"{recipe.name}: its network is host-only, so it is not quantized or built; give it to "
            '`modrec run` or `modrec compare`, or in Python stop with until="export"'
        )
    find_board(recipe.build.board)
    data = data or open_data(recipe, Path(folder))
    if rank := torchrun_rank():
        _networks(recipe, data, Path(folder)).help_first_process()
        return {}
    with RunFolder.claim(Path(folder)) as claimed:
        if claimed.holds_comparison:
            raise InputError(f"{folder}: it holds a comparison; give -o another folder")
        claimed.record.recipe = recipe.shareable()
        stages = (_HostStages if recipe.model.host_only else _Stages)(recipe, data, claimed)
        wanted = STAGES[: STAGES.index(until) + 1]
        last_shared = wanted[: STAGES.index("quantize") + 1][-1]
        for stage in wanted:
            getattr(stages, stage)()
            if rank == 0 and stage == last_shared:
                stages.networks.dismiss_helpers()
        return stages.results


def torchrun_rank() -> int | None:
    return int(os.environ["RANK"]) if "TORCHELASTIC_RUN_ID" in os.environ else None


def _networks(recipe: Recipe, data: FileData | PresetData, folder: Path) -> Networks:
    from modrec.flow.host_networks import networks_for  # torch is slow, and often not needed.

    return networks_for(recipe, data, folder)


class _Stages:
    def __init__(self, recipe: Recipe, data: FileData | PresetData, folder: RunFolder) -> None:
        self.recipe, self.frames, self.folder = recipe, data, folder
        self.results: dict[str, Any] = {}

    @cached_property
    def networks(self) -> Networks:
        return _networks(self.recipe, self.frames, self.folder.path)

    @cached_property
    def model(self) -> Model:
        from modrec.emulator.model import Model
        from modrec.intnet.modelfile import read_model

        return Model(read_model(self.folder.path / MODEL_FILE))

    def data(self) -> None:
        def prepare(_: Path) -> dict[str, Any]:
            digest, frames = self.frames.prepare(), self.frames.frames
            parts = ("train", "validation", "test")
            return {
                "origin": frames.origin,
                "synthetic": frames.synthetic,
                "classes": list(frames.classes),
                "length": frames.length,
                "frames": {name: len(self.frames.part(name).rows) for name in parts},
                "sha256": digest,
            }

        self._stage("data", [self.frames.identity()], self.frames.files, prepare)

    def train(self) -> None:
        frames = {key: self.results["data"][key] for key in ("sha256", "frames")}
        inputs = [
            *(frames, self._files("data"), self._settings("seed", "frontend", "model", "train")),
            source_digest(self.recipe.model.module),
        ]
        if teacher := self.recipe.teacher:
            inputs.append(self._settings("distill"))
            if teacher.module:
                inputs.append(source_digest(teacher.module))
        if self.recipe.meta:
            inputs.append(self._settings("meta"))
        if (library := self.recipe.model.library) and library.weights and library.weights.is_file():
            inputs.append(sha256_of(library.weights))
        if self.recipe.data.lowest_snr is not None:
            inputs.append(self.recipe.data.lowest_snr)
        self._stage("train", inputs, [FLOAT_FILE], lambda path: self.networks.train(path))

    def quantize(self) -> None:
        inputs = [self.folder.record.stages["train"].inputs, self._files("train")]
        inputs.append(
            self._settings("distill", "quantize") | {"distilled": bool(self.recipe.distill)}
        )
        if self.recipe.quantize.prune_by == "luts":
            inputs.append(str(self.recipe.build.samples_per_clock))
        self._stage("quantize", inputs, [QUANTIZED_FILE], lambda path: self.networks.quantize(path))

    def export(self) -> None:
        def write(_: Path) -> dict[str, Any]:
            self.networks.export(self.folder.path / MODEL_FILE)
            if bursts and isinstance(self.frames, PresetData):
                from modrec.flow.calibration import calibrate

                calibrate(
                    self.folder.path / MODEL_FILE, self.frames.preset, bursts, self.recipe.seed
                )
            return {"model": MODEL_FILE}

        bursts = self.recipe.bursts
        inputs: list[Any] = [self.folder.record.stages["quantize"].inputs, self._files("quantize")]
        inputs += [bursts.model_dump()] if bursts else []
        before = self.folder.record.stages.get("export")
        self._stage("export", inputs, [MODEL_FILE], write)
        if before and before.files != self._files("export"):
            self.folder.discard("report")  # It describes a model that is gone.
            if (self.folder.path / BUNDLE).exists():
                log.info("export: %s/ holds the earlier model until the build stage runs", BUNDLE)

    def verify(self) -> None:
        def compare(_: Path) -> dict[str, Any]:
            from modrec.flow.verify import verify_model
            from modrec.report.evaluation import evaluate

            test, count = self.frames.part("test"), self.recipe.verify.frames
            sample = test.sample(count * 3 // 4, self.recipe.seed)
            outcome = verify_model(
                self.model,
                count=count,
                frames=sample.frames.read(sample.rows),
                brevitas=self.networks.quantized_logits(),
                finn=False,
            )
            if not outcome["agree"]:
                raise ModrecError(f"{self.model.path}: {outcome['summary']}")
            return outcome | {"test": evaluate(self.model, test.frames, rows=test.rows)}

        self._stage("verify", [self._files("export"), self._settings("verify")], [], compare)

    def build(self) -> None:
        from modrec import hw_build
        from modrec.pynq_runtime.bundle import read_bundle

        bundle = self.folder.path / BUNDLE
        inputs = [self._files("export"), self._settings("build")]
        try:
            read_bundle(bundle)
        except InputError:
            self.folder.record.stages.pop("build", None)
        if not self.folder.finished("build", fingerprint(*inputs)) and (
            reason := _missing_tool(self.recipe.build.backend)
        ):
            log.info("build: skipped, since %s", reason)
            self.results["build"] = {"skipped": reason}
            return

        def make(_: Path) -> dict[str, Any]:
            hw_build.build(self.model.file, self.recipe.build, bundle)
            return {}

        self._stage("build", inputs, [], make)
        # From the bundle, since building its bitstream later adds Vivado's figures.
        self.results["build"] = json.loads((bundle / "build.json").read_bytes())

    def report(self) -> None:
        from modrec.pynq_runtime.measured import read_measured
        from modrec.report.contents import REPORT_FILES, write_report

        built = "skipped" not in self.results["build"]
        board = read_measured(self.folder.path / BUNDLE) if built else None
        recipe, results = self.recipe.shareable(), dict(self.results)
        self._stage(
            "report",
            [self._files("export"), recipe, results, board],
            REPORT_FILES,
            lambda _: write_report(self.folder.path, self.model, recipe, results, board),
        )

    def _stage(
        self,
        name: str,
        inputs: Sequence[Any],
        files: Sequence[str],
        work: Callable[[Path], dict[str, Any]],
    ) -> None:
        """`work` is given the path for its checkpoint, writes `files`, and returns its result."""
        key = fingerprint(*inputs)
        if self.folder.finished(name, key):
            log.info("%s: up to date", name)
        else:
            log.info("%s: started", name)
            started = time.monotonic()
            self.folder.finish(name, key, files, work(self.folder.checkpoint(name, key)))
            log.info("%s: done in %.0f s", name, time.monotonic() - started)
        self.results[name] = self.folder.record.stages[name].result

    def _files(self, stage: str) -> dict[str, str]:
        return self.folder.record.stages[stage].files

    def _settings(self, *tables: str) -> Any:
        """Without defaults, so that a release that adds a setting repeats no finished work."""
        settings = self.recipe.model_dump(mode="json", include=set(tables), exclude_defaults=True)
        settings.get("train", {}).pop("device", None)
        for model in (settings.get("model"), settings.get("distill", {}).get("teacher")):
            if model and "module" in model:
                model["module"] = Path(model["module"]).name
        return {table: values for table, values in settings.items() if values}


class _HostStages(_Stages):
    """For a network that stays in floats."""

    def quantize(self) -> None:
        log.info("quantize: skipped, since the network is host-only")

    def export(self) -> None:
        def write(_: Path) -> dict[str, Any]:
            self.networks.export(self.folder.path / MODEL_FILE)
            return {"model": MODEL_FILE}

        inputs = [self.folder.record.stages["train"].inputs, self._files("train")]
        for stage in ("quantize", "verify", "report"):  # Those of an earlier recipe's network.
            self.folder.discard(stage)
        self._stage("export", inputs, [MODEL_FILE], write)


def source_digest(module: str | None) -> str | None:
    """Of the file that holds a network of the user's."""
    if module is None:
        return None
    place = module.rpartition(":")[0]
    if Path(place).is_file():
        return sha256_of(Path(place))
    try:
        spec = find_spec(place)
    except (ImportError, ValueError):
        return None
    return sha256_of(Path(spec.origin)) if spec and spec.has_location and spec.origin else None


def _missing_tool(backend: str) -> str | None:
    from modrec.hw_build.finn.environment import find_finn

    if backend == "finn" and not find_finn():
        return "FINN is not installed; run `modrec setup finn`, then this again"
    return None
