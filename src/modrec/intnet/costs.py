"""Size and work of a network, as the ITU 2021 challenge counts them: zero weights are free."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modrec.frontend.gain import FrontEnd
from modrec.intnet.ops import Conv, bits_for

UNQUANTIZED_BITS = 32

# The challenge's 8-bit VGG10, which scores 1.
_BASELINE_BIT_OPERATIONS = 807_699_904
_BASELINE_WEIGHT_BITS = 1_244_936


@dataclass(frozen=True, kw_only=True)
class LayerCost:
    """One weighted layer, at the widths its graph declares. An unquantized input is 32 bits."""

    name: str
    kind: str
    output_shape: tuple[int, int, int]
    weights: int
    nonzero_weights: int
    weight_bits: int
    input_bits: int

    @classmethod
    def of(cls, node: Conv, weight_bits: int, input_bits: int) -> LayerCost:
        return cls(
            name=node.name,
            kind=_kind(node),
            output_shape=node.shape,
            weights=node.weights.size,
            nonzero_weights=int(np.count_nonzero(node.weights)),
            weight_bits=weight_bits,
            input_bits=input_bits,
        )

    @property
    def macs(self) -> int:
        return self.nonzero_weights * self.output_shape[0] * self.output_shape[1]

    @property
    def bit_operations(self) -> int:
        return self.macs * self.weight_bits * self.input_bits

    @property
    def sparsity(self) -> float:
        return 1 - self.nonzero_weights / self.weights


def front_end_costs(front_end: FrontEnd | None) -> tuple[LayerCost, ...]:
    """Gain is free. A magnitude counts as two products; an angle or a count, as one.

    Host features have no count of bit operations, and the model's notes say so.
    """
    if front_end is None or front_end.features in ("iq", "host"):
        return ()
    products, bits = (
        3 if front_end.features == "polar" else 5,
        bits_for(front_end.low, front_end.high),
    )
    cost = LayerCost(
        name="front end",
        kind=front_end.features,
        output_shape=(front_end.length, 1, 1),
        weights=products,
        nonzero_weights=products,
        weight_bits=bits,
        input_bits=bits,
    )
    return (cost,)


def itu_score(bit_operations: float, weight_bits: float) -> float:
    return (bit_operations / _BASELINE_BIT_OPERATIONS + weight_bits / _BASELINE_WEIGHT_BITS) / 2


def totals(layers: Sequence[LayerCost]) -> dict[str, float]:
    weights = sum(layer.weights for layer in layers)
    nonzero = sum(layer.nonzero_weights for layer in layers)
    bit_operations = sum(layer.bit_operations for layer in layers)
    weight_bits = sum(layer.nonzero_weights * layer.weight_bits for layer in layers)
    return {
        "weights": weights,
        "nonzero_weights": nonzero,
        "sparsity": 1 - nonzero / weights if weights else 0.0,
        "weight_bits": weight_bits,
        "macs": sum(layer.macs for layer in layers),
        "bit_operations": bit_operations,
        "itu_score": itu_score(bit_operations, weight_bits),
    }


def _kind(node: Conv) -> str:
    if node.source.size == node.source.shape.channels and node.kernel == (1, 1):
        return "dense"
    name = "conv" if node.groups == 1 else "depthwise" if node.weights.shape[3] == 1 else "grouped"
    axes = 1 if node.source.shape.width == 1 else 2
    words = [name, "x".join(map(str, node.kernel[:axes]))]
    for label, pair in (("stride", node.stride), ("dilation", node.dilation)):
        if pair != (1, 1):
            words += [label, "x".join(map(str, pair[:axes]))]
    return " ".join(words)
