"""Runs a back end, and writes its design into a bundle with all that a board needs."""

from __future__ import annotations

import shutil
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import modrec
from modrec.datasets.frames import FrameSet
from modrec.emulator.statistics import measure_statistics, stored_statistics
from modrec.errors import InputError, ModrecError
from modrec.fewshot.moments import MAX_WIDTH, Statistics, to_arrays
from modrec.files import atomic_folder
from modrec.hw_build.boards import Board, find_board
from modrec.hw_build.design import Design
from modrec.hw_build.options import BuildOptions
from modrec.hw_build.pairing import pair_of
from modrec.hw_build.rebuild import check_replaceable, keep_bitstream, keep_users_files
from modrec.hw_build.vectors import make_vectors
from modrec.intnet.burst_profile import burst_profile
from modrec.intnet.modelfile import ModelFile
from modrec.intnet.network import Network
from modrec.progress import log
from modrec.pynq_runtime import manifest as names
from modrec.pynq_runtime.bitstream import SCRIPT, build_bitstream, timed_figures
from modrec.pynq_runtime.bundle import Pair
from modrec.pynq_runtime.head import Head
from modrec.pynq_runtime.manifest import (
    checksums,
    digest,
    files_under,
    read_manifest,
    write_manifest,
)

TEMPLATES = Path(__file__).with_name("templates")
NOTEBOOK = "classify_on_board.ipynb"
RUNTIME = ("errors.py", "figures.py", "files.py", "fewshot", "frontend", "pynq_runtime")
_EDITABLE = (NOTEBOOK, "README.md", ".gitattributes")


def write_bundle(
    model: ModelFile,
    options: BuildOptions,
    folder: Path,
    cheap: ModelFile | None,
    statistics_from: FrameSet | None,
) -> dict[str, Any]:
    board = find_board(options.board)
    pair = pair_of(model, cheap, options, board) if cheap else None
    folder = folder.expanduser().absolute()
    check_replaceable(folder)
    replaceable = options.host_head or options.writable_head or options.hidden_in_result
    head = _last_layer(model) if replaceable else None
    statistics = _statistics(model, options, statistics_from)
    if options.input_stage and model.front_end is None:
        raise InputError(f"{model.path} takes no I/Q frames, so it can have no input stage")
    if options.input_stage and model.front_end and model.front_end.features != "iq":
        raise InputError(
            f"{model.path} takes {model.front_end.features} features, and the input stage only "
            "sets the gain; build it without one"
        )
    backend = import_module(f"modrec.hw_build.{options.backend}.backend")
    network = fabric_network(model.network, options.host_head)

    try:
        with atomic_folder(folder) as scratch:
            shutil.copyfile(model.path, scratch / names.MODEL)
            hardware = scratch / names.HARDWARE
            hardware.mkdir()
            make = partial(backend.build, network, model.front_end, options, board, hardware)
            design = make(cheap.network) if cheap else make()
            if design.software_ops:
                log.warning("Left outside the hardware: %s", ", ".join(design.software_ops))
            if cheap:
                shutil.copyfile(cheap.path, scratch / names.CHEAP_MODEL)
            if statistics:
                np.savez(scratch / names.STATISTICS, **to_arrays(statistics))
            _write_arrays(scratch, model, design, head, cheap)
            _write_runtime(scratch, model)
            summary = _summary(scratch, model, options, board, design)
            if cheap:
                summary["cheap_model"] = cheap.path.name
            _write_description(scratch, model, summary, design, pair)
            keep_bitstream(folder, scratch)
            keep_users_files(folder, scratch)
    except OSError as error:
        raise ModrecError(f"the bundle {folder} could not be written: {error}") from error

    # After the bundle is in place, so that it survives a failure hours into Vivado.
    if options.bitstream and (folder / SCRIPT).exists() and shutil.which("vivado"):
        return build_bitstream(folder)
    return read_manifest(folder)["build"]


def fabric_network(network: Network, host_head: bool) -> Network:
    """The part of a model that a back end is given."""
    return Network(network.output.inputs[0]) if host_head else network


def _last_layer(model: ModelFile) -> Head:
    if (last := model.network.dense_last_layer) is None:
        raise InputError(
            f"{model.path} does not end in a dense layer after a hidden one, but in "
            f"{model.network.output.name!r}; "
            "build without host_head, writable_head and hidden_in_result"
        )
    return Head(weights=last.weights[:, 0, 0], bias=last.bias, classes=model.classes)


def _statistics(model: ModelFile, options: BuildOptions, frames: FrameSet | None) -> Statistics:
    learns = options.host_head or (options.writable_head and options.hidden_in_result)
    if frames is None:
        return stored_statistics(model) if learns else {}
    if not learns:
        raise InputError(
            "statistics are for a bundle that can learn; add --host-head, or --writable-head and "
            "--hidden-in-result"
        )
    if model.front_end is None or _last_layer(model).weights.shape[1] > MAX_WIDTH:
        raise InputError(
            f"{model.path} cannot learn, which needs I/Q frames and a last hidden layer of at most "
            f"{MAX_WIDTH} values; build it without statistics"
        )
    statistics = measure_statistics(model, frames)
    if missing := [name for name in model.classes if name not in statistics]:
        problem = f"{frames.origin} has no frame that {model.path} knows for {', '.join(missing)}"
        if not statistics:
            raise InputError(f"{problem}; give labelled frames of the model's classes")
        log.warning("%s, so a class that is learned may take their place.", problem)
    return statistics


def _write_arrays(
    folder: Path, model: ModelFile, design: Design, head: Head | None, cheap: ModelFile | None
) -> None:
    vectors = make_vectors(
        model.network,
        model.front_end,
        design.link.decimation,
        bool(head),
        cheap.network if cheap else None,
    )
    arrays = {name: array for name, array in vectors._asdict().items() if array is not None}
    np.savez(folder / names.VECTORS, **arrays)
    if head:
        np.savez(folder / names.HEAD, weights=head.weights, bias=head.bias)


def _write_runtime(folder: Path, model: ModelFile) -> None:
    package = Path(modrec.__file__).parent
    host_features = model.front_end and model.front_end.features == "host"
    for part in (*RUNTIME, "features") if host_features else RUNTIME:
        sources = (package / part).rglob("*.py") if (package / part).is_dir() else [package / part]
        for source in sources:
            target = folder / "modrec" / source.relative_to(package)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    shutil.copyfile(TEMPLATES / "package_init.py", folder / "modrec" / "__init__.py")
    shutil.copyfile(TEMPLATES / "check_board.py", folder / "check_board.py")
    shutil.copyfile(TEMPLATES / NOTEBOOK, folder / NOTEBOOK)
    if (folder / SCRIPT).exists():
        shutil.copyfile(TEMPLATES / "build_bitstream.py", folder / "build_bitstream.py")
    # Git on Windows would otherwise change the line ends, and so the checksums.
    (folder / ".gitattributes").write_text("* -text\n", encoding="utf-8")


def _summary(
    folder: Path, model: ModelFile, options: BuildOptions, board: Board, design: Design
) -> dict[str, Any]:
    figures = {**design.figures, "clock_mhz": design.clock_mhz}
    finished = (folder / names.BITSTREAM).exists()
    if finished:
        next_step = None
    elif (folder / SCRIPT).exists():
        next_step = "Run `python3 build_bitstream.py` in the bundle, on a machine with Vivado."
    else:
        next_step = "Build again with --bitstream."
    return {
        "format_version": names.FORMAT_VERSION,
        "backend": options.backend,
        "board": board.name,
        "model": model.path.name,
        "classes": model.classes,
        "options": options.model_dump(mode="json"),
        "software_ops": design.software_ops,
        "notes": [*model.notes, *design.notes],
        "figures": {**figures, **timed_figures(figures)},
        "bitstream": finished,
        "next_step": next_step,
        "details": design.details,
    }


def _write_description(
    folder: Path, model: ModelFile, summary: dict[str, Any], design: Design, pair: Pair | None
) -> None:
    pages = Environment(
        loader=FileSystemLoader(TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    readme = pages.get_template("README.md.jinja").render(
        board=summary["board"],
        backend=summary["backend"],
        vivado=(folder / SCRIPT).exists(),
        processor=model.front_end and model.front_end.note,
        learns=(folder / names.STATISTICS).exists(),
        serial=design.link.kind == "serial",
    )
    (folder / "README.md").write_text(readme, encoding="utf-8")
    files = checksums(folder, (name for name in files_under(folder) if name not in _EDITABLE))
    contents = {
        "identity": digest([files, summary["options"]]),
        "modrec": modrec.__version__,
        "build": summary,
        "model": {
            "front_end": model.front_end.to_dict() if model.front_end else None,
            "input_shape": model.network.input.shape,
            "input_limits": model.network.input.limits,
            "output_scale": float(model.boundary.output_scale),
            "bursts": burst_profile(model.metadata).to_dict(),
        },
        "link": design.link.to_dict(),
        "files": files,
        "editable": checksums(folder, _EDITABLE),
    }
    write_manifest(folder, contents | ({"pair": pair._asdict()} if pair else {}))
