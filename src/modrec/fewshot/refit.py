"""Teaches a last layer one class at a time, from statistics alone.

Each class is taken to be Gaussian in the last hidden layer. The taught class's row becomes the one
of least cross-entropy on draws from those Gaussians, by a few weighted least-squares solves.
No other row moves, so a frame's label can change only to or from the taught class.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modrec.errors import InputError
from modrec.fewshot.moments import Floats, Moments, Statistics, pooled
from modrec.frontend.classes import ABSENT, canonical, find_class

MAX_LOSS = 0.01
_DRAWS = 256  # For each Gaussian.
_ROUNDING_VARIANCE = 1 / 12
_FEW_FRAMES = 20  # Up to this many, a taught class is widened by a whole trained class's spread.
_TAUGHT_WEIGHT = 1.5  # Against a trained class's 1.
_RIDGE = 0.003  # Times a hidden value's variance within a class.
_FIRST_MARGIN = 4.0
_NOTABLE_SHARE = 0.02
_MOST_SOLVES = 50
_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class Readout:
    """`logits = hidden @ weights.T + bias`, and the statistics that say what each class is."""

    classes: tuple[str, ...]
    weights: Floats
    bias: Floats
    trained: Statistics
    """Of frames that the model got right when it was exported."""
    taught: Statistics = field(default_factory=dict)

    def name_for(self, label: str) -> str:
        """The class that is this signal, in whatever spelling, or else a name for a new one."""
        if not isinstance(label, str) or not label.strip() or not label.isprintable():
            raise InputError(f"a label is one class's name, such as '8QAM', not {label!r:.60}")
        place = find_class(label, self.classes)
        return canonical(label) if place == ABSENT else self.classes[place]

    def teach(self, label: str, frames: Moments, max_loss: float = MAX_LOSS) -> Readout:
        """A copy that has also seen these frames of one class, new or old.

        A new one may be expected to take at most `max_loss` of the others' right answers.
        """
        if not (isinstance(max_loss, Real) and 0 <= max_loss <= 1):
            raise InputError(f"max_loss is a share from 0 to 1, not {max_loss!r:.60}")
        name = self.name_for(label)
        return replace(self, taught=pooled(self.taught, name, frames))._refitted(name, max_loss)

    def without(self, label: str, original: Readout) -> Readout:
        """A copy with that class's row as in `original`, or with no such class if it was new."""
        if (name := self.name_for(label)) not in self.taught:
            raise InputError(
                f"{label} was not learned here, where {', '.join(self.taught) or 'nothing'} was"
            )
        place = self.classes.index(name)
        weights, bias = self.weights.copy(), self.bias.copy()
        if name in original.classes:
            weights[place], bias[place] = original.weights[place], original.bias[place]
        kept = [
            at for at, each in enumerate(self.classes) if at != place or each in original.classes
        ]
        return replace(
            self,
            classes=tuple(self.classes[at] for at in kept),
            weights=weights[kept],
            bias=bias[kept],
            taught={each: frames for each, frames in self.taught.items() if each != name},
        )

    def takes_from(self, name: str) -> dict[str, float]:
        """The classes that can expect to lose frames to `name`, and what share, largest first."""
        shares: dict[str, float] = {}
        for cloud in self._clouds():
            winners = (cloud.points @ self.weights.T + self.bias).argmax(axis=1)
            share = float(np.mean(winners == self.classes.index(name)))
            if cloud.name != name and share >= _NOTABLE_SHARE:
                shares[cloud.name] = max(share, shares.get(cloud.name, 0.0))
        return {key: shares[key] for key in sorted(shares, key=shares.__getitem__, reverse=True)}

    def _refitted(self, name: str, max_loss: float) -> Readout:
        classes = self.classes if name in self.classes else (*self.classes, name)
        place, rows = classes.index(name), np.zeros((len(classes), self.weights.shape[1] + 1))
        rows[: len(self.classes)] = np.c_[self.weights, self.bias]
        others, clouds = np.delete(rows, place, axis=0), self._clouds()
        points = [np.c_[cloud.points, np.ones(_DRAWS)] for cloud in clouds]
        rows[place] += _logistic_fit(
            np.concatenate(points),
            rivals=np.concatenate([_soft_maximum(x @ others.T) - x @ rows[place] for x in points]),
            own=np.repeat([cloud.name == name for cloud in clouds], _DRAWS),
            weights=np.repeat([cloud.weight / _DRAWS for cloud in clouds], _DRAWS),
            ridge=_RIDGE * (self._usual_spread().diagonal().mean() + _ROUNDING_VARIANCE),
        )
        if name not in self.trained:
            rows[place, -1] -= _excess(rows, classes, name, clouds, max_loss)
        return replace(self, classes=classes, weights=rows[:, :-1], bias=rows[:, -1])

    def _usual_spread(self) -> Floats:
        counts = [each.count for each in self.trained.values()]
        return np.average([each.covariance for each in self.trained.values()], 0, counts)

    def _clouds(self) -> list[_Cloud]:
        rng, usual = np.random.default_rng(0), self._usual_spread()
        even_share = np.mean([each.count for each in self.trained.values()])
        clouds = [
            _Cloud(name, float(each.count / even_share), _draw(each, rng))
            for name, each in self.trained.items()
        ]
        for name, each in self.taught.items():
            # A few frames show only a part of their class's spread.
            wider = each.covariance + usual * min(1, _FEW_FRAMES / each.count)
            clouds.append(_Cloud(name, _TAUGHT_WEIGHT, _draw(replace(each, covariance=wider), rng)))
        return clouds


class _Cloud(NamedTuple):
    name: str
    weight: float
    points: Floats


def _excess(
    rows: Floats, classes: tuple[str, ...], name: str, clouds: list[_Cloud], max_loss: float
) -> float:
    """How far a class's logit must fall to leave the others all but that share of their points."""
    place, others = classes.index(name), [cloud for cloud in clouds if cloud.name != name]
    leads = []
    for cloud in others:
        logits = cloud.points @ rows[:, :-1].T + rows[:, -1]
        taken, logits[:, place] = logits[:, place].copy(), -np.inf
        right = logits.argmax(axis=1) == classes.index(cloud.name)
        leads.append(np.where(right, taken - logits.max(axis=1), 0))
    order = np.argsort(-np.ravel(leads))
    shares = np.repeat([cloud.weight for cloud in others], _DRAWS)[order].cumsum()
    return max(0.0, float(np.ravel(leads)[order[np.searchsorted(shares, max_loss * shares[-1])]]))


def _draw(moments: Moments, rng: np.random.Generator) -> Floats:
    """In mirrored pairs, so that their mean is exact."""
    variances, axes = np.linalg.eigh(moments.covariance)
    root = axes * np.sqrt(variances.clip(0) + _ROUNDING_VARIANCE) @ axes.T
    offsets = rng.standard_normal((_DRAWS // 2, len(root))) @ root
    return moments.mean + np.concatenate([offsets, -offsets])


def _soft_maximum(logits: Floats) -> Floats:
    top = logits.max(axis=1)
    return top + np.log(np.exp(logits - top[:, None]).sum(axis=1))


def _logistic_fit(
    x: Floats, *, rivals: Floats, own: NDArray[np.bool_], weights: Floats, ridge: float
) -> Floats:
    """The row for which `x @ row` beats `rivals` on `own` points alone. `x` ends in ones."""
    signs = np.where(own, 1.0, -1.0)
    penalty = np.diag([ridge] * (x.shape[1] - 1) + [_TOLERANCE])

    def loss(row: Floats) -> float:
        errors = np.logaddexp(0, signs * (rivals - x @ row))
        return float(weights @ errors + row @ penalty @ row / 2)

    def solve(spread: Floats, pull: Floats) -> Floats:
        return np.linalg.solve(x.T @ (x * spread[:, None]) + penalty, pull)

    row = solve(weights, x.T @ (weights * (rivals + _FIRST_MARGIN * signs)))
    for _ in range(_MOST_SOLVES):
        chance = (1 + np.tanh((x @ row - rivals) / 2)) / 2
        pull = x.T @ (weights * (own - chance)) - penalty @ row
        step, before = solve(weights * chance * (1 - chance), pull), loss(row)
        if pull @ step < _TOLERANCE:
            break
        while loss(row + step) > before:
            step /= 2
        row = row + step
    return row
