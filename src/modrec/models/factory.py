"""Makes the float network that a recipe describes."""

from __future__ import annotations

import inspect
import pkgutil
import runpy
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn

from modrec.errors import InputError
from modrec.models.cnn import build_cnn
from modrec.models.host_networks import build_host_network, check_input
from modrec.models.reservoir import build_reservoir
from modrec.models.settings import ModelSettings

MAX_WEIGHTS = 60_000_000  # As float32, they nearly fill the largest model file.


def make_network(
    settings: ModelSettings,
    *,
    classes: int,
    length: int,
    seed: int,
    channels: int = 2,
    height: int | None = None,
) -> nn.Module:
    """A module from (N, channels, length) to (N, classes), with weights drawn from `seed`.

    With a `height`, it takes images (N, channels, height, length).
    """
    check_input(settings, channels, height)
    shape = (channels, length) if height is None else (channels, height, length)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        if settings.module:
            return _own_network(settings.module, settings, classes, shape)
        if settings.library or settings.vlcmnet or settings.detector:
            return build_host_network(settings, classes, shape)
        if reservoir := settings.reservoir:
            _check_size(reservoir.nodes * (channels * length + reservoir.steps * reservoir.nodes))
            return build_reservoir(reservoir, classes, channels, length)
        with torch.device("meta"):  # Shapes alone.
            outline = build_cnn(settings, classes, channels, length, height)
        _check_size(sum(parameter.numel() for parameter in outline.parameters()))
        return build_cnn(settings, classes, channels, length, height)


def _check_size(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise InputError(
            f"model: it would have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}; "
            "use fewer channels, taps or nodes, or pool before the dense layers"
        )


def _own_network(
    name: str, settings: ModelSettings, classes: int, takes: tuple[int, ...]
) -> nn.Module:
    maker = _find(name)
    signature = inspect.signature(maker)
    offered = {"classes": classes, "channels": takes[0], "length": takes[-1]}
    arguments = {key: offered[key] for key in offered if key in signature.parameters}
    arguments |= settings.arguments
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(f"{name}: {error}; set model.arguments to what it takes") from None
    network = maker(**arguments)
    if not isinstance(network, nn.Module):
        raise InputError(f"{name} gave a {type(network).__name__}; it must give a torch.nn.Module")
    wanted = f"it must take frames (N, {str(takes)[1:]} and return logits (N, {classes})"
    try:
        with torch.no_grad():
            shape = tuple(network.eval()(torch.zeros(3, *takes)).shape)
    except (AttributeError, RuntimeError, ValueError) as error:
        raise InputError(f"{name} failed on three frames ({error}); {wanted}") from error
    if shape != (3, classes):
        raise InputError(f"{name} returned shape {shape} for three frames; {wanted}")
    return network


def _find(name: str) -> Callable[..., object]:
    place, _, attribute = name.rpartition(":")
    try:
        if not place.endswith(".py"):
            return pkgutil.resolve_name(name)
        # As for a script, so that the file can import its neighbours.
        sys.path.append(str(Path(place).parent))
        return runpy.run_path(place)[attribute]
    except (AttributeError, ImportError, KeyError, OSError, SyntaxError) as error:
        raise InputError(
            f"model.module: cannot load {attribute} from {place} ({error!r}); "
            'write it as "file.py:ClassName" or "package.module:ClassName"'
        ) from error
