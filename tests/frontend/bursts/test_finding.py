"""Where the bursts are and what they measure, on signals made here, with no model's help."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from modrec.errors import InputError
from modrec.frontend.bursts.cutting import frames_of
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.bursts.pulses import ruled_out
from modrec.frontend.bursts.recogniser import Recogniser
from modrec.frontend.bursts.tracking import BLOCK, LONGEST_BURST
from tests.support.sensors import CODES, fsk, noise, on_off, sensor_capture, shaped, shifted

QPSK = [1, 1j, -1, -1j]
LENGTH = 200_000


def recogniser(period=8, seen=None, **options):
    def logits(frames):
        (seen if seen is not None else []).append(frames)
        return np.tile([5.0, 0.0], (len(frames), 1))

    return Recogniser(logits, ("QPSK", "FM"), 1024, Profile(period=period), **options)


def bursts_in(samples, **options):
    finder = recogniser(**options)
    return sorted(
        finder.feed(samples) + finder.finish(), key=lambda b: (round(b.centre, 1), b.start)
    )


def scene(rng, *signals, length=LENGTH):
    """Each signal is (samples, start, frequency, dB over the noise of the whole band)."""
    samples = noise(rng, length)
    for sent, start, frequency, level in signals:
        samples[start : start + len(sent)] += shifted(sent, frequency) * 10 ** (level / 20)
    return samples


@settings(max_examples=60)
@given(st.integers(0, 999), st.floats(2, 60), st.floats(-1, 1), st.floats(10, 25), st.booleans())
def test_a_bursts_measures_are_those_it_was_made_with(seed, period, side, level, fills):
    rng = np.random.default_rng(seed)
    sent, centre = shaped(rng, QPSK, 3000, period), side * (0.5 - 0.7 / period)
    start, length = (0, len(sent)) if fills else (BLOCK - 5000, BLOCK + len(sent) + 9000)
    (burst,) = bursts_in(scene(rng, (sent, start, centre, level), length=length))
    assert abs(burst.start - start) < 400 and abs(burst.length - len(sent)) < 800
    assert burst.centre == pytest.approx(centre, abs=0.03 / period)
    assert burst.symbol_rate == pytest.approx(len(sent) ** -1 * 3000, rel=1e-3)
    assert burst.bandwidth * period == pytest.approx(1.17, abs=0.1)  # 99% at a roll-off of 0.35.
    assert burst.snr_db == pytest.approx(level - 10 * np.log10(burst.bandwidth), abs=2)


@pytest.mark.parametrize("period", [1, 2, 3.3, 8, 31.7])
def test_frames_have_the_period_that_the_model_expects(period):
    rng = np.random.default_rng(1)
    sent = rng.choice(QPSK, 2000) if period == 1 else shaped(rng, QPSK, 2000, period)
    frames = frames_of(scene(rng, (sent, 0, 0.1 * (period > 1), 25), length=len(sent)))
    line = np.mean(np.abs(np.fft.rfft(np.abs(frames) ** 2)) ** 2, axis=0)
    assert 100 + line[100:].argmax() == 1024 // 8


def test_a_model_of_untouched_samples_gets_them():
    rng, seen = np.random.default_rng(2), []
    samples = scene(rng, (shaped(rng, QPSK, 500, 13), 9000, 0.2, 20)).astype(np.complex64)
    bursts_in(samples, period=None, seen=seen)
    start = int(np.flatnonzero(samples == seen[0][0, 0])[0])
    assert abs(start - 9000) < 50 and np.array_equal(seen[0][0], samples[start : start + 1024])


@pytest.mark.parametrize("starts", [(20_000, 20_000, 20_000), (0, 50_000, 99_000)])
def test_signals_at_one_time_stay_apart_and_fsks_tones_stay_together(starts):
    rng = np.random.default_rng(3)
    sent = shaped(rng, QPSK, 10_000, 10), fsk(rng, 1000, 100, 8), on_off(rng, 2000, 50)
    centres, levels = (-0.3, 0, 0.3), (25, 12, 15)
    found = bursts_in(scene(rng, *zip(sent, starts, centres, levels, strict=True)))
    assert [burst.centre for burst in found] == pytest.approx(centres, abs=0.005)
    assert [burst.start for burst in found] == pytest.approx(starts, abs=400)


def test_packets_on_one_frequency_stay_apart_wherever_blocks_end():
    rng, starts = np.random.default_rng(4), range(5000, 190_000, 9000)
    found = bursts_in(scene(rng, *((shaped(rng, QPSK, 500, 8), at, 0.1, 12) for at in starts)))
    assert [burst.start for burst in found] == pytest.approx(starts, abs=30)


def test_a_signal_across_the_bands_edge_is_one():
    rng = np.random.default_rng(5)
    (burst,) = bursts_in(scene(rng, (shaped(rng, QPSK, 3000, 10), 9000, 0.49, 15)))
    assert burst.centre == pytest.approx(0.49, abs=0.003)


@pytest.mark.parametrize("code", CODES)
def test_a_clipped_sensor_is_one_burst_with_its_gaps_and_without_its_harmonics(code):
    for seed in range(100, 105):
        samples, start, stop = sensor_capture(np.random.default_rng(seed), code)
        strongest, *others = sorted(bursts_in(samples), key=lambda burst: -burst.energy)
        assert abs(strongest.start - start) < 600
        assert abs(strongest.start + strongest.length - stop) < 600
        assert sum(burst.energy for burst in others) < strongest.energy / 300


@pytest.mark.parametrize("count", [1, 3, 100, 1024, 5000, BLOCK + 1, 2_000_000])
def test_white_noise_and_its_spurs_give_no_burst(count):
    samples = noise(np.random.default_rng(count), count)
    assert not bursts_in(samples)
    assert not bursts_in(samples + 5 + shifted(np.ones(count), 0.21))
    assert not bursts_in(samples.real + 3, real=True)


def test_a_receivers_passband_is_not_a_burst_but_what_lies_in_it_is():
    rng = np.random.default_rng(6)
    passband = signal.firwin(101, 0.7)
    assert not bursts_in(signal.lfilter(passband, 1, noise(rng, LENGTH)))
    both = scene(rng, (shaped(rng, QPSK, LENGTH // 20, 20), 0, 0.1, 0))
    (burst,) = bursts_in(signal.lfilter(passband, 1, both))
    assert burst.symbol_rate == pytest.approx(1 / 20, rel=1e-3)


def test_an_endless_signal_comes_in_parts_that_meet():
    rng, finder, found = np.random.default_rng(7), recogniser(), []
    loop = scene(rng, (shaped(rng, QPSK, BLOCK // 8, 8), 0, 0.25, 15), length=BLOCK)
    for _ in range(2 * LONGEST_BURST // BLOCK):
        found += finder.feed(loop)
    assert [(b.start, b.length) for b in found] == [(0, LONGEST_BURST), (LONGEST_BURST,) * 2]


@pytest.mark.parametrize("gain", [1e-25, 1e25])
def test_gains_at_the_ends_of_float32_change_nothing(gain):
    samples, _, _ = sensor_capture(np.random.default_rng(8), "manchester")
    ((plain,), (scaled,)) = bursts_in(samples), bursts_in(samples * np.float32(gain))
    assert (scaled.start, scaled.length) == (plain.start, plain.length)
    assert scaled.snr_db == pytest.approx(plain.snr_db, abs=0.01)


def test_bad_samples_and_profiles_are_refused():
    with pytest.raises(InputError, match="sample 70 is NaN"):
        bursts_in(np.where(np.arange(100) == 70, np.nan, 1.0))
    with pytest.raises(InputError, match=r"not uint8 \(8,\); join I and Q"):
        recogniser().feed(np.zeros(8, np.uint8))
    with pytest.raises(InputError, match="settings for bursts are damaged"):
        Profile(known=(1, 2))


def test_a_whole_bursts_pulses_rule_families_out():
    rng = np.random.default_rng(9)
    even = np.tile(np.repeat([1, -1, 1, 0, 0, 0, 0, 0], 8), 40)
    for sent, families in (
        (on_off(rng, 300, 8), {"FSK", "radar"}),
        (signal.lfilter(np.hanning(6), 3, even), {"FSK"}),
        (shaped(rng, [-1, 1], 300, 8), set()),
        (shaped(rng, [-3, -1, 1, 3], 300, 8), set()),
    ):
        found = ruled_out((sent + noise(rng, len(sent), 0.03)).astype(np.complex64), 8)
        assert {"FSK", "radar"} & set(found) == families


@pytest.mark.parametrize("factor", [2, 4, 10])
def test_an_upsampled_captures_noise_is_still_its_floor(factor):
    rng = np.random.default_rng(10)
    samples = scene(rng, (shaped(rng, QPSK, 2000, 10), 30_000, 0.2, 10), length=70_000)
    (burst,) = bursts_in(signal.resample_poly(samples, factor, 1))
    assert burst.start == pytest.approx(30_000 * factor, abs=600)
    assert burst.symbol_rate == pytest.approx(0.1 / factor, rel=1e-3)


def test_a_marked_burst_is_tuned_as_it_was_when_found():
    samples, _, _ = sensor_capture(np.random.default_rng(11), "fsk")
    seen = []
    burst = max(bursts_in(samples, seen=seen), key=lambda one: one.energy)
    band = (burst.centre + side * burst.bandwidth for side in (-0.5, 0.5))
    marked = frames_of(samples, *band, within=slice(burst.start, burst.start + burst.length))
    found = max(seen, key=len)

    def spectrum(frames):
        return np.cumsum(np.fft.fftshift(np.mean(np.abs(np.fft.fft(frames)) ** 2, axis=0)))

    first, second = spectrum(marked), spectrum(found)
    assert np.mean(np.abs(first / first[-1] - second / second[-1])) < 0.008
