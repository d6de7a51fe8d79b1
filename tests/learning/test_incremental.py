import numpy as np
import pytest
import torch

import modrec
from modrec.datasets.synthetic import preset_frames
from modrec.flow.verify import verify_model
from modrec.intnet.modelfile import read_model, write_model
from modrec.learning.active import margins, worth_labelling
from modrec.learning.adaptation import consensus
from modrec.learning.herding import herded
from modrec.learning.incremental import learn_classes
from modrec.learning.memory import Memory, Packed, load_memory
from modrec.learning.mixtures import Mixtures
from modrec.learning.practice import Schedule
from modrec.learning.remembering import remembered, streamed
from modrec.learning.trainable import Trainable
from modrec.signals import preset

FILE = read_model("vlc-cnn")
CLASSES = (*FILE.classes, "8PSK")


@pytest.fixture(scope="module")
def frames():
    return preset_frames(preset("vlc-qam").changed(classes=CLASSES, snrs=[18, 24]), 1800, 7)


@pytest.fixture(scope="module")
def examples(frames):
    return streamed(Trainable(FILE), frames, np.arange(len(frames)))


def accuracies(frames, examples, method, folder):
    """On the old classes and the new one, by the emulator, from 20 exemplars of each old class."""
    model, train, y = Trainable(FILE), examples[:1200], frames.y[1200:]
    schedule = Schedule(steps=120, rate=0.08, batch=128)
    learn_classes(model, train[train.y < 5][:100], train[train.y == 5], method, schedule)
    metadata = FILE.metadata.model_copy(update={"classes": CLASSES})
    write_model(model.exact_graph(), metadata, folder / "new.onnx")
    learned = modrec.load(folder / "new.onnx")
    assert verify_model(learned, count=8, finn=False)["agree"]
    right = learned.predict(frames.read(range(1200, 1800))) == y
    return right[y < 5].mean(), right[y == 5].mean()


@pytest.mark.parametrize("method", ["replay", "icarl", "bic", "lucir", "joint"])
def test_a_method_learns_the_new_class_and_keeps_the_old(frames, examples, method, tmp_path):
    assert min(accuracies(frames, examples, method, tmp_path)) > 0.9


def test_fine_tuning_forgets(frames, examples, tmp_path):
    old, new = accuracies(frames, examples, "finetune", tmp_path)
    assert old < 0.5 < 0.95 < new


def test_herding_takes_the_row_that_brings_the_mean_nearest():
    x, chosen = np.random.default_rng(0).normal(size=(40, 5)), []
    for _ in range(10):
        free = [row for row in range(40) if row not in chosen]
        chosen.append(min(free, key=lambda r: np.linalg.norm(x[[*chosen, r]].mean(0) - x.mean(0))))
    assert herded(x, 10).tolist() == chosen
    assert sorted(herded(x, 99)) == list(range(40))


def clouds(rng):
    """Two clusters, in which the last value is nearly the sum of the others."""
    x = rng.normal(size=(3000, 11)) + rng.choice([-6, 6], (3000, 1))
    return np.c_[x, x.sum(1) + rng.normal(size=3000) / 10].astype(np.float32)


def test_draws_have_the_clusters_and_correlations_of_the_examples():
    rng = np.random.default_rng(0)
    x = clouds(rng)
    draws = Mixtures().with_class(0, x, rng).draw(0, 3000, rng)
    assert np.allclose(np.cov(draws.T), np.cov(x.T), rtol=0.1)
    assert np.mean(np.abs(draws[:, 0]) < 2) < 0.01
    assert np.std(draws[:, :11].sum(1) - draws[:, 11]) < 1  # Independent errors would give 3.


@pytest.mark.parametrize("frames", [3, 12, 40, 100])
def test_mixtures_keep_within_the_frames_that_they_replace(frames):
    rng, mixtures = np.random.default_rng(0), Mixtures()
    for label in range(3):
        mixtures = mixtures.with_class(label, clouds(rng) + 30 * label, rng)
    kept = mixtures.within(frames, 60, rng)
    assert kept.values <= 60 * frames
    assert sum(len(each.counts) for each in kept.classes.values()) <= frames
    assert abs(kept.draw(2, 4000, rng)[:, 0].mean() - 60) < 1


@pytest.mark.parametrize("as_mixtures", [False, True])
def test_the_memory_is_bounded_and_reads_back(frames, as_mixtures):
    model, rng, x = Trainable(FILE), np.random.default_rng(0), frames.read(range(1800))
    memory = Memory(size=60)
    for label in range(3):
        own = x[frames.y == label]
        given = {label: own[:250]}, {label: own[250:]}
        memory = remembered(model, memory, *given, rng, as_mixtures=as_mixtures)
        count = sum(map(len, [*memory.exemplars.values(), *memory.held_out.values()]))
        assert count + memory.mixtures.values / 2048 <= 60
    assert set(memory.mixtures.classes if as_mixtures else memory.exemplars) == {0, 1, 2}

    metadata = FILE.metadata.model_copy(update={"memory": Packed(memory, embedded=True).entry})
    back = load_memory(type(FILE)(**vars(FILE) | {"metadata": metadata}))
    assert np.array_equal(back.held_out[1], memory.held_out[1])
    if as_mixtures:
        draws = [m.mixtures.draw(1, 9, np.random.default_rng(0)) for m in (memory, back)]
        assert np.allclose(*draws, atol=0.005)
    else:
        codes = {row.tobytes() for row in FILE.front_end.codes(x[frames.y == 1][:250])}
        assert {row.tobytes() for row in FILE.front_end.codes(back.exemplars[1])} <= codes


def test_a_pool_of_one_class_is_not_spread_over_all(examples):
    pool = examples[examples.y == 2].x[None]
    assert (consensus(Trainable(FILE).tail, pool).argmax(1) == 2).double().mean() > 0.98


def test_a_bias_towards_one_class_is_taken_out():
    truth = torch.arange(3000) % 3
    noise = torch.randn(3000, 3, generator=torch.Generator().manual_seed(0))
    logits = noise + torch.eye(3)[truth] + torch.tensor([1.0, 0, 0])
    guesses = consensus(torch.nn.Identity(), logits[None]).argmax(1)
    assert (guesses == truth).double().mean() > (logits.argmax(1) == truth).double().mean() + 0.02


def test_suggestions_are_doubtful_distinct_and_new():
    logits = np.random.default_rng(0).normal(size=(1000, 4)) * 3
    logits[:30] = 0  # Copies of the most doubtful frame.
    labelled = np.argsort(margins(logits))[30:40]
    chosen = worth_labelling(logits, 25, labelled)
    assert len(set(chosen) - set(labelled)) == 25
    assert margins(logits[chosen]).max() < np.quantile(margins(logits), 0.12)
    assert np.count_nonzero(chosen < 30) <= 1
    assert len(worth_labelling(logits[:5], 25, np.array([1]))) == 4
