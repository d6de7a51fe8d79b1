"""The report's pictures, as matplotlib figures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

_SIZE = (5.6, 3.8)
_STYLES: tuple[dict[str, Any], ...] = (
    {"color": "#8a8f98", "linestyle": "--", "marker": "o", "markersize": 3},
    {"color": "#1f5fbf", "linestyle": "-", "marker": "o", "markersize": 4},
)
_MOST_CLASSES_WITH_NUMBERS = 30


def accuracy_against_snr(curves: Mapping[str, Mapping[str, float]]) -> Figure:
    """`curves` maps a label to an evaluation's `by_snr`: float first, then integer."""
    figure, axes = labelled_axes("SNR label (dB)", "Accuracy")
    for (label, by_snr), style in zip(curves.items(), _STYLES[-len(curves) :], strict=True):
        axes.plot([float(snr) for snr in by_snr], list(by_snr.values()), label=label, **style)
    return _with_percentages(figure, axes)


def training_history(stages: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    figure, axes = labelled_axes("Epoch", "Validation accuracy, all SNRs")
    first = 1
    for (label, epochs), style in zip(stages.items(), _STYLES, strict=True):
        accuracies = [epoch["validation_accuracy"] for epoch in epochs]
        axes.plot(range(first, first + len(epochs)), accuracies, label=label, **style)
        first += len(epochs)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _with_percentages(figure, axes)


def confusion_matrix(evaluation: Mapping[str, Any]) -> Figure:
    """Each row is the percentage of one class's frames given each label."""
    names, counts = evaluation["classes"], np.array(evaluation["confusion"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(2.4 + 0.3 * len(names), 14)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    text: dict[str, Any] = {"parse_math": False, "fontsize": 9}
    axes.set_xticks(
        range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", **text
    )
    axes.set_yticks(range(len(names)), names, **text)
    axes.set(xlabel="Given label", ylabel="True class")
    if len(names) <= _MOST_CLASSES_WITH_NUMBERS:
        for row, column in np.argwhere(shares >= 0.005):
            share = shares[row, column]
            colour = "white" if share > 0.5 else "#222"
            axes.text(
                column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour, size=8
            )
    return figure


def board_throughput(rows: Sequence[Mapping[str, float]]) -> Figure:
    figure, axes = labelled_axes("Frames in a batch", "Frames a second")
    series = {"frames_per_second": "With the front end", "codes_per_second": "From int8 codes"}
    for (key, label), style in zip(series.items(), _STYLES, strict=True):
        axes.loglog(
            [row["batch"] for row in rows], [row[key] for row in rows], label=label, **style
        )
    axes.legend(frameon=False)
    return figure


def accuracy_against_area(search: Mapping[str, Any]) -> Figure:
    """Every trial of a search, the front that no other beats, and the budget."""
    samples = search["samples_per_clock"]
    rate = f"{samples} {'sample' if samples == '1' else 'samples'} per clock"
    figure, axes = labelled_axes(f"LUTs at {rate}, estimated", "Validation accuracy")
    points = {t["number"]: (t["lut"]["value"], t["validation_accuracy"]) for t in search["trials"]}
    front = sorted((*points[t["number"]], t["number"]) for t in search["trials"] if t["on_front"])
    others, leaders = _STYLES
    axes.plot(*zip(*points.values(), strict=True), "o", label="Trials", color=others["color"], ms=4)
    axes.step([p[0] for p in front], [p[1] for p in front], where="post", label="Front", **leaders)
    for area, accuracy, number in front:
        label = f"{number}, best" if number == search["best"] else str(number)
        axes.annotate(
            label, (area, accuracy), (-3, 4), textcoords="offset points", ha="right", size=8
        )
    axes.axvline(search["lut_budget"], color="#b3261e", linewidth=1, label="Budget")
    axes.set_xscale("log")
    axes.margins(0.12)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def labelled_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=_SIZE, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="#e3e5e8")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _with_percentages(figure: Figure, axes: Axes) -> Figure:
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower right", frameon=False)
    return figure
