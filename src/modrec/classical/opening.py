"""Opens each kind of saved method that has a host front end. None runs code from its file."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto

from modrec.classical.method import Method, Stage
from modrec.errors import InputError
from modrec.frontend.gain import MAX_FRAME_LENGTH
from modrec.intnet.modelfile import is_parameters, load_graph, read_metadata


def open_method(path: Path, threads: int | None) -> Method:
    """Plain parameters, or a float network."""
    try:
        if is_parameters(path):
            from modrec.classical.saved import read_parameters

            method = read_parameters(path)
        else:
            method = _network(path, threads)
        _rehearse(method)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: its parts do not fit each other ({error}); train or copy it again"
        ) from error
    return method


def _network(path: Path, threads: int | None) -> Method:
    graph = load_graph(path)
    metadata = read_metadata(graph)
    if metadata is None or (front_end := metadata.front_end) is None:
        raise InputError("it names no front end; export it again")
    # ONNX Runtime would read such tensors from whatever files the graph names.
    if _has_inner_tensors(graph):
        raise InputError("it has subgraphs, functions or sparse tensors; export it with modrec")

    def features(frames: ArrayLike, *, first_frame: int = 0) -> NDArray[np.float32]:
        codes = np.moveaxis(front_end.codes(frames, first_frame=first_frame), -1, 1)
        return np.divide(codes, front_end.level, dtype=np.float32, order="C")

    logits, *others = _float_graph(graph.SerializeToString(), threads)
    return Method(
        path=path,
        classes=metadata.classes,
        length=front_end.length,
        metadata=metadata,
        front_end=features,
        logits=logits,
        cells=others[0] if others else None,
    )


def _has_inner_tensors(model: ModelProto) -> bool:
    inner = ("g", "graphs", "tensors", "sparse_tensor", "sparse_tensors")
    attributes = (attribute for node in model.graph.node for attribute in node.attribute)
    nested = any(field.name in inner for item in attributes for field, _ in item.ListFields())
    return nested or bool(model.functions or model.graph.sparse_initializer)


def _float_graph(graph: bytes, threads: int | None) -> list[Stage]:
    """One stage for each output."""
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

    def run(output: str, features: np.ndarray) -> np.ndarray:
        try:
            return session.run([output], {name: features})[0]
        except refusals as error:
            raise InputError(f"ONNX Runtime cannot run it ({error}); export it again") from None

    return [partial(run, output.name) for output in session.get_outputs()]


def _rehearse(method: Method) -> None:
    if not 2 <= method.length <= MAX_FRAME_LENGTH:
        raise ValueError(f"frames of {method.length} samples")
    frame = np.random.default_rng(0).standard_normal((1, 2, method.length))
    scores = method.logits(method.front_end(frame))
    if scores.shape != (1, len(method.classes)) or np.isnan(scores).any():
        raise ValueError(f"no score for each of {len(method.classes)} classes")
