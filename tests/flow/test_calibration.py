import numpy as np

import modrec
from modrec.flow.calibration import _logistic
from modrec.intnet.burst_profile import burst_profile
from modrec.intnet.modelfile import read_model
from tests.support.recipes import TINY


def test_the_fit_recovers_a_logistic_models_weights():
    rng, weights = np.random.default_rng(0), np.array([0.5, -2, 1])
    signs = np.column_stack([np.ones(20_000), rng.normal(size=(20_000, 2))])
    outcomes = rng.random(20_000) < 1 / (1 + np.exp(-signs @ weights))
    assert np.allclose(_logistic(signs, outcomes), weights, atol=0.08)


def test_a_recipes_bursts_table_calibrates_its_model_and_repeats_no_training(cli, tmp_path):
    (recipe := tmp_path / "tiny.toml").write_text(TINY)
    cli("quantize", recipe, "-o", tmp_path / "run")
    assert not burst_profile(modrec.load(tmp_path / "run").file.metadata).known
    trained = (tmp_path / "run" / "float.pt").stat().st_mtime_ns
    recipe.write_text(TINY + "bursts = { captures = 30, rarer = { bpsk = 2 } }")
    cli("quantize", recipe, "-o", tmp_path / "run")
    profile = burst_profile(modrec.load(tmp_path / "run").file.metadata)
    assert profile.rarer == {"BPSK": 2} and profile.known and profile.right
    assert (tmp_path / "run" / "float.pt").stat().st_mtime_ns == trained


def test_other_models_get_bursts_as_their_recipes_made_them():
    assert burst_profile(read_model("radioml-best").metadata).period == 8
    assert burst_profile(read_model("vlc-cnn").metadata).period is None
