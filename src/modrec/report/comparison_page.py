"""A comparison's `report.html`, with its pictures inside."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from modrec.report import comparison, plots
from modrec.report.page import data_url, template

_MARKERS = "os^Dv"
_LEGEND_ROWS = 22


def render(report: dict[str, Any]) -> str:
    methods = report["methods"]
    return template("comparison.html").render(
        report,
        words=comparison,
        rows=comparison.method_rows(report),
        curves=methods and methods[0]["by_snr"] and data_url(_curves(report)),
        costs=len(methods) > 1 and data_url(_accuracy_against_speed(methods)),
        confusions=[data_url(plots.confusion_matrix(method), "png") for method in methods],
    )


def _curves(report: Mapping[str, Any]) -> Figure:
    figure, axes = plots.labelled_axes("SNR label (dB)", "Accuracy")
    if "by_snr" in (bound := report["ceiling"]):
        style = "--" if bound["is_bound"] else ":"
        name = comparison.ceiling_name(bound)
        axes.plot(*_points(bound), "o" + style, ms=2, color="black", label=name, zorder=3)
    for place, method in enumerate(report["methods"]):
        axes.plot(*_points(method), label=method["name"], lw=1.2, ms=4, **_style(place))
    axes.set_ylim(0, 1.02)
    return _with_legend(figure)


def _accuracy_against_speed(methods: list[dict[str, Any]]) -> Figure:
    figure, axes = plots.labelled_axes("Frames a second, on one core", "Accuracy, all SNRs")
    for place, method in enumerate(methods):
        point = method["frames_per_second"]["value"], method["accuracy"]
        axes.semilogx(*point, label=method["name"], linestyle="", ms=8, **_style(place))
    return _with_legend(figure)


def _points(result: Mapping[str, Any]) -> tuple[list[float], list[float]]:
    return [float(label) for label in result["by_snr"]], list(result["by_snr"].values())


def _style(place: int) -> dict[str, Any]:
    return {"color": colormaps["tab10"](place % 10), "marker": _MARKERS[place // 10 % 5]}


def _with_legend(figure: Figure) -> Figure:
    (axes,) = figure.axes
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    lines = list(axes.lines)
    columns = -(-len(lines) // _LEGEND_ROWS)
    figure.set_size_inches(7.5 + 2.5 * columns, 4.8)
    names = [str(line.get_label()) for line in lines]
    legend = figure.legend(lines, names, loc="outside right upper", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, fontsize=9)
    return figure
