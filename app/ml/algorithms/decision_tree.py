"""A classification and regression tree (Breiman, Friedman, Olshen and Stone, 1984)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from app.arrays import Design, Integers, Mask, Vector
from app.ml.data import Data
from app.ml.estimator import Estimator, Prediction, Shape
from app.ml.legend import Legend
from app.ml.run import Run
from app.ml.threads import parallel
from app.ml.trees.ensemble import Ensemble, from_shares
from app.ml.trees.grow import Grower, Tree
from app.ml.trees.prune import best_price, held_out_errors, pruned
from app.ml.trees.rules import Wording
from app.ml.trees.training import MaxBins, TrainingSet, TreeParams, held_out_parts

_FOLDS, _HELD_OUT_ROWS = 5, 2000
_ROWS_PER_LEAF_ROW = 50_000


class DecisionTreeParams(TreeParams):
    """One tree of yes-or-no questions, which a person can read as rules.

    Splits lower Gini impurity or squared error. Categories are split into subsets, and missing
    values go where they fit best. Choose it to explain a decision; `gradient_boosting` and
    `random_forest` predict better.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "decision_tree", "max_depth": 3}]}
    )
    search_grid: ClassVar[dict[str, list[Any]]] = {
        "max_depth": [3, 6, 12],
        "min_leaf_rows": [1, 5, 20],
    }

    name: Literal["decision_tree"] = "decision_tree"
    max_bins: MaxBins = 2048
    pruning: float | None = Field(
        None,
        ge=0,
        description="The fall in mean impurity that each extra leaf must bring (CART's α). Left "
        "out, it is chosen by cross-validation, unless `max_depth` or `max_leaves` is given.",
    )

    def working_bytes(self, shape: Shape) -> float:
        return self.bytes_for_trees(shape, 1, 1, max(shape.classes, 1))


@dataclass(frozen=True, eq=False)
class DecisionTree(Estimator[DecisionTreeParams]):
    tree: Ensemble
    positive: int | None
    rows: Integers  # by node
    depth: int
    had_missing: Mask
    pruning: float

    @classmethod
    def fit(cls, data: Data, params: DecisionTreeParams, run: Run) -> Self:
        training = TrainingSet.of(data, params, run)
        limits = params.limits(min_leaf_rows=1 + data.count // _ROWS_PER_LEAF_ROW)
        grower = Grower(training.bins, training.outputs, limits)
        chooses = params.pruning is None and not (params.max_depth or params.max_leaves)
        parts = held_out_parts(data, _FOLDS, _HELD_OUT_ROWS, run) if chooses else []

        def grow(held: Mask) -> tuple[Tree, Vector]:
            rows = np.flatnonzero(~held & (training.weights > 0))
            tree = grower.grow(rows, training.targets, training.weights)
            if not held.any():
                return tree, np.empty(0)
            return tree, held_out_errors(training, tree, np.flatnonzero(held))

        run.report(0.2)
        grown = parallel(grow, [np.zeros(data.count, np.bool_), *parts])
        tree, errors = next(grown)[0], []
        for _, each in grown:
            errors.append(each)
            run.report(0.2 + 0.8 * len(errors) / len(parts))
        # Gini impurity counts both of two classes, of which the builder sees one.
        units = 2.0 if data.legend.target.binary else training.scale * training.scale
        price = best_price(training, errors) if parts else (params.pruning or 0.0) / (units or 1.0)
        tree = pruned(tree, price)
        run.report(1.0)
        had_missing = training.bins.by_input.max(axis=1) == np.diff(training.bins.starts) - 1
        for index, ranking in training.inputs.rankings.items():
            had_missing[index] = ranking[-1] != 0
        return cls(
            Ensemble.of(training, [tree], np.zeros(training.outputs), 1.0),
            training.positive,
            (tree.nodes["stop"] - tree.nodes["start"]).astype(np.int64),
            int(tree.nodes["depth"].max()),
            had_missing,
            price * units if parts else params.pruning or 0.0,
        )

    def predict(self, X: Design) -> Prediction:
        return from_shares(self.tree.scores(X), self.positive)

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        return self.tree.explain(X, legend)

    def summary(self, legend: Legend) -> dict[str, Any]:
        return {
            "leaves": len(self.rows) // 2 + 1,
            "depth": self.depth,
            "pruning": self.pruning,
            "importances": self.tree.importances(legend),
            **Wording(self.tree, self.rows, self.had_missing, self.positive, legend).describe(),
        }
