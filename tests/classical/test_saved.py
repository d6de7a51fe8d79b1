"""Classical recipes, run and saved, through the commands that take a model."""

import json
import subprocess
import sys
import tomllib

import numpy as np
import pytest

import modrec
from modrec.datasets.synthetic import preset_frames
from modrec.errors import InputError
from modrec.flow.classical import fit
from modrec.flow.recipe_files import load_any_recipe, method_recipes
from modrec.signals import preset, synthesise

CLASSES = ["BPSK", "QPSK", "2FSK"]
SMALL = {
    "signals": {"preset": "quickstart", "classes": CLASSES, "snrs": [10, 20]},
    "data": {"frames_per_epoch": 150, "validation_frames": 60, "test_frames": 60},
}
CLASSICAL = [
    name
    for name, path in method_recipes().items()
    if "classifier" in tomllib.loads(path.read_text())
]
SIGNALS = preset("quickstart").changed(classes=CLASSES, snrs=[10, 20])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("method")
    fit(load_any_recipe("few-cumulants", SMALL | {"estimate_snr": True}), folder)
    return folder / "method.npz"


@pytest.mark.parametrize("name", CLASSICAL)
def test_each_recipe_learns_and_reopens(name, tmp_path):
    recipe = load_any_recipe(name, SMALL)
    if recipe.classifier.kind == "mlp":
        recipe = load_any_recipe(name, SMALL | {"classifier.steps": 100})
    result = fit(recipe, tmp_path)
    frames = preset_frames(SIGNALS, 60, 0, part="validation")
    accuracy = np.mean(modrec.load(tmp_path).predict(frames.read(range(60))) == frames.y)
    assert accuracy == pytest.approx(result["validation_accuracy"], abs=0.02)
    assert accuracy > 0.5 or name == "glrt"  # It is known to prefer the denser constellation.


def test_run_evaluate_and_classify_take_it_and_build_says_host_only(cli, tmp_path):
    changes = [f"--set=data.{key}={count}" for key, count in SMALL["data"].items()]
    changes += [f"--set=signals.classes={json.dumps(CLASSES)}", "--set=signals.snrs=[10, 20]"]
    run = tmp_path / "run"
    assert cli("run", "cumulants-svm", "-o", run, *changes, "--json").json["accuracy"] > 0.95
    x, y, snr = synthesise(SIGNALS, 1, 0, 90)
    np.savez(tmp_path / "frames.npz", X=x, y=y, snr=snr, classes=CLASSES)
    result = cli("evaluate", run, tmp_path / "frames.npz", "--only", "bpsk,4psk", "--json").json
    assert (result["accuracy"], result["frames"]) == (1, 60)

    burst = synthesise(SIGNALS.changed(length=1 << 14, snrs=[20]), 2, 1, 1).x[0]
    samples = np.random.default_rng(0).normal(scale=0.07, size=(2, 3 << 14))
    samples[:, 1 << 14 : 2 << 14] = burst
    samples.T.astype(np.float32).tofile(tmp_path / "capture.cf32")
    heard = cli("classify", tmp_path / "capture.cf32", "--model", run, "--json").json
    assert heard["label"] == "QPSK"

    assert "host-only" in cli("build", run, "-o", tmp_path / "bundle").refusal()
    assert "classical method" in cli("train", "hlrt", "-o", tmp_path / "other").refusal()


def test_it_estimates_the_snr_along_with_the_class(saved):
    x, _, snr = synthesise(SIGNALS, 1, 0, 90)
    assert abs(modrec.load(saved).estimate_snr(x) - snr).mean() < 2  # A constant would be 5 off.


def test_deciding_needs_only_the_base_install(saved):
    code = f"import modrec, sys; modrec.load({str(saved)!r}).predict([[1j] * 1024])"
    code += "; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not set(loaded.stdout.split()) & {"sklearn", "torch", "pywt", "onnxruntime"}


def with_header(arrays, **changes):
    header = json.loads(arrays["modrec"].item()) | changes
    return arrays | {"modrec": np.array(json.dumps(header).encode())}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda a: with_header(a, format_version=2), "format version 2.*upgrade"),
        (lambda a: with_header(a, classes=["BPSK"]), "no score for each of 1 classes"),
        (lambda a: with_header(a, method={"classifier": {"kind": "new"}}), "metadata is damaged"),
        (lambda a: a | {"classifier.children": a["classifier.children"] * 0}, "has a loop"),
        (lambda a: a | {"classifier.shares": np.array([print], object)}, "damaged.*OBJECT"),
        (lambda a: a | {"modrec": np.array(b"[" * 100_000)}, "do not fit each other"),
        (lambda a: {"modrec": a["modrec"]}, "do not fit each other"),
    ],
)
def test_a_damaged_file_is_refused(saved, tmp_path, damage, message):
    np.savez(tmp_path / "damaged.npz", **damage(dict(np.load(saved))))
    with pytest.raises(InputError, match=f"damaged.npz: .*{message}"):
        modrec.load(tmp_path / "damaged.npz")


def test_a_file_cut_short_is_refused(saved, tmp_path):
    (tmp_path / "cut.npz").write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        modrec.load(tmp_path / "cut.npz")


def test_a_file_whose_directory_points_outside_it_is_refused(saved, tmp_path):
    data = bytearray(saved.read_bytes())
    data[-3] = 1  # The top byte of the directory's offset.
    (tmp_path / "flipped.npz").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        modrec.load(tmp_path / "flipped.npz")


def test_a_later_releases_preset_is_named_as_the_cause(saved, tmp_path):
    later = with_header(dict(np.load(saved)), recipe={"signals": {"preset": "later"}})
    np.savez(tmp_path / "later.npz", **later)
    with pytest.raises(InputError, match="upgrade modrec"):
        modrec.load(tmp_path / "later.npz").recogniser()


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("cumulants-svm", {"classifier.gama": 1}, "did you mean gamma"),
        ("cumulants-svm", {"classifier.kind": "svn"}, "'svm'"),
        ("cumulants-svm", {"frontend.host": ["baker"]}, "takes vectors"),
        ("hlrt", {"frontend.host": ["cumulants"]}, "takes symbols"),
        ("hlrt", {"estimate_snr": True}, "need vectors of features"),
    ],
)
def test_parts_that_do_not_fit_are_named(name, changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fit(load_any_recipe(name, SMALL | changes), tmp_path)
