"""A folder for each class, or one folder of files that carry their own labels."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from modrec.datasets.capture import Annotation, Capture
from modrec.datasets.formats import format_by_name
from modrec.datasets.frames import FrameSet
from modrec.errors import InputError
from modrec.progress import log, progress

_MOST_FILES = 1_000_000
_NOT_CLASSES = {"train", "training", "test", "testing", "val", "valid", "validation"}
_NOT_SIGNALS = re.compile(
    r"(readme|licen[cs]e|notes?|classes)(\..*)?|thumbs\.db"
    r"|.*\.modrec\.sigmf-meta"  # A model's guesses about a recording that is there too.
    r"|.*\.(md|png|jpe?g|svg|pdf|json|ya?ml|toml|ini|log|py|m|ipynb|html|docx?|xlsx?|sigmf-data)",
    re.IGNORECASE,
)
_SNR_IN_NAME = re.compile(r"(?:snr[_=]?|(?<![^_/ ]))([+-]?\d+(?:\.\d+)?)_?db(?![a-z])", re.I)


def labelled_captures(
    folder: Path, open_file: Callable[[Path], FrameSet | Capture]
) -> list[Capture]:
    files = _signal_files(folder)
    in_classes = [path for path in files if path.parent != folder]
    if parts := {path.relative_to(folder).parts[0] for path in in_classes}:
        if split := sorted(part for part in parts if part.casefold() in _NOT_CLASSES):
            raise InputError(
                f"{folder} is divided into {', '.join(split)}, not into classes; "
                "name one of those folders, or a file in it"
            )
        if len(in_classes) < len(files):
            log.info("%s: left out %d files in no class", folder, len(files) - len(in_classes))
    if not files:
        raise InputError(f"{folder} holds no recordings; put them in a folder for each class")

    captures = []
    with progress(f"Opening {folder.name}", len(in_classes or files)) as advance:
        for path in in_classes or files:
            capture = open_file(path)
            if isinstance(capture, FrameSet):
                raise InputError(f"{path} is a labelled set in itself; name it, not its folder")
            captures.append(_labelled(capture, path.relative_to(folder)))
            advance(1)
    if len(rates := {capture.sample_rate for capture in captures} - {None}) > 1:
        log.info("%s: recordings at %d sample rates are used as they are", folder, len(rates))
    return captures


def _labelled(capture: Capture, place: Path) -> Capture:
    """A file's own labels come first. Its folder names its other annotations, or all of it."""
    if any(mark.label for mark in capture.annotations):
        return capture
    if len(place.parts) == 1:
        raise InputError(
            f"{capture.origin} has no labels; put the recordings in a folder for each class"
        )
    snr = _SNR_IN_NAME.search(place.as_posix())
    marks = capture.annotations or (Annotation(0, len(capture), None),)
    named = (mark._replace(label=place.parts[0], snr=snr and float(snr[1])) for mark in marks)
    return replace(capture, annotations=tuple(named))


def _signal_files(folder: Path) -> list[Path]:
    files = []
    pending, seen = [folder], {folder.resolve()}
    while pending:
        for path in pending.pop().iterdir():
            if path.name.startswith((".", "__", "~$")):
                continue
            if not path.is_dir():
                files += [] if _NOT_SIGNALS.fullmatch(path.name) else [path]
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                pending.append(path)
        if len(files) + len(seen) > _MOST_FILES:
            raise InputError(f"{folder} holds over {_MOST_FILES:,} files; name a smaller folder")
    # Samples that SigMF metadata describes under another extension are read through it.
    described = {path.with_suffix("") for path in files if path.suffix == ".sigmf-meta"}
    return sorted(
        path
        for path in files
        if format_by_name(path) == "sigmf" or path.with_suffix("") not in described
    )
