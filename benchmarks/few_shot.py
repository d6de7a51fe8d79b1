"""Each class of radioml2018 in turn is left out of training, and then learned from 20 frames.

python -m benchmarks.few_shot

The 72 trainings take about 15 minutes on one core, and are kept in runs/few-shot.
"""

import logging
from pathlib import Path

import numpy as np

from benchmarks.field_figures import arguments, new_figure, save
from modrec.cli.common import print_table
from modrec.datasets.synthetic import preset_frames
from modrec.emulator import Emulator
from modrec.emulator.statistics import stored_readout
from modrec.fewshot.moments import Moments
from modrec.flow.recipe_files import load_recipe
from modrec.flow.run import run
from modrec.frontend.classes import RADIOML2018_CLASSES as CLASSES
from modrec.intnet.modelfile import read_model
from modrec.intnet.network import Network
from modrec.pynq_runtime.learned import integer_head

FABRIC_WEIGHT = 127  # The writable last layer's limit. One on the processor is finer.
TEST_FRAMES = 300  # Of each class.
CONDITIONS = ((20, 20), (20, 5), (10, 20))  # SNR label, and frames shown.
SHORT_RUN = {
    "signals.snrs": list(range(0, 31, 2)),
    "distill": None,
    "data.frames_per_epoch": 12_800,
    "data.validation_frames": 46,
    "data.test_frames": 46,
    "train.epochs": 7,
    "train.batch_size": 128,
    "quantize.weights": 6,
    "quantize.activations": 6,
    "quantize.itu_score": None,
    "quantize.epochs": 1,
}


def trained_without(name, seed, runs):
    others = [other for other in CLASSES if other != name]
    recipe = load_recipe("radioml-tiny", SHORT_RUN | {"seed": seed, "signals.classes": others})
    run(recipe, runs / f"seed{seed}-{name}", until="export")
    return read_model(runs / f"seed{seed}-{name}")


def learn_one(model, name, shots, test):
    """As `Classifier.learn` does, less the bundle, whose Verilog takes longer than training."""
    last, scale = model.network.dense_last_layer, float(model.boundary.output_scale)
    emulator = Emulator(Network(last.source), threads=1)
    readout = stored_readout(model)
    for snr, count in CONDITIONS:
        (x, labels), (codes, truth) = shots[snr], test[snr]
        shown = emulator.scores(x[labels == name][:count])
        head = integer_head(readout.teach(name, Moments.of(shown)), scale, FABRIC_WEIGHT)
        hidden, new = emulator.scores(codes), truth == name
        before = np.array(model.classes)[(hidden @ last.weights[:, 0, 0].T + last.bias).argmax(1)]
        after = np.array(head.classes)[head.scores(hidden).argmax(1)]
        old = [np.mean((guesses == truth)[~new]) for guesses in (before, after)]
        yield np.mean((after == truth)[new]), old[0], old[0] - old[1]


def labelled_codes(front_end, per_class, seed, part):
    made = {}
    for snr in {snr for snr, _ in CONDITIONS}:
        frames = preset_frames("radioml2018", per_class * len(CLASSES), seed, snr=snr, part=part)
        codes = front_end.codes(frames.read(range(len(frames))))
        made[snr] = codes, np.array(frames.classes)[frames.y]
    return made


def draw(results, path):
    figure = new_figure(4)
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    order = np.argsort(-results[:, :, 0].mean(axis=0), kind="stable")
    for row in results[:, order]:
        above.plot(row[:, 0], "o", color="C0", alpha=0.6, markersize=4)
        below.plot(row[:, 2], "o", color="C3", alpha=0.6, markersize=4)
    above.axhline(np.median(results[:, :, 0]), color="grey", linewidth=1, label="Median")
    above.set(ylabel="The new class, %", title="Learned from 20 frames: a dot for each seed")
    above.legend(frameon=False, loc="lower left")
    below.set_ylabel("Others lose,\npoints")
    below.set_xticks(range(len(order)), np.array(CLASSES)[order], rotation=60, ha="right", size=8)
    save(figure, path)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/few-shot"))
    given = parser.parse_args()
    logging.disable(logging.INFO)
    results = []
    for seed in given.seeds:
        models = {name: trained_without(name, seed, given.runs) for name in CLASSES}
        front_end = models[CLASSES[0]].front_end
        shots = labelled_codes(front_end, 20, seed, "file")
        test = labelled_codes(front_end, TEST_FRAMES, seed, "test")
        results.append([list(learn_one(models[name], name, shots, test)) for name in CLASSES])
    percent = 100 * np.array(results)  # Seed, class, condition, figure.
    rows = []
    for place, (snr, count) in enumerate(CONDITIONS):
        for seed, part in (*zip(given.seeds, percent, strict=True), ("all", percent)):
            new, old, cost = part[..., place, :].reshape(-1, 3).T
            figures = np.median(new), new.mean(), old.mean(), cost.mean(), cost.max()
            rows.append((snr, count, seed, *(f"{value:.2f}" for value in figures)))
    headings = "Label", "Frames", "Seed", "New: median", "mean", "Old", "They lose: mean", "most"
    print_table(headings, rows)
    draw(percent[:, :, 0], given.figures / "few-shot.png")
