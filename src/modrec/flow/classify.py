"""Run a model's recogniser over a file, an array or a live stream."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

import modrec
from modrec.datasets.capture import Capture, Samples
from modrec.datasets.frames import FrameSet
from modrec.datasets.layouts import FrameReader, as_capture, choose_layout, joined
from modrec.datasets.opening import open_data
from modrec.datasets.options import ReadOptions
from modrec.datasets.streams import Stream, open_pipe
from modrec.errors import InputError
from modrec.flow.short_frames import SHORTEST_SEARCHED, WholeFrames
from modrec.frontend.bursts.burst import Burst, overall_label
from modrec.progress import progress
from modrec.report.bursts import Axes, Classification

if TYPE_CHECKING:
    from modrec.classical.method import Method
    from modrec.emulator.model import Model


class Recogniser(Protocol):
    def feed(self, samples: Samples, /) -> list[Burst]: ...
    def skip(self, count: int, /) -> list[Burst]: ...
    def finish(self) -> list[Burst]: ...


Watcher = Callable[[int, Samples], None]
"""Is shown each stretch of samples, and where it starts."""
Recognisers = Callable[..., Recogniser]
"""Makes a new recogniser, given `real`."""

_BLOCK_SAMPLES = 1 << 19
_SMOOTH = 0.3  # The correlation of neighbouring values, above which they are not I and Q.


@dataclass(frozen=True)
class Source:
    capture: Capture
    axes: Axes
    kept: int | None = None
    """How much of each frame is classified, if not all."""

    @property
    def frame_length(self) -> int | None:
        return self.kept or self.axes.frame_length


def recognisers(
    model: str | PathLike[str] | Model | Method,
    only: str | Sequence[str] | None = None,
    source: Source | None = None,
) -> Recognisers:
    """For a stream, or for this `source`."""
    loaded = modrec.load(model) if isinstance(model, str | PathLike) else model
    listed = only.split(",") if isinstance(only, str) else only or ()
    names = tuple(filter(None, map(str.strip, listed)))
    if source and source.frame_length and source.frame_length < SHORTEST_SEARCHED:
        whole = WholeFrames(loaded, source.capture.origin, source.frame_length, names)
        return lambda real: whole
    make = partial(loaded.recogniser, only=names)
    make()  # A wrong class is refused before any input is taken.
    return make


def check_frequency(centre_frequency: float | None, sample_rate: float | None) -> None:
    if centre_frequency is not None and not (math.isfinite(centre_frequency) and sample_rate):
        raise InputError(
            f"--centre-frequency {centre_frequency:g} must be a number of hertz, and needs a "
            "sample rate; give --sample-rate too"
        )


def open_source(
    source: str | PathLike[str] | ArrayLike,
    options: ReadOptions,
    centre_frequency: float | None = None,
) -> Source:
    """A recording, or frames end to end. `options.length` cuts the one and shortens the others."""
    data = _open_file(source, options) if isinstance(source, str | PathLike) else None
    labels: list[str] = []
    if isinstance(data, FrameSet):
        labels = [data.classes[label] for label in data.y]
        capture = joined(Path(data.origin), FrameReader(len(data), data.length, False, data.fetch))
    else:
        capture = _from_array(source, options) if data is None else data
    if capture.frame_length and not capture.real:  # Frames of light are stored with Q at zero.
        capture = replace(capture, real=not any(x.imag.any() for _, x in capture.blocks()))
    rate = options.sample_rate or capture.sample_rate
    check_frequency(centre_frequency, rate)
    tuned = capture.centre_frequency if centre_frequency is None else centre_frequency
    length = capture.frame_length or options.length
    return Source(
        replace(capture, sample_rate=rate, centre_frequency=tuned),
        Axes(sample_rate=rate, centre_frequency=tuned, frame_length=length, frame_labels=labels),
        options.length,
    )


def _open_file(path: str | PathLike[str], options: ReadOptions) -> FrameSet | Capture:
    try:
        return open_data(path, options)
    except InputError as error:
        if Path(path).is_dir():
            raise InputError(f"{error}; or classify one recording at a time") from error
        # A real vector may be I and Q in turn, but those do not follow each other smoothly.
        if options.layout is None and "--layout" in str(error):
            with suppress(InputError):
                signal = open_data(path, options.model_copy(update={"layout": "L"}))
                if isinstance(signal, Capture) and _is_smooth(signal):
                    return signal
        raise


def _is_smooth(capture: Capture) -> bool:
    x = capture.read(0, 1 << 22).real.astype(float)
    even, odd = x[::2] - x[::2].mean(), x[1::2] - x[1::2].mean()
    return bool(min(even @ odd, odd[:-1] @ even[1:]) > _SMOOTH * max(even @ even, odd @ odd))


def _from_array(samples: Any, options: ReadOptions) -> Capture:
    array, name = np.asarray(samples), Path("the array")
    given = options.layout or ("L" if array.ndim == 1 else None)
    return as_capture(name, array, choose_layout(name, array, given, None, frames_first=True))


def classify_source(
    source: Source, make: Recognisers, watch: Watcher | None = None
) -> Classification:
    capture, length = source.capture, source.axes.frame_length
    size = length * max(1, _BLOCK_SAMPLES // 8 // length) if length else _BLOCK_SAMPLES
    bursts: list[Burst] = []
    recogniser = make(real=capture.real)
    with progress("classify", len(capture)) as advance:
        for start, block in capture.blocks(size):
            if watch:
                watch(start, block)
            if length:
                for first in range(0, len(block), length):
                    frame = block[first : first + length][: source.kept]
                    found = _alone(make(real=capture.real), frame)
                    bursts += (replace(b, start=b.start + start + first) for b in found)
            else:
                bursts += recogniser.feed(block)
            advance(len(block))
    bursts += recogniser.finish()
    bursts.sort(key=lambda burst: (burst.start, burst.centre))
    return Classification(
        label=overall_label(bursts), bursts=bursts, samples=len(capture), axes=source.axes
    )


def _alone(recogniser: Recogniser, frame: Samples) -> Iterable[Burst]:
    return [*recogniser.feed(frame), *recogniser.finish()]


def is_live(name: str) -> bool:
    return name == "-" or name.startswith(("tcp://", "ipc://")) or Path(name).is_fifo()


def open_stream(name: str, options: ReadOptions, *, drop: bool = False) -> Stream:
    for option in options.model_fields_set - {"format", "sample_rate"}:
        raise InputError(f"--{option} is for files, and {name} is a stream; leave it out")
    if name.startswith(("tcp://", "ipc://")):
        from modrec.datasets.zeromq import open_zeromq

        return open_zeromq(name, options.format, drop=drop)
    return open_pipe(name, options.format, drop=drop)


def listen(stream: Stream, make: Recognisers, watch: Watcher | None = None) -> Iterator[Burst]:
    """Each burst as it ends, until the stream ends or is stopped."""
    recogniser = make(real=stream.real)
    for gap, samples in stream:
        if watch:
            watch(stream.position - len(samples), samples)
        if gap:
            yield from recogniser.skip(gap)
        yield from recogniser.feed(samples)
    yield from recogniser.finish()
