"""Bursts as SigMF annotations, added to whatever metadata the recording has."""

from __future__ import annotations

import json
import shutil
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.datasets.capture import Capture
from modrec.datasets.formats import identify
from modrec.datasets.opening import locate
from modrec.datasets.options import ReadOptions
from modrec.datasets.readers import sigmf_files
from modrec.datasets.readers.recordings import RAW_TYPES, raw_type, wav_samples
from modrec.datasets.readers.sigmf_files import DATA, LARGEST_METADATA, META
from modrec.datasets.storage import BLOCK_BYTES, Array, DiskArray
from modrec.datasets.writing import SIGMF_EXTENSION, SIGMF_VERSION
from modrec.errors import InputError
from modrec.files import atomic_file, can_write, nearest_folder
from modrec.frontend.bursts.burst import Burst
from modrec.progress import log

Document = dict[str, Any]

GENERATOR = "modrec classify"
_CHECKSUM = "modrec:crc32"


@dataclass(frozen=True)
class _Recording:
    document: Document
    blocks: Callable[[], Iterator[NDArray[Any]]]
    """The bytes that the document describes."""
    size: int
    data_file: Path | None
    """The file that holds just those bytes, if one does."""
    meta_file: Path | None = None
    origin: int = 0


@dataclass(frozen=True, kw_only=True)
class Annotator:
    """Writes to `target`, or in place, or else to NAME.modrec.sigmf-meta beside the recording."""

    capture: Capture
    options: ReadOptions
    target: Path | None = None
    in_place: bool = False
    overwrite: bool = False

    def check(self) -> None:
        """Refuse now what `write` would refuse, before the work of classifying."""
        self._plan()

    def write(self, bursts: Iterable[Burst]) -> Path:
        recording, target, document, copy = self._plan()
        kept = document["annotations"]
        edited = {_extent(mark) for mark in kept if mark.get("core:generator") == GENERATOR}
        segments = sorted(document["captures"], key=_start)
        rate = document["global"].get("core:sample_rate")
        marks = (_annotation(burst, recording.origin, rate, segments) for burst in bursts)
        added = [mark for mark in marks if _extent(mark) not in edited]
        document["annotations"] = sorted(kept + added, key=_start)
        text = (json.dumps(document, indent=2) + "\n").encode()
        if len(text) > LARGEST_METADATA:
            raise InputError(
                f"{target} would hold over {LARGEST_METADATA >> 20} MB of metadata; "
                "divide the recording, or use --json"
            )
        with atomic_file(target.resolve()) as meta:
            meta.write_bytes(text)
            if target.exists():
                shutil.copymode(target, meta)
            if copy:
                log.info("Copying the samples to %s, as SigMF keeps them beside the metadata", copy)
                with atomic_file(copy) as data, data.open("wb") as stream:
                    stream.writelines(block.data for block in recording.blocks())
        return target

    def _plan(self) -> tuple[_Recording, Path, Document, Path | None]:
        """The source, the file to write, what that keeps, and where the samples are copied."""
        path = locate(self.capture.origin)
        recording = _describe(path, self.capture, self.options)
        target = self._target(path, recording)
        document = _without_earlier_bursts(recording.document)
        info, copy = document["global"], None
        _declare_extension(info)
        if self.capture.sample_rate and not info.get("core:sample_rate"):
            info["core:sample_rate"] = self.capture.sample_rate
        if (tuned := self.capture.centre_frequency) is not None:
            segments = document["captures"] or [{"core:sample_start": recording.origin}]
            document["captures"] = [{"core:frequency": tuned} | one for one in segments]

        own = recording.meta_file and target.exists() and target.samefile(recording.meta_file)
        if own and not self.in_place:
            raise InputError(
                f"{target} is the recording's own metadata; give --in-place to add to it"
            )
        data = recording.data_file
        if not own and data and data.parent.resolve() == target.parent.resolve():
            info["core:dataset"] = data.name
        elif not own:
            info.pop("core:dataset", None)
            copy = target.with_suffix(DATA)
        if not own and not self.overwrite:
            _check_replaceable(target, copy, document)
        _check_writable(target, recording.size if copy else 0)
        return recording, target, document, copy

    def _target(self, path: Path, recording: _Recording) -> Path:
        if self.in_place and not recording.data_file:
            raise InputError(f"{path} cannot be annotated in place; give --annotate for a new file")
        if self.in_place:
            return recording.meta_file or path.with_suffix(META)
        if self.target and self.target.suffix != META:
            raise InputError(f"{self.target}: the name of SigMF metadata must end in {META}")
        stem = path.stem.removesuffix(".sigmf")
        return self.target or path.with_name(f"{stem}.modrec{META}")


def _annotation(
    burst: Burst, origin: int, rate: float | None, segments: list[Document]
) -> Document:
    """Readers place its edges by the metadata's own rate and frequency, so those are used."""
    mark: Document = {
        "core:sample_start": origin + int(burst.start),
        "core:sample_count": int(burst.length),
        "core:label": burst.label,
        "core:generator": GENERATOR,
    }
    if rate:
        place = max(bisect_right(segments, _start(mark), key=_start) - 1, 0)
        tuned = segments[place].get("core:frequency") if segments else None
        for edge, side in (("lower", -0.5), ("upper", 0.5)):
            offset = burst.centre + side * burst.bandwidth
            mark[f"core:freq_{edge}_edge"] = float(tuned or 0) + float(offset) * float(rate)
    for name in ("confidence", "centre", "bandwidth", "symbol_rate", "snr_db"):
        if (value := getattr(burst, name)) is not None:
            mark[f"modrec:{name}"] = float(value)
    return mark | {_CHECKSUM: _checksum(mark)}


def _declare_extension(info: Document) -> None:
    declared = info.get("core:extensions") or []
    if isinstance(declared, dict):  # As it was before SigMF 1.0.
        info["core:extensions"] = {"modrec": "optional"} | declared
    elif isinstance(declared, list) and SIGMF_EXTENSION not in declared:
        info["core:extensions"] = [*declared, SIGMF_EXTENSION]


def _start(mark: Document) -> int:
    return int(mark.get("core:sample_start", 0))


def _extent(mark: Document) -> tuple[Any, ...]:
    return _start(mark), mark.get("core:sample_count"), mark.get("modrec:centre")


def _checksum(mark: Document) -> int:
    """Of the values, not of how an editor spells them: 1.0 may come back as 1."""
    rest = {key: value for key, value in mark.items() if key != _CHECKSUM}
    return zlib.crc32(repr(sorted(json.loads(json.dumps(rest), parse_int=float).items())).encode())


def _without_earlier_bursts(document: Document) -> Document:
    """An annotation that someone has edited since is theirs, and stays."""
    marks = document.get("annotations", [])
    kept = [mark for mark in marks if _CHECKSUM not in mark or mark[_CHECKSUM] != _checksum(mark)]
    return document | {
        "captures": document.get("captures", []),
        "annotations": sorted(kept, key=_start),
    }


def _check_replaceable(target: Path, copy: Path | None, document: Document) -> None:
    """Only what an earlier run wrote for this recording may go."""
    taken = next((path for path in (target, copy) if path and path.exists()), None)
    try:
        if not taken or _without_earlier_bursts(json.loads(target.read_bytes())) == document:
            return
    except (OSError, ValueError, TypeError, AttributeError):
        pass
    raise InputError(
        f"{taken} exists, and holds more than an earlier run's bursts; name another file with "
        "--annotations, or give --force to replace it"
    )


def _check_writable(target: Path, size: int) -> None:
    if not can_write(target):
        raise InputError(f"cannot write {target}; name another file with --annotations")
    if size > (free := shutil.disk_usage(nearest_folder(target)).free):
        raise InputError(
            f"{target} needs {size / 1e9:,.1f} GB of samples beside it, and its disk has "
            f"{free / 1e9:,.1f} GB free; name a file elsewhere with --annotations"
        )


def _describe(path: Path, capture: Capture, options: ReadOptions) -> _Recording:
    kind = identify(path, options.format)
    if kind == "sigmf":
        return _from_sigmf(path)
    if described := _from_metadata_beside(path):
        return described
    size = path.stat().st_size
    whole = DiskArray(path, 0, np.uint8, (size,))
    if kind in RAW_TYPES:
        document = _new_document(capture, raw_type(kind)[0])
        return _Recording(document, lambda: _blocks(whole), size, path)
    stored = wav_samples(path)[1] if kind == "wav" and not options.channels else None
    if isinstance(stored, DiskArray):
        document = _new_document(capture, stored.dtype)
        end = stored.offset + stored.shape[0] * stored.shape[1] * stored.dtype.itemsize
        document["captures"][0]["core:header_bytes"] = stored.offset
        document["global"]["core:trailing_bytes"] = size - end
        return _Recording(document, lambda: _blocks(whole), size, path)

    def converted() -> Iterator[NDArray[Any]]:
        return (block.real.copy() if capture.real else block for _, block in capture.blocks())

    document = _new_document(capture, np.dtype("<f4"))
    document["global"]["core:description"] = f"The samples of {path.name}"
    document["annotations"] = [
        {"core:sample_start": one.start, "core:sample_count": one.length, "core:label": one.label}
        for one in capture.annotations
    ]
    return _Recording(document, converted, len(capture) * (4 if capture.real else 8), None)


def _from_sigmf(path: Path) -> _Recording:
    metadata, data = sigmf_files.load(path)
    meta_file = data_file = None
    if path.suffix.lower() in (META, DATA):
        meta_file = path if path.suffix.lower() == META else path.with_suffix(META)
        data_file = path.with_name(metadata.info.dataset or path.stem + DATA)
    document = json.loads(metadata.text)
    return _Recording(
        document, lambda: _blocks(data), data.shape[0], data_file, meta_file, metadata.origin
    )


def _from_metadata_beside(path: Path) -> _Recording | None:
    try:
        described = _from_sigmf(path.with_suffix(META))
    except InputError:
        return None
    return described if described.data_file == path else None


def _new_document(capture: Capture, dtype: np.dtype[Any]) -> Document:
    order = {"|": "", ">": "_be"}.get(dtype.byteorder, "_le")
    datatype = f"{'r' if capture.real else 'c'}{dtype.kind}{8 * dtype.itemsize}{order}"
    segment: Document = {"core:sample_start": 0}
    if capture.centre_frequency is not None:
        segment["core:frequency"] = capture.centre_frequency
    info = {"core:datatype": datatype, "core:version": SIGMF_VERSION}
    return {"global": info, "captures": [segment], "annotations": []}


def _blocks(data: Array) -> Iterator[NDArray[Any]]:
    return (data[start : start + BLOCK_BYTES] for start in range(0, data.shape[0], BLOCK_BYTES))
