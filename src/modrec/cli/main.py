"""The `modrec` command. Commands import the library when they run, so that help is quick."""

from __future__ import annotations

import logging
import sys

import typer

from modrec.cli import (
    bench,
    build,
    classify,
    compare,
    doctor,
    evaluate,
    inspect,
    learn,
    listing,
    run,
    search,
    setup,
    synth,
    verify,
)
from modrec.errors import InputError, ModrecError, missing_extra

app = typer.Typer(
    help="Recognise the modulation of radio and visible-light signals, on an FPGA.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(classify.classify)
app.command("run")(run.run)
app.command("train")(run.train)
app.command("quantize")(run.quantize)
app.command()(search.search)
app.command()(synth.synth)
app.command()(inspect.inspect)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(learn.learn)
app.command()(learn.suggest)
app.command()(verify.verify)
app.command()(build.build)
app.command()(build.bitstreams)
app.command()(bench.bench)
app.command("list")(listing.list_shipped)
app.command()(setup.setup)
app.command()(doctor.doctor)


def main() -> None:
    log = logging.getLogger("modrec")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    try:
        app()
    except ModrecError as error:
        print(f"modrec: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except ModuleNotFoundError as error:
        if (remedy := missing_extra(error)) is None:
            raise
        print(f"modrec: {remedy}", file=sys.stderr)
        sys.exit(1)
    except OSError as error:
        # A full disk, or a folder that may not be written to.
        print(f"modrec: {error}", file=sys.stderr)
        sys.exit(2 if error.filename else 1)
