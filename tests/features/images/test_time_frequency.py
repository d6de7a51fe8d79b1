import numpy as np
import pytest
import pywt
from scipy import signal

from modrec.features.images.time_frequency import scalogram, spectrogram, wigner_ville
from modrec.features.registry import extractor

TIME = np.arange(1024)


def noise(length):
    return np.random.default_rng(0).standard_normal((2, 2 * length), np.float32).view(np.complex64)


def sweep(first, last=None):
    slope = 0 if last is None else (last - first) / len(TIME)
    return np.exp(2j * np.pi * (first + slope * TIME / 2) * TIME)[None].astype(np.complex64)


def test_the_spectrogram_is_scipys():
    x, window = noise(256), np.hanning(32)
    transform = signal.ShortTimeFFT(window, 8, 1, fft_mode="centered", scale_to="psd")
    expected = transform.spectrogram(x, p0=0, p1=32, k_offset=4)
    np.testing.assert_allclose(spectrogram(x, window, 8), expected, atol=1e-4)


def test_a_long_frames_spectrogram_misses_no_sample():
    x = np.zeros((8, 8192), np.complex64)
    x[np.arange(8), 4096 + 16 * np.arange(8)] = 30
    columns = extractor("spectrogram")(x)[:, 0].sum(axis=1)
    assert columns.argmax(axis=1).tolist()[1:] == [32] * 7
    assert columns[:, 32].min() > 0.4 * columns.max()


def test_qpsk_has_a_line_at_its_carrier_in_the_fourth_power_and_8psk_has_none():
    steps = np.random.default_rng(0).integers(8, size=256).repeat(4) * [[2], [1]]
    qpsk, eight = extractor("carrier-lines")(np.exp(1j * np.pi / 4 * steps) * sweep(3 / 32))[:, 0]
    assert np.flatnonzero(qpsk[:, 32] > eight.max() + 2).tolist() == [3, 11, 19, 27]


def test_the_scalogram_is_pywavelets_morlet_transform():
    x, frequencies = noise(1024), np.array([0.02, 0.05])
    centre = 6 / (2 * np.pi)
    scales = centre / frequencies
    theirs = (
        pywt.cwt(x, scales, f"cmor2.0-{centre}", precision=16)[0] / scales[:, None, None] ** 0.5
    )
    expected = (abs(theirs) ** 2).reshape(2, 2, 16, 64).mean(axis=3).swapaxes(0, 1)
    # It pads with zeros, so the ends differ.
    got = scalogram(x, frequencies, 16)
    np.testing.assert_allclose(got[..., 3:-3], expected[..., 3:-3], rtol=0.06, atol=1e-3)


def test_the_scalogram_tells_negative_frequencies_from_positive():
    powers = scalogram(2 * sweep(-0.125), np.array([-0.125, -0.1, 0.125]), 4)[0]
    np.testing.assert_allclose(powers[:, 1], [4, 4 * np.exp(-((6 * 0.25) ** 2)), 0], atol=1e-4)


def test_wigner_ville_is_its_defining_sum():
    x, g, h = noise(50), np.array([1.0, 2, 4, 3, 1]), np.hamming(11)
    padded = np.pad(x, ((0, 0), (10, 10)))
    t, f = 10 + np.arange(12) * 4 + 2, (np.arange(16)[:, None] / 16 - 0.5) / 2
    expected = sum(
        (h[k + 5] * g[u + 2] / g.sum() * np.exp(-4j * np.pi * f * k))
        * (padded[:, t + u + k] * padded[:, t + u - k].conj())[:, None]
        for k in range(-5, 6)
        for u in range(-2, 3)
    )
    np.testing.assert_allclose(wigner_ville(x, g, h, 16, 4), expected.real, atol=1e-4)


@pytest.mark.parametrize("name", ["wigner-ville", "spectrogram"])
def test_a_sweep_across_most_of_the_band_is_one_straight_ridge(name):
    ridge = extractor(name)(sweep(-0.4, 0.4))[0, 0].argmax(axis=0) / 32 - 0.5
    np.testing.assert_allclose(ridge, -0.4 + 0.8 * (np.arange(64) + 0.5) / 64, atol=0.6 / 32)


def test_zooming_in_on_the_carrier_gives_one_picture_for_any_carrier():
    zoom = extractor({"name": "wigner-ville", "band": 0.25, "centre": True})
    low, high = (zoom(sweep(carrier - 0.1, carrier + 0.1))[0, 0] for carrier in (-0.25, 0.375))
    np.testing.assert_allclose(low, high, atol=0.01)
    assert low.argmax(axis=0)[[8, 55]].tolist() == [7, 25]
