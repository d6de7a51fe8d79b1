import json

import numpy as np
import pytest

from modrec.errors import InputError
from modrec.features.coding import CodedFrontEnd
from modrec.features.host import HostFrontEnd
from modrec.signals import preset, synthesise


@pytest.fixture(scope="module")
def frames():
    return synthesise(preset("psk-qam").changed(length=128), 0, 0, 84).x


def fitted(name, frames, bits=6):
    return CodedFrontEnd.fitted(HostFrontEnd.from_dict({"host": name}), frames, None, bits)


@pytest.mark.parametrize(
    ("name", "shape"), [("radon-svd", (1, 12)), ("polar", (128, 4)), ("hough", (32, 32, 3))]
)
def test_codes_are_standard_scores_and_survive_json(frames, name, shape):
    front_end = fitted(name, frames)
    codes = front_end.codes(frames)
    assert codes.shape == (84, *shape)
    by_channel = codes.reshape(-1, shape[-1]) / front_end.level
    np.testing.assert_allclose(by_channel.mean(axis=0), 0, atol=0.07)
    np.testing.assert_allclose(by_channel.std(axis=0), 1, atol=0.2)
    again = CodedFrontEnd.from_dict(json.loads(json.dumps(front_end.to_dict())))
    np.testing.assert_array_equal(again.codes(frames[:, 0] + 1j * frames[:, 1]), codes)


def test_another_machine_may_round_a_few_codes_but_not_have_another_front_end(frames):
    front_end = fitted("radon", frames)
    codes = front_end.codes(frames).reshape(84, -1)
    assert front_end.agrees(codes + (np.arange(1024) % 200 == 0), codes)
    assert not front_end.agrees(fitted("fan-beam", frames).codes(frames).reshape(84, -1), codes)


def test_damage_is_named(frames):
    table = fitted("radon", frames).to_dict()
    with pytest.raises(InputError, match="finite offset and gain"):
        CodedFrontEnd.from_dict(table | {"gains": [float("nan")]})
    with pytest.raises(InputError, match="its front end is damaged"):
        CodedFrontEnd.from_dict(table | {"extent": 3})
    with pytest.raises(InputError, match="1,000,000,000,000 values a frame"):
        CodedFrontEnd.from_dict(table | {"extent": [10**6, 10**6]})
    with pytest.raises(InputError, match=r"gives features \(32, 32, 1\), and the model takes"):
        CodedFrontEnd.from_dict(table | {"extent": [16, 64]}).codes(frames)
