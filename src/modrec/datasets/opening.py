"""Open any supported file or folder, as labelled frames or as a recording."""

from __future__ import annotations

import csv
import lzma
import struct
import tarfile
import zipfile
import zlib
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path

import numpy as np

from modrec.datasets.capture import Capture
from modrec.datasets.cutting import cut_frames
from modrec.datasets.folders import labelled_captures
from modrec.datasets.formats import identify
from modrec.datasets.frames import FrameSet
from modrec.datasets.options import NO_OPTIONS, ReadOptions
from modrec.datasets.readers.recordings import RAW_TYPES, read_raw
from modrec.datasets.variables import names_samples
from modrec.errors import InputError

# Imported on use, as h5py, SciPy and sigmf each take a noticeable time to load.
_READERS = {
    "npz": ("containers", "read_npz"),
    "npy": ("containers", "read_npy"),
    "hdf5": ("containers", "read_hdf5"),
    "mat": ("containers", "read_mat"),
    "pickle": ("pickles", "read"),
    "csv": ("csv_files", "read"),
    "wav": ("recordings", "read_wav"),
    "sigmf": ("sigmf_files", "read"),
}
# What the parsing libraries raise on a damaged file.
_DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
    *(RuntimeError, UnboundLocalError, Warning, csv.Error, lzma.LZMAError, struct.error),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error),
)
_SAMPLES_CHECKED_AT_ONCE = 1 << 23


def open_data(path: str | PathLike[str], options: ReadOptions = NO_OPTIONS) -> FrameSet | Capture:
    """Labelled frames if the file or folder is a set of them, and otherwise a recording."""
    opened = open_any(locate(path), options)
    if isinstance(opened, Capture) and not opened.provenance:
        return opened
    return as_frames(path, opened, options, None)


def open_frames(
    path: str | PathLike[str],
    options: ReadOptions = NO_OPTIONS,
    *,
    default_length: int | None = None,
) -> FrameSet:
    """Labelled frames. Recordings are cut to `options.length`, or else to `default_length`."""
    return as_frames(path, open_any(locate(path), options), options, default_length)


def open_capture(path: str | PathLike[str], options: ReadOptions = NO_OPTIONS) -> Capture:
    opened = open_any(locate(path), options)
    if not isinstance(opened, Capture):
        raise InputError(f"{path} is a labelled set, not a recording; use `modrec evaluate` on it")
    return opened


def locate(path: str | PathLike[str]) -> Path:
    """The path itself, the SigMF recording of that name, or the `X.npy` of a folder of arrays."""
    place = Path(path).expanduser()
    if place.is_dir():
        sets = [
            file
            for file in place.iterdir()
            if file.is_file() and (names_samples(file) or file.stem == f"{place.name.lower()}_data")
        ]
        return sets[0] if len(sets) == 1 else place
    for candidate in (place, Path(f"{place}.sigmf-meta")):
        if candidate.is_file():
            return candidate
    cause = "is not a regular file" if place.exists() else "does not exist"
    raise InputError(f"{place} {cause}; name a data file, or a folder with a folder for each class")


def open_any(path: Path, options: ReadOptions) -> FrameSet | Capture | list[Capture]:
    """What `locate` found, before any recording is cut into frames. A folder gives a list."""
    if path.is_dir():
        return labelled_captures(path, lambda file: _open_file(file, options))
    return _open_file(path, options)


def _open_file(path: Path, options: ReadOptions) -> FrameSet | Capture:
    kind = "data"
    try:
        kind = identify(path, options.format)
        if kind in RAW_TYPES:
            opened = read_raw(path, options, kind=kind)
        else:
            module, function = _READERS[kind]
            reader = getattr(import_module(f"modrec.datasets.readers.{module}"), function)
            opened = reader(path, options)
        if isinstance(opened, Capture):
            opened.read(0, 1)
            return replace(opened, sample_rate=options.sample_rate or opened.sample_rate)
        opened.read([0])
        return opened
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory; save it as HDF5 or .npz") from error
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{error.filename}: {error.strerror}; make it readable") from error
    except _DAMAGE as error:
        detail = " ".join(str(error).split())[:200] or "it ends early"
        raise InputError(
            f"{path} is truncated, damaged or not {kind} ({detail}); copy it again, "
            "or give its --format"
        ) from error


def as_frames(
    path: str | PathLike[str],
    opened: FrameSet | Capture | list[Capture],
    options: ReadOptions,
    default_length: int | None,
) -> FrameSet:
    if isinstance(opened, FrameSet):
        frames = _shortened(opened, options.length or opened.length)
    else:
        captures = opened if isinstance(opened, list) else [opened]
        frames = cut_frames(str(path), captures, options.length, default_length)
    if len(frames) * frames.length <= _SAMPLES_CHECKED_AT_ONCE:
        frames.read(np.arange(len(frames)))  # A larger set is checked as it is read.
    return frames


def _shortened(frames: FrameSet, length: int) -> FrameSet:
    if length > frames.length:
        raise InputError(
            f"{frames.origin} has frames of {frames.length} samples, fewer than --length {length}; "
            "leave that option out, or give a smaller one"
        )
    return replace(frames, length=length, fetch=lambda rows: frames.fetch(rows)[:, :, :length])
