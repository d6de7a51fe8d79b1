import io
import zipfile

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

from modrec.errors import InputError
from modrec.fewshot.archive import DAMAGE, read_archive, write_archive
from modrec.fewshot.moments import Moments, from_arrays, to_arrays
from modrec.fewshot.refit import Readout, _logistic_fit

CENTRES = dict(zip(("QPSK", "16QAM", "FM", "new", "newer"), 8 * np.eye(5, 6) + 10, strict=True))


def cloud(centre, count, seed=0):
    return np.random.default_rng(seed).normal(centre, 1, (count, 6))


@pytest.fixture
def readout():
    """The ideal last layer for three round Gaussians."""
    names = tuple(CENTRES)[:3]
    means = np.array([CENTRES[name] for name in names])
    trained = {name: Moments.of(cloud(CENTRES[name], 500)) for name in names}
    return Readout(classes=names, weights=means, bias=-(means**2).sum(1) / 2, trained=trained)


def share(readout, centre, name):
    winners = (cloud(centre, 2000, seed=9) @ readout.weights.T + readout.bias).argmax(1)
    return np.mean(winners == readout.classes.index(name))


def test_moments_add_up_to_those_of_all_the_frames():
    x = cloud(1e4, 50) * np.arange(6)
    total = Moments.of(x[:1]) + Moments.of(x[1:20]) + Moments.of(x[20:])
    assert total.count == 50
    assert np.allclose(total.mean, x.mean(0))
    assert np.allclose(total.covariance, np.cov(x.T, bias=True))


def test_stored_moments_keep_a_dead_value_and_one_beyond_half_precision():
    moments, stream = Moments.of(cloud(0, 50) * [0, 1, 1, 1, 1, 1e5]), io.BytesIO()
    write_archive(stream, to_arrays({"π/4": moments}))
    back = from_arrays(read_archive(stream), 6)["π/4"]
    assert (back.count, back.mean.tolist()) == (50, moments.mean.tolist())
    assert np.allclose(back.covariance, moments.covariance, rtol=1e-3, atol=0)


def test_the_fit_is_the_minimum_that_scipy_finds():
    rng = np.random.default_rng(0)
    x, rivals = np.c_[rng.normal(size=(300, 4)), np.ones(300)], rng.normal(20, 5, 300)
    own, weights = x[:, 0] + rng.normal(size=300) > 0, rng.random(300) / 100

    def loss(row):
        both = np.logaddexp(x @ row, rivals)
        return weights @ (both - np.where(own, x @ row, rivals)) + 0.05 * row[:4] @ row[:4]

    row = _logistic_fit(x, rivals=rivals, own=own, weights=weights, ridge=0.1)
    assert np.allclose(row, minimize(loss, np.zeros(5)).x, atol=0.02)


@pytest.mark.parametrize("shots", [1, 20])
def test_classes_are_added_one_after_another_and_no_other_row_moves(readout, shots):
    taught = readout
    for name in ("new", "newer"):
        taught = taught.teach(name, Moments.of(cloud(CENTRES[name], shots)))
    assert taught.classes == tuple(CENTRES)
    assert np.array_equal(taught.weights[:3], readout.weights)
    assert np.array_equal(taught.bias[:3], readout.bias)
    assert min(share(taught, centre, name) for name, centre in CENTRES.items()) > 0.99
    assert taught.takes_from("new") == {}


def test_a_class_near_an_old_one_is_near_the_ideal_and_says_what_it_costs(readout):
    near = CENTRES["FM"] + 2 * np.eye(6)[5]
    taught = readout.teach("near", Moments.of(cloud(near, 400, seed=1)), max_loss=1)
    kept = share(taught, CENTRES["FM"], "FM")
    assert (kept + share(taught, near, "near")) / 2 > norm.cdf(1) - 0.03
    assert taught.takes_from("near") == {"FM": pytest.approx(1 - kept, abs=0.08)}

    careful = readout.teach("near", Moments.of(cloud(near, 400, seed=1)))
    assert (1 - share(careful, CENTRES["FM"], "FM")) / 3 == pytest.approx(0.01, abs=0.006)
    assert (1 - kept) / 3 > 0.04
    with pytest.raises(InputError, match="max_loss is a share"):
        readout.teach("near", Moments.of([near]), max_loss=2)


def test_a_known_class_in_any_spelling_learns_its_new_place_and_keeps_its_old(readout):
    moved = (CENTRES["QPSK"] + CENTRES["FM"]) / 2 + [-1, 0, 1, 0, 0, 6]
    taught = readout.teach("qam-4", Moments.of(cloud(moved, 20)))
    assert taught.classes == readout.classes
    assert share(readout, moved, "QPSK") < 0.2
    assert min(share(taught, centre, "QPSK") for centre in (moved, CENTRES["QPSK"])) > 0.97
    assert share(taught, CENTRES["FM"], "FM") > 0.97
    undone = taught.without("QPSK", readout)
    assert (undone.weights.tolist(), undone.taught) == (readout.weights.tolist(), {})


@pytest.mark.parametrize("label", [3, "", " ", "a\nb", ["a"], None])
def test_a_label_is_one_name(readout, label):
    with pytest.raises(InputError, match="a label is one class's name"):
        readout.name_for(label)


@pytest.mark.parametrize(("descr", "shape"), [("<f8", (1 << 40,)), ("|O", (1,))])
def test_an_archive_gets_neither_the_memory_that_it_claims_nor_unpickled(descr, shape):
    member, stream = io.BytesIO(), io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(member, header)
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a.npy", member.getvalue() + bytes(8))
    with pytest.raises(DAMAGE, match=r"smaller than requested|OBJECT"):
        read_archive(stream)
