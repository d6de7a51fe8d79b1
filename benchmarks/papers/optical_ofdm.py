"""Writes the frames of vlc-19.toml and vlc-24.toml, whose classes are ways to load optical OFDM.

python benchmarks/papers/optical_ofdm.py
"""

from pathlib import Path

import numpy as np

from modrec.signals.constellations import CONSTELLATIONS

SIZE, PREFIX, FRAMES = 64, 8, 2400
FOLDER = Path(__file__).parents[2] / "runs"


def received(cells, carriers, snr_db, rng, *, clipped):
    """From any sample on, with real noise at `snr_db` below the signal's power about its mean."""
    spectrum = np.zeros((len(cells), SIZE // 2 + 1), complex)
    spectrum[:, carriers] = cells
    blocks = np.fft.irfft(spectrum)
    stream = np.hstack([blocks[:, -PREFIX:], blocks]).ravel()
    start = rng.integers(SIZE + PREFIX)
    stream = stream[start : start - SIZE - PREFIX]
    light = np.maximum(stream, 0) if clipped else stream
    light = light / light.std() + rng.normal(scale=10 ** (-snr_db / 20), size=len(light))
    return np.stack([light, np.zeros_like(light)]).astype(np.float16)


def aco_ofdm(rng):
    """2,000 symbols on the odd subcarriers."""
    classes, carriers = ["4PAM", "16PAM", "4QAM", "16QAM"], np.arange(1, SIZE // 2, 2)
    y = np.arange(FRAMES) % len(classes)
    snr = np.array([0, 5, 15])[np.arange(FRAMES) // len(classes) % 3]
    cells = (rng.choice(CONSTELLATIONS[classes[label]], (127, len(carriers))) for label in y)
    x = [received(c, carriers, s, rng, clipped=True) for c, s in zip(cells, snr, strict=True)]
    return {"X": x, "y": y, "snr": snr, "classes": classes}


def index_modulation(rng):
    """1,008 cells in blocks of four, of which one to four are lit. Each mapping has its SNR."""
    mappings, carriers = {8.6: "BPSK", 9.1: "4QAM", 13: "8QAM"}, np.arange(1, 29)
    y = np.arange(FRAMES) % 4
    snr = np.array(list(mappings))[np.arange(FRAMES) // 4 % len(mappings)]
    x = []
    for label, level in zip(y, snr, strict=True):
        lit = rng.random((38, len(carriers) // 4, 4)).argsort(axis=2) <= label
        cells = rng.choice(CONSTELLATIONS[mappings[level]], lit.shape) * lit
        x.append(received(cells.reshape(len(lit), -1), carriers, level, rng, clipped=False))
    return {"X": x, "y": y, "snr": snr, "classes": [f"{n} of 4" for n in range(1, 5)]}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in (("aco-ofdm", aco_ofdm), ("ofdm-im", index_modulation)):
        np.savez(FOLDER / f"{name}.npz", **make(np.random.default_rng(0)))
