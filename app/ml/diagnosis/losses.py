"""One loss for each held-out row, so that two models can be compared row by row.

It is the squared error of an amount, or of the class probabilities (Brier's score), which moves
more smoothly than a count of mistakes and, unlike log loss, is not ruled by a few sure ones.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from app.arrays import Vector
from app.ml.algorithms.logistic_regression import class_factors
from app.ml.estimator import Params
from app.ml.evaluate.outcome import Outcome
from app.ml.training.train import training_data
from app.ml.tuning.trials import Fold

# A gain must stand this many standard errors clear: more than 2, as many remedies are tried.
_CLEAR = 2.4
_LEAST_SHARE_OF_LOSS = 0.04
_LEAST_SHARE_OF_BASELINE = 0.001


def row_losses(outcome: Outcome) -> Vector:
    probabilities = outcome.prediction.probabilities
    if probabilities is None:
        return np.square(outcome.prediction.values - outcome.y)
    truth = outcome.y[:, None] == np.arange(probabilities.shape[1])
    losses: Vector = np.square(probabilities - truth).sum(axis=1) / 2
    return losses


def _weights(outcome: Outcome, params: Params) -> Vector:
    """A model that was told to favour a class is judged in the same way."""
    if not (class_weight := getattr(params, "class_weight", None)):
        return outcome.weights
    factors = np.append(class_factors(class_weight, outcome.target, outcome.typical), 1.0)
    weights: Vector = outcome.weights * factors[outcome.y.astype(np.int64)]
    return weights


@dataclass(frozen=True)
class Measure:
    """One fit's losses on its own rows and on held-out ones."""

    train_rows: int
    train: float
    losses: Vector
    weights: Vector

    @classmethod
    def of(cls, fold: Fold) -> Self:
        trained = Outcome.on(fold.model, training_data(fold.model, fold.split.train))
        tested = fold.tested
        train = float(np.average(row_losses(trained), weights=_weights(trained, fold.params)))
        weights = _weights(tested, fold.params)
        return cls(fold.split.train.count, train, row_losses(tested), weights)

    @classmethod
    def pooled(cls, folds: list[Self]) -> Self:
        return cls(
            round(np.mean([fold.train_rows for fold in folds])),
            float(np.mean([fold.train for fold in folds])),
            np.concatenate([fold.losses for fold in folds]),
            np.concatenate([fold.weights for fold in folds]),
        )

    @property
    def validation(self) -> float:
        return float(np.average(self.losses, weights=self.weights))


@dataclass(frozen=True)
class Yardstick:
    """How losses are shown, and when a fall in them is more than noise."""

    metric: str  # "rmse" or "brier"
    baseline: float  # the loss of the do-nothing answer

    def shown(self, loss: float) -> float:
        return float(loss**0.5 if self.metric == "rmse" else loss)

    def worded(self, loss: float) -> str:
        shown = self.shown(loss)
        return f"{shown:,.0f}" if 1000 <= shown < 1e12 else f"{shown:.4g}"

    def point(self, folds: list[Measure]) -> dict[str, Any]:
        pooled = Measure.pooled(folds)
        return {
            "train": self.shown(pooled.train),
            "validation": self.shown(pooled.validation),
            "train_spread": np.std([self.shown(fold.train) for fold in folds]),
            "validation_spread": np.std([self.shown(fold.validation) for fold in folds]),
        }

    def matters(self, before: float, after: float) -> bool:
        least = max(_LEAST_SHARE_OF_LOSS * before, _LEAST_SHARE_OF_BASELINE * self.baseline)
        return before - after > least

    def improves(self, before: Measure, after: Measure) -> bool:
        """By a paired test on the losses or, as a few wild rows would blind that, their roots."""
        if not self.matters(before.validation, after.validation):
            return False
        falls = before.losses - after.losses
        root_falls = np.sqrt(before.losses) - np.sqrt(after.losses)
        return any(
            each.mean() * np.sqrt(len(each)) > _CLEAR * each.std()
            for each in (falls * before.weights, root_falls * before.weights)
        )
