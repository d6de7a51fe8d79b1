"""A new channel from frames that have no labels, or few.

The model labels each frame from all its views together, which is right more often than from one.
It then learns to give that label from every single view.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from modrec.datasets.frames import Indices
from modrec.learning.practice import Examples, Schedule, applied, practise, settle, towards
from modrec.learning.tail import Tail

NO_LABEL = -1
_RAREST = 1 / 3  # Of an even share. A class that is guessed less often may be absent.
_LARGEST_SHIFT = 1.5
_BALANCING_ROUNDS = 50
_GUESS_WEIGHT = 0.3  # Against a given label's 1.
_OLD_SHARE = 0.03


def consensus(tail: Tail, views: Tensor) -> Tensor:
    """Each frame's class probabilities, from (views, N, values).

    A new channel makes a model favour some classes. If it still guesses every class fairly often,
    they are taken to be equally common, and logits are shifted that way. The shift is limited, so
    that it moves only frames that were in doubt.
    """
    logits = torch.stack([applied(tail, view) for view in views]).mean(0)
    classes, shift = logits.shape[1], torch.zeros(logits.shape[1])
    if logits.softmax(1).mean(0).min() * classes >= _RAREST:
        for _ in range(_BALANCING_ROUNDS):
            shift -= ((logits + shift).softmax(1).mean(0) * classes).log()
            shift = (shift - shift.mean()).clamp(-_LARGEST_SHIFT, _LARGEST_SHIFT)
    return (logits + shift).softmax(1)


def adapt(tail: Tail, views: Tensor, labels: Indices, old: Examples, schedule: Schedule) -> None:
    """Train in place. `labels` has `NO_LABEL` where none is known. `old` keeps the old channel."""
    y = torch.from_numpy(labels)
    targets, given = consensus(tail, views), y != NO_LABEL
    targets[given] = functional.one_hot(y[given], targets.shape[1]).float()
    x, targets = views.flatten(0, 1), targets.repeat(len(views), 1)
    weights = torch.where(given, 1, _GUESS_WEIGHT).repeat(len(views))
    if len(old):
        x, targets = torch.cat([x, old.x]), torch.cat([targets, applied(tail, old.x).softmax(1)])
        kept = old.balance() / old.balance().sum() * weights.sum() * _OLD_SHARE / (1 - _OLD_SHARE)
        weights = torch.cat([weights, kept])
    for phase in (practise, settle):
        phase(tail, x, towards(targets), schedule, weights)
