"""Networks on host front ends, from a recipe to a bundle or to a float file."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

import modrec
from modrec.errors import InputError
from modrec.flow.data import open_data
from modrec.flow.host_networks import networks_for
from modrec.flow.recipe import Recipe
from modrec.flow.recipe_files import load_any_recipe, load_recipe, method_recipes
from modrec.flow.run import run
from modrec.pynq_runtime import Classifier
from modrec.signals import preset, synthesise
from modrec.training.feed import logits, network_input
from tests.support.board_python import board_python

EASY = {"preset": "psk-qam", "classes": ["BPSK", "QPSK", "16QAM"], "snrs": [20], "length": 64}
SHORT = {
    "data": {"frames_per_epoch": 1280, "validation_frames": 30, "test_frames": 90},
    "train.epochs": 1,
    "train.batch_size": 32,
    "verify.frames": 40,
}
SMALL = {
    "radon-cnn": {"frontend.host": {"name": "radon", "size": 16, "angles": 8}},
    "cumulants-mlp-6bit": {},
    "bigru": {"signals.length": 32, "model.bigru.units": 8},
    "vlcmnet": {"model.vlcmnet": {"size": 16, "channels": 4}},
    "wigner-ville-squeezenet": {"frontend.host": "constellation", "model.library.side": 32},
}


def small(name):
    return load_recipe(name, {"signals": dict(EASY), **SHORT, **SMALL[name]})


def fresh_frames(recipe):
    return synthesise(recipe.signals.resolve(), 7, 0, 60)


@pytest.fixture(scope="module", params=["radon-cnn", "cumulants-mlp-6bit"])
def deployed(request, tmp_path_factory):
    recipe, folder = small(request.param), tmp_path_factory.mktemp("run")
    return folder, fresh_frames(recipe), run(recipe, folder, until="build")


def test_a_quantized_network_takes_frames_on_the_emulator_and_from_its_finn_bundle(deployed):
    folder, (x, y, _), results = deployed
    assert results["verify"]["agree"]
    model = modrec.load(folder)
    assert np.mean(model.predict(x) == y) > 0.9
    assert results["build"]["software_ops"] == []
    assert "runs on the processor" in results["build"]["notes"][0]
    assert "runs on the processor" in (folder / "bundle" / "README.md").read_text()
    with Classifier(folder / "bundle", device="emulator") as classifier:
        np.testing.assert_array_equal(classifier.scores(x * 1024), model.scores(x))


def test_finns_own_execution_agrees(deployed, cli):
    result = cli("verify", deployed[0] / "bundle", "--frames", 8, "--json").json
    assert result["checks"]["finn"]["mismatches"] == 0


def test_the_boards_python_makes_the_same_codes_from_the_bundle_alone(deployed):
    script = """
from modrec.pynq_runtime.bundle import read_bundle
bundle = read_bundle(".")
vectors = bundle.test_vectors
codes = bundle.front_end.codes(vectors.frames)
print((codes == vectors.inputs[: len(codes)]).mean())
"""
    done = subprocess.run(
        [board_python(), "-c", script], cwd=deployed[0] / "bundle", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) > 0.99


@pytest.fixture(scope="module", params=["bigru", "vlcmnet", "wigner-ville-squeezenet"])
def floating(request, tmp_path_factory):
    recipe, folder = small(request.param), tmp_path_factory.mktemp("run")
    run(recipe, folder, until="export")
    return recipe, folder


def test_a_float_network_learns_and_its_file_gives_torchs_logits(floating):
    recipe, folder = floating
    (x, y, _), method = fresh_frames(recipe), modrec.load(folder)
    networks = networks_for(recipe, open_data(recipe, folder), folder)
    expected = logits(networks.float_network(), network_input(networks.front_end, x))
    np.testing.assert_allclose(method.scores(x), expected, atol=2e-3)
    assert np.mean(method.predict(x) == y) > 0.6


def test_hardware_commands_call_it_host_only(floating, cli, tmp_path):
    recipe, folder = floating
    assert "host-only" in cli("build", folder, "-o", tmp_path / "bundle").refusal()
    assert "host-only" in cli("verify", folder).refusal()
    assert "host-only" in cli("quantize", recipe.name, "-o", tmp_path / "run").refusal()
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    changes = {
        "signals": {"preset": "scenes", "classes": ["QPSK", "2FSK"], "snrs": [15], "length": 512},
        "frontend.host.columns": 64,
        "model.detector.channels": 8,
        "data": {"frames_per_epoch": 6400, "validation_frames": 20, "test_frames": 100},
        "train.epochs": 1,
    }
    return folder, run(load_recipe("detector", changes), folder, until="export")


def test_the_detector_boxes_and_names_overlapping_transmissions(detector):
    folder, results = detector
    assert results["train"]["test"]["boxes"]["map"] > 0.7
    clean = preset("scenes").changed(classes=["QPSK", "2FSK"], snrs=[150], length=4096)
    (qpsk, fsk), time = [1, 1j] @ synthesise(clean, 3, 0, 2).x, np.arange(4096)
    x = np.random.default_rng(0).standard_normal((4096, 2)) @ [1, 1j] * 0.125
    x += qpsk * np.exp(-2j * np.pi * 0.25 * time) * ((time > 300) & (time < 2500))
    x += fsk * np.exp(2j * np.pi * 0.2 * time) * (time > 1500)
    first, second = modrec.classify(x, folder).bursts
    assert (first.label, second.label) == ("QPSK", "2FSK")
    assert (first.centre, second.centre) == pytest.approx((-0.25, 0.2), abs=0.03)
    ends = (first.start, first.start + first.length, second.start, second.start + second.length)
    assert ends == pytest.approx((300, 2500, 1500, 4096), abs=130)


def test_a_float_network_runs_without_torch(detector):
    script = """
import sys
sys.modules["torch"] = None
import modrec, numpy
print(modrec.load(sys.argv[1]).predict(numpy.ones((3, 2, 512))).shape)
"""
    done = subprocess.run([sys.executable, "-c", script, detector[0]], capture_output=True)
    assert done.stdout.strip() == b"(3,)", done.stderr


def test_a_file_cannot_name_code_or_other_files(detector, tmp_path):
    def refused(change, message):
        graph = onnx.load(detector[0] / "model.onnx")
        change(graph)
        onnx.save(graph, tmp_path / "model.onnx")
        with pytest.raises(InputError, match=message):
            modrec.load(tmp_path)

    def rename(graph):
        metadata = json.loads(graph.metadata_props[0].value)
        metadata["front_end"]["host"]["host"][0]["name"] = "os:system"
        graph.metadata_props[0].value = json.dumps(metadata)

    refused(rename, "there is no front end 'os:system'")
    refused(lambda graph: graph.graph.sparse_initializer.add(), "sparse tensors")


def test_the_detector_refuses_a_data_file(tmp_path):
    path = tmp_path / "frames.npz"
    x, y, _ = synthesise(preset("scenes").changed(classes=["OOK", "FM"]), 0, 0, 40)
    np.savez(path, X=x, y=y, classes=["OOK", "FM"])
    with pytest.raises(InputError, match="a data file has no boxes"):
        run(load_recipe("detector", data=path), tmp_path / "run", until="train")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frontend.host": "radom"}, "did you mean radon?"),
        ({"frontend.features": "polar"}, "`host` features have no `features`"),
        ({"frontend": {"receiver": {}}}, "host must list"),
    ],
)
def test_mistakes_in_the_front_ends_table(changes, message):
    with pytest.raises(InputError, match=message):
        load_recipe("radon-cnn", changes)


def test_each_methods_network_fits_its_front_end(tmp_path):
    recipes = [load_any_recipe(name, {"data.frames_per_epoch": 8}) for name in method_recipes()]
    for recipe in recipes:
        if isinstance(recipe, Recipe) and not recipe.model.library:
            networks = networks_for(recipe, open_data(recipe, tmp_path), tmp_path)
            assert len(logits(networks._untrained(recipe.model), networks._sample(2))) == 2
