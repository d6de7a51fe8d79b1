"""What a Classifier has been taught: as integers for the fabric, and as a file for a restart."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from modrec.errors import InputError, ModrecError
from modrec.fewshot.archive import DAMAGE, read_archive, write_archive
from modrec.fewshot.moments import checked, from_arrays, to_arrays
from modrec.fewshot.refit import Readout
from modrec.files import atomic_file
from modrec.pynq_runtime.bundle import Bundle
from modrec.pynq_runtime.head import MAX_BIAS, MAX_WEIGHT, Head

LEARNED = "learned.npz"
FORMAT = "modrec-learned"
FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """What `Classifier.learn` did."""

    label: str
    """The class's name in `classes`."""
    frames: int
    """Of that class, in this lesson and earlier ones."""
    recognised: float
    """The share of this lesson's frames that now get its label."""
    takes_from: dict[str, float]
    """Other classes that are expected to lose frames to it, and what share, largest first."""


def trained_readout(bundle: Bundle) -> Readout:
    """Or why this bundle cannot learn, and how to build one that can."""
    head, link, scale = bundle.head, bundle.link, bundle.output_scale
    if head is None or not (bundle.host_head or (link.head and link.hidden)):
        options = "--host-head"
        if bundle.backend == "rtl" and link.kind != "serial":
            options = "--writable-head --hidden-in-result --spare-classes 4, or with --host-head"
        raise InputError(
            f"{bundle.folder} cannot learn, which needs a last layer that can be replaced and the "
            f"hidden values that it takes; build it again with {options}"
        )
    if not bundle.statistics:
        raise InputError(
            f"{bundle.folder} cannot learn, since it has no statistics of its classes; build it "
            "again, with --statistics FRAMES if the model has none (labelled frames of its classes)"
        )
    weights, bias = head.weights * scale, head.bias * scale
    return Readout(classes=head.classes, weights=weights, bias=bias, trained=bundle.statistics)


def integer_head(
    readout: Readout, output_scale: float, max_weight: int = MAX_WEIGHT, max_bias: int = MAX_BIAS
) -> Head:
    """As finely as the limits allow. With a whole gain, the trained rows stay exact."""
    weights, bias = readout.weights / output_scale, readout.bias / output_scale
    gain = min(max_weight / max(np.abs(weights).max(), 1), max_bias / max(np.abs(bias).max(), 1))
    gain = math.floor(gain) or float(gain)
    rows, biases = (np.rint(gain * values).astype(np.int64) for values in (weights, bias))
    return Head(weights=rows, bias=biases, classes=readout.classes, gain=gain)


def head_for(bundle: Bundle, readout: Readout) -> Head:
    if bundle.head and not readout.taught:
        return bundle.head
    if (registers := bundle.link.head) is None:
        return integer_head(readout, bundle.output_scale)
    max_weight = (1 << registers.weight_bits - 1) - 1
    head = integer_head(readout, bundle.output_scale, max_weight, registers.bias_limit)
    head.check_fits(registers)
    return head


def save_learned(path: Path, bundle: Bundle, readout: Readout) -> None:
    arrays = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "model_sha256": bundle.model_sha256,
        "classes": readout.classes,
        "weights": readout.weights,
        "bias": readout.bias,
        "taught": len(readout.taught),
        **(to_arrays(readout.taught, np.float64) if readout.taught else {}),
    }
    try:
        with atomic_file(path) as scratch:
            write_archive(scratch, arrays)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # A board is restarted by its power switch.
        finally:
            os.close(folder)
    except OSError as error:
        raise ModrecError(
            f"{path} could not be written ({error}); what was saved before is whole, and what was "
            "learned since is still in use"
        ) from error


def read_learned(path: Path, bundle: Bundle) -> Readout | None:
    """None if nothing has been saved there."""
    if not path.exists():
        return None
    try:
        return _readout(read_archive(path), bundle)
    except InputError as error:
        raise InputError(f"{path}: {error}. To do without it, move that file away") from error
    except DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or Classifier.save did not write it ({error!r}); copy it again, "
            "or move it away"
        ) from error


def _readout(arrays: dict[str, np.ndarray], bundle: Bundle) -> Readout | None:
    if str(arrays["format"]) != FORMAT:
        raise ValueError(f"its format is {arrays['format']}")
    if (version := int(arrays["format_version"])) > FORMAT_VERSION:
        raise InputError(
            f"it has format version {version}, and this runtime reads up to {FORMAT_VERSION}; "
            "upgrade modrec"
        )
    if not int(arrays["taught"]):
        return None
    if str(arrays["model_sha256"]) != bundle.model_sha256:
        raise InputError(f"it was learned on another model than {bundle.model_path}")
    trained, classes = trained_readout(bundle), tuple(map(str, arrays["classes"]))
    width, count = trained.weights.shape[1], len(trained.classes)
    taught = set(arrays["names"].tolist())
    if classes[:count] != trained.classes or not {*classes[count:]} <= taught <= {*classes}:
        raise ValueError("its classes are not the model's and then the taught ones")
    readout = replace(
        trained,
        classes=classes,
        weights=checked(arrays["weights"], (len(classes), width)),
        bias=checked(arrays["bias"], (len(classes),)),
        taught=from_arrays(arrays, width),
    )
    head_for(bundle, readout)  # It must fit this fabric.
    return readout
