"""The shipped `general` model behind the front end, on signals that its own code did not make."""

import json
import subprocess

import numpy as np
import pytest
from scipy import signal

import modrec
from modrec.flow.calibration import observe
from modrec.frontend.bursts.burst import overall_label
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.bursts.recogniser import Recogniser
from modrec.pynq_runtime import Classifier
from modrec.signals import preset
from tests.support.board_python import board_python
from tests.support.bundles import make_bundle
from tests.support.sensors import CODES, fsk, noise, on_off, sensor_capture, shaped, shifted


def grid(side):
    levels = np.arange(1 - side, side, 2)
    return (levels[:, None] + 1j * levels).ravel()


def ring(count):
    return np.exp(2j * np.pi * np.arange(count) / count)


POINTS = {
    "BPSK": ring(2),
    "QPSK": ring(4),
    "8PSK": ring(8),
    "4PAM": [-3, -1, 1, 3],
    "16QAM": grid(4),
    "64QAM": grid(8),
}


@pytest.fixture(scope="module")
def general():
    return modrec.load("general", threads=1)


def heard(model, samples, **options):
    recogniser = model.recogniser(**options)
    return recogniser.feed(samples) + recogniser.finish()


def on_air(rng, sent, frequency=0.1, level=20):
    samples = np.pad(shifted(sent, frequency), 9000) * 10 ** (level / 20)
    return samples + noise(rng, len(samples))


@pytest.mark.parametrize("name", POINTS)
@pytest.mark.parametrize("period", [1, 2.5, 37])
def test_constellations_at_any_rate(general, name, period):
    rng = np.random.default_rng(0)
    if period == 1:
        symbols = rng.choice(POINTS[name], 4000)
        samples = symbols / symbols.std() + noise(rng, 4000, 0.05)
    else:
        samples = on_air(rng, shaped(rng, POINTS[name], 3000, period))
    assert [burst.label for burst in heard(general, samples)] == [name]


def test_a_signal_that_nearly_fills_its_capture_is_never_taken_for_the_passband(general):
    rng = np.random.default_rng(6)
    for _ in range(60):
        period = rng.uniform(2, 20)
        sent = shifted(shaped(rng, POINTS["16QAM"], 6000, period), rng.uniform(-0.6, 0.6) / period)
        sent = np.pad(sent, rng.choice([0, len(sent) // 20]))
        assert overall_label(heard(general, sent + noise(rng, len(sent), 0.2))) == "16QAM"


def test_other_kinds(general):
    rng = np.random.default_rng(1)
    message = signal.lfilter(signal.firwin(201, 0.02), 1, rng.normal(size=60_000))
    message /= message.std()
    cells = np.pad(rng.choice(ring(4), (200, 96)), ((0, 0), (0, 416)))
    blocks = np.fft.ifft(cells) * 512 / 96**0.5
    sweep = np.exp(1j * np.pi * 0.2 / 2000 * np.arange(-1000, 1000) ** 2)
    for name, sent in {
        "OOK": on_off(rng, 600, 70),
        "2FSK": fsk(rng, 1000, 40, 3),
        "4FSK": fsk(rng, 1500, 30, 1, order=4),
        "MSK": fsk(rng, 3000, 12, 0.5),
        "AM-DSB": 1 + 0.3 * message,
        "FM": np.exp(2j * np.pi * 0.02 * np.cumsum(message)),
        "OFDM": np.hstack([blocks[:, -64:], blocks]).ravel(),
        "LFM": np.tile(sweep, 20),
        "Carrier": np.ones(30_000),
    }.items():
        assert [burst.label for burst in heard(general, on_air(rng, sent))] == [name]


def test_sensors_through_a_receiver_that_clips(general):
    wanted = [*(["OOK"] * 3), "2FSK"] * 6
    captures = (sensor_capture(np.random.default_rng(200 + i), CODES[i % 4])[0] for i in range(24))
    labels = [overall_label(heard(general, samples)) for samples in captures]
    assert sum(map(str.__eq__, labels, wanted)) >= 23


@pytest.mark.parametrize("name", ["OOK", "4PAM", "4PPM"])
def test_light_with_or_without_its_bias(general, name):
    rng = np.random.default_rng(2)
    slots = {
        "OOK": rng.integers(0, 2, 3000),
        "4PAM": rng.integers(0, 4, 3000) / 3,
        "4PPM": np.eye(4)[rng.integers(0, 4, 750)].ravel(),
    }[name]
    light = signal.lfilter([0.4], [1, -0.6], np.repeat(slots, 11)) + rng.normal(0, 0.03, 33_000)
    for bias in (7, -light.mean()):
        assert [burst.label for burst in heard(general, light + bias, real=True)] == [name]


def test_constellations_it_never_saw_are_unknown_unless_it_must_choose(general):
    rng = np.random.default_rng(3)
    strange = ring(3), ring(5), grid(3), [0, *ring(6)], [-1, 0, 1], [*ring(4), *(3 * ring(4))]
    captures = [on_air(rng, shaped(rng, points, 3000, 9)) for points in strange]
    assert sum(overall_label(heard(general, one)) == "unknown" for one in captures) >= 4
    for samples in captures:
        assert overall_label(heard(general, samples, only=["bpsk", "QAM16"])) in ("BPSK", "16QAM")


def test_swells_in_the_noise_are_no_bursts(general):
    rng = np.random.default_rng(4)
    white = noise(rng, 200_000)
    for samples in (
        *(signal.lfilter(signal.firwin(101, width), 1, white) for width in (0.02, 0.1, 0.5)),
        signal.lfilter([1], [1, -0.95], white) + noise(rng, 200_000),
        white * np.repeat([1, 4], 100_000),
        white + 60 * (rng.random(200_000) < 2e-4),
    ):
        assert not heard(general, samples)


def test_confidence_is_the_chance_of_being_right(general):
    seen = observe(general, preset("general"), 330, seed=77)
    named = [(b.confidence, b.label == truth) for truth, b in seen if b.label != "unknown"]
    confidence, right = np.array(named).T
    for part in (confidence < 0.9, confidence >= 0.9):
        assert confidence[part].mean() == pytest.approx(right[part].mean(), abs=0.1)


ON_THE_BOARD = """
import json, sys, numpy as np
from modrec.frontend.bursts.recogniser import Recogniser
from modrec.pynq_runtime.bundle import read_bundle
bundle, frames = read_bundle("."), []
logits = lambda some: frames.append(some) or np.eye(len(bundle.classes))[[0] * len(some)] * 30
finder = Recogniser(logits, bundle.classes, 1024, bundle.bursts)
bursts = finder.feed(np.load(sys.argv[1])) + finder.finish()
np.save(sys.argv[2], frames[-1])
print(json.dumps([[burst.start, burst.length] for burst in bursts]))
"""


def test_a_bundle_gives_the_same_bursts_and_finds_them_with_the_boards_python(general, tmp_path):
    samples, _, _ = sensor_capture(np.random.default_rng(5), "pulse-width")
    folder, bursts = make_bundle(general.file, tmp_path / "bundle"), heard(general, samples)
    with Classifier(folder, "emulator") as classifier:
        assert heard(classifier, samples) == bursts
    np.save(tmp_path / "x.npy", samples)
    command = [board_python(), "-c", ON_THE_BOARD, tmp_path / "x.npy", tmp_path / "frames.npy"]
    found = json.loads(subprocess.run(command, cwd=folder, check=True, stdout=-1).stdout)
    assert found == [[burst.start, burst.length] for burst in bursts]
    tuned_there, here = np.load(tmp_path / "frames.npy"), []
    finder = Recogniser(
        lambda some: here.append(some) or np.zeros((len(some), 1)), ["OOK"], 1024, Profile()
    )
    assert finder.feed(samples) + finder.finish()
    assert np.allclose(tuned_there, here[0], atol=1e-3 * np.abs(here[0]).max())
