"""A fitted kernel machine: a weighted sum of similarities to its support vectors."""

from dataclasses import dataclass
from functools import cached_property

from app.arrays import Design, Matrix, Vector
from app.ml.pairwise import Points
from app.ml.stored import Stored
from app.ml.svm.similarity import Similarity


@dataclass(frozen=True, eq=False)
class Expansion(Stored):
    similarity: Similarity
    # Taken from every row first, since distances worked out from products lose digits far from 0.
    centre: Vector | None
    vectors: Design  # less the centre
    coefficients: Matrix  # (vectors, outputs)
    intercepts: Vector

    @cached_property
    def _points(self) -> Points:
        return self.similarity.points(self.vectors)

    def scores(self, X: Design) -> Matrix:
        if self.centre is not None:
            X = X - self.centre
        return self.similarity.sums(X, self._points, self.coefficients) + self.intercepts
