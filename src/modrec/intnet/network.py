"""A graph of integer operations with one input and one output, and its NumPy reference."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.intnet.ops import Conv, Input, Ints, Node

_VALUES_PER_BLOCK = 1 << 19


@dataclass(frozen=True, eq=False)
class Network:
    """Everything that `output` depends on. The largest output, the first of equals, wins."""

    output: Node

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Every node once, each after its inputs."""
        graph: dict[Node, tuple[Node, ...]] = {}
        pending = [self.output]
        while pending:
            if (node := pending.pop()) not in graph:
                graph[node] = node.inputs
                pending += node.inputs
        return tuple(TopologicalSorter(graph).static_order())

    @cached_property
    def input(self) -> Input:
        (only,) = (node for node in self.nodes if isinstance(node, Input))
        return only

    @cached_property
    def consumers(self) -> dict[Node, list[Node]]:
        """Who reads each node, once per use."""
        readers: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for source in node.inputs:
                readers[source].append(node)
        return readers

    @property
    def dense_last_layer(self) -> Conv | None:
        """The output, if it is a dense layer on a hidden vector, and so can be replaced."""
        last = self.output
        if not isinstance(last, Conv) or last.groups > 1 or last.source is self.input:
            return None
        return last if last.source.shape[:2] == last.shape[:2] == last.kernel == (1, 1) else None

    def rewritten(self, rule: Callable[[Node], Node]) -> Network:
        """Replace each node, already moved onto its rewritten inputs, by `rule(node)`."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            inputs = tuple(new[source] for source in node.inputs)
            new[node] = rule(node if inputs == node.inputs else node.with_inputs(*inputs))
        return Network(new[self.output])

    def trace(self, codes: ArrayLike) -> dict[Node, Ints]:
        """Every node's tensor, for codes (N, ...) in the input's streaming order."""
        tensors: dict[Node, Ints] = {}
        for node in self.nodes:
            if node is self.input:
                tensors[node] = np.asarray(codes, np.int64).reshape(-1, *node.shape)
            else:
                tensors[node] = node.apply(*(tensors[source] for source in node.inputs))
        return tensors

    def reference(self, codes: NDArray[np.integer]) -> Ints:
        """The scores (N, outputs) that every other executor must give."""
        scores = np.empty((len(codes), self.output.size), np.int64)
        step = max(1, _VALUES_PER_BLOCK // max(node.size for node in self.nodes))
        for start in range(0, len(codes), step):
            block = self.trace(codes[start : start + step])[self.output]
            scores[start : start + step] = block.reshape(len(block), -1)
        return scores
