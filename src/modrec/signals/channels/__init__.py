"""Channel effects, one physical effect each. A channel is a list of them, applied in order."""

from __future__ import annotations

from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import BeforeValidator, Field

from modrec.signals.channels import hardware, light_paths, multipath, noise, optical, receiver
from modrec.signals.channels.effect import Effect, Link
from modrec.signals.compiled import Floats
from modrec.signals.draws import Draws
from modrec.signals.parameters import suggestion

_Physical = (
    hardware.PhaseOffset
    | hardware.CarrierOffset
    | hardware.ClockOffset
    | hardware.PhaseNoise
    | hardware.IqImbalance
    | hardware.DcOffset
    | hardware.AcCoupling
    | hardware.Pause
    | hardware.LowPass
    | hardware.Clipping
    | hardware.Adc
    | multipath.Multipath
    | receiver.FrequencyLock
    | receiver.PhaseLock
    | noise.Interferer
    | optical.Led
    | optical.LedBandwidth
    | optical.AmbientLight
    | optical.Flicker
    | optical.ShotNoise
    | light_paths.Lambertian
    | light_paths.Underwater
    | light_paths.LognormalTurbulence
    | light_paths.GammaGamma
    | light_paths.Fog
    | light_paths.Rain
)


def _named(union: Any) -> BeforeValidator:
    def check(step: Any) -> Any:
        if isinstance(step, Effect):
            return step
        if not isinstance(step, dict) or "effect" not in step:
            raise ValueError('name each step in a table, such as {effect = "carrier_offset"}')
        name = step["effect"]
        known = [kind.model_fields["effect"].default for kind in get_args(union)]
        if name not in known:
            raise ValueError(f"there is no effect {name!r} here; {suggestion(str(name), known)}")
        return step

    return BeforeValidator(check)


_Option = Annotated[_Physical, Field(discriminator="effect"), _named(_Physical)]


class OneOf(Effect):
    """For each frame, one of `options`."""

    effect: Literal["one_of"] = "one_of"
    options: tuple[_Option, ...] = Field(min_length=1, max_length=32)

    def margin(self, length: int, sample_rate: float) -> int:
        return max(option.margin(length, sample_rate) for option in self.options)

    def apply(self, x: Floats, length: int, draws: Draws, link: Link) -> Floats:
        chosen, chance = draws.index(len(self.options)), draws.uniform()
        out = np.array(x[:, :, :length])
        for number, option in enumerate(self.options):
            option.apply_to((chosen == number) & (chance < option.probability), x, out, draws, link)
        return out


_Step = (
    _Physical
    | OneOf
    | noise.Noise
    | noise.SnrReference
    | optical.Downconvert
    | receiver.SymbolSampler
)
AnyEffect = Annotated[_Step, Field(discriminator="effect"), _named(_Step)]
