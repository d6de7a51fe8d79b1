"""Each feature against a closed form or another library."""

import numpy as np
import pytest
import pywt
from scipy import signal, special, stats
from skimage.restoration import denoise_wavelet
from sklearn.cluster import KMeans

from modrec.features.baker import baker_sources
from modrec.features.equaliser import equalised
from modrec.features.extractor import unit_power
from modrec.features.registry import extractor
from modrec.features.spectra import cyclic_autocorrelation
from modrec.features.statistics import cumulants, moments
from modrec.features.wavelets import haar_transform, shrunk
from modrec.signals.constellations import CONSTELLATIONS
from tests.support.symbols import noisy

TIME = np.arange(4096)


def features(name, frame, **options):
    frames = unit_power(np.atleast_2d(frame).astype(np.complex64))
    return extractor({"name": name, **options})(frames)[0]


def tone(frequency):
    return np.exp(2j * np.pi * frequency * TIME)


def keyed(levels, period=16):
    return np.repeat(np.resize(levels, len(TIME) // period), period)


# The usual table of theoretical values, for upright constellations of unit power.
@pytest.mark.parametrize(
    ("name", "c20", "c40", "c41", "c42", "c63", "c80", "c84"),
    [
        ("BPSK", 1, -2, -2, -2, 16, -272, -272),
        ("QPSK", 0, -1, 0, -1, 4, -34, -34),
        ("8PSK", 0, 0, 0, -1, 4, 1, -33),
        ("4PAM", 1, -1.36, -1.36, -1.36, 8.32, -111.8464, -111.8464),
        ("16QAM", 0, -0.68, 0, -0.68, 2.08, -13.9808, -13.9808),
        ("64QAM", 0, -0.619, 0, -0.619, 1.797, -11.502, -11.502),
    ],
)
def test_cumulants_have_their_textbook_values(name, c20, c40, c41, c42, c63, c80, c84):
    table = cumulants(moments(CONSTELLATIONS[name][None], 8))
    keys = [(2, 0), (4, 0), (4, 1), (4, 2), (6, 3), (8, 0), (8, 4)]
    expected = [c20, c40, c41, c42, c63, c80, c84]
    assert [table[key][0] for key in keys] == pytest.approx(expected, abs=1e-3)


def test_cumulants_with_a_mean_are_those_of_the_poisson_distribution():
    counts = np.repeat(
        np.arange(12), np.rint(stats.poisson.pmf(np.arange(12), 0.3) * 3e5).astype(int)
    )
    table = cumulants(moments(counts[None].astype(complex), 4))
    assert [value[0] for value in table.values()] == pytest.approx([0.3] * 14, abs=4e-3)


def test_the_feature_reviews_c42_is_c41():
    x = noisy("8QAM", 10, phase=0.4).astype(complex)
    x -= x.mean()
    m20, m21, m41, m42 = (
        np.mean(x ** (p - q) * x.conj() ** q) for p, q in [(2, 0), (2, 1), (4, 1), (4, 2)]
    )
    table = cumulants(moments(x, 4))
    assert table[4, 1][0] == pytest.approx(m41 - 3 * m20 * m21)
    assert table[4, 2][0] == pytest.approx(m42 - abs(m20) ** 2 - 2 * m21**2)


def test_moments_come_in_their_documented_order_whatever_the_phase():
    points = CONSTELLATIONS["16QAM"]
    assert features("moments", points * np.exp(0.3j), order=4) == pytest.approx(
        [0, 0, 0.68, 0, 1.32], abs=1e-5
    )
    assert features("moments", points, order=4, phase="known")[2] == pytest.approx(-0.68)


def test_differential_cumulants_tell_quarter_pi_dqpsk_from_8psk():
    steps = np.random.default_rng(0).choice([1, 3, 5, 7], len(TIME))
    x = np.exp(1j * np.pi / 4 * steps.cumsum())
    c40 = features("cumulants", x, order=4, differential=True, phase="known")[2]
    assert c40 == pytest.approx(-1, abs=0.01)


def test_instantaneous_features_of_am_psk_and_fsk():
    depth = 0.5
    am = features("instantaneous", 1 + depth * tone(1 / 64).real, threshold=0)
    rectified = depth * np.sqrt(1 / 2 - 4 / np.pi**2)
    expected = [len(TIME) * depth**2 / 4, 0, 0, rectified, depth / 2**0.5, 0, 1.5]
    assert am[:7] == pytest.approx(expected, abs=1e-3, rel=1e-4)
    bpsk = features("instantaneous", keyed([1, -1]) * np.exp(2j))
    assert bpsk[:5] == pytest.approx([0, 0, np.pi / 2, 0, 0], abs=1e-3)
    qpsk = features("instantaneous", keyed([1, 1j, 1, -1j, -1, 1j, -1, -1j, 1]) * np.exp(1j))
    assert qpsk[2] == pytest.approx(np.pi / 2 * 1.25**0.5, rel=0.05)
    fsk = features("instantaneous", np.exp(2j * np.pi * keyed([-3, -1, 1, 3]).cumsum() / 100))
    assert fsk[[5, 7]] == pytest.approx([0.01, 41 / 25], rel=0.01)


def test_zero_crossings_give_a_tones_frequency_and_rices_rate():
    found = features("zero-crossings", tone(0.01), carrier=0.1)
    assert found[[0, 4]] == pytest.approx([0.1 / 0.11, 0.02], rel=0.01) and found[1] < 0.01
    assert found[5:].argmax() == int((0.1 / 0.11 - 0.5) * 16)
    noise = signal.lfilter([1], [1, -0.8], noisy("QPSK", -80, length=1 << 16))
    assert features("zero-crossings", noise)[4] == pytest.approx(np.arccos(0.8) / np.pi, rel=0.02)


def test_the_cepstrum_of_an_echo_is_the_series_of_its_logarithm():
    x = signal.lfilter([1, 0.5], [1], noisy("QPSK", -80, length=1 << 17))
    found = features("cepstrum", x, scale="linear", filters=32, coefficients=4)
    # log |1 + a exp(-jw)|^2 = 2 sum (-1)^(n + 1) a^n cos(n w) / n, and the DCT is orthonormal.
    series = [2 * (-1) ** (n + 1) * 0.5**n / n for n in (1, 2, 3)]
    assert found[1:4] / np.sqrt(32 / 2) == pytest.approx(series, abs=0.02)


def test_mel_filters_are_even_in_mels():
    bank = extractor({"name": "cepstrum", "segment": 4096}).bank[:2049]
    mels = 2595 * np.log10(1 + bank.argmax(axis=0) / 4096 * 16_000 / 700)
    assert np.diff(mels) == pytest.approx(2840 / 20, rel=0.04)


def test_fft_peaks_find_tones_and_the_power_that_unmasks_psk():
    found = features("fft-peaks", 2 * tone(1 / 8) + tone(-1 / 16), order=1, peaks=2)
    assert found == pytest.approx([np.log(0.8), np.log(0.2), 3 / 16, 2], abs=1e-3)
    shares = np.exp(features("fft-peaks", noisy("QPSK", 60), peaks=1)[::2])
    assert shares == pytest.approx([0, 0, 1, 1], abs=0.01)


def test_cyclic_autocorrelation_of_square_pulses_is_a_dirichlet_kernel():
    x, period = np.repeat(noisy("BPSK", 80, length=1 << 14), 8, axis=1), 8
    for lag in (1, 4):
        line = cyclic_autocorrelation(x, lag)[0, x.shape[1] // period]
        kept = period - lag
        assert abs(line) == pytest.approx(special.diric(2 * np.pi / 8, kept) * kept / 8, abs=0.01)
    found = features("cyclic", x[0, :4096] * tone(1 / 64), lags=4).tolist()
    lag_0, lag_4 = found[:6], found[18:24]
    assert lag_0[3] == pytest.approx(0, abs=1e-3)  # BPSK's square is one pure line.
    assert lag_4[:3] == pytest.approx([0.5, np.log(0.3266), 1 / period], abs=0.07)


@pytest.mark.parametrize(
    ("rule", "method"), [("bayes", "BayesShrink"), ("universal", "VisuShrink")]
)
def test_denoising_equals_scikit_image(rule, method):
    x = np.sin(TIME / 9) + np.random.default_rng(0).normal(scale=0.3, size=(2, len(TIME)))
    ours = pywt.waverec(shrunk(pywt.wavedec(x, "db4", level=4), rule, len(TIME)), "db4")
    theirs = [denoise_wavelet(row, wavelet="db4", wavelet_levels=4, method=method) for row in x]
    assert ours == pytest.approx(np.array(theirs), abs=1e-6)


def test_the_haar_transform_equals_pywavelets_and_has_a_tones_level():
    x = noisy("QPSK", 5, length=64).astype(complex)
    assert haar_transform(x, 8)[0, ::8] == pytest.approx(pywt.wavedec(x[0], "haar", level=3)[1])
    w = 2 * np.pi * 0.05
    level = 2 * np.sin(w * 2 / 4) ** 2 / np.sin(w / 2) / 2**0.5
    found = features("wavelets", tone(0.05), denoise="none", scales=1, levels=1)
    assert found[5:7] == pytest.approx([np.log(level), 0], abs=2e-3)


def test_the_equaliser_undoes_an_echo():
    echoed = unit_power(signal.lfilter([1, 0.4j, -0.15], [1], noisy("QPSK", 40)))
    assert abs(echoed).std() > 0.25 and abs(equalised(echoed, 11, 12)).std() < 0.03


def test_amplitude_histograms_follow_rice_and_numpy():
    x = noisy("QPSK", 10, length=1 << 16)
    deviation = (1 / 22) ** 0.5
    rice = stats.rice.cdf(np.arange(1, 33) / 16, (10 / 11) ** 0.5 / deviation, scale=deviation)
    found = features("amplitude-histogram", x, taps=1, cumulative=True)
    assert found == pytest.approx(rice, abs=0.01)
    counted = np.histogram(abs(x), 16)[0] / x.size
    assert features("index-histogram", x) == pytest.approx(counted, abs=1e-4)


@pytest.mark.parametrize("order", [2, 4, 8, 16])
def test_ppm_fills_one_slot_in_its_order(order):
    slots = np.eye(order)[np.random.default_rng(0).integers(order, size=960 // order)].ravel()
    expected = [np.log(1 / order), 0, order**-0.5]
    assert features("ppm-integrals", slots) == pytest.approx(expected, abs=1e-4)
    assert features("ppm-integrals", slots - slots.mean())[0] == pytest.approx(expected[0])


def test_gaussian_clusters_recover_the_noise_and_its_likelihood():
    x, noise = noisy("16QAM", 25, length=1 << 15), 1 / (1 + 10**2.5)
    variance, peak, unevenness, likelihood = features("gaussian-clusters", x, templates=["QAM16"])
    assert variance == pytest.approx(np.log(noise), abs=0.05)
    assert peak == pytest.approx(-np.log(16 * np.pi * noise), abs=0.06)
    assert likelihood == pytest.approx(-np.log(16 * np.pi * np.e * noise), abs=0.05)
    assert unevenness < 1e-3 < 0.05 < features("gaussian-clusters", x, templates=["64QAM"])[2]


def test_rounds_of_k_means_reach_scikit_learns_inertia():
    x = noisy("16QAM", 22)[0]
    x = unit_power((x / (1 + 0.1 * abs(x) ** 2))[None])[0]
    pairs = [np.column_stack([z.real, z.imag]) for z in (x, CONSTELLATIONS["16QAM"])]
    inertia = KMeans(16, init=pairs[1]).fit(pairs[0]).inertia_ / len(x)
    found = features("gaussian-clusters", x, templates=["16QAM"], rounds=5)[0]
    assert np.exp(found) == pytest.approx(inertia, rel=0.03)


@pytest.mark.parametrize("order", [4, 16, 32, 64])
def test_subtractive_clustering_counts_the_points(order):
    counts = 2 ** features("subtractive-clusters", noisy(f"{order}QAM", 30))[::3]
    assert counts[3] == pytest.approx(order)


def test_the_baker_map_equals_the_reviews_loops():
    key, size = (2, 4, 2), 8
    image, shuffled, start = np.arange(64).reshape(8, 8), np.zeros((8, 8), int), 0
    for width in key:
        for r in range(start, start + width):
            for s in range(size):
                q = size // width
                shuffled[q * (r - start) + s % q, (s - s % q) // q + start] = image[r, s]
        start += width
    assert baker_sources(key).tolist() == shuffled.ravel().tolist()
