"""What the benchmarks behind docs/field.md share: their seeds, and where figures go."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def arguments(doc):
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[1, 2, 3], help="give others while tuning"
    )
    parser.add_argument("--figures", type=Path, default=FIGURES, help="the folder to draw into")
    return parser


def new_figure(height=3.2):
    return Figure(figsize=(8, height), dpi=90, layout="constrained")


def save(figure, path):
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Software": None})
    print(f"Drew {path}")
