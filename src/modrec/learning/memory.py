"""What a model keeps of a user's frames, to learn from again, and how that is stored.

Frames hold whatever was transmitted, and model files get passed around. So the memory is a file
beside the model, which names it by its digest. It is in place before the model is, and never
changes, so one rename of the model file replaces both.
"""

from __future__ import annotations

import base64
import hashlib
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.datasets.frames import FrameSet, Indices, Planes
from modrec.errors import InputError
from modrec.fewshot.archive import DAMAGE, MAX_BYTES, read_archive, write_archive
from modrec.fewshot.moments import checked
from modrec.files import atomic_file
from modrec.frontend.gain import sixteen_bit
from modrec.intnet.modelfile import ModelFile
from modrec.learning.mixtures import Mixture, Mixtures

KEY = "memory"
FORMAT_VERSION = 1
DEFAULT_SIZE = 2000
MAX_SAMPLES = MAX_BYTES // 8  # Half of what an archive, or a model file, may hold.
_HELD_OUT_PART, MOST_HELD_OUT = 5, 100

Frames = dict[int, NDArray[np.int16]]
"""By class."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Memory:
    """`exemplars` are in order of worth. `held_out` frames are never trained on.

    `mixtures` are of the tensors that `cut` names.
    """

    size: int = DEFAULT_SIZE
    exemplars: Frames = field(default_factory=dict)
    held_out: Frames = field(default_factory=dict)
    mixtures: Mixtures = field(default_factory=Mixtures)
    cut: tuple[str, ...] = ()

    @classmethod
    def sampled(cls, train: FrameSet, rows: Indices, test: Indices) -> Memory:
        """Random frames of each class, for a model that has just been trained on a file."""
        size, rng = min(DEFAULT_SIZE, MAX_SAMPLES // train.length), np.random.default_rng(0)
        counts = shares(size, len(train.classes))
        exemplars, held_out = (
            {
                int(label): stored(train.read(rng.permutation(part[train.y[part] == label])[:most]))
                for label in np.unique(train.y[part])
                if most
            }
            for part, most in zip((rows, test), counts, strict=True)
        )
        return cls(size=size, exemplars=exemplars, held_out=held_out)

    @property
    def classes(self) -> set[int]:
        return {*self.exemplars, *self.mixtures.classes}


def shares(size: int, classes: int) -> tuple[int, int]:
    """How many exemplars, and how many held-out frames, each class has room for."""
    each = size // max(classes, 1)
    held_out = min(each // _HELD_OUT_PART, MOST_HELD_OUT)
    return each - held_out, held_out


def stored(frames: Planes) -> NDArray[np.int16]:
    """As the front end would first round them, so that they give the same codes."""
    return sixteen_bit(frames, 0).astype(np.int16)


def file_name(entry: dict[str, Any]) -> str:
    return f"memory-{entry['sha256'][:16]}.npz"


class Packed:
    """A memory as bytes. `entry` is for the model's metadata, and holds them if `embedded`."""

    def __init__(self, memory: Memory, *, embedded: bool = False) -> None:
        stream = io.BytesIO()
        write_archive(stream, _to_arrays(memory))
        self.data = stream.getvalue()
        digest = hashlib.sha256(self.data).hexdigest()
        self.entry: dict[str, Any] = {"format_version": FORMAT_VERSION, "sha256": digest}
        if embedded:
            self.entry["arrays"] = base64.b64encode(self.data).decode()

    def write_beside(self, model: Path) -> Path:
        path = model.with_name(file_name(self.entry))
        if not (path.is_file() and path.read_bytes() == self.data):
            with atomic_file(path) as scratch:
                scratch.write_bytes(self.data)
        return path


def load_memory(model: ModelFile) -> Memory | None:
    """Empty if the model never had one, and None if its file is not beside it."""
    entry, source = getattr(model.metadata, KEY, None), model.path
    if entry is None or model.front_end is None:
        return Memory()
    try:
        if entry["format_version"] > FORMAT_VERSION:
            raise InputError(f"{source}: its memory is of a newer format; upgrade modrec")
        if not re.fullmatch("[0-9a-f]{64}", entry["sha256"]):
            raise ValueError("it has no digest")
        if "arrays" in entry:
            data = base64.b64decode(entry["arrays"])
        elif (source := model.path.resolve().with_name(file_name(entry))).is_file():
            with source.open("rb") as stream:
                data = stream.read(MAX_BYTES)
        else:
            return None
        if hashlib.sha256(data).hexdigest() != entry["sha256"]:
            raise ValueError("it is cut short or changed")
        arrays = read_archive(io.BytesIO(data))
        return _from_arrays(arrays, len(model.classes), model.front_end.length)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{source}: the model's memory is damaged ({error}); copy it again"
        ) from error


def _to_arrays(memory: Memory) -> dict[str, Any]:
    arrays: dict[str, Any] = {"size": memory.size, "cut": np.array(memory.cut, str)}
    for kind in ("exemplars", "held_out"):
        arrays |= {f"{kind}/{label}": x for label, x in sorted(getattr(memory, kind).items())}
    roots = {"shared": memory.mixtures.shared}
    for label, mixture in sorted(memory.mixtures.classes.items()):
        arrays[f"counts/{label}"], roots[f"root/{label}"] = mixture.counts, mixture.root
        arrays[f"clusters/{label}"] = np.array([mixture.centres, mixture.spreads], np.float16)
    return arrays | {
        name: root[np.tri(len(root), dtype=bool)].astype(np.float16)
        for name, root in roots.items()
        if root is not None
    }


def _from_arrays(arrays: dict[str, Any], classes: int, length: int) -> Memory:
    def by_class(kind: str) -> dict[int, Any]:
        return {n: arrays[f"{kind}/{n}"] for n in range(classes) if f"{kind}/{n}" in arrays}

    def root(name: str, width: int) -> NDArray[np.float32]:
        values = checked(arrays[name], (width * (width + 1) // 2,))
        square = np.zeros((width, width), np.float32)
        square[np.tri(width, dtype=bool)] = values
        return square

    frames = {kind: by_class(kind) for kind in ("exemplars", "held_out")}
    for x in (x for kind in frames.values() for x in kind.values()):
        if x.dtype != np.int16 or x.shape[1:] != (2, length) or not len(x):
            raise ValueError(f"it has frames of {x.dtype} {x.shape}")
    mixtures, shared = {}, None
    for label, clusters in by_class("clusters").items():
        counts, width = arrays[f"counts/{label}"], clusters.shape[-1]
        centres, spreads = checked(clusters, (2, len(counts), width)).astype(np.float32)
        own = root(f"root/{label}", width) if f"root/{label}" in arrays else None
        if own is None and shared is None:
            shared = root("shared", width)
        mixtures[label] = Mixture(counts, centres, spreads, own)
    return Memory(
        size=int(arrays["size"]),
        **frames,
        mixtures=Mixtures(mixtures, shared),
        cut=tuple(arrays["cut"].tolist()),
    )
