"""Raw I/Q and WAV recordings."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modrec.datasets.capture import Capture, from_channels
from modrec.datasets.options import ReadOptions
from modrec.datasets.readers.channels import choose_channels
from modrec.datasets.storage import Array, DiskArray, check_loadable
from modrec.errors import InputError

RAW_TYPES = {"cu8": "u1", "cs8": "i1", "cs16": "<i2", "cf32": "<f4", "cf64": "<f8", "f32": "<f4"}
GQRX_NAME = re.compile(r"gqrx_\d+_\d+_(\d+)_(\d+)_fc")

_RTL_SDR_ZERO = 127.5
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
_QUANTITY = re.compile(r"(?<![^_\- ])(\d+(?:\.\d+)?)([kmg]?)(hz|sps|)(?![^_\- ])", re.IGNORECASE)
_PROBES, _PROBE_BYTES = 16, 4096


def zero_and_full_scale(dtype: np.dtype[Any]) -> tuple[float, float]:
    half = 1 if dtype.kind == "f" else 2.0 ** (8 * dtype.itemsize - 1)
    return half if dtype.kind == "u" else 0, half


def raw_type(kind: str) -> tuple[np.dtype[Any], int, float, float]:
    """The type of a value, the values in a sample, and their zero and full scale."""
    dtype = np.dtype(RAW_TYPES[kind])
    zero, full_scale = zero_and_full_scale(dtype)
    width = 2 if kind.startswith("c") else 1
    return dtype, width, _RTL_SDR_ZERO if kind == "cu8" else zero, full_scale


def read_raw(path: Path, options: ReadOptions, *, kind: str) -> Capture:
    dtype, width, zero, full_scale = raw_type(kind)
    count, spare = divmod(path.stat().st_size, width * dtype.itemsize)
    if spare:
        raise InputError(
            f"{path} ends {spare} bytes into a {kind} sample, so it is truncated or of another "
            "type; copy it again, or give --format"
        )
    if options.format is None and (doubt := _doubt(path, dtype, zero, full_scale)):
        raise InputError(
            f"{path} is named as {kind}, but {doubt}; give its type with --format "
            f"(--format {kind} reads it as named)"
        )
    array = DiskArray(path, 0, dtype, (count, width))
    rate, frequency = _from_name(path)
    return Capture(
        origin=str(path),
        sample_count=count,
        fetch=lambda start, stop: from_channels(array[start:stop], zero, full_scale),
        real=width == 1,
        sample_rate=rate,
        centre_frequency=frequency,
    )


def read_wav(path: Path, options: ReadOptions) -> Capture:
    rate, array = wav_samples(path)
    count = array.shape[1]
    given = options.channels or (("1", "2") if count == 2 else None)
    chosen = choose_channels(path, [()] * count, given)
    levels = zero_and_full_scale(array.dtype)
    return Capture(
        origin=str(path),
        sample_count=array.shape[0],
        fetch=lambda start, stop: from_channels(array[start:stop][:, chosen], *levels),
        real=len(chosen) == 1,
        sample_rate=float(rate) or None,
        centre_frequency=_from_name(path)[1],
    )


def wav_samples(path: Path) -> tuple[int, Array]:
    from scipy.io import wavfile

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wavfile.WavFileWarning)  # Recorders add their own chunks.
        warnings.filterwarnings("error", "Reached EOF")
        try:
            rate, mapped = wavfile.read(path, mmap=True)
        except ValueError as error:
            if "container size" not in str(error):
                raise
            check_loadable(path, path.stat().st_size)  # 24-bit samples cannot be mapped.
            rate, loaded = wavfile.read(path)
            return rate, loaded.reshape(len(loaded), -1)
    shape = len(mapped), mapped.shape[1] if mapped.ndim > 1 else 1
    return rate, DiskArray(path, mapped.offset or 0, mapped.dtype, shape)


def _from_name(path: Path) -> tuple[float | None, float | None]:
    """Sample rate and centre frequency, as rtl_433, Gqrx, SDR# and others put them in a name."""
    if gqrx := GQRX_NAME.fullmatch(path.stem):
        return float(gqrx[2]) or None, float(gqrx[1])
    rate = frequency = None
    for number, prefix, unit in _QUANTITY.findall(path.stem):
        value = round(float(number) * _PREFIXES[prefix.lower()], 3) or None
        if unit.lower() == "sps" or (prefix, unit) == ("k", ""):
            rate = value
        elif unit or prefix == "M":
            frequency = value
    return rate, frequency


def _doubt(path: Path, dtype: np.dtype[Any], zero: float, full_scale: float) -> str | None:
    """Why the bytes cannot well be samples of this type. Bytes of any type parse as any other."""
    pieces = path.stat().st_size // _PROBE_BYTES
    if pieces == 0:
        return None
    array = DiskArray(path, 0, np.uint8, (pieces, _PROBE_BYTES))
    places = np.unique(np.linspace(0, pieces - 1, _PROBES).astype(int))
    probes = np.concatenate([array[place : place + 1] for place in places])
    if dtype.kind == "f":
        return None if _like_floats(probes.view(dtype)) else "its values are not those of a signal"
    levels = np.abs(probes.view(dtype) - np.float32(zero)) / full_scale
    # Strong integers can pass for floats, but then they also do half a float further on.
    if _like_floats(probes.view("<f4")) and not _like_floats(probes.ravel()[2:-2].view("<f4")):
        return "its bytes look like 32-bit floats"
    if levels.mean(axis=1).min() > 0.9:
        return "nearly every sample is at full scale, as when signed and unsigned are mixed up"
    low, high = (probes.view(np.int8)[:, part::2].std() for part in (0, 1))
    if dtype.kind == "i" and dtype.itemsize == 1 and 0 < 4 * high < low:
        return "its bytes look like 16-bit samples"
    return None


def _like_floats(values: NDArray[Any]) -> bool:
    with np.errstate(invalid="ignore"):
        sizes = np.abs(values[values != 0])
        return sizes.size == 0 or bool(((sizes > 1e-20) & (sizes < 1e10)).mean() > 0.9)
