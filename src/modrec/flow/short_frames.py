"""Frames that are too short to search for bursts. The model takes each as it is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from modrec.datasets.capture import Samples
from modrec.emulator.model import Model
from modrec.errors import InputError
from modrec.frontend.bursts.burst import NOISE, Burst
from modrec.frontend.bursts.cutting import cut
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.bursts.spectra import BINS
from modrec.frontend.bursts.verdict import Judge
from modrec.frontend.classes import family
from modrec.report.evaluation import frame_length

if TYPE_CHECKING:
    from modrec.classical.method import Method

SHORTEST_SEARCHED = BINS  # One row of the spectrogram.


class WholeFrames:
    """A recogniser that is fed one frame at a time, and makes it one burst across the band."""

    def __init__(
        self, model: Model | Method, origin: str, length: int, only: Sequence[str]
    ) -> None:
        if (wanted := frame_length(model)) != length:
            raise InputError(
                f"{origin}: frames of {length} samples are too short to search for bursts, which "
                f"needs {SHORTEST_SEARCHED}, and {model.path.name} takes {wanted}; give --model "
                "one that was trained on frames of this length, or classify longer ones"
            )
        self._model, self._length = model, length
        self._judge = Judge(model.classes, Profile(), only)

    def feed(self, samples: Samples, /) -> list[Burst]:
        model, frames = self._model, cut(samples, self._length)
        if isinstance(model, Model):
            logits = model.file.boundary.logits(model.scores(frames))
        else:
            logits = model.scores(frames)
        label, confidence = self._judge.verdict(self._judge.evidence(logits, 1, False, ()))
        burst = Burst(
            start=0,
            length=len(samples),
            centre=0,
            bandwidth=1,
            symbol_rate=None,
            snr_db=None,
            label=label,
            family=family(label),
            confidence=confidence,
            frames=1,
        )
        return [] if label == NOISE else [burst]

    def skip(self, count: int, /) -> list[Burst]:
        return []

    def finish(self) -> list[Burst]:
        return []
