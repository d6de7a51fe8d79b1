"""Test signals from GNU Radio's own modulators and channel model. For measuring, not training.

    PYTHON benchmarks/gnuradio_signals.py FOLDER [--seed S]     # PYTHON has GNU Radio

frames.npz  1,400 frames of seven digital classes: 1,024 samples, 8 a symbol, offset to 0.002
digital/    210 captures of those classes: 2 to 40 samples a symbol, anywhere in the band
others/     42 captures of FSK, OFDM, analog and on-off signals
unseen/     42 captures of constellations that no preset has
noise/      10 captures of noise alone

Each folder has .cf32 files and truth.json. Half of the captures are one burst between stretches
of noise, and the others are filled by their signal. SNR is 12 to 30 dB: the mean power of the
signal over that of the noise in the whole sampled band. Every signal passes `channel_model`, with
a clock error of up to 50 ppm and echoes of up to -20 and -30 dB, one and two samples late.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gnuradio import analog, blocks, channels, digital, gr
from gnuradio import filter as filters

FRAME_LENGTH, FRAME_SPS, FRAMES_PER_CLASS, FRAMES_PER_CHANNEL = 1024, 8, 200, 4
SNRS, PPM, ECHOES = (12, 30), 50, (0.1, 0.03)
AUDIO_RATE = 16_000


class Transmitter(NamedTuple):
    chain: list
    bandwidth: float  # In cycles a sample.
    settings: dict


def random_bytes(rng: np.random.Generator, values: int = 256):
    return analog.random_uniform_source_b(0, values, int(rng.integers(1, 1 << 30)))


def resampled(chain: list, rate: float) -> list:
    return chain if rate == 1 else [*chain, filters.pfb.arb_resampler_ccf(rate)]


def linear(constellation: Callable, rng: np.random.Generator, sps: float) -> Transmitter:
    rolloff = rng.uniform(0.2, 0.5)
    again = 2 if sps > 32 and sps % 1 else 1  # generic_mod never returns at those rates.
    modulator = digital.generic_mod(constellation(), False, sps / again, True, rolloff)
    chain = resampled([random_bytes(rng), modulator], again)
    return Transmitter(chain, (1 + rolloff) / sps, {"rolloff": rolloff})


def points(values) -> Callable:
    """`generic_mod` takes a power of two of points, so other sets are repeated to fill 256."""
    table = np.resize(np.asarray(values, complex), 256).tolist()
    return lambda: digital.constellation_calcdist(table, [], 1, 1).base()


def gmsk(rng: np.random.Generator, sps: float) -> Transmitter:
    bt = rng.uniform(0.3, 0.5)
    chain = [random_bytes(rng), digital.gmsk_mod(int(sps), bt)]
    return Transmitter(resampled(chain, sps / int(sps)), 1.2 / sps, {"bt": bt})


def gfsk(rng: np.random.Generator, sps: float) -> Transmitter:
    bt, index = rng.uniform(0.3, 0.7), rng.uniform(0.7, 1.5)
    chain = [random_bytes(rng), digital.gfsk_mod(int(sps), np.pi * index / int(sps), bt)]
    return Transmitter(
        resampled(chain, sps / int(sps)), (1 + index) / sps, {"bt": bt, "index": index}
    )


def fsk(rng: np.random.Generator, sps: float) -> Transmitter:
    index = rng.uniform(1, 3)
    chain = [random_bytes(rng, 2), analog.cpfsk_bc(index, 1, int(sps))]
    return Transmitter(resampled(chain, sps / int(sps)), (2 + index) / sps, {"index": index})


def ook(rng: np.random.Generator, sps: float) -> Transmitter:
    keyed = [digital.chunks_to_symbols_bc([0, 1]), blocks.repeat(gr.sizeof_gr_complex, int(sps))]
    return Transmitter(resampled([random_bytes(rng, 2), *keyed], sps / int(sps)), 4 / sps, {})


def ofdm(rng: np.random.Generator, sps: float) -> Transmitter:
    bits, oversampling = int(rng.integers(1, 4)), sps / 5
    packets = blocks.stream_to_tagged_stream(gr.sizeof_char, 1, 96 * bits, "length")
    chain = [random_bytes(rng), packets, digital.ofdm_tx(64, 16, "length", bps_payload=bits)]
    settings = {"bits": bits, "samples_per_symbol": 80 * oversampling}
    return Transmitter(resampled(chain, oversampling), 0.85 / oversampling, settings)


def audio(rng: np.random.Generator, rate: float, level: float) -> list:
    """Noise from 300 Hz to 3 kHz, of this RMS level."""
    taps = np.array(filters.firdes.band_pass(1, rate, 300, 3000, 300))
    source = analog.noise_source_f(analog.GR_GAUSSIAN, level, int(rng.integers(1, 1 << 30)))
    return [source, filters.fft_filter_fff(1, (taps / np.linalg.norm(taps)).tolist())]


def nbfm(rng: np.random.Generator, sps: float) -> Transmitter:
    rate = AUDIO_RATE * round(sps / 3)
    chain = [*audio(rng, AUDIO_RATE, 0.3), analog.nbfm_tx(AUDIO_RATE, rate)]
    return Transmitter(chain, 16e3 / rate, {"samples_per_symbol": None})


def wbfm(rng: np.random.Generator, sps: float) -> Transmitter:
    rate = 48_000 * round(sps)
    chain = [*audio(rng, 48_000, 0.3), analog.wfm_tx(48_000, rate)]
    return Transmitter(chain, 200e3 / rate, {"samples_per_symbol": None})


def am(rng: np.random.Generator, sps: float) -> Transmitter:
    rate = 3000 * sps
    depth = rng.uniform(0.15, 0.3)
    chain = [*audio(rng, rate, depth), blocks.add_const_ff(1), blocks.float_to_complex()]
    return Transmitter(chain, 6e3 / rate, {"samples_per_symbol": None})


def ring(count: int) -> np.ndarray:
    return np.exp(2j * np.pi * np.arange(count) / count)


DIGITAL = {
    "BPSK": partial(linear, lambda: digital.constellation_bpsk().base()),
    "QPSK": partial(linear, lambda: digital.constellation_qpsk().base()),
    "8PSK": partial(linear, lambda: digital.constellation_8psk().base()),
    "16QAM": partial(linear, lambda: digital.constellation_16qam().base()),
    "64QAM": partial(linear, lambda: digital.qam_constellation(64, False).base()),
    "4PAM": partial(linear, points([-3, -1, 1, 3])),
    "GMSK": gmsk,
}
OTHERS = {
    "GFSK": gfsk,
    "2FSK": fsk,
    "OFDM": ofdm,
    "FM": nbfm,
    "WBFM": wbfm,
    "AM-DSB": am,
    "OOK": ook,
}
UNSEEN = {
    "3PSK": partial(linear, points(ring(3))),
    "5PSK": partial(linear, points(ring(5))),
    "6PSK": partial(linear, points(ring(6))),
    "3PAM": partial(linear, points([-1, 0, 1])),
    "9QAM": partial(linear, points(np.add.outer([-1, 0, 1], [-1j, 0, 1j]).ravel())),
    "7-hexagonal": partial(linear, points([0, *ring(6)])),
    "V.29": partial(linear, points(np.outer([3, 5, 1 + 1j, 3 + 3j], ring(4)).ravel())),
}


def run(chain: list, skip: int, count: int) -> np.ndarray:
    graph, sink, size = gr.top_block(), blocks.vector_sink_c(), gr.sizeof_gr_complex
    graph.connect(*chain, blocks.skiphead(size, skip), blocks.head(size, count), sink)
    graph.run()
    return np.array(sink.data(), np.complex64)


def transmit(transmitter: Transmitter, sps: float, count: int) -> np.ndarray:
    """At unit power, once the filters have filled: `generic_mod`'s spans 11 sps² samples."""
    samples = run(transmitter.chain, int(11 * sps**2) + 2000, count)
    return samples / np.sqrt(np.mean(abs(samples) ** 2))


def receive(samples: np.ndarray, rng: np.random.Generator, snr: float, offset: float) -> np.ndarray:
    """The last 64 samples are spent on the channel's filters and clock."""
    taps = np.array([1, *rng.uniform(0, ECHOES)]) * np.exp(2j * np.pi * rng.random(3))
    power = np.mean(abs(np.convolve(np.trim_zeros(samples), taps)) ** 2)
    channel = channels.channel_model(
        noise_voltage=np.sqrt(power) * 10 ** (-snr / 20),
        frequency_offset=offset,
        epsilon=1 + rng.uniform(-PPM, PPM) * 1e-6,
        taps=taps.tolist(),
        noise_seed=int(rng.integers(1, 1 << 30)),
    )
    return run([blocks.vector_source_c(samples.tolist()), channel], 8, len(samples) - 64)


def write_frames(path: Path, rng: np.random.Generator) -> None:
    frames, labels, snrs = [], [], []
    for label, make in enumerate(DIGITAL.values()):
        for _ in range(FRAMES_PER_CLASS // FRAMES_PER_CHANNEL):
            snr, stride = 2 * rng.integers(SNRS[0] // 2, SNRS[1] // 2 + 1), FRAME_LENGTH + 8
            sent = transmit(make(rng, FRAME_SPS), FRAME_SPS, FRAMES_PER_CHANNEL * stride + 64)
            received = receive(sent, rng, snr, rng.uniform(-0.002, 0.002))
            for stretch in received.reshape(FRAMES_PER_CHANNEL, stride):
                frame = stretch[rng.integers(8) :][:FRAME_LENGTH]
                frames.append([frame.real, frame.imag])
                labels.append(label)
                snrs.append(snr)
    np.savez(path, X=np.array(frames), y=labels, classes=list(DIGITAL), snr=snrs)


def write_captures(
    folder: Path, makers: dict, each: int, sps_range: tuple[int, int], rng: np.random.Generator
) -> None:
    folder.mkdir(exist_ok=True)
    truth = []
    for name, make in makers.items():
        for number in range(each):
            sps = float(np.exp(rng.uniform(*np.log(sps_range))))
            sps = float(round(sps)) if number // 2 % 2 else sps
            transmitter, snr = make(rng, sps), rng.uniform(*SNRS)
            length = int(rng.integers(1000, 8001) * sps)
            before, after = (rng.uniform(0.2, 1, 2) * length * (number % 2)).astype(int).tolist()
            sent = transmit(transmitter, sps, length + (0 if after else 64))
            offset = rng.uniform(-1, 1) * (1 - transmitter.bandwidth) / 2
            file = f"{len(truth):03}.cf32"
            receive(np.pad(sent, (before, after)), rng, snr, offset).tofile(folder / file)
            truth.append(
                {"file": file, "class": name, "samples_per_symbol": sps, "offset": offset}
                | {"bandwidth": transmitter.bandwidth, "snr": snr, "start": before}
                | {"length": length, **transmitter.settings}
            )
    (folder / "truth.json").write_text(json.dumps(truth, indent=1))


def write_noise(folder: Path, rng: np.random.Generator) -> None:
    folder.mkdir(exist_ok=True)
    truth = [{"file": f"{number:03}.cf32", "class": "noise"} for number in range(10)]
    for number, entry in enumerate(truth):
        level, seed = 10 ** rng.uniform(-4, 1), int(rng.integers(1, 1 << 30))
        source = analog.noise_source_c(analog.GR_GAUSSIAN, level, seed)
        run([source], 0, 2048 << number).tofile(folder / entry["file"])
    (folder / "truth.json").write_text(json.dumps(truth, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    folder, streams = options.folder, np.random.default_rng(options.seed).spawn(5)
    folder.mkdir(parents=True, exist_ok=True)
    write_captures(folder / "digital", DIGITAL, 30, (2, 40), streams[0])
    write_captures(folder / "others", OTHERS, 6, (8, 40), streams[1])
    write_captures(folder / "unseen", UNSEEN, 6, (2, 40), streams[2])
    write_noise(folder / "noise", streams[3])
    write_frames(folder / "frames.npz", streams[4])


if __name__ == "__main__":
    main()
