"""Samples a second and peak memory of `modrec classify`, as a whole command, beside two peers.

    python benchmarks/classify_speed.py [--model MODEL] [--gnuradio PYTHON] [--rtl-433 PROGRAM]

The file is cu8. QPSK a tenth of the band wide, 15 dB over the noise of the whole band, is present
half the time, in bursts of `--burst` samples at random frequencies. Times are by the wall clock,
start-up included, with the file in the page cache.

Neither peer does the whole job. GNU Radio makes a thresholded spectrogram, and shifts and resamples
half of the samples by fixed amounts; it estimates and classifies nothing. rtl_433 runs its
pulse analyser, which knows only on-off keying and FSK, on the whole band at once.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SPS, ROLLOFF, SNR = 13, 0.3, 15
SHORT, SMALL = 20_000_000, 1 << 17


def write_capture(path: Path, samples: int, burst: int) -> None:
    """Each period has a burst in its middle half."""
    rng, symbols = np.random.default_rng(0), -(-burst // SPS)
    edge = (abs(np.fft.fftfreq(symbols * SPS)) * SPS - (1 - ROLLOFF) / 2) / ROLLOFF
    pulse = np.cos(np.pi / 2 * np.clip(edge, 0, 1))
    with path.open("wb") as file:
        for start in range(0, samples, 2 * burst):
            spectrum = np.tile(np.fft.fft(1j ** rng.integers(4, size=symbols)), SPS) * pulse
            signal = np.fft.ifft(spectrum)[:burst]
            signal *= np.exp(2j * np.pi * rng.uniform(-0.4, 0.4) * np.arange(burst))
            x = rng.standard_normal(4 * burst).view(complex) / np.sqrt(2)
            x[burst // 2 :][:burst] += signal / signal.std() * 10 ** (SNR / 20)
            levels = np.clip(np.rint(6 * x[: samples - start].view(float) + 127.5), 0, 255)
            file.write(levels.astype(np.uint8))


def run_flowgraph(path: str) -> None:
    from gnuradio import blocks, fft, gr
    from gnuradio import filter as filters

    graph, bins, size = gr.top_block(), 256, gr.sizeof_gr_complex
    # Flipping the top bit makes the bytes signed, which is the quickest way to complex samples.
    samples = blocks.interleaved_char_to_complex(False, 128)
    graph.connect(blocks.file_source(1, path), blocks.add_const_bb(128), samples)
    graph.connect(
        samples,
        blocks.stream_to_vector(size, bins),
        fft.fft_vcc(bins, True, fft.window.hann(bins)),
        blocks.complex_to_mag_squared(bins),
        blocks.integrate_ff(8, bins),
        blocks.vector_to_stream(gr.sizeof_float, bins),
        blocks.threshold_ff(4, 8),
        blocks.null_sink(gr.sizeof_float),
    )
    graph.connect(
        samples,
        blocks.keep_m_in_n(size, 1024, 2048, 0),
        blocks.rotator_cc(0.5),
        filters.rational_resampler_ccf(8, SPS),
        blocks.null_sink(size),
    )
    graph.run()


def measure(name: str, samples: int, command: list, source: Path | None = None) -> bytes:
    with tempfile.TemporaryFile() as output, (source or Path(os.devnull)).open("rb") as stdin:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=stdin, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        print(
            f"{name:24}{samples:13,}{seconds:9.2f}{usage.ru_utime + usage.ru_stime:9.2f}"
            f"{samples / seconds / 1e6:12.1f}{usage.ru_maxrss / 1024:10.0f}",
            flush=True,
        )
        output.seek(0)
        return output.read()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="general")
    parser.add_argument("--samples", type=int, default=SHORT, help="the long file has ten times")
    parser.add_argument("--burst", type=int, default=100_000)
    parser.add_argument("--gnuradio", metavar="PYTHON")
    parser.add_argument("--rtl-433", metavar="PROGRAM")
    parser.add_argument("--flowgraph", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.flowgraph:
        run_flowgraph(options.flowgraph)
        return

    classify = [sys.executable, "-m", "modrec", "classify", "--model", options.model, "--json"]
    with tempfile.TemporaryDirectory() as folder:
        small, short, long = (Path(folder, f"{name}.cu8") for name in ("small", "short", "long"))
        write_capture(small, SMALL, SMALL // 2)
        write_capture(short, options.samples, options.burst)
        with long.open("wb") as file:
            for _ in range(10):
                with short.open("rb") as part:
                    shutil.copyfileobj(part, file)
        # This caches the kernels, and the bytecode that pip leaves when it installs.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        subprocess.run([*classify, small], check=True, capture_output=True)

        count = 10 * options.samples
        print(f"{'':24}{'Samples':>13}{'Wall, s':>9}{'CPU, s':>9}{'Million/s':>12}{'Peak MB':>10}")
        measure("modrec, first answer", SMALL, [*classify, small])
        measure("modrec", options.samples, [*classify, short])
        found = json.loads(measure("modrec", count, [*classify, long]))["by_label"]
        measure("modrec, standard input", count, [*classify, "-", "--format", "cu8"], long)
        if options.gnuradio:
            measure("GNU Radio", count, [options.gnuradio, __file__, "--flowgraph", long])
        if options.rtl_433:
            measure("rtl_433 -A", count, [options.rtl_433, "-R", "0", "-A", "-r", long])
        print(f"The long file has {count // (2 * options.burst):,} QPSK bursts; found: {found}")


if __name__ == "__main__":
    main()
