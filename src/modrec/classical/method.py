"""A host front end and what decides from its features: what `modrec.load` returns for those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.classical.detecting import BoxRecogniser
from modrec.emulator.engine import as_batch
from modrec.errors import InputError
from modrec.features.extractor import Real
from modrec.frontend.gain import as_planes
from modrec.intnet.burst_profile import burst_profile
from modrec.intnet.modelfile import Metadata

if TYPE_CHECKING:
    from modrec.frontend.bursts.recogniser import Recogniser

Stage = Callable[[NDArray[np.float32]], Real]

_SAMPLES_PER_BLOCK = 1 << 18
_FRAMES_PER_BLOCK = 256


@dataclass(frozen=True, kw_only=True, eq=False)
class Method:
    path: Path
    classes: tuple[str, ...]
    length: int
    metadata: Metadata
    front_end: Callable[..., NDArray[np.float32]]
    logits: Stage
    """Features to (N, classes), whose softmax is the method's belief."""
    snr: Stage | None = None
    cells: Stage | None = None
    """A detector's grid, for `modrec.classical.boxes`."""

    def __repr__(self) -> str:
        return f"<Method {self.path}: {len(self.classes)} classes>"

    def scores(self, frames: ArrayLike) -> NDArray[np.float32]:
        """Complex (N, L) or real (N, 2, L) frames, through the front end, to (N, classes)."""
        return self._through(self.logits, frames, len(self.classes))

    def predict(self, frames: ArrayLike) -> NDArray[np.intp]:
        """Each frame's index into `classes`. The first of equal scores wins."""
        return self.scores(frames).argmax(axis=1)

    def recogniser(
        self, *, only: Sequence[str] = (), real: bool = False
    ) -> Recogniser | BoxRecogniser:
        """Finds and labels the bursts in a stream of samples. A detector finds its own."""
        from modrec.frontend.bursts.recogniser import Recogniser  # SciPy is slow to import.

        if cells := self.cells:
            return BoxRecogniser(
                lambda x: cells(self.front_end(x)), self.classes, self.length, only=only, real=real
            )
        profile = burst_profile(self.metadata)
        return Recogniser(self.scores, self.classes, self.length, profile, only=only, real=real)

    def estimate_snr(self, frames: ArrayLike) -> NDArray[np.float32]:
        """Each frame's SNR in dB, by the convention of the training frames' labels."""
        if self.snr is None:
            raise InputError(
                f"{self.path} does not estimate SNR; train it with estimate_snr = true"
            )
        return self._through(self.snr, frames)

    def _through(self, stage: Stage, frames: ArrayLike, *shape: int) -> NDArray[np.float32]:
        batch = as_batch(frames)
        if batch.dtype.kind != "c" or batch.shape[1:] != (self.length,):
            as_planes(batch, self.length)
        results = np.empty((len(batch), *shape), np.float32)
        step = min(max(1, _SAMPLES_PER_BLOCK // self.length), _FRAMES_PER_BLOCK)
        for start in range(0, len(batch), step):
            block = slice(start, start + step)
            results[block] = stage(self.front_end(batch[block], first_frame=start))
        return results
