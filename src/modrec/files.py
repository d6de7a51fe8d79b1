"""Writes that either finish or leave the old contents whole, and where caches live."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces `path` if the block succeeds.

    The caller checks first that whatever is at `path` may be replaced.
    """
    path = path.resolve()
    scratch = path.with_name(f".partial-{path.name}")
    previous = path.with_name(f".previous-{path.name}")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if path.exists():
            shutil.rmtree(previous, ignore_errors=True)
            path.rename(previous)
        scratch.rename(path)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def can_write(path: Path) -> bool:
    """Whether `atomic_file` could put a file there, without overriding a read-only one."""
    folder = nearest_folder(path)
    places = (folder, path) if path.exists() else (folder,)
    return folder.is_dir() and not path.is_dir() and all(os.access(p, os.W_OK) for p in places)


def nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again, under `MODREC_CACHE` or the user's cache."""
    import platformdirs  # Not on a board's image, where nothing is cached.

    folder = Path(os.environ.get("MODREC_CACHE") or platformdirs.user_cache_dir("modrec")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
