"""VLCMnet: a TCN and an LSTM equalise the symbols, and attention classifies their constellation.

The diagram is drawn so that gradients pass through it. The equaliser therefore learns from class
labels alone, where the paper trains it first on the symbols that were sent.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from modrec.models.blocks import Unit
from modrec.models.host_settings import VlcmSettings
from modrec.models.settings import LayerSettings

_DILATIONS = (1, 2, 4, 8, 16)
_TAPS = 3
_REACH = 2.0  # Times the RMS magnitude.


def vlcmnet(settings: VlcmSettings) -> nn.Module:
    """I and Q (N, 2, symbols) to feature maps."""

    def halving(inputs: int, outputs: int) -> nn.Module:
        layer = LayerSettings(channels=outputs, kernel=4, stride=2)
        return Unit(inputs, outputs, layer, rows=True, square=True)

    width = settings.channels
    return nn.Sequential(
        Equaliser(settings.equaliser),
        SoftConstellation(settings.size),
        halving(1, width),
        SingleAttention(width),
        halving(width, 2 * width),
        MixedAttention(2 * width),
        halving(2 * width, 2 * width),
    )


class Equaliser(nn.Module):
    """Five residual causal convolutions and two LSTM layers, which start by changing nothing."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.entry = nn.Conv1d(2, width, 1)
        self.causal = nn.ModuleList(
            nn.Conv1d(width, width, _TAPS, padding=(_TAPS - 1) * d, dilation=d) for d in _DILATIONS
        )
        self.lstm = nn.LSTM(width, width, 2)
        self.correction = nn.Linear(width, 2, bias=False)
        nn.init.zeros_(self.correction.weight)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            y = self.entry(x)
            for convolution in self.causal:
                y = y + convolution(y)[:, :, : x.shape[2]].relu()
            return x + self.correction(self.lstm(y.permute(2, 0, 1))[0]).permute(1, 2, 0)


class SoftConstellation(nn.Module):
    """(N, 2, L) to (N, 1, size, size). Each point is shared among its four nearest pixels."""

    centres: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("centres", torch.arange(size) - (size - 1) / 2, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        rms = (2 * x.square().mean((1, 2), keepdim=True) + 1e-12).sqrt()
        places = x * (self.size / (2 * _REACH)) / rms
        shares = (1 - (places.unsqueeze(3) - self.centres).abs()).relu()
        counts = shares[:, 1].transpose(1, 2) @ shares[:, 0]
        return (counts * (self.size**2 / x.shape[2]) + 1).sqrt().unsqueeze(1) - 1


class _ChannelGate(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = max(4, channels // 4)
        self.excite = nn.Sequential(
            nn.Linear(channels, narrow), nn.ReLU(), nn.Linear(narrow, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.excite(x.mean((2, 3)))[:, :, None, None]


class _SpatialGate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 5, padding=2)

    def forward(self, x: Tensor) -> Tensor:
        summary = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * self.conv(summary).sigmoid()


class SingleAttention(nn.Module):
    """Channel and spatial attention on two paths."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel, self.spatial = _ChannelGate(channels), _SpatialGate()

    def forward(self, x: Tensor) -> Tensor:
        return self.channel(x) + self.spatial(x)


class MixedAttention(SingleAttention):
    """One after the other, around a skip."""

    def forward(self, x: Tensor) -> Tensor:
        return x + self.spatial(self.channel(x))
