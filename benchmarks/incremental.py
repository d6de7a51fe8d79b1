"""Class-incremental learning on the radioml2018 preset, as in "Dynamic Online Modulation
Recognition using Incremental Learning".

    python -m benchmarks.incremental    # measures what is missing, prints and draws

A seed picks the frames, the order of the classes and the first weights. Each class has 2,000
frames, which are seen in its own step alone. The network is that of `radioml-tiny` at 6 bits, with
the histograms' filters left as they start, for every method and for joint training alike.
"""

from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import torch

import modrec
from benchmarks.field_figures import arguments, new_figure, save
from benchmarks.results import Results
from modrec.cli.common import print_table
from modrec.datasets.frames import FrameSet
from modrec.datasets.synthetic import preset_frames
from modrec.flow.recipe_files import load_recipe
from modrec.intnet.modelfile import Metadata, read_model, write_model
from modrec.learning.herding import herded
from modrec.learning.incremental import learn_classes
from modrec.learning.mixtures import Mixtures
from modrec.learning.practice import Examples, Schedule, applied, practise, towards
from modrec.learning.trainable import Trainable
from modrec.models.factory import make_network
from modrec.quantize.convert import make_exact, quantized_twin
from modrec.quantize.export import export
from modrec.report.evaluation import evaluate
from modrec.training.feed import network_input

CLASSES, FRAMES, TEST_FRAMES, DRAWS = 24, 2000, 500, 2000
RECIPE = load_recipe("radioml-tiny", {"quantize.weights": 6, "quantize.activations": 6})
QUANTIZE = RECIPE.quantize.model_copy(update={"itu_score": None})
FRONT_END = RECIPE.frontend.for_length(1024)
STEPS = {4: 300, 2: 180}  # Classes at a time, and the optimizer's steps for them.
SNRS = (0, 20)
JOINT_STEPS = 150  # For each class.
METHODS = ("mixture", "finetune", "bic", "icarl", "lucir")
MEMORIES = (200, 500, 1000, 2000)
SWEPT = {"mixture": MEMORIES, "replay": (200, 2000), "bic": MEMORIES, "icarl": (200, 2000)}


class Experiment:
    def __init__(self, snr, seed, folder):
        self.seed, self.folder = seed, Path(folder, f"{snr}-{seed}")
        self.train_frames, self.test_frames = (
            preset_frames("radioml2018", CLASSES * count, seed, snr=snr, part=part)
            for part, count in (("train", FRAMES), ("test", TEST_FRAMES))
        )
        test = self.test_frames
        self.test_frames = FrameSet.from_arrays(test.read(range(len(test))), test.y, test.classes)
        self.order = np.random.default_rng(seed).permutation(CLASSES)
        self.names = [self.train_frames.classes[label] for label in self.order]

    @cached_property
    def examples(self):
        """The histograms of the training frames and of the test frames."""
        front = Trainable(read_model(self._exported(self._network(2), 2, "front")))
        place = torch.from_numpy(self.order.argsort())
        return [
            Examples(torch.cat([front.inputs(x) for _, x in part.chunks()]), place[part.y])
            for part in (self.train_frames, self.test_frames)
        ]

    def from_scratch(self, classes, steps):
        """Float training with batch norm on all frames of the first classes, then quantized."""
        path = self.folder / f"{classes}-{steps}.onnx"
        if not path.exists():
            train = self.examples[0]
            train, network = train[train.y < classes], self._network(classes)
            schedule = Schedule(steps=steps, rate=0.04, seed=self.seed)
            histograms = train.x.view(len(train), 8, -1).mT
            practise(network[1:], histograms, towards(train.y), schedule)
            model = Trainable(read_model(self._exported(network, classes, "float")))
            schedule = Schedule(steps=steps // 6, rate=0.01, seed=self.seed + 1)
            practise(model.tail, train.x, towards(train.y), schedule)
            write_model(model.exact_graph(), self._metadata(classes), path)
        return path

    def joint(self, classes):
        return self._on_emulator(self.from_scratch(classes, JOINT_STEPS * classes))

    def incremental(self, method, step, memory):
        """The accuracy on all classes so far, after each step. The last is from the model file."""
        (train, test), rng = self.examples, np.random.default_rng(self.seed)
        model = Trainable(read_model(self.from_scratch(step, JOINT_STEPS * step)))
        exemplars, mixtures, curve = [], Mixtures(), []
        for known in range(0, CLASSES, step):
            labels = range(known, known + step)
            fresh = [train[train.y == label] for label in labels]
            if known:
                drawn = [
                    Examples(model.plausible(mixtures.draw(n, DRAWS, rng)), torch.full((DRAWS,), n))
                    for n in mixtures.classes
                ]
                learn_classes(
                    model,
                    Examples.joined(train[:0], *exemplars, *drawn),
                    Examples.joined(*fresh),
                    "replay" if method == "mixture" else method,
                    Schedule(steps=STEPS[step], seed=int(rng.integers(1 << 32))),
                )
            graph, share = model.exact_graph(), memory // labels.stop
            if method == "mixture":
                for label, part in zip(labels, fresh, strict=True):
                    mixtures = mixtures.with_class(label, part.x.numpy(), rng)
                mixtures = mixtures.within(memory, 2 * FRONT_END.length, rng)
            elif method != "finetune":
                exemplars = [part[:share] for part in exemplars] + [
                    part[herded(applied(model.tail.hidden, part.x).numpy(), share)]
                    for part in fresh
                ]
            seen = test[test.y < labels.stop]
            curve.append(float((applied(model.tail, seen.x).argmax(1) == seen.y).double().mean()))
        write_model(graph, self._metadata(CLASSES), self.folder / "last.onnx")
        return [*curve[:-1], self._on_emulator(self.folder / "last.onnx")]

    def _on_emulator(self, path):
        return evaluate(modrec.load(path), self.test_frames)["accuracy"]

    def _network(self, classes):
        return make_network(RECIPE.model, classes=classes, length=1024, seed=self.seed)

    def _metadata(self, classes):
        recipe = {"quantize": {"sparsity": 0}}
        return Metadata(classes=self.names[:classes], front_end=FRONT_END, recipe=recipe)

    def _exported(self, network, classes, name):
        rows = np.flatnonzero(np.isin(self.train_frames.y, self.order[:classes]))[:240]
        sample = network_input(FRONT_END, self.train_frames.read(rows))
        twin = quantized_twin(network, QUANTIZE, FRONT_END, sample)
        make_exact(twin)
        export(twin, FRONT_END.shape, self._metadata(classes), self.folder / f"{name}.onnx")
        return self.folder / f"{name}.onnx"


def measure(results, seeds, folder):
    """Accuracies by (method, SNR, step, memory), as (seeds, steps). Joint's step is its classes."""
    experiment = cache(partial(Experiment, folder=folder))
    wanted = [("joint", snr, CLASSES, None) for snr in SNRS]
    wanted += [("mixture", snr, step, 200) for snr in SNRS for step in STEPS]
    wanted += [(method, snr, step, 2000) for step in STEPS for snr in SNRS for method in METHODS]
    wanted += [(method, 0, 4, memory) for method, sizes in SWEPT.items() for memory in sizes]

    def one(seed, method, snr, step, memory):
        if method == "joint":
            return [experiment(snr, seed).joint(step)]
        return experiment(snr, seed).incremental(method, step, memory)

    return {
        key: 100 * np.array([results.get([seed, *key], partial(one, seed, *key)) for seed in seeds])
        for key in wanted
    }


def show(curves, folder):
    def last(*key):
        final = curves[key][:, -1]
        return f"{final.mean():.1f} ± {np.ptp(final) / 2:.1f}"

    settings = [(snr, step) for snr in SNRS for step in STEPS]
    rows = [("joint", "all", *(last("joint", snr, CLASSES, None) for snr, _ in settings))]
    for method, memory in [("mixture", 200), *((method, 2000) for method in METHODS)]:
        cells = (last(method, snr, step, memory) for snr, step in settings)
        rows.append((method, 0 if method == "finetune" else memory, *cells))
    print_table(("Method", "Memory", *(f"{snr} dB, by {step}" for snr, step in settings)), rows)
    rows = [
        (method, *(last(method, 0, 4, size) if size in sizes else "" for size in MEMORIES))
        for method, sizes in SWEPT.items()
    ]
    print_table(("0 dB, by 4", *map(str, MEMORIES)), rows)

    colours = {method: f"C{n}" for n, method in enumerate((*METHODS, "replay"))}
    figure = new_figure(5)
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for axes, (snr, step) in zip(panels.flat, settings, strict=True):
        for method in METHODS:
            mean = curves[method, snr, step, 2000].mean(axis=0)
            axes.plot(range(step, CLASSES + 1, step), mean, ".-", c=colours[method], label=method)
        axes.plot(CLASSES, curves["joint", snr, CLASSES, None].mean(), "k*", label="joint")
        axes.set(title=f"{snr} dB, {step} classes at a time", xticks=range(4, CLASSES + 1, 4))
    figure.supxlabel("Classes learned", size="medium")
    figure.supylabel("Accuracy on them, %", size="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    save(figure, folder / "incremental.png")

    figure = new_figure(2.8)
    axes = figure.subplots()
    axes.axhline(curves["joint", 0, CLASSES, None].mean(), c="k", linestyle=":", label="joint")
    for method, sizes in SWEPT.items():
        means = [curves[method, 0, 4, memory][:, -1].mean() for memory in sizes]
        axes.plot(sizes, means, "o-", c=colours[method], label=method)
    axes.set(xscale="log", xlabel="Memory, in frames", ylabel="Accuracy on 24 classes, %")
    axes.set_xticks(MEMORIES, map(str, MEMORIES))
    axes.minorticks_off()
    figure.legend(loc="outside right center", frameon=False)
    save(figure, folder / "incremental-memory.png")


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/incremental"), help="to resume in")
    given = parser.parse_args()
    show(measure(Results(given.work / "results.jsonl"), given.seeds, given.work), given.figures)
