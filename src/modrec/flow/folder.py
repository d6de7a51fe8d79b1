"""A run's folder: which stages have finished, on what inputs, and what they left."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from modrec.errors import InputError
from modrec.files import sha256_of, write_json

FORMAT_VERSION = 1
FLOAT_FILE, QUANTIZED_FILE, MODEL_FILE = "float.pt", "quantized.pt", "model.onnx"
_RECORD, _LOCK = "run.json", ".modrec-lock"


class Finished(BaseModel):
    inputs: str
    files: dict[str, str]
    result: dict[str, Any]


class Record(BaseModel):
    format: Literal["modrec-run"]
    format_version: int
    recipe: dict[str, Any] = Field(default_factory=dict)
    stages: dict[str, Finished] = Field(default_factory=dict)


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = _read_record(path)

    @classmethod
    @contextmanager
    def claim(cls, path: Path) -> Iterator[RunFolder]:
        """Open a run, or a new or empty folder, for this process alone."""
        _read_record(path)
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(path / _LOCK).acquire(timeout=0)
        except Timeout:
            raise InputError(f"{path}: another run is writing there; wait, or change -o") from None
        with lock:
            for killed_mid_write in path.glob(".partial-*"):
                if killed_mid_write.is_file():
                    killed_mid_write.unlink()
            folder = cls(path)
            folder.save()
            yield folder

    @property
    def holds_comparison(self) -> bool:
        return "methods" in self.record.recipe

    def finished(self, stage: str, inputs: str) -> Finished | None:
        """The stage's record, if it ran on these inputs and its files are as it left them."""
        done = self.record.stages.get(stage)
        if done is None or done.inputs != inputs:
            return None
        whole = all(
            (self.path / name).is_file() and sha256_of(self.path / name) == digest
            for name, digest in done.files.items()
        )
        return done if whole else None

    def finish(self, stage: str, inputs: str, files: Sequence[str], result: dict[str, Any]) -> None:
        digests = {name: sha256_of(self.path / name) for name in files}
        self.record.stages[stage] = Finished(inputs=inputs, files=digests, result=result)
        self.save()
        for checkpoint in self.path.glob(f"checkpoint-{stage}-*.pt"):
            checkpoint.unlink()

    def discard(self, stage: str) -> None:
        if done := self.record.stages.pop(stage, None):
            for name in done.files:
                (self.path / Path(name).name).unlink(missing_ok=True)
            self.save()

    def checkpoint(self, stage: str, inputs: str) -> Path:
        """Named by its inputs, so that a changed recipe never resumes another's training."""
        return self.path / f"checkpoint-{stage}-{inputs[:12]}.pt"

    def save(self) -> None:
        write_json(self.path / _RECORD, self.record.model_dump())


def _read_record(path: Path) -> Record:
    not_ours = InputError(
        f"{path}: it exists and is not a modrec run, so nothing was written; "
        "give -o a new or empty folder"
    )
    if not (path / _RECORD).is_file():
        if path.exists() and not (path.is_dir() and all(map(_is_scratch, path.iterdir()))):
            raise not_ours
        return Record(format="modrec-run", format_version=FORMAT_VERSION)
    try:
        record = Record.model_validate_json((path / _RECORD).read_bytes())
    except ValidationError:
        raise not_ours from None
    if record.format_version > FORMAT_VERSION:
        raise InputError(f"{path}: a newer modrec wrote this run; upgrade, or change -o")
    return record


def _is_scratch(entry: Path) -> bool:
    """What a run killed in its first moment leaves."""
    return entry.name == _LOCK or entry.match(f".partial-*-{_RECORD}")
