"""Joining boxes across frames, with a stand-in that reads them straight from the samples."""

import numpy as np
import pytest

from modrec.classical.detecting import BoxRecogniser
from modrec.errors import InputError

LENGTH = 120


def cells(frames):
    """I marks a BPSK signal at -0.25 cycles a sample, and Q an FM one at 0.25."""
    grids = np.zeros((len(frames), 2, 7))
    for grid, frame in zip(grids, frames, strict=True):
        for which, part in enumerate((frame.real, frame.imag)):
            if len(on := np.flatnonzero(part)):
                low = 0.2 + which / 2
                grid[which, :5] = on[0] / LENGTH, (on[-1] + 1) / LENGTH, low, low + 0.1, 1
                grid[which, 5:] = np.roll([0.9, 0.1], which)
    return grids


def found(x, step, **options):
    recogniser = BoxRecogniser(cells, ("BPSK", "FM"), LENGTH, **options)
    bursts = [b for start in range(0, len(x), step) for b in recogniser.feed(x[start:][:step])]
    bursts += recogniser.finish()
    return sorted((b.start, b.length, b.label, round(b.centre, 3)) for b in bursts)


@pytest.fixture
def capture():
    x = np.zeros(9013, np.complex64)
    x.real[50:700] = x.real[8950:] = x.imag[400:8000] = 1
    return x


@pytest.mark.parametrize("step", [7, 120, 10_000])
def test_bursts_span_frames_however_the_stream_is_cut(capture, step):
    expected = [(50, 650, "BPSK", -0.25), (400, 7600, "FM", 0.25), (8950, 63, "BPSK", -0.25)]
    assert found(capture, step) == expected


def test_a_capture_shorter_than_a_frame_and_an_empty_one():
    assert found(np.ones(50), 50) == [(0, 50, "BPSK", -0.25)]
    assert found(np.ones(0), 50) == []


def test_only_narrows_the_choice_and_one_channel_has_no_negative_frequencies(capture):
    assert {burst[2] for burst in found(capture, 999, only=["fm"])} == {"FM"}
    assert found(capture, 999, real=True) == [(400, 7600, "FM", 0.25)]
    with pytest.raises(InputError, match="QPSK"):
        found(capture, 999, only=["QPSK"])


def test_a_gap_ends_bursts_and_counts_in_later_ones():
    recogniser = BoxRecogniser(cells, ("BPSK", "FM"), LENGTH)
    bursts = recogniser.feed(np.ones(200)) + recogniser.skip(1000) + recogniser.feed(np.ones(300))
    assert [(b.start, b.length) for b in bursts + recogniser.finish()] == [(0, 200), (1200, 300)]
