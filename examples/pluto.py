"""Print the bursts that an ADALM-Pluto hears. It needs `pip install pyadi-iio`, and libiio.

    python examples/pluto.py 433.92e6 --uri ip:pluto.local

This has run against a mock of pyadi-iio, not on a Pluto.
"""

import argparse
from contextlib import suppress

import adi
import numpy as np

from modrec.datasets.streams import Chunk, Stream
from modrec.flow.classify import listen, recognisers
from modrec.report.bursts import Axes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frequency", type=float, help="in hertz")
    parser.add_argument("--uri", default="", help="by default, the Pluto on USB")
    parser.add_argument("--sample-rate", type=float, default=1e6, help="521e3 or more")
    parser.add_argument("--gain", type=float, default=40, help="in dB")
    parser.add_argument("--seconds", type=float, default=float("inf"))
    parser.add_argument("--model", default="general")
    options = parser.parse_args()
    make = recognisers(options.model)

    radio = adi.Pluto(uri=options.uri)
    radio.sample_rate = radio.rx_rf_bandwidth = int(options.sample_rate)
    radio.rx_lo = int(options.frequency)
    # Automatic gain would move the noise floor at every burst. The gain is ignored until it is off.
    radio.gain_control_mode_chan0 = "manual"
    radio.rx_hardwaregain_chan0 = options.gain
    radio.rx_buffer_size = 1 << 16
    axes = Axes(sample_rate=radio.sample_rate, centre_frequency=radio.rx_lo)

    def receive(stream: Stream):
        count = 0
        while count < options.seconds * axes.sample_rate:
            samples = radio.rx().astype(np.complex64)
            count += len(samples)
            yield Chunk(samples.tobytes(), can_wait=False)

    stream = Stream("the Pluto", "cf32", receive)
    print(axes.heading())
    with suppress(KeyboardInterrupt):
        for burst in listen(stream, make):
            print(axes.row(burst), flush=True)
    print(f"{stream.position:,} samples, {stream.dropped:,} dropped")


if __name__ == "__main__":
    main()
