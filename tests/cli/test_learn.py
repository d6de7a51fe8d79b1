import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy.signal import resample

import modrec
from modrec.datasets.synthetic import preset_frames
from modrec.emulator.statistics import stored_statistics
from modrec.flow.answers import read_answers, write_answers
from modrec.flow.learn import learn
from modrec.flow.recipe_files import load_recipe
from modrec.flow.run import run
from modrec.intnet.modelfile import read_model, shipped_models
from modrec.learning.memory import load_memory
from modrec.learning.settings import LearnSettings
from modrec.signals import preset
from tests.support.recipes import TINY

SHORT = preset("quickstart").changed(snrs=[20], length=64)
FORKABLE = {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1", "NUMBA_THREADING_LAYER": "workqueue"}
QUICK = ("--steps", 100, "--learning-rate", 0.08, "--json")


def made(signals, count, seed=1):
    frames = preset_frames(signals, count, seed)
    return {"X": frames.read(range(count)), "y": frames.y, "classes": frames.classes}


def saved(path, signals, count, seed=1):
    np.savez(path, **made(signals, count, seed))
    return path


def accuracy(model, signals, count=300):
    frames, loaded = made(signals, count, seed=99), modrec.load(model)
    guesses = np.array(loaded.classes)[loaded.predict(frames["X"])]
    return np.mean(guesses == np.array(frames["classes"])[frames["y"]])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A run on a file of three classes, and files of two more."""
    folder = tmp_path_factory.mktemp("data")
    (folder / "tiny.toml").write_text(TINY)
    old = saved(folder / "old.npz", SHORT.changed(classes=["BPSK", "QPSK", "FM"]), 3000)
    run(load_recipe(folder / "tiny.toml", data=old), folder / "run", until="export")
    for name in ("OOK", "2FSK"):
        saved(folder / f"{name}.npz", SHORT.changed(classes=[name]), 300)
    return folder


@pytest.fixture
def model(data, tmp_path):
    folder = tmp_path / "models"
    folder.mkdir()
    for path in [*(data / "run").glob("memory-*.npz"), data / "run" / "model.onnx"]:
        shutil.copy(path, folder)
    return folder / "model.onnx"


def test_a_model_trained_on_a_file_learns_twice_and_its_files_stay(cli, data, model):
    files, first, second = contents(model.parent), *map(model.with_name, ("a.onnx", "b.onnx"))
    result = cli("learn", model, data / "OOK.npz", "-o", first, *QUICK).json
    assert (result["new_classes"], result["frames"]["new"]) == (["OOK"], 60)
    assert result["before"]["new"] == 0
    assert result["after"]["new"] > 0.9
    assert result["after"]["old"] > result["before"]["old"] - 0.05
    assert files.items() < contents(model.parent).items()

    again = cli("learn", first, data / "2FSK.npz", "-o", second, "--memory", 200, *QUICK).json
    assert "OOK" in again["by_class"]["old"]
    assert accuracy(second, SHORT.changed(classes=["OOK", "BPSK"])) > 0.85
    assert set(stored_statistics(read_model(second))) == {"BPSK", "QPSK", "FM", "OOK", "2FSK"}
    assert Path(again["memory"]).stat().st_size < 200 * 64 * 4 + 10_000
    assert cli("verify", second, "--frames", 8).code == 0


def test_frames_are_in_the_model_file_only_on_request(cli, data, model, tmp_path):
    assert model.stat().st_size < 20_000
    for name, flags in (("plain", ()), ("whole", ("--embed-memory",))):
        path = tmp_path / name / "new.onnx"
        cli("learn", model, data / "OOK.npz", "-o", path, "--steps", 1, *flags)
        alone = read_model(shutil.copy(path, tmp_path / "alone.onnx"))
        assert (load_memory(alone) is not None) == (path.stat().st_size > 20_000) == bool(flags)


def test_without_its_memory_a_model_is_refitted_or_takes_old_frames(cli, data, model, tmp_path):
    alone = shutil.copy(model, tmp_path)
    command = ("learn", alone, data / "OOK.npz", "-o", tmp_path / "new.onnx", *QUICK)
    result = cli(*command).json
    assert (result["method"], result["layers"]) == ("refit", ["classifier"])
    assert "is not beside it" in result["notes"][0]
    assert result["after"]["new"] > 0.8
    assert "--old" in cli(*command, "--method", "bic").refusal()
    result = cli(*command, "--method", "bic", "--old", data / "old.npz").json
    assert min(result["after"]["old"] / result["before"]["old"], result["after"]["new"]) > 0.85


def test_unknown_metadata_is_kept(cli, data, model):
    graph = onnx.load(model)
    ours = json.loads(graph.metadata_props[0].value) | {"site": {"mast": 7}}
    onnx.helper.set_model_props(graph, {"modrec": json.dumps(ours), "licence": "ours"})
    onnx.save(graph, model)
    cli("learn", model, data / "OOK.npz", "-o", new := model.with_name("new.onnx"), "--steps", 1)
    assert read_model(new).metadata.site == {"mast": 7}
    assert "licence" in [item.key for item in onnx.load(new).metadata_props]


def test_bad_input_is_refused_and_nothing_is_written(cli, data, model, tmp_path):
    files, ook, new = contents(model.parent), data / "OOK.npz", model.with_name("new.onnx")
    (link := tmp_path / "link.onnx").symlink_to(model)
    np.save(bare := tmp_path / "bare.npy", made(SHORT, 9)["X"])
    longer = saved(tmp_path / "long.npz", SHORT.changed(length=128), 24)
    for arguments, words in [
        ((ook, "-o", model), "the model to start from"),
        ((ook, "-o", link), "the model to start from"),
        ((ook, "-o", ook), "name a .onnx file"),
        ((ook, "-o", new, "--method", "best"), "'icarl'"),
        ((ook, "-o", new, "--method", "adapt"), "cannot add the class OOK"),
        ((ook, "-o", new, "--label", "FM"), "labels of its own"),
        ((ook, "-o", new, "--memory", 10**9), "the limit"),
        ((bare, "-o", new, "--method", "bic"), "has no labels"),
        ((longer, "-o", new), "give --length 64"),
    ]:
        assert words in cli("learn", model, *arguments).refusal()
    assert contents(model.parent) == files
    (memory,) = model.parent.glob("memory-*")
    memory.write_bytes(memory.read_bytes()[:-1])
    assert (
        f"{memory}: the model's memory is damaged" in cli("learn", model, ook, "-o", new).refusal()
    )


def test_only_a_learned_model_is_replaced(cli, data, model, tmp_path):
    command = ("learn", model, data / "OOK.npz", "-o", tmp_path / "new.onnx", *QUICK)
    shutil.copy(model, tmp_path / "new.onnx")
    assert "`learn` did not write it" in cli(*command).refusal()
    assert (tmp_path / "new.onnx").read_bytes() == model.read_bytes()
    (tmp_path / "new.onnx").unlink()
    assert cli(*command).json["new_classes"] == cli(*command).json["new_classes"] == ["OOK"]


def test_a_kill_or_a_full_disk_leaves_the_previous_model_and_memory_whole(data, model, tmp_path):
    learn(model, data / "OOK.npz", model.with_name("live.onnx"), LearnSettings(steps=2))
    files = contents(model.parent)
    script = Path(__file__).parents[1] / "support" / "interrupted_learning.py"
    output = subprocess.check_output(
        [sys.executable, "-P", script, model.parent, data / "2FSK.npz"],
        env=os.environ | FORKABLE,
        text=True,
    )
    statuses = {name: int(status) for name, status in map(str.split, output.splitlines())}
    assert sorted(statuses.values()) == [-25] * 2 + [-9] * 4 + [0] + [3] * 2
    for name, status in statuses.items():
        left, live = contents(tmp_path / name), read_model(tmp_path / name / "live.onnx")
        assert ("2FSK" in live.classes, len(load_memory(live).classes)) == (status == 0, 4)
        assert status == 0 or files.items() <= left.items()
        assert status != 3 or left == files


def test_a_shipped_model_learns_a_capture_at_another_rate_and_frequency(cli, tmp_path):
    signals = preset("radioml2018").changed(classes=["8QAM"], snrs=[10], length=16_384)
    x = made(signals, 6)["X"]
    bursts = resample(x[:, 0] + 1j * x[:, 1], 24_576, axis=1)
    (bursts * np.exp(0.4j * np.pi * np.arange(24_576))).astype("c8").tofile(
        tmp_path / "a.sigmf-data"
    )
    edges = {"core:freq_lower_edge": 100.14e6, "core:freq_upper_edge": 100.26e6}
    marks = [
        {"core:sample_start": n * 24_576, "core:sample_count": 24_576, "core:label": "qam8"} | edges
        for n in range(6)
    ]
    meta = {
        "global": {"core:datatype": "cf32_le", "core:sample_rate": 1e6},
        "captures": [{"core:sample_start": 0, "core:frequency": 100e6}],
        "annotations": marks,
    }
    (capture := tmp_path / "a.sigmf-meta").write_text(json.dumps(meta))
    new = tmp_path / "new.onnx"
    result = cli("learn", "radioml-tiny", capture, "-o", new, "--method", "refit", "--json").json
    assert result["new_classes"] == ["8QAM"]
    assert result["after"]["old"] > result["before"]["old"] - 0.02
    # Frames at the model's own rate are recognised only if the capture's were brought to it.
    assert accuracy(new, signals.changed(length=1024), 50) > 0.8


def test_a_new_channel_without_labels_and_then_with_suggested_ones(cli, tmp_path):
    water = preset("vlc-underwater").changed(classes=modrec.load("vlc-cnn").classes)
    frames, test = made(water, 800), saved(tmp_path / "test.npz", water, 1500, seed=2)
    np.save(pool := tmp_path / "pool.npy", frames["X"])
    command = ("learn", "vlc-cnn", pool, "-o", tmp_path / "new.onnx", "--test", test)
    result = cli(*command, "--steps", 300, "--json").json
    assert (result["method"], result["memory"]) == ("adapt", None)
    assert result["after"]["known"] > result["before"]["known"] + 0.03
    assert result["after"]["old"] > result["before"]["old"] - 0.04

    table = tmp_path / "labels.csv"
    cli("suggest", "vlc-cnn", pool, "--count", 20, "-o", table)
    assert "label column is empty" in cli(*command, "--answers", table).refusal()
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [int(row["start"]) for row in rows] == [1024 * int(row["frame"]) for row in rows]
    # As a European spreadsheet saves it.
    lines = [f"{row['frame']};{frames['classes'][int(row['frame']) % 5].lower()}" for row in rows]
    table.write_bytes("\r\n".join(["Frame;Label", *lines, ";"]).encode("utf-8-sig"))
    more = cli("suggest", "vlc-cnn", pool, "--count", 20, "-o", table, "--json").json["frames"]
    assert not {row["frame"] for row in more} & {int(row["frame"]) for row in rows}
    assert table.read_text().count("qam\n") == 20
    result = cli(*command, "--answers", table, "--steps", 1, "--json").json
    assert (result["method"], result["new_classes"]) == ("adapt", [])
    assert sum(map(len, load_memory(read_model(result["output"])).exemplars.values())) == 20


@pytest.mark.parametrize("name", ["general", "vlc-reservoir"])
def test_a_shipped_model_learns_twenty_frames_with_no_other_file(cli, name, tmp_path):
    source, length = shipped_models()[name].read_bytes(), read_model(name).front_end.length
    light = name.startswith("vlc")
    signals = preset("vlc-led" if light else "radioml2018")
    signals = signals.changed(classes=["8PSK" if light else "8QAM"], snrs=[20], length=length)
    np.save(frames := tmp_path / "frames.npy", made(signals, 20)["X"])
    new = tmp_path / "new.onnx"
    flags = ("--label", signals.classes[0], "--steps", 60, "--json")
    result = cli("learn", name, frames, "-o", new, *flags).json
    assert result["after"]["old"] > result["before"]["old"] - 0.05
    assert accuracy(new, signals, 50) > 0.7
    assert read_model(new).metadata.bursts == read_model(name).metadata.bursts
    assert shipped_models()[name].read_bytes() == source


def test_the_bursts_of_a_bare_recording_are_found_and_named(cli, tmp_path):
    signals = preset("radioml2018").changed(classes=["QPSK"], snrs=[20], length=8192)
    (i, q), rng = made(signals, 1)["X"][0], np.random.default_rng(0)
    samples = rng.normal(size=2 * 40_000).view(complex) / 30
    samples[20_000:28_192] += (i + 1j * q) * np.exp(1j * np.arange(8192))
    samples.astype("c8").tofile(recording := tmp_path / "air.cf32")
    rows = cli("suggest", "radioml-tiny", recording, "--count", 3, "--json").json["frames"]
    assert [row["guess"] for row in rows] == ["QPSK"] * 3
    assert all(abs(row["start"] - 20_000) + abs(row["length"] - 8192) < 600 for row in rows)


def test_a_title_above_the_table_is_passed_over_and_kept(tmp_path):
    (table := tmp_path / "a.csv").write_text("sep=;\nTuesday's dive\n\nFrame;Label\n3;16QAM\n")
    rows = read_answers(table, 10)
    assert rows == {3: {"frame": "3", "label": "16QAM"}}
    write_answers(table, list(rows.values()))
    assert table.read_text().startswith("Tuesday's dive\n\nframe,")


def test_a_class_name_stays_text_in_the_table(tmp_path):
    write_answers(table := tmp_path / "a.csv", [{"frame": 0, "label": "=1+1", "note": "mine"}])
    assert table.read_text().endswith("'=1+1,mine\n")
    assert read_answers(table, 1)[0]["label"] == "=1+1"


def test_a_class_kept_as_a_mixture_outlives_the_next_update(cli, tmp_path):
    model, link = "vlc-cnn", preset("vlc-qam").changed(snrs=[21])
    for name in ("8PSK", "BPSK"):
        frames = saved(tmp_path / f"{name}.npz", link.changed(classes=[name]), 200)
        command = ("learn", model, frames, "-o", tmp_path / f"{name}.onnx", "--memory", 40, *QUICK)
        model = cli(*command).json["output"]
    memory = load_memory(read_model(model))
    assert (set(memory.mixtures.classes), memory.exemplars) == ({5, 6}, {})
    assert accuracy(model, link.changed(classes=["8PSK", "BPSK", "16QAM"]), 90) > 0.9
    # Its mixture says nothing of what earlier layers take.
    assert "no frames of 8PSK" in cli(*command, "--layers", 4).refusal()
