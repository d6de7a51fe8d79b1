"""Area and logic depth by Yosys, for UltraScale+ and 7-series parts."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from modrec.errors import InputError
from modrec.files import cache_folder, write_json
from modrec.hw_build.rtl.cells import Area, area_of
from modrec.hw_build.rtl.core import Datapath
from modrec.hw_build.rtl.shell.top import TOP
from modrec.hw_build.rtl.yosys import reading, run_yosys, yosys_version
from modrec.intnet.ops import Node
from modrec.progress import progress

Family = Literal["xcup", "xc7"]

# Yosys takes seconds to start on a design, so modules go to it together, up to this much text.
_BATCH_CHARACTERS = 400_000
_CACHE_FORMAT = "1"


@dataclass(frozen=True)
class AreaReport:
    """`modules` is one copy of each Verilog module. `layers` is all that a node needs."""

    family: Family
    modules: dict[str, Area]
    layers: dict[Node, Area]

    @property
    def total(self) -> Area:
        return sum(self.layers.values(), Area())

    def rows(self) -> list[dict[str, str | float]]:
        """The layers, for JSON. A name is the model file's own text."""
        return [
            {"name": node.name, "operation": type(node).__name__, **asdict(area)}
            for node, area in self.layers.items()
        ]


def measure(datapath: Datapath, family: Family = "xcup") -> AreaReport:
    """Synthesise each module once, with no DSP blocks. Results are cached by content.

    Every module's outputs are registers, so no path crosses from one into the next.
    """
    files = datapath.verilog()
    texts = {part.block.name: files[f"{part.block.name}.v"] for part in datapath.parts}
    command = _synthesis("batch", family, dsp=False)
    entries = {name: _entry(command, text.replace(name, "")) for name, text in texts.items()}
    missing = {name: text for name, text in texts.items() if not entries[name].exists()}
    with progress("Synthesising with Yosys", sum(map(len, missing.values()))) as advance:
        for batch in _batches(missing):
            copies = "".join(f"(* keep *) {name} kept_{name} ();\n" for name in batch)
            top = {"batch": f"module batch;\n{copies}endmodule\n"}
            for name, area in _synthesise(batch | top, {}, command, list(batch)).items():
                write_json(entries[name], asdict(area))
            advance(sum(map(len, batch.values())))
    modules = {name: Area(**json.loads(entry.read_text())) for name, entry in entries.items()}
    layers: dict[Node, Area] = {}
    for stage, block, count in datapath.parts:
        layers[stage.node] = sum([modules[block.name]] * count, layers.get(stage.node, Area()))
    return AreaReport(family, modules, layers)


def measure_shell(files: Mapping[str, str], family: Family = "xcup") -> Area:
    """All of an accelerator but its datapath. An input stage and a writable layer take DSPs."""
    inner = {name.removesuffix(".v"): files[name] for name in files if name.endswith("_datapath.v")}
    return measure_verilog({TOP: files[f"{TOP}.v"]}, TOP, family, dsp=True, black_boxes=inner)


def measure_verilog(
    files: Mapping[str, str],
    top: str,
    family: Family = "xcup",
    *,
    dsp: bool = False,
    black_boxes: Mapping[str, str] | None = None,
) -> Area:
    """A whole design, flattened. The modules in the files `black_boxes` are left out."""
    boxes = black_boxes or {}
    command = _synthesis(top, family, dsp=dsp) + " -flatten"
    entry = _entry(command, *files.values(), "", *boxes.values())
    if not entry.exists():
        write_json(entry, asdict(_synthesise(files, boxes, command, [top])[top]))
    return Area(**json.loads(entry.read_text()))


def netlist(files: Mapping[str, str], top: str, family: Family = "xcup") -> str:
    """The synthesised design, with Yosys's models of its cells, for a simulator.

    Yosys has no model of a block RAM's behaviour, so memories are built from LUTs.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        script = f"""{reading(files, folder)}
            setattr -unset rom_style
            {_synthesis(top, family, dsp=False)} -flatten -nobram
            splitnets
            opt_clean -purge
            write_verilog -noattr netlist.v
            write_file cells.v +/xilinx/cells_sim.v
        """
        run_yosys(script, folder)
        return "".join((folder / file).read_text("utf-8") for file in ("netlist.v", "cells.v"))


def _synthesis(top: str, family: Family, *, dsp: bool) -> str:
    if family not in ("xcup", "xc7"):
        raise InputError(f"Unknown family {family!r}; use xcup (UltraScale+) or xc7 (7-series)")
    return f"synth_xilinx -family {family} -top {top} -noiopad -noclkbuf{'' if dsp else ' -nodsp'}"


def _entry(*texts: str) -> Path:
    key = "\0".join((_CACHE_FORMAT, yosys_version(), *texts))
    return cache_folder("yosys") / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


def _batches(texts: Mapping[str, str]) -> Iterator[dict[str, str]]:
    batch: dict[str, str] = {}
    for name, text in texts.items():
        batch[name] = text
        if sum(map(len, batch.values())) >= _BATCH_CHARACTERS:
            yield batch
            batch = {}
    if batch:
        yield batch


def _synthesise(
    files: Mapping[str, str], boxes: Mapping[str, str], command: str, modules: list[str]
) -> dict[str, Area]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        reads = reading(files, folder) + reading(boxes, folder, black_boxes=True)
        writes = "".join(f"json -o {module}.json {module}\n" for module in modules)
        run_yosys(f"{reads}{command}\nopt_clean -purge\n{writes}", folder)
        return {
            module: area_of(json.loads((folder / f"{module}.json").read_text())["modules"][module])
            for module in modules
        }
