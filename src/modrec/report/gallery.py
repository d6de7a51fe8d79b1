"""A picture of data: a waveform, spectrum and constellation for each class, or for a recording."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from modrec.datasets.capture import Capture
from modrec.datasets.frames import FrameSet
from modrec.errors import InputError
from modrec.files import atomic_file

Signal = NDArray[np.complexfloating[Any, Any]]

_MOST_CLASSES = 48
_FRAMES_PER_SPECTRUM = 32
_FRAMES_TRIED = 8
_WAVEFORM_SAMPLES = 200
_STRETCH_SAMPLES = 2048
_ENVELOPE_POINTS = 1000
_BLUE, _ORANGE, _GREY = "#1f66b0", "#e08020", "#b8bec6"
# Inches. Panels are placed by hand, as automatic layout takes seconds for a hundred of them.
_CELL_WIDTH, _CELL_HEIGHT, _PANEL_HEIGHT, _HEADER = 6.2, 1.55, 1.0, 0.6
_PANELS = ((0.2, 2.6), (3.25, 1.55), (5.0, _PANEL_HEIGHT))


def save_gallery(data: FrameSet | Capture, path: Path) -> None:
    save_figure(frame_gallery(data) if isinstance(data, FrameSet) else capture_gallery(data), path)


def save_figure(figure: Figure, path: Path) -> None:
    try:
        with atomic_file(path) as scratch:
            figure.savefig(scratch, dpi=110)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from error


def frame_gallery(frames: FrameSet) -> Figure:
    """Each class at its highest SNR."""
    present = np.unique(frames.y)
    shown = present[:_MOST_CLASSES]
    columns = 1 if len(shown) <= 3 else 2 if len(shown) <= 14 else 3
    rows = -(-len(shown) // columns)
    width, height = columns * _CELL_WIDTH, rows * _CELL_HEIGHT + _HEADER
    figure = Figure(figsize=(width, height))
    title = frames.origin + (" (synthetic)" if frames.synthetic else "")
    if len(shown) < len(present):
        title += f": the first {len(shown)} of {len(present)} classes"
    key = (
        "Waveform (I blue, Q orange); spectrum (dB, by cycles a sample); "
        "constellation (samples grey where symbols are found) or levels"
    )
    figure.text(0.2 / width, 1 - 0.25 / height, title, size=11, parse_math=False)
    figure.text(0.2 / width, 1 - 0.45 / height, key, size=8, color="dimgrey")
    for place, label in enumerate(shown):
        row, column = divmod(place, columns)
        left, bottom = column * _CELL_WIDTH, (rows - 1 - row) * _CELL_HEIGHT + 0.28
        panels = [
            figure.add_axes(
                ((left + x) / width, bottom / height, span / width, _PANEL_HEIGHT / height)
            )
            for x, span in _PANELS
        ]
        # Not the first frames: in RadioML 2016 they show the transmitter starting up.
        members = np.random.default_rng(0).permutation(np.flatnonzero(frames.y == label))
        name = frames.classes[label][:60]
        if frames.snr is not None:
            members = members[np.argsort(-frames.snr[members], kind="stable")]
            name += f" at {frames.snr[members[0]]:g} dB"
            members = members[frames.snr[members] >= frames.snr[members[0]] - 3]
        x = frames.read(members[:_FRAMES_PER_SPECTRUM])[:, :, : 4 * _STRETCH_SAMPLES]
        _draw_signal(panels, x[:, 0] + 1j * x[:, 1], _WAVEFORM_SAMPLES, None)
        panels[0].set_title(name, loc="left", size=9, pad=3, parse_math=False)
    return figure


def capture_gallery(capture: Capture) -> Figure:
    """The level through the recording, and its strongest stretch in detail."""
    starts = np.unique(np.linspace(0, len(capture), _ENVELOPE_POINTS, endpoint=False, dtype=int))
    probe = min(_STRETCH_SAMPLES, max(1, len(capture) // _ENVELOPE_POINTS))
    power = np.array([np.square(abs(capture.read(n, probe)), dtype=float).mean() for n in starts])
    size = capture.frame_length or _STRETCH_SAMPLES
    span = max(1, min(len(power), size * len(starts) // len(capture)))
    start = int(starts[np.convolve(power, np.ones(span), "valid").argmax()])
    start -= start % (capture.frame_length or 1)
    stretch = capture.read(start, min(size, 4 * _STRETCH_SAMPLES))

    figure = Figure(figsize=(11, 5.4), layout="constrained")
    axes = figure.subplot_mosaic("AAA;BCD", width_ratios=(2.2, 1.4, 1))
    rate = capture.sample_rate or 1
    axes["A"].plot(starts / rate, _decibels(power), color=_BLUE, lw=0.7)
    axes["A"].axvspan(start / rate, (start + len(stretch)) / rate, color=_ORANGE, alpha=0.4)
    axes["A"].set(xlabel="seconds" if capture.sample_rate else "samples", ylabel="level, dB")
    axes["A"].margins(x=0)
    axes["A"].set_title(capture.origin, loc="left", parse_math=False)
    _draw_signal([axes[name] for name in "BCD"], stretch[None], 400, capture.sample_rate)
    axes["B"].set(title="Start of the shaded stretch", xlabel="samples")
    axes["C"].set(title="Spectrum, dB", xlabel="Hz" if capture.sample_rate else "cycles a sample")
    axes["D"].set(title="Levels" if capture.real else "Constellation")
    return figure


def _draw_signal(panels: list[Axes], frames: Signal, samples: int, rate: float | None) -> None:
    waveform, spectrum, plane = panels
    frames = frames.astype(np.complex128)
    frames /= np.maximum(np.sqrt(np.mean(abs(frames) ** 2, axis=1, keepdims=True)), 1e-100)
    real = not frames.imag.any()
    first, symbols = (frames[0], None) if real else _first_with_symbols(frames)
    if not real:
        waveform.plot(first.imag[:samples], color=_ORANGE, lw=0.7)
    waveform.plot(first.real[:samples], color=_BLUE, lw=0.7)
    waveform.set(yticks=[], xmargin=0)
    _draw_spectrum(spectrum, frames, real, rate)
    if real:
        plane.hist(
            first.real, bins=40, orientation="horizontal", histtype="stepfilled", color=_BLUE
        )
    else:
        plane.plot(first.real, first.imag, ".", ms=1, color=_BLUE if symbols is None else _GREY)
        if symbols is not None:
            plane.plot(symbols.real, symbols.imag, ".", ms=2.5, color=_BLUE)
        limit = 1.15 * np.quantile(abs(first), 0.995) or 1
        plane.set(xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
    plane.set(xticks=[], yticks=[])
    for panel in panels:
        panel.tick_params(labelsize=7, length=2, pad=1)
        panel.spines[:].set_color(_GREY)


def _first_with_symbols(frames: Signal) -> tuple[Signal, Signal | None]:
    """A narrow roll-off hides the symbol clock in some frames of a class."""
    for frame in frames[:_FRAMES_TRIED]:
        if (symbols := recover_symbols(frame)) is not None:
            return frame, symbols
    return frames[0], None


def _draw_spectrum(panel: Axes, frames: Signal, real: bool, rate: float | None) -> None:
    size = min(256, frames.shape[1])
    segments = frames[:, : frames.shape[1] // size * size].reshape(-1, size)
    power = (abs(np.fft.fft(segments * np.hanning(size + 1)[:-1])) ** 2).mean(axis=0)
    level = np.fft.fftshift(_decibels(power))
    frequency = np.fft.fftshift(np.fft.fftfreq(size)) * (rate or 1)
    panel.plot(frequency, level - level.max(), color=_BLUE, lw=0.8)
    ticks = np.array([0, 0.25, 0.5] if real else [-0.5, 0, 0.5]) * (rate or 1)
    panel.set(xticks=ticks, xlim=ticks[[0, -1]], yticks=[-60, -30, 0], ylim=(-70, 4))
    if rate:
        panel.xaxis.set_major_formatter(EngFormatter())


def _decibels(power: NDArray[Any]) -> NDArray[Any]:
    return 10 * np.log10(np.maximum(power, 1e-10 * power.max() + 1e-300))


def recover_symbols(frame: Signal) -> Signal | None:
    """The frame at its symbol instants with the carrier taken off, if a symbol clock shows."""
    time = np.arange(len(frame))
    power = abs(frame) ** 2
    clock = _spectral_line(power - power.mean(), 0.03, 0.45)
    if clock is None or power.std() < 0.15 * power.mean():
        return None
    rate, phase = clock
    spectrum, offset = np.fft.fft(frame), abs(np.fft.fftfreq(len(frame))) / rate
    energy = abs(spectrum) ** 2
    if energy[offset < 0.7].sum() < 0.6 * energy.sum():
        return None  # The line is not the clock of a signal at the centre of the band.
    instants = (np.arange(1, int(len(frame) * rate) - 1) - phase / (2 * np.pi)) / rate
    # Root-raised-cosine pulses need their matched filter, and others are better without it.
    rolloff = np.clip((offset - 0.325) / 0.35, 0, 1)
    matched = np.fft.ifft(spectrum * np.cos(np.pi / 2 * rolloff))
    candidates = [np.interp(instants, time, version) for version in (frame, matched)]
    if len(instants) < 8 or not all(candidate.any() for candidate in candidates):
        return None
    symbols = min(
        (candidate / np.sqrt(np.mean(abs(candidate) ** 2)) for candidate in candidates),
        key=lambda candidate: np.mean(abs(candidate) ** 4),
    )
    for order in (1, 2, 4, 8):
        if carrier := _spectral_line(symbols**order, -0.5, 0.5):
            return symbols * np.exp(-2j * np.pi * carrier[0] / order * np.arange(len(symbols)))
    return symbols


def _spectral_line(values: NDArray[Any], low: float, high: float) -> tuple[float, float] | None:
    """The frequency and phase of a line that stands well clear of the spectrum around it."""
    padding = 16
    spectrum = np.fft.fft(values, padding * len(values))
    frequency, power = np.fft.fftfreq(len(spectrum)), abs(spectrum) ** 2
    coarse = np.take(
        power[::padding], np.add.outer(range(len(values)), range(-16, 17)), mode="wrap"
    )
    contrast = power / np.repeat(np.median(coarse, axis=1) + 1e-3 * power.mean() + 1e-300, padding)
    lines = (frequency >= low) & (frequency <= high) & (contrast > 20)
    if not lines.any():
        return None
    peak = np.where(lines, power, 0).argmax()
    return float(frequency[peak]), float(np.angle(spectrum[peak]))
