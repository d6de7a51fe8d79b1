"""From any float network built of supported operations to its quantized twin."""

from __future__ import annotations

from math import prod
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from modrec.errors import InputError
from modrec.frontend.gain import FrontEnd
from modrec.intnet.costs import UNQUANTIZED_BITS, itu_score
from modrec.intnet.ops import bits_for
from modrec.quantize.layers import (
    COARSE_BITS,
    Activation,
    Grid,
    Requantized,
    Squashed,
    Weighted,
    is_fixed,
    power_of_two_in,
)
from modrec.quantize.scales import MANTISSA_BITS, snapped
from modrec.quantize.settings import TERNARY_BITS, QuantizeSettings, covers
from modrec.quantize.terms import ternary_terms
from modrec.quantize.tracing import FoldedRun, Kind, kind_of, name_of, refusal, submodule, traced

_SUPPORTED = (
    "use convolutions, linear layers, batch norm, ReLU, ReLU6, tanh, max and average pools, "
    "sums, products with a number, torch.cat, slices and reshapes"
)


def quantized_twin(
    network: nn.Module, settings: QuantizeSettings, front_end: FrontEnd, sample: Tensor
) -> fx.GraphModule:
    """`sample` is a batch of inputs, on which the activations' steps are calibrated."""
    with torch.no_grad():
        conversion = _Conversion(traced(network), settings, front_end)
        conversion.run(sample)
    for key in settings.layers:
        if not any(covers(key, name) for name in conversion.names):
            raise InputError(
                f"quantize.layers: the network has no layer {key!r}; "
                f"it has {', '.join(conversion.names)}"
            )
    return fx.GraphModule(conversion.modules, conversion.quantized, "Quantized").eval()


def fold_norms(network: nn.Module) -> None:
    for module in list(network.modules()):
        if isinstance(module, Weighted):
            module.fold_norm()


def make_exact(network: nn.Module) -> None:
    """Finish a trained twin for export, or raise if float32 cannot hold one of its sums."""
    fold_norms(network)
    for name, module in network.named_modules():
        if isinstance(module, Weighted | Requantized | Squashed):
            module.make_exact(name)


class _Conversion(FoldedRun):
    """Runs the float graph on the sample, writing the quantized graph as it goes."""

    def __init__(self, module: fx.GraphModule, settings: QuantizeSettings, front_end: FrontEnd):
        super().__init__(module)
        self.float, self.settings, self.front_end = module, settings, front_end
        self.quantized = fx.Graph()
        self.modules: dict[str, nn.Module] = {}
        self.names: list[str] = []
        self.twins: dict[fx.Node, fx.Node] = {}
        self.grids: dict[fx.Node, Grid] = {}

    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        kind = kind_of(self.float, node)
        sources = [source for source in node.all_input_nodes if source in self.grids]
        if node.op == "placeholder":
            bits = bits_for(self.front_end.low, self.front_end.high)
            codes = Activation(1 / self.front_end.level, bits, signed=True)
            self._add(node, "input_codes", codes, self._copy(node), codes.grid)
        elif node.op == "output" or not (sources or node.op == "get_attr") or _is_size(value):
            self._copy(node)
        elif kind is Kind.WEIGHTED:
            self._weighted(node, sources[0], value)
        elif kind is Kind.ADD and len(node.args) == 2 and set(node.args) == set(sources):
            grids = [self.grids[source] for source in node.args]  # type: ignore[index]
            grid = Grid(min(g.unit for g in grids), sum(g.peak for g in grids))
            self._requantized(node, self._copy(node), value, grid, 1)
        elif kind is Kind.AVERAGE:
            self._average(node, sources[0], value)
        elif kind is Kind.GLOBAL_MAXIMUM:
            self._global_maximum(node, sources[0], value)
        elif node.target in ("amax", torch.amax) and _over_last_axis(node, self.env[sources[0]]):
            self._frame_maximum(node, sources[0], value)
        elif kind is Kind.SUM:
            grid, count = self.grids[sources[0]], self.env[sources[0]].numel() // value.numel()
            self._copy(node)
            self.grids[node] = Grid(grid.unit, grid.peak * count, UNQUANTIZED_BITS)
        elif kind is Kind.SCALE and len(node.all_input_nodes) == 1 and len(set(node.args)) == 2:
            self._scaled(node, sources[0])
        elif kind is Kind.TANH:
            self._squashed(node, sources[0])
        elif "absorbed" in node.meta:
            self.twins[node], self.grids[node] = self.twins[sources[0]], self.grids[sources[0]]
        elif kind in (Kind.RELU, Kind.MAXIMUM, Kind.CONCAT, Kind.MOVE):
            self._copy(node)
            self.grids[node] = Grid.covering([self.grids[source] for source in sources])
        elif kind is Kind.CLIP:
            raise refusal(self.float, node, "put it straight after a layer, from 0 or about 0")
        else:
            raise refusal(self.float, node, _SUPPORTED)
        return value

    def _copy(self, node: fx.Node) -> fx.Node:
        if node.op == "call_module":
            self.modules[str(node.target)] = submodule(self.float, node)
        self.twins[node] = self.quantized.node_copy(node, self.twins.__getitem__)
        return self.twins[node]

    def _add(self, node: fx.Node, name: str, module: nn.Module, x: fx.Node, grid: Grid) -> None:
        stem, uses = name, 1
        while name in self.modules:
            uses += 1
            name = f"{stem}_{uses}"
        self.modules[name] = module
        self.twins[node], self.grids[node] = self.quantized.call_module(name, (x,)), grid

    def _bits(self, node: fx.Node, what: str) -> int:
        if (name := name_of(node)) not in self.names:
            self.names.append(name)
        return self.settings.bits(name, what)

    def _absorbs_relu(self, node: fx.Node) -> bool:
        """Whether a ReLU is all that reads the node, maybe after max pools, which it passes."""
        while len(node.users) == 1:
            (node,) = node.users
            if (kind := kind_of(self.float, node)) is Kind.RELU:
                node.meta["absorbed"] = True
                return True
            if kind is not Kind.MAXIMUM:
                break
        return False

    def _activation(self, node: fx.Node, value: Tensor) -> Activation:
        bits, reader = self._bits(node, "activations"), next(iter(node.users))
        if len(node.users) == 1 and kind_of(self.float, reader) is Kind.CLIP:
            clip = submodule(self.float, reader)
            if clip.min_val in (0, -clip.max_val):
                reader.meta["absorbed"] = True
                return Activation.up_to(clip.max_val, bits, signed=bool(clip.min_val))
        return Activation.calibrated(value, bits, signed=not self._absorbs_relu(node))

    def _scaled(self, node: fx.Node, source: fx.Node) -> None:
        numbers = torch.tensor([argument for argument in node.args if argument is not source])
        factor, grid = float(snapped(numbers.float(), MANTISSA_BITS)), self.grids[source]
        if not factor:
            raise refusal(self.float, node, "it multiplies by zero")
        self.twins[node] = self.quantized.call_function(torch.mul, (self.twins[source], factor))
        self.grids[node] = Grid(
            grid.unit * power_of_two_in(abs(factor)), grid.peak * abs(factor), UNQUANTIZED_BITS
        )

    def _squashed(self, node: fx.Node, source: fx.Node) -> None:
        before = getattr(self.modules.get(str(self.twins[source].target)), "activation", None)
        if before is None:
            raise refusal(self.float, node, "put tanh straight after a layer or a sum of two")
        layer = Squashed(before, self._bits(node, "activations"))
        self._add(node, name_of(node), layer, self.twins[source], layer.activation.grid)

    def _is_logits(self, node: fx.Node) -> bool:
        return all(
            user.op == "output"
            or (kind_of(self.float, user) is Kind.MOVE and self._is_logits(user))
            for user in node.users
        )

    def _weighted(self, node: fx.Node, source: fx.Node, value: Tensor) -> None:
        original: Any = node.meta.get("folded") or submodule(self.float, node)
        if getattr(original, "padding_mode", "zeros") != "zeros":
            raise refusal(self.float, node, "pad with zeros")
        last = self._is_logits(node)
        weight_bits, name = self._bits(node, "weights"), name_of(node)
        positions = value[0].numel() // len(original.weight)
        x, grid = self.twins[source], self.grids[source]
        if (count := self._bits(node, "terms")) > 1:
            if not (isinstance(original, nn.Conv1d) and is_fixed(original)):
                raise refusal(self.float, node, "only a fixed 1-D convolution can have `terms`")
            parts, original = ternary_terms(original, count)
            weight_bits = TERNARY_BITS
            terms = Weighted(parts, grid, weight_bits, positions=positions, last=False)
            self._add(node, f"{name}_terms", terms, x, terms.sums)
            x, grid = self.twins[node], self.grids[node]
        layer = Weighted(original, grid, weight_bits, positions=positions, last=last)
        if weight_bits == 1 and layer.fixed and not original.weight.all():
            raise refusal(self.float, node, "it has fixed zeros; give it 2 bits or more")
        if not last:
            layer.activation = self._activation(node, value)
            grid = layer.activation.grid
            disturbed = weight_bits <= COARSE_BITS or self.settings.prunes_deeply
            if disturbed and not layer.fixed and (value.dim() == 2 or hasattr(original, "groups")):
                layer.add_norm(value)
        self._add(node, name, layer, x, grid)

    def _requantized(
        self, node: fx.Node, x: fx.Node, value: Tensor, grid: Grid, count: int
    ) -> Requantized:
        signed = not self._absorbs_relu(node) and not self._never_negative(node)
        bits = self._bits(node, "activations")
        layer = Requantized(value * count, grid, bits, signed=signed, factor=1 / count)
        self._add(node, name_of(node), layer, x, layer.activation.grid)
        return layer

    def _never_negative(self, node: fx.Node) -> bool:
        kind = kind_of(self.float, node)
        if kind is Kind.CLIP:
            return not submodule(self.float, node).min_val
        if kind in (Kind.RELU, Kind.SCALE, Kind.WEIGHTED) or node.op == "placeholder":
            return kind is Kind.RELU
        return all(self._never_negative(n) for n in node.all_input_nodes if n in self.grids)

    def _average(self, node: fx.Node, source: fx.Node, value: Tensor) -> None:
        """A sum times a short factor, since a division is not exact."""
        grid, x, score = self.grids[source], self.twins[source], 0.0
        if node.target in ("mean", torch.mean):
            count = self.env[source].numel() // value.numel()
            sums = self.quantized.call_function(torch.sum, (x, *node.args[1:]), node.kwargs)
        else:
            extent, left = self.env[source].shape[2:], value.shape[2:]
            window = tuple(n // m for n, m in zip(extent, left, strict=True))
            count = prod(window)
            means = window_sums(self.env[source], window) / count if count else None
            if means is None or means.shape != value.shape or not means.allclose(value, atol=1e-4):
                raise refusal(self.float, node, "average over windows that tile the frame")
            sums = self.quantized.call_function(window_sums, (x, window))
            if window != tuple(extent):
                weight_bits = value.shape[1] * count * TERNARY_BITS
                score = itu_score(weight_bits * left.numel() * grid.bits, weight_bits)
        layer = self._requantized(node, sums, value, Grid(grid.unit, grid.peak * count), count)
        layer.itu_score = score

    def _frame_maximum(self, node: fx.Node, source: fx.Node, value: Tensor) -> None:
        """As a pool, since qonnx's cost count takes whatever follows a ReduceMax for floats."""
        rank, length = self.env[source].dim(), self.env[source].shape[-1]
        pool = functional.max_pool1d if rank == 3 else functional.max_pool2d
        x = self.quantized.call_function(
            pool, (self.twins[source], length if rank == 3 else (1, length))
        )
        if value.dim() < rank:
            x = self.quantized.call_method("squeeze", (x, rank - 1))
        self.twins[node], self.grids[node] = x, self.grids[source]

    def _global_maximum(self, node: fx.Node, source: fx.Node, value: Tensor) -> None:
        if value.shape[2:].numel() != 1:
            raise refusal(self.float, node, "an adaptive max pool must have an output of 1")
        extent = tuple(self.env[source].shape[2:])
        pool = functional.max_pool1d if len(extent) == 1 else functional.max_pool2d
        self.twins[node] = self.quantized.call_function(pool, (self.twins[source], extent))
        self.grids[node] = self.grids[source]


def window_sums(x: Tensor, window: tuple[int, ...]) -> Tensor:
    """The sum of each tile. ONNX has no sum pool, so a tile short of the whole is a convolution."""
    if tuple(x.shape[2:]) == window:
        return x.sum(tuple(range(2, x.dim())), keepdim=True)
    channels = int(x.shape[1])
    convolve = functional.conv1d if len(window) == 1 else functional.conv2d
    return convolve(x, x.new_ones(channels, 1, *window), stride=window, groups=channels)


def _over_last_axis(node: fx.Node, x: Tensor) -> bool:
    axis = node.args[1] if len(node.args) > 1 else node.kwargs.get("dim")
    return x.dim() in (3, 4) and axis in (-1, x.dim() - 1)


def _is_size(value: object) -> bool:
    return isinstance(value, int | torch.Size)
