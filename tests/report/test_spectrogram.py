import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from modrec.frontend.bursts.burst import overall_label
from modrec.report.bursts import Axes, Tally
from modrec.report.spectrogram import Spectrogram
from tests.support.captures import burst, scene

TONE = np.exp(0.5j * np.pi * np.arange(1 << 16)).astype(np.complex64)


def test_a_tone_is_at_its_time_frequency_and_level_however_it_is_cut():
    x = np.concatenate([0 * TONE, 0.1 * TONE, 0 * TONE, 0 * TONE])
    whole, cut = Spectrogram(len(x)), Spectrogram(len(x))
    whole.add(0, x)
    for start in range(0, len(x), 333):
        cut.add(start, x[start : start + 333])
    level = whole.decibels()
    assert np.allclose(10 ** (level / 10), 10 ** (cut.decibels() / 10), equal_nan=True)
    row = level[3 * len(level) // 4]
    assert np.nanmax(level) == pytest.approx(-20, abs=0.01) == np.nanmax(row)
    assert np.flatnonzero(row > -26)[[0, -1]] / len(row) == pytest.approx([0.25, 0.5], abs=0.002)


def test_a_stream_of_any_length_fits_the_same_memory_and_gaps_stay_empty():
    spectrogram = Spectrogram()
    tracemalloc.start()
    for start in (0, 10**12):
        spectrogram.add(start, TONE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    filled = np.isfinite(spectrogram.decibels()[0])
    assert peak < 20e6 and 1024 <= len(filled) <= 2048
    assert filled[0] and filled[-1] and filled.sum() == 2


@pytest.mark.parametrize(
    ("count", "fewest", "most"), [(0, 0, 0), (1, 1, 1), (60, 15, 60), (500, 2, 2)]
)
def test_every_burst_has_a_box_and_no_caption_covers_another(count, fewest, most):
    spectrogram, rng = Spectrogram(len(scene())), np.random.default_rng(0)
    spectrogram.add(0, scene())
    bursts = [
        burst(800 * n, 500, centre=rng.uniform(-0.5, 0.5), label=("QPSK", "$\\bad{$")[n % 2])
        for n in range(count)
    ]
    figure = spectrogram.figure("$\\bad{$", bursts, Axes(sample_rate=1e6, centre_frequency=433e6))
    FigureCanvasAgg(figure).draw()
    (panel,) = figure.axes
    boxes = panel.collections[0].get_paths()
    assert len(boxes) == count and fewest <= len(panel.texts) <= most
    if count:
        low = 433 + bursts[0].centre - 0.025
        assert boxes[0].get_extents().extents == pytest.approx([0, low, 0.0005, low + 0.05])
    captions = [text.get_window_extent() for text in panel.texts]
    assert not any(one.overlaps(other) for one, other in combinations(captions, 2))


def test_fewer_samples_than_one_spectrum_still_make_a_picture():
    spectrogram = Spectrogram(5)
    spectrogram.add(0, TONE[:5])
    assert spectrogram.figure("x", [], Axes()).axes[0].get_xlim() == (0, 5)


def test_a_running_tally_gives_the_label_of_all_the_bursts():
    rng, tally, bursts = np.random.default_rng(0), Tally(), []
    assert tally.label == "noise"
    for label in ["unknown", *rng.choice(["QPSK", "OOK", "FM", "unknown"], 200)]:
        bursts.append(burst(0, int(rng.integers(1, 999)), label=label, confidence=rng.random()))
        tally.add(bursts[-1])
        assert tally.label == overall_label(bursts)
