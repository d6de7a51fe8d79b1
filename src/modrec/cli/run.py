"""`modrec run`, and `train` and `quantize`, which stop earlier."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modrec.cli.common import AsJson, print_json, print_table
from modrec.cli.compare import print_comparison
from modrec.cli.reading import with_read_options

if TYPE_CHECKING:
    from modrec.flow.recipe import Recipe

RecipeArgument = Annotated[
    str, typer.Argument(metavar="RECIPE", help="A TOML file, or a name from `modrec list`.")
]
Output = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="DIR", help="A new folder, or a run to go on with."),
]
Data = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Labelled frames, in place of the recipe's.")
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in train.epochs=10."),
]


def changed_recipe(
    recipe: str,
    data: Path | None,
    changes: list[str] | None,
    reading: dict[str, Any],
    others: dict[str, Any],
) -> Recipe:
    from modrec.flow.recipe_files import load_recipe

    return load_recipe(recipe, _settings(changes, reading) | others, data=data)


def _settings(changes: list[str] | None, reading: dict[str, Any]) -> dict[str, Any]:
    from modrec.flow.recipe_files import parse_changes

    read = {f"data.read.{key}": value for key, value in reading.items()}
    return parse_changes(changes or ()) | read


def _command(until: str, summary: str) -> Any:
    def command(
        recipe: RecipeArgument,
        output: Output,
        data: Data = None,
        changes: Changes = None,
        *,
        reading: dict[str, Any],
        as_json: AsJson = False,
    ) -> None:
        import json

        from modrec.flow.classical import ClassicalRecipe
        from modrec.flow.recipe_files import load_any_recipe, load_recipe
        from modrec.flow.run import run

        load = load_any_recipe if until == "report" else load_recipe
        loaded = load(recipe, _settings(changes, reading), data=data)
        if isinstance(loaded, ClassicalRecipe) or (until == "report" and loaded.model.host_only):
            from modrec.flow.compare.study import run_on_host

            print_comparison(run_on_host(loaded, output), output, as_json)
            return
        results = run(loaded, output, until=until)
        if not results:
            return  # One of torchrun's other processes.
        if until == "report":
            results = json.loads((output / "report.json").read_bytes())
        if as_json:
            print_json(results)
        elif until == "report":
            _print_report(results, output)
        else:
            _print_stages(results, output)

    command.__doc__ = summary
    return with_read_options(command)


run = _command("report", "Train, quantize, export, verify, build and report, from a recipe.")
train = _command("train", "Train a recipe's float network, and stop.")
quantize = _command("verify", "Quantize, prune, export and verify, training first if need be.")


def _print_accuracy(evaluations: dict[str, Any]) -> None:
    from modrec.report import summary

    print(f"Tested on {summary.frames_line(evaluations['Float'])}:")
    print_table(("Accuracy", *evaluations), summary.accuracy_rows(*evaluations.values()))


def _print_stages(results: dict[str, Any], output: Path) -> None:
    evaluations = {"Float": results["train"]["test"]}
    if "verify" in results:
        evaluations["Integer"] = results["verify"]["test"]
    _print_accuracy(evaluations)
    print(f"Wrote {output / ('model.onnx' if 'verify' in results else 'float.pt')}")


def _print_report(report: dict[str, Any], output: Path) -> None:
    from modrec.report import summary

    _print_accuracy({"Float": report["float"], "Integer": report["integer"]})
    print_table(("Size", "Value"), summary.size_rows(report["model"]))
    build = report["build"]
    if "figures" in build:
        title = f"{build['board']}, {build['backend']}"
        print_table((title, "Value", "Source"), summary.figure_rows(build["figures"]))
    frames = report["verify"]["checks"]["emulator"]["frames"]
    print(f"On {frames:,} frames, {report['verify']['summary']}.")
    print(*summary.build_lines(build), f"Report: {output / 'report.html'}", sep="\n")
