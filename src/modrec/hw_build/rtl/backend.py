"""`modrec build --backend rtl`: the Verilog, the board's project, and the figures."""

from __future__ import annotations

import math
from dataclasses import asdict, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from modrec.errors import ModrecError
from modrec.figures import Figure, Source
from modrec.frontend.gain import FrontEnd
from modrec.hw_build.boards import Board
from modrec.hw_build.design import Design
from modrec.hw_build.options import BuildOptions
from modrec.hw_build.rtl import area
from modrec.hw_build.rtl.ecp5 import flow as ecp5
from modrec.hw_build.rtl.shell.top import TOP, Accelerator
from modrec.hw_build.rtl.sim.testbench import Testbench
from modrec.hw_build.rtl.sizing import check_fits, choose_rate
from modrec.hw_build.rtl.sources import write_sources
from modrec.hw_build.rtl.verilator import require_verilator
from modrec.hw_build.rtl.zynq import project as zynq
from modrec.intnet.area_estimate import estimate_area
from modrec.intnet.network import Network
from modrec.progress import log


def build(
    network: Network,
    front_end: FrontEnd | None,
    options: BuildOptions,
    board: Board,
    folder: Path,
    cheap: Network | None = None,
) -> Design:
    require_verilator()
    rate, notes = choose_rate(network, options, board, cheap)
    log.info("Generating Verilog for %s samples per clock", rate)
    accelerator = Accelerator(
        network,
        rate,
        front_end=front_end if options.input_stage else None,
        decimation=options.decimation,
        cheap=cheap,
        spare_classes=options.spare_classes if options.writable_head else None,
        hidden=options.hidden_in_result,
    )
    link, asked_mhz = accelerator.link, options.clock_mhz or board.clock_mhz
    if board.runs_pynq:
        clock: Figure = {"value": asked_mhz, "source": "assumed"}
        zynq.write_project(accelerator, board, asked_mhz, folder)
        link_cycles = zynq.link_cycles_per_frame(accelerator, board)
    else:
        clock = {"value": ecp5.write_project(accelerator, asked_mhz, folder), "source": "assumed"}
        link = replace(link, kind="serial")
        link_cycles = ecp5.link_seconds_per_frame(accelerator) * clock["value"] * 1e6
        if not math.isclose(clock["value"], asked_mhz):
            notes.append(f"The PLL's nearest clock to {asked_mhz:g} MHz is {clock['value']:g}.")
    files = accelerator.verilog()
    write_sources(files, folder)
    timing = _timing(accelerator, files)

    details: dict[str, Any] = {"samples_per_clock": str(rate), "top": TOP}
    if not board.runs_pynq and (options.bitstream or options.yosys):
        made = ecp5.implement(folder, board, clock["value"], route=options.bitstream)
        figures, details = made.figures, details | made.details
        if options.bitstream:
            clock["source"] = "nextpnr"
    elif options.yosys:
        figures, details["layers"] = _synthesised_area(accelerator, files, board)
        notes.append("Area leaves out the AXI DMA and its interconnect.")
    else:
        figures, details["layers"] = _estimated_area(accelerator, rate)
        notes.append(
            "Area is the quick estimate, in 6-input LUTs, of the datapath without its shell; "
            "--yosys measures the whole."
        )
        if figures["lut"]["value"] > board.resources.lut:
            notes.append(f"By that estimate the design does not fit the {board.name}.")

    link_rate = clock["value"] * 1e6 / link_cycles
    if link_cycles > accelerator.cycles_per_frame:
        notes.append(
            f"The {'DMA' if board.runs_pynq else 'serial link'} carries at most {link_rate:,.0f} "
            "frames/s, which is less than the core can take."
        )
    return Design(
        figures=figures | timing | _figures("assumed", link_frames_per_second=link_rate),
        clock_mhz=clock,
        link=link,
        notes=tuple(notes),
        details=details,
    )


def _timing(accelerator: Accelerator, files: dict[str, str]) -> dict[str, Figure]:
    log.info("Timing it in Verilator")
    link = accelerator.link
    bench = Testbench(files, link, accelerator.cycles_per_frame)
    timing = asdict(bench.time(np.zeros(link.frame.count, np.int8)))
    if timing["cycles_per_frame"] > accelerator.cycles_per_frame:
        raise ModrecError(
            f"the design takes {timing['cycles_per_frame']:g} cycles a frame in simulation, "
            f"and should take {accelerator.cycles_per_frame}"
        )
    if accelerator.input_stage:
        timing["core_latency_cycles"] = timing["latency_cycles"] - timing["input_stage_cycles"]
    else:
        del timing["input_stage_cycles"]
    return _figures("simulated", **timing)


def _synthesised_area(
    accelerator: Accelerator, files: dict[str, str], board: Board
) -> tuple[dict[str, Figure], list[dict[str, Any]]]:
    family: area.Family = "xc7" if board.family == "zynq-7000" else "xcup"
    cores = [area.measure(datapath, family) for datapath in accelerator.datapaths]
    log.info("Synthesising the shell with Yosys")
    shell = area.measure_shell(files, family)
    total = sum((core.total for core in cores), shell)
    figures = _figures("yosys", lut=total.lut, ff=total.ff, dsp=total.dsp, bram=total.bram)
    check_fits(figures, board)
    figures |= _figures("yosys", lut_levels=total.depth, carry_chains=total.chains)
    rows = _of_each_model([core.rows() for core in cores])
    return figures, [*rows, {"name": "shell", "operation": "Shell", **asdict(shell)}]


def _estimated_area(
    accelerator: Accelerator, rate: Fraction
) -> tuple[dict[str, Figure], list[dict[str, Any]]]:
    estimates = [estimate_area(datapath.network, rate) for datapath in accelerator.datapaths]
    layers = [
        [
            {"name": node.name, "operation": type(node).__name__, "lut": lut}
            for node, lut in estimate.layers.items()
        ]
        for estimate in estimates
    ]
    lut = sum(estimate.lut for estimate in estimates)
    return _figures("assumed", lut=lut, dsp=0), _of_each_model(layers)


def _of_each_model(layers: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    precise, *others = layers
    return precise + [row | {"name": f"cheap.{row['name']}"} for rows in others for row in rows]


def _figures(source: Source, **values: float) -> dict[str, Figure]:
    return {name: {"value": value, "source": source} for name, value in values.items()}
