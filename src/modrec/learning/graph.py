"""An exported graph, read as the quantizer's layers, and where it can be cut in two."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from math import prod
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from modrec.learning.operations import MOVES, OPERATIONS, Step
from modrec.quantize.layers import Activation, Grid, Weighted

_QUANTIZERS = ("Quant", "BipolarQuant")


@dataclass(frozen=True)
class Layer:
    """A convolution or dense layer that can be trained. The head has no `quantizer`."""

    step: Step
    weights: Step
    quantizer: Step | None
    inner: tuple[str, ...]
    """The tensors from its sums to its quantizer's output."""

    @property
    def output(self) -> str:
        return (self.quantizer or self.step).output


@dataclass(frozen=True)
class Cut:
    """The end of a graph, and the shapes of the quantized tensors that it takes from the rest."""

    steps: list[Step]
    layers: list[Layer]
    inputs: dict[str, tuple[int, ...]]

    @property
    def sizes(self) -> list[int]:
        return [prod(shape) for shape in self.inputs.values()]


class Graph:
    """`steps` are the nodes that depend on the input, and `constants` all other tensors."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, graph = model, model.graph
        self.input, self.output = graph.input[0].name, graph.output[0].name
        self.shapes = {
            value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim[1:])
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        self.constants = {t.name: torch.tensor(numpy_helper.to_array(t)) for t in graph.initializer}
        self.steps: list[Step] = []
        self.grids: dict[str, Grid] = {}
        self._weights: dict[str, Step] = {}
        self._readers: dict[str, list[Step]] = defaultdict(list)
        for node in graph.node:
            attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            inputs, output = tuple(node.input), node.output[0]
            shape = self.shapes.get(output, ())
            self._read(Step(node.op_type, node.name, inputs, output, attributes, shape))
        self.layers = [layer for step in self.steps if (layer := self._layer(step))]

    def cut(self, firsts: list[Layer]) -> Cut | None:
        """These layers and all that depends on them, unless that cannot be run apart."""
        made, steps = {layer.step.output for layer in firsts}, []
        for step in self.steps:
            if step.output in made or made.intersection(step.inputs):
                made.add(step.output)
                steps.append(step)
        read = dict.fromkeys(name for step in steps for name in step.inputs)
        inputs = [name for name in read if name not in made and name not in self.constants]
        runs = all(step.op in OPERATIONS or step.op == "Quant" for step in steps)
        if not (runs and all(name in self.grids for name in inputs)):
            return None
        layers = [layer for layer in self.layers if layer.step.output in made]
        return Cut(steps, layers, {name: self.shapes[name] for name in inputs})

    def products(self, cut: Cut) -> int:
        return sum(
            self.constants[layer.step.inputs[1]].numel() * prod(layer.step.shape[1:])
            for layer in cut.layers
        )

    def activation(self, quantizer: Step) -> Activation:
        scale, _, bits = (float(self.constants[name]) for name in quantizer.inputs[1:])
        return Activation(scale, int(bits), signed=bool(quantizer.attributes["signed"]))

    def weighted(
        self, layer: Layer, weight: Tensor, bias: Tensor, bits: int | None = None
    ) -> Weighted:
        """The layer with these values, and the scales that suit them. Binary weights stay so."""
        step = layer.step
        source: nn.Linear | nn.Conv1d | nn.Conv2d
        if step.op == "Gemm":
            source = nn.Linear(weight.shape[1], len(weight), device="meta")
        else:
            groups = step.attributes.get("group", 1)
            sizes = weight.shape[1] * groups, len(weight), weight.shape[2:]
            kind: Any = nn.Conv1d if weight.dim() == 3 else nn.Conv2d
            source = kind(*sizes, *map(tuple, step.window), groups, device="meta")
        source.weight, source.bias = nn.Parameter(weight), nn.Parameter(bias)
        module = Weighted(
            source,
            self.grids[step.inputs[0]],
            bits if bits and layer.weights.op == "Quant" else self._bits(layer.weights),
            positions=prod(step.shape[1:]),
            last=layer.quantizer is None,
        )
        module.activation = self.activation(layer.quantizer) if layer.quantizer else None
        return module

    def stored(self, layer: Layer, *, pruned: bool) -> Weighted:
        """The layer as the file has it."""
        weight, bias = (self.constants[name] for name in layer.step.inputs[1:])
        module = self.weighted(layer, weight, bias)
        unrounded, scale = (self.constants[name] for name in layer.weights.inputs[:2])
        module.scale.copy_(scale.view_as(module.scale))
        if pruned:
            module.mask.copy_(unrounded != 0)
        return module

    def _bits(self, weights: Step) -> int:
        return int(self.constants[weights.inputs[3]]) if weights.op == "Quant" else 1

    def _read(self, step: Step) -> None:
        if step.op in _QUANTIZERS and step.inputs[0] in self.constants:
            weight, scale = (self.constants[name] for name in step.inputs[:2])
            self.constants[step.output] = on_levels(weight, scale, self._bits(step))
            self._weights[step.output] = step
            return
        self.steps.append(step)
        sources = [name for name in step.inputs if name not in self.constants]
        for name in sources:
            self._readers[name].append(step)
        if step.op == "Quant":
            self.grids[step.output] = self.activation(step).grid
        elif step.op in MOVES and all(name in self.grids for name in sources):
            self.grids[step.output] = Grid.covering([self.grids[name] for name in sources])

    def _layer(self, step: Step) -> Layer | None:
        """Only sums from one quantizer to the next can be made exact again after training."""
        if step.op not in ("Conv", "Gemm") or step.inputs[1] not in self._weights:
            return None
        if step.inputs[0] not in self.grids:
            return None
        weights, chain = self._weights[step.inputs[1]], [step]
        if step.output == self.output:
            return Layer(step, weights, None, ())
        while chain[-1].op != "Quant":
            readers = self._readers[chain[-1].output]
            if len(readers) != 1 or readers[0].op not in ("Relu", "Quant"):
                return None
            chain += readers
        return Layer(step, weights, chain[-1], tuple(link.output for link in chain))


def on_levels(weight: Tensor, scale: Tensor, bits: int) -> Tensor:
    top = (1 << bits - 1) - 1
    return scale * ((weight / scale).round_().clamp_(-top, top) if top else 1 - 2 * (weight < 0))
