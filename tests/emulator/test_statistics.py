import shutil

import numpy as np
import onnx
import pytest

from modrec.datasets.frames import FrameSet
from modrec.emulator.statistics import add_statistics, stored_statistics
from modrec.errors import InputError
from modrec.intnet.modelfile import load_graph, read_model, shipped_models, write_model
from tests.support.bundles import received_frames, small_model


@pytest.fixture
def copy(tmp_path):
    return read_model(shutil.copy(read_model("vlc-tiny").path, tmp_path))


def test_they_are_of_the_frames_that_the_model_gets_right_and_change_nothing_else(tmp_path):
    model, x = small_model(tmp_path), received_frames(300)
    graph, trace = load_graph(model.path), model.network.trace(model.front_end.codes(x))
    write_model(graph, model.metadata.model_copy(update={"other": 5}), model.path)
    hidden = trace[model.network.output.source].reshape(300, -1)
    winners = trace[model.network.output].reshape(300, -1).argmax(1)
    labels = np.r_[winners[:200], (winners[200:] + 1) % 4]
    assert stored_statistics(model) == {}
    assert add_statistics(model.path, FrameSet.from_arrays(x, 3 - labels, model.classes[::-1]))

    after = read_model(model.path)
    assert (load_graph(after.path).graph, after.metadata.other) == (graph.graph, 5)
    statistics = stored_statistics(after)
    assert sum(moments.count for moments in statistics.values()) == 200
    for name, moments in statistics.items():
        own = hidden[:200][winners[:200] == model.classes.index(name)]
        assert np.allclose(moments.mean, own.mean(0))
        assert np.allclose(moments.covariance, np.cov(own.T, bias=True), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", shipped_models())
def test_shipped_models_have_them_for_every_class(name):
    model = read_model(name)
    assert tuple(stored_statistics(model)) == model.classes


def test_those_of_other_weights_are_not_used(copy):
    graph = load_graph(copy.path)
    tensor = next(each for each in graph.graph.initializer if each.name.endswith("layer.weight"))
    tensor.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(tensor), tensor.name))
    write_model(graph, copy.metadata, copy.path)
    assert stored_statistics(read_model(copy.path)) == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [({"arrays": "AAAA"}, "damaged"), ({"format_version": 2}, "newer format; upgrade")],
)
def test_unreadable_ones_are_named(copy, change, message):
    metadata = copy.metadata.model_copy(update={"statistics": copy.metadata.statistics | change})
    write_model(load_graph(copy.path), metadata, copy.path)
    with pytest.raises(InputError, match=rf"vlc-tiny\.onnx: its statistics are .*{message}"):
        stored_statistics(read_model(copy.path))
