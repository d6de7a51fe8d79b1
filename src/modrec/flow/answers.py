"""The table of frames to label: `modrec suggest` writes it, and a person fills in `label`."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from modrec.datasets.readers.text_lists import check_text, open_text, tidy
from modrec.errors import InputError
from modrec.files import write_text

COLUMNS = ("frame", "start", "length", "guess", "runner_up", "margin", "label")
_MAX_BYTES = 1 << 26
_MOST_TITLE_LINES = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_answers(path: Path, frames: int) -> dict[int, dict[str, str]]:
    """Each row by its frame's number, of a pool of `frames`. A row's `label` may be empty."""
    lines = [line for line in _title_and_table(path)[1] if line.strip(",; \t\r\n")]
    try:
        table = list(csv.reader(lines, delimiter=max(",;\t", key=lines[0].count)))
    except csv.Error as error:
        raise InputError(f"{path}: it is not a table ({error}); save it as CSV") from None
    heading = [cell.strip().lower() for cell in table[0]]
    rows: dict[int, dict[str, str]] = {}
    for cells in table[1:]:
        row = {"frame": "", "label": ""} | dict(zip(heading, map(_plain, cells), strict=False))
        number = row["frame"].removesuffix(".0")
        if not (number.isdecimal() and len(number) < 12 and int(number) < frames):
            raise InputError(
                f"{path}: {row['frame']!r:.40} is not a frame from 0 to {frames - 1}; correct that "
                "row, or give the pool that the table was made for"
            )
        if rows.setdefault(int(number), row)["label"] != row["label"]:
            raise InputError(f"{path}: frame {number} has two labels; keep one row of it")
    return rows


def write_answers(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Columns that a person added are kept, and so is a title."""
    stream = io.StringIO()
    if path.is_file() and path.stat().st_size:
        stream.writelines(line for line in _title_and_table(path)[0] if "sep=" not in line[:5])
    columns = list(dict.fromkeys([*COLUMNS, *(key for row in rows for key in row)]))
    writer = csv.DictWriter(stream, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _as_text(str(cell)) for key, cell in row.items()} for row in rows)
    write_text(path, stream.getvalue())


def _title_and_table(path: Path) -> tuple[list[str], list[str]]:
    """The lines above the heading, and the lines from it on."""
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path}: it is not a file of up to 64 MiB; give the table of `suggest`")
    with open_text(path) as stream:
        check_text(path, text := stream.read())
    lines = text.splitlines(keepends=True)
    for place, line in enumerate(lines[:_MOST_TITLE_LINES]):
        if {"frame", "label"} <= {tidy(cell).lower() for cell in re.split("[,;\t]", line)}:
            return lines[:place], lines[place:]
    raise InputError(f"{path}: no row near its top names the columns frame and label; add one")


def _as_text(cell: str) -> str:
    """A spreadsheet would run it otherwise."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def _plain(cell: str) -> str:
    return cell.strip().removeprefix("'")
