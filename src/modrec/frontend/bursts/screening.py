"""What is not reported: swells in the noise, and the receiver's own spurs.

A burst is `keyed` if it was seen to start and to stop.
"""

from __future__ import annotations

import numpy as np

from modrec.frontend.bursts.burst import NOISE, Burst
from modrec.frontend.bursts.measuring import Measures
from modrec.frontend.bursts.pieces import Piece
from modrec.frontend.bursts.spectra import Samples
from modrec.frontend.bursts.structure import has_cycles, has_prefix, is_flat_topped

_SYMBOL_FAMILIES = ("on-off", "ASK", "PSK", "APSK", "QAM")
_LEAST_SNR_DB = 2
_SURE_SNR_DB = 8
_SPUR_SNR_DB = 22
_WIDER_THAN_SPURS = 0.05
_CARRIER_SNR_DB = 25  # Within its own width, where any swell in the noise looks strong.
_ENOUGH_SAMPLES = 1024, 6 * 1024  # To trust a faint burst's label, and to find a cyclic prefix.


def may_be_signal(found: Measures, keyed: bool) -> bool:
    snr_db = np.inf if found.snr_db is None else found.snr_db
    if found.is_carrier:
        return keyed and snr_db > _CARRIER_SNR_DB
    return snr_db > (_SPUR_SNR_DB if found.is_lines and not keyed else _LEAST_SNR_DB)


def is_signal(burst: Burst, piece: Piece, received: Samples, tuned: Samples, keyed: bool) -> bool:
    faint = burst.snr_db is not None and burst.snr_db < _SURE_SNR_DB
    strong = burst.snr_db is None or burst.snr_db > _SPUR_SNR_DB
    if burst.label == NOISE or (burst.family == "carrier" and not keyed):
        return False
    if faint and (len(tuned) < _ENOUGH_SAMPLES[0] or burst.family == "AM"):  # As spurs look.
        return False
    if faint and burst.confidence < 0.5:
        return burst.bandwidth > _WIDER_THAN_SPURS and is_flat_topped(tuned)
    if piece.steady and (faint or burst.confidence < (0.25 if strong else 0.8)):
        return False
    # Without its prefix, OFDM is a band of noise; and clicks and steps of gain fill the whole band.
    if burst.bandwidth == 1 and burst.family not in _SYMBOL_FAMILIES:
        peaky = burst.family == "pulse-time" or (burst.family == "OFDM" and has_prefix(received))
        long = len(received) > _ENOUGH_SAMPLES[0]
        return not faint and (is_flat_topped(received) or (peaky and long))
    doubtful = burst.label == "OFDM" or burst.confidence < 0.5
    if doubtful and (faint or (len(tuned) > _ENOUGH_SAMPLES[1] and not keyed)):
        return has_cycles(tuned)
    return True
