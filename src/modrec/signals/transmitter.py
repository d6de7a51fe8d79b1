"""One class of a preset: its modulator and settings, and the subcarrier it may ride on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from modrec.frontend.classes import FAMILIES
from modrec.signals.compiled import Floats, kernels
from modrec.signals.constellations import CONSTELLATIONS, unit_power
from modrec.signals.draws import Draws
from modrec.signals.modulations import FSK_ORDERS, MODULATORS, linear_modulator
from modrec.signals.waveform import Waveform

# These can drive a lamp directly. All other classes reach it on a subcarrier.
_BASEBAND_LIGHT = frozenset(
    {*FAMILIES["on-off"], *FAMILIES["ASK"], *FAMILIES["pulse-time"], "Rect", "Noise"}
    | {"ACO-OFDM", "DCO-OFDM", "DMT", "OFDM-IM"}
)
_LIGHT_SUBCARRIER = (0.25, 0.25)


class Transmitter:
    def __init__(
        self,
        name: str,
        waveform: Waveform,
        own_points: Sequence[tuple[float, float]] | None,
        light: bool,
    ) -> None:
        self._name, self.waveform = name, waveform
        if own_points is None:
            self._modulator, baseband = MODULATORS[name], name in _BASEBAND_LIGHT
        else:
            points = unit_power([complex(*point) for point in own_points])
            self._modulator, baseband = linear_modulator(name, points), not points.imag.any()
        self._keyed = own_points is not None or name in (
            *CONSTELLATIONS,
            *FAMILIES["PSK"],
            *FAMILIES["FSK"],
        )
        needs_subcarrier = light and not baseband
        self._subcarrier = waveform.subcarrier or (_LIGHT_SUBCARRIER if needs_subcarrier else None)

    def check_bandwidth(self) -> None:
        """Refuse symbols so quick that they would alias, and be another signal than their label."""
        room = 1.0
        if self._subcarrier:
            room = 2 * min(self._subcarrier[0], 0.5 - self._subcarrier[1])
        symbol_rates = max(1, FSK_ORDERS.get(self._name, 0) * self.waveform.fsk_index[1])
        period = self.waveform.samples_per_symbol[0]
        if self._keyed and symbol_rates > room * period * (1 + 1e-9):
            place = "about its subcarrier" if self._subcarrier else "in the sampled band"
            raise ValueError(
                f"{self._name} does not fit {place} at {period:g} samples a symbol; set "
                f'per_class."{self._name}".samples_per_symbol to '
                f"{math.ceil(round(symbol_rates / room, 6))} or more"
            )

    def send(self, draws: Draws, length: int) -> Floats:
        x = self._modulator(self.waveform, draws.fork(), length)
        if self._subcarrier:
            kernels.mix(x, draws.uniform(), draws.within(self._subcarrier))
            x[:, 0] *= np.float32(2**0.5)
            x[:, 1] = 0
        return x


class Transmitters:
    """A class's variants. Each frame comes from one of them, and all are equally likely."""

    def __init__(self, variants: Iterable[Transmitter]) -> None:
        self._variants = tuple(variants)
        self.waveforms = tuple(variant.waveform for variant in self._variants)

    def check_bandwidth(self) -> None:
        for variant in self._variants:
            variant.check_bandwidth()

    def send(self, draws: Draws, length: int) -> Floats:
        if len(self._variants) == 1:
            return self._variants[0].send(draws, length)
        chosen = draws.index(len(self._variants))
        x = np.empty((len(draws), 2, length), np.float32)
        for number, variant in enumerate(self._variants):
            if len(own := draws.fork(chosen == number)):
                x[chosen == number] = variant.send(own, length)
        return x
