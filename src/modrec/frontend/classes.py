"""The one table of class names: other spellings, classes that are one signal, and families."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

from modrec.errors import InputError

# The order of the labels in the file. The classes.txt shipped beside it is wrong.
RADIOML2018_CLASSES = (
    *("OOK", "4ASK", "8ASK", "BPSK", "QPSK", "8PSK", "16PSK", "32PSK"),
    *("16APSK", "32APSK", "64APSK", "128APSK", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM"),
    *("AM-SSB-WC", "AM-SSB-SC", "AM-DSB-WC", "AM-DSB-SC", "FM", "GMSK", "OQPSK"),
)
OTHER_FAMILY = "other"
ABSENT = -1


def _orders(scheme: str, lowest: int, highest: int) -> tuple[str, ...]:
    return tuple(f"{1 << bits}{scheme}" for bits in range(1, 11) if lowest <= 1 << bits <= highest)


FAMILIES: dict[str, tuple[str, ...]] = {
    "on-off": ("OOK",),
    "ASK": (*_orders("ASK", 4, 16), *_orders("PAM", 4, 16)),
    "PSK": ("BPSK", "QPSK", "4QAM", *_orders("PSK", 8, 64), "OQPSK", "pi/4-DQPSK"),
    "APSK": _orders("APSK", 8, 128),
    "QAM": (*_orders("QAM", 8, 1024), "8QAM-circular", "8QAM-diamond"),
    "FSK": (*_orders("FSK", 2, 16), "CPFSK", "GFSK", "MSK", "GMSK"),
    "AM": (
        *("AM-DSB", "AM-DSB-WC", "AM-DSB-SC"),
        *("AM-SSB", "AM-SSB-WC", "AM-SSB-SC", "AM-USB", "AM-LSB"),
    ),
    "FM": ("FM", "WBFM", "PM"),
    "pulse-time": (*_orders("PPM", 2, 16), "PWM"),
    "OFDM": ("OFDM", "OFDM-IM", "ACO-OFDM", "DCO-OFDM", "DMT"),
    "radar": ("Rect", "LFM", "Barker"),
    "carrier": ("Carrier",),
    "irregular": ("Irregular",),
    "noise": ("Noise",),
}

# Beyond case, punctuation and the place of the order, which `_key` disregards.
_SPELLINGS = {
    "OOK": ("2ASK", "BASK", "NRZ-OOK", "OOK-NRZ", "on-off keying"),
    "BPSK": ("2PSK", "2PAM"),
    "QPSK": ("4PSK",),
    "OQPSK": ("offset QPSK",),
    "pi/4-DQPSK": ("π/4-DQPSK", "pi/4-QPSK", "π/4-QPSK"),
    "8QAM": ("8QAM-rectangular", "8QAM-rect", "rectangular 8QAM"),
    "8QAM-circular": ("8QAM-CIR", "circular 8QAM"),
    "8QAM-diamond": ("8QAM-DIA", "diamond 8QAM"),
    "2FSK": ("BFSK",),
    "AM-DSB": ("DSB-AM",),
    "AM-DSB-SC": ("DSB-SC", "AM-SC"),
    "AM-SSB": ("SSB-AM", "SSB"),
    "AM-SSB-SC": ("SSB-SC",),
    "AM-USB": ("USB",),
    "AM-LSB": ("LSB",),
    "WBFM": ("B-FM",),
    "OFDM-IM": ("IM-OFDM",),
    "Rect": ("rectangular",),
    "LFM": ("linear FM",),
    "Noise": ("AWGN",),
}

# Names that data sets keep apart, though no receiver could.
_ONE_SIGNAL = {
    "4QAM": "QPSK",
    "CPFSK": "MSK",  # The public sets' CPFSK is binary with index 0.5.
    "AM-DSB-WC": "AM-DSB",
    "AM-SSB-SC": "AM-SSB",
    "AM-USB": "AM-SSB",
    "WBFM": "FM",
}


def _key(name: str) -> str:
    plain = re.sub(r"[\s_./\-\u2010-\u2015]", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"^([a-z]+)([0-9]+)", r"\2\1", plain)


_FAMILY_OF = {name: group for group, names in FAMILIES.items() for name in names}
_BY_KEY = {_key(other): name for name in _FAMILY_OF for other in (name, *_SPELLINGS.get(name, ()))}


def canonical(name: str) -> str:
    """Our spelling: `QAM16`, `16-QAM` and `16qam` give `16QAM`. Unknown names keep theirs."""
    # macOS stores an accent as a character of its own, which must not make a second class.
    return _BY_KEY.get(_key(name), unicodedata.normalize("NFC", name.strip()))


def signal_key(name: str) -> str:
    """A name shared by all classes that are one signal, such as QPSK and 4QAM."""
    spelled = canonical(name)
    return _ONE_SIGNAL.get(spelled, spelled)


def same_signal(first: str, second: str) -> bool:
    return signal_key(first) == signal_key(second)


def find_class(name: str, classes: Sequence[str]) -> int:
    """The class of that name, else of another spelling, else another name for the same signal.

    It is `ABSENT` if there is none.
    """
    for key in (str, canonical, signal_key):
        keys = [key(candidate) for candidate in classes]
        if key(name) in keys:
            return keys.index(key(name))
    return ABSENT


def chosen_classes(only: Sequence[str], classes: Sequence[str]) -> list[int]:
    """The places of the classes in `only`, or of all if it is empty."""
    places = set()
    for name in only:
        if (place := find_class(name, classes)) == ABSENT:
            raise InputError(
                f"--only: the model has no class {name!r}; choose from {', '.join(classes)}"
            )
        places.add(place)
    return sorted(places) or list(range(len(classes)))


def family(name: str) -> str:
    """A key of `FAMILIES`, or `OTHER_FAMILY` for an unknown name."""
    return _FAMILY_OF.get(canonical(name), OTHER_FAMILY)
