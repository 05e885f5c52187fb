"""A model's answer for each row beside the truth, for what a scorecard's sums cannot tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from app.arrays import Integers, Vector
from app.ml.data import Block, Data
from app.ml.estimator import Estimator, Prediction
from app.ml.evaluate.scorecard import Scorecard, called_classes, class_scores, sums_of
from app.ml.examples import Examples
from app.ml.legend import Target
from app.ml.model import FittedModel, Predictor
from app.ml.prepare.data import prepared_data


@dataclass(frozen=True)
class Outcome:
    target: Target
    rows: Integers
    y: Vector
    weights: Vector
    prediction: Prediction
    typical: Vector

    @classmethod
    def on(cls, model: FittedModel[Any], data: Data) -> Self:
        prediction = Prediction.joined(list(data.map(_predict, model.estimator)))
        return cls(model.target, data.rows, data.y, data.weights, prediction, model.typical)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several folds as one."""
        return cls(
            parts[0].target,
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate([part.weights for part in parts]),
            Prediction.joined([part.prediction for part in parts]),
            np.mean([part.typical for part in parts], axis=0),
        )

    @cached_property
    def scorecard(self) -> Scorecard:
        sums = sums_of(self.y, self.weights, self.prediction, self.target, self.typical, exact=True)
        return Scorecard(self.target, self.typical, len(self.rows), sums)

    def predicted_classes(self) -> Integers:
        return called_classes(self.prediction, self.target)

    def positive_scores(self) -> Vector:
        return class_scores(self.prediction, self.target.positive)


def score(model: Predictor, examples: Examples) -> Scorecard:
    """On held-out rows, for a model that may have learned online."""
    labelled = examples.reading.labels is not None
    if isinstance(model, FittedModel):
        # Few algorithms make a second pass, and the others would only hold the matrix in vain.
        keep = labelled and type(model.estimator).metrics is not Estimator.metrics
        data = prepared_data(examples, model.plan, model.target, keep=keep)
        return Scorecard.on(model, data, held_out=True, labelled=labelled)
    if not labelled:
        return Scorecard(model.target, model.typical, examples.count, None)
    rows = examples.rows
    answered = (examples.y[rows], examples.weights[rows], model.predict(examples.table.take(rows)))
    return Outcome(model.target, rows, *answered, model.typical).scorecard


def _predict(block: Block, estimator: Estimator[Any]) -> Prediction:
    return estimator.predict(block.X)
