"""`modrec compare`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from modrec.cli.common import AsJson, print_json, print_table
from modrec.cli.reading import with_read_options
from modrec.errors import ModrecError

_SHARES = {"frames_per_epoch": 12 / 16, "validation_frames": 1 / 16, "test_frames": 3 / 16}


@with_read_options
def compare(
    target: Annotated[
        str,
        typer.Argument(
            metavar="PRESET|DATA", help="A preset, labelled frames, or a comparison's TOML file."
        ),
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="A new folder, or one to go on with."),
    ],
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--methods",
            "-m",
            metavar="A,B",
            help="Names or groups from `modrec list`, recipe files, or saved models.",
        ),
    ] = None,
    frames: Annotated[
        int | None,
        typer.Option(min=32, help="In all, for training, validation and test. [default: 32000]"),
    ] = None,
    only: Annotated[str | None, typer.Option(metavar="A,B", help="Just these classes.")] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Let networks train on all the frames they ask for.")
    ] = False,
    seed: Annotated[int | None, typer.Option(min=0, help="For the frames and training.")] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="As in signals.snrs=[0,10]."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, max=256, help="Methods at once. [default: every core]")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", min=0, help="Stop a method after this long.")
    ] = None,
    *,
    reading: dict[str, Any],
    as_json: AsJson = False,
) -> None:
    """Train and test methods on the same frames, into one report."""
    from modrec.flow.compare import study
    from modrec.flow.compare.plan import load_comparison
    from modrec.flow.recipe_files import parse_changes

    settings: dict[str, Any] = {f"data.read.{key}": value for key, value in reading.items()}
    if frames:
        settings |= {f"data.{key}": round(frames * share) for key, share in _SHARES.items()}
    names = [name.strip() for name in (only or "").split(",") if name.strip()]
    given = {"only": names or None, "fresh": fresh or None, "seed": seed}
    settings |= {key: value for key, value in given.items() if value is not None}
    comparison = load_comparison(target, methods or (), settings | parse_changes(changes or ()))
    report = study.compare(comparison, output, jobs=jobs, time_limit=time_limit)
    print_comparison(report, output, as_json)
    if not report["methods"]:
        raise ModrecError(f"no method finished: {report['failed'][0]['error']}")


def print_comparison(report: dict[str, Any], output: Path, as_json: bool) -> None:
    from modrec.report import comparison, summary

    if as_json:
        print_json(report)
        return
    if report["methods"]:
        print(f"Tested on {summary.frames_line(report['methods'][0])}:")
        print_table(comparison.COLUMNS, comparison.method_rows(report))
    for method in report["methods"]:
        for note in comparison.method_notes(method):
            print(f"{method['name']}: {note}")
    for failure in report["failed"]:
        print(f"{failure['name']} failed: {failure['error']}")
    print(comparison.ceiling_line(report["ceiling"]))
    if report["verdict"]:
        print(report["verdict"]["text"])
    print(f"Report: {output / 'report.html'}")
