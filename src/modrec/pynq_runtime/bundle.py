"""A bundle on disk, opened after its checksums have been checked."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from modrec.errors import InputError
from modrec.fewshot.moments import Statistics, from_arrays
from modrec.figures import Figure
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.gain import FrontEnd
from modrec.pynq_runtime import manifest as names
from modrec.pynq_runtime.head import Head
from modrec.pynq_runtime.link import Link
from modrec.pynq_runtime.manifest import check_files, is_bundle, read_manifest

__all__ = ["Bundle", "Vectors", "is_bundle", "read_bundle"]


class Vectors(NamedTuple):
    """What the integer network's NumPy reference gave when the bundle was built."""

    inputs: NDArray[np.integer]
    """As they cross the link: codes, or with an input stage, 16-bit samples."""
    scores: NDArray[np.integer]
    hidden: NDArray[np.integer] | None = None
    frames: NDArray[np.complex64] | None = None
    """Received frames, which the front end turns into the first of `inputs`."""
    cheap_scores: NDArray[np.integer] | None = None


class Pair(NamedTuple):
    """What a bundle says of its two models, if it also holds a cheap one."""

    cheap_output_scale: float
    cheap_bit_operations: int
    precise_bit_operations: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Bundle:
    folder: Path
    identity: str
    """A digest of its files and options as first built. Finishing the bitstream leaves it alone."""
    backend: str
    board: str
    classes: tuple[str, ...]
    front_end: FrontEnd | None
    input_shape: tuple[int, ...]
    input_limits: tuple[int, int]
    output_scale: float
    """Scores times this are the model's logits."""
    bursts: Profile
    link: Link
    figures: dict[str, Figure]
    options: dict[str, Any]
    details: dict[str, Any]
    bitstream: Path | None
    head: Head | None
    """The last layer as trained, in a bundle that lets it be replaced."""
    statistics: Statistics
    """Of that layer's inputs, if the model came with them."""
    pair: Pair | None
    model_sha256: str
    test_vectors: Vectors

    @property
    def model_path(self) -> Path:
        return self.folder / names.MODEL

    @property
    def cheap_model_path(self) -> Path:
        return self.folder / names.CHEAP_MODEL

    @property
    def hardware(self) -> Path:
        return self.folder / names.HARDWARE

    @property
    def clock_mhz(self) -> float:
        return self.figures["clock_mhz"]["value"]

    @property
    def host_head(self) -> bool:
        return self.options["host_head"]

    def vectors(self) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
        return self.test_vectors.inputs, self.test_vectors.scores


def read_bundle(folder: str | PathLike[str]) -> Bundle:
    folder = Path(folder).expanduser().absolute()
    manifest = read_manifest(folder)
    try:
        check_files(folder, manifest)
        return _described(folder, manifest)
    except InputError:
        raise
    except (AttributeError, BadZipFile, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{folder} is not a usable bundle ({error!r}); rebuild it") from error


def _described(folder: Path, manifest: dict[str, Any]) -> Bundle:
    build, model = manifest["build"], manifest["model"]
    classes = tuple(build["classes"])
    head = None
    if names.HEAD in manifest["files"]:
        head = Head(classes=classes, **_arrays(folder / names.HEAD))
    statistics: Statistics = {}
    if head and names.STATISTICS in manifest["files"]:
        statistics = from_arrays(_arrays(folder / names.STATISTICS), head.weights.shape[1])
    low, high = model["input_limits"]
    return Bundle(
        folder=folder,
        identity=manifest["identity"],
        backend=build["backend"],
        board=build["board"],
        classes=classes,
        front_end=_front_end(model["front_end"]) if model["front_end"] else None,
        input_shape=tuple(model["input_shape"]),
        input_limits=(low, high),
        output_scale=model["output_scale"],
        bursts=Profile(**model.get("bursts", {})),
        link=Link.from_dict(manifest["link"]),
        figures=build["figures"],
        options=build["options"],
        details=build["details"],
        bitstream=folder / names.BITSTREAM if names.BITSTREAM in manifest["files"] else None,
        head=head,
        statistics=statistics,
        pair=Pair(**manifest["pair"]) if "pair" in manifest else None,
        model_sha256=manifest["files"][names.MODEL],
        test_vectors=Vectors(**_arrays(folder / names.VECTORS)),
    )


def _front_end(table: dict[str, Any]) -> FrontEnd:
    if table.get("features") != "host":
        return FrontEnd(**table)
    from modrec.features.coding import CodedFrontEnd  # Only such a model's bundle has it.

    return CodedFrontEnd.from_dict(table)


def _arrays(path: Path) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as stored:
        return dict(stored)
