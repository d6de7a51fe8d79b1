"""`modrec suggest`: the frames of a pool that a person should label next."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from modrec.datasets.options import NO_OPTIONS, ReadOptions
from modrec.emulator.model import Model
from modrec.errors import InputError
from modrec.flow.answers import read_answers, write_answers
from modrec.flow.field_frames import open_field_frames
from modrec.intnet.modelfile import read_model
from modrec.learning.active import margins, worth_labelling
from modrec.progress import progress

MAX_POOL = 2_000_000


def suggest(
    model: str | PathLike[str],
    pool: str | PathLike[str],
    count: int,
    table: Path | None = None,
    options: ReadOptions = NO_OPTIONS,
) -> list[dict[str, Any]]:
    """A row for each frame. They are added to `table`, and none of them is there already."""
    loaded = Model(read_model(model))
    opened = open_field_frames(pool, options, loaded)
    frames, places = opened.frames, opened.places
    if places is None:
        raise InputError(f"{pool} has labels already; give it to `modrec learn` as it is")
    if len(frames) > MAX_POOL:
        raise InputError(f"{pool} has over {MAX_POOL:,} frames, the limit; give a part of it")
    listed = read_answers(table, len(frames)) if table and table.exists() else {}
    parts = []
    with progress("suggest", len(frames)) as advance:
        for _, x in frames.chunks():
            parts.append(loaded.file.boundary.logits(loaded.scores(x)))
            advance(len(x))
    logits = np.concatenate(parts)
    chosen = worth_labelling(logits, count, np.array(list(listed), np.int64))
    ranks = np.argsort(-logits[chosen], axis=1, kind="stable")
    rows = [
        {
            "frame": int(frame),
            "start": int(places[frame, 0]),
            "length": int(places[frame, 1]),
            "guess": loaded.classes[rank[0]],
            "runner_up": loaded.classes[rank[1]],
            "margin": round(float(margin), 4),
        }
        for frame, rank, margin in zip(chosen, ranks, margins(logits[chosen]), strict=True)
    ]
    if table:
        write_answers(table, [*listed.values(), *rows])
    return rows
