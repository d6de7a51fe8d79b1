"""`report.html`: one file, with its pictures inside."""

from __future__ import annotations

import io
import json
from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from matplotlib.figure import Figure

from modrec.report import description, plots, summary


def render(report: dict[str, Any]) -> str:
    integer, history = report["integer"], report["history"]
    figures = {
        "confusion": plots.confusion_matrix(integer),
        "history": plots.training_history(
            {"Float": history["train"], "Quantized and pruned": history["quantize"]}
        ),
    }
    if integer["by_snr"]:
        figures["snr"] = plots.accuracy_against_snr(
            {"Float": report["float"]["by_snr"], "Integer (emulator)": integer["by_snr"]}
        )
    if report["board"]:
        figures["board"] = plots.board_throughput(report["board"]["throughput"])
    return template("report.html").render(
        report,
        pictures={name: data_url(figure) for name, figure in figures.items()},
        summary=summary,
        description=description,
        settings=json.dumps(report["recipe"], indent=2, ensure_ascii=False),
    )


def template(name: str) -> Template:
    loader = PackageLoader("modrec.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template(name)


def data_url(figure: Figure, kind: str = "svg") -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, metadata={"Date": None, "Creator": None})
    media = "svg+xml" if kind == "svg" else kind
    return f"data:image/{media};base64,{b64encode(picture.getvalue()).decode()}"
