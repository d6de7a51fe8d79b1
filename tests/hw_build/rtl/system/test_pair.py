"""Two models in one design: its Verilog, and the runtime that chooses between them."""

from dataclasses import replace

import numpy as np
import pytest

import modrec
from modrec.errors import InputError
from modrec.hw_build import BuildOptions, build
from modrec.hw_build.rtl.shell.top import TOP, Accelerator
from modrec.hw_build.rtl.sim.testbench import Testbench
from modrec.hw_build.rtl.sources import read_sources
from modrec.hw_build.rtl.verify import verify_bundle, verify_design
from modrec.hw_build.rtl.verilator import lint
from modrec.intnet.costs import totals
from modrec.intnet.modelfile import read_model
from modrec.intnet.network import Network
from modrec.intnet.ops import Conv
from modrec.pynq_runtime import Classifier, Switching
from modrec.pynq_runtime.switching import Switch
from tests.support.bundles import received_frames
from tests.support.networks import random_codes
from tests.support.qonnx_graphs import write_model
from tests.support.rtl import linear_network

CHEAP, FRAMES = linear_network(features=2), received_frames(24)


def deeper(network, layers):
    """It answers frames later than a network without these layers."""
    x, mixing = network.output, np.eye(4, dtype=int) - np.eye(4, k=1, dtype=int)
    for _ in range(layers):
        x = Conv(name="more", source=x, weights=mixing[:, None, None], bias=np.arange(4))
    return Network(x)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, precise = tmp_path_factory.mktemp("models"), deeper(linear_network(features=3), 3)
    made = {"precise": precise, "cheap": CHEAP, "short": linear_network(16, features=2)}
    return {name: read_model(write_model(n, folder / f"{name}.onnx")) for name, n in made.items()}


@pytest.fixture(scope="module")
def pair(models, tmp_path_factory):
    folder, options = (
        tmp_path_factory.mktemp("pair"),
        BuildOptions(backend="rtl", samples_per_clock=4, yosys=False),
    )
    build(models["precise"], options, folder, cheap=models["cheap"])
    return folder


def test_both_models_are_verified_and_the_selector_reaches_the_processor(pair, cli):
    checks = cli("verify", pair, "--frames", 60, "--json").json["checks"]
    assert {"cheap model, emulator", "verilator, changes of model"} < set(checks)
    assert checks["verilator, cheap model"] == {"frames": 60, "mismatches": 0, "must_agree": True}
    assert lint(read_sources(pair / "hardware"), TOP) == []
    assert "classifier/s_axi\n" in (pair / "hardware" / "design.tcl").read_text()


def test_the_check_notices_another_cheap_model(pair, monkeypatch):
    def wrong(path):
        model = read_model(path)
        return replace(model, network=deeper(CHEAP, 1)) if path.stem == "cheap" else model

    monkeypatch.setattr("modrec.hw_build.rtl.verify.read_model", wrong)
    failed = {name for name, count in verify_bundle(pair, frames=8).checks.items() if count}
    assert failed == {"cheap model", "changes of model"}


def test_results_keep_their_order_when_frames_are_single_beats_and_the_cheap_one_is_slower():
    precise = linear_network(4, features=2)
    cheap, rng = deeper(precise, 4), np.random.default_rng(0)
    bench = Testbench.of_design(Accelerator(precise, 4, cheap=cheap))
    examples = random_codes(precise, 8, rng)
    outcome = verify_design(bench, precise, None, examples, frames=50, cheap=cheap)
    assert (outcome.mismatches, outcome.cycles_per_frame) == (0, 1)


@pytest.mark.parametrize("device", ["rtl", "emulator"])
def test_each_frame_has_the_scores_of_the_model_that_was_chosen(pair, models, device):
    precise, cheap = (modrec.load(models[name].path) for name in ("precise", "cheap"))
    costs = [totals(model.file.layers)["bit_operations"] for model in (precise, cheap)]
    quality = np.repeat([20, 11, 5, 11, 13, 9], 4)
    wanted = np.repeat([False, False, True, True, False, True], 4)
    with Classifier(pair, device, max_frames=5) as classifier:
        classifier.switching = Switching(by="quality", low=10, high=12, window=1)
        results = list(classifier.stream(np.split(FRAMES, 4), np.split(quality, 4)))
        assert np.array_equal(np.concatenate([result.precise for result in results]), wanted)
        expected = np.where(wanted[:, None], precise.scores(FRAMES), cheap.scores(FRAMES))
        assert np.array_equal(np.concatenate([result.scores for result in results]), expected)
        assert sum(result.bit_operations for result in results) == 12 * sum(costs)
        classifier.switching = None
        assert np.array_equal(classifier.scores(FRAMES), precise.scores(FRAMES))


def test_by_confidence_the_precise_model_gets_the_frames_that_leave_doubt(
    pair, models, monkeypatch
):
    with Classifier(pair, "emulator") as classifier:
        assert classifier.switching == Switching()
        costs = classifier.bundle.pair._replace(cheap_output_scale=0.002)
        monkeypatch.setitem(vars(classifier.bundle), "pair", costs)
        odds = np.exp(0.002 * modrec.load(models["cheap"].path).scores(FRAMES))
        confidence = odds.max(1) / odds.sum(1)
        middle = np.median(confidence)
        classifier.switching = Switching(low=middle, high=middle, window=1)
        result = classifier.classify(FRAMES)
        assert np.array_equal(result.precise, confidence < middle)
        assert np.allclose(
            result.probabilities.max(1)[~result.precise], confidence[~result.precise]
        )
        both = 24 * costs.cheap_bit_operations + 12 * costs.precise_bit_operations
        assert result.bit_operations == both
        assert classifier.classify(FRAMES[:0]).labels == []
        with pytest.raises(InputError, match="a quality is only used after"):
            classifier.classify(FRAMES, quality=20)
        classifier.switching = Switching(by="quality", low=10, high=12)
        for quality in (None, np.nan, [1, 2], "good"):
            with pytest.raises(InputError, match="one for each of the 24 frames"):
                classifier.classify(FRAMES, quality)


def test_hysteresis_stops_chatter_whatever_the_batches():
    readings = np.linspace(0, 30, 3000) + np.random.default_rng(0).normal(0, 1, 3000)
    plain, calm = Switching(by="quality", low=15, high=15), Switching(by="quality", low=14, high=16)
    assert np.diff(Switch(plain).choose(readings)).sum() > 5
    whole, switch = Switch(calm).choose(readings), Switch(calm)
    assert np.diff(whole).sum() == 1
    assert np.array_equal(np.concatenate([*map(switch.choose, np.split(readings, 600))]), whole)


@pytest.mark.parametrize(
    "settings",
    [{"by": "snr"}, {"by": "quality"}, {"low": 0.99}, {"low": 9, "high": 12}, {"window": 0}],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(InputError):
        Switching(**settings)


@pytest.mark.parametrize(
    ("precise", "cheap", "options", "message"),
    [
        ("precise", "cheap", ["--backend", "finn"], "needs --backend rtl"),
        ("precise", "cheap", ["--board", "ULX3S-85F"], "a Zynq board"),
        ("precise", "cheap", ["--writable-head"], "or without --cheap"),
        ("precise", "vlc-tiny", [], "has the classes 4QAM"),
        ("precise", "short", [], "different inputs"),
        ("cheap", "precise", [], "give the cheaper of the two to --cheap"),
    ],
)
def test_models_that_cannot_pair_are_refused(
    cli, models, tmp_path, precise, cheap, options, message
):
    cheap = models[cheap].path if cheap in models else cheap
    command = "build", models[precise].path, "--cheap", cheap, "--backend", "rtl", *options
    assert message in cli(*command, "-o", tmp_path).refusal()
