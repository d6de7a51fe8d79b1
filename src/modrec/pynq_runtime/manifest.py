"""`manifest.json`: what a bundle holds, and a checksum for each file and for itself."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from modrec.errors import InputError
from modrec.files import sha256_of, write_json

FORMAT = "modrec-bundle"
FORMAT_VERSION = 1
MAX_JSON_BYTES = 1 << 24

MANIFEST = "manifest.json"
SUMMARY = "build.json"
MODEL = "model.onnx"
VECTORS = "vectors.npz"
HEAD = "head.npz"
STATISTICS = "statistics.npz"
CHEAP_MODEL = "cheap.onnx"
HARDWARE = "hardware"
BITSTREAM = "hardware/design.bit"

_COPY_AGAIN = "copy the bundle again, or rebuild it"

Manifest = dict[str, Any]


def read_json(path: Path, remedy: str) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is over {MAX_JSON_BYTES >> 20} MiB")
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON ({error}); {remedy}") from None
    if not isinstance(stored, dict):
        raise InputError(f"{path} does not hold a JSON object; {remedy}")
    return stored


def is_bundle(folder: Path) -> bool:
    """Whether modrec wrote this folder. Its files may still be damaged."""
    try:
        return read_json(folder / MANIFEST, _COPY_AGAIN).get("format") == FORMAT
    except InputError:
        return False


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        inside = folder / "bundle"
        remedy = f"did you mean {inside}?" if is_bundle(inside) else "`modrec build` makes one"
        raise InputError(f"{folder} is not a bundle: it has no {MANIFEST}; {remedy}")
    manifest = read_json(path, _COPY_AGAIN)
    if manifest.get("format") != FORMAT:
        raise InputError(f"{path} is not a modrec manifest; `modrec build` makes a bundle")
    version = manifest.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this runtime reads up to {FORMAT_VERSION}; "
            "upgrade modrec, or use the copy of the runtime inside that bundle"
        )
    if manifest.get("checksum") != _own_checksum(manifest):
        raise InputError(f"{path} was edited or damaged: its checksum is wrong; {_COPY_AGAIN}")
    return manifest


def check_files(folder: Path, manifest: Manifest) -> None:
    for name, checksum in manifest["files"].items():
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise InputError(f"{folder / MANIFEST} lists {name}, outside the bundle; rebuild it")
        path = folder / name
        if not path.is_file():
            raise InputError(f"{path} is missing from the bundle; {_COPY_AGAIN}")
        if sha256_of(path) != checksum:
            raise InputError(f"{path} was edited or damaged: its checksum is wrong; {_COPY_AGAIN}")


def files_under(folder: Path, top: str = ".") -> list[str]:
    """Names, relative to `folder`, of the files and links under `top`, less Python's caches."""
    return sorted(
        path.relative_to(folder).as_posix()
        for path in (folder / top).rglob("*")
        if (path.is_file() or path.is_symlink()) and "__pycache__" not in path.parts
    )


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    return {name: sha256_of(folder / name) for name in names}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def write_manifest(folder: Path, contents: Manifest) -> None:
    """Also writes `build.json`, a copy of the manifest's `build` for scripts to read."""
    # Through JSON first, which turns keys into text, and so changes the order they sort in.
    manifest = json.loads(
        json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **contents})
    )
    write_json(folder / MANIFEST, {**manifest, "checksum": _own_checksum(manifest)})
    write_json(folder / SUMMARY, manifest["build"])


def _own_checksum(manifest: Manifest) -> str:
    return digest({key: value for key, value in manifest.items() if key != "checksum"})
