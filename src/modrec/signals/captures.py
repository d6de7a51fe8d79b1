"""Whole captures of one burst of a preset, at any rate, offset and SNR."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from modrec.signals.presets import Preset
from modrec.signals.synthesis import synthesise

_FIRST_FRAME = 1 << 62  # Far from any frame that a run trains or tests on.
_LENGTHS = (1024, 2048, 4096, 8192, 16384, 32768)
_STRETCH = (0.3, 6)
_SNR_DB = (6, 36)  # Over the noise in an eighth of the preset's band, which is Es/N0 at 8 samples.
_BY_THE_RECEIVER = ("low_pass", "interferer", "pause")


class Scene(NamedTuple):
    samples: NDArray[np.complex64]
    label: str
    start: int
    length: int
    centre: float
    stretch: float
    """The capture has this many samples for each of the preset's."""
    snr_db: float


def synthetic_capture(preset: Preset, seed: int, index: int) -> Scene:
    """The classes come in turn. Half of the bursts fill their capture."""
    rng = np.random.default_rng([seed, index])
    channel = [step for step in preset.channel if step.effect not in _BY_THE_RECEIVER]
    label = preset.classes[index % len(preset.classes)]
    clean = preset.model_copy(
        update={
            "classes": (label,),
            "length": int(rng.choice(_LENGTHS)),
            "snrs": (100,),
            "channel": tuple(channel),
        }
    )
    planes = synthesise(clean, seed, _FIRST_FRAME + index, 1).x[0]
    spectrum = fft.fft(planes[0] + 1j * planes[1])
    frequencies = fft.fftfreq(len(spectrum))
    order = np.argsort(np.abs(frequencies))
    held = np.cumsum(np.abs(spectrum[order]) ** 2)
    reach = abs(frequencies[order[np.searchsorted(held, 0.98 * held[-1])]])
    stretch = max(float(np.exp(rng.uniform(*np.log(_STRETCH)))), 2.6 * reach)
    length = fft.next_fast_len(int(len(spectrum) * stretch))
    stretch = length / len(spectrum)
    resampled, kept = np.zeros(length, np.complex128), min(length, len(spectrum)) // 2
    resampled[:kept], resampled[-kept:] = spectrum[:kept], spectrum[-kept:]
    centre = rng.uniform(-1, 1) * max(0.48 - reach / stretch, 0)
    burst = fft.ifft(resampled) * stretch * np.exp(2j * np.pi * centre * np.arange(length))
    before, after = rng.integers(1000, 30_000, 2) * rng.integers(2)
    snr_db = rng.uniform(*_SNR_DB)
    deviation = np.sqrt(4 * stretch * 10 ** (-snr_db / 10))
    samples = rng.normal(0, deviation, (before + length + after, 2)).view(np.complex128)[:, 0]
    samples[before : before + length] += burst * (label != "Noise")
    return Scene(samples.astype(np.complex64), label, int(before), length, centre, stretch, snr_db)
