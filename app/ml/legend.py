"""What the columns of a prepared matrix and the codes of a target mean."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, Self

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.ml.stored import Stored
from app.tables.table import Label

Task = Literal[
    "regression", "classification", "clustering", "projection", "anomaly", "recommendation"
]


class Kind(IntEnum):
    CONTINUOUS = 0
    INDICATOR = 1  # 0 or 1: a boolean, or one value of a category
    WORD = 2  # a weight of at least 0 for a word of a text
    CODE = 3  # an index into `Features.levels`; NaN where missing or unseen


@dataclass(frozen=True, eq=False)
class Features(Stored):
    """One entry per matrix column, where prepared = (own units - offset) / scale."""

    names: list[str]  # "area", "sex=male", "age*fare", "message:free", "X[3]"
    kinds: Integers
    offset: Vector
    scale: Vector
    sources: list[str]  # the table's columns, derived columns and polynomial terms
    source_of: Integers  # index into `sources`
    levels: dict[int, list[Label]] = field(default_factory=dict)  # for each CODE column

    @classmethod
    def plain(cls, width: int) -> Self:
        names = [f"column_{number + 1}" for number in range(width)]
        kinds = np.full(width, Kind.CONTINUOUS, np.int64)
        return cls(names, kinds, np.zeros(width), np.ones(width), names, np.arange(width))

    def in_own_units(self, X: Matrix) -> Matrix:
        return X * self.scale + self.offset

    def as_prepared(self, X: Matrix) -> Matrix:
        return (X - self.offset) / self.scale


@dataclass(frozen=True, eq=False)
class Target(Stored):
    task: Task
    name: str | None = None
    # Where there are classes, `y` holds indices into them.
    classes: list[Label] = field(default_factory=list)
    # With two classes a single score speaks of this one.
    positive: int = 1
    positive_stated: bool = False

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def singled_out(self) -> int | None:
        """The class that precision and recall speak of, unless they are averages."""
        return self.positive if self.binary or self.positive_stated else None


@dataclass(frozen=True, eq=False)
class Legend(Stored):
    features: Features
    target: Target
