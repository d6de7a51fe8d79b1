"""A host-only network to `model.onnx`, in floats."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from modrec.errors import ModrecError
from modrec.intnet.modelfile import MAX_FILE_BYTES, Metadata, write_model
from modrec.models.detector import Decided, Detector

_OPSET = 17
_TOLERANCE = 1e-3  # Of the largest output.


def export_float(network: nn.Module, sample: Tensor, metadata: Metadata, path: Path) -> None:
    """Raises unless ONNX Runtime gives the network's outputs on `sample`, a batch of inputs."""
    outputs = ["logits"]
    if isinstance(network, Detector):
        network, outputs = Decided(network), ["logits", "boxes"]
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer's, about sizes that are meant to be fixed.
        torch.onnx.export(
            network.eval(),
            (sample[:1],),
            stream,  # type: ignore[arg-type]
            dynamo=False,  # It unrolls a GRU.
            opset_version=_OPSET,
            input_names=["features"],
            output_names=outputs,
            dynamic_axes={name: {0: "frames"} for name in ("features", *outputs)},
        )
    graph = stream.getvalue()
    if len(graph) > MAX_FILE_BYTES:
        raise ModrecError(
            f"the network takes over {MAX_FILE_BYTES >> 20} MiB, the limit for a model; use "
            "smaller dense layers, or pool before them"
        )
    with torch.no_grad():
        expected = network(sample)
    expected = (expected if isinstance(expected, Tensor) else expected[0]).numpy()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    got = session.run(["logits"], {"features": sample.numpy()})[0]
    if not np.allclose(got, expected, rtol=0, atol=_TOLERANCE * abs(expected).max()):
        raise ModrecError("ONNX Runtime gives other logits than torch for the exported network")
    host_only = Metadata(**dict(metadata), host_only=True)  # type: ignore[call-arg]
    write_model(onnx.load_model_from_string(graph), host_only, path)
