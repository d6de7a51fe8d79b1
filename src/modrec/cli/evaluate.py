"""`modrec evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from modrec.cli.common import AsJson, ModelArgument, print_json, print_table
from modrec.cli.reading import with_read_options


@with_read_options
def evaluate(
    model: ModelArgument,
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Labelled frames.")],
    only: Annotated[
        str | None, typer.Option(metavar="A,B", help="Narrow the frames and the choice of classes.")
    ] = None,
    *,
    reading: dict[str, Any],
    as_json: AsJson = False,
) -> None:
    """Score a model, through the emulator, or any saved method on labelled frames."""
    import modrec
    from modrec.datasets.opening import open_frames
    from modrec.datasets.options import ReadOptions
    from modrec.report import evaluation, summary

    loaded = modrec.load(model)
    length = evaluation.frame_length(loaded)
    frames = open_frames(data, ReadOptions.from_command_line(reading), default_length=length)
    names = [name.strip() for name in (only or "").split(",") if name.strip()]
    result = evaluation.evaluate(loaded, frames, only=names)
    if as_json:
        print_json(result)
        return
    print(f"{model} on {summary.frames_line(result)}:")
    print_table(("Frames", "Accuracy"), summary.accuracy_rows(result))
    for title, key in (("SNR, dB", "by_snr"), ("Class", "by_class"), ("Family", "by_family")):
        if result[key]:
            print_table((title, "Accuracy"), ((k, f"{v:.1%}") for k, v in result[key].items()))
    if "snr_error_db" in result:
        print(f"Its SNR estimates are {result['snr_error_db']:.2f} dB from the labels on average.")
    if left_out := result["left_out"]:
        print(
            f"Left out {sum(left_out.values()):,} frames of classes that the model could not "
            f"choose: {', '.join(left_out)}."
        )
