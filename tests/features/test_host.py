"""The blind receiver, and the whole host front end."""

import json

import numpy as np
import pytest

from modrec.errors import InputError
from modrec.features.host import HostFrontEnd, levelled
from modrec.features.ofdm import Ofdm
from modrec.features.receiver import Receiver, symbol_period
from modrec.signals import preset, synthesise
from modrec.signals.constellations import CONSTELLATIONS
from tests.support.symbols import noisy

VECTORS = [
    *("cumulants", "moments", "instantaneous", "zero-crossings", "cepstrum", "fft-peaks"),
    *("cyclic", "wavelets", "amplitude-histogram", "index-histogram", "ppm-integrals"),
    *("gaussian-clusters", "subtractive-clusters"),
]


def error_power(symbols, name):
    return np.square(abs(symbols[..., None] - CONSTELLATIONS[name]).min(axis=-1)).mean()


@pytest.mark.parametrize(
    ("period", "pulse", "offset"),
    [(8, "rrc", 0), (5.3, "rrc", 1e-3), (2, "rrc", 0), (4, "rc", 0), (8, "rrc", 0.03)],
)
def test_the_receiver_comes_near_the_matched_filters_snr(period, pulse, offset):
    turning = {"effect": "carrier_offset", "cycles_per_sample": [-offset, offset]}
    signals = preset("quickstart").changed(
        classes=["QPSK"],
        snrs=[10],
        length=2048,
        channel=[{"effect": "phase_offset"}, turning],
        waveform={"samples_per_symbol": period, "pulse": pulse, "rolloff": 0.35},
    )
    frames = levelled(synthesise(signals, 0, 0, 200).x)
    receiver = Receiver().fitted(frames)
    assert receiver.samples_per_symbol == pytest.approx(period, rel=2e-4)
    assert receiver.pulse == pulse and (receiver.most_offset > 0) == (offset > 0)
    loss_db = 10 * np.log10(error_power(receiver(frames), "QPSK") * 10 * period)
    assert -0.3 < loss_db < (1.7 if pulse == "rc" else 1)


def test_upright_symbols_pass_through_the_receiver_untouched():
    frames = noisy("16QAM", 15, 100, 512)
    assert Receiver().fitted(frames)(frames) is frames


@pytest.mark.parametrize("echo", [0, 0.5])
def test_a_mix_of_steady_and_varying_envelopes_is_not_taken_for_a_symbol_rate(echo):
    for seed in range(3):
        frames = np.vstack([noisy(name, 30, 90, 4000, seed=seed) for name in ("8PSK", "16QAM")])
        frames[90:, 1:] += echo * frames[90:, :-1]
        assert symbol_period(frames) == 1


def test_ofdm_is_demodulated_from_any_sample():
    cells = noisy("QPSK", 60, 12, 24)
    blocks = np.fft.irfft(np.pad(cells, ((0, 0), (1, 8))))
    stream = np.hstack([blocks[:, -16:], blocks]).ravel()
    frames = np.array([stream[start : start + 800] for start in (0, 7, 16, 50, 79)], np.complex64)
    assert error_power(Ofdm()(frames), "QPSK") < 1e-4


@pytest.fixture(scope="module")
def frames():
    return synthesise(preset("quickstart").changed(snrs=[20]), 0, 0, 60).x


@pytest.fixture(scope="module")
def everything(frames):
    return HostFrontEnd.from_dict({"host": VECTORS, "receiver": {"samples_per_symbol": 8}}).fitted(
        frames
    )


def test_features_depend_on_neither_gain_nor_batch_nor_saving(frames, everything):
    together = everything(frames)
    reopened = HostFrontEnd.from_dict(json.loads(json.dumps(everything.to_dict())))
    alone = reopened((frames[3:4, 0] + 1j * frames[3:4, 1]) * 2.0**-90)
    assert alone[0] == pytest.approx(together[3], abs=1e-2)
    assert np.median(together, axis=0) == pytest.approx(0, abs=0.05)


def test_silent_steady_and_lone_samples_give_finite_features(everything):
    odd = np.zeros((4, 1024), np.complex64)
    odd[1], odd[2, 500], odd[3, ::2] = 1, 1e30, 1j
    assert np.isfinite(everything(odd)).all()
    assert everything(odd[:0]).shape == (0, *everything.shape(1024))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"host": ["cumulant"]}, "did you mean cumulants"),
        ({"host": []}, "host must list 1 to 32"),
        ({"host": [{"name": "cumulants", "order": 9}]}, "order must be a whole number from 2 to 8"),
        ({"host": [{"name": "cumulants", "ordre": 4}]}, "did you mean order"),
        ({"host": [{"name": "wavelets", "wavelet": "morl"}]}, "no discrete wavelet 'morl'"),
        ({"host": [{"name": "baker", "key": [3, 29]}]}, "each divide the size"),
        ({"host": ["cumulants", "baker"]}, "cannot be joined"),
        ({"host": [{"name": "cepstrum", "segment": 512}]}, "cepstrum: it needs 512 samples"),
        ({"host": ["symbols"], "receiver": {"samples_per_symbol": 100}}, "under 6 symbols"),
        ({"host": ["symbols"], "receiver": {"ofdm": {"last": 40}}}, "not in an FFT of 64"),
    ],
)
def test_bad_options_name_their_cause(table, message):
    with pytest.raises(InputError, match=message):
        HostFrontEnd.from_dict(table).shape(256)
