"""What a whole burst's pulses rule out. A frame holds too few of them for the model to tell."""

from __future__ import annotations

import numpy as np

from modrec.frontend.bursts.spectra import Samples

_FEWEST_PULSES = 8
_LONGEST_PULSE = 40  # Symbols. A longer one may be a packet.
_DARK = 0.15
_UNBROKEN = ("FSK", "FM", "PSK", "carrier")


def ruled_out(tuned: Samples, period: float) -> tuple[str, ...]:
    """The families that never fall silent, if it does; and radar, if it does so unevenly."""
    envelope = np.abs(tuned[:: max(int(period) // 4, 1)])
    level = np.sqrt(np.average(np.square(envelope), weights=np.square(envelope) + 1e-20))
    lit = envelope > level / 2
    if lit.mean() > 0.8 or np.median(envelope[~lit]) > _DARK * level:
        return ()
    edges = np.flatnonzero(np.diff(lit, prepend=False, append=False))
    # Where a pulse changes its phase it dips, but only for a moment.
    falls, rises = edges[1:-1:2], edges[2::2]
    dark = np.concatenate([[0], np.cumsum(envelope < 2 * _DARK * level)])
    breaks = dark[rises] - dark[falls] > 2
    rises, falls = np.append(edges[0], rises[breaks]), np.append(falls[breaks], edges[-1])
    widths = falls - rises
    rises = rises[widths > np.median(widths) / 3]  # Not a slow edge's flicker.
    longest = _LONGEST_PULSE * period * len(envelope) / len(tuned)
    if len(rises) < _FEWEST_PULSES or np.median(widths) > longest:
        return ()
    spacings = np.diff(rises)
    usual = np.median(spacings)
    even = np.mean(np.abs(spacings - usual) <= 1 + 0.05 * usual) > 0.85
    return _UNBROKEN if even else (*_UNBROKEN, "radar")
