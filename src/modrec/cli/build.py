"""`modrec build` and `modrec bitstreams`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modrec.cli.common import AsJson, ModelArgument, print_json, print_table

if TYPE_CHECKING:
    from modrec.hw_build.descriptions import Description
    from modrec.intnet.modelfile import ModelFile


def _switch(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def build(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The bundle's folder.")],
    backend: Annotated[str, typer.Option(help="finn or rtl.")] = "finn",
    board: Annotated[
        str,
        typer.Option(help="ZCU111, ZCU104, ZCU102, RFSoC4x2, KV260, Pynq-Z2 or ULX3S-85F."),
    ] = "ZCU111",
    samples_per_clock: Annotated[
        str | None, typer.Option(metavar="N", help="The rate to reach, such as 8 or 1/4.")
    ] = None,
    clock_mhz: Annotated[float | None, typer.Option(help="By default the board's usual.")] = None,
    host_head: Annotated[
        bool, _switch("--host-head", "Leave the last layer on the processor.")
    ] = False,
    bitstream: Annotated[bool, typer.Option(help="Place and route, if the tools are here.")] = True,
    input_stage: Annotated[
        bool, _switch("--input-stage", "RTL: decimation, framing and gain in the fabric.")
    ] = False,
    decimation: Annotated[int, typer.Option(help="RTL: the input stage's factor.")] = 1,
    writable_head: Annotated[
        bool, _switch("--writable-head", "RTL: a last layer that can be replaced.")
    ] = False,
    spare_classes: Annotated[int, typer.Option(help="RTL: room in the writable last layer.")] = 0,
    hidden_in_result: Annotated[
        bool, _switch("--hidden-in-result", "RTL: return the last hidden layer too.")
    ] = False,
    yosys: Annotated[bool, typer.Option(help="RTL: area from Yosys, not the estimator.")] = True,
    cheap: Annotated[
        str | None, typer.Option(metavar="MODEL", help="RTL: a second, cheaper model to switch to.")
    ] = None,
    statistics: Annotated[
        Path | None,
        typer.Option(
            metavar="FRAMES", help="Labelled frames, so that any model's bundle can learn."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build a model's hardware, into a bundle to copy to the board."""
    from modrec import hw_build
    from modrec.datasets.opening import open_frames
    from modrec.hw_build.descriptions import checked_options
    from modrec.intnet.modelfile import read_model

    options = checked_options(
        backend=backend.lower(),
        board=board,
        samples_per_clock=samples_per_clock,
        clock_mhz=clock_mhz,
        host_head=host_head,
        bitstream=bitstream,
        input_stage=input_stage,
        decimation=decimation,
        writable_head=writable_head,
        spare_classes=spare_classes,
        hidden_in_result=hidden_in_result,
        yosys=yosys,
    )
    summary = hw_build.build(
        read_model(model),
        options,
        output,
        cheap=read_model(cheap) if cheap else None,
        statistics_from=open_frames(statistics) if statistics else None,
    )
    if as_json:
        print_json(summary)
    else:
        _print_summary(summary, output)


def _print_summary(summary: dict[str, Any], folder: Path) -> None:
    models = " and ".join(summary[key] for key in ("model", "cheap_model") if key in summary)
    print(f"Wrote {folder}: {models} for the {summary['board']}, by {summary['backend']}.")
    rows = [
        (name, f"{figure['value']:,.2f}".rstrip("0").rstrip("."), figure["source"])
        for name, figure in summary["figures"].items()
    ]
    print_table(("figure", "value", "source"), rows)
    if summary["software_ops"]:
        print(f"Left outside the hardware: {', '.join(summary['software_ops'])}.")
    for note in summary["notes"]:
        print(note)
    if summary["bitstream"]:
        print(f"The bitstream is built. {folder / 'README.md'} says how to run it.")
    else:
        print(f"There is no bitstream yet. {summary['next_step']}")


def bitstreams(
    descriptions: Annotated[list[Path], typer.Argument(help="TOML files, as in bitstreams/.")],
    runs: Annotated[Path, typer.Option(help="Where recipes are run.")] = Path("runs"),
    as_json: AsJson = False,
) -> None:
    """Build each description NAME.toml into the bundle NAME beside it."""
    from modrec import hw_build
    from modrec.errors import ModrecError
    from modrec.files import write_json
    from modrec.hw_build.descriptions import read_description
    from modrec.progress import log

    described = {path.with_name(path.stem): read_description(path) for path in descriptions}
    outcomes: dict[str, Any] = {}
    for folder, description in described.items():
        log.info("Building %s", folder)
        try:
            model = _described_model(description, folder.parent, runs)
            outcomes[str(folder)] = hw_build.build(model, description.build, folder)
            write_json(folder.with_name(f"{folder.name}.build.json"), outcomes[str(folder)])
        except ModrecError as error:  # The others may be a night's work, and need not wait.
            outcomes[str(folder)] = {"error": str(error)}
    if as_json:
        print_json(outcomes)
    else:
        rows = [
            (name, outcome.get("error") or outcome["next_step"] or "The bitstream is built.")
            for name, outcome in outcomes.items()
        ]
        print_table(("bundle", "state"), rows)
    if failed := [name for name, outcome in outcomes.items() if "error" in outcome]:
        raise ModrecError(f"{len(failed)} of {len(outcomes)} builds failed: {', '.join(failed)}")


def _described_model(description: Description, folder: Path, runs: Path) -> ModelFile:
    from modrec.flow.recipe_files import load_recipe
    from modrec.flow.run import run
    from modrec.intnet.modelfile import read_model

    if description.recipe is None:
        beside = folder / str(description.model)
        return read_model(beside if beside.suffix else str(description.model))
    beside = folder / description.recipe
    recipe = load_recipe(beside if beside.suffix == ".toml" else description.recipe)
    run(recipe, runs / beside.stem, until="verify")
    return read_model(runs / beside.stem / "model.onnx")
