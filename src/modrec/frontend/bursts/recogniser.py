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
from modrec.frontend.bursts.spectra import BINS, Samples, power
from modrec.frontend.bursts.structure import has_prefix
from modrec.frontend.bursts.tracking import BLOCK, Tracker
from modrec.frontend.bursts.tuning import NOMINAL_WIDTH, Tuned, tune
from modrec.frontend.bursts.verdict import Judge
from modrec.frontend.classes import OTHER_FAMILY, family

SAMPLES_JUDGED = 24 * 1024  # After tuning. A longer burst is judged by its middle.
_MOST_READ = 1 << 20
_FEWEST_SYMBOLS = 16  # Less is a click.
_WITHOUT_SYMBOLS = ("AM", "FM", "OFDM", "radar", "carrier")
_LEAST_SNR_DB = 2
_SURE_SNR_DB = 8  # Below this, what the model cannot name is as likely a swell in the noise.
_LEAST_STEADY_SNR_DB = 8
_LEAST_CARRIER_SNR_DB = 15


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
        self._tracker = Tracker(real)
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
        period, light = self._period or 8, piece.baseband
        start, stop, margin = self._stretch(piece, period)
        samples = self._tracker.samples(start, stop)
        tuned = tune(samples, piece, period)
        held = self._tracker.span
        keyed = piece.start > held[0] + BINS and piece.stop < held[1] - BINS
        if not _is_signal(piece, tuned, keyed):
            return None
        label, confidence, count = "Carrier", 1.0, 0
        first, last = piece.start, piece.stop
        if len(tuned.samples):
            ratio = len(tuned.samples) / len(samples)
            head, tail = trimmed(tuned.samples, round(2 * margin * ratio))
            if tail - head < _FEWEST_SYMBOLS * period:
                return None
            if margin:
                first, last = start + round(head / ratio), start + round(tail / ratio)
            kept = (
                tuned.samples[head:tail]
                if self._period
                else samples[max(first - start, 0) : last - start]
            )
            frames = cut(kept, self._length, max(SAMPLES_JUDGED // self._length, 4))
            count, looks = len(frames), min(len(kept) / self._length, len(frames))
            label, confidence = self._judge.verdict(self._logits(frames), looks, light)
            if label == NOISE or (piece.steady and label in (UNKNOWN, "Carrier")):
                return None
            faint = (tuned.total_snr_db or _SURE_SNR_DB) < _SURE_SNR_DB
            if faint and confidence < 0.5:
                return None
            # Without its prefix, OFDM is the same as a band of noise.
            if (
                label == "OFDM"
                and (faint or (looks > 6 and not keyed))
                and not has_prefix(kept / np.sqrt(power(kept).mean()))
            ):
                return None
        group = OTHER_FAMILY if label == UNKNOWN else family(label)
        return Burst(
            start=first,
            length=last - first,
            centre=tuned.centre,
            bandwidth=tuned.bandwidth,
            symbol_rate=None if group in _WITHOUT_SYMBOLS else tuned.symbol_rate,
            snr_db=tuned.total_snr_db,
            label=label,
            family=group,
            confidence=confidence,
            frames=count,
        )

    def _stretch(self, piece: Piece, period: float) -> tuple[int, int, int]:
        """The samples to judge, and the margin about them if they are the whole burst."""
        width = piece.width
        wanted = max(SAMPLES_JUDGED, 2 * self._length) / period * NOMINAL_WIDTH / width
        # The spectrogram cannot tell how narrow a narrow signal is.
        wanted = _MOST_READ if width < 5 / BINS else min(int(wanted), _MOST_READ)
        if piece.stop - piece.start > wanted:
            start = (piece.start + piece.stop - wanted) // 2
            return start, start + wanted, 0
        first, last = self._tracker.span
        return max(piece.start - BINS, first), min(piece.stop + BINS, last), BINS


def _is_signal(piece: Piece, tuned: Tuned, keyed: bool) -> bool:
    """A carrier that neither starts nor stops is a spur, and so is a steady, faint hum."""
    if tuned.snr_db is None or tuned.total_snr_db is None:
        return bool(len(tuned.samples))
    if not len(tuned.samples):
        return (
            keyed
            and piece.stop - piece.start > 4 * BINS
            and tuned.total_snr_db > _LEAST_CARRIER_SNR_DB
        )
    if piece.steady:
        return tuned.snr_db > _LEAST_STEADY_SNR_DB
    return tuned.total_snr_db > _LEAST_SNR_DB
