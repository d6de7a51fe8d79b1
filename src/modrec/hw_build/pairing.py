"""Whether a cheap model can share a design with a precise one."""

from __future__ import annotations

from modrec.errors import InputError
from modrec.frontend.classes import canonical
from modrec.hw_build.boards import Board
from modrec.hw_build.options import BuildOptions
from modrec.intnet.costs import totals
from modrec.intnet.modelfile import ModelFile
from modrec.pynq_runtime.bundle import Pair


def pair_of(precise: ModelFile, cheap: ModelFile, options: BuildOptions, board: Board) -> Pair:
    if options.backend != "rtl" or not board.runs_pynq:
        raise InputError("a cheap model needs --backend rtl, and a Zynq board to select it")
    if options.host_head or options.writable_head or options.hidden_in_result:
        raise InputError(
            "two models have two last layers, which stay as trained; build without --host-head, "
            "--writable-head and --hidden-in-result, or without --cheap"
        )
    if list(map(canonical, cheap.classes)) != list(map(canonical, precise.classes)):
        raise InputError(
            f"{cheap.path} has the classes {', '.join(cheap.classes)}; train it on those of "
            f"{precise.path}, in their order: {', '.join(precise.classes)}"
        )
    if _input(cheap) != _input(precise):
        raise InputError(
            f"{cheap.path} and {precise.path} take different inputs, and would share one stream; "
            "train both with the same frame length and [frontend]"
        )
    costs = [int(totals(model.layers)["bit_operations"]) for model in (cheap, precise)]
    if costs[0] >= costs[1]:
        raise InputError(
            f"{cheap.path} takes {costs[0]:,} bit operations a frame, and {precise.path} only "
            f"{costs[1]:,}; give the cheaper of the two to --cheap"
        )
    return Pair(float(cheap.boundary.output_scale), *costs)


def _input(model: ModelFile) -> object:
    return model.front_end, model.network.input.shape, model.network.input.limits
