"""The likelihood and distribution tests, against direct sums and SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from modrec.classical.densities import log_density
from modrec.classical.distribution import KolmogorovSmirnov, axis_cdfs, distances, magnitude_cdfs
from modrec.classical.hypotheses import NOISE_POWERS, moment_noise, moment_phase
from modrec.classical.likelihood import PHASES, Grid, Likelihood, hermite_means, polar_harmonics
from modrec.signals.constellations import CONSTELLATIONS
from tests.support.symbols import noisy

TEN_DB = 16  # Its place in NOISE_POWERS.


def direct(symbols, points, noise):
    each = [
        stats.multivariate_normal([p.real, p.imag], noise / 2).logpdf(
            np.column_stack([symbols.real, symbols.imag])
        )
        for p in points
    ]
    return special.logsumexp(each, axis=0) - np.log(len(points))


def test_the_density_equals_scipys_mixture():
    x, points = noisy("16QAM", 10, length=200)[0], CONSTELLATIONS["16QAM"]
    assert log_density(x, points, 0.1) == pytest.approx(direct(x, points, 0.1), abs=1e-4)


@pytest.mark.parametrize("name", ["OOK", "8PSK", "16QAM"])
def test_the_polar_grid_gives_the_direct_likelihood_at_each_phase(name):
    step, noise = 9, NOISE_POWERS[TEN_DB]
    x = noisy(name, 10, length=200, phase=2 * np.pi * step / PHASES)
    table = Grid(CONSTELLATIONS[name]).likelihoods(polar_harmonics(x))[0]
    for place in (0, step, step + 3):
        turned = CONSTELLATIONS[name] * np.sqrt(1 - noise) * np.exp(2j * np.pi * place / PHASES)
        assert table[place, TEN_DB] == pytest.approx(direct(x[0], turned, noise).sum(), abs=1.5)
    assert np.unravel_index(table.argmax(), table.shape) == pytest.approx((step, TEN_DB), abs=1)


def confusion(test, names, snr):
    scores = test.test([CONSTELLATIONS[name] for name in names])
    frames = [noisy(name, snr, 20, 1024, phase=0.7) for name in names]
    return np.array([np.bincount(scores(x).argmax(axis=1), minlength=len(names)) for x in frames])


@pytest.mark.parametrize("kind", ["alrt", "hlrt", "quasi-alrt", "quasi-hlrt", "kolmogorov-smirnov"])
def test_each_test_tells_psk_orders_apart_at_an_unknown_phase(kind):
    test = (KolmogorovSmirnov if kind.startswith("kol") else Likelihood)(kind=kind)
    assert np.trace(confusion(test, ["BPSK", "QPSK", "8PSK", "16QAM"], 12)) >= 78


def test_the_glrt_takes_the_denser_of_nested_constellations():
    assert confusion(Likelihood(kind="glrt"), ["BPSK", "8PSK"], 5)[:, 1].tolist() == [20, 20]


def test_moments_estimate_the_phase_and_the_noise():
    for name in ("OOK", "QPSK", "16QAM"):
        x, points = noisy(name, 8, length=1 << 15, phase=0.3), CONSTELLATIONS[name]
        assert moment_phase(x, points)[0] == pytest.approx(0.3, abs=0.02)
        assert moment_noise(x, points)[0] == pytest.approx(1 / (1 + 10**0.8), abs=0.015)


def test_hermite_means_shrink_in_noise_by_mehlers_rule():
    terms = [(1, 0), (2, 1), (4, 0), (4, 2), (6, 3)]
    clean = hermite_means(CONSTELLATIONS["QPSK"][None], terms)[0]
    assert clean == pytest.approx([0, 0, -1, -1, 4])
    seen = hermite_means(noisy("QPSK", 6, length=1 << 18), terms)[0]
    assert seen == pytest.approx(clean * 0.7992 ** (np.array(terms)[:, 0] / 2), abs=0.03)


def test_distances_equal_scipys_kolmogorov_smirnov_statistic():
    x, noise = noisy("QPSK", 7, length=2000), NOISE_POWERS[TEN_DB]
    size, deviation = np.sqrt(1 - noise), np.sqrt(noise / 2)
    rice = stats.kstest(abs(x[0]), stats.rice(size / deviation, scale=deviation).cdf).statistic
    found = distances(abs(x), magnitude_cdfs(CONSTELLATIONS["QPSK"]))[0, TEN_DB]
    assert found == pytest.approx(rice, abs=0.004)

    def mixture(values):
        return sum(stats.norm.cdf(values, s * size / 2**0.5, deviation) for s in (-1, 1)) / 2

    found = distances(x.real, axis_cdfs(CONSTELLATIONS["QPSK"].real))[0, TEN_DB]
    assert found == pytest.approx(stats.kstest(x[0].real, mixture).statistic, abs=0.004)
