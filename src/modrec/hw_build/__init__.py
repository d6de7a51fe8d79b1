"""From the integer network to a bundle for a board."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from modrec.hw_build.options import BuildOptions

if TYPE_CHECKING:
    from modrec.datasets.frames import FrameSet
    from modrec.intnet.modelfile import ModelFile

__all__ = ["BuildOptions", "build"]


def build(
    model_file: ModelFile,
    options: BuildOptions,
    folder: str | Path,
    *,
    cheap: ModelFile | None = None,
    statistics_from: FrameSet | None = None,
) -> dict[str, Any]:
    """Write a bundle into `folder`, and return the contents of its `build.json`.

    `cheap` is a second model to switch to. `statistics_from` are labelled frames that tell
    `Classifier.learn` what the model's classes are, in place of the model's own statistics.
    """
    from modrec.hw_build.bundle import write_bundle  # Recipes import this package for its options.

    return write_bundle(model_file, options, Path(folder), cheap, statistics_from)
