"""A network that trains, from `model.onnx` alone, and back to a model file.

The early layers stay as they are and run on the emulator, once for each frame. The rest become the
quantizer's own layers, so training starts from the same integers.
"""

from __future__ import annotations

from copy import deepcopy
from functools import cached_property

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor

from modrec.datasets.frames import Planes
from modrec.emulator import Emulator
from modrec.errors import InputError
from modrec.intnet.boundary import Boundary
from modrec.intnet.lowering.graph import lower
from modrec.intnet.modelfile import ModelFile, load_graph
from modrec.learning.graph import Cut, Graph, Layer
from modrec.learning.tail import Tail
from modrec.quantize.layers import Weighted

_MOST_PRODUCTS = 1 << 18  # A frame, in the layers that train by default.
_MOST_VALUES = 1 << 11  # A frame, at the cut.
_FREE_ZERO = 1 / 16  # Of a step. It rounds to zero, and tells the weight from a pruned one.


class Trainable:
    """`tail(inputs(frames))` gives the model's logits.

    The tail holds the last `layers` layers, or more where the graph cannot be cut there. By default
    it holds as many as train quickly.
    """

    def __init__(self, model: ModelFile, layers: int | None = None) -> None:
        if model.metadata is None or model.front_end is None:
            raise InputError(
                f"{model.path}: only models that modrec exported, and that take samples, can be "
                "trained further; train its network with `modrec run`, and learn from that"
            )
        self.file, self.metadata, self.front_end = model, model.metadata, model.front_end
        self.graph = Graph(load_graph(model.path))
        quantize = (model.metadata.recipe or {}).get("quantize", {"sparsity": 1})
        pruned = any(quantize.get(key) for key in ("sparsity", "channel_sparsity", "itu_score"))
        self.tail = Tail(self.graph, self._cut(layers), pruned=pruned).eval()

    def inputs(self, frames: Planes) -> Tensor:
        """What the layers before the tail make of these frames, as (N, values)."""
        codes = self.front_end.codes(frames)
        parts = [boundary.logits(emulator.scores(codes)) for boundary, emulator in self._trunks]
        return torch.from_numpy(np.concatenate(parts, axis=1))

    def plausible(self, values: NDArray[np.float32]) -> Tensor:
        """Made-up inputs of the tail, brought within the range of real ones."""
        cut = self.tail.cut
        limits = [
            (g.peak * -g.signed, g.peak) for g in map(self.graph.grids.__getitem__, cut.inputs)
        ]
        return torch.from_numpy(values.clip(*np.repeat(np.array(limits, "f"), cut.sizes, axis=0).T))

    def replace_head(self, weight: Tensor, bias: Tensor, bits: int | None = None) -> None:
        """A head of any number of classes, at the scale that suits these weights."""
        self.tail.layers[-1] = self.graph.weighted(self.tail.places[-1], weight, bias, bits)

    def add_rows(self, blends: Tensor) -> None:
        """New classes, each a blend of the old rows. The old rows keep their integers."""
        old, (weight, bias) = self.tail.head, self.tail.rows()
        self.replace_head(torch.cat([weight, blends @ weight]), torch.cat([bias, blends @ bias]))
        self.tail.head.scale.copy_(old.scale)
        self.tail.head.mask[: len(weight)] = old.mask

    def exact_graph(self) -> onnx.ModelProto:
        """The model's graph with the tail's weights, once float32 is proved to hold every sum."""
        model = deepcopy(self.graph.model)
        for place, layer in zip(self.tail.places, self.tail.weighted, strict=True):
            layer.make_exact(place.step.name)
            _store(model.graph, place, layer)
        _dimension(model.graph, self.graph.output, 1).dim_value = len(self.tail.head.layer.weight)
        return model

    def _cut(self, wanted: int | None) -> Cut:
        graph = self.graph
        heads = [layer for layer in graph.layers if not layer.quantizer and layer.step.op == "Gemm"]
        if not (heads and (chosen := graph.cut(heads))):
            raise InputError(
                f"{self.file.path}: its last layer is not a linear one on quantized values, so it "
                "cannot take new classes; end the network with nn.Linear, and train it again"
            )
        for layer in reversed(graph.layers):
            if not (cut := graph.cut([layer, *chosen.layers])):
                continue
            quick = (
                len(cut.layers) == len(chosen.layers) + 1
                and graph.products(cut) <= _MOST_PRODUCTS
                and sum(cut.sizes) <= _MOST_VALUES
            )
            if quick if wanted is None else len(chosen.layers) < wanted:
                chosen = cut
        return chosen

    @cached_property
    def _trunks(self) -> list[tuple[Boundary, Emulator]]:
        trunks = []
        for name, shape in self.tail.cut.inputs.items():
            model = deepcopy(self.graph.model)
            nodes = model.graph.node
            del nodes[[node.output[0] for node in nodes].index(name) + 1 :]
            # In the order in which the integer network holds them, so that it need not sort them.
            order = [0, *range(2, len(shape) + 1), 1]
            nodes.append(helper.make_node("Transpose", [name], [f"{name}.streamed"], perm=order))
            nodes.append(helper.make_node("Flatten", [f"{name}.streamed"], [self.graph.output]))
            lowered = lower(model)
            trunks.append((lowered.boundary, Emulator(lowered.network)))
        return trunks


def _store(graph: onnx.GraphProto, place: Layer, layer: Weighted) -> None:
    weight = layer.layer.weight.detach()
    weight = torch.where(layer.mask & (weight == 0), layer.scale * _FREE_ZERO, weight)
    nodes = {node.output[0]: node for node in graph.node}
    _set_operand(graph, nodes[place.weights.output], 0, weight)
    _set_operand(graph, nodes[place.weights.output], 1, layer.scale)
    if place.weights.op == "Quant":
        _set_operand(graph, nodes[place.weights.output], 3, torch.tensor(float(layer.bits)))
    _set_operand(graph, nodes[place.step.output], 2, layer.layer.bias.detach())
    _dimension(graph, place.weights.output, 0).dim_value = len(weight)


def _set_operand(graph: onnx.GraphProto, node: onnx.NodeProto, at: int, values: Tensor) -> None:
    name = node.input[at]
    if sum(list(other.input).count(name) for other in graph.node) > 1:
        # The exporter stores equal constants once.
        name = node.input[at] = f"{node.name}.learned{at}"
    for items in (graph.initializer, graph.value_info):
        for stale in [item for item in items if item.name == name]:
            items.remove(stale)
    graph.initializer.append(numpy_helper.from_array(values.numpy(), name))
    graph.value_info.append(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, values.shape)
    )


def _dimension(graph: onnx.GraphProto, name: str, axis: int) -> onnx.TensorShapeProto.Dimension:
    value = next(value for value in (*graph.output, *graph.value_info) if value.name == name)
    return value.type.tensor_type.shape.dim[axis]
