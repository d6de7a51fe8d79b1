"""Every class that can be synthesised, by name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from modrec.signals.compiled import Floats
from modrec.signals.constellations import CONSTELLATIONS, Points, as_table
from modrec.signals.draws import Draws
from modrec.signals.modulations import analogue, digital, irregular, line_codes, multicarrier, radar
from modrec.signals.waveform import Waveform

# Gives (frames, 2, length), cut from anywhere in a transmission that never starts or ends.
Modulator = Callable[[Waveform, Draws, int], Floats]


def linear_modulator(name: str, points: Points) -> Modulator:
    table = as_table(points)
    staggered = name == "OQPSK" and len(table) == 2
    return partial(digital.staggered if staggered else digital.linear, table=table)


FSK_ORDERS = {"GFSK": 2} | {f"{order}FSK": order for order in (2, 4, 8, 16)}

MODULATORS: dict[str, Modulator] = {
    **{name: linear_modulator(name, points) for name, points in CONSTELLATIONS.items()},
    "OQPSK": linear_modulator("OQPSK", CONSTELLATIONS["QPSK"]),
    "pi/4-DQPSK": digital.quarter_pi_dqpsk,
    **{
        name: partial(digital.fsk, order=order, gaussian=name == "GFSK")
        for name, order in FSK_ORDERS.items()
    },
    "OOK": line_codes.on_off,
    "2FSK": line_codes.two_tone,
    "CPFSK": partial(digital.fsk, index=0.5),
    "MSK": partial(digital.fsk, index=0.5),
    "GMSK": partial(digital.fsk, index=0.5, gaussian=True),
    **{f"{order}PPM": partial(digital.ppm, order=order) for order in (2, 4, 8, 16)},
    "PWM": digital.pwm,
    **dict.fromkeys(("AM-DSB", "AM-DSB-WC"), partial(analogue.am, sideband="both", carrier=True)),
    "AM-DSB-SC": partial(analogue.am, sideband="both", carrier=False),
    **dict.fromkeys(("AM-SSB", "AM-SSB-SC"), partial(analogue.am, sideband=None, carrier=False)),
    "AM-SSB-WC": partial(analogue.am, sideband=None, carrier=True),
    "AM-USB": partial(analogue.am, sideband="upper", carrier=False),
    "AM-LSB": partial(analogue.am, sideband="lower", carrier=False),
    **dict.fromkeys(("FM", "WBFM"), analogue.fm),
    "PM": analogue.pm,
    "OFDM": multicarrier.ofdm,
    "OFDM-IM": multicarrier.index_modulated,
    "ACO-OFDM": multicarrier.asymmetrically_clipped,
    "DCO-OFDM": multicarrier.biased,
    "DMT": multicarrier.dmt,
    "Rect": radar.rectangular,
    "LFM": radar.chirp,
    "Barker": radar.barker,
    "Carrier": digital.carrier,
    "Irregular": irregular.irregular,
    "Noise": digital.silence,
}
