import numpy as np
import pytest

from modrec.classical.boxes import overlaps
from modrec.errors import InputError
from modrec.signals import preset
from modrec.signals.scenes import ABSENT, make_scenes


def test_a_box_holds_its_signal_at_its_snr():
    signals = preset("scenes").changed(classes=["QPSK", "4FSK"], snrs=[20])
    scenes = make_scenes(signals, np.random.default_rng(0), 40, 1)
    assert 0 < (scenes.boxes[:, 0, 4] == ABSENT).sum() < 10
    for planes, ((start, stop, low, high, label),) in zip(scenes.x, scenes.boxes, strict=True):
        x = planes[0] + 1j * planes[1]
        if label == ABSENT:
            assert np.mean(abs(x) ** 2) == pytest.approx(1, rel=0.1)
            continue
        inside = x[round(start * 2048) : round(stop * 2048)]
        assert np.mean(abs(inside) ** 2) == pytest.approx(101, rel=0.05)
        assert np.sum(abs(inside) ** 2) > 0.93 * np.sum(abs(x) ** 2)
        spectrum = abs(np.fft.fftshift(np.fft.fft(x))) ** 2
        assert spectrum[round(low * 2048) : round(high * 2048)].sum() > 0.93 * spectrum.sum()
        assert high - low < 0.3


def test_signals_share_a_scene_without_overlapping():
    scenes = make_scenes(preset("scenes").changed(length=512), np.random.default_rng(0), 100, 4)
    present = scenes.boxes[:, :, 4] != ABSENT
    assert set(present.sum(axis=1)) == {0, 1, 2, 3, 4}
    for boxes, used in zip(scenes.boxes, present, strict=True):
        np.testing.assert_allclose(
            overlaps(boxes[used], boxes[used]), np.eye(used.sum()), atol=1e-5
        )


def test_light_is_refused():
    with pytest.raises(InputError, match="scenes need a radio preset"):
        make_scenes(preset("vlc-indoor"), np.random.default_rng(0), 1, 1)
