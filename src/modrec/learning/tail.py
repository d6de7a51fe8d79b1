"""A model's last layers as a torch module, with the file's weights and scales."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional

from modrec.learning.graph import Cut, Graph, on_levels
from modrec.learning.operations import OPERATIONS, Step
from modrec.models.fused import activate
from modrec.quantize.layers import Activation, Weighted

_NO_NORM = nn.Identity()


class Tail(nn.Module):
    """The layers after a cut. The last of `layers` is the head.

    It gives Brevitas's values and gradients without its bookkeeping, which on layers this small
    would be half of the time. If `pruned`, weights that the file holds as zero stay zero.
    """

    def __init__(self, graph: Graph, cut: Cut, *, pruned: bool) -> None:
        super().__init__()
        self.cut, self.places, self.constants = cut, cut.layers, graph.constants
        self.layers = nn.ModuleList(graph.stored(place, pruned=pruned) for place in self.places)
        self._program: list[tuple[str, Weighted | Activation | Step, tuple[str, ...]]] = []
        starts = {place.step.output: number for number, place in enumerate(self.places)}
        inner = {name for place in self.places for name in place.inner}
        for step in cut.steps[:-1]:
            if (number := starts.get(step.output)) is not None:
                layer = self.weighted[number]
                self._program.append((self.places[number].output, layer, step.inputs[:1]))
            elif step.output not in inner:
                action = graph.activation(step) if step.op == "Quant" else step
                self._program.append((step.output, action, step.inputs))

    @property
    def weighted(self) -> list[Weighted]:
        return [layer for layer in self.layers if isinstance(layer, Weighted)]

    @property
    def head(self) -> Weighted:
        return self.weighted[-1]

    def rows(self) -> tuple[Tensor, Tensor]:
        """The head's weights, as rounded, and its biases."""
        return _rounded(self.head).detach(), self.head.layer.bias.detach().clone()

    def forward(self, x: Tensor) -> Tensor:
        return self.scores(self.hidden(x))

    def hidden(self, x: Tensor) -> Tensor:
        """The head's input, (N, values)."""
        values = self.constants | self.split(x)
        for output, action, inputs in self._program:
            operands = [values[name] for name in inputs]
            if isinstance(action, Step):
                values[output] = OPERATIONS[action.op](action, *operands)
            else:
                values[output] = _run(action, operands[0])
        return values[self.places[-1].step.inputs[0]]

    def split(self, x: Tensor) -> dict[str, Tensor]:
        """A row of `x` holds each of the cut's inputs in turn, channel fastest."""
        parts = zip(self.cut.inputs.items(), x.split(self.cut.sizes, 1), strict=True)
        return {
            name: part.unflatten(1, (*extent, channels)).movedim(-1, 1)
            for (name, (channels, *extent)), part in parts
        }

    def scores(self, hidden: Tensor) -> Tensor:
        return _run(self.head, hidden)


def _run(module: Weighted | Activation, x: Tensor) -> Tensor:
    if isinstance(module, Activation):
        low, high = module.limits
        return activate(x, _NO_NORM, low * module.step, high * module.step, module.step)
    weight, bias = _rounded(module), module.layer.bias
    if weight.shape[1:] == (x.shape[1], 1) and module.positions == x.shape[2]:
        y = functional.linear(x.mT, weight.squeeze(2), bias).mT  # Quicker than a convolution.
    else:
        y = module.layer.inner_forward_impl(x, weight, bias)
    return y if module.activation is None else _run(module.activation, y)


def _rounded(layer: Weighted) -> Tensor:
    """Gradients pass through."""
    weight = layer.layer.weight.clone()
    weight.data.copy_(on_levels(weight.data, layer.scale, layer.bits))
    return weight
