"""Which axis of an array is which: N counts frames, L counts samples, and 2 is I and Q."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from modrec.datasets.capture import Capture, from_channels
from modrec.datasets.frames import Indices
from modrec.datasets.options import Layout
from modrec.datasets.storage import Array, rows_along, take
from modrec.errors import InputError

_MEANINGS = {
    "NL2": "a frame a row, I and Q alternating",
    "N2L": "a frame a row, all of I then all of Q",
    "NL": "a frame a row",
    "LN": "a frame a column",
    "L": "one real signal",
    "L2": "I and Q alternating",
}


class FrameReader(NamedTuple):
    frames: int
    length: int
    real: bool
    fetch: Callable[[Indices], NDArray[Any]]


def is_complex(array: Array) -> bool:
    return array.dtype.kind == "c" or array.dtype.names == ("real", "imag")


def choose_layout(
    path: Path, array: Array, given: str | None, frames: int | None, *, frames_first: bool
) -> str:
    """`frames` counts the labels, if any. NumPy's custom is `frames_first`; MATLAB has none."""
    described = f"{path}: the samples are {array.dtype} {array.shape}"
    if array.dtype.kind not in "iuf" and not is_complex(array):
        raise InputError(f"{described}, not numbers; name the samples with --variable")
    if 0 in array.shape:
        raise InputError(f"{described}, which is empty; save the file again with its samples")
    possible = [layout for layout in get_args(Layout) if _fits(array, layout)]
    if given is not None and given not in possible:
        raise InputError(
            f"{described}, which --layout {given} does not fit; "
            f"layouts that do: {', '.join(possible) or 'none'}"
        )
    possible = [given] if given else possible
    if not possible:
        raise InputError(f"{described}; save frames as real (N, 2, L) or complex (N, L)")
    fitting = [one for one in possible if frames in (None, _frame_count(array, one))]
    if not fitting:
        raise InputError(f"{described}, but there are {frames} labels; save one for each frame")
    if len(_long_axes(array)) == 2 and {"L2", "2L"} & set(fitting):
        fitting = [layout for layout in fitting if "N" not in layout]
    elif frames_first and any(layout[0] == "N" for layout in fitting):
        fitting = [layout for layout in fitting if layout[0] == "N"]
    if len(fitting) > 1:
        flat = len(_long_axes(array)) < 3
        choices = (
            f"{one} ({_MEANINGS[one]})" if flat and one in _MEANINGS else one for one in fitting
        )
        raise InputError(
            f"{described}, which can be read in more than one way; "
            f"give --layout {' or '.join(choices)}"
        )
    if array.dtype.kind == "u" and "2" in fitting[0]:
        raise InputError(
            f"{described}, and unsigned I and Q have no known zero; subtract the mid-point and "
            "save them signed"
        )
    return fitting[0]


def frame_reader(path: Path, array: Array, layout: str) -> FrameReader:
    rows = rows_along(array, _long_axes(array)[layout.index("N")], path)
    within = layout.replace("N", "")
    length = math.prod(rows.shape[1:]) // (2 if "2" in within else 1)

    def fetch(numbers: Indices) -> NDArray[Any]:
        block = take(rows, numbers).reshape(len(numbers), -1)
        if within == "2L":
            return block.reshape(-1, 2, length)
        if within == "L2":
            return block.reshape(-1, length, 2).transpose(0, 2, 1)
        return np.stack(_parts(block), axis=1)

    return FrameReader(rows.shape[0], length, within == "L" and not is_complex(array), fetch)


def as_capture(path: Path, array: Array, layout: str) -> Capture:
    """A recording, or unlabelled frames end to end."""
    if "N" in layout:
        return joined(path, frame_reader(path, array, layout))
    axes = _long_axes(array)
    rows = rows_along(array, axes[layout.index("L")], path)
    per_sample = len(layout) // len(axes)  # 2 if I and Q alternate along the one axis.

    def fetch(start: int, stop: int) -> NDArray[Any]:
        block = rows[start * per_sample : stop * per_sample].reshape(stop - start, -1)
        return from_channels(np.hstack(_parts(block)) if is_complex(array) else block)

    return Capture(
        origin=str(path),
        sample_count=rows.shape[0] // per_sample,
        fetch=fetch,
        real=layout == "L" and not is_complex(array),
    )


def joined(path: Path, reader: FrameReader) -> Capture:
    def fetch(start: int, stop: int) -> NDArray[Any]:
        first, skip = divmod(start, reader.length)
        planes = reader.fetch(np.arange(first, -(-stop // reader.length)))
        return from_channels(planes.transpose(0, 2, 1).reshape(-1, 2)[skip : skip + stop - start])

    return Capture(
        origin=str(path),
        sample_count=reader.frames * reader.length,
        fetch=fetch,
        real=reader.real,
        frame_length=reader.length,
    )


def _parts(block: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return (block["real"], block["imag"]) if block.dtype.names else (block.real, block.imag)


def _long_axes(array: Array) -> list[int]:
    """Axes of size 1, such as Keras and MATLAB add, mean nothing."""
    return [axis for axis, size in enumerate(array.shape) if size > 1]


def _fits(array: Array, layout: str) -> bool:
    sizes = [array.shape[axis] for axis in _long_axes(array)]
    if "2" in layout and is_complex(array):
        return False
    if len(sizes) == len(layout):
        return "2" not in layout or sizes[layout.index("2")] == 2
    flattened = layout in ("NL2", "N2L", "L2") and len(sizes) == len(layout) - 1
    return flattened and sizes[-1] % 2 == 0 and sizes[-1] > 2


def _frame_count(array: Array, layout: str) -> int:
    return array.shape[_long_axes(array)[layout.index("N")]] if "N" in layout else 1
