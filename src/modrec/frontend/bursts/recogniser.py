"""Samples in, labelled bursts out. The same on a workstation and on the board."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from modrec.errors import InputError
from modrec.frontend.bursts.burst import NOISE, UNKNOWN, Burst
from modrec.frontend.bursts.cutting import cut, trimmed
from modrec.frontend.bursts.pieces import Piece
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.bursts.pulses import ruled_out
from modrec.frontend.bursts.screening import is_signal, may_be_signal
from modrec.frontend.bursts.spectra import BINS, Samples, wrapped
from modrec.frontend.bursts.structure import is_flat_topped
from modrec.frontend.bursts.tracking import BLOCK, Tracker
from modrec.frontend.bursts.tuning import NOMINAL_WIDTH, tune
from modrec.frontend.bursts.verdict import Judge
from modrec.frontend.classes import family

SAMPLES_JUDGED = 24 * 1024  # After tuning. A longer burst is judged by its middle.
_SAMPLES_GLANCED = 4 * 1024
_SURE = 0.98
_LINEAR = ("ASK", "PSK", "APSK", "QAM")
_MOST_READ = 1 << 20
_FEWEST_SYMBOLS = 16  # Less is a click.
_WITHOUT_SYMBOLS = ("AM", "FM", "OFDM", "radar", "carrier")
_USUAL_PERIOD = 8


class Recogniser:
    """Finds bursts, and labels them by `logits`, which takes complex (N, `length`) frames.

    The bursts do not depend on how the stream is cut into calls. `real` is for one channel, such
    as a photodiode's. `only` narrows the choice of classes.
    """

    def __init__(
        self,
        logits: Callable[[Samples], NDArray[np.floating]],
        classes: Sequence[str],
        length: int,
        profile: Profile,
        *,
        only: Sequence[str] = (),
        real: bool = False,
    ) -> None:
        self._logits, self._length, self._period = logits, length, profile.period
        self._judge, self._real = Judge(classes, profile, only), real
        self._tracker, self._calibrated = Tracker(real), bool(profile.known) and not only
        self._block, self._filled = np.empty(BLOCK, np.complex64), 0

    def feed(self, samples: ArrayLike) -> list[Burst]:
        """The bursts that ended within the blocks that these samples complete."""
        samples = np.asarray(samples)
        if samples.ndim != 1 or samples.dtype.kind not in "cfi":
            raise InputError(
                f"samples must be a vector of complex or real numbers, not {samples.dtype} "
                f"{samples.shape}; join I and Q, and subtract the mid-point of unsigned ones"
            )
        bursts = []
        while len(samples):
            taken = samples[: BLOCK - self._filled]
            self._block[self._filled : self._filled + len(taken)] = taken
            samples, self._filled = samples[len(taken) :], self._filled + len(taken)
            if self._filled == BLOCK:
                bursts += self._flush()
        return bursts

    def skip(self, count: int) -> list[Burst]:
        """Samples were lost here. That ends every burst, and later ones count the gap."""
        bursts = self.finish()
        self._tracker.position += count
        return bursts

    def finish(self) -> list[Burst]:
        """The bursts that were still going on."""
        bursts = self._flush() if self._filled else []
        bursts += self._labelled(self._tracker.close())
        self._tracker = Tracker(self._real, self._tracker.position)
        return bursts

    def _flush(self) -> list[Burst]:
        block = self._block[: self._filled]
        self._block, self._filled = np.empty(BLOCK, np.complex64), 0
        return self._labelled(self._tracker.add(block))

    def _labelled(self, pieces: list[Piece]) -> list[Burst]:
        bursts = map(self._burst, sorted(pieces, key=lambda piece: (piece.stop, piece.start)))
        return [burst for burst in bursts if burst]

    def _burst(self, piece: Piece) -> Burst | None:
        """A glance at its middle is enough if that shows a constellation beyond doubt."""
        start, stop, _ = glance = self._stretch(piece, _SAMPLES_GLANCED)
        if self._calibrated and 1.5 * (stop - start) < min(piece.stop - piece.start, _MOST_READ):
            burst = self._judged(piece, *glance)
            if burst and burst.symbol_rate and burst.confidence > _SURE and burst.family in _LINEAR:
                return burst
        return self._judged(piece, *self._stretch(piece, SAMPLES_JUDGED))

    def _judged(self, piece: Piece, start: int, stop: int, margin: int) -> Burst | None:
        period = self._period or _USUAL_PERIOD
        samples = self._tracker.samples(start, stop)
        tuned, found, rate = tune(samples, piece, period)
        ratio = len(tuned) / len(samples)
        head, tail = trimmed(tuned, round(2 * margin * ratio))
        first, last = self._tracker.span
        keyed = piece.start > first + BINS and piece.stop < last - BINS
        if tail - head < _FEWEST_SYMBOLS * period or not may_be_signal(found, keyed):
            return None
        first, last = round(head / ratio), round(tail / ratio)
        kept = tuned[head:tail] if self._period else samples[first:last]
        frames = cut(kept, self._length, max(SAMPLES_JUDGED // self._length, 4))
        looks = min(len(kept) / self._length, len(frames))
        unlike = ruled_out(tuned[head:tail], period)
        evidence = self._judge.evidence(self._logits(frames), looks, piece.baseband, unlike)
        label, confidence = self._judge.verdict(evidence)
        if label == NOISE and keyed and is_flat_topped(tuned[head:tail]):
            label, confidence = UNKNOWN, 0.0  # Whatever the model says, noise is not like that.
        group = family(label)
        burst = Burst(
            start=start + first if margin else piece.start,
            length=last - first if margin else piece.stop - piece.start,
            centre=wrapped(found.centre),
            bandwidth=found.bandwidth,
            symbol_rate=None if group in _WITHOUT_SYMBOLS else rate,
            snr_db=found.snr_db,
            label=label,
            family=group,
            confidence=confidence,
            frames=len(frames),
            evidence=evidence,
        )
        return (
            burst if is_signal(burst, piece, samples[first:last], tuned[head:tail], keyed) else None
        )

    def _stretch(self, piece: Piece, tuned: int) -> tuple[int, int, int]:
        """The samples to judge, and the margin about them if they are the whole burst."""
        symbols = max(tuned, 2 * self._length) / (self._period or _USUAL_PERIOD)
        wanted = symbols * NOMINAL_WIDTH / piece.width
        # The spectrogram cannot tell how narrow a narrow signal is.
        wanted = _MOST_READ if piece.width < 5 / BINS else min(int(wanted), _MOST_READ)
        if piece.stop - piece.start > wanted:
            start = (piece.start + piece.stop - wanted) // 2
            return start, start + wanted, 0
        first, last = self._tracker.span
        return max(piece.start - BINS, first), min(piece.stop + BINS, last), BINS
