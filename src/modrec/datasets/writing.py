"""Write synthesised frames as .npz, RadioML-style HDF5 or SigMF, a block at a time."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from modrec.datasets.batches import pool_size_for
from modrec.datasets.frames import FrameSet, Indices, Planes
from modrec.datasets.opening import open_data
from modrec.datasets.provenance import FORMAT_VERSION, RECORD_NAME, Provenance
from modrec.datasets.synthetic import preset_frames, resolve_preset
from modrec.errors import InputError, ModrecError
from modrec.files import atomic_file, nearest_folder
from modrec.progress import progress
from modrec.signals import Preset

MOST_SIGMF_FRAMES = 250_000  # Each has an annotation, and readers load them all.
SIGMF_VERSION = "1.2.0"
SIGMF_EXTENSION = {"name": "modrec", "version": "1.0.0", "optional": True}


def write_synthetic(
    preset: str | Preset,
    path: Path,
    count: int,
    *,
    seed: int = 0,
    snr: float | None = None,
    overwrite: bool = False,
) -> FrameSet:
    """Synthesise into `path`, whose extension gives the format, and return the same frames.

    A file that this function did not write is replaced only with `overwrite`.
    """
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"{path}: the output's name must end in {', '.join(_WRITERS)}")
    if suffix.startswith(".sigmf") and count > MOST_SIGMF_FRAMES:
        raise InputError(
            f"{path}: SigMF takes up to {MOST_SIGMF_FRAMES:,} frames, not {count:,}; "
            "write .h5 or .npz"
        )
    chosen = resolve_preset(preset, snr)
    frames = preset_frames(chosen, count, seed, workers=os.cpu_count() or 1)
    record = Provenance(
        format_version=FORMAT_VERSION,
        modrec_version=version("modrec"),
        preset=chosen.name,
        seed=seed,
        frames=count,
        classes=frames.classes,
        definition=chosen.model_dump(mode="json"),
    )
    try:
        _check_destination(path, 8 * count * frames.length, overwrite)
        _WRITERS[suffix](path, frames, record)
    except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from error
    except OSError as error:
        raise ModrecError(f"writing {path} failed: {error}") from error
    return frames


def _check_destination(path: Path, size: int, overwrite: bool) -> None:
    targets = _sigmf_pair(path) if path.suffix.lower().startswith(".sigmf-") else (path,)
    for target in targets:
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is not a regular file; name a file to write")
        if target.exists() and not overwrite and target.stat().st_size and not _is_ours(target):
            raise InputError(
                f"{target} exists, and `modrec synth` did not write it; "
                "choose another name, or give --force to replace it"
            )
    if size > (free := shutil.disk_usage(nearest_folder(path)).free):
        raise InputError(
            f"{path} would take {size / 1e9:,.1f} GB, and its disk has {free / 1e9:,.1f} GB free; "
            "ask for fewer frames"
        )


def _is_ours(path: Path) -> bool:
    try:
        opened = open_data(path)
    except InputError:
        return False
    return isinstance(opened, FrameSet) and opened.synthetic


def _blocks(frames: FrameSet) -> Iterator[tuple[Indices, Planes]]:
    with progress("Synthesising", len(frames)) as advance:
        for rows, x in frames.chunks(size=pool_size_for(frames.length, 1) // 2):
            yield rows, x
            advance(len(rows))


def _interleaved(x: Planes) -> Planes:
    return np.stack((x[:, 0], x[:, 1]), axis=-1)


def _write_npz(path: Path, frames: FrameSet, record: Provenance) -> None:
    header = {"descr": "<f4", "fortran_order": False, "shape": (len(frames), 2, frames.length)}
    small = {
        "y": frames.y,
        "classes": frames.classes,
        "snr": frames.snr,
        RECORD_NAME: record.model_dump_json(),
    }
    with atomic_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        with archive.open("X.npy", "w", force_zip64=True) as stream:
            npy.write_array_header_1_0(stream, header)
            for _, x in _blocks(frames):
                stream.write(x.data)
        for name, value in small.items():
            with archive.open(f"{name}.npy", "w") as stream:
                npy.write_array(stream, np.asarray(value))


def _write_hdf5(path: Path, frames: FrameSet, record: Provenance) -> None:
    import h5py

    snr = np.asarray(frames.snr)
    with atomic_file(path) as scratch, h5py.File(scratch, "w") as file:
        file.attrs[RECORD_NAME] = record.model_dump_json()
        file["classes"] = list(frames.classes)
        file["Z"] = (snr.astype(np.int64) if (snr == np.rint(snr)).all() else snr)[:, None]
        samples = file.create_dataset("X", (len(frames), frames.length, 2), np.float32)
        one_hot = file.create_dataset("Y", (len(frames), len(frames.classes)), np.int64)
        for rows, x in _blocks(frames):
            block = slice(rows[0], rows[-1] + 1)
            samples[block] = _interleaved(x)
            one_hot[block] = np.eye(len(frames.classes), dtype=np.int64)[frames.y[rows]]


def _sigmf_pair(path: Path) -> tuple[Path, Path]:
    return path.with_suffix(".sigmf-meta"), path.with_suffix(".sigmf-data")


def _write_sigmf_samples(stream: IO[bytes], frames: FrameSet, record: Provenance) -> bytes:
    """Write the samples, and return the metadata that describes them."""
    digest = hashlib.sha512()
    for _, x in _blocks(frames):
        samples = _interleaved(x).data
        digest.update(samples)
        stream.write(samples)
    info: dict[str, Any] = {
        "core:datatype": "cf32_le",
        "core:version": SIGMF_VERSION,
        "core:sample_rate": record.definition["sample_rate"],
        "core:description": "Synthetic frames, end to end; each annotation is one frame",
        "core:recorder": f"modrec {record.modrec_version}",
        "core:sha512": digest.hexdigest(),
        "core:extensions": [SIGMF_EXTENSION],
        "modrec:synthesis": record.model_dump(mode="json"),
    }
    annotations = [
        {
            "core:sample_start": number * frames.length,
            "core:sample_count": frames.length,
            "core:label": frames.classes[label],
            "modrec:snr": snr,
        }
        for number, (label, snr) in enumerate(
            zip(frames.y.tolist(), np.asarray(frames.snr).tolist(), strict=True)
        )
    ]
    captures = [{"core:sample_start": 0}]
    return json.dumps({"global": info, "captures": captures, "annotations": annotations}).encode()


def _write_sigmf_pair(path: Path, frames: FrameSet, record: Provenance) -> None:
    meta_path, data_path = _sigmf_pair(path)
    with atomic_file(meta_path) as meta, atomic_file(data_path) as data:
        with data.open("wb") as stream:
            meta.write_bytes(_write_sigmf_samples(stream, frames, record))
        # A kill between the two renames must not leave old labels on new samples.
        meta_path.unlink(missing_ok=True)


def _write_sigmf_archive(path: Path, frames: FrameSet, record: Provenance) -> None:
    # tarfile can only copy a member from a file, so the blocks are laid down here.
    def begin(suffix: str, size: int) -> None:
        member = tarfile.TarInfo(f"{path.stem}/{path.stem}{suffix}")
        member.size = size
        stream.write(bytes(-stream.tell() % tarfile.BLOCKSIZE) + member.tobuf())

    with atomic_file(path) as scratch, scratch.open("wb") as stream:
        begin(".sigmf-data", 8 * len(frames) * frames.length)
        metadata = _write_sigmf_samples(stream, frames, record)
        begin(".sigmf-meta", len(metadata))
        stream.write(metadata)
        stream.write(bytes(-stream.tell() % tarfile.BLOCKSIZE + 2 * tarfile.BLOCKSIZE))


_WRITERS = {
    ".npz": _write_npz,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".sigmf-meta": _write_sigmf_pair,
    ".sigmf-data": _write_sigmf_pair,
    ".sigmf": _write_sigmf_archive,
}
