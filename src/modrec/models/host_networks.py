"""Puts together the networks that stay in floats, and checks that a network fits its input."""

from __future__ import annotations

from collections import OrderedDict

import torch
from torch import nn

from modrec.errors import InputError
from modrec.models.blocks import Statistics
from modrec.models.cnn import with_dense_layers
from modrec.models.detector import Detector
from modrec.models.settings import ModelSettings
from modrec.models.vlcmnet import vlcmnet


def check_input(settings: ModelSettings, channels: int, height: int | None) -> None:
    """Images have a `height`."""
    if height is None and (settings.library or settings.detector):
        raise InputError(
            'model: it takes images; give it some, as with frontend.host = "spectrogram"'
        )
    for_sequences = settings.bigru or settings.vlcmnet or settings.reservoir
    filters = any(
        layer.kind == "histograms" or layer.matched or layer.ramps
        for layer in (*settings.layers, *settings.beside)
    )
    if height is not None and (for_sequences or filters or settings.inputs_as == "rows"):
        raise InputError("model: it takes sequences, and frontend.host gives images; change one")
    if settings.vlcmnet and channels != 2:
        raise InputError('model.vlcmnet: it takes I and Q; use frontend.host = "symbols"')
    if settings.library and channels not in (1, 3):
        raise InputError(f"model.library: it takes images of 1 or 3 channels, not {channels}")


def build_host_network(settings: ModelSettings, classes: int, shape: tuple[int, ...]) -> nn.Module:
    """`shape` is one input's, with channels first."""
    if settings.detector:
        return Detector(settings.detector, classes, *shape)
    parts: OrderedDict[str, nn.Module] = OrderedDict()
    if settings.library:
        from modrec.models.library import Library  # torchvision takes seconds to import.

        parts["library"] = Library(settings.library)
    elif settings.vlcmnet:
        parts["vlcmnet"] = vlcmnet(settings.vlcmnet)
    if settings.pooling != "flatten":
        parts["statistics"] = Statistics(settings.pooling)
    parts["flatten"] = nn.Flatten()
    with torch.no_grad():
        width = nn.Sequential(parts).eval()(torch.zeros(1, *shape)).shape[1]
    return with_dense_layers(parts, width, settings, classes)
