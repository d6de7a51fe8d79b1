"""New classes from the statistics in a model's metadata, with no exemplars and no gradients."""

from __future__ import annotations

import numpy as np
import torch

from modrec.emulator.statistics import stored_readout
from modrec.errors import InputError
from modrec.fewshot.moments import Moments, Statistics, pooled
from modrec.learning.practice import Examples, applied
from modrec.learning.trainable import Trainable

_HEAD_BITS = 8  # A refitted row can be several times as large as the trained ones.


def refit(model: Trainable, new: Examples, classes: tuple[str, ...]) -> Statistics:
    """Change the head's rows for the classes of `new`, and return all classes' statistics."""
    readout, unit = stored_readout(model.file), model.tail.head.input_unit
    # The integer network holds a flattened tensor in another order than the graph does.
    if readout is None or not np.allclose(readout.weights / unit, model.tail.rows()[0].numpy()):
        raise InputError(
            f"{model.file.path}: it has no statistics to refit its last layer from; give frames "
            "of its classes with --old, and leave --method out"
        )
    hidden = (applied(model.tail.hidden, new.x) / unit).numpy()
    statistics = readout.trained
    for label in new.y.unique().tolist():
        moments = Moments.of(hidden[new.y.numpy() == label])
        readout = readout.teach(classes[label], moments)
        statistics = pooled(statistics, classes[label], moments)
    weight, bias = (torch.from_numpy(a).float() for a in (readout.weights / unit, readout.bias))
    model.replace_head(weight, bias, _HEAD_BITS)
    return statistics
