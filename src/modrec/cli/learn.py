"""`modrec learn` and `modrec suggest`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from modrec.cli.common import AsJson, ModelArgument, print_json, print_table
from modrec.cli.reading import with_read_options
from modrec.errors import InputError

_GROUPS = {
    "old": "Old classes, as the model knew them",
    "known": "Old classes, in the new frames",
    "new": "New classes",
}
_NOTABLE_LOSS = 0.1


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@with_read_options
def learn(
    model: ModelArgument,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Frames or a capture, with labels or without.")
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="NEW.onnx", help="To write.")],
    method: Annotated[
        str | None,
        _option(
            "NAME",
            "auto (the default), mixture, replay, icarl, bic, lucir, finetune, joint, refit or "
            "adapt.",
        ),
    ] = None,
    label: Annotated[str | None, _option("CLASS", "What all of an unlabelled DATA is.")] = None,
    answers: Annotated[
        Path | None, _option("CSV", "Labels for some of DATA, in the table of `modrec suggest`.")
    ] = None,
    old: Annotated[
        Path | None, _option("FILE", "Frames of the old classes, if the model has none.")
    ] = None,
    test: Annotated[
        Path | None, _option("FILE", "Frames to test on, in place of a fifth of DATA.")
    ] = None,
    memory: Annotated[
        int | None, _option("FRAMES", "How many of your frames to keep: 2,000 at first.")
    ] = None,
    embed_memory: Annotated[
        bool,
        typer.Option(
            "--embed-memory", help="Keep them inside NEW.onnx, where whoever has it can read them."
        ),
    ] = False,
    layers: Annotated[
        int | None, _option("N", "Train the last N layers, not only those that train quickly.")
    ] = None,
    steps: Annotated[int | None, _option("N", "Of the optimizer: 800.")] = None,
    learning_rate: Annotated[float | None, _option("RATE", "Against weights' size: 0.03.")] = None,
    seed: Annotated[int | None, _option("N", "Of the held-out frames and the batches: 0.")] = None,
    *,
    reading: dict[str, Any],
    as_json: AsJson = False,
) -> None:
    """Teach a model new classes or a new channel, and write the result as a new model."""
    given = {key: value for key, value in locals().items() if value is not None}

    from pydantic import ValidationError

    from modrec.datasets.options import ReadOptions
    from modrec.learning.settings import LearnSettings

    try:
        settings = LearnSettings(
            **{k: v for k, v in given.items() if k in LearnSettings.model_fields}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        option = str(problem["loc"][0]).replace("_", "-")
        raise InputError(f"--{option} {problem['input']!r}: {problem['msg']}") from None

    from modrec.flow.learn import learn as run

    result = run(model, data, output, settings, ReadOptions.from_command_line(reading))
    if as_json:
        print_json(result)
    else:
        _print_result(result)


def _print_result(result: dict[str, Any]) -> None:
    added = f"; new: {', '.join(result['new_classes'])}" if result["new_classes"] else ""
    print(
        f"Wrote {result['output']}, by {result['method']} from {result['trained_on']:,} frames: "
        f"{len(result['classes'])} classes{added}."
    )

    def row(title: str, frames: int, before: float, after: float) -> tuple[str, ...]:
        return title, f"{frames:,}", f"{before:.1%}", f"{after:.1%}"

    rows = []
    for group, title in _GROUPS.items():
        if result["frames"][group]:
            rows.append(row(title, *(result[key][group] for key in ("frames", "before", "after"))))
        rows += [
            row(f"  {name}", **scores)
            for name, scores in result["by_class"][group].items()
            if group == "new" or scores["before"] - scores["after"] >= _NOTABLE_LOSS
        ]
    print_table(("Accuracy on held-out frames", "Frames", "Before", "After"), rows)
    if not (result["frames"]["known"] or result["frames"]["new"]):
        print("Accuracy on the new frames is not known without labelled ones; give --test FILE.")
    for note in result["notes"]:
        print(note)
    if result["memory"]:
        print(f"{result['memory']} holds some of your frames; learning again needs it.")


@with_read_options
def suggest(
    model: ModelArgument,
    pool: Annotated[Path, typer.Argument(metavar="POOL", help="Unlabelled frames, or a capture.")],
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many frames to name.")] = 100,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="CSV", help="A table to label in. Rows that it has are kept."
        ),
    ] = None,
    *,
    reading: dict[str, Any],
    as_json: AsJson = False,
) -> None:
    """Name the frames that are most worth labelling: those the model is least sure of."""
    from modrec.datasets.options import ReadOptions
    from modrec.flow.suggest import suggest as run

    rows = run(model, pool, count, output, ReadOptions.from_command_line(reading))
    if as_json:
        print_json({"frames": rows})
    elif output:
        print(f"Added {len(rows)} frames to {output}. Fill in its label column, and then run:")
        print(f"    modrec learn {model} {pool} --answers {output} -o NEW.onnx")
    else:
        columns = ("Frame", "Start", "Length", "Guess", "Runner-up", "Margin")
        print_table(columns, (tuple(row.values()) for row in rows))
