"""SigMF recordings and archives.

The sigmf package finds the files and decodes the sample type. The samples are read here, by one
path that skips every segment's header bytes and always scales.
"""

from __future__ import annotations

import hashlib
import json
import re
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationError
from sigmf.sigmffile import dtype_info, get_sigmf_filenames

from modrec.datasets import storage
from modrec.datasets.capture import Annotation, Capture, from_channels
from modrec.datasets.options import ReadOptions
from modrec.datasets.provenance import parse_provenance
from modrec.datasets.readers.channels import choose_channels
from modrec.datasets.readers.numpy_files import unpack
from modrec.datasets.readers.recordings import zero_and_full_scale
from modrec.datasets.storage import Array, DiskArray, check_room
from modrec.errors import InputError

META, DATA = ".sigmf-meta", ".sigmf-data"
LARGEST_METADATA = 64 << 20
_DATATYPE = re.compile(r"[cr](([iu]8)(_[lb]e)?|(f32|f64|[iu]16|[iu]32)_[lb]e)")


class _Fields(BaseModel):
    """Only the fields that are used: recorders often break the schema in the others."""

    model_config = ConfigDict(alias_generator=lambda name: f"core:{name}", allow_inf_nan=False)


class _Global(_Fields):
    datatype: str
    sample_rate: float | None = Field(default=None, ge=0)
    num_channels: PositiveInt = Field(default=1, le=4096)
    offset: NonNegativeInt = 0
    trailing_bytes: NonNegativeInt = 0
    dataset: str | None = None
    sha512: str | None = None
    synthesis: dict[str, Any] | None = Field(default=None, alias="modrec:synthesis")


class _Segment(_Fields):
    sample_start: NonNegativeInt = 0
    header_bytes: NonNegativeInt = 0
    frequency: float | None = None


class _Mark(_Fields):
    sample_start: NonNegativeInt
    sample_count: NonNegativeInt | None = None
    label: str | int | None = None
    freq_lower_edge: float | None = None
    freq_upper_edge: float | None = None
    snr: float | None = Field(default=None, alias="modrec:snr")


class Metadata(BaseModel):
    info: _Global = Field(alias="global")
    captures: list[_Segment] = []
    annotations: list[_Mark] = []
    text: bytes = b""
    """All of it, as the file has it."""

    @property
    def origin(self) -> int:
        """Indices count from core:offset, but some recorders count from the start of the file."""
        starts = [one.sample_start for one in self.captures]
        starts += [one.sample_start for one in self.annotations]
        return self.info.offset if min(starts, default=self.info.offset) >= self.info.offset else 0


def load(path: Path) -> tuple[Metadata, Array]:
    """A recording's metadata, and the bytes of its samples."""
    return _pair(path) if path.suffix.lower() in (META, DATA) else _archive(path)


def read(path: Path, options: ReadOptions) -> Capture:
    metadata, data = load(path)
    info = metadata.info
    if not _DATATYPE.fullmatch(info.datatype):
        raise InputError(
            f"{path}: core:datatype {info.datatype!r} is not a SigMF type with its byte order; "
            "write one such as cf32_le, ci16_le or cu8"
        )
    kind = dtype_info(info.datatype)
    dtype, parts = kind["component_dtype"], 2 if kind["is_complex"] else 1
    chosen = choose_channels(path, [()] * info.num_channels, options.channels)
    if parts * len(chosen) > 2:
        raise InputError(f"{path} has complex channels, so --channels must name one")
    columns = [channel * parts + part for channel in chosen for part in range(parts)]
    width = kind["sample_size"] * info.num_channels

    whole_file = _Segment().model_copy(update={"sample_start": info.offset})
    segments = sorted(metadata.captures, key=lambda one: one.sample_start) or [whole_file]
    origin = metadata.origin
    starts = np.array([0, *(one.sample_start - origin for one in segments[1:])])
    skipped = np.cumsum([one.header_bytes for one in segments])
    count, spare = divmod(data.shape[0] - int(skipped[-1]) - info.trailing_bytes, width)
    edges = np.append(starts, count)
    marks = tuple(_annotation(mark, origin, edges) for mark in metadata.annotations)
    needed = max([int(starts[-1]), *(mark.start + mark.length for mark in marks)])
    if spare or count < needed:
        cause = f"its metadata covers {needed:,}" if count < needed else "part of another"
        raise InputError(
            f"{path} is truncated, or core:datatype is wrong: it has {max(count, 0):,} "
            f"{info.datatype} samples, and {cause}; copy it again, or correct the metadata"
        )
    _check_hash(path, data, info.sha512)

    def fetch(start: int, stop: int) -> NDArray[Any]:
        first, last = np.searchsorted(starts, [start, stop - 1], side="right") - 1
        pieces = [
            data[
                skipped[n] + max(start, edges[n]) * width : skipped[n]
                + min(stop, edges[n + 1]) * width
            ]
            for n in range(first, last + 1)
        ]
        rows = np.concatenate(pieces).view(dtype).reshape(stop - start, -1)
        wanted = rows if columns == list(range(rows.shape[1])) else rows[:, columns]
        return from_channels(wanted, *zero_and_full_scale(dtype))

    provenance = parse_provenance(path, info.synthesis) if info.synthesis else None
    frequencies = {one.frequency for one in segments} - {None}
    return Capture(
        origin=str(path),
        sample_count=count,
        fetch=fetch,
        real=len(columns) == 1,
        sample_rate=info.sample_rate or None,
        centre_frequency=frequencies.pop() if len(frequencies) == 1 else None,
        annotations=marks,
        frame_length=marks[0].length if provenance and marks else None,
        provenance=provenance,
    )


def _annotation(mark: _Mark, origin: int, edges: NDArray[np.int64]) -> Annotation:
    start, length = mark.sample_start - origin, mark.sample_count
    if length is None:  # It then lasts to the end of its capture segment.
        length = max(0, int(edges[np.searchsorted(edges[:-1], start, side="right")]) - start)
    label = None if mark.label is None else str(mark.label).strip() or None
    return Annotation(start, length, label, mark.snr, mark.freq_lower_edge, mark.freq_upper_edge)


def _check_hash(path: Path, data: Array, expected: str | None) -> None:
    if not expected or data.shape[0] > storage.IN_MEMORY_BYTES:
        return
    if hashlib.sha512(data[:]).hexdigest() != expected.lower():
        raise InputError(
            f"{path}: the samples do not match core:sha512, so they are truncated or changed; "
            "copy them again, or remove that field"
        )


def _parse(path: Path, stream: IO[bytes]) -> Metadata:
    text = stream.read(LARGEST_METADATA + 1)
    if len(text) > LARGEST_METADATA:
        raise InputError(
            f"{path} has over {LARGEST_METADATA >> 20} MB of metadata; divide the recording"
        )
    try:
        return Metadata.model_validate(json.loads(text)).model_copy(update={"text": text})
    except ValidationError as error:
        first = error.errors()[0]
        where = "/".join(map(str, first["loc"])) or "the top level"
        raise InputError(f"{path}: {where}: {first['msg']}; correct the metadata") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: the metadata is not JSON ({error}); correct it") from error


def _pair(path: Path) -> tuple[Metadata, Array]:
    names = get_sigmf_filenames(path)
    meta = path if path.suffix.lower() == META else names["meta_fn"]
    if not meta.is_file():
        raise InputError(f"{path} has no {meta.name} beside it; add that, or give --format")
    with meta.open("rb") as stream:
        metadata = _parse(meta, stream)
    dataset = metadata.info.dataset
    if dataset and Path(dataset).name != dataset:
        raise InputError(f"{meta}: core:dataset must name a file beside it, not {dataset!r}")
    data = meta.with_name(dataset) if dataset else names["data_fn"]
    if not data.is_file():
        raise InputError(f"{meta} has no {data.name} beside it; copy the samples too")
    return metadata, DiskArray(data, 0, np.uint8, (data.stat().st_size,))


def _archive(path: Path) -> tuple[Metadata, Array]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            meta, data = _members(path, zipped.namelist())
            size = zipped.getinfo(data).file_size
            return _parse(path, zipped.open(meta)), _unpacked(path, zipped.open(data), size)
    with tarfile.open(path) as tar:
        meta, data = _members(path, [member.name for member in tar if member.isfile()])
        extract: Callable[[str], Any] = tar.extractfile
        metadata, member = _parse(path, extract(meta)), tar.getmember(data)
        with path.open("rb") as stream:
            compressed = stream.read(262)[257:] != b"ustar"
        if compressed or member.issparse():
            return metadata, _unpacked(path, extract(data), member.size)
        return metadata, DiskArray(path, member.offset_data, np.uint8, (member.size,))


def _members(path: Path, names: list[str]) -> tuple[str, str]:
    stems = [name.removesuffix(META) for name in names if name.endswith(META)]
    stems = [stem for stem in stems if stem + DATA in names and "/._" not in f"/{stem}"]
    if len(stems) != 1:
        raise InputError(
            f"{path} holds {len(stems)} recordings, not one; unpack it, and open the folder or "
            f"one {META} file"
        )
    return stems[0] + META, stems[0] + DATA


def _unpacked(path: Path, stream: IO[bytes], size: int) -> Array:
    check_room(path, size)
    return unpack(stream, np.dtype(np.uint8), (size,))
