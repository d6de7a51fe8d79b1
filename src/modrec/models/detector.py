"""A small YOLO-style detector: one pass over a spectrogram, and a labelled box from each grid cell.

A box is (start, stop, low, high), as shares of the frame's time and of its band. It has no anchors:
every cell along a signal's centre line gives its distances to the box's ends.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from modrec.errors import InputError
from modrec.models.fused import activate
from modrec.models.host_settings import DetectorSettings

CELL_ROWS, CELL_COLUMNS = 4, 16
_BOX = 4  # Then one value for "a signal is here", and one for each class.
_BOX_WEIGHT = 2.0


class _Layer(nn.Module):
    def __init__(self, conv: nn.Conv2d, residual: bool = False) -> None:
        super().__init__()
        self.conv, self.norm, self.residual = conv, nn.BatchNorm2d(conv.out_channels), residual

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv(x)
        y = activate(y, self.norm, 0) if self.training else self.norm(y).relu()
        return x + y if self.residual else y


class Detector(nn.Module):
    """Spectrograms (N, C, rows, columns) to (N, cells, 5 + classes): a box, then logits."""

    times: Tensor
    bands: Tensor

    def __init__(
        self, settings: DetectorSettings, classes: int, channels: int, rows: int, columns: int
    ) -> None:
        super().__init__()
        if rows % CELL_ROWS or columns % CELL_COLUMNS:
            raise InputError(
                f"model.detector: its cells are {CELL_ROWS} rows by {CELL_COLUMNS} columns, which "
                f"do not tile images of {rows} by {columns}; change the front end's size"
            )
        self.grid = rows // CELL_ROWS, columns // CELL_COLUMNS
        width = settings.channels
        wide = 4 * width
        dilations = [2**n for n in range(max(1, (self.grid[1] - 1).bit_length()))]
        self.layers = nn.Sequential(
            _Layer(nn.Conv2d(channels, width, 4, 2, 1, bias=False)),
            _Layer(nn.Conv2d(width, 2 * width, (4, 3), (2, 1), 1, bias=False)),
            _Layer(nn.Conv2d(2 * width, wide, (1, 4), (1, 2), (0, 1), bias=False)),
            nn.AvgPool2d((1, 4)),
            _Layer(nn.Conv2d(wide, wide, 3, padding=1, bias=False), residual=True),
            # Together these reach the whole frame.
            *(
                _Layer(nn.Conv2d(wide, wide, (1, 3), 1, (0, d), (1, d), bias=False), residual=True)
                for d in dilations
            ),
        )
        self.head = nn.Conv2d(wide, _BOX + 1 + classes, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        bands, times = torch.meshgrid(
            *((torch.arange(n) + 0.5) / n for n in self.grid), indexing="ij"
        )
        self.register_buffer("times", times.flatten(), persistent=False)
        self.register_buffer("bands", bands.flatten(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        raw = self.head(self.layers(x)).float().flatten(2).transpose(1, 2)
        before, after, shift, width = (raw[:, :, part] for part in range(_BOX))
        centre, half = self.bands + shift.tanh() / self.grid[0], (width - 2).sigmoid() / 2
        start, stop = self.times - (before - 1).sigmoid(), self.times + (after - 1).sigmoid()
        boxes = torch.stack([start, stop, centre - half, centre + half], 2)
        return torch.cat([boxes, raw[:, :, _BOX:]], 2)

    def loss(self, cells: Tensor, x: Tensor, truth: Tensor) -> Tensor:
        """An objective for `fit`. `truth` is (N, signals, 5): a box, then its class or -1."""
        start, stop, low, high, label = truth.unsqueeze(1).unbind(3)
        times, bands = self.times[:, None], self.bands[:, None]
        away = (bands - (low + high) / 2).abs() * self.grid[0]
        # A centre line near a cell's edge belongs to the cells on both sides.
        owned = (away <= 0.75) & (start <= times) & (times <= stop) & (label >= 0)
        lit, nearest = owned.any(2), torch.where(owned, away, 1).argmin(2)
        wanted = truth.gather(1, nearest.unsqueeze(2).expand(-1, -1, truth.shape[2]))[lit]
        found, count = cells[lit], lit.sum().clamp(min=1)
        presence = functional.binary_cross_entropy_with_logits(
            cells[:, :, _BOX], lit.float(), reduction="sum"
        )
        naming = functional.cross_entropy(
            found[:, _BOX + 1 :], wanted[:, _BOX].long(), reduction="sum"
        )
        misfit = (1 - _overlap(found[:, :_BOX], wanted[:, :_BOX])).sum()
        return (presence + naming + _BOX_WEIGHT * misfit) / count


class Decided(nn.Module):
    """The detector as it is saved, with two outputs, or `only` one of them.

    `logits` name the frame's longest and clearest signal, so that it also serves as a classifier.
    `boxes` are (N, cells, 5 + classes): a box, then the chances of a signal and of each class.
    """

    def __init__(self, detector: nn.Module, only: str | None = None) -> None:
        super().__init__()
        self.detector, self.only = detector, only

    def forward(self, x: Tensor) -> Tensor | tuple[Tensor, ...]:
        cells = self.detector(x)
        # In logarithms, since ONNX Runtime rounds a small sigmoid to zero.
        presence = -functional.softplus(-cells[:, :, _BOX : _BOX + 1])
        classes = cells[:, :, _BOX + 1 :].log_softmax(2)
        outputs = {
            "logits": (presence + classes).logsumexp(1),
            "boxes": torch.cat([cells[:, :, :_BOX], presence.exp(), classes.exp()], 2),
        }
        return outputs[self.only] if self.only else tuple(outputs.values())


def _overlap(first: Tensor, second: Tensor) -> Tensor:
    """Generalised intersection over union, which has a slope even for boxes that do not meet."""
    starts, stops = (torch.stack([first[:, end::2], second[:, end::2]]) for end in (0, 1))
    shared = (stops.amin(0) - starts.amax(0)).clamp(min=0).prod(1)
    union, hull = (stops - starts).prod(2).sum(0) - shared, (stops.amax(0) - starts.amin(0)).prod(1)
    return shared / union - (hull - union) / hull
