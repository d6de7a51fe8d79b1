"""A spectrogram with a labelled box round each burst, in memory that any length of input fits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes as Panel
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from modrec.datasets.capture import Samples
from modrec.frontend.bursts.burst import UNKNOWN, Burst
from modrec.report.bursts import Axes

_COLUMNS = 2048
_SHOWN_DB = 70
_CROWD, _MOST_IN_LEGEND = 60, 24
_COLOURS = (
    *("#ffb000", "#00d0ff", "#5fe05f", "#b48cff", "#f0f050", "#ff7fc0"),
    *("#ff8a50", "#40e0c0", "#6f9fff", "#e0a080", "#c0e090", "#f0b0f0"),
)
_UNKNOWN_COLOUR = "#ff3030"
# Inches. A caption's size is estimated, as measuring each would draw the figure.
_FIGURE, _PANEL = (13.0, 6.5), (1.0, 0.6, 10.0, 5.4)
_LETTER, _LINE = 0.075, 0.19


class Spectrogram:
    """Mean power by time and frequency. When the columns run out, neighbours are merged."""

    def __init__(self, samples: int | None = None, *, real: bool = False) -> None:
        """`samples`, if it is known, sets the resolution."""
        self.real = real
        self.size = 1 << int(np.clip(np.log2(samples or 1 << 18) / 2, 4, 9))
        self._hop = int(np.clip((samples or 1 << 30) // _COLUMNS, self.size // 8, self.size))
        self._window = np.hanning(self.size + 1)[:-1].astype(np.float32)
        self._column_samples = self._hop
        self._sums = np.zeros((_COLUMNS, self.size))
        self._counts = np.zeros(_COLUMNS)
        self._rest: Samples = np.empty(0, np.complex64)
        self.end = 0

    def add(self, start: int, samples: Samples) -> None:
        joined = np.concatenate([self._rest, samples]) if start == self.end else samples
        self.end = start + len(samples)
        while self.end > _COLUMNS * self._column_samples:
            self._merge_columns()
        count = max(0, (len(joined) - self.size) // self._hop + 1)
        self._rest = joined[count * self._hop :].copy()
        if not count:
            return
        middles = self.end - len(joined) + self.size // 2 + self._hop * np.arange(count)
        columns, firsts, counts = np.unique(
            middles // self._column_samples, return_index=True, return_counts=True
        )
        spectra = np.fft.fft(sliding_window_view(joined, self.size)[:: self._hop] * self._window)
        self._sums[columns] += np.add.reduceat(np.square(abs(spectra), dtype=float), firsts)
        self._counts[columns] += counts

    def _merge_columns(self) -> None:
        for array in (self._sums, self._counts):
            array[: _COLUMNS // 2] = array[::2] + array[1::2]
            array[_COLUMNS // 2 :] = 0
        self._column_samples *= 2

    def decibels(self) -> NDArray[np.float64]:
        """(frequency from -0.5 up, time). A column without samples is NaN."""
        used = max(1, -(-self.end // self._column_samples))
        with np.errstate(invalid="ignore"):
            power = self._sums[:used] / self._counts[:used, None] / self._window.sum() ** 2
        return np.fft.fftshift(10 * np.log10(power + 1e-300), axes=1).T

    def figure(self, title: str, bursts: Sequence[Burst], axes: Axes) -> Figure:
        figure = Figure(figsize=_FIGURE)
        panel = figure.add_axes(tuple(np.divide(_PANEL, _FIGURE * 2)))
        rate, tuned = axes.sample_rate, axes.centre_frequency
        per_sample, x_name = (1 / rate, "Time, s") if rate else (1.0, "Samples")
        if axes.frame_length:
            per_sample, x_name = 1 / axes.frame_length, "Frames"
        zero, per_cycle, y_name = 0.0, 1.0, "Frequency, cycles a sample"
        if rate and tuned is not None:
            zero, per_cycle, y_name = tuned / 1e6, rate / 1e6, "Frequency, MHz"
        elif rate:
            per_cycle, y_name = rate / 1e3, "Frequency, kHz" if self.real else "Offset, kHz"

        level = self.decibels()
        seen = level[np.isfinite(level)]
        floor, top = np.quantile(seen, [0.2, 1]) if len(seen) else (0, 0)
        floor = max(floor, top - _SHOWN_DB)
        bottom = zero - (0.5 + 0.5 / self.size) * per_cycle
        panel.imshow(
            level,
            cmap="gray",
            vmin=floor,
            vmax=floor + 1.15 * max(top - floor, 30),  # Noise stays dark, and boxes show on peaks.
            origin="lower",
            aspect="auto",
            extent=(
                0,
                level.shape[1] * self._column_samples * per_sample,
                bottom,
                bottom + per_cycle,
            ),
        )
        panel.set(
            xlabel=x_name,
            ylabel=y_name,
            xlim=(0, max(1, self.end) * per_sample),
            ylim=(zero - (0 if self.real else per_cycle / 2), zero + per_cycle / 2),
            facecolor="#18243c",
        )
        panel.ticklabel_format(useOffset=False)
        panel.set_title(
            title if len(title) < 100 else f"...{title[-96:]}", loc="left", parse_math=False
        )
        boxes = np.array(
            [
                (
                    b.start,
                    b.centre - b.bandwidth / 2,
                    b.start + b.length,
                    b.centre + b.bandwidth / 2,
                )
                for b in bursts
            ]
        ).reshape(-1, 2, 2)
        _draw_boxes(panel, bursts, boxes * (per_sample, per_cycle) + (0, zero))
        return figure


def _draw_boxes(panel: Panel, bursts: Sequence[Burst], boxes: NDArray[np.float64]) -> None:
    """`boxes` has each burst's lower left and upper right corners."""
    counts = Counter(burst.label for burst in bursts).most_common()
    colours = {label: _COLOURS[rank % len(_COLOURS)] for rank, (label, _) in enumerate(counts)}
    colours[UNKNOWN] = _UNKNOWN_COLOUR
    corners = np.stack([boxes[:, [0, 1, 1, 0], 0], boxes[:, [0, 0, 1, 1], 1]], axis=-1)
    outlines = PolyCollection(
        list(corners),
        facecolors="none",
        edgecolors=[colours[burst.label] for burst in bursts],
        linewidths=1.4 if len(bursts) <= _CROWD else 0.8,
    )
    panel.add_collection(outlines, autolim=False)
    legend = panel.legend(
        [Patch(color=colours[label]) for label, _ in counts[:_MOST_IN_LEGEND]],
        [f"{label[:14]}: {count:,}" for label, count in counts[:_MOST_IN_LEGEND]],
        title="Bursts" if counts else "No bursts",
        loc="upper left",
        bbox_to_anchor=(1.005, 1),
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)

    # Captions go wherever one fits, longest bursts first. In a crowd, each label gets just one.
    order = sorted(range(len(bursts)), key=lambda number: -bursts[number].length)
    if len(bursts) > _CROWD:
        order = list({bursts[number].label: number for number in reversed(order)}.values())
    size, placed = np.array(_PANEL[2:]), np.empty((0, 4))
    to_inches = panel.transLimits.transform
    for number in order:
        burst = bursts[number]
        caption = f"{burst.label[:30]} {burst.confidence:.2f}"
        extent = np.array([_LETTER * len(caption), _LINE])
        corner = to_inches(corners[number, 3]) * size + (0.03, 0.04)
        low = np.clip(corner, 0.03, size - extent)
        if ((low < placed[:, 2:]) & (low + extent > placed[:, :2])).all(axis=1).any():
            continue
        placed = np.vstack([placed, [*low, *(low + extent)]])
        x, y = low / size
        panel.text(
            x,
            y,
            caption,
            transform=panel.transAxes,
            size=8,
            va="bottom",
            parse_math=False,
            bbox={"facecolor": colours[burst.label], "edgecolor": "none", "pad": 1.5},
        )
