"""A network that trains, from `model.onnx` alone, and back to a model file.

The early layers stay as they are and run on the emulator, once for each frame. The rest become the
quantizer's own layers, with the file's weights and scales, so training starts from the same integers.
"""

from __future__ import annotations

from functools import cached_property
from math import prod

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from modrec.datasets.frames import Planes
from modrec.emulator import Emulator
from modrec.errors import InputError
from modrec.intnet.lowering.graph import Lowered, lower
from modrec.intnet.modelfile import ModelFile, load_graph
from modrec.learning.graph import Graph, Layer
from modrec.learning.operations import OPERATIONS
from modrec.quantize.layers import Weighted

_MOST_PRODUCTS = 1 << 18  # A frame, in the layers that train by default.
_MOST_VALUES = 1 << 11  # A frame, at the cut.
_FREE_ZERO = 1 / 16  # Of a step. It rounds to zero, and tells the weight from a pruned one.


class Tail(nn.Module):
    """The layers from `first` on. The last of `layers` is the head."""

    def __init__(self, graph: Graph, first: Layer, *, pruned: bool) -> None:
        super().__init__()
        steps = graph.steps[graph.steps.index(first.step) :]
        self.places = [layer for layer in graph.layers if layer.step in steps]
        self.input, self.constants = first.step.inputs[0], graph.constants
        self.layers = nn.ModuleList(_stored(graph, layer, pruned) for layer in self.places)
        self.quantizers = nn.ModuleList()
        self.program: list[tuple[str, object, tuple[str, ...]]] = []
        within = None
        for step in steps[: steps.index(self.places[-1].step)]:
            if within:
                within = None if step.output == within else within
            elif found := [n for n, layer in enumerate(self.places) if layer.step is step]:
                within = self.places[found[0]].output
                self.program.append((within, self.layers[found[0]], step.inputs[:1]))
            elif step.op == "Quant":
                self.quantizers.append(graph.activation(step))
                self.program.append((step.output, self.quantizers[-1], step.inputs[:1]))
            else:
                self.program.append((step.output, step, step.inputs))

    @property
    def head(self) -> Weighted:
        return self.layers[-1]  # type: ignore[return-value]

    def hidden(self, x: Tensor) -> Tensor:
        """The head's input, (N, values)."""
        values = self.constants | {self.input: x}
        for output, action, inputs in self.program:
            operands = [values[name] for name in inputs]
            values[output] = (
                action(*operands)
                if isinstance(action, nn.Module)
                else OPERATIONS[action.op](action, *operands)
            )
        return values[self.places[-1].step.inputs[0]].flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.hidden(x))


class Trainable:
    """`tail(inputs(frames))` gives the model's logits.

    `layers` is how many of the last layers the tail holds at least. By default it holds as many as
    train quickly.
    """

    def __init__(self, model: ModelFile, layers: int | None = None) -> None:
        if model.metadata is None or model.front_end is None:
            raise InputError(
                f"{model.path}: modrec did not export it, so its layers cannot be trained; "
                "train its network with `modrec run`, and learn from that"
            )
        self.file, self.front_end = model, model.front_end
        self.graph = Graph(load_graph(model.path))
        self.first = _first_layer(self.graph, layers, model)
        self.tail = Tail(self.graph, self.first, pruned=_was_pruned(model)).eval()

    def inputs(self, frames: Planes) -> Tensor:
        """What the layers before the tail make of these frames."""
        lowered, emulator = self._trunk
        values = lowered.boundary.logits(emulator.scores(self.front_end.codes(frames)))
        channels, *extent = self.graph.shapes[self.tail.input]
        return torch.from_numpy(values).view(len(frames), *extent, channels).movedim(-1, 1)

    def replace_head(self, weight: Tensor, bias: Tensor) -> None:
        """A head of any number of classes, at the scale that suits these weights."""
        self.tail.layers[-1] = self.graph.weighted(self.tail.places[-1], weight, bias)

    def exact_graph(self) -> onnx.ModelProto:
        """The model's graph with the tail's weights, once float32 is proved to hold every sum."""
        model = onnx.ModelProto()
        model.CopyFrom(self.graph.model)
        for place, layer in zip(self.tail.places, self.tail.layers, strict=True):
            layer.make_exact(place.step.name)
            _store(model.graph, place, layer)
        head = self.tail.places[-1]
        steps = self.graph.steps[self.graph.steps.index(head.step) :]
        for step in steps:
            _shape_of(model.graph, step.output)[1].dim_value = len(self.tail.head.layer.weight)
        return model

    @cached_property
    def _trunk(self) -> tuple[Lowered, Emulator]:
        model, cut = onnx.ModelProto(), self.tail.input
        model.CopyFrom(self.graph.model)
        nodes = model.graph.node
        del nodes[[node.output[0] for node in nodes].index(cut) + 1 :]
        # In the order in which the integer network holds them, so that it need not sort them.
        order = [0, *range(2, len(self.graph.shapes[cut]) + 1), 1]
        nodes.append(helper.make_node("Transpose", [cut], [f"{cut}.streamed"], perm=order))
        nodes.append(helper.make_node("Flatten", [f"{cut}.streamed"], [self.graph.output]))
        lowered = lower(model)
        return lowered, Emulator(lowered.network)


def _first_layer(graph: Graph, wanted: int | None, model: ModelFile) -> Layer:
    cuts = graph.cuts()
    if not cuts or cuts[0].quantizer or cuts[0].step.op != "Gemm":
        raise InputError(
            f"{model.path}: its last layer is not a linear one on quantized values, so it cannot "
            "take new classes; end the network with nn.Linear, and train it again"
        )
    chosen = cuts[0]
    for cut in cuts[1:]:
        layers = graph.layers[graph.layers.index(cut) :]
        if wanted is None and sum(map(graph.products, layers)) > _MOST_PRODUCTS:
            break
        if wanted is not None and len(graph.layers) - graph.layers.index(chosen) >= wanted:
            break
        if wanted is not None or prod(graph.shapes[cut.step.inputs[0]]) <= _MOST_VALUES:
            chosen = cut
    return chosen


def _was_pruned(model: ModelFile) -> bool:
    table = ((model.metadata and model.metadata.recipe) or {}).get("quantize", {"sparsity": 1})
    return any(table.get(key) for key in ("sparsity", "channel_sparsity", "itu_score"))


def _stored(graph: Graph, place: Layer, pruned: bool) -> Weighted:
    weight, bias = (graph.constants[name] for name in place.step.inputs[1:])
    stored, scale = (graph.constants[name] for name in place.weights.inputs[:2])
    layer = graph.weighted(place, weight, bias)
    layer.scale.copy_(scale.view_as(layer.scale))
    if pruned:  # What costs nothing in hardware stays so.
        layer.mask.copy_(stored != 0)
    return layer


def _store(graph: onnx.GraphProto, place: Layer, layer: Weighted) -> None:
    weight = layer.layer.weight.detach()
    weight = torch.where(layer.mask & (weight == 0), layer.scale * _FREE_ZERO, weight)
    nodes = {node.output[0]: node for node in graph.node}
    weights, sums = nodes[place.weights.output], nodes[place.step.output]
    for node, at, values in (
        (weights, 0, weight),
        (weights, 1, layer.scale),
        (sums, 2, layer.layer.bias.detach()),
    ):
        _set_operand(graph, node, at, values.numpy())
    _shape_of(graph, place.weights.output)[0].dim_value = len(weight)


def _set_operand(graph: onnx.GraphProto, node: onnx.NodeProto, at: int, values: np.ndarray) -> None:
    name = node.input[at]
    if sum(list(other.input).count(name) for other in graph.node) > 1:
        # The exporter stores equal constants once.
        name = node.input[at] = f"{node.name}.learned{at}"
    for items in (graph.initializer, graph.value_info):
        for stale in [item for item in items if item.name == name]:
            items.remove(stale)
    graph.initializer.append(numpy_helper.from_array(values, name))
    graph.value_info.append(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, values.shape)
    )


def _shape_of(graph: onnx.GraphProto, name: str) -> list[onnx.TensorShapeProto.Dimension]:
    value = next(value for value in (*graph.output, *graph.value_info) if value.name == name)
    return list(value.type.tensor_type.shape.dim)
