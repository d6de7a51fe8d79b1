"""`vlc-cnn` moved from the indoor channel to the underwater one, with few labels or none.

    python -m benchmarks.new_channel    # measures what is missing, prints and draws

Both presets send the model's five classes at the underwater preset's SNRs. A seed picks the pool,
the test frames and the batches. Accuracies are those of the rounded, exact weights.
"""

from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.field_figures import arguments, new_figure, save
from benchmarks.results import Results
from modrec.cli.common import print_table
from modrec.datasets.synthetic import preset_frames
from modrec.flow.past import Past
from modrec.intnet.modelfile import read_model
from modrec.learning.active import worth_labelling
from modrec.learning.adaptation import NO_LABEL, adapt
from modrec.learning.incremental import learn_classes
from modrec.learning.practice import Examples, Schedule, applied
from modrec.learning.remembering import streamed
from modrec.learning.trainable import Trainable
from modrec.learning.views import pool_views
from modrec.signals import preset

POOL, TEST_FRAMES, STEPS = 5000, 20_000, 400
LABELS = (50, 100, 200, 400, 800, 1600, 3200)
ARMS = {
    "margin": "Margin sampling, with the pool",
    "random": "Random, with the pool",
    "transfer": "Random, labelled frames alone",
}


class Move:
    def __init__(self, seed):
        self.seed, self.file = seed, read_model("vlc-cnn")
        self.model = Trainable(self.file)
        self.underwater = preset("vlc-underwater").changed(classes=self.file.classes)
        rng, pool = np.random.default_rng(seed), preset_frames(self.underwater, POOL, seed)
        self.views, self.y = pool_views(self.model, pool.read(range(POOL)), rng), pool.y
        self.old = Past(self.file, None, seed).examples(self.model, 1000, rng)
        self.test = self._frames(self.underwater, TEST_FRAMES)

    @cached_property
    def indoor(self):
        return self._frames(preset("vlc-qam").changed(snrs=self.underwater.snrs), TEST_FRAMES // 2)

    def without_labels(self):
        """Indoors and under water, before and after; then under water with every label."""
        adapted = self._adapted([], 2 * STEPS)
        figures = [accuracy(m, e) for m in (self.model, adapted) for e in (self.indoor, self.test)]
        return [*figures, accuracy(self._adapted(np.arange(POOL), 2 * STEPS), self.test)]

    def with_labels(self, arm):
        """Each round starts from the shipped model, and the last round's model picks its frames."""
        order, labelled = np.random.default_rng(self.seed).permutation(POOL), np.arange(0)
        model, curve = self._adapted([], STEPS) if arm == "margin" else None, []
        for count in LABELS:
            if arm == "margin":
                logits = applied(model.tail, self.views[0]).numpy()
                picks = worth_labelling(logits, count - len(labelled), labelled, self.seed)
                labelled = np.concatenate([labelled, picks])
            else:
                labelled = order[:count]
            model = self._transferred(labelled) if arm == "transfer" else self._adapted(labelled)
            curve.append(accuracy(model, self.test))
        return curve

    def _adapted(self, labelled, steps=STEPS):
        model, labels = Trainable(self.file), np.full(POOL, NO_LABEL)
        labels[labelled] = self.y[labelled]
        adapt(model.tail, self.views, labels, self.old, Schedule(steps=steps, rate=0.03))
        model.exact_graph()
        return model

    def _transferred(self, labelled):
        model, y = Trainable(self.file), torch.from_numpy(self.y[labelled])
        new = Examples(self.views[:, labelled].flatten(0, 1), y.repeat(len(self.views)))
        learn_classes(model, self.old, new, "replay", Schedule(steps=STEPS, rate=0.03))
        model.exact_graph()
        return model

    def _frames(self, signals, count):
        frames = preset_frames(signals, count, self.seed, part="test")
        return streamed(self.model, frames, np.arange(count))


def accuracy(model, examples):
    return float((applied(model.tail, examples.x).argmax(1) == examples.y).double().mean())


def labels_for(curve, target):
    """Where the curve first reaches the target, by a straight line on a scale of doublings."""
    best = np.maximum.accumulate(curve)
    if target > best[-1]:
        return f"over {LABELS[-1]:,}"
    if target <= best[0]:
        return f"{LABELS[0]} or fewer"
    at = int(np.argmax(best >= target))
    return (
        f"{2 ** np.interp(target, curve[at - 1 : at + 1], np.log2(LABELS[at - 1 : at + 1])):,.0f}"
    )


def show(alone, curves, folder):
    indoor, moved, kept, adapted, labelled = alone.mean(axis=0)
    rows = [("As shipped", indoor, moved), ("Adapted without labels", kept, adapted)]
    print_table(("", "Indoor", "Underwater"), ((n, f"{a:.1f}", f"{b:.1f}") for n, a, b in rows))
    for name, column in (("No labels win", 3), ("All labels win", 4)):
        shares = (alone[:, column] - alone[:, 1]) / (alone[:, 0] - alone[:, 1])
        print(f"{name} back {shares.mean():.0%} of the cost; by seed {shares.round(2)}")
    print(f"With all {POOL:,} labels: {labelled:.1f}")
    means = {arm: curve.mean(axis=0) for arm, curve in curves.items()}
    rows = [(ARMS[arm], *(f"{value:.1f}" for value in mean)) for arm, mean in means.items()]
    for arm in ("random", "transfer"):
        needs = (labels_for(means["margin"], target) for target in means[arm])
        rows.append((f"Labels that margin sampling needs to match: {ARMS[arm]}", *needs))
    print_table(("Labels", *map(str, LABELS)), rows)

    figure = new_figure()
    axes = figure.subplots()
    for arm, curve in curves.items():
        axes.plot(LABELS, means[arm], "o-", label=ARMS[arm])
        axes.fill_between(LABELS, curve.min(axis=0), curve.max(axis=0), alpha=0.15)
    for level, name in ((moved, "As shipped"), (adapted, "No labels"), (labelled, "All labels")):
        axes.axhline(level, color="grey", linestyle=":", linewidth=1)
        axes.annotate(name, (1.01, level), xycoords=("axes fraction", "data"), va="center")
    axes.set(xscale="log", xlabel="Labelled frames, of 5,000", ylabel="Underwater accuracy, %")
    axes.set_xticks(LABELS, map(str, LABELS))
    axes.minorticks_off()
    axes.legend(frameon=False, loc=(0.58, 0.12))
    save(figure, folder / "new-channel.png")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/new-channel"), help="to resume in")
    given = parser.parse_args()
    results, move = Results(given.work / "results.jsonl"), cache(Move)

    def measure(seed, arm):
        return move(seed).with_labels(arm) if arm in ARMS else move(seed).without_labels()

    table = {
        arm: 100 * np.array([results.get([s, arm], partial(measure, s, arm)) for s in given.seeds])
        for arm in ("no labels", *ARMS)
    }
    show(table.pop("no labels"), table, given.figures)
