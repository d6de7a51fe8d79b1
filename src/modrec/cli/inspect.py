"""`modrec inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import typer

from modrec.cli.common import AsJson, print_json, print_table
from modrec.cli.reading import with_read_options


@with_read_options
def inspect(
    path: Annotated[
        Path, typer.Argument(metavar="MODEL|DATA", help="A model's file or name, or data.")
    ],
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For data: where to draw the picture.")
    ] = None,
    *,
    reading: dict[str, Any],
    as_json: AsJson = False,
) -> None:
    """Show a model's layers, bits, sparsity and ITU score, or what a data file holds."""
    from modrec.intnet.modelfile import find_model, is_parameters

    if find_model(path).suffix.lower() in (".onnx", ".qonnx") or is_parameters(find_model(path)):
        _inspect_model(path, as_json)
    else:
        from modrec.cli.inspect_data import inspect_data

        inspect_data(path, reading, picture=picture, as_json=as_json)


def _inspect_model(path: Path, as_json: bool) -> None:
    from modrec.intnet.modelfile import read_model, shipped_models
    from modrec.report.description import LAYER_COLUMNS, describe, layer_rows
    from modrec.report.summary import size_rows

    file = read_model(path)
    model = describe(file)
    if as_json:
        print_json(model)
        return
    print(f"{path}: input {tuple(model['input_shape'])}, {len(model['classes'])} classes")
    print(", ".join(model["classes"]))
    if model["trained_on"]:
        print(f"Trained on {model['trained_on']}")
    print_table(LAYER_COLUMNS, layer_rows(model))
    print_table(("Total", "Value"), size_rows(model))
    for note in model["notes"]:
        print(note)
    if file.path in shipped_models().values():
        print(file.path.with_suffix(".md").read_text(encoding="utf-8"), end="")
