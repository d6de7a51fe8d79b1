"""The logits of a burst's frames to one label and a confidence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from modrec.frontend.bursts.burst import NOISE, UNKNOWN, Evidence
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.classes import chosen_classes, family

_LEAST_CONFIDENCE = 0.25
_TINY = 1e-5
LIGHT_ONLY = ("ACO-OFDM", "DCO-OFDM")
_LIGHT_FAMILIES = ("on-off", "pulse-time", "noise", "other")
# Light cannot be negative, so what is PAM to an optical engineer is ASK to a radio model.
_IN_LIGHT = {"4ASK": "4PAM", "8ASK": "8PAM"}


class Judge:
    """Chooses among a model's classes. With `only`, it chooses among those, and always chooses."""

    def __init__(self, classes: Sequence[str], profile: Profile, only: Sequence[str]) -> None:
        self._profile, self._narrowed = profile, bool(only)
        self._families = [family(name) for name in classes]
        self._irregular = np.array(self._families) == "irregular"
        wanted = {classes[place] for place in chosen_classes(only, classes)}
        wanted |= {name for name in classes if family(name) == "noise"}
        wanted -= {name for name in classes if family(name) == "irregular" and not only}
        radio = {place: name for place, name in enumerate(classes) if name in wanted}
        light = radio
        if self._irregular.any():  # A general model, which has the classes of both media.
            light = {
                place: _IN_LIGHT.get(name, name)
                for place, name in enumerate(classes)
                if {name, _IN_LIGHT.get(name)} & wanted
                and (name in (*_IN_LIGHT, *LIGHT_ONLY, "Rect") or family(name) in _LIGHT_FAMILIES)
            }
            light = light if len(light) > 1 else radio
            radio = {i: name for i, name in radio.items() if only or name not in LIGHT_ONLY}
        self._rarity = np.log([profile.rarer.get(name, 1) for name in classes])
        self._choices = {False: radio, True: light}

    def evidence(
        self, logits: NDArray[np.floating], looks: float, light: bool, ruled_out: Sequence[str]
    ) -> Evidence:
        """`looks` is the burst's length in frames. `light` is for an intensity on no carrier."""
        choices = self._choices[light]
        if ruled_out and self._irregular.any() and not self._narrowed:
            choices = {i: name for i, name in choices.items() if self._families[i] not in ruled_out}
        names, each = list(choices.values()), logits[:, list(choices)].astype(np.float64)
        if not (light or self._narrowed):
            each -= self._rarity[list(choices)]
        shares = softmax(each, axis=1).mean(axis=0)
        best, (second, first) = int(shares.argmax()), np.sort(np.append(shares, 0))[-2:]
        odd = softmax(logits.astype(np.float64), axis=1)[:, self._irregular].sum(axis=1)
        lead, length = np.log((first + _TINY) / (second + _TINY)), np.log(looks)
        oddness = _log_odds(odd.mean())
        return Evidence(
            label=names[best],
            share=float(first),
            known=np.array([1, oddness, length, oddness * np.log1p(looks)]),
            right=np.array([1, _log_odds(first), length, np.sqrt(lead * np.sqrt(looks))]),
        )

    def verdict(self, evidence: Evidence) -> tuple[str, float]:
        """An `unknown` keeps the confidence of the best guess, which was too low to give."""
        if family(evidence.label) == "noise":
            return NOISE, evidence.share
        if self._narrowed or not self._profile.known:
            return evidence.label, evidence.share
        known = expit(evidence.known @ self._profile.known)
        confidence = float(known * expit(evidence.right @ self._profile.right))
        named = known > 0.5 and confidence > _LEAST_CONFIDENCE
        return evidence.label if named else UNKNOWN, confidence


def _log_odds(probability: float) -> float:
    return float(np.log((probability + _TINY) / (1 - probability + _TINY)))
