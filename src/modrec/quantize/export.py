"""A finished quantized network to `model.onnx`."""

from __future__ import annotations

import io
import warnings
from collections import Counter
from pathlib import Path

import onnx
import torch
from brevitas.export.onnx.qonnx.manager import QONNXManager
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.transformation.fold_constants import FoldConstants
from qonnx.transformation.general import RemoveStaticGraphInputs, RemoveUnusedTensors
from qonnx.transformation.infer_shapes import InferShapes
from torch import nn

from modrec.intnet.modelfile import Metadata, write_model

_OPSET = 13


class _Exporter(QONNXManager):
    run_onnx_passes = False  # onnxoptimizer cannot read these graphs; qonnx tidies them instead.


def export(network: nn.Module, shape: tuple[int, ...], metadata: Metadata, path: Path) -> None:
    """`network` must have been through `make_exact`. `shape` is the front end's."""
    stream = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer's, about sizes that are meant to be fixed.
        _Exporter.export(
            network.eval(),
            torch.zeros(1, shape[-1], *shape[:-1]),
            stream,
            # qonnx's transformations fail on what the dynamo exporter writes.
            dynamo=False,
            opset_version=_OPSET,
            input_names=["frames"],
            output_names=["logits"],
        )
        model = ModelWrapper(onnx.load_model_from_string(stream.getvalue()))
        # qonnx's executor and FINN want every tensor's shape.
        for step in (InferShapes(), FoldConstants(["Quant", "BipolarQuant"]), InferShapes()):
            model = model.transform(step)
        model = model.transform(RemoveUnusedTensors()).transform(RemoveStaticGraphInputs())
    _name_nodes(model.graph)
    _name_tensors(model)
    for node in model.get_nodes_by_op_type("Conv"):
        if model.get_initializer(node.input[1]) is not None:  # An average pool's ones.
            model.set_tensor_datatype(node.input[1], DataType["TERNARY"])
    write_model(model.model, metadata, path)


def _name_nodes(graph: onnx.GraphProto) -> None:
    """Name each node after the layer that a recipe knows, not the tracer's path to it."""
    layer_of = {
        tensor.name: tensor.name.removesuffix(".layer.weight")
        for tensor in graph.initializer
        if tensor.name.endswith(".layer.weight")
    }
    uses: Counter[str] = Counter()
    for node in graph.node:
        weighted = node.op_type in ("Conv", "Gemm", "MatMul") and node.input[1] in layer_of
        layer = layer_of.get(node.input[weighted], "input")
        layer_of |= dict.fromkeys(node.output, layer)
        name = layer if weighted else f"{layer}.{node.op_type}"
        uses[name] += 1
        node.name = name if uses[name] == 1 else f"{name}{uses[name]}"


def _name_tensors(model: ModelWrapper) -> None:
    """qonnx makes up random names, and the same network should give the same file."""
    for node in model.graph.node:
        for place, name in enumerate(node.input):
            if model.get_initializer(name) is not None and not name.endswith(".layer.weight"):
                model.rename_tensor(name, f"{node.name}.in{place}")
        for place, name in enumerate(node.output):
            if name != model.graph.output[0].name:
                model.rename_tensor(name, f"{node.name}.out{place}")
