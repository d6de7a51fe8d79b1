"""The logits of a burst's frames to one label and a confidence."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from modrec.frontend.bursts.burst import NOISE, UNKNOWN
from modrec.frontend.bursts.profile import Profile
from modrec.frontend.classes import canonical, chosen_classes, family

Doubles = NDArray[np.float64]

_SUREST = 8.0  # One frame cannot speak against a class by more than this, in nats.
_LIGHT_ONLY = ("ACO-OFDM", "DCO-OFDM")
_LIGHT_FAMILIES = ("on-off", "pulse-time", "noise", "irregular")
# Light cannot be negative, so what is PAM to an optical engineer is ASK to the model.
_IN_LIGHT = {"4ASK": "4PAM", "8ASK": "8PAM"}


def log_probabilities(logits: NDArray[np.floating]) -> Doubles:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


class Judge:
    """Chooses among a model's classes. With `only`, it chooses among those, and always chooses."""

    def __init__(self, classes: Sequence[str], profile: Profile, only: Sequence[str]) -> None:
        self._classes, self._profile, self._narrowed = tuple(classes), profile, bool(only)
        self._families = np.array([family(name) for name in classes])
        self._general = "irregular" in self._families
        self._chosen = self._families != "irregular"
        if only:
            self._chosen = np.isin(range(len(classes)), chosen_classes(only, classes))
            self._chosen |= self._families == "noise"

    def names(self, light: bool) -> dict[int, str]:
        """The classes that may be chosen. `light` is for an intensity that is on no carrier."""
        names = dict(enumerate(self._classes))
        if self._general and light:
            wanted = {canonical(self._classes[i]) for i in np.flatnonzero(self._chosen)}
            names = {
                place: _IN_LIGHT.get(name, name)
                for place, name in names.items()
                if name in (*_IN_LIGHT, *_LIGHT_ONLY, "Rect") or family(name) in _LIGHT_FAMILIES
            }
            names = {i: name for i, name in names.items() if self._chosen[i] or name in wanted}
            if len(names) > 1:
                return names
        skipped = _LIGHT_ONLY if self._general and not self._narrowed else ()
        return {i: n for i, n in enumerate(self._classes) if self._chosen[i] and n not in skipped}

    def signs(self, logits: NDArray[np.floating], looks: float, light: bool) -> tuple[str, Doubles]:
        names = self.names(light)
        places = list(names)
        each = log_probabilities(logits)
        mean = np.maximum(each, -_SUREST).mean(axis=0)
        order = np.argsort(-mean[places], kind="stable")
        best = places[order[0]]
        margin = mean[best] - mean[places[order[1]]] if len(order) > 1 else _SUREST
        odd = mean[self._families == "irregular"].max(initial=-_SUREST)
        return names[best], np.array(
            [1, mean[best], margin, np.log(looks), odd, np.sqrt(margin * looks**0.5)]
        )

    def verdict(self, logits: NDArray[np.floating], looks: float, light: bool) -> tuple[str, float]:
        """`looks` is the burst's length in frames."""
        name, signs = self.signs(logits, looks, light)
        confidence = float(np.exp(signs[1]))
        if family(name) == "noise":
            return NOISE, confidence
        return name if confidence > 0.25 or self._narrowed else UNKNOWN, confidence
