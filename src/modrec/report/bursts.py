"""What was found in a capture, as JSON and as a table."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from modrec.frontend.bursts.burst import Burst, overall_label, strongest
from modrec.frontend.classes import same_signal


@dataclass(frozen=True, kw_only=True)
class Axes:
    """What turns a burst's samples into seconds, and its cycles a sample into hertz."""

    sample_rate: float | None = None
    centre_frequency: float | None = None
    frame_length: int | None = None
    """Set for separate frames, which are counted end to end."""
    frame_labels: Sequence[str] = field(default=(), repr=False)

    def hertz(self, cycles: float | None) -> float | None:
        return None if cycles is None or not self.sample_rate else float(cycles) * self.sample_rate

    def record(self, burst: Burst) -> dict[str, Any]:
        record: dict[str, Any] = {
            "start": int(burst.start),
            "length": int(burst.length),
            "label": burst.label,
            "confidence": float(burst.confidence),
            "family": burst.family,
        }
        for name in ("centre", "bandwidth", "symbol_rate", "snr_db"):
            record[name] = None if (value := getattr(burst, name)) is None else float(value)
        record["frames"] = int(burst.frames)
        if rate := self.sample_rate:
            record |= {
                "start_seconds": record["start"] / rate,
                "length_seconds": record["length"] / rate,
                "centre_hz": (self.centre_frequency or 0) + record["centre"] * rate,
                "bandwidth_hz": self.hertz(burst.bandwidth),
                "symbol_rate_hz": self.hertz(burst.symbol_rate),
            }
        if self.frame_length:
            record["frame"] = record["start"] // self.frame_length
        if self.frame_labels:
            record["frame_label"] = self.frame_labels[record["frame"]]
        return record

    def heading(self) -> str:
        if not self.sample_rate:
            return self._line("Start", "Length", "Centre", "Bandwidth", "Symbol rate")
        centre = "Offset, kHz" if self.centre_frequency is None else "Centre, MHz"
        return self._line("Start, s", "Length, ms", centre, "Width, kHz", "Rate, kBd")

    def row(self, burst: Burst) -> str:
        """Columns have fixed widths, so that rows can be printed as they come."""
        record = self.record(burst)
        if self.sample_rate:
            tuned, rate = self.centre_frequency is not None, record["symbol_rate_hz"]
            cells = (
                f"{record['start_seconds']:.6f}",
                f"{record['length_seconds'] * 1e3:.3f}",
                f"{record['centre_hz'] / 1e6:.6f}"
                if tuned
                else f"{record['centre_hz'] / 1e3:+.3f}",
                f"{record['bandwidth_hz'] / 1e3:.3f}",
                f"{rate / 1e3:.3f}" if rate else "-",
            )
        else:
            cells = (
                f"{burst.start}",
                f"{burst.length}",
                f"{burst.centre:+.5f}",
                f"{burst.bandwidth:.5f}",
                f"{burst.symbol_rate:.5f}" if burst.symbol_rate else "-",
            )
        return self._line(
            *cells,
            snr="-" if burst.snr_db is None else f"{burst.snr_db:.1f}",
            confidence=f"{burst.confidence:.2f}",
            label=burst.label,
            frame=record.get("frame"),
            truth=record.get("frame_label"),
        )

    def _line(
        self,
        *cells: str,
        snr: str = "SNR, dB",
        confidence: str = "Confidence",
        label: str = "Label",
        frame: object = "Frame",
        truth: object = "In the file",
    ) -> str:
        line = "".join(f" {cell:>11}" for cell in cells) + f" {snr:>8} {confidence:>11}  "
        line += f"{label:12} {truth}" if self.frame_labels else label
        return f"{frame:>7}{line}" if self.frame_length else line


class Tally:
    """The count of each label and the overall one, in memory that does not grow with the bursts."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._energies: defaultdict[str, float] = defaultdict(float)

    def add(self, burst: Burst) -> None:
        self.counts[burst.label] += 1
        self._energies[burst.label] += burst.energy

    @property
    def label(self) -> str:
        return strongest(self._energies)


@dataclass(frozen=True, kw_only=True)
class Classification:
    """What `modrec.classify` returns. Bursts are in order of their starts."""

    label: str
    bursts: Sequence[Burst]
    samples: int
    axes: Axes

    def frame_answers(self) -> list[str]:
        """One label for each separate frame; a recording counts as one."""
        length = self.axes.frame_length or self.samples
        groups: list[list[Burst]] = [[] for _ in range(0, self.samples, length)]
        for burst in self.bursts:
            groups[burst.start // length].append(burst)
        return [overall_label(group) for group in groups]

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "label": self.label,
            "samples": self.samples,
            "sample_rate": self.axes.sample_rate,
            "centre_frequency": self.axes.centre_frequency,
            "by_label": dict(Counter(burst.label for burst in self.bursts).most_common()),
        }
        if self.axes.frame_length:
            summary |= {"frame_length": self.axes.frame_length, "by_frame": self.frame_answers()}
        if truths := self.axes.frame_labels:
            summary["accuracy"] = sum(map(same_signal, summary["by_frame"], truths)) / len(truths)
        return summary

    def as_dict(self) -> dict[str, Any]:
        """What `modrec classify --json` prints."""
        return self.summary() | {"bursts": [self.axes.record(burst) for burst in self.bursts]}
