"""How often a model is right on signals that modrec did not make.

    python benchmarks/classify_accuracy.py FOLDER --gnuradio PYTHON [--data DATA] [--model MODEL]

With `--gnuradio`, that interpreter first fills FOLDER by gnuradio_signals.py, which describes the
signals. DATA has frames/matlab_11class.npz, and captures/ with names that begin `ook_` or `fsk_`
or end `_64qam`. Frames are scored both as they are (`evaluate`) and through the burst front end,
each as a capture of its own (`classify`). Captures get no option but the file.
"""

import argparse
import json
import subprocess
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

import modrec
from modrec.datasets.opening import open_capture, open_frames
from modrec.flow.calibration import observe
from modrec.frontend.bursts.burst import NOISE, UNKNOWN
from modrec.frontend.classes import family, same_signal
from modrec.report.evaluation import evaluate
from modrec.signals import preset

LEFT_OUT = ("8QAM", "8QAM-circular", "8QAM-diamond", "8APSK", "16PSK", "64APSK", "128QAM", "16FSK")
GAINS = (1e-4, 0.37, 3e3)


def show(name: str, figure: str, target: str = "") -> None:
    print(f"{name:66}{figure:>12}{target:>10}", flush=True)


def show_share(name: str, truths: list[str], answers: list[str], target: str = "") -> None:
    wrong = Counter(pair for pair in zip(truths, answers, strict=True) if not same_signal(*pair))
    show(name, f"{1 - wrong.total() / len(truths):.1%}", target)
    if wrong:
        print("    " + ", ".join(f"{t} as {a}: {n}" for (t, a), n in wrong.most_common(8)))


def score_frames(model, name: str, path: Path, target: str) -> None:
    frames = open_frames(path)
    digital = [one for one in frames.classes if family(one) not in ("AM", "FM")]
    result = evaluate(model, frames, only=digital)
    name = f"{name}, {result['frames']:,} frames of {len(digital)} classes"
    show(f"{name}: evaluate", f"{result['accuracy']:.1%}", target)
    print("    " + ", ".join(f"{one} {share:.0%}" for one, share in result["by_class"].items()))
    rows = np.flatnonzero(np.isin(np.array(frames.classes)[frames.y], digital))
    answers = modrec.classify(frames.read(rows), model, only=digital).frame_answers()
    show_share(f"{name}: classify", [frames.classes[y] for y in frames.y[rows]], answers, target)


def classify_folder(model, folder: Path) -> tuple[list[dict], list]:
    truth = json.loads((folder / "truth.json").read_text())
    return truth, [modrec.classify(folder / entry["file"], model) for entry in truth]


def main_burst(result):
    named = [burst for burst in result.bursts if burst.label == result.label]
    return max(named, key=lambda burst: burst.length, default=None)


def sureness(results: list) -> np.ndarray:
    """The confidence in each capture's label; 0 if it is `unknown` or `noise`."""
    return np.array(
        [0 if r.label in (UNKNOWN, NOISE) else main_burst(r).confidence for r in results]
    )


def score_estimates(truth: list[dict], results: list) -> None:
    pairs = [(t, main_burst(r)) for t, r in zip(truth, results, strict=True) if r.bursts]
    rate = np.array([abs((b.symbol_rate or 0) * t["samples_per_symbol"] - 1) for t, b in pairs])
    centre = np.array([abs(b.centre - t["offset"]) * t["samples_per_symbol"] for t, b in pairs])
    show("  exactly one burst", f"{np.mean([len(r.bursts) == 1 for r in results]):.1%}")
    show("  symbol rate within 1%", f"{(rate < 0.01).sum() / len(truth):.1%}")
    show("  centre within 5% of the symbol rate", f"{(centre < 0.05).sum() / len(truth):.1%}")


def score_gnuradio_captures(model, folder: Path) -> None:
    truth, results = classify_folder(model, folder / "digital")
    classes, labels = [t["class"] for t in truth], [r.label for r in results]
    show_share(f"GNU Radio, {len(truth)} captures of those classes", classes, labels, "90%")
    score_estimates(truth, results)
    known = sureness(results)
    right = np.array(list(map(same_signal, classes, labels)))[known > 0]
    show(
        "  named: mean confidence; share right",
        f"{known[known > 0].mean():.2f}; {right.mean():.2f}",
    )

    truth, results = classify_folder(model, folder / "others")
    classes, labels = [t["class"] for t in truth], [r.label for r in results]
    show_share(f"GNU Radio, {len(truth)} FSK, OFDM, analog and on-off captures", classes, labels)
    show_share("  by family", list(map(family, classes)), list(map(family, labels)))

    truth, results = classify_folder(model, folder / "unseen")
    order = np.sign(np.subtract.outer(known, sureness(results)))
    name = f"GNU Radio, {len(truth)} captures of untrained constellations"
    show_share(f"{name}: unknown", [UNKNOWN] * len(truth), [r.label for r in results], "over 50%")
    show(
        "  AUROC of confidence, against the digital captures",
        f"{(1 + order.mean()) / 2:.3f}",
        "0.9",
    )

    truth, results = classify_folder(model, folder / "noise")
    show(f"Bursts in {len(truth)} captures of noise", f"{sum(len(r.bursts) for r in results)}", "0")


def score_recordings(model, folder: Path) -> None:
    paths, right, steady, notes = sorted(folder.iterdir()), 0, 0, []
    for path in paths:
        result = modrec.classify(path, model)
        wanted = {"ook": "on-off", "fsk": "FSK"}.get(path.name[:3], "64QAM")
        right += wanted in (family(result.label), result.label)
        samples, labels = open_capture(path).read(), [burst.label for burst in result.bursts]
        scaled = (modrec.classify(samples * np.float32(gain), model).bursts for gain in GAINS)
        steady += all([burst.label for burst in bursts] == labels for bursts in scaled)
        notes.append(f"    {path.name}: {result.label} {result.summary()['by_label']}")
    show("Real recordings in the family that they are named for", f"{right} of {len(paths)}", "all")
    print(*notes, sep="\n")
    show(f"  the same labels at gains {GAINS}", f"{steady} of {len(paths)}", "all")


def score_own_captures(model) -> None:
    """modrec's own synthesis, on a seed of its own: calibration, and near neighbours left out."""
    general = preset("general")
    seen = observe(model, general, 2000, seed=1234)
    known = [(truth, burst) for truth, burst in seen if truth != "Irregular"]
    truths, labels = [truth for truth, _ in known], [burst.label for _, burst in known]
    show_share(f"Own synthesis, {len(known):,} bursts of all classes at 6 to 36 dB", truths, labels)
    named = [(burst.confidence, burst.label == truth) for truth, burst in seen]
    confidence, right = np.array(named)[[burst.label != UNKNOWN for _, burst in seen]].T
    for low, high in pairwise((0.25, 0.5, 0.7, 0.9, 1)):
        part = (low < confidence) & (confidence <= high)
        figures = f"{confidence[part].mean():.2f}; {right[part].mean():.2f}"
        show(f"  {part.sum()} named at {low} to {high}: mean confidence; share right", figures)
    wide = {"16FSK": [{"fsk_index": 1, "samples_per_symbol": 60}]}
    strange = observe(model, general.changed(classes=LEFT_OUT, variants=wide), 480, seed=1234)
    clean, left = ([b for _, b in part if (b.snr_db or 0) > 15] for part in (known, strange))
    order = np.sign(np.subtract.outer(*([b.confidence for b in part] for part in (clean, left))))
    show(
        f"  over 15 dB, against {len(left)} bursts left out: AUROC", f"{(1 + order.mean()) / 2:.3f}"
    )
    for name in LEFT_OUT:
        answers = Counter(b.label for truth, b in strange if truth == name and b in left)
        print(f"    {name}: {dict(answers.most_common(2))} of {answers.total()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gnuradio", metavar="PYTHON")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--model", default="general")
    options = parser.parse_args()
    if options.gnuradio:
        script = Path(__file__).with_name("gnuradio_signals.py")
        command = [options.gnuradio, script, options.folder, "--seed", options.seed]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    model = modrec.load(options.model)
    show("", "Measured", "Target")
    if options.data:
        score_frames(model, "MATLAB", options.data / "frames" / "matlab_11class.npz", "90%")
        score_recordings(model, options.data / "captures")
    score_frames(model, "GNU Radio", options.folder / "frames.npz", "95%")
    score_gnuradio_captures(model, options.folder)
    score_own_captures(model)


if __name__ == "__main__":
    main()
