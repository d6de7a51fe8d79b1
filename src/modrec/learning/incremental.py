"""Class-incremental methods. Each grows the head and leaves it one linear, quantized layer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from modrec.learning.practice import Examples, Loss, Schedule, applied, practise, towards
from modrec.learning.tail import Tail
from modrec.learning.trainable import Trainable

_TEMPERATURE = 2.0
_OLD_CHANNEL_WEIGHT = 0.25  # Of a class's old examples, when it has new ones too.
_BIC_HELD_OUT = 0.1
_LUCIR_LESS_FORGETTING, _LUCIR_MARGIN, _LUCIR_RIVALS, _LUCIR_FIRST_SCALE = 5.0, 0.5, 2, 16.0
_FOLDING_PART, _FOLDING_SLOWDOWN = 4, 5


@dataclass(frozen=True)
class _Update:
    """`examples` are the old ones, then the new. `hidden` and `logits` are the old model's."""

    model: Trainable
    examples: Examples
    is_new: Tensor
    hidden: Tensor
    logits: Tensor
    classes: int
    schedule: Schedule

    @property
    def known(self) -> int:
        return self.logits.shape[1]

    def distilling(self, hard: float, soft: float) -> Loss:
        """Cross-entropy, and the old model's choice among the old classes.

        New frames of a known class come to correct the old model, so it has no say on them.
        """
        y, taught = self.examples.y, (self.logits / _TEMPERATURE).softmax(1)
        taught[self.is_new & (y < self.known)] = 0

        def loss(logits: Tensor, rows: Tensor) -> Tensor:
            kept = functional.cross_entropy(logits[:, : self.known] / _TEMPERATURE, taught[rows])
            return hard * functional.cross_entropy(logits, y[rows]) + soft * kept

        return loss

    def train(self, loss: Loss, weights: Tensor | None = None) -> None:
        practise(self.model.tail, self.examples.x, loss, self.schedule, weights)

    def fold(self, weight: Tensor, bias: Tensor) -> None:
        """Make a float head the model's own, and train briefly to make up for its rounding."""
        x, balance = self.examples.x, self.examples.balance()
        logits = functional.linear(applied(self.model.tail.hidden, x), weight, bias)
        # What all rows share chooses no class, and would use up the levels.
        self.model.replace_head(weight - weight.mean(0), bias - bias.mean())
        brief = replace(
            self.schedule,
            steps=max(1, self.schedule.steps // _FOLDING_PART),
            rate=self.schedule.rate / _FOLDING_SLOWDOWN,
        )
        practise(self.model.tail, x, towards(logits.softmax(1)), brief, balance)

    def fold_directions(self, rows: Tensor) -> None:
        """The nearest direction has the largest product, whatever the hidden vector's length."""
        rows, balance = functional.normalize(rows), self.examples.balance()
        scores = applied(self.model.tail.hidden, self.examples.x) @ rows.T
        # The scale at which scores are logits, for confidences and for the next distillation.
        scale = min(
            (2 ** (power / 2) for power in range(-12, 20)),
            key=lambda by: float(
                functional.cross_entropy(scores * by, self.examples.y, reduction="none") @ balance
            ),
        )
        self.fold(rows * scale, torch.zeros(len(rows)))


def _finetune(update: _Update) -> None:
    update.train(towards(update.examples.y), update.is_new.float())


def _joint(update: _Update) -> None:
    update.train(towards(update.examples.y), update.examples.balance())


def _replay(update: _Update) -> None:
    """Every class as often as any other, so that there is no bias to correct, and distillation."""
    y, is_new = update.examples.y, update.is_new
    weights = Examples(update.examples.x, 2 * y + is_new).balance()
    weights[~is_new & torch.isin(y, y[is_new])] *= _OLD_CHANNEL_WEIGHT
    weights /= y.bincount(weights)[y]
    update.train(update.distilling(1, _TEMPERATURE**2), weights)


def _icarl(update: _Update) -> None:
    """Rebuffi et al., with a softmax in the place of sigmoids, as the model's head has."""
    update.train(update.distilling(1, 1))
    hidden = applied(update.model.tail.hidden, update.examples.x)
    update.fold_directions(_class_means(functional.normalize(hidden), update))


def _bic(update: _Update) -> None:
    """Wu et al.: a scale and a shift of the new classes' logits, from held-out examples."""
    y, share = update.examples.y, update.known / update.classes
    each = max(1, int(_BIC_HELD_OUT * y.bincount()[y].min()))
    generator = torch.Generator().manual_seed(update.schedule.seed)
    order = torch.randperm(len(y), generator=generator)
    held = torch.cat([order[y[order] == label][:each] for label in y.unique()])
    weights = torch.ones(len(y)).index_fill(0, held, 0) + (y.bincount()[y] == 1)
    share = share if share < 1 else 0.5
    update.train(update.distilling(1 - share, share * _TEMPERATURE**2), weights)

    logits = applied(update.model.tail, update.examples.x[held])
    added = (torch.arange(update.classes) >= update.known).float()
    change = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        corrected = logits + added * (change[0] * logits + change[1])
        value = functional.cross_entropy(corrected, y[held]) + 0.01 * change.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    weight, bias = update.model.tail.rows()
    gain = 1 + added * change.detach()[0]
    update.fold(weight * gain[:, None], bias * gain + added * change.detach()[1])


class _Cosine(nn.Module):
    """Gives the hidden vector's direction, and holds a head of directions."""

    def __init__(self, tail: Tail, rows: Tensor) -> None:
        super().__init__()
        self.tail, self.rows = tail, nn.Parameter(functional.normalize(rows))
        self.log_scale = nn.Parameter(torch.tensor(_LUCIR_FIRST_SCALE).log())

    def forward(self, x: Tensor) -> Tensor:
        return functional.normalize(self.tail.hidden(x))


def _lucir(update: _Update) -> None:
    """Hou et al.: a cosine head, hidden vectors that keep their directions, and a margin."""
    y, known, before = update.examples.y, update.known, functional.normalize(update.hidden)
    network = _Cosine(update.model.tail, update.model.tail.rows()[0])
    added = update.classes - known
    steadiness = _LUCIR_LESS_FORGETTING * (known / max(added, 1)) ** 0.5

    def loss(directions: Tensor, rows: Tensor) -> Tensor:
        cosines, labels = directions @ functional.normalize(network.rows).T, y[rows]
        total = functional.cross_entropy(cosines * network.log_scale.exp(), labels)
        total = total + steadiness * (1 - (directions * before[rows]).sum(1)).mean()
        if added and (old := labels < known).any():
            rivals = cosines[old, known:].topk(min(_LUCIR_RIVALS, added)).values
            own = cosines[old].gather(1, labels[old, None])
            total = total + (_LUCIR_MARGIN - own + rivals).relu().mean()
        return total

    practise(network, update.examples.x, loss, update.schedule)
    update.fold_directions(network.rows.detach())


METHODS: dict[str, Callable[[_Update], None]] = {
    "replay": _replay,
    "icarl": _icarl,
    "bic": _bic,
    "lucir": _lucir,
    "finetune": _finetune,
    "joint": _joint,
}


def learn_classes(
    model: Trainable, old: Examples, new: Examples, method: str, schedule: Schedule
) -> None:
    """Train `model` in place. Labels past its head's rows are new classes, and have no gaps."""
    examples = Examples.joined(old, new)
    hidden = applied(model.tail.hidden, examples.x)
    logits = applied(model.tail.scores, hidden)
    classes = max(logits.shape[1], int(new.y.max()) + 1)
    is_new = torch.arange(len(examples)) >= len(old)
    update = _Update(model, examples, is_new, hidden, logits, classes, schedule)
    # A new class starts as the blend of the old ones that it is taken for.
    model.add_rows(_class_means(logits.softmax(1), update)[update.known :])
    METHODS[method](update)


def _class_means(values: Tensor, update: _Update) -> Tensor:
    weighted = values * update.examples.balance()[:, None]
    return torch.zeros(update.classes, values.shape[1]).index_add(0, update.examples.y, weighted)
