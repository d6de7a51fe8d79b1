"""How frames reach a design and results come back: the DMAs, byte layouts and register maps."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, Literal

LARGEST_AXI_DMA_TRANSFER = (1 << 26) - 1
FRAME_FAULTS = ("too short", "too long", "damaged or out of range", "missing samples")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where `count` integers of `bits` each lie in a frame or a result.

    From byte `offset` on come little-endian words of `per_word` values, the first in the lowest
    bits, each word padded to whole bytes. For FINN, `per_word` is the folded shape's last axis.
    """

    count: int
    bits: int
    signed: bool
    per_word: int = 1
    offset: int = 0
    bipolar: bool = False
    """One bit that stands for -1 or +1."""

    def __post_init__(self) -> None:
        if not (
            1 <= self.bits <= 64
            and min(self.count, self.per_word) > 0
            and self.count % self.per_word == 0
            and self.offset >= 0
        ):
            raise ValueError(f"{self} is not a possible layout")

    @property
    def word_bytes(self) -> int:
        return -(-self.bits * self.per_word // 8)

    @property
    def end(self) -> int:
        return self.offset + self.count // self.per_word * self.word_bytes


@dataclass(frozen=True, kw_only=True)
class HeadRegisters:
    """A writable last layer: byte offsets of 32-bit registers, holding two's complement values.

    Weights and biases go to the bank that is not in use, and every one must be written. A write to
    `commit` returns once the banks have changed places, between two frames. The 8-bit `generation`
    has then gone up by one, unless a value did not fit.
    """

    ip: str
    capacity: int
    """Classes there is room for, spares included."""
    inputs: int
    weight_bits: int
    bias_limit: int
    unused_bias: int
    """With weights of zero, a class that can never win."""
    commit: int
    generation: int
    biases: int
    """Class c is at `biases + 4 c`."""
    weights: int
    """Input i of class c is at `weights + c * row_bytes + 4 i`."""
    row_bytes: int


@dataclass(frozen=True, kw_only=True)
class Selector:
    """A register that sends frames to the precise model, at 0 and after a reset, or the cheap one.

    A frame goes to the model that is selected when its first beat enters the datapath.
    """

    ip: str
    offset: int


@dataclass(frozen=True, kw_only=True)
class Link:
    """A transfer is a batch of frames back to back, answered by as many results."""

    kind: Literal["finn-iodma", "axi-dma", "serial"]
    sender: str
    """The name, in the overlay, of the DMA that feeds the design."""
    receiver: str
    frame: Layout
    """Input codes in streaming order; with an input stage, 16-bit I and Q interleaved."""
    result_bytes: int
    outputs: Layout
    """The output of the network that the back end was given, then any spare classes."""
    winner: Layout | None = None
    hidden: Layout | None = None
    status: Layout | None = None
    """One word. Bit 0 is set if the frame was good, and bits 1 to 4 are `FRAME_FAULTS`."""
    decimation: int | None = None
    """Set, even to 1, when the fabric has an input stage."""
    head: HeadRegisters | None = None
    selector: Selector | None = None
    max_transfer_bytes: int = LARGEST_AXI_DMA_TRANSFER

    def __post_init__(self) -> None:
        for layout in (self.outputs, self.winner, self.hidden, self.status):
            if layout and layout.end > self.result_bytes:
                raise ValueError(f"{layout} does not fit a result of {self.result_bytes} bytes")
        if self.max_frames < 1:
            raise ValueError(f"no frame fits a transfer of {self.max_transfer_bytes} bytes")

    @property
    def frame_bytes(self) -> int:
        return self.frame.end

    @property
    def max_frames(self) -> int:
        return self.max_transfer_bytes // max(self.frame_bytes, self.result_bytes)

    def to_dict(self) -> dict[str, Any]:
        # Runtimes from before there were selectors refuse the key.
        return {key: value for key, value in asdict(self).items() if key != "selector" or value}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Link:
        parts = {
            "frame": Layout,
            "outputs": Layout,
            "winner": Layout,
            "hidden": Layout,
            "status": Layout,
            "head": HeadRegisters,
            "selector": Selector,
        }
        made = {name: kind(**stored[name]) for name, kind in parts.items() if stored.get(name)}
        return cls(**{**stored, **made})
