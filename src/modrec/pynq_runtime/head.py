"""A last layer that can be replaced without a new bitstream."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.errors import InputError, ModrecError
from modrec.pynq_runtime.hardware import Registers
from modrec.pynq_runtime.link import HeadRegisters

MAX_WEIGHT = (1 << 15) - 1
MAX_BIAS = (1 << 31) - 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Head:
    """`scores = hidden @ weights.T + bias`, in integers, with a row of weights for each class."""

    weights: NDArray[np.int64]
    bias: NDArray[np.int64]
    classes: tuple[str, ...]
    gain: float = 1
    """Its scores are this many times the trained layer's, which leaves finer steps for new rows."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", _whole("weights", self.weights, MAX_WEIGHT))
        object.__setattr__(self, "bias", _whole("biases", self.bias, MAX_BIAS))
        object.__setattr__(self, "classes", tuple(self.classes))
        count = len(self.classes)
        if self.weights.ndim != 2 or len(self.weights) != count or self.bias.shape != (count,):
            raise InputError(
                f"a last layer for {count} classes needs weights ({count}, inputs) and biases "
                f"({count},), not {self.weights.shape} and {self.bias.shape}"
            )
        if len(set(self.classes)) < count or not count:
            raise InputError(f"a last layer needs distinct class names, not {self.classes}")

    @cached_property
    def _matrix(self) -> NDArray[np.float64]:
        return self.weights.T.astype(np.float64)

    def scores(self, hidden: NDArray[np.integer]) -> NDArray[np.int64]:
        # float64 holds these sums exactly, and has a fast matrix product.
        return (hidden @ self._matrix).astype(np.int64) + self.bias

    def check_fits(self, registers: HeadRegisters) -> None:
        if len(self.classes) > registers.capacity:
            raise InputError(
                f"the fabric has room for {registers.capacity} classes, not {len(self.classes)}; "
                "build again with more --spare-classes"
            )
        limit = 1 << registers.weight_bits - 1
        if not -limit <= self.weights.min() <= self.weights.max() < limit:
            raise InputError(f"the fabric takes weights from {-limit} to {limit - 1}; scale them")
        if np.abs(self.bias).max() > registers.bias_limit:
            raise InputError(f"the fabric takes biases up to {registers.bias_limit}; scale them")

    def write(self, port: Registers, registers: HeadRegisters) -> None:
        """Fill the fabric's spare bank, and make it the one in use."""
        spare = registers.capacity - len(self.classes)
        rows = self.weights.tolist() + [[0] * registers.inputs] * spare
        biases = self.bias.tolist() + [registers.unused_bias] * spare
        for index, (row, bias) in enumerate(zip(rows, biases, strict=True)):
            port.write(registers.biases + 4 * index, bias & 0xFFFF_FFFF)
            start = registers.weights + index * registers.row_bytes
            for place, weight in enumerate(row):
                port.write(start + 4 * place, weight & 0xFFFF_FFFF)
        before = port.read(registers.generation)
        port.write(registers.commit, 1)
        if (port.read(registers.generation) - before) % 256 != 1:
            raise ModrecError(f"{registers.ip} refused the new last layer, and keeps the old one")


def _whole(name: str, values: ArrayLike, limit: int) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind not in "iu" or (
        array.size and max(-int(array.min()), int(array.max())) > limit
    ):
        raise InputError(f"a last layer's {name} must be integers within +-{limit}; round them")
    array = array.astype(np.int64)
    array.flags.writeable = False
    return array
