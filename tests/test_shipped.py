"""The shipped models keep their promises, on frames of a seed that training never used."""

import numpy as np
import pytest

import modrec
from modrec.datasets.opening import open_frames
from modrec.datasets.synthetic import preset_frames
from modrec.flow.recipe_files import load_recipe
from modrec.flow.verify import verify_model
from modrec.intnet.area_estimate import estimate_area
from modrec.intnet.costs import totals
from modrec.intnet.modelfile import read_model, shipped_models
from modrec.report.evaluation import evaluate

# The least accuracy at an SNR label.
FLOORS = {
    "general": (22, 0.9),
    "radioml-best": (20, 0.96),
    "radioml-ternary": (20, 0.94),
    "radioml-tiny": (20, 0.94),
    "vlc-cnn": (15, 0.99),
    "vlc-reservoir": (25, 0.98),
    "vlc-tiny": (15, 0.99),
}


@pytest.mark.parametrize("name", FLOORS)
def test_accuracy_exactness_recipe_and_card(name, cli):
    model, recipe, (snr, floor) = modrec.load(name), load_recipe(name), FLOORS[name]
    frames = preset_frames(recipe.signals.resolve(), 1200, 99, snr=snr)
    assert evaluate(model, frames)["accuracy"] >= floor
    assert verify_model(model, count=24, frames=frames.read(range(16)), finn=False)["agree"]
    assert type(recipe).model_validate(model.file.metadata.recipe) == recipe
    assert f"# {name}\n" in cli("inspect", name).out


def test_they_are_listed_and_a_wrong_name_lists_them(cli):
    assert set(shipped_models()) == set(cli("list", "--json").json["models"]) == set(FLOORS)
    assert "radioml-best, radioml-ternary" in cli("verify", "radioml").refusal()


@pytest.mark.parametrize(("name", "most"), [("radioml-tiny", 0.008), ("radioml-best", 0.016)])
def test_itu_scores(name, most):
    assert totals(read_model(name).layers)["itu_score"] <= most


def test_every_ternary_layer_is_ternary():
    assert {layer.weight_bits for layer in read_model("radioml-ternary").layers} == {2}


@pytest.mark.parametrize(
    ("name", "rate", "most"),
    [("radioml-tiny", 1, 12_000), ("radioml-ternary", 2, 30_000), ("radioml-best", 8, 60_000)],
)
def test_estimated_area(name, rate, most):
    assert estimate_area(read_model(name).network, rate).lut <= most


def test_real_signals_that_no_model_was_trained_on(shared_data):
    radio = open_frames(shared_data / "frames" / "radioml2018_four_frames.npz")
    assert evaluate(modrec.load("radioml-best"), radio)["accuracy"] == 1
    symbols = np.load(shared_data / "captures" / "visible_light_64qam.npy") @ [1, 1j]
    model = modrec.load("vlc-cnn")
    assert {model.classes[label] for label in model.predict(symbols.reshape(-1, 1024))} == {"64QAM"}
