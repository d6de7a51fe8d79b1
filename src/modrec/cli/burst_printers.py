"""Bursts to standard output, each as it comes, so that the text is never all in memory."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from modrec.frontend.bursts.burst import Burst
    from modrec.report.bursts import Axes


class Printer:
    """A line of JSON for each burst, and one for the summary."""

    def __init__(self, axes: Axes) -> None:
        self.axes, self.started = axes, False

    def add(self, burst: Burst) -> None:
        print(self.line(burst), flush=True)
        self.started = True

    def line(self, burst: Burst) -> str:
        return json.dumps(self.axes.record(burst))

    def end(self, summary: dict[str, Any]) -> None:
        print(json.dumps(summary))


class JsonObject(Printer):
    """One object in all. A burst's comma leads the next line, which may be long in coming."""

    def line(self, burst: Burst) -> str:
        return (", " if self.started else '{"bursts": [\n  ') + super().line(burst)

    def end(self, summary: dict[str, Any]) -> None:
        print(("]," if self.started else '{"bursts": [],'), json.dumps(summary).removeprefix("{"))


class Table(Printer):
    def line(self, burst: Burst) -> str:
        return ("" if self.started else self.axes.heading() + "\n") + self.axes.row(burst)

    def end(self, summary: dict[str, Any]) -> None:
        pass
