"""What each release stored still opens whole.

An archive holds a small recipe, its run, an RTL bundle of its model, and the scores of some frames.
"""

import tarfile
from pathlib import Path

import numpy as np
import pytest

import modrec
from modrec.flow.recipe_files import load_recipe
from modrec.flow.run import run
from modrec.pynq_runtime import Classifier


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_its_model_and_bundle_give_the_same_scores(stored):
    expected = np.load(stored / "expected.npz")
    assert np.array_equal(
        modrec.load(stored / "run").scores(expected["frames"]), expected["scores"]
    )
    with Classifier(stored / "bundle", "emulator") as classifier:
        assert np.array_equal(classifier.scores(expected["frames"]), expected["scores"])
        assert classifier.recogniser().finish() == []


def test_its_run_is_still_up_to_date(stored):
    files = [stored / "run" / name for name in ("float.pt", "quantized.pt", "model.onnx")]
    before = [(file.stat().st_mtime_ns, file.read_bytes()) for file in files]
    run(load_recipe(stored / "tiny.toml"), stored / "run", until="verify")
    assert [(file.stat().st_mtime_ns, file.read_bytes()) for file in files] == before
