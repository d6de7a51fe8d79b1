"""PGML and MAML on formats that they were not trained on, beside the best that anything can do.

python -m benchmarks.meta_learning

A seed deals the 15 formats of vlc-formats into three groups. Each group in turn is kept from
meta-training, and then learned from 5 frames a format.
"""

import itertools
import logging
import time
from collections import defaultdict

import numpy as np
import torch

from benchmarks.field_figures import arguments, new_figure, save
from modrec.cli.common import print_table
from modrec.datasets.synthetic import preset_frames
from modrec.flow.recipe_files import load_recipe
from modrec.learning.meta import meta_train
from modrec.models.factory import make_network
from modrec.signals import preset
from modrec.signals.constellations import CONSTELLATIONS
from modrec.training.feed import network_input

FORMATS = preset("vlc-formats").changed(scale="none")
WAYS, SHOTS, LESSONS, TEST_FRAMES = 5, 5, 10, 96
METHODS = {
    "PGML": {},
    "MAML": {"meta.method": "maml"},
    "MAML, from a zero head": {"meta.method": "maml", "meta.head": "zero", "meta.inner_rate": 0.05},
    "No meta-training": {"train.epochs": 1, "meta.tasks_per_epoch": 1, "train.learning_rate": 1e-9},
}
CEILING = "Ideal likelihood test"


def log_likelihoods(x, snr):
    """Exact, for each frame and format, from the true gain, phase and noise."""
    samples, columns = torch.from_numpy(x).mT, []
    for name in FORMATS.classes:
        own = FORMATS.constellations.get(name)
        points = np.array(own) @ [1, 1j] if own else CONSTELLATIONS[name]
        points = torch.tensor(np.c_[points.real, points.imag], dtype=torch.float32)
        column = [
            ((2 * frame @ points.T - points.square().sum(1)) * 10 ** (snr / 10)).logsumexp(1).sum()
            for frame in samples
        ]
        columns.append(np.array(column) - x.shape[2] * np.log(len(points)))
    return np.array(columns).T


def ceiling(likelihoods, group):
    """`likelihoods` is (frames of each format, true format, tested format)."""
    return np.mean(likelihoods[:, group][:, :, group].argmax(2) == np.arange(len(group)))


def frames_of(count, seed, snr, part):
    """(count, format, 2, length)."""
    frames = preset_frames(FORMATS, count * len(FORMATS.classes), seed, snr=snr, part=part)
    return frames.read(range(len(frames))).reshape(count, -1, 2, FORMATS.length)


def trained_without(group, changes, seed):
    others = [name for place, name in enumerate(FORMATS.classes) if place not in group]
    recipe = load_recipe("pgml", changes | {"meta.signals.classes": others})
    front_end = recipe.frontend.for_length(FORMATS.length)
    length, channels = front_end.shape
    network = make_network(recipe.model, classes=WAYS, length=length, channels=channels, seed=seed)
    return meta_train(network, front_end, recipe.meta, recipe.train, seed=seed)[0], front_end


def accuracy(learner, front_end, shots, test, group):
    shots, test = (
        network_input(front_end, part[:, group].reshape(-1, 2, FORMATS.length))
        for part in (shots, test)
    )
    labels, right = torch.arange(len(group)), []
    for lesson in shots.split(SHOTS * len(group)):
        weights = learner.adapted(lesson, labels.repeat(SHOTS), len(group))
        guesses = learner.logits(weights, test).argmax(1)
        right.append(np.mean((guesses == labels.repeat(TEST_FRAMES)).numpy()))
    return np.mean(right)


def draw(curves, path):
    figure = new_figure()
    axes = figure.subplots()
    for name, curve in curves.items():
        style = {"color": "black", "linestyle": "--"} if name == CEILING else {"marker": "o"}
        axes.plot(FORMATS.snrs, curve, label=name, **style)
    axes.set(xlabel="Es/N0, dB", ylabel="Accuracy, %", xticks=FORMATS.snrs)
    axes.set_title("Five unseen formats, from five frames of each")
    axes.legend(frameon=False, loc="lower right")
    save(figure, path)


if __name__ == "__main__":
    given = arguments(__doc__).parse_args()
    logging.disable(logging.INFO)
    everything = list(range(len(FORMATS.classes)))
    five, fifteen, seconds, lowest = defaultdict(list), defaultdict(list), defaultdict(list), []
    for seed in given.seeds:
        shots = [frames_of(SHOTS * LESSONS, seed, snr, "file") for snr in FORMATS.snrs]
        tests = [frames_of(TEST_FRAMES, seed, snr, "test") for snr in FORMATS.snrs]
        ideal = [
            log_likelihoods(x.reshape(-1, *x.shape[2:]), snr).reshape(*x.shape[:2], -1)
            for x, snr in zip(tests, FORMATS.snrs, strict=True)
        ]
        lowest.append(ideal[0])
        fifteen[CEILING].append(ceiling(ideal[0], everything))
        for group in np.random.default_rng(seed).permutation(everything).reshape(-1, WAYS):
            five[CEILING].append([ceiling(likelihoods, group) for likelihoods in ideal])
            for name, changes in METHODS.items():
                started = time.process_time()
                trained = trained_without(group, changes, seed)
                seconds[name].append(time.process_time() - started)
                pairs = zip(shots, tests, strict=True)
                five[name].append([accuracy(*trained, *pair, group) for pair in pairs])
                fifteen[name].append(accuracy(*trained, shots[0], tests[0], everything))

    curves = {name: 100 * np.mean(runs, axis=0) for name, runs in five.items()}
    rows = [
        (
            name,
            *(f"{value:.1f}" for value in curve),
            " ".join(f"{100 * x:.1f}" for x in np.array(five[name])[:, 0].reshape(-1, 3).mean(1)),
            f"{100 * np.mean(fifteen[name]):.1f}",
            f"{np.median(seconds[name]):.1f}" if name in seconds else "",
        )
        for name, curve in curves.items()
    ]
    snrs = (f"{snr:g} dB" for snr in FORMATS.snrs)
    print_table(("Five formats", *snrs, "Seeds, 6 dB", "All 15, 6 dB", "CPU s"), rows)

    # Symbols are independent, so the likelihoods of several frames add up to a longer frame's.
    pooled, rows = np.concatenate(lowest), []
    for frames in (1, 4, 16):
        longer = pooled.reshape(-1, frames, *pooled.shape[1:]).sum(axis=1)
        fives = [ceiling(longer, list(g)) for g in itertools.combinations(everything, WAYS)]
        figures = ceiling(longer, everything), np.mean(fives), np.mean(np.array(fives) >= 0.95)
        rows.append((frames * FORMATS.length, *(f"{value:.1%}" for value in figures)))
    print_table(("Ceiling at 6 dB: symbols", "All 15", "Any five", "Fives that reach 95%"), rows)
    recall = np.mean(pooled.argmax(2) == everything, axis=0)
    print(
        ", ".join(f"{n} {r:.0%}" for n, r in zip(FORMATS.classes, recall, strict=True) if r < 0.95)
    )
    draw(curves, given.figures / "meta-learning.png")
