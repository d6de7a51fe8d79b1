"""A shipped model learns formats that it has never seen."""

import resource
import shutil
import signal
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from modrec.datasets.synthetic import preset_frames
from modrec.errors import InputError, ModrecError
from modrec.fewshot.archive import read_archive, write_archive
from modrec.intnet.modelfile import load_graph, read_model, write_model
from modrec.pynq_runtime import Classifier
from modrec.pynq_runtime.learned import integer_head, trained_readout
from modrec.signals import preset
from tests.support.board_python import board_python
from tests.support.bundles import make_bundle, stand_in_backends

OLD = ("4QAM", "8QAM", "16QAM", "32QAM", "64QAM")
WRITABLE = {"backend": "rtl", "writable_head": True, "hidden_in_result": True, "spare_classes": 2}


@cache
def frames(name, count=20, seed=1):
    return preset_frames(preset("vlc-qam").changed(classes=[name]), count, seed, snr=20).read(
        range(count)
    )


def recall(classifier, name):
    return np.mean(np.array(classifier.classify(frames(name, 40, 2)).labels) == name)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    model, folder = read_model("vlc-cnn"), tmp_path_factory.mktemp("learners")
    return {
        "host": make_bundle(model, folder / "host", host_head=True),
        "writable": make_bundle(model, folder / "writable", **WRITABLE),
    }


@pytest.fixture
def learner(built, tmp_path):
    return lambda kind="host": shutil.copytree(built[kind], tmp_path / kind)


@pytest.fixture
def saved(learner):
    """A bundle that has learned 8PSK."""
    with Classifier(folder := learner(), "emulator") as classifier:
        classifier.learn(frames("8PSK"), "8PSK")
        classifier.save()
    return folder


@pytest.mark.parametrize(("kind", "device"), [("host", "emulator"), ("writable", "board")])
def test_it_learns_in_mid_stream_and_remembers_after_a_restart(pynq, learner, kind, device):
    folder, probe = learner(kind), frames("16QAM")[:4]
    with Classifier(folder, device) as classifier:
        stream = classifier.stream([probe] * 3)
        before = next(stream)
        lesson = classifier.learn(frames("16APSK"), "apsk-16")
        in_flight, after = stream
        assert (lesson.label, lesson.frames, lesson.recognised) == ("16APSK", 20, 1)
        assert (in_flight.classes, after.classes) == (OLD, (*OLD, "16APSK"))
        logits = [result.scores * result.output_scale for result in (before, in_flight, after)]
        assert np.array_equal(logits[0], logits[1])
        assert np.allclose(logits[0], logits[2][:, :5], rtol=1e-12)
        assert min(recall(classifier, name) for name in classifier.classes) >= 0.95
        assert classifier.save() == folder / "learned.npz"
        classifier.learn(frames("8PSK"), "8PSK")
        unbroken = classifier.scores(probe)
        assert device == "emulator" or pynq.fabric.downloads == 1
    with Classifier(folder, device) as classifier:
        assert np.array_equal(classifier.scores(probe), after.scores)
        classifier.learn(frames("8PSK"), "8PSK")
        assert np.array_equal(classifier.scores(probe), unbroken)


def test_lessons_add_up_and_can_be_undone(learner, tmp_path):
    folder, probe, kept = learner("writable"), frames("8PSK"), tmp_path / "site one"
    with Classifier(folder, "emulator", learned=kept) as classifier:
        trained = classifier.scores(probe)
        classifier.learn(frames("4PAM"), "4PAM")
        classifier.learn(probe[:5], "8PSK")
        assert classifier.learn(probe[5:], "8PSK").frames == 20
        with pytest.raises(InputError, match=r"room for 7 classes.*--spare-classes"):
            classifier.learn(frames("16APSK"), "16APSK")
        with pytest.raises(InputError, match="16APSK was not learned here, where 4PAM, 8PSK was"):
            classifier.forget("16APSK")
        classifier.forget("pam4")
        assert (classifier.classes, recall(classifier, "8PSK")) == ((*OLD, "8PSK"), 1)
        assert classifier.save() == kept
        classifier.switch(folder)
        assert classifier.classes == OLD
        classifier.switch(folder, kept)
        assert classifier.classes == (*OLD, "8PSK")
        classifier.forget()
        assert np.array_equal(classifier.scores(probe), trained)
        classifier.save()
    assert Classifier(folder, "emulator", learned=kept).classes == OLD


def test_rows_too_large_for_the_fabric_are_scaled_down_together(learner):
    bundle = Classifier(learner(), "emulator").bundle
    head = integer_head(trained_readout(bundle), bundle.output_scale, max_weight=15)
    assert np.abs(head.weights).max() == 15
    assert np.abs(head.weights - head.gain * bundle.head.weights).max() <= 0.5


def test_what_cannot_be_learned_is_refused_with_a_remedy(learner, bundle):
    for kind, remedy in (
        ("finn", "with --host-head"),
        ("rtl", "with --writable-head --hidden-in-result --spare-classes"),
        ("finn-host-head", "no statistics .* --statistics FRAMES"),
    ):
        with pytest.raises(InputError, match=f"cannot learn.*{remedy}"):
            Classifier(bundle(kind), "emulator").learn(frames("8PSK"), "8PSK")
    classifier = Classifier(learner(), "emulator")
    with pytest.raises(InputError, match="no frames"):
        classifier.learn(frames("8PSK")[:0], "8PSK")
    classifier.set_head(-classifier.head.weights, classifier.head.bias, OLD)
    with pytest.raises(InputError, match="set_head has replaced the last layer"):
        classifier.learn(frames("8PSK"), "8PSK")


def test_a_model_from_before_statistics_gets_them_from_frames(cli, tmp_path):
    model, old, data = read_model("vlc-cnn"), tmp_path / "old.onnx", tmp_path / "frames.npz"
    write_model(load_graph(model.path), model.metadata.model_copy(update={"statistics": None}), old)
    assert cli("synth", "vlc-qam", "-o", data, "--frames", 500).code == 0
    command = "build", old, "--statistics", data, "--no-bitstream", "-o", tmp_path / "bundle"
    with stand_in_backends():
        assert "a bundle that can learn; add --host-head" in cli(*command).refusal()
        assert cli(*command, "--host-head").code == 0
    with Classifier(tmp_path / "bundle", "emulator") as classifier:
        classifier.learn(frames("8PSK"), "8PSK")
        assert min(recall(classifier, name) for name in classifier.classes) >= 0.95


def test_a_full_disk_leaves_the_earlier_update_whole(saved):
    before, limits = sorted(saved.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    with Classifier(saved, "emulator") as classifier:
        classifier.learn(frames("4PAM"), "4PAM")
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            with pytest.raises(ModrecError, match="what was saved before is whole"):
                classifier.save()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert sorted(saved.iterdir()) == before
        assert Classifier(saved, "emulator").classes == (*OLD, "8PSK")
        classifier.save()
    assert Classifier(saved, "emulator").classes == (*OLD, "8PSK", "4PAM")


TEACH = """
import resource, signal, sys
from pathlib import Path
import numpy as np
from modrec.fewshot.moments import Moments
from modrec.pynq_runtime.bundle import read_bundle
from modrec.pynq_runtime.learned import read_learned, save_learned
path, bundle = Path("learned.npz").absolute(), read_bundle(".")
readout = read_learned(path, bundle).teach("4PAM", Moments.of(np.load("hidden.npy")))
if sys.argv[1:]:  # The kernel kills the process in the middle of its write.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
save_learned(path, bundle, readout)
"""


def test_a_kill_leaves_it_whole_too_and_a_boards_python_learns_the_same(saved):
    classifier = Classifier(saved, "emulator")
    np.save(saved / "hidden.npy", classifier.hidden(frames("4PAM")))
    killed = subprocess.run([sys.executable, "-c", TEACH, "die"], cwd=saved)
    assert killed.returncode == -signal.SIGXFSZ
    assert Classifier(saved, "emulator").classes == (*OLD, "8PSK")

    subprocess.run([board_python(), "-c", TEACH], cwd=saved, check=True)
    classifier.learn(frames("4PAM"), "4PAM")
    there = Classifier(saved, "emulator").head
    assert np.abs(there.weights - classifier.head.weights).max() <= 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2.*upgrade"),
        ({"model_sha256": "0"}, "learned on another model"),
        ({"bias": np.full(6, np.nan)}, "is damaged"),
        ({"names": np.array(["another"])}, "is damaged"),
        ({"classes": np.array(list("abcdef"))}, "is damaged"),
        ({"taught": np.inf}, "is damaged"),
        (None, "is damaged"),
    ],
)
def test_an_update_that_cannot_be_used_stops_the_load(saved, change, message):
    path = saved / "learned.npz"
    if change:
        write_archive(path, read_archive(path) | change)
    else:
        path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(InputError, match=rf"learned\.npz.*{message}.*move"):
        Classifier(saved, "emulator")


def test_a_rebuild_keeps_the_update_in_use_only_while_it_fits(saved):
    make_bundle(read_model("vlc-cnn"), saved, **WRITABLE)
    assert recall(Classifier(saved, "emulator"), "8PSK") == 1
    make_bundle(read_model("vlc-tiny"), saved, host_head=True)
    assert Classifier(saved, "emulator").classes == OLD
    assert (saved / "learned-old1.npz").exists()
