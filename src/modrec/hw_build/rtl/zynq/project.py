"""Writes the scripts that turn an accelerator into a PYNQ overlay."""

from __future__ import annotations

import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amaranth import Shape
from amaranth.lib.wiring import In
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from modrec.errors import InputError
from modrec.hw_build.boards import Board
from modrec.hw_build.rtl.shell.gate import Framing
from modrec.hw_build.rtl.shell.head import IP_NAME
from modrec.hw_build.rtl.shell.top import DMA_NAME, TOP, Accelerator

BLOCK = "modrec_block"
_TEMPLATES = Path(__file__).with_name("templates")
_WIDEST_STREAM_BITS = 1024
_BURST_BYTES = 2048  # At most 256 beats on any port, and inside AXI's 4 KiB.
_PROTOCOLS = {"s_axis": "axis", "m_axis": "axis", "s_axi": "aximm"}


@dataclass(frozen=True, kw_only=True)
class Processor:
    """A processing system's names in Vivado, and what one of its memory ports can carry."""

    ip: str
    automation: str | None
    settings: dict[str, int]
    clock_setting: str
    clock: str
    clock_name: str
    clock_pin: str
    fastest_mhz: float
    reset: str
    control_port: str
    memory_port: str
    port_clocks: tuple[str, str]
    memory_bits: int
    address_bits: int


PROCESSORS = {
    "zynq-ultrascale+": Processor(
        ip="zynq_ultra_ps_e",
        automation=None,
        settings={
            "PSU__USE__M_AXI_GP0": 0,
            "PSU__USE__M_AXI_GP1": 0,
            "PSU__USE__M_AXI_GP2": 1,
            "PSU__USE__S_AXI_GP2": 1,
            "PSU__SAXIGP2__DATA_WIDTH": 128,
            "PSU__FPGA_PL0_ENABLE": 1,
        },
        clock_setting="PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ",
        clock="pl_clk0",
        clock_name="clk_pl_0",
        clock_pin="PS8_i/PLCLK[0]",
        fastest_mhz=333.0,
        reset="pl_resetn0",
        control_port="M_AXI_HPM0_LPD",
        memory_port="S_AXI_HP0_FPD",
        port_clocks=("maxihpm0_lpd_aclk", "saxihp0_fpd_aclk"),
        memory_bits=128,
        address_bits=40,
    ),
    "zynq-7000": Processor(
        ip="processing_system7",
        automation='make_external "FIXED_IO, DDR" Master "Disable" Slave "Disable"',
        settings={"PCW_USE_M_AXI_GP0": 1, "PCW_USE_S_AXI_HP0": 1, "PCW_S_AXI_HP0_DATA_WIDTH": 64},
        clock_setting="PCW_FPGA0_PERIPHERAL_FREQMHZ",
        clock="FCLK_CLK0",
        clock_name="clk_fpga_0",
        clock_pin="PS7_i/FCLKCLK[0]",
        fastest_mhz=250.0,
        reset="FCLK_RESET0_N",
        control_port="M_AXI_GP0",
        memory_port="S_AXI_HP0",
        port_clocks=("M_AXI_GP0_ACLK", "S_AXI_HP0_ACLK"),
        memory_bits=64,
        address_bits=32,
    ),
}


def link_cycles_per_frame(accelerator: Accelerator, board: Board) -> float:
    """The least that the memory port allows: a word each way in every cycle."""
    link = accelerator.link
    return max(link.frame_bytes, link.result_bytes) * 8 / PROCESSORS[board.family].memory_bits


def write_project(accelerator: Accelerator, board: Board, clock_mhz: float, folder: Path) -> None:
    """No text of the user's goes into these files: only numbers, and names of our own."""
    processor = PROCESSORS[board.family]
    input_bits, output_bits = len(accelerator.s_axis_tdata), len(accelerator.m_axis_tdata)
    if clock_mhz > processor.fastest_mhz:
        raise InputError(
            f"the {board.name}'s processor and DMA run at up to {processor.fastest_mhz:g} MHz, "
            f"not {clock_mhz:g}; choose a slower clock"
        )
    if input_bits.bit_count() != 1 or max(input_bits, output_bits) > _WIDEST_STREAM_BITS:
        raise InputError(
            f"this design's streams are {input_bits} and {output_bits} bits wide, and an AXI DMA's "
            f"are a power of two up to {_WIDEST_STREAM_BITS}; choose fewer samples per clock"
        )
    pages = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    facts = {
        "board": board,
        "ps": processor,
        "clock_mhz": clock_mhz,
        "period_ns": math.floor(1e6 / clock_mhz) / 1000,
        "top": TOP,
        "block": BLOCK,
        "dma": DMA_NAME,
        "classifier": IP_NAME,
        "framing": int(Framing.BATCHES),
        "ports": _bus_ports(accelerator),
        "span": accelerator.span,
        "input_bits": input_bits,
        "output_bits": output_bits,
        "burst_bytes": _BURST_BYTES,
    }
    targets = {"design.tcl": "design.tcl", "clock.xdc": "clock.xdc", "block.v": f"{BLOCK}.v"}
    for template, target in targets.items():
        text = pages.get_template(f"{template}.jinja").render(facts)
        (folder / target).write_text(text, encoding="utf-8")
    shutil.copyfile(_TEMPLATES / "build.py", folder / "build.py")


def _bus_ports(accelerator: Accelerator) -> list[dict[str, Any]]:
    ports = []
    for name, member in accelerator.signature.members.items():
        bus, _, role = name.rpartition("_")
        if bus in _PROTOCOLS:
            ports.append(
                {
                    "name": name,
                    "bus": bus,
                    "protocol": _PROTOCOLS[bus],
                    "role": role.upper(),
                    "direction": "input" if member.flow == In else "output",
                    "bits": Shape.cast(member.shape).width,
                }
            )
    return ports
