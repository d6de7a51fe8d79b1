"""The transmitter's settings. Frequencies are in cycles a sample, and times in samples."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from modrec.signals.parameters import ONE_OR_MORE, Parameters, Range, between, quiet_default

PulseName = Literal["rrc", "rc", "rect", "half-sine", "gaussian"]
LineCode = Literal["nrz", "manchester", "return-to-zero", "pulse-width", "pulse-distance"]


class Waveform(Parameters):
    """Each modulation reads the settings that concern it."""

    samples_per_symbol: Annotated[Range, between(1, 4096)] = (8, 8)
    timing: Annotated[Range, between(0, 1)] = (0, 1)
    pulse: Annotated[tuple[PulseName, ...], ONE_OR_MORE, Field(min_length=1)] = ("rrc",)
    rolloff: Annotated[Range, between(0, 1)] = (0.35, 0.35)
    span: int = Field(default=12, ge=2, le=64, multiple_of=2)
    bt: Annotated[Range, between(0.2, 2)] = (0.35, 0.35)
    gaussian_span: int = Field(default=5, ge=1, le=7)
    fsk_index: Annotated[Range, between(0.01, 32)] = (1, 1)
    line_code: LineCode | None = quiet_default(None)
    key_chirp: Annotated[Range, between(0, 0.5)] = quiet_default((0, 0))

    message: Literal["noise", "voice", "tones"] = "noise"
    message_bandwidth: Annotated[Range, between(1e-4, 0.5)] = (0.05, 0.05)
    message_mean: Annotated[Range, between(-100, 100)] = (0, 0)
    am_depth: Annotated[Range, between(0, 100)] = (0.3, 0.3)
    sideband: Literal["upper", "lower"] = "upper"
    fm_deviation: Annotated[Range, between(0, 0.25)] = (0.02, 0.02)
    pm_deviation: Annotated[Range, between(0, 100)] = (1, 1)

    fft_size: int = Field(default=64, ge=16, le=4096, multiple_of=16)
    cyclic_prefix: float = Field(default=0.25, ge=0, le=1)
    oversampling: Annotated[Range, between(1, 64)] = (2, 2)
    ofdm_constellation: Literal["BPSK", "QPSK", "8PSK", "16QAM", "64QAM", "256QAM"] = "16QAM"
    dco_bias: Annotated[Range, between(0, 10)] = (2, 2)

    pulse_period: Annotated[Range, between(16, 1e6)] = (512, 1024)
    duty: Annotated[Range, between(0.01, 1)] = (0.2, 0.6)
    sweep: Annotated[Range, between(0, 1)] = (0.05, 0.25)

    subcarrier: Annotated[Range, between(0.001, 0.499)] | None = None
