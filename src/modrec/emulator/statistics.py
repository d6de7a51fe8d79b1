"""Statistics of a model's last hidden layer: measuring them, and keeping them in its metadata."""

from __future__ import annotations

import base64
import hashlib
import io
from pathlib import Path

import numpy as np
import onnx

from modrec.datasets.frames import FrameSet, Indices
from modrec.emulator.engine import Emulator
from modrec.errors import InputError
from modrec.fewshot.archive import DAMAGE, read_archive, write_archive
from modrec.fewshot.moments import MAX_WIDTH, Moments, Statistics, from_arrays, pooled, to_arrays
from modrec.fewshot.refit import Readout
from modrec.frontend.classes import find_class
from modrec.intnet.modelfile import ModelFile, load_graph, read_model, write_model
from modrec.intnet.network import Network

KEY = "statistics"
FORMAT_VERSION = 1
FRAMES_PER_CLASS = 400


def add_statistics(path: Path, frames: FrameSet, rows: Indices | None = None) -> bool:
    """Measure them on labelled frames, and write them into a model that modrec exported.

    The graph and other metadata stay. False, and no change, if the model can have none.
    """
    model = read_model(path)
    if model.metadata is None or not (statistics := measure_statistics(model, frames, rows)):
        return False
    write_statistics(model, statistics)
    return True


def write_statistics(model: ModelFile, statistics: Statistics) -> None:
    if model.metadata is None:
        raise InputError(f"{model.path} has no modrec metadata, where statistics would be kept")
    graph, stream = load_graph(model.path), io.BytesIO()
    write_archive(stream, to_arrays(statistics))
    entry = {
        "format_version": FORMAT_VERSION,
        "weights_sha256": _weights_digest(graph),
        "arrays": base64.b64encode(stream.getvalue()).decode(),
    }
    write_model(graph, model.metadata.model_copy(update={KEY: entry}), model.path)


def measure_statistics(
    model: ModelFile, frames: FrameSet, rows: Indices | None = None
) -> Statistics:
    """Of the frames that the model gets right, among up to `FRAMES_PER_CLASS` of each class."""
    last, front_end = model.network.dense_last_layer, model.front_end
    if last is None or front_end is None or last.source.size > MAX_WIDTH:
        return {}
    if frames.length != front_end.length:
        raise InputError(
            f"{frames.origin}: its frames have {frames.length} samples and {model.path} takes "
            f"{front_end.length}; use frames of that length"
        )
    labels = np.array([find_class(name, model.classes) for name in frames.classes])[frames.y]
    shuffled = np.random.default_rng(0).permutation(
        np.arange(len(frames)) if rows is None else rows
    )
    shuffled_labels = labels[shuffled]
    chosen = [
        shuffled[shuffled_labels == place][:FRAMES_PER_CLASS] for place in range(len(model.classes))
    ]
    emulator = Emulator(Network(last.source))
    statistics: Statistics = {}
    for part, x in frames.chunks(np.sort(np.concatenate(chosen))):
        hidden = emulator.scores(front_end.codes(x))
        winners = (hidden @ last.weights[:, 0, 0].T + last.bias).argmax(axis=1)
        right = winners == labels[part]
        for place in np.unique(winners[right]):
            own = Moments.of(hidden[right & (winners == place)])
            statistics = pooled(statistics, model.classes[place], own)
    return {name: statistics[name] for name in model.classes if name in statistics}


def stored_statistics(model: ModelFile) -> Statistics:
    """Empty if the model has none, or they were measured on other weights than it now has."""
    entry, last = getattr(model.metadata, KEY, None), model.network.dense_last_layer
    if entry is None or last is None:
        return {}
    try:
        if entry["format_version"] > FORMAT_VERSION:
            raise InputError(f"{model.path}: its statistics are of a newer format; upgrade modrec")
        if entry["weights_sha256"] != _weights_digest(load_graph(model.path)):
            return {}
        arrays = read_archive(io.BytesIO(base64.b64decode(entry["arrays"])))
        return from_arrays(arrays, last.source.size)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{model.path}: its statistics are damaged ({error!r}); export it again"
        ) from error


def stored_readout(model: ModelFile) -> Readout | None:
    """The last layer, ready to be taught. Its inputs are the integer network's hidden values."""
    last, scale = model.network.dense_last_layer, float(model.boundary.output_scale)
    if last is None or not (statistics := stored_statistics(model)):
        return None
    weights, bias = last.weights[:, 0, 0] * scale, last.bias * scale
    return Readout(classes=model.classes, weights=weights, bias=bias, trained=statistics)


def _weights_digest(model: onnx.ModelProto) -> str:
    digest = hashlib.sha256()
    for tensor in model.graph.initializer:
        digest.update(onnx.numpy_helper.to_array(tensor).tobytes())
    return digest.hexdigest()
