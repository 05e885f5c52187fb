"""What the targets and weights of some rows come to."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Array, Vector


@dataclass(frozen=True)
class Totals:
    weight: float
    lightest: float  # of the weights above 0
    target: float  # Σ weight·y
    class_rows: Array
    class_weights: Array

    @classmethod
    def of(cls, y: Vector, weights: Vector, classes: int) -> Self:
        codes = y[: None if classes else 0].astype(np.intp)
        by_class = (np.bincount(codes, each, classes) for each in (None, weights[: len(codes)]))
        lightest = weights.min() or weights.min(where=weights > 0, initial=np.inf)
        return cls(float(weights.sum()), float(lightest), float(weights @ y), *by_class)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.weight + other.weight,
            min(self.lightest, other.lightest),
            self.target + other.target,
            self.class_rows + other.class_rows,
            self.class_weights + other.class_weights,
        )
