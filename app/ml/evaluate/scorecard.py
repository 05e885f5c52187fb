"""All that a model's metrics follow from, as sums over rows that add up shard by shard."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.ml.data import Block, Data, add_partials
from app.ml.estimator import Estimator, Prediction
from app.ml.evaluate import metrics
from app.ml.evaluate.distribution import MOST_EXACT_ROWS, Distribution
from app.ml.legend import Target
from app.ml.model import FittedModel

_MOST_CLASSES_IN_MATRIX = 100


@dataclass(frozen=True)
class _Errors:
    """Weighted means. Sums of squares might overflow."""

    weight: float
    sizes: Vector  # the squared and the absolute error: the model's, then the baseline's
    mean: float  # of the target
    variance: float

    @classmethod
    def of(cls, y: Vector, weights: Vector, predicted: Vector, typical: Vector) -> Self:
        shares = weights / weights.sum()
        errors = (np.abs(predicted - y), np.abs(typical - y))
        sizes = [shares @ size for each in errors for size in (np.square(each), each)]
        mean = float(y[0] + shares @ (y - y[0]))
        return cls(weights.sum(), np.array(sizes), mean, float(shares @ np.square(y - mean)))

    def __add__(self, other: "_Errors") -> "_Errors":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        own, share = self.weight / weight, other.weight / weight
        variance = own * self.variance + share * other.variance + own * share * gap * gap
        sizes = own * self.sizes + share * other.sizes
        return _Errors(weight, sizes, self.mean + share * gap, variance)

    def metrics(self) -> dict[str, Any]:
        model, baseline = (
            {
                "rmse": squared**0.5,
                "mae": absolute,
                "r2": 1 - squared / self.variance if self.variance else np.nan,
            }
            for squared, absolute in self.sizes.reshape(2, 2).tolist()
        )
        return model | {"baseline": baseline}


@dataclass(frozen=True)
class _Calls:
    """How the rows of each class were answered."""

    confusion: Matrix  # the last row is for classes that the model lacks
    log_loss: float  # summed; NaN without probabilities
    # For each class that is judged, the scores that its own rows and the others have for it.
    rankings: tuple[tuple[Distribution, Distribution], ...]

    @classmethod
    def of(
        cls, y: Integers, weights: Vector, prediction: Prediction, target: Target, exact: bool
    ) -> Self:
        classes, probabilities = len(target.classes), prediction.probabilities
        called = called_classes(prediction, target)
        loss = np.nan if probabilities is None else weights @ metrics.log_losses(y, probabilities)
        rankings = []
        for judged in range(classes) if target.singled_out is None else [target.singled_out]:
            scores, own = class_scores(prediction, judged), y == judged
            ours, others = (
                Distribution.of(np.compress(side, scores), np.compress(side, weights), exact)
                for side in (own, ~own)
            )
            rankings.append((ours, others))
        confusion = metrics.confusion_matrix(y, called, weights, classes + 1)
        return cls(confusion, float(loss), tuple(rankings))

    def __add__(self, other: "_Calls") -> "_Calls":
        rankings = add_partials(self.rankings, other.rankings)
        return _Calls(self.confusion + other.confusion, self.log_loss + other.log_loss, rankings)

    @cached_property
    def ranked(self) -> tuple[Vector, ...] | None:
        """`ranked_counts` for the first class that is judged."""
        return _ranked(*self.rankings[0])

    def metrics(self, target: Target, typical: Vector) -> dict[str, Any]:
        classes, positive, confusion = target.classes, target.singled_out, self.confusion
        confusion = confusion if confusion[-1].any() else confusion[:-1, :-1]
        found = metrics.label_metrics(confusion, positive)
        always_commonest = np.zeros_like(confusion)
        always_commonest[:, typical.argmax()] = actual = confusion.sum(axis=1)
        baseline = metrics.label_metrics(always_commonest, positive) | {"roc_auc": 0.5}
        ranked = (self.ranked, *(_ranked(*each) for each in self.rankings[1:]))
        areas = [metrics.area_under(*each[1:]) for each in ranked if each]
        found["roc_auc"] = float(np.mean(areas)) if areas else np.nan
        if target.task == "classification":
            found["log_loss"] = self.log_loss / actual.sum()
            losses = metrics.log_losses(np.arange(len(actual)), np.tile(typical, (len(actual), 1)))
            baseline["log_loss"] = np.average(losses, weights=actual)
        if len(classes) <= _MOST_CLASSES_IN_MATRIX:
            counts = confusion if (confusion % 1).any() else confusion.astype(int)
            found |= {"classes": classes, "confusion_matrix": counts.tolist()}
        return found | {"baseline": baseline}


def _ranked(own: Distribution, others: Distribution) -> tuple[Vector, ...] | None:
    if not (len(own.scores) and len(others.scores)):
        return None
    scores, weights = np.append(own.scores, others.scores), np.append(own.weights, others.weights)
    return metrics.ranked_counts(np.arange(len(scores)) < len(own.scores), scores, weights)


def called_classes(prediction: Prediction, target: Target) -> Integers:
    if target.task == "anomaly":
        return np.where(prediction.values, target.positive, 1 - target.positive)
    return prediction.values.astype(np.int64, copy=False)


def class_scores(prediction: Prediction, index: int) -> Vector:
    """Higher where this class is likelier. A detector speaks only of the anomalous one."""
    if prediction.probabilities is not None:
        return prediction.probabilities[:, index]
    assert prediction.scores is not None
    return -prediction.scores


def sums_of(
    y: Vector, weights: Vector, prediction: Prediction, target: Target, typical: Vector, exact: bool
) -> Any:
    if target.classes:
        return _Calls.of(y.astype(np.int64), weights, prediction, target, exact)
    return _Errors.of(y, weights, prediction.values, typical)


@dataclass(frozen=True)
class Scorecard:
    target: Target
    typical: Vector
    rows: int
    sums: _Errors | _Calls | None  # None where there is no truth to compare with
    own_metrics: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def on(cls, model: FittedModel[Any], data: Data, held_out: bool, labelled: bool) -> Self:
        scoring = (model.estimator, model.target, model.typical, data.count <= MOST_EXACT_ROWS)
        sums = data.sum(_block_sums, *scoring) if labelled else None
        own = model.estimator.metrics(data, held_out)
        return cls(model.target, model.typical, data.count, sums, own)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Several folds as one."""
        if len(parts) == 1:
            return parts[0]
        sums: list[Any] = [part.sums for part in parts]
        return replace(
            parts[0],
            typical=np.mean([part.typical for part in parts], axis=0),
            rows=sum(part.rows for part in parts),
            sums=sums[0] and sum(sums[1:], sums[0]),
            own_metrics=mean_of([part.own_metrics for part in parts]),
        )

    @property
    def ranked(self) -> tuple[Vector, ...] | None:
        """For two classes that both occur: the positive one's `ranked_counts`."""
        return self.sums.ranked if isinstance(self.sums, _Calls) and self.target.binary else None

    def metrics(self) -> dict[str, Any]:
        if isinstance(self.sums, _Calls):
            standard = self.sums.metrics(self.target, self.typical)
        else:
            standard = self.sums.metrics() if self.sums else {}
        merged = {**standard, **self.own_metrics, "rows": self.rows}
        if "baseline" in merged:
            merged["baseline"] = standard.get("baseline", {}) | self.own_metrics.get("baseline", {})
        return merged


def _block_sums(
    block: Block, estimator: Estimator[Any], target: Target, typical: Vector, exact: bool
) -> Any:
    return sums_of(block.y, block.weights, estimator.predict(block.X), target, typical, exact)


def mean_of(parts: list[dict[str, Any]]) -> dict[str, Any]:
    shared = [key for key in parts[0] if all(key in part for part in parts)]
    values = {key: [part[key] for part in parts] for key in shared}
    return {
        key: mean_of(each) if isinstance(each[0], dict) else np.mean(each, axis=0)
        for key, each in values.items()
    }
