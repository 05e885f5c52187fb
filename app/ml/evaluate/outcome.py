"""A model's answers beside the truth, and the metrics that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.ml.data import Block, Data
from app.ml.estimator import Estimator, Prediction
from app.ml.evaluate import metrics
from app.ml.legend import Target
from app.ml.model import FittedModel, Predictor
from app.ml.training.examples import Examples, scoring_data

_MOST_CLASSES_IN_MATRIX = 100


@dataclass(frozen=True)
class Outcome:
    target: Target
    rows: Integers
    y: Vector
    weights: Vector
    prediction: Prediction | None  # None where there is no truth to compare it with
    typical: Vector
    own_metrics: dict[str, Any]

    @classmethod
    def of(cls, model: FittedModel[Any], examples: Examples, held_out: bool) -> Self:
        return cls.on(model, scoring_data(examples, model.plan, model.target), held_out)

    @classmethod
    def on(cls, model: FittedModel[Any], data: Data, held_out: bool) -> Self:
        y, prediction = data.y, None
        if not np.isnan(y).any():
            prediction = Prediction.joined(list(data.map(_predict, model.estimator)))
        own = model.estimator.metrics(data, held_out)
        return cls(model.target, data.rows, y, data.weights, prediction, model.typical, own)

    @classmethod
    def of_any(cls, model: Predictor, examples: Examples) -> Self:
        """On held-out rows, for a model that may have learned online."""
        if isinstance(model, FittedModel):
            return cls.of(model, examples, held_out=True)
        rows, y = examples.rows, examples.y[examples.rows]
        prediction = None if np.isnan(y).any() else model.predict(examples.table.take(rows))
        return cls(model.target, rows, y, examples.weights[rows], prediction, model.typical, {})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several folds as one."""
        if len(parts) == 1:
            return parts[0]
        predictions = [part.prediction for part in parts if part.prediction]
        return cls(
            parts[0].target,
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.weights for part in parts]),
            Prediction.joined(predictions) if predictions else None,
            np.mean([part.typical for part in parts], axis=0),
            mean_of([part.own_metrics for part in parts]),
        )

    def metrics(self) -> dict[str, Any]:
        standard: dict[str, Any] = {}
        if self.prediction and self.target.classes:
            standard = self._class_metrics(self.prediction)
        elif self.prediction:
            standard |= metrics.regression_metrics(self.y, self.prediction.values, self.weights)
            standard["baseline"] = metrics.regression_metrics(self.y, self.typical, self.weights)
        merged = {**standard, **self.own_metrics, "rows": len(self.rows)}
        if "baseline" in merged:
            merged["baseline"] = standard.get("baseline", {}) | self.own_metrics.get("baseline", {})
        return merged

    def _class_metrics(self, prediction: Prediction) -> dict[str, Any]:
        y, weights, classes = self.y.astype(np.int64), self.weights, self.target.classes
        positive = self.target.singled_out
        confusion = metrics.confusion_matrix(y, self.predicted_classes(), weights, len(classes))
        found = metrics.label_metrics(confusion, positive)
        always_commonest = np.zeros_like(confusion)
        always_commonest[:, self.typical.argmax()] = actual = confusion.sum(axis=1)
        baseline = metrics.label_metrics(always_commonest, positive) | {"roc_auc": 0.5}
        if positive is not None:
            found["roc_auc"] = metrics.roc_auc(y == positive, self.positive_scores(), weights)
        if (probabilities := prediction.probabilities) is not None:
            if positive is None:
                found["roc_auc"] = metrics.mean_roc_auc(y, probabilities, weights)
            found["log_loss"] = np.average(metrics.log_losses(y, probabilities), weights=weights)
            guesses = np.tile(self.typical, (len(actual), 1))
            losses = metrics.log_losses(np.arange(len(actual)), guesses)
            baseline["log_loss"] = np.average(losses, weights=actual)
        if len(classes) <= _MOST_CLASSES_IN_MATRIX:
            found |= {"classes": classes, "confusion_matrix": _as_counts(confusion)}
        return found | {"baseline": baseline}

    def predicted_classes(self) -> Integers:
        assert self.prediction
        if self.target.task == "anomaly":
            return np.where(self.prediction.values, self.target.positive, 1 - self.target.positive)
        return self.prediction.values.astype(np.int64, copy=False)

    def positive_scores(self) -> Vector:
        """Higher where the positive class is likelier."""
        assert self.prediction
        if self.prediction.probabilities is not None:
            return self.prediction.probabilities[:, self.target.positive]
        assert self.prediction.scores is not None
        return -self.prediction.scores


def _predict(block: Block, estimator: Estimator[Any]) -> Prediction:
    return estimator.predict(block.X)


def _as_counts(confusion: Matrix) -> list[list[float]]:
    counts: list[list[float]] = (
        confusion if (confusion % 1).any() else confusion.astype(int)
    ).tolist()
    return counts


def mean_of(parts: list[dict[str, Any]]) -> dict[str, Any]:
    shared = [key for key in parts[0] if all(key in part for part in parts)]
    values = {key: [part[key] for part in parts] for key in shared}
    return {
        key: mean_of(each) if isinstance(each[0], dict) else np.mean(each, axis=0)
        for key, each in values.items()
    }
