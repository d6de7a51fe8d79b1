"""From a memory to examples before an update, and to the next memory after it."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from modrec.datasets.frames import FrameSet, Indices, Planes
from modrec.learning.herding import herded
from modrec.learning.memory import Frames, Memory, shares, stored
from modrec.learning.mixtures import Mixtures, has_room
from modrec.learning.practice import Examples, applied
from modrec.learning.trainable import Trainable
from modrec.learning.views import views
from modrec.progress import progress

_MOST_VIEWS = 64
_DRAWS = 2000
_UNLIKE = 0.1  # The share of labels by which draws may differ from the frames that they stand for.


def viewed(
    model: Trainable, frames: dict[int, Planes] | Frames, rows: int, rng: np.random.Generator
) -> Examples:
    """About `rows` examples of each class, from as many views of its frames as that takes.

    With 0, each frame once.
    """
    parts = [_labelled(torch.empty(0, sum(model.tail.cut.sizes)), 0)]
    for label, x in frames.items():
        count = min(max(rows // len(x), 1), _MOST_VIEWS)
        parts.append(_labelled(views(model, x[: rows or None], count, rng).flatten(0, 1), label))
    return Examples.joined(*parts)


def streamed(model: Trainable, frames: FrameSet, rows: Indices) -> Examples:
    parts = []
    with progress("old classes", len(rows)) as advance:
        for _, x in frames.chunks(rows):
            parts.append(model.inputs(x))
            advance(len(x))
    return Examples(torch.cat(parts), torch.from_numpy(frames.y[rows]))


def drawn(
    model: Trainable, mixtures: Mixtures, rows: int, rng: np.random.Generator
) -> list[Examples]:
    return [_labelled(model.plausible(mixtures.draw(n, rows, rng)), n) for n in mixtures.classes]


def remembered(
    model: Trainable,
    memory: Memory,
    frames: dict[int, Planes],
    held_out: dict[int, Planes],
    rng: np.random.Generator,
    *,
    as_mixtures: bool,
) -> Memory:
    """`memory` with these frames too, within its size.

    A class keeps all its frames while they fit its share. After that it keeps a mixture, if asked
    and if the model takes its draws as it takes the frames, or else the frames that herding picks.
    """
    room, held_room = shares(memory.size, len(memory.classes | set(frames)))
    if not room:
        return Memory(size=memory.size)
    exemplars, mixtures = _merged(memory.exemplars, frames), memory.mixtures
    values = 2 * model.front_end.length
    for label, candidates in list(exemplars.items()):
        if len(candidates) <= room and label not in mixtures.classes:
            continue
        x = views(model, candidates, 1, rng)[0]
        if label in mixtures.classes:  # A class that is a mixture stays one.
            earlier = model.plausible(mixtures.draw(label, min(len(x), _DRAWS), rng))
            mixtures = mixtures.with_class(label, torch.cat([x, earlier]).numpy(), rng)
        elif as_mixtures and has_room(x.shape[1], room * values):
            summary = mixtures.with_class(label, x.numpy(), rng)
            if _alike(model, x, model.plausible(summary.draw(label, _DRAWS, rng))):
                mixtures = summary
        if label in mixtures.classes:
            del exemplars[label]
        elif label in frames:
            exemplars[label] = candidates[herded(applied(model.tail.hidden, x).numpy(), room)]
        else:
            exemplars[label] = candidates[:room]
    tests = _merged(memory.held_out, held_out) if held_room else {}
    return Memory(
        size=memory.size,
        exemplars=exemplars,
        held_out={label: x[rng.permutation(len(x))[:held_room]] for label, x in tests.items()},
        mixtures=mixtures.within(room * len(mixtures.classes), values, rng),
        cut=tuple(model.tail.cut.inputs) if mixtures.classes else (),
    )


def _merged(kept: Frames, frames: dict[int, Planes]) -> Frames:
    fresh = {label: stored(x) for label, x in frames.items()}
    return kept | {n: np.concatenate([kept[n], x]) if n in kept else x for n, x in fresh.items()}


def _alike(model: Trainable, first: Tensor, second: Tensor) -> bool:
    one, other = (applied(model.tail, x).softmax(1).mean(0) for x in (first, second))
    return bool((one - other).abs().sum() / 2 <= _UNLIKE)


def _labelled(x: Tensor, label: int) -> Examples:
    return Examples(x, torch.full((len(x),), label))
