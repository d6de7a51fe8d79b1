"""A comparison's `report.json`, and its figures in words for the terminal and the page."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from modrec import __version__
from modrec.files import write_json, write_text
from modrec.report.contents import REPORT_FILES
from modrec.report.summary import number
from modrec.report.verdict import verdict

FORMAT_VERSION = 1
COLUMNS = (
    *("Method", "Accuracy", "At top SNR", "Training, CPU s", "Training frames"),
    *("Frames/s", "Size, kB", "FPGA cost"),
)


def write_comparison(
    folder: Path, about: Mapping[str, Any], results: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    """`results` maps each method's name to its figures, or to its `error`."""
    from modrec.report.comparison_page import render  # matplotlib is slow to import.

    finished = [result for result in results.values() if "error" not in result]
    methods = sorted(finished, key=lambda method: -method["accuracy"])
    report = {
        "format_version": FORMAT_VERSION,
        "modrec_version": __version__,
        **about,
        "accuracy": methods[0]["accuracy"] if methods else None,
        "methods": methods,
        "failed": [{"name": name, **each} for name, each in results.items() if "error" in each],
        "verdict": verdict(methods),
    }
    write_json(folder / REPORT_FILES[0], report)
    write_text(folder / REPORT_FILES[1], render(report))
    return report


def method_rows(report: Mapping[str, Any]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (
            method["name"],
            *_accuracies(method),
            number(round(method["training_seconds"]["value"], 1)) if method["file"] else "",
            f"{method['training_frames']:,}" if method["file"] else "its own",
            number(float(f"{method['frames_per_second']['value']:.2g}")),
            number(round(method["file_bytes"] / 1000, 1)),
            _fpga(method["fpga"]),
        )
        for method in report["methods"]
    ]
    if "accuracy" in (bound := report["ceiling"]):
        rows.insert(0, (ceiling_name(bound), *_accuracies(bound), *[""] * 5))
    return rows


def ceiling_name(bound: Mapping[str, Any]) -> str:
    return "Ceiling: ALRT, channel known" if bound["is_bound"] else "ALRT on an ideal channel"


def ceiling_line(bound: Mapping[str, Any]) -> str:
    if "unavailable" in bound:
        return f"There is no ceiling, since {bound['unavailable']}."
    line = (
        f"The ALRT is simulated on {bound['frames']:,} frames of matched-filter outputs, and is "
        "told the timing, carrier, gain and noise."
    )
    if granted := bound["granted"]:
        line += f" It counts {', '.join(granted)} as always right, so it is generous in deep noise."
    if ignored := bound["ignored"]:
        line += f" It leaves out {', '.join(ignored)}, so it is a yardstick and not a bound."
    return line


def method_notes(method: Mapping[str, Any]) -> list[str]:
    notes = list(method.get("notes", ()))
    if method["kind"] == "trained":
        notes.append("It was trained beforehand; its figure holds only if not on these frames.")
    if unknown := method["unknown_classes"]:
        notes.append(f"It has no {', '.join(unknown)}, so those frames count as wrong.")
    if (error := method["snr_error_db"]) is not None:
        notes.append(f"Its SNR estimates are {error:.2f} dB from the labels on average.")
    if method.get("features_used") != method.get("features"):
        notes.append(f"It cut {method['features']} features to {method['features_used']}.")
    return notes


def _accuracies(result: Mapping[str, Any]) -> tuple[str, str]:
    by_snr = list(result["by_snr"].values())
    return f"{result['accuracy']:.1%}", f"{by_snr[-1]:.1%}" if by_snr else ""


def _fpga(cost: Mapping[str, Any] | None) -> str:
    if cost is None:
        return "host-only"
    area = f"{cost['lut']['value']:,} LUTs, " if cost["lut"] else ""
    return f"{area}ITU {cost['itu_score']:.2g}" + ", host front end" * cost["host_front_end"]
