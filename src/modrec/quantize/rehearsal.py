"""Finds out before training whether a user's network will reach the integer network."""

from __future__ import annotations

from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from modrec.errors import InputError
from modrec.intnet.lowering.graph import lower
from modrec.intnet.modelfile import Metadata, load_graph
from modrec.quantize.convert import fold_norms
from modrec.quantize.export import export
from modrec.quantize.tracing import FoldedRun, traced


@torch.no_grad()
def rehearse(network: nn.Module, twin: nn.Module, x: Tensor) -> None:
    """Raises `InputError` if tracing changes the network, or its twin cannot be lowered."""
    got, wanted = FoldedRun(traced(network)).run(x.clone()), deepcopy(network).eval()(x.clone())
    if (got - wanted).abs().max() > 1e-3 * wanted.abs().max():
        raise InputError(
            "model.module: its torch.fx trace gives other logits than it does; remove hooks, "
            "writes into slices, and dropout that stays on in eval mode"
        )
    fold_norms(twin)
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        export(twin, (*x.shape[2:], x.shape[1]), Metadata(classes=(), front_end=None), path)
        try:
            lower(load_graph(path))
        except InputError as error:
            raise InputError(f"model.module: {error}") from error
