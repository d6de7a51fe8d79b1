"""Runs methods side by side, each in a process whose death harms no other."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from modrec.files import write_json
from modrec.flow.compare.plan import Comparison, Entry
from modrec.flow.compare.worker import METHODS_FOLDER
from modrec.progress import log

_ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_LINES = 30


class _Worker:
    def __init__(self, comparison: Comparison, entry: Entry, folder: Path, scratch: Path) -> None:
        self.entry, self.started = entry, time.monotonic()
        self.log = folder / METHODS_FOLDER / f"{entry.name}.log"
        self.log.parent.mkdir(exist_ok=True)
        job, self.result = scratch / f"{entry.name}.job", scratch / f"{entry.name}.result"
        tables = comparison.model_dump(mode="json", exclude={"methods"})
        write_json(job, {"comparison": tables, "entry": asdict(entry), "folder": str(folder)})
        with self.log.open("wb") as stream:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "modrec.flow.compare.worker", job, self.result],
                stdin=subprocess.PIPE,
                stdout=stream,
                stderr=stream,
                env=os.environ | _ONE_THREAD,
                start_new_session=True,  # Ctrl-C is the comparison's to handle.
            )

    def outcome(self, time_limit: float | None) -> dict[str, Any] | None:
        """None while it runs."""
        if (code := self.process.poll()) is None:
            if time_limit is None or time.monotonic() - self.started < time_limit:
                return None
            return {"error": f"it passed the time limit of {time_limit:g} s; raise --time-limit"}
        if self.result.is_file():
            return json.loads(self.result.read_bytes())
        end = f"was ended by a signal ({signal.strsignal(-code)})" if code < 0 else f"exited {code}"
        return {"error": f"its process {end}; see {METHODS_FOLDER}/{self.log.name}"}

    def stop(self) -> None:
        with self.process:
            self.process.kill()


def run_all(
    comparison: Comparison,
    entries: Sequence[Entry],
    folder: Path,
    jobs: int,
    time_limit: float | None,
) -> Generator[tuple[Entry, dict[str, Any]], None, None]:
    """Yield each method's result, or its `error`, as it ends."""
    waiting, running, last_line = list(entries), list[_Worker](), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            while waiting or running:
                while waiting and len(running) < jobs:
                    running.append(_Worker(comparison, waiting.pop(0), folder, Path(scratch)))
                time.sleep(_POLL_SECONDS)
                for worker in list(running):
                    if (outcome := worker.outcome(time_limit)) is not None:
                        worker.stop()
                        running.remove(worker)
                        last_line = time.monotonic()
                        yield worker.entry, outcome
                if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                    last_line = time.monotonic()
                    log.info("running: %s", ", ".join(each.entry.name for each in running))
        finally:
            for worker in running:
                worker.stop()
