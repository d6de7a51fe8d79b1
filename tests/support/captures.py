"""Captures with known bursts, made without `modrec.signals`, and senders for live input."""

import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np

from modrec.frontend.bursts.burst import Burst
from tests.support.data_files import noise

SCENE_SAMPLES = 400_000
# Start, length, centre, samples a symbol and label. The first two overlap in time.
SCENE = [
    (20_000, 60_000, -0.25, 10, "QPSK"),
    (50_000, 48_000, 0.2, 16, "BPSK"),
    (300_000, 60_000, 0.1, 12, "16QAM"),
]
_LEVELS = np.array([-3, -1, 1, 3])
_POINTS = {
    "BPSK": np.array([1, -1]),
    "QPSK": np.array([1, 1j, -1, -1j]),
    "16QAM": np.add.outer(_LEVELS, 1j * _LEVELS).ravel(),
}


def keyed(label, length, period, centre=0.0, seed=0):
    """Root-raised-cosine pulses of roll-off 0.35, at unit power."""
    symbols = np.random.default_rng(seed).choice(_POINTS[label], length // period)
    edge = (abs(np.fft.fftfreq(length)) * period - 0.325) / 0.35
    x = np.fft.ifft(np.tile(np.fft.fft(symbols), period) * np.cos(np.pi / 2 * edge.clip(0, 1)))
    return (x / x.std() * np.exp(2j * np.pi * centre * np.arange(length))).astype(np.complex64)


@cache
def scene():
    x = 0.015 * noise(SCENE_SAMPLES)
    for start, length, centre, period, label in SCENE:
        x[start : start + length] += 0.15 * keyed(label, length, period, centre, seed=start)
    x.flags.writeable = False
    return x


def encoded(samples, kind):
    values = samples.view(np.float32)
    if kind == "cu8":
        return np.rint(128 * values + 127.5).astype(np.uint8)
    if kind in ("cs8", "cs16"):
        dtype = np.int8 if kind == "cs8" else np.int16
        return np.rint(values * np.iinfo(dtype).max).astype(dtype)
    return values.astype({"cf32": np.float32, "cf64": np.float64}[kind])


def burst(start=100, length=200, **fields):
    defaults = {"centre": 0.1, "bandwidth": 0.05, "symbol_rate": 0.04, "snr_db": 20.0}
    defaults |= {"label": "QPSK", "family": "PSK", "confidence": 0.9, "frames": 3}
    return Burst(start=start, length=length, **defaults | fields)


@cache
def gnuradio_python():
    """An interpreter with GNU Radio: the one named, the one from `make test`, or the system's."""
    ours = Path(__file__).parents[2] / ".venv" / "gnuradio" / "bin" / "python"
    for python in (os.environ.get("MODREC_GNURADIO"), ours, "/usr/bin/python3"):
        command = [python, "-c", "import gnuradio.zeromq"]
        if (
            python
            and Path(python).exists()
            and not subprocess.run(command, capture_output=True).returncode
        ):
            return python
    return None
