"""The mean of many trees, each grown on a bootstrap sample and random features (Breiman, 2001)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from app.arrays import Array, Design, Integers, Vector
from app.ml.data import Data
from app.ml.estimator import Estimator, Prediction, Shape
from app.ml.kernel import kernel
from app.ml.legend import Legend
from app.ml.run import Run
from app.ml.threads import parallel
from app.ml.trees.ensemble import Ensemble, from_shares
from app.ml.trees.grow import Grower, Tree, random_below
from app.ml.trees.training import TrainingSet, TreeParams

# Leaves grow with the table, which keeps a forest's size within bounds.
_ROWS_PER_LEAF_ROW = 25_000
_REGRESSION_SHARE = 0.5
_TREE_STREAM = 100


class RandomForestParams(TreeParams):
    """Many deep trees, each grown on a random draw of rows and features, and then averaged.

    It needs no tuning and seldom does badly, which suits small or noisy tables. Its model is large,
    and it never predicts beyond the range of the targets that it has seen.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "random_forest", "trees": 50}]}
    )
    search_grid: ClassVar[dict[str, list[Any]]] = {
        "feature_share": [0.2, 0.5, 1.0],
        "min_leaf_rows": [1, 3, 10],
    }

    name: Literal["random_forest"] = "random_forest"
    trees: int = Field(100, ge=1, le=10_000, description="More are steadier, and slower.")
    feature_share: float | None = Field(
        None,
        gt=0,
        le=1,
        description="The share of the features that each split may choose from. By default the "
        "square root of their number for classes, and half of them for numbers.",
    )

    def working_bytes(self, shape: Shape) -> float:
        leaf_rows = max(1, shape.rows / _ROWS_PER_LEAF_ROW)
        return self.bytes_for_trees(shape, self.trees, leaf_rows, max(shape.classes - 1, 1))


@dataclass(frozen=True, eq=False)
class RandomForest(Estimator[RandomForestParams]):
    forest: Ensemble
    positive: int | None

    @classmethod
    def fit(cls, data: Data, params: RandomForestParams, run: Run) -> Self:
        training = TrainingSet.of(data, params, run)
        width = len(training.inputs.columns)
        usual = _REGRESSION_SHARE if training.positive is None else 1 / math.sqrt(width)
        tried = max(1, round(width * (params.feature_share or usual)))
        limits = params.limits(1 + data.count // _ROWS_PER_LEAF_ROW, tried)
        grower = Grower(training.bins, training.outputs, limits)
        usable = np.flatnonzero(training.weights > 0)

        def grow(seed: int) -> Tree:
            rows, weights = np.empty(len(usable), np.uint32), np.zeros(data.count)
            count, seed = _bootstrap(usable, training.weights, seed, rows, weights)
            return grower.grow(rows[:count], training.targets, weights, seed=seed)

        trees, seeds = [], run.random(_TREE_STREAM).integers(2**62, size=params.trees)
        for tree in parallel(grow, seeds.tolist()):
            trees.append(tree)
            run.report(len(trees) / params.trees)
        forest = Ensemble.of(training, trees, np.zeros(training.outputs), 1 / params.trees)
        return cls(forest, training.positive)

    def predict(self, X: Design) -> Prediction:
        return from_shares(self.forest.scores(X), self.positive)

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        return self.forest.explain(X, legend)

    def summary(self, legend: Legend) -> dict[str, Any]:
        trees = len(self.forest.roots)
        return {
            "trees": trees,
            "mean_leaves": (len(self.forest.nodes) / trees + 1) / 2,
            "importances": self.forest.importances(legend),
        }


@kernel
def _bootstrap(
    usable: Integers, weights: Vector, seed: int, rows: Array, drawn: Vector
) -> tuple[int, int]:
    """Draw with replacement into `drawn`, and list those `rows`. Returns their count and a seed."""
    for _ in range(len(usable)):
        seed, place = random_below(seed, len(usable))
        drawn[usable[place]] += weights[usable[place]]
    count = 0
    for row in usable:
        rows[count] = row
        count += drawn[row] > 0
    return count, seed
