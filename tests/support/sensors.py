"""Captures as a cheap receiver takes them, made without modrec's own modulators."""

import numpy as np
from scipy import signal

CODES = ("pulse-width", "pulse-distance", "manchester", "fsk")


def noise(rng, count, deviation=1.0):
    return rng.normal(0, deviation / 2**0.5, (count, 2)).view(complex)[:, 0]


def shifted(samples, frequency):
    return samples * np.exp(2j * np.pi * frequency * np.arange(len(samples)))


def shaped(rng, points, count, period, rolloff=0.35):
    """Root-raised-cosine symbols of unit power, at any `period`, built in the frequency domain."""
    size = round(count * period)
    bins = np.rint(np.fft.fftfreq(size) * size).astype(int)
    fall = np.clip((np.abs(bins) / count - (1 - rolloff) / 2) / rolloff, 0, 1)
    spectrum = np.fft.fft(rng.choice(np.asarray(points, complex), count))[bins % count]
    samples = np.fft.ifft(spectrum * np.cos(np.pi / 2 * fall))
    return samples / np.sqrt(np.mean(np.abs(samples) ** 2))


def packet(rng, code, chip):
    """A sensor's packet at baseband, repeated if it is keyed on and off."""
    bits = rng.integers(0, 2, rng.integers(24, 80))
    if code == "fsk":
        levels = np.repeat(np.concatenate([[0, 1] * 16, bits, rng.integers(0, 2, 64)]), chip // 5)
        return np.exp(2j * np.pi * np.cumsum(levels - 0.5) * rng.uniform(0.05, 0.3))
    words = {
        "pulse-width": ([1, 0, 0, 0], [1, 1, 1, 0]) if chip % 2 else ([1, 0, 0], [1, 1, 0]),
        "pulse-distance": ([1] + [0] * 4, [1] + [0] * 8)
        if chip % 2
        else ([1, 0, 0], [1] + [0] * 4),
        "manchester": ([1, 0], [0, 1]),
    }[code]
    chips = [*np.concatenate([words[bit] for bit in bits]), 1, *[0] * rng.integers(8, 30)]
    key = np.repeat(np.trim_zeros(np.tile(chips, rng.integers(1, 5))), chip).astype(float)
    pole = np.exp(-3 / chip)
    pull = (key - signal.lfilter([1 - pole], [1, -pole], key)) * rng.choice([0, 0, 1, 6]) / chip
    return key * np.exp(2j * np.pi * np.cumsum(pull * key + (1 - key) * rng.random()))


def dongle(rng, samples, gain):
    """Eight bits that clip, over sloping noise, with an image, a spike at zero and spurs."""
    count = len(samples)
    floor = signal.lfilter(
        [1, rng.uniform(0, 0.4) * np.exp(2j * np.pi * rng.random())], 1, noise(rng, count)
    )
    for frequency in (0, *rng.uniform(-0.5, 0.5, rng.integers(0, 4))):
        floor += shifted(np.full(count, rng.uniform(0.1, 1)), frequency)
    received = floor * rng.uniform(3, 20) + gain * (samples + 0.015 * samples.conj())
    values = np.clip(np.floor(received.view(float)) + 0.5, -127.5, 127.5)
    return values.view(complex).astype(np.complex64)


def sensor_capture(rng, code):
    """The samples, and where the transmission starts and stops."""
    burst = shifted(packet(rng, code, int(rng.integers(60, 300))), rng.uniform(-0.33, 0.33))
    before, after = rng.integers(20_000, 60_000), rng.integers(5_000, 20_000)
    samples = dongle(rng, np.pad(burst, (before, after)), np.exp(rng.uniform(4.3, 7.5)))
    return samples, before, before + len(burst)


def fsk(rng, count, period, index, order=2):
    levels = np.repeat(rng.integers(0, order, count) - (order - 1) / 2, period)
    return np.exp(2j * np.pi * np.cumsum(levels) * index / period)


def on_off(rng, count, period):
    return np.repeat([1, *rng.integers(0, 2, count - 2), 1], period).astype(complex)
