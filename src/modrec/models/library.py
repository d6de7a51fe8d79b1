"""AlexNet, VGG, Inception and SqueezeNet from torchvision, without their ImageNet classifiers."""

from __future__ import annotations

import sys
from collections import OrderedDict
from pathlib import Path
from pickle import UnpicklingError
from types import ModuleType
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from modrec.errors import InputError, ModrecError
from modrec.models.host_settings import LibrarySettings

# That module stops the import where torchvision's compiled operators do not fit torch, as with
# PyPI's torchvision and a CPU build of torch. These networks use none of them.
_COMPILED_SHAPES = "torchvision._meta_registrations"
sys.modules.setdefault(_COMPILED_SHAPES, ModuleType(_COMPILED_SHAPES))

from torchvision import models  # noqa: E402

_TORCHVISION_NAMES = {"inception": "inception_v3", "squeezenet": "squeezenet1_1"}
# Safetensors copies of torchvision's weights. The others come from torchvision's own site.
_ON_THE_HUB = {"vgg16": "timm/vgg16.tv_in1k", "inception": "timm/inception_v3.tv_in1k"}
_CLASSIFIER = ("avgpool", "classifier", "dropout", "fc")


class Library(nn.Module):
    """Images (N, 1 or 3, rows, columns) to feature maps."""

    def __init__(self, settings: LibrarySettings) -> None:
        super().__init__()
        self.side, self.frozen = settings.side, settings.frozen
        name = _TORCHVISION_NAMES.get(settings.name, settings.name)
        options = {"aux_logits": False, "init_weights": False} if name == "inception_v3" else {}
        with torch.device("meta"):  # VGG's classifier alone would take 500 MB.
            whole = models.get_model(name, **options)
        parts = (part for part in whole.named_children() if part[0] not in _CLASSIFIER)
        self.layers = nn.Sequential(OrderedDict(parts)).to_empty(device="cpu")
        self.layers.apply(_start_afresh).requires_grad_(not settings.frozen)
        if settings.weights:
            self._load(_read(settings.weights), settings.weights, settings.name)
        elif settings.pretrained:
            self._load(_downloaded(settings.name, name), "the download", settings.name)

    def train(self, mode: bool = True) -> Library:
        return super().train(mode and not self.frozen)  # Batch norm's statistics stay too.

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.interpolate(x, (self.side, self.side), mode="bilinear")
        return self.layers(x.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))

    def _load(self, tensors: dict[str, Tensor], source: object, name: str) -> None:
        own = self.layers.state_dict()
        wanted = [key for key in own if not key.endswith("num_batches_tracked")]
        for key in wanted:
            if getattr(tensors.get(key), "shape", None) != own[key].shape:
                raise InputError(
                    f"{source}: it has no {key} of shape {tuple(own[key].shape)}; give the "
                    f"state dict of torchvision's {name}"
                )
        self.layers.load_state_dict(own | {key: tensors[key] for key in wanted})


def _start_afresh(module: nn.Module) -> None:
    if isinstance(module, nn.BatchNorm2d):
        module.reset_parameters()
    elif isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
        if module.bias is not None:
            nn.init.zeros_(module.bias)


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; correct model.library.weights") from None
    except (EOFError, LookupError, OSError, RuntimeError, SafetensorError, TypeError, ValueError,
            UnpicklingError) as error:  # fmt: skip
        raise InputError(
            f"{path}: it is damaged, or holds more than tensors; save the network's state dict "
            "as .safetensors or .pth"
        ) from error


def _downloaded(name: str, torchvision_name: str) -> dict[str, Any]:
    try:
        if name in _ON_THE_HUB:
            return load_file(hf_hub_download(_ON_THE_HUB[name], "model.safetensors"))
        weights = models.get_model_weights(torchvision_name)["IMAGENET1K_V1"]
        return weights.get_state_dict(check_hash=True, weights_only=True, progress=False)
    except OSError as error:
        raise ModrecError(
            f"{name}'s weights could not be downloaded ({error}); name a file in "
            "model.library.weights, or set model.library.pretrained=false"
        ) from error
