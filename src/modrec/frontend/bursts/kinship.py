"""Whether two regions are one transmission: FSK's tones, sidebands, sidelobes or harmonics."""

from __future__ import annotations

import numpy as np
from scipy import fft

from modrec.frontend.bursts.pieces import overlap, union
from modrec.frontend.bursts.regions import DYNAMIC_RANGE, Region
from modrec.frontend.bursts.spectra import BINS, CELL, Samples, band_of, power

_CELLS_COMPARED = 32
_LINE_BINS = 3.2  # A region with its power in so few bins is a tone, for all that can be seen.


def absorb(kept: Region, new: Region, block: Samples) -> bool:
    """Whether `new` is from the same transmitter. If it is part of the signal, it is joined."""
    within = (new.on >= kept.on[0] - 1) & (new.on <= kept.on[-1] + 1)
    if within.mean() < 0.7:
        return False
    weaker = kept.power / max(new.power, 1e-30)
    apart = -overlap(kept.band, new.band) * BINS
    inside = apart < -0.6 * len(new.bins) and (weaker > 2 or 3 * len(new.bins) > len(kept.bins))
    if weaker > DYNAMIC_RANGE or inside:
        return True
    if weaker > (10 if apart > 2 else 4) and len(new.on) <= 3:
        return True  # The click as it starts or stops.
    together = abs(new.on[0] - kept.on[0]) <= 1 and abs(new.on[-1] - kept.on[-1]) <= 1
    if together and weaker > DYNAMIC_RANGE / 4:
        return True
    if kept.clipped and weaker > 4:
        return True  # Clipping makes harmonics, and spoils whatever else is there.
    lower = new.spectrum.max() < kept.spectrum.max() / 12
    tone = new.power < _LINE_BINS * new.spectrum.max()
    near = apart < max(len(new.bins), len(kept.bins))
    brief = len(new.on) <= (8 if apart <= 2 else 3)  # Too brief for envelopes to be compared.
    sideband = together and ((tone and apart < BINS / 4) or (near and brief))
    if lower and not sideband and apart < 2 + len(new.bins) / 4:
        return True  # A sidelobe.
    if not (likeness := _likeness(kept, new, block)) and not sideband:
        return False
    if likeness > 0 and (kept.clipped or (weaker > 3 and apart > 2) or not near):
        return True  # An image or a harmonic.
    if weaker > 15 and not sideband:
        return True
    low, high = union(kept.band, new.band)
    kept.bins = np.arange(round(low * BINS + 0.5), round(high * BINS + 0.5))
    kept.on = np.union1d(kept.on, new.on)
    kept.spectrum = kept.spectrum + new.spectrum * np.float32(len(new.on) / len(kept.on))
    return True


def _likeness(one: Region, other: Region, block: Samples) -> float:
    """The correlation of their envelopes, or zero if it could be chance.

    Their first and last cells are left out: two transmitters may well start together.
    """
    first, last = max(one.on[0], other.on[0]), min(one.on[-1], other.on[-1]) + 1
    if last - first > 3:
        first, last = first + 1, min(last - 1, first + 1 + _CELLS_COMPARED)
    samples = block[first * CELL : last * CELL]
    if len(samples) < BINS:
        return 0
    spectrum, fine = fft.fft(samples), len(samples) / BINS
    size = fft.next_fast_len(int(max(len(one.bins), len(other.bins)) * fine))
    envelopes = []
    for region in (one, other):
        band = band_of(spectrum, int((region.bins[0] - 0.5) * fine), int(len(region.bins) * fine))
        envelope = np.sqrt(power(fft.ifft(band, size)))
        envelopes.append(_normalised(fft.rfft(envelope - envelope.mean())))
    # Slow envelopes agree by chance more easily, so the doubt comes from their spectra.
    products = envelopes[0] * envelopes[1].conj()
    likeness, doubt = float(products.real.sum()), float(np.sqrt(power(products).sum() / 2))
    return likeness if abs(likeness) > max(0.08, min(4.5 * doubt, 0.6)) else 0


def _normalised(spectrum: Samples) -> Samples:
    return spectrum / np.sqrt(max(power(spectrum).sum(), np.float32(1e-30)))
