"""Small trees added one round after another, each correcting the rest (Friedman, 2001)."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from app.arrays import Design, Mask
from app.ml.data import Data
from app.ml.estimator import Estimator, Prediction, Shape
from app.ml.legend import Legend
from app.ml.probabilities import from_scores, likeliest
from app.ml.run import Run
from app.ml.trees.boosting import Booster
from app.ml.trees.ensemble import Ensemble
from app.ml.trees.training import TrainingSet, TreeParams, held_out_parts

_MOST_ROUNDS, _FIXED_ROUNDS = 1000, 100
_PATIENCE = 10
_REAL_GAIN = 0.001
_NOTHING_LEFT = 1e-4
# From this many rows on, a tenth is held out for good, and each round grows two trees.
_LARGE = 10_000
_ROWS_PER_LEAF_ROW, _MOST_LEAF_ROWS = 50, 20


class GradientBoostingParams(TreeParams):
    """Adds small trees one round after another, each correcting the errors of the rest.

    It is usually the most accurate choice for a table of numbers and categories. It minimises
    squared error or log loss, and by default stops once held-out rows no longer gain.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "gradient_boosting", "max_depth": 4}]}
    )
    search_grid: ClassVar[dict[str, list[Any]]] = {
        "max_leaves": [4, 12, 31, 100],
        "learning_rate": [0.05, 0.15],
    }

    name: Literal["gradient_boosting"] = "gradient_boosting"
    max_leaves: int = Field(31, ge=2, le=10_000, description=TreeParams.described("max_leaves"))
    max_iterations: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description=f"Most rounds. By default {_MOST_ROUNDS}, or {_FIXED_ROUNDS} without early "
        "stopping.",
    )
    learning_rate: float = Field(
        0.15, gt=0, le=1, description="The share of each round's correction that is applied."
    )
    l2: float = Field(1.0, ge=0, le=1e12, description="Penalty on the squared values of leaves.")
    parts: int | None = Field(
        None,
        ge=1,
        le=16,
        description="Each round deals the rows into this many parts, grows a tree on each at the "
        "same time, and adds their mean. By default 2. 1 is the textbook method.",
    )
    early_stopping: bool = Field(
        True, description="Choose the number of rounds on rows that are held out meanwhile."
    )

    def working_bytes(self, shape: Shape) -> float:
        outputs = shape.classes if shape.classes > 2 else 1
        trees = (self.max_iterations or _MOST_ROUNDS) * (self.parts or 2) * outputs
        return self.bytes_for_trees(shape, trees, 1, 1) + 32.0 * shape.rows * outputs


@dataclass(frozen=True, eq=False)
class GradientBoosting(Estimator[GradientBoostingParams]):
    trees: Ensemble
    positive: int | None
    rounds: int
    cost: float

    @classmethod
    def fit(cls, data: Data, params: GradientBoostingParams, run: Run) -> Self:
        training = TrainingSet.of(data, params, run)
        leaf_rows = int(np.clip(data.count // _ROWS_PER_LEAF_ROW, 1, _MOST_LEAF_ROWS))
        limits = params.limits(leaf_rows, l2=params.l2)
        parts, large = params.parts or 2, data.count >= _LARGE

        def start(held: Mask) -> Booster:
            return Booster(training, held, limits, params.learning_rate, parts, run.random())

        held_out = held_out_parts(data, 10 if large else 5, run) if params.early_stopping else []
        rounds = params.max_iterations or (_MOST_ROUNDS if held_out else _FIXED_ROUNDS)
        if held_out and large:
            booster = start(held_out[0])
            rounds = _best_round([booster], rounds, run)
        else:
            if held_out:
                rounds = _best_round(list(map(start, held_out)), rounds, run.trial(0.0, 0.8))
                run = run.part(0.8, 1.0)
            booster = start(np.zeros(data.count, np.bool_))
            for done in range(1, rounds + 1):
                run.report(done / rounds, booster.add_round()[0])
        outputs = np.tile(np.arange(training.outputs).repeat(parts), rounds)
        grown = booster.trees[: len(outputs)]
        trees = Ensemble.of(training, grown, booster.base, booster.factor, outputs)
        return cls(trees, training.positive, rounds, run.history["cost"][-1])

    def predict(self, X: Design) -> Prediction:
        scores = self.trees.scores(X)
        if self.positive is None:
            return Prediction(scores[:, 0])
        return likeliest(from_scores(scores, self.positive))

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        return self.trees.explain(X, legend)

    def summary(self, legend: Legend) -> dict[str, Any]:
        return {
            "iterations": self.rounds,
            "trees": len(self.trees.roots),
            "cost": self.cost,
            "importances": self.trees.importances(legend),
        }


def _best_round(boosters: list[Booster], most: int, run: Run) -> int:
    """Advance all in step until their held-out rows stop gaining."""
    losses: list[float] = []
    last_gain = 0
    for done in range(most):
        costs, held_out = zip(*(booster.add_round() for booster in boosters), strict=True)
        losses.append(sum(held_out))
        run.report(done / min(most, done + _FIXED_ROUNDS), costs[0])
        if losses[done] < losses[last_gain] * (1 - _REAL_GAIN):
            last_gain = done
        if done - last_gain >= _PATIENCE or losses[done] < _NOTHING_LEFT * losses[0]:
            break
    return int(np.argmin(losses)) + 1
