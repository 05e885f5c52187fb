"""k nearest neighbours (Fix and Hodges, 1951; distance weights after Dudani, 1976)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from app.arrays import Design, Integers, Matrix, Vector
from app.ml.data import Data
from app.ml.either_task import EitherTaskParams
from app.ml.estimator import Estimator, Prediction, Shape
from app.ml.legend import Legend
from app.ml.neighbours.index import NeighbourIndex
from app.ml.probabilities import likeliest
from app.ml.run import Run

Weighting = Literal["uniform", "distance"]

_FARTHEST = float(np.finfo(np.float64).max)


class KnnParams(EitherTaskParams):
    """Answers with the vote, or the mean, of the k most similar training rows.

    It suits a few meaningful features and plenty of rows. The model holds every training row, and
    `explain=true` lists those behind an answer by their row numbers, counted from 0. Distance is
    Euclidean over the scaled features. Of equally near rows the earlier counts, and a tied vote
    goes to the class that is listed first.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "knn", "k": 5, "weights": "distance"}]}
    )
    name: Literal["knn"] = "knn"
    search_grid: ClassVar[dict[str, list[Any]]] = {
        "k": [1, 3, 5, 11, 25],
        "weights": ["uniform", "distance"],
    }

    k: int = Field(5, ge=1, le=1000, description="How many neighbours. More gives a smoother fit.")
    weights: Weighting = Field(
        "uniform",
        description="With `distance` a neighbour counts by 1 / distance, and exact matches decide "
        "alone. Row weights multiply either.",
    )

    def working_bytes(self, shape: Shape) -> float:
        # The rows, their compact form for searching, and the copy that is written to storage.
        return shape.rows * shape.cells_per_row * (36.0 if shape.sparse else 20.0)


@dataclass(frozen=True, eq=False)
class Knn(Estimator[KnnParams]):
    predicts_slowly = True

    X: Design
    y: Vector
    row_weights: Vector
    rows: Integers
    k: int
    weighting: Weighting
    classes: int  # 0 for regression

    @classmethod
    def fit(cls, data: Data, params: KnnParams, run: Run) -> Self:
        run.report(0.0)
        block = (data if data.weights.all() else data.subset(data.weights > 0)).collect()
        if not isinstance(block.X, np.ndarray):
            block.X.sum_duplicates()
        k = min(params.k, len(block.y))
        if k < params.k:
            run.note(f"There are only {k} rows to learn from, so k is {k} and not {params.k}.")
        classes = len(data.legend.target.classes)
        run.report(1.0)
        return cls(block.X, block.y, block.weights, block.rows, k, params.weights, classes)

    @cached_property
    def _index(self) -> NeighbourIndex:
        return NeighbourIndex(self.X)

    def _neighbours(self, X: Design) -> tuple[Integers, Matrix, Matrix]:
        """Places, distances and weights, each rows by k."""
        places, distances = self._index.nearest(X, self.k)
        weights = self.row_weights[places]
        if self.weighting == "distance":
            finite = np.minimum(distances, _FARTHEST)
            weights *= np.divide(finite[:, :1], finite, out=np.ones_like(finite), where=finite > 0)
        return places, distances, weights

    def predict(self, X: Design) -> Prediction:
        places, _, weights = self._neighbours(X)
        totals = weights.sum(axis=1, keepdims=True)
        if not self.classes:
            return Prediction((self.y[places] * weights).sum(axis=1) / totals[:, 0])
        cells = len(places) * self.classes
        ballots = self.y[places].astype(np.int64) + np.arange(0, cells, self.classes)[:, None]
        votes = np.bincount(ballots.ravel(), weights.ravel(), cells)
        return likeliest(votes.reshape(-1, self.classes) / totals)

    def summary(self, legend: Legend) -> dict[str, Any]:
        return {"k": self.k, "weights": self.weighting, "stored_rows": len(self.y)}

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        places, distances, weights = self._neighbours(X)
        shares = weights / weights.sum(axis=1, keepdims=True)
        labels = legend.target.classes
        columns = (each.tolist() for each in (self.rows[places], self.y[places], distances, shares))
        neighbours = [
            [
                {
                    "row": row,
                    "value": labels[int(y)] if labels else y,
                    "distance": far,
                    "share": part,
                }
                for row, y, far, part in zip(*answer, strict=True)
            ]
            for answer in zip(*columns, strict=True)
        ]
        return {"neighbours": neighbours}
