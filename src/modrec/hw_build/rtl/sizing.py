"""The samples per clock that a design is built for, and whether it fits its board."""

from __future__ import annotations

import math
from fractions import Fraction

from modrec.errors import InputError, ModrecError
from modrec.figures import Figure
from modrec.hw_build.boards import Board
from modrec.hw_build.options import BuildOptions
from modrec.intnet.area_estimate import estimate_area
from modrec.intnet.network import Network

_SERIAL_RATE = Fraction(1, 32)  # Far above what the link carries, and still quick to simulate.
_SLOWEST_CHOSEN = Fraction(1, 1024)
_ROUTABLE_SHARE = 0.6


def choose_rate(
    network: Network, options: BuildOptions, board: Board, cheap: Network | None = None
) -> tuple[Fraction, list[str]]:
    """At least the rate asked for, or else one that fits; and what the user should hear of it."""
    if (asked := options.samples_per_clock) is None:
        return _fitting_rate([network, cheap] if cheap else [network], board)
    if asked < 1 and options.decimation == 1:
        rate, reason = Fraction(1, math.floor(1 / asked)), "samples are whole cycles apart"
    else:
        rate, reason = Fraction(2) ** math.ceil(math.log2(asked)), "streams are a power of two wide"
    length = network.input.shape.height
    if length % rate.numerator:
        raise InputError(
            f"frames of {length} samples do not divide into beats of {rate}; "
            f"choose at most {length & -length} samples per clock"
        )
    return rate, [] if rate == asked else [f"Built for {rate} samples per clock, since {reason}."]


def check_fits(area: dict[str, Figure], board: Board) -> None:
    for name, figure in area.items():
        if figure["value"] > (room := getattr(board.resources, name)):
            raise ModrecError(
                f"the design needs {figure['value']:,.0f} {name.upper()}s and the {board.name} has "
                f"{room:,}; choose fewer samples per clock, or a larger board"
            )


def _fitting_rate(networks: list[Network], board: Board) -> tuple[Fraction, list[str]]:
    rate = usual = Fraction(1) if board.runs_pynq else _SERIAL_RATE
    room = _ROUTABLE_SHARE * board.resources.lut
    while rate > _SLOWEST_CHOSEN and sum(estimate_area(n, rate).lut for n in networks) > room:
        rate /= 2
    if rate == usual:
        return rate, []
    return rate, [f"Built for {rate} samples per clock, since {usual} would not fit the board."]
