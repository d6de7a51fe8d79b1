"""What the preset `general` adds: line codes, variants, pauses and a frequency lock."""

import numpy as np
import pytest

from modrec.errors import InputError
from modrec.signals import Preset, preset, synthesise

CLEAN = Preset(name="clean", classes="OOK", snrs=150, length=4096)


def frames(count=20, **changes):
    x = synthesise(CLEAN.changed(**changes), 0, 0, count).x
    return x[:, 0] + 1j * x[:, 1]


def run_lengths(frame):
    """Of the whole pulses and of the gaps between them."""
    lit = np.abs(frame) > np.abs(frame).max() / 2
    edges = np.flatnonzero(np.diff(lit))
    edges = edges[int(lit[0]) :]
    return np.diff(edges)[::2], np.diff(edges)[1::2]


def test_line_codes_have_their_pulses():
    def coded(code):
        return map(run_lengths, frames(waveform={"line_code": code, "samples_per_symbol": 10}))

    assert all(set(on) <= {10, 20} and off.min() == 10 for on, off in coded("manchester"))
    assert all(set(on) == {10} for on, _ in coded("pulse-distance"))
    assert all(set(on) == {10} for on, _ in coded("return-to-zero"))
    widths = [np.unique(on) for on, _ in coded("pulse-width")]
    assert all(width[0] == 10 and len(width) <= 3 for width in widths)
    assert np.mean([18 <= width[-1] <= 40 for width in widths]) > 0.8


def test_coded_fsk_has_two_tones_at_its_index():
    waveform = {"line_code": "manchester", "samples_per_symbol": 20, "fsk_index": 2}
    x = frames(classes="2FSK", waveform=waveform)
    frequency = np.angle(x[:, 1:] * x[:, :-1].conj()) / (2 * np.pi)
    assert np.mean(np.isclose(np.abs(frequency), 0.05, atol=1e-3)) > 0.95


def test_variants_are_equally_likely_and_the_most_particular_list_counts():
    periods = [{"samples_per_symbol": period} for period in (4, 16)]
    x = frames(400, classes="QPSK", variants={"PSK": periods, "others": [{}]})
    lines = 200 + np.abs(np.fft.rfft(np.abs(x) ** 2))[:, 200:].argmax(axis=1)
    assert set(lines) == {256, 1024} and np.mean(lines == 256) == pytest.approx(0.5, abs=0.08)
    with pytest.raises(InputError, match="variants: unknown class or family 'PKS'"):
        CLEAN.changed(variants={"PKS": periods})


def test_a_pause_and_a_frequency_lock():
    silent = np.abs(frames(classes="Carrier", channel=[{"effect": "pause", "share": 0.25}])) < 0.01
    assert silent.mean(axis=1) == pytest.approx(0.25, abs=1e-3)
    offset = {"effect": "carrier_offset", "cycles_per_sample": [0.1, 0.4]}
    x = frames(classes="Carrier", channel=[offset, {"effect": "frequency_lock"}])
    assert np.abs(np.angle(x[:, 1:] * x[:, :-1].conj())).max() < 1e-3


def test_new_settings_do_not_change_what_identifies_an_earlier_runs_frames():
    stored = preset("quickstart").model_dump()
    assert "variants" not in stored and not {"line_code", "key_chirp"} & set(stored["waveform"])
