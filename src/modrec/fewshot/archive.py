"""Named arrays as `.npz`, read without trust: no pickles, and a limit on the unpacked size."""

from __future__ import annotations

import io
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

MAX_BYTES = 1 << 28
DAMAGE = (
    *(EOFError, KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError),
    *(TokenError, zipfile.BadZipFile, zlib.error),
)
"""What reading a damaged archive, or using its arrays, can raise."""


def write_archive(file: Path | IO[bytes], arrays: Mapping[str, Any]) -> None:
    """Unlike `np.savez`, this takes any file name as it is."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in arrays.items():
            stream = io.BytesIO()
            np.save(stream, value, allow_pickle=False)
            archive.writestr(
                zipfile.ZipInfo(f"{name}.npy"), stream.getvalue(), zipfile.ZIP_DEFLATED
            )


def read_archive(file: Path | IO[bytes]) -> dict[str, Any]:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MiB")
        return {
            name.removesuffix(".npy"): _array(archive.read(name)) for name in archive.namelist()
        }


def _array(data: bytes) -> Any:
    """`np.load` would first allocate whatever size the header claims."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
    return values.reshape(shape, order="F" if fortran else "C")
