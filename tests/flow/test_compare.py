"""`modrec compare`, with methods that fail in each way."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import modrec
from modrec.datasets.synthetic import preset_frames
from modrec.errors import InputError
from modrec.flow.classical import fit
from modrec.flow.compare.ceiling import ceiling
from modrec.flow.compare.frames import SharedData, narrowed
from modrec.flow.compare.measure import area_under_roc
from modrec.flow.compare.plan import entries, groups, load_comparison
from modrec.flow.compare.study import compare
from modrec.flow.recipe_files import load_any_recipe
from modrec.report.verdict import verdict
from modrec.signals import preset, synthesise
from tests.support.recipes import TINY

PAPERS = Path(__file__).parents[2] / "benchmarks" / "papers"
COMPARISON = """
description = "<script>alert(1)</script>"
methods = ["few-cumulants", "tiny.toml", "killed.toml", "cepstrum-svm"]
signals = { preset = "quickstart", classes = ["BPSK", "QPSK", "FM"], snrs = [10, 20], length = 64 }
data = { frames_per_epoch = 1280, validation_frames = 120, test_frames = 600 }
"""


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    (folder / "study.toml").write_text(COMPARISON)
    (folder / "tiny.toml").write_text(TINY)
    (folder / "killed.toml").write_text('model.module = "killed.py:Net"')
    (folder / "killed.py").write_text("import os\nos.kill(os.getpid(), 9)")
    return folder, compare(load_comparison(folder / "study.toml"), folder / "out", jobs=2)


def test_a_kill_and_an_error_lose_no_other_result(compared):
    _, report = compared
    failed = {failure["name"]: failure["error"] for failure in report["failed"]}
    assert "signal (Killed)" in failed["killed"] and "needs 128 samples" in failed["cepstrum-svm"]
    methods = {method["name"]: method for method in report["methods"]}
    assert methods.keys() == {"few-cumulants", "tiny"}
    assert methods["tiny"]["fpga"]["lut"]["value"] > 0 and methods["few-cumulants"]["fpga"] is None
    assert {method["training_frames"] for method in methods.values()} == {1280}


def test_each_saved_method_gives_its_reported_accuracy_on_the_same_frames(compared):
    folder, report = compared
    test = preset_frames(
        load_comparison(folder / "study.toml").signals.resolve(), 600, 0, part="test"
    )
    for method in report["methods"]:
        guesses = modrec.load(folder / "out" / method["file"]).predict(test.read(range(600)))
        assert (
            0.6 < np.mean(guesses == test.y) == method["accuracy"] <= report["ceiling"]["accuracy"]
        )


def test_the_page_has_the_verdict_and_the_failures_and_keeps_text_as_text(compared):
    folder, report = compared
    page = (folder / "out" / "report.html").read_text()
    assert report["verdict"]["text"] in page and "killed failed" in page
    assert "Ceiling: ALRT" in page and "<script>" not in page and page.count("<img") == 4


def test_a_rerun_resumes_and_takes_a_saved_method(compared, cli):
    folder, first = compared
    chosen = f"few-cumulants,{folder}/tiny.toml,{folder}/out/methods/tiny"
    outcome = cli("compare", folder / "study.toml", "-o", folder / "out", "-m", chosen, "--json")
    assert outcome.err.count("up to date") == 2
    again = {method["name"]: method for method in outcome.json["methods"]}
    assert all(again[method["name"]] == method for method in first["methods"])
    assert again["tiny-2"]["confusion"] == again["tiny"]["confusion"]


def test_a_time_limit_stops_a_method_and_none_finishing_is_an_error(cli, tmp_path):
    outcome = cli("compare", "fso", "-o", tmp_path, "-m", "hlrt", "--frames=64", "--time-limit=0")
    assert outcome.code == 1 and "passed the time limit" in outcome.err


@pytest.mark.parametrize("from_file", [False, True])
def test_networks_train_on_the_shared_frames_and_never_on_the_tested(from_file, tmp_path):
    x, y, snr = synthesise(preset("radioml2016"), 0, 0, 1100)
    np.savez(tmp_path / "x.npz", X=x, y=y, snr=snr, classes=preset("radioml2016").classes)
    changes = {"only": ["qpsk", "BPSK"], "data.frames_per_epoch": 100, "data.test_frames": 50}
    target = tmp_path / "x.npz" if from_file else "radioml2016"
    shared = SharedData(narrowed(load_comparison(target, changes=changes)), tmp_path)
    shared.source.prepare()

    def marks(frames):
        return {frame.tobytes() for frame in frames}

    train, test = (marks(p.frames.read(p.rows)) for p in map(shared.part, ("train", "test")))
    assert marks(frame for x, _ in shared.batches((0, 1), 32, 0, 3) for frame in x) == train
    assert len(train) == 100 and not train & test and shared.frames.classes == ("BPSK", "QPSK")


def test_methods_are_chosen_by_group_name_or_file_and_listed(cli):
    chosen = entries(load_comparison("fso", ["Likelihood, hlrt", "quickstart,shipped:vlc-cnn"]))
    assert [e.name for e in chosen] == [*groups()["likelihood"], "quickstart", "shipped-vlc-cnn"]
    assert set(groups()["classifiers"]) < set(cli("list", "--json").json["methods"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["quikstart"], "did you mean quickstart?"),
        (["fso", "-m", "cumulant-svm"], "did you mean cumulants-svm?"),
        (["fso", "--only", "BPSK,FM"], "has no class 'FM'"),
        (["fso", "--only", "BPSK"], "two or more classes"),
        (["fso", "--set", "signals.snr=3"], "did you mean snrs?"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(cli, tmp_path, arguments, message):
    assert message in cli("compare", *arguments, "-o", tmp_path / "out").refusal()
    assert not (tmp_path / "out").exists()


def test_other_folders_are_left_alone(compared, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for folder in (tmp_path, compared[0] / "out" / "methods" / "tiny"):
        with pytest.raises(InputError, match="give -o"):
            compare(load_comparison("fso", ["hlrt"]), folder)
    assert (tmp_path / "report.html").read_text() == "mine"
    for folder in (compared[0] / "out", compared[0] / "out" / "methods" / "tiny"):
        with pytest.raises(InputError, match="another kind of run"):
            fit(load_any_recipe("hlrt"), folder)


def test_a_network_is_not_run_into_a_comparisons_folder(compared, cli):
    folder, _ = compared
    page = (folder / "out" / "report.html").read_bytes()
    assert "holds a comparison" in cli("run", folder / "tiny.toml", "-o", folder / "out").refusal()
    assert (folder / "out" / "report.html").read_bytes() == page


def test_a_failure_is_reported_without_the_users_folders(tmp_path):
    (path := tmp_path / "private" / "cut.onnx").parent.mkdir()
    path.write_bytes(b"not a model")
    comparison = load_comparison("fso", [str(path)], {"data.test_frames": 60})
    (failure,) = compare(comparison, tmp_path / "out")["failed"]
    assert failure["error"].startswith("cut.onnx: it is cut short")
    assert "private" not in (tmp_path / "out" / "report.html").read_text()


def test_every_papers_comparison_and_the_default_resolve():
    for target in ("fso", *PAPERS.glob("*.toml")):
        comparison = load_comparison(target)
        assert [entry.trained or entry.recipe(comparison) for entry in entries(comparison)]


def test_the_area_under_the_roc_equals_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    scores = np.rint(rng.normal(size=(200, 2)) + np.eye(2)[y])
    expected = roc_auc_score(y, scores[:, 1] - scores[:, 0])
    assert area_under_roc(scores, np.eye(2, dtype=bool)[y]) == pytest.approx(expected)


def two_tones(**changes):
    """Two classes of nearly one point each, whose error rate is that of antipodal signalling."""
    points = {"up": [[1, 0], [1, 1e-6]], "down": [[-1, 0], [-1, 1e-6]]}
    return preset("quickstart").changed(
        classes=list(points), constellations=points, snrs=[-21], length=64, **changes
    )


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, lambda energy: stats.norm.cdf(np.sqrt(2 * energy))),
        (
            {"medium": "light", "channel": [], "waveform": {"subcarrier": 0.25}},
            lambda energy: stats.norm.cdf(np.sqrt(energy)),
        ),
        (
            {"channel": [{"effect": "snr_reference"}, {"effect": "multipath"}]},
            lambda energy: (1 + np.sqrt(energy / (1 + energy))) / 2,
        ),
    ],
    ids=["noise", "light", "Rayleigh"],
)
def test_the_ceiling_equals_the_closed_form(changes, expected):
    found = ceiling(two_tones(**changes), 20_000, 0)
    assert found["is_bound"] and found["accuracy"] == pytest.approx(
        expected(64 * 10**-2.1), abs=0.008
    )


def test_the_ceiling_says_when_it_is_no_bound():
    distorted = ceiling(preset("vlc-qam").changed(length=32), 100, 0)
    assert not distorted["is_bound"] and "led" in distorted["ignored"]
    assert "no two classes" in ceiling(preset("radar-comms"), 100, 0)["unavailable"]
    assert "true SNR" in ceiling(preset("vlc-led"), 100, 0)["unavailable"]


def result(name, low, high, frames):
    accuracy, simple = (low + high) / 2, name == "cumulants"
    return {
        **{"name": name, "kind": "classical" if simple else "network", "frames": frames},
        **{"front_ends": [name], "features_used": 5, "training_frames": 9, "accuracy": accuracy},
        **{"by_snr": {"0": low, "10": high}, "from_snr": {"0": accuracy, "10": high}},
    }


@pytest.mark.parametrize(
    ("low", "high", "frames", "suffice", "words"),
    [
        (0.79, 0.98, 5000, True, "would do instead of a network"),
        (0.5, 0.99, 5000, False, "only from 10 dB up"),
        (0.5, 0.8, 5000, False, "would not do"),
        (0.79, 0.98, 30, None, "too few test frames"),
    ],
)
def test_the_verdict(low, high, frames, suffice, words):
    simple = result("cumulants", low, high, frames)
    found = verdict([simple, result("cnn", 0.8, 0.99, frames)])
    assert found["cumulants_suffice"] is suffice and words in found["text"]
    assert verdict([simple]) is None and json.dumps(found)
