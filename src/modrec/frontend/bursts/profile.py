"""What a model file says about bursts."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

from modrec.errors import InputError

KNOWN_SIGNS, RIGHT_SIGNS = 4, 4


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What a model expects of a burst, and how far its answers can be trusted.

    `known` and `right` are the weights of two logistic models: that a burst is of some class that
    the model has, and that the class chosen is then right. A model without them always chooses.
    """

    period: float | None = 8.0
    """Samples a symbol. With None, bursts are cut into frames as they were received."""
    rarer: dict[str, float] = field(default_factory=dict)
    """Classes that are this many times rarer on the air than in training."""
    known: tuple[float, ...] = ()
    right: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        sizes = (1 if self.period is None else self.period, *self.rarer.values())
        if not (
            all(1 <= size <= 1e4 for size in sizes)
            and all(abs(weight) < 1e4 for weight in (*self.known, *self.right))
            and (len(self.known), len(self.right)) in ((0, 0), (KNOWN_SIGNS, RIGHT_SIGNS))
        ):
            raise InputError("its settings for bursts are damaged; export it again")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
