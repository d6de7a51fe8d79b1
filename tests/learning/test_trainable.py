import numpy as np
import pytest
import torch

import modrec
from modrec.errors import InputError
from modrec.flow.verify import verify_model
from modrec.intnet.modelfile import read_model, shipped_models, write_model
from modrec.intnet.ops import Conv
from modrec.learning.practice import Schedule, applied, practise, towards
from modrec.learning.trainable import Trainable

FRAMES = np.random.default_rng(0).normal(size=(8, 2, 1024)).astype(np.float32)


def reference(file):
    return file.boundary.logits(file.network.reference(file.front_end.codes(FRAMES)))


def weights(file):
    return {node.name: node.weights for node in file.network.nodes if isinstance(node, Conv)}


@pytest.mark.parametrize("layers", [None, 1, 99])
@pytest.mark.parametrize("name", [*shipped_models(), "benchmarks/baselines/bacalhaunet.onnx"])
def test_training_starts_from_the_integers_of_the_file(name, layers):
    model = Trainable(read_model(name), layers)
    assert np.array_equal(applied(model.tail, model.inputs(FRAMES)), reference(model.file))


@pytest.mark.parametrize("name", ["radioml-ternary", "vlc-cnn"])
def test_a_grown_and_trained_model_is_exact_and_no_denser(name, tmp_path):
    model, path = Trainable(read_model(name)), tmp_path / "new.onnx"
    known = len(model.file.classes)
    model.add_rows(torch.full((1, known), 1 / known))
    x = model.inputs(FRAMES)
    practise(model.tail, x, towards(torch.full((8,), known)), Schedule(steps=30, rate=0.5, batch=8))
    metadata = model.metadata.model_copy(update={"classes": (*model.file.classes, "new")})
    write_model(model.exact_graph(), metadata, path)

    grown = modrec.load(path)
    assert np.array_equal(applied(model.tail, x), reference(grown.file))
    assert set(grown.predict(FRAMES)) == {known}
    assert verify_model(grown, count=8, finn=False)["agree"]
    before, after = weights(model.file), weights(grown.file)
    assert not np.array_equal(before["dense1.linear"], after["dense1.linear"])
    for layer, old in before.items():
        assert not after[layer][: len(old)][old == 0].any()
    # A weight that only rounded to zero is still free the next time.
    again = Trainable(grown.file)
    for ours, theirs in zip(model.tail.weighted, again.tail.weighted, strict=True):
        assert ours.mask.equal(theirs.mask)


def test_a_model_from_another_tool_is_refused(shared_data):
    with pytest.raises(InputError, match="only models that modrec exported"):
        Trainable(read_model(shared_data / "models" / "bpsk_qpsk_w8a2.onnx"))
