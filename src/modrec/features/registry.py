"""Extractors by name. A module is imported only when a recipe or a saved method names it."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from modrec.errors import InputError
from modrec.features.extractor import Extractor
from modrec.features.options import suggestion

# A name here is part of the saved formats. The modules are relative to this package.
EXTRACTORS = {
    "symbols": "receiver:Symbols",
    "cumulants": "statistics:Cumulants",
    "moments": "statistics:Moments",
    "instantaneous": "instantaneous:Instantaneous",
    "zero-crossings": "instantaneous:ZeroCrossings",
    "cepstrum": "spectra:Cepstrum",
    "fft-peaks": "spectra:FftPeaks",
    "cyclic": "spectra:Cyclic",
    "wavelets": "wavelets:Wavelets",
    "amplitude-histogram": "amplitudes:AmplitudeHistogram",
    "index-histogram": "amplitudes:IndexHistogram",
    "ppm-integrals": "amplitudes:PpmIntegrals",
    "gaussian-clusters": "clusters:GaussianClusters",
    "subtractive-clusters": "clusters:SubtractiveClusters",
    "baker": "baker:Baker",
    "constellation": "images.diagrams:Constellation",
    "pseudo-constellation": "images.diagrams:PseudoConstellation",
    "contour-stellar": "images.diagrams:ContourStellar",
    "radon": "images.projections:Radon",
    "radon-svd": "images.projections:RadonSvd",
    "fan-beam": "images.projections:FanBeam",
    "hough": "images.hough:Hough",
    "spectrogram": "images.time_frequency:Spectrogram",
    "carrier-lines": "images.time_frequency:CarrierLines",
    "scalogram": "images.time_frequency:Scalogram",
    "wigner-ville": "images.time_frequency:WignerVille",
    "polar": "sequences:Polar",
}


def extractor(table: Mapping[str, Any] | str) -> Extractor:
    """From a recipe's `{ name = "cumulants", order = 4 }`, or from a bare name."""
    options = dict(table) if isinstance(table, Mapping) else {"name": table}
    name = str(options.pop("name", "")).strip().lower()
    if name not in EXTRACTORS:
        raise InputError(f"there is no front end {name!r}; {suggestion(name, list(EXTRACTORS))}")
    module, _, kind = EXTRACTORS[name].partition(":")
    try:
        return getattr(import_module(f".{module}", __package__), kind).from_dict(options)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def name_of(made: Extractor) -> str:
    kind = type(made).__name__
    return next(name for name, place in EXTRACTORS.items() if place.endswith(f":{kind}"))
