"""A bundle of two models, while the SNR drifts evenly from 0 to 30 dB and back.

python -m benchmarks.switching
python -m benchmarks.switching --precise radioml-best --cheap radioml-tiny --preset radioml2018
"""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np

import modrec
from benchmarks.field_figures import arguments, new_figure, save
from modrec.cli.common import print_table
from modrec.hw_build import BuildOptions, build
from modrec.intnet.modelfile import read_model
from modrec.pynq_runtime import Classifier, Switching
from modrec.pynq_runtime.bundle import is_bundle
from modrec.signals import preset, synthesise_at

SNRS, FRAMES, BATCH = np.linspace(0, 30, 121), 7260, 60
BY_QUALITY = Switching(by="quality", low=9, high=11)
PILOTS = 32
PILOT_BIT_OPERATIONS = PILOTS * 6 * 8 * 8  # A complex product and a power, on 8 bits.


def drifting(signals, seed):
    """Each frame is of a class drawn at random."""
    rng, steps = np.random.default_rng(seed), np.arange(FRAMES)
    level = np.minimum(steps, steps[::-1]) * 2 * len(SNRS) // FRAMES
    labels = rng.integers(len(signals.classes), size=FRAMES)
    indices = (steps * len(SNRS) + level) * len(signals.classes) + labels
    return synthesise_at(signals.changed(snrs=SNRS.tolist()), seed, indices)


def pilot_estimates(snr, seed):
    """In dB, from known symbols beside each frame, in noise of the frame's level."""
    noise = np.random.default_rng([seed, 1]).normal(size=(len(snr), PILOTS, 2)) @ [1, 1j]
    pilots = 1 + noise * np.sqrt(10 ** (-snr[:, None] / 10) / 2)
    return 10 * np.log10(abs(pilots.mean(axis=1)) ** 2 / pilots.var(axis=1, ddof=1))


def outcomes(classifier, x, y, snr, seed):
    """For each way to run: which frames were right, which had the precise model, and the cost."""
    pair, batches = classifier.bundle.pair, FRAMES // BATCH
    softmax = len(classifier.classes) * 32 * 32
    ways = {
        "Precise alone": (None, None, 0),
        "By confidence": (Switching(), None, softmax),
        "By quality": (
            BY_QUALITY,
            np.split(pilot_estimates(snr, seed), batches),
            PILOT_BIT_OPERATIONS,
        ),
    }
    for name, (switching, qualities, gauge) in ways.items():
        classifier.switching = switching
        results = list(classifier.stream(np.split(x, batches), qualities))
        guesses, precise = (
            np.concatenate([getattr(result, key) for result in results])
            for key in ("indices", "precise")
        )
        cost = sum(result.bit_operations for result in results) / FRAMES + gauge
        yield name, guesses == y, precise, cost / pair.precise_bit_operations
    right = modrec.load(classifier.bundle.cheap_model_path).predict(x) == y
    cost = pair.cheap_bit_operations / pair.precise_bit_operations
    yield "Cheap alone", right, np.zeros(FRAMES, bool), cost


def draw(runs, snr, path):
    figure, bins = new_figure(), np.minimum(snr // 1.5, 19).astype(int)
    left, right = figure.subplots(1, 2)
    centres = np.bincount(bins, snr) / np.bincount(bins)
    for name, seeds in runs.items():
        for axes, part in ((left, 0), (right, 1)):
            share = np.mean([seed[part] for seed in seeds], axis=0)
            axes.plot(centres, 100 * np.bincount(bins, share) / np.bincount(bins), label=name)
    left.set(xlabel="SNR, dB", ylabel="Accuracy, %")
    right.set(xlabel="SNR, dB", ylabel="On the precise model, %")
    left.legend(frameon=False)
    save(figure, path)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--precise", default="vlc-cnn")
    parser.add_argument("--cheap", default="vlc-tiny")
    parser.add_argument("--preset", default="vlc-qam")
    parser.add_argument("--bundle", type=Path, help="of those two models; built if it is not there")
    given = parser.parse_args()
    logging.disable(logging.INFO)
    name = Path(given.precise).stem
    folder = given.bundle or Path("runs") / f"switching-{name}-{Path(given.cheap).stem}"
    if not is_bundle(folder):
        options = BuildOptions(backend="rtl", yosys=False, bitstream=False)
        build(read_model(given.precise), options, folder, cheap=read_model(given.cheap))
    runs = defaultdict(list)
    with Classifier(folder, "emulator") as classifier:
        for seed in given.seeds:
            x, y, snr = drifting(preset(given.preset), seed)
            for way, *outcome in outcomes(classifier, x, y, snr, seed):
                runs[way].append(outcome)
    best = np.array([right.mean() for right, _, _ in runs["Precise alone"]])
    rows = [
        (
            way,
            f"{np.mean(right):.2%}",
            " ".join(f"{100 * loss:.2f}" for loss in best - np.mean(right, axis=1)),
            " ".join(f"{share:.1%}" for share in cost),
            f"{np.count_nonzero(np.diff(precise)) / len(seeds):.0f}",
        )
        for way, seeds in runs.items()
        for right, precise, cost in [zip(*seeds, strict=True)]
    ]
    print_table(("", "Accuracy", "Points lost, by seed", "Bit operations", "Changes"), rows)
    draw(runs, snr, given.figures / f"switching-{name}.png")
