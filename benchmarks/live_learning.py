"""radioml-tiny learns a format that it has never seen, while frames stream through its Verilog.

python -m benchmarks.live_learning
"""

import logging
import time
from pathlib import Path

import numpy as np

from benchmarks.field_figures import arguments
from modrec.cli.common import print_table
from modrec.datasets.synthetic import preset_frames
from modrec.hw_build import BuildOptions, build
from modrec.hw_build.rtl.shell.gate import Status
from modrec.hw_build.rtl.sim.testbench import Testbench
from modrec.intnet.modelfile import read_model
from modrec.pynq_runtime import Classifier
from modrec.pynq_runtime.bundle import is_bundle
from modrec.signals import preset

NEW, STREAMED = ("8QAM", "4PAM", "8APSK"), 100
OPTIONS = BuildOptions(
    backend="rtl", writable_head=True, hidden_in_result=True, spare_classes=4, yosys=False
)


def frames_of(classes, count, seed, part):
    signals = preset("radioml2018").changed(classes=classes)
    frames = preset_frames(signals, count, seed, snr=20, part=part)
    return frames.read(range(count)), frames.y


def timed_lesson(classifier, frames, name):
    started = time.process_time()
    classifier.learn(frames, name)
    return f"{1000 * (time.process_time() - started):.0f}"


def swap_in_mid_stream(classifier, old, seed):
    """Frames run back to back. Each must have all of the old scores, or all of the new ones."""
    bundle, new = classifier.bundle, classifier.head
    x, _ = frames_of(new.classes, STREAMED, seed, "validation")
    bench, hidden = Testbench.of_bundle(bundle), classifier.hidden(x)
    streams = bench.start(bundle.front_end.codes(x), STREAMED)
    bench.simulation.advance(
        np.random.default_rng(seed).integers(STREAMED * bench.frame_cycles // 2)
    )
    new.write(bench.simulation, bundle.link.head)
    records = bench.finish(*streams)
    count, good = len(records.words), records.status == Status.GOOD
    before, after = (
        good & (records.scores[:, : len(head.classes)] == head.scores(hidden[:count])).all(axis=1)
        for head in (old, new)
    )
    stalls = np.diff(records.starts).max() - bench.frame_cycles
    return before.sum(), after.sum(), np.sum(~before & ~after), STREAMED - count, stalls


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--bundle", type=Path, default=Path("runs/live-learning"))
    given = parser.parse_args()
    logging.disable(logging.INFO)
    if not is_bundle(given.bundle):
        build(read_model("radioml-tiny"), OPTIONS, given.bundle)
    rows = []
    for place, seed in enumerate(given.seeds):
        name = NEW[place % len(NEW)]
        with Classifier(given.bundle, "emulator", threads=1) as classifier:
            trained = classifier.head
            x, y = frames_of(trained.classes, 4800, seed, "test")
            before = np.mean(classifier.predict(x) == y)
            many = timed_lesson(classifier, frames_of([name], 5000, seed, "train")[0], name)
            classifier.forget()
            few = timed_lesson(classifier, frames_of([name], 20, seed, "file")[0], name)
            labels = classifier.classify(frames_of([name], 1000, seed, "test")[0]).labels
            lost = 100 * (before - np.mean(classifier.predict(x) == y))
            figures = few, many, f"{labels.count(name) / len(labels):.1%}", f"{lost:.2f}"
            rows.append((seed, name, *figures, *swap_in_mid_stream(classifier, trained, seed)))
    learning = "Seed", "Format", "CPU ms, 20 frames", "5,000", "Recognised", "Others lose, points"
    print_table((*learning, "Old scores", "New", "Neither", "Lost", "Cycles stalled"), rows)
