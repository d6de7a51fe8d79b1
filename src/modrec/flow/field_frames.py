"""A file from the field as frames for one model: labelled or not, and tuned as `classify` tunes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np

from modrec.datasets.capture import Annotation, Capture
from modrec.datasets.cutting import cut_frames
from modrec.datasets.frames import FrameSet, Indices, Planes
from modrec.datasets.opening import as_frames, locate, open_any
from modrec.datasets.options import ReadOptions
from modrec.emulator.model import Model
from modrec.errors import InputError
from modrec.flow.classify import Source, classify_source, recognisers
from modrec.frontend.bursts.burst import UNKNOWN
from modrec.frontend.bursts.cutting import frames_of
from modrec.frontend.bursts.tracking import BLOCK
from modrec.frontend.gain import as_planes
from modrec.intnet.burst_profile import burst_profile
from modrec.progress import log, progress
from modrec.report.bursts import Axes

_UNLABELLED = "unlabelled"
_LONGEST_STRETCH = 1 << 20
_MOST_TUNED_SAMPLES = 1 << 24  # Of one class.


@dataclass(frozen=True)
class FieldFrames:
    """Without labels, `places` has the start and length of each frame's samples in the file."""

    frames: FrameSet
    places: Indices | None = None
    tuned: bool = False


def open_field_frames(
    path: str | PathLike[str], options: ReadOptions, model: Model, label: str | None = None
) -> FieldFrames:
    """`label` names all of a file that has no labels."""
    if model.file.front_end is None:
        raise InputError(f"{model.path} does not take I/Q frames; use a model that does")
    length, opened = model.file.front_end.length, open_any(locate(path), options)
    listed = opened if isinstance(opened, list) else [opened]
    captures = [_without_unknown(each) for each in listed if isinstance(each, Capture)]
    bare = isinstance(opened, Capture) and not any(mark.label for mark in captures[0].annotations)
    if label is not None and not bare:
        raise InputError(f"{path} has labels of its own; leave --label out")
    period = burst_profile(model.file.metadata).period
    tuned = bool(period and captures and not any(capture.frame_length for capture in captures))
    if bare:
        captures = [_marked(captures[0], _UNLABELLED if label is None else label, model, tuned)]
    places = None
    if period and tuned:
        frames, places = _tuned(str(path), captures, length, period)
    else:
        frames = as_frames(path, captures or opened, options, length)
    if frames.length != length:
        remedy = f"give --length {length}" if frames.length > length else "use longer frames"
        raise InputError(
            f"{path}: its frames have {frames.length} samples and {model.path} takes {length}; "
            + remedy
        )
    if not bare or label is not None:
        return FieldFrames(frames, tuned=tuned)
    if places is None:
        stride = captures[0].frame_length or length
        starts = [np.arange(m.length // stride) * stride + m.start for m in captures[0].annotations]
        places = np.column_stack([np.concatenate(starts), np.full(len(frames), length)])
    return FieldFrames(frames, places, tuned)


def retuned(frames: Planes, period: float) -> Planes:
    """What `classify` gives the model for each of these frames alone."""
    length, real = frames.shape[2], not frames[:, 1].any()
    tuned = [frames_of(i + 1j * q, length=length, period=period, real=real)[0] for i, q in frames]
    return as_planes(np.array(tuned), length)


def _without_unknown(capture: Capture) -> Capture:
    """`classify` writes this label on bursts that it cannot name. It is no class."""
    marks = (m._replace(label=None) if m.label == UNKNOWN else m for m in capture.annotations)
    return replace(capture, annotations=tuple(marks))


def _marked(capture: Capture, label: str, model: Model, find_bursts: bool) -> Capture:
    marks: Sequence[Annotation] = capture.annotations
    if not marks and find_bursts:
        # At this sample rate, the edges that `_band` reads are in cycles a sample.
        capture = replace(capture, sample_rate=1.0, centre_frequency=0.0)
        marks = []
        for burst in classify_source(Source(capture, Axes()), recognisers(model)).bursts:
            low, high = (burst.centre + side * burst.bandwidth for side in (-0.5, 0.5))
            marks.append(Annotation(burst.start, burst.length, None, None, low, high))
        if not marks:
            raise InputError(f"{capture.origin}: no signal was found in it; record one")
    marks = marks or [Annotation(0, len(capture), None)]
    return replace(capture, annotations=tuple(mark._replace(label=label) for mark in marks))


def _tuned(
    origin: str, captures: Sequence[Capture], length: int, period: float
) -> tuple[FrameSet, Indices]:
    """The frames of the labelled stretches, and the stretch that each came from."""
    stretches = [
        (
            capture,
            mark._replace(start=mark.start + at, length=min(mark.length - at, _LONGEST_STRETCH)),
        )
        for capture in captures
        for mark in capture.annotations
        if mark.label
        for at in range(0, mark.length, _LONGEST_STRETCH)
    ]
    parts, places, taken = [], [], dict[str | None, int]()
    with progress("tuning", len(stretches)) as advance:
        for capture, mark in stretches:
            advance(1)
            if taken.get(mark.label, 0) >= _MOST_TUNED_SAMPLES or mark.start >= len(capture):
                continue
            # The same blocks as `classify` takes, so that the burst is tuned in the same way.
            first, before = mark.start // BLOCK * BLOCK, mark.start % BLOCK
            samples = capture.read(first, -(-(before + mark.length) // BLOCK) * BLOCK)
            band, own = _band(capture, mark), slice(before, before + mark.length)
            x = frames_of(
                samples, *band, length=length, period=period, real=capture.real, within=own
            ).ravel()
            taken[mark.label] = taken.get(mark.label, 0) + len(x)
            parts.append(
                Capture(
                    origin=capture.origin,
                    sample_count=len(x),
                    fetch=lambda start, stop, x=x: x[start:stop],  # type: ignore[misc]
                    annotations=(Annotation(0, len(x), mark.label),),
                )
            )
            places += [(mark.start, mark.length)] * (len(x) // length)
    if len(parts) < len(stretches):
        log.info("%s: used %d of its %d stretches", origin, len(parts), len(stretches))
    return cut_frames(origin, parts, length, None), np.array(places)


def _band(capture: Capture, mark: Annotation) -> tuple[float | None, float | None]:
    """SigMF's edges are radio frequencies, though some tools write them about zero."""
    if mark.low_frequency is not None and mark.high_frequency is not None and capture.sample_rate:
        edges = np.array([mark.low_frequency, mark.high_frequency])
        for centre in (capture.centre_frequency or 0, 0):
            low, high = np.clip((edges - centre) / capture.sample_rate, -0.5, 0.5).tolist()
            if low < high:
                return low, high
    return None, None
