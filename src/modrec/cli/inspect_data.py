"""`modrec inspect` on a data file or folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from modrec.cli.common import print_json, print_table
from modrec.errors import InputError

_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_picture_name(picture: Path | None) -> None:
    if picture is not None and picture.suffix.lower() not in _PICTURE_SUFFIXES:
        raise InputError(f"{picture}: a picture's name must end in {', '.join(_PICTURE_SUFFIXES)}")


def inspect_data(
    path: Path, reading: dict[str, Any], *, picture: Path | None, as_json: bool
) -> None:
    from modrec.datasets.opening import open_data
    from modrec.datasets.options import ReadOptions
    from modrec.datasets.summary import summarise

    check_picture_name(picture)
    data = open_data(path, ReadOptions(**reading))
    summary = summarise(data)
    if picture is not None:
        from modrec.report.gallery import save_gallery

        save_gallery(data, picture)
        summary["picture"] = str(picture)
    if as_json:
        print_json(summary)
        return
    (_print_frames if summary["kind"] == "frames" else _print_recording)(summary)
    print(f"Picture: {picture}" if picture else "For a picture, give --picture FILE.png")


def _print_frames(summary: dict[str, Any]) -> None:
    kind = "synthetic frames" if summary["synthetic"] else "frames"
    print(f"{summary['origin']}: {summary['frames']:,} {kind} of {summary['length']:,} samples")
    if summary["by_snr"] is None:
        print("No SNR labels")
    else:
        snrs, counts = list(summary["by_snr"]), sorted(set(summary["by_snr"].values()))
        levels = ", ".join(snrs if len(snrs) <= 6 else [*snrs[:2], "...", snrs[-1]])
        each = f"{counts[0]:,}" + (f" to {counts[-1]:,}" if len(counts) > 1 else "")
        print(f"SNR labels: {levels} dB, with {each} frames at each")
    print_table(
        ("Label", "Class", "Family", "Frames"),
        (
            (label, name, summary["families"][name], f"{summary['by_class'][name]:,}")
            for label, name in enumerate(summary["classes"])
        ),
    )


def _print_recording(summary: dict[str, Any]) -> None:
    kind = "real" if summary["real"] else "I/Q"
    print(f"{summary['origin']}: {summary['samples']:,} {kind} samples")
    if summary["frame_length"]:
        print(f"Unlabelled frames of {summary['frame_length']:,} samples")
    rate = summary["sample_rate"]
    known = rate and f"{rate:,.10g} Hz ({summary['seconds']:.4g} s)"
    print(f"Sample rate: {known or 'not stated; give --sample-rate'}")
    if summary["centre_frequency"] is not None:
        print(f"Centre frequency: {summary['centre_frequency']:,.12g} Hz")
    if summary["annotations"]:
        print(f"Annotations: {summary['annotations']:,}")
    if summary["by_label"]:
        print_table(("Label", "Annotations"), summary["by_label"].items())
