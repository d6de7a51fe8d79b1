"""What a model file says about bursts."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from modrec.errors import InputError

SIGNS = 6


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What a model expects of a burst, and how far its answers can be trusted."""

    period: float | None = 8.0
    """Samples a symbol. With None, bursts are cut into frames as they were received."""
    weights: tuple[float, ...] | None = None
    """Of a logistic model of being right, over `signs`. With None, the softmax is taken as it is."""

    def __post_init__(self) -> None:
        numbers = (1 if self.period is None else self.period, *(self.weights or ()))
        sound = all(isinstance(n, (int, float)) and abs(n) < 1e4 for n in numbers)
        if not (sound and numbers[0] >= 1 and len(numbers) in (1, 1 + SIGNS)):
            raise InputError("its settings for bursts are damaged; export it again")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
