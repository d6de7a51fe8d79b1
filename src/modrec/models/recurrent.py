"""A bidirectional GRU, as a layer of the built-in CNN."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from modrec.models.host_settings import BiGruSettings


class BiGru(nn.Module):
    """(N, channels, T) to both directions' states (N, 2 x units, T)."""

    def __init__(self, channels: int, settings: BiGruSettings) -> None:
        super().__init__()
        self.gru = nn.GRU(channels, settings.units, settings.layers, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # Rounding would build up in the state.
            return self.gru(x.float().permute(2, 0, 1))[0].permute(1, 2, 0)
