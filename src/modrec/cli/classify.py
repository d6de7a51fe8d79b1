"""`modrec classify`."""

from __future__ import annotations

import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modrec.cli.burst_printers import JsonObject, Printer, Table
from modrec.cli.common import AsJson
from modrec.cli.inspect_data import check_picture_name
from modrec.cli.reading import with_read_options
from modrec.errors import InputError
from modrec.files import can_write

if TYPE_CHECKING:
    from collections.abc import Sequence

    from modrec.datasets.annotations import Annotator
    from modrec.datasets.streams import Stream
    from modrec.flow.classify import Recognisers, Source
    from modrec.frontend.bursts.burst import Burst
    from modrec.report.bursts import Axes
    from modrec.report.spectrogram import Spectrogram

_MOST_LIVE_BOXES = 20_000


@with_read_options
def classify(
    capture: Annotated[
        str,
        typer.Argument(
            metavar="CAPTURE",
            help="A file, - for standard input, or a ZeroMQ address such as tcp://127.0.0.1:5555.",
        ),
    ],
    model: Annotated[
        str,
        typer.Option("--model", metavar="MODEL", help="A saved model, or one from `modrec list`."),
    ] = "general",
    only: Annotated[
        str | None, typer.Option(metavar="A,B", help="Narrow the choice of classes.")
    ] = None,
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a spectrogram with labelled boxes.")
    ] = None,
    annotate: Annotated[
        bool, typer.Option("--annotate", help="Write NAME.modrec.sigmf-meta beside the capture.")
    ] = False,
    annotations: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the annotations to this .sigmf-meta.")
    ] = None,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Add them to the capture's own SigMF metadata.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Let the annotations replace another file.")
    ] = False,
    drop: Annotated[
        bool,
        typer.Option("--drop", help="When behind a live radio, drop samples and count them."),
    ] = False,
    centre_frequency: Annotated[
        float | None, typer.Option(metavar="HZ", help="The frequency that was tuned to.")
    ] = None,
    json_lines: Annotated[
        bool, typer.Option("--json-lines", help="A line of JSON for each burst, and one to sum up.")
    ] = False,
    *,
    reading: dict[str, Any],
    as_json: AsJson = False,
) -> None:
    """Find the bursts in a recording or a live stream, and name their modulations."""
    from modrec.datasets.options import ReadOptions
    from modrec.flow import classify as flow
    from modrec.report.bursts import Axes

    check_picture_name(picture)
    if picture and not can_write(picture):
        raise InputError(f"cannot write {picture}; choose another place")
    if annotations and in_place:
        raise InputError("--annotations names a new file, and --in-place wants none; give one")
    printer = Printer if json_lines else JsonObject if as_json else Table
    options, annotating = ReadOptions(**reading), annotate or in_place or annotations
    if flow.is_live(capture):
        if annotating:
            raise InputError(
                f"{capture} is a stream, which leaves no samples to annotate; "
                "record it, as with tee, and classify the file"
            )
        flow.check_frequency(centre_frequency, options.sample_rate)
        stream = flow.open_stream(capture, options, drop=drop)
        axes = Axes(sample_rate=options.sample_rate, centre_frequency=centre_frequency)
        _classify_live(stream, flow.recognisers(model, only), printer(axes), picture)
        return

    source, annotator = flow.open_source(capture, options, centre_frequency), None
    if annotating:
        from modrec.datasets.annotations import Annotator

        if source.axes.frame_labels:
            raise InputError(
                f"{capture} is a labelled set, not a recording to annotate; use --json"
            )
        annotator = Annotator(
            capture=source.capture,
            options=options,
            target=annotations,
            in_place=in_place,
            overwrite=force,
        )
        annotator.check()
    make = flow.recognisers(model, only, source)
    _classify_file(source, make, annotator, picture, printer(source.axes))


def _classify_file(
    source: Source,
    make: Recognisers,
    annotator: Annotator | None,
    picture: Path | None,
    printer: Printer,
) -> None:
    from modrec.flow.classify import classify_source

    capture, axes = source.capture, source.axes
    spectrogram = _spectrogram(len(capture), capture.real) if picture else None
    result = classify_source(source, make, spectrogram.add if spectrogram else None)
    summary = result.summary()
    if annotator:
        summary["annotations"] = str(annotator.write(result.bursts))
    if picture and spectrogram:
        name = Path(capture.origin).name  # Pictures get passed around.
        _draw(spectrogram, f"{name}: {result.label}", result.bursts, axes, picture)
        summary["picture"] = str(picture)

    with _until_output_closes():
        for burst in result.bursts:
            printer.add(burst)
        printer.end(summary)
        if isinstance(printer, Table):
            print(*_closing_lines(capture.origin, summary), sep="\n")


def _classify_live(
    stream: Stream, make: Recognisers, printer: Printer, picture: Path | None
) -> None:
    from modrec.flow.classify import listen
    from modrec.report.bursts import Tally

    axes = printer.axes
    tally, boxes = Tally(), deque["Burst"](maxlen=_MOST_LIVE_BOXES if picture else 0)
    spectrogram = _spectrogram(None, stream.real) if picture else None
    with _on_interrupt(stream.stop), _until_output_closes():
        for burst in listen(stream, make, spectrogram.add if spectrogram else None):
            tally.add(burst)
            boxes.append(burst)
            printer.add(burst)
    summary = {
        "label": tally.label,
        "samples": stream.position,
        "sample_rate": axes.sample_rate,
        "centre_frequency": axes.centre_frequency,
        "by_label": dict(tally.counts.most_common()),
        "dropped": stream.dropped,
        "held_up": stream.held_up,
    }
    if picture and spectrogram:
        _draw(spectrogram, f"{stream.origin}: {tally.label}", list(boxes), axes, picture)
        summary["picture"] = str(picture)
    print(*_closing_lines(stream.origin, summary), sep="\n", file=sys.stderr)
    with _until_output_closes():
        printer.end(summary)


def _closing_lines(origin: str, summary: dict[str, Any]) -> Iterator[str]:
    total, rate = sum(summary["by_label"].values()), summary["sample_rate"]
    bursts = f"{total:,} bursts" if total > 1 else ("no bursts", "1 burst")[total]
    extent = f"{summary['samples'] / rate:.4g} s" if rate else f"{summary['samples']:,} samples"
    if "by_frame" in summary:
        extent = f"{len(summary['by_frame']):,} frames"
    counts = ", ".join(f"{count:,} {label}" for label, count in summary["by_label"].items())
    line = f"{origin}: {summary['label']}; {bursts} in {extent}"
    line += f" ({counts})" if len(summary["by_label"]) > 1 else ""
    yield line + (f"; {summary['dropped']:,} samples dropped" if "dropped" in summary else "")
    if total and not rate:
        yield "Times are in samples, and frequencies in cycles a sample; --sample-rate gives units."
    if "accuracy" in summary:
        yield f"{summary['accuracy']:.1%} of the frames got the label that the file gives them."
    if summary.get("held_up"):
        yield (
            "The sender had to wait. A file loses nothing by that, but a radio does; "
            "for a radio, give --drop to count the loss."
        )
    for output in ("annotations", "picture"):
        if output in summary:
            yield f"{output.capitalize()}: {summary[output]}"


def _spectrogram(samples: int | None, real: bool) -> Spectrogram:
    from modrec.report.spectrogram import Spectrogram

    return Spectrogram(samples, real=real)


def _draw(
    spectrogram: Spectrogram, title: str, bursts: Sequence[Burst], axes: Axes, path: Path
) -> None:
    from modrec.report.gallery import save_figure

    save_figure(spectrogram.figure(title, bursts, axes), path)


@contextmanager
def _on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM calls `stop`, and a second does what it always does."""

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    for number in earlier:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()


@contextmanager
def _until_output_closes() -> Iterator[None]:
    """A reader such as `head` may leave early, and that is no error."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
