"""Opens each kind of saved method that has a host front end. None runs code from its file."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from modrec.classical.method import Method, Stage
from modrec.emulator.model import Model
from modrec.errors import InputError
from modrec.features.host import HostFrontEnd
from modrec.frontend.gain import MAX_FRAME_LENGTH
from modrec.intnet.modelfile import Metadata, ModelFile, is_parameters, load_graph, read_metadata


def open_method(source: Path | ModelFile, threads: int | None) -> Method:
    """Plain parameters, a float network, or an integer network that is already open."""
    path = source if isinstance(source, Path) else source.path
    try:
        if isinstance(source, ModelFile):
            method = _network(path, source.metadata, Model(source, threads).logits, source)
        elif is_parameters(path):
            from modrec.classical.saved import read_parameters

            method = read_parameters(path)
        else:
            graph = load_graph(path)
            logits = _float_graph(graph.SerializeToString(), threads)
            method = _network(path, read_metadata(graph), logits)
        _rehearse(method)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: its parts do not fit each other ({error}); train or copy it again"
        ) from error
    return method


def _network(
    path: Path, metadata: Metadata | None, logits: Stage, network: ModelFile | None = None
) -> Method:
    if metadata is None or metadata.host_front_end is None:
        raise InputError("it names no front end; export it again")
    table = dict(metadata.host_front_end)
    return Method(
        path=path,
        classes=metadata.classes,
        length=table.pop("length"),
        front_end=HostFrontEnd.from_dict(table),
        logits=logits,
        network=network,
    )


def _float_graph(graph: bytes, threads: int | None) -> Stage:
    import onnxruntime
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    refusals = (state.Fail, state.InvalidArgument, state.InvalidGraph, state.NotImplemented)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or 0, 4
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except refusals as error:
        raise InputError(f"ONNX Runtime cannot open it ({error}); export it again") from None
    name = session.get_inputs()[0].name

    def logits(features: np.ndarray) -> np.ndarray:
        try:
            return session.run(None, {name: features})[0]
        except refusals as error:
            raise InputError(f"ONNX Runtime cannot run it ({error}); export it again") from None

    return logits


def _rehearse(method: Method) -> None:
    if not 2 <= method.length <= MAX_FRAME_LENGTH:
        raise ValueError(f"frames of {method.length} samples")
    frame = np.random.default_rng(0).standard_normal((1, 2, method.length))
    scores = method.logits(method.front_end(frame))
    if scores.shape != (1, len(method.classes)) or np.isnan(scores).any():
        raise ValueError(f"no score for each of {len(method.classes)} classes")
