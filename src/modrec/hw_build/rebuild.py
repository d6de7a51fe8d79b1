"""Building into a folder again loses neither a user's files nor a bitstream that still fits."""

from __future__ import annotations

import shutil
from itertools import count
from pathlib import Path

from modrec.errors import InputError, ModrecError
from modrec.files import sha256_of
from modrec.progress import log
from modrec.pynq_runtime.bitstream import PRODUCTS, REPORT, SCRATCH, SCRIPT, adopt_bitstream
from modrec.pynq_runtime.bundle import read_bundle
from modrec.pynq_runtime.learned import LEARNED, read_learned
from modrec.pynq_runtime.manifest import (
    HARDWARE,
    MANIFEST,
    SUMMARY,
    files_under,
    is_bundle,
    read_json,
    read_manifest,
)
from modrec.pynq_runtime.measured import MEASURED, read_measured


def check_replaceable(folder: Path) -> None:
    if folder.exists() and not (
        folder.is_dir() and (is_bundle(folder) or not any(folder.iterdir()))
    ):
        raise InputError(f"{folder} exists and is not a bundle; choose a new or empty folder")


def keep_bitstream(old: Path, new: Path) -> None:
    """Vivado takes hours, and would be given the same files as before."""
    ours, wanted = _untouched(old), read_manifest(new)["files"]
    if SCRIPT not in wanted or not all(name in ours for name in PRODUCTS):
        return
    if all(ours.get(name) == wanted[name] for name in files_under(new, HARDWARE)):
        for name in PRODUCTS:
            _copy(old / name, new / name)
        adopt_bitstream(new)
        log.info("The hardware is unchanged, so the bitstream in %s is kept.", old)


def keep_users_files(old: Path, new: Path) -> None:
    """Whatever was added or edited. If its name is needed or would mislead, it takes a number."""
    check_replaceable(old)  # The back end has run for minutes since the first check.
    disposable = {MANIFEST, SUMMARY, *_untouched(old)}
    same_hardware = (new / REPORT).exists()
    for name in files_under(old):
        if name in disposable or (name.startswith(f"{SCRATCH}/") and not same_hardware):
            continue
        target = new / name
        stale = name in PRODUCTS or (name == MEASURED and not _still_measured(old, new))
        stale |= name == LEARNED and not _still_learned(old, new)
        if stale or target.exists():
            numbered = (target.with_stem(f"{target.stem}-old{number}") for number in count(1))
            target = next(
                path
                for path in numbered
                if not path.exists() and not (old / path.relative_to(new)).exists()
            )
            log.info("%s is kept as %s.", old / name, target.name)
        _copy(old / name, target)


def _untouched(folder: Path) -> dict[str, str]:
    """The checksums of the files that are just as a build wrote them."""
    if not is_bundle(folder):
        return {}
    manifest = read_json(folder / MANIFEST, "build again")
    parts = (manifest.get(key) for key in ("files", "editable"))
    listed = {
        name: value for part in parts if isinstance(part, dict) for name, value in part.items()
    }
    return {
        name: listed[name]
        for name in files_under(folder)
        if name in listed and (folder / name).is_file() and sha256_of(folder / name) == listed[name]
    }


def _still_measured(old: Path, new: Path) -> bool:
    try:
        report = read_measured(old)
    except ModrecError:
        return False
    return report is not None and report["bundle"] == read_manifest(new)["identity"]


def _still_learned(old: Path, new: Path) -> bool:
    try:
        read_learned(old / LEARNED, read_bundle(new))
    except InputError:
        return False
    return True


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(source, target, follow_symlinks=False)
