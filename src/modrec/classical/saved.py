"""`method.npz`: a classical method as JSON and plain arrays."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from modrec.classical.classifier import Arrays
from modrec.classical.method import Method
from modrec.classical.selection import selected
from modrec.classical.settings import MethodSettings
from modrec.classical.snr import snr_estimator
from modrec.errors import InputError
from modrec.features.extractor import Real
from modrec.fewshot.archive import DAMAGE, MAX_BYTES, read_archive
from modrec.files import atomic_file
from modrec.intnet.modelfile import METADATA_KEY, Metadata

FORMAT_VERSION = 1


class Header(BaseModel):
    format_version: int = FORMAT_VERSION
    classes: tuple[str, ...]
    length: int
    method: MethodSettings
    scale: float = 1
    """Makes the classifier's scores into log-probabilities."""
    recipe: dict[str, Any] | None = None
    trained_on: str | None = None


def write_parameters(path: Path, header: Header, parts: dict[str, Arrays]) -> None:
    """`parts` holds the arrays of the classifier, the selection and the SNR's regression."""
    entries: dict[str, Any] = {METADATA_KEY: np.array(header.model_dump_json().encode())}
    entries |= {f"{part}.{name}": parts[part][name] for part in parts for name in parts[part]}
    if sum(array.nbytes for array in entries.values()) > MAX_BYTES:
        raise InputError(
            f"{path}: its arrays are over {MAX_BYTES >> 20} MiB, the limit for a method; "
            "use fewer features, frames or trees"
        )
    with atomic_file(path) as scratch:
        np.savez_compressed(scratch, **entries)


def read_parameters(path: Path) -> Method:
    entries = _entries(path)
    header = _header(entries.pop(METADATA_KEY).item())
    parts: dict[str, Arrays] = {"classifier": {}, "selection": {}, "snr": {}}
    for key, array in entries.items():
        part, _, name = key.partition(".")
        parts[part][name] = array
    scores = header.method.classifier.scorer(parts["classifier"])
    estimate = snr_estimator(parts["snr"], scores)

    def reduced(features: Real) -> Real:
        return selected(parts["selection"], features)

    return Method(
        path=path,
        classes=header.classes,
        length=header.length,
        metadata=Metadata(
            classes=header.classes,
            front_end=None,
            recipe=header.recipe,
            trained_on=header.trained_on,
        ),
        front_end=header.method.frontend,
        logits=lambda features: header.scale * scores(reduced(features)),
        snr=(lambda features: estimate(reduced(features))) if parts["snr"] else None,
    )


def _entries(path: Path) -> Arrays:
    try:
        return read_archive(path)
    except DAMAGE as error:
        raise InputError(f"it is cut short or damaged ({error}); train or copy it again") from None


def _header(text: bytes) -> Header:
    if (found := json.loads(text)["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"it has format version {found}, and this modrec reads up to {FORMAT_VERSION}; "
            "upgrade modrec"
        )
    try:
        return Header.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"its metadata is damaged, or from a newer modrec ({'.'.join(map(str, problem['loc']))}"
            f": {problem['msg']}); train it again, or upgrade"
        ) from None
