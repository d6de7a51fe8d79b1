"""A classical recipe's tables."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from modrec.classical.clustering import FuzzyMeans, KMeans, Subtractive
from modrec.classical.distribution import KolmogorovSmirnov
from modrec.classical.learners import Linear, Neighbours, Perceptron, SupportVectors
from modrec.classical.likelihood import Likelihood
from modrec.classical.selection import Components, Genetic, RoughSet, Swarm
from modrec.classical.templates import Correlation
from modrec.classical.trees import LearnedTree, ThresholdTree
from modrec.features.host import HostFrontEnd
from modrec.settings import Settings


def _front_end(table: Any) -> HostFrontEnd:
    if not isinstance(table, dict | HostFrontEnd):
        raise ValueError("it must be a table, with `host` in it")
    return HostFrontEnd.from_dict(table) if isinstance(table, dict) else table


AnyClassifier = Annotated[
    ThresholdTree
    | LearnedTree
    | Linear
    | Neighbours
    | SupportVectors
    | Perceptron
    | KMeans
    | FuzzyMeans
    | Subtractive
    | Correlation
    | Likelihood
    | KolmogorovSmirnov,
    Field(discriminator="kind"),
]
AnySelection = Annotated[Components | Genetic | Swarm | RoughSet, Field(discriminator="kind")]


class MethodSettings(Settings):
    frontend: Annotated[
        HostFrontEnd, PlainValidator(_front_end), PlainSerializer(HostFrontEnd.to_dict)
    ]
    selection: AnySelection | None = None
    classifier: AnyClassifier
    estimate_snr: bool = False

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.classifier.takes != "vectors" and (self.selection or self.estimate_snr):
            raise ValueError(
                f"the {self.classifier.kind} classifier takes {self.classifier.takes}, and "
                "`selection` and `estimate_snr` need vectors of features; remove them"
            )
        return self
