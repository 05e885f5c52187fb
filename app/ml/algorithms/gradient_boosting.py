"""Small trees added one round after another, each correcting the rest (Friedman, 2001)."""

import math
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
from app.ml.trees.boosting import Booster, Recipe
from app.ml.trees.ensemble import Ensemble
from app.ml.trees.training import FEWEST_ROWS_TO_HOLD_OUT, TrainingSet, TreeParams, held_out_parts

_MOST_ROUNDS, _FIXED_ROUNDS = 1000, 100
# Rounds without a gain, times the learning rate.
_PATIENCE_IN_STEPS = 2.0
# A gain is real if it is this share of the loss now, and this much smaller share of the first loss.
_REAL_GAIN, _REAL_GAIN_OF_FIRST = 2e-3, 2e-4
# From this many rows on, a tenth can be held out for good. Smaller tables are fitted again in full.
_LARGE = 10_000
_LARGE_FOLDS, _SMALL_FOLDS, _HELD_OUT_ROWS = 10, 5, 300
# The mean of several trees is steadier than one, and can be trusted further.
_RATE, _RATE_OF_MEAN = 0.2, 0.3
_ROWS_PER_LEAF, _FEWEST_LEAVES, _MOST_LEAVES = 200, 8, 31
_DEEP_LEAVES = 256
_ROWS_PER_LEAF_ROW, _MOST_LEAF_ROWS = 50, 20
_FEATURE_SHARE, _FEWEST_FEATURES = 0.6, 4
_SMALL_ROW_SHARE = 0.7
# A tree gains little from more rows than this, as long as it sees enough of each class.
_ENOUGH_ROWS, _ENOUGH_OF_A_CLASS = 40_000, 2000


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
    max_leaves: int | None = Field(
        None,
        ge=2,
        le=10_000,
        description=f"Most leaves of a tree. By default {_FEWEST_LEAVES} to {_MOST_LEAVES}, by the "
        f"size of the table, or what `max_depth` allows up to {_DEEP_LEAVES}.",
    )
    max_iterations: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description=f"Most rounds. By default {_MOST_ROUNDS}, or {_FIXED_ROUNDS} without early "
        "stopping.",
    )
    learning_rate: float | None = Field(
        None,
        gt=0,
        le=1,
        description=f"The share of each round's correction that is applied. By default {_RATE}, "
        f"or {_RATE_OF_MEAN} with several trees per round.",
    )
    l2: float = Field(1.0, ge=0, le=1e12, description="Penalty on the squared values of leaves.")
    row_share: float | None = Field(
        None,
        gt=0,
        le=1,
        description=f"The share of the rows that each tree sees. By default {_SMALL_ROW_SHARE} of "
        f"a small table, and about {_ENOUGH_ROWS:,} rows of a large one.",
    )
    feature_share: float | None = Field(
        None,
        gt=0,
        le=1,
        description=f"The share of the features that each tree sees. By default {_FEATURE_SHARE}, "
        f"and at least {_FEWEST_FEATURES} of them.",
    )
    trees_per_round: int | None = Field(
        None,
        ge=1,
        le=16,
        description="A round adds the mean of this many trees, grown at the same time. By default "
        f"2 from {_LARGE:,} rows on, unless there are many classes.",
    )
    early_stopping: bool = Field(
        True, description="Choose the number of rounds on rows that are held out meanwhile."
    )

    def leaves_for(self, rows: int) -> int:
        usual = min(max(rows // _ROWS_PER_LEAF, _FEWEST_LEAVES), _MOST_LEAVES)
        return self.max_leaves or (_DEEP_LEAVES if self.max_depth else usual)

    def working_bytes(self, shape: Shape) -> float:
        outputs = shape.classes if shape.classes > 2 else 1
        per_round = self.trees_per_round * outputs if self.trees_per_round else max(outputs, 2)
        trees = (self.max_iterations or _MOST_ROUNDS) * per_round
        leaf_rows = max(1, shape.rows / self.leaves_for(shape.rows))
        return self.bytes_for_trees(shape, trees, leaf_rows, 1) + 32.0 * shape.rows * outputs


@dataclass(frozen=True, eq=False)
class GradientBoosting(Estimator[GradientBoostingParams]):
    trees: Ensemble
    positive: int | None
    rounds: int
    cost: float

    @classmethod
    def fit(cls, data: Data, params: GradientBoostingParams, run: Run) -> Self:
        training = TrainingSet.of(data, params, run)
        recipe, large = _recipe(data, params, training), data.count >= _LARGE

        def start(held: Mask) -> Booster:
            return Booster(training, held, recipe, run.random())

        folds = _LARGE_FOLDS if large else _SMALL_FOLDS
        held_out = held_out_parts(data, folds, _HELD_OUT_ROWS, run) if params.early_stopping else []
        rounds = params.max_iterations or (_MOST_ROUNDS if held_out else _FIXED_ROUNDS)
        if held_out and large:
            booster = start(held_out[0])
            rounds = _best_round([booster], rounds, run)
            del run.history["cost"][rounds:]
        else:
            if held_out:
                rounds = _best_round(list(map(start, held_out)), rounds, run.trial(0.0, 0.8))
                run = run.part(0.8, 1.0)
            booster = start(np.zeros(data.count, np.bool_))
            for done in range(1, rounds + 1):
                run.report(done / rounds, booster.add_round()[0])
        outputs = np.tile(np.arange(training.outputs).repeat(recipe.trees_per_round), rounds)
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


def _recipe(data: Data, params: GradientBoostingParams, training: TrainingSet) -> Recipe:
    rows, width = data.count, len(training.inputs.columns)
    row_share = _SMALL_ROW_SHARE if rows >= FEWEST_ROWS_TO_HOLD_OUT else 1.0
    if rows >= _LARGE:
        rarest = rows if training.positive is None else np.unique_counts(data.y).counts.min()
        row_share = max(_ENOUGH_ROWS / rows, _ENOUGH_OF_A_CLASS / rarest)
    inputs = math.ceil(width * (params.feature_share or _FEATURE_SHARE))
    limits = params.limits(min(max(rows // _ROWS_PER_LEAF_ROW, 1), _MOST_LEAF_ROWS), l2=params.l2)
    trees = params.trees_per_round or (2 if rows >= _LARGE and training.outputs == 1 else 1)
    return Recipe(
        params.learning_rate or (_RATE if trees == 1 else _RATE_OF_MEAN),
        trees,
        params.row_share or row_share,
        inputs if params.feature_share else max(inputs, _FEWEST_FEATURES),
        limits._replace(max_leaves=params.leaves_for(rows)),
    )


def _best_round(boosters: list[Booster], most: int, run: Run) -> int:
    """Advance all in step until their held-out rows stop gaining."""
    losses: list[float] = []
    last_gain, patience = 0, _PATIENCE_IN_STEPS / boosters[0].recipe.learning_rate
    for done in range(most):
        costs, held_out = zip(*(booster.add_round() for booster in boosters), strict=True)
        losses.append(sum(held_out))
        run.report(done / min(most, done + _FIXED_ROUNDS), costs[0])
        real = _REAL_GAIN * losses[done] + _REAL_GAIN_OF_FIRST * losses[0]
        if losses[last_gain] - losses[done] > real:
            last_gain = done
        if done - last_gain >= patience:
            break
    return int(np.argmin(losses)) + 1
