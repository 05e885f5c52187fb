"""Linear learners: regression, logistic regression, the SVM, the perceptron and Winnow.

One that continues a trained model learns a correction to that model's scores. The correction
starts at zero, so the two predict alike, and it is free to use columns and words that are new.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from app.arrays import Matrix, Vector
from app.ml.estimator import Prediction
from app.ml.legend import Features as Named
from app.ml.legend import Kind, Legend, Target
from app.ml.linear import LinearWeights
from app.ml.online import linear_steps
from app.ml.online.cells import kind_of, source_of_key
from app.ml.online.learner import INTERCEPT, Batch, Features, Learner, Lesson
from app.ml.online.linear_steps import MOST_EXPONENT, PACES, Rule, Weights, leader_of, run_rows
from app.ml.online.scaling import CLIP, LARGEST, MEAN, STATISTICS, VARIANCE, inherited
from app.ml.online.state import Draft
from app.ml.optimize.losses import HINGE, PERCEPTRON, SOFTMAX, SQUARED
from app.ml.probabilities import likeliest, softmax
from app.tables.table import Table

# Each pace's rate for a new feature, and the least to which that falls.
_FIRST_RATES = (0.03, 0.2, 0.8, 2.0)
# In a correction, what training knew starts as if long seen, so that what is new takes the credit.
_CONTINUED_FIRST_RATES = (0.2, 0.8, 2.0, 8.0)
_SEEN_PER_TRAINED_EXAMPLE = 16.0
_LEAST_RATES = (0.0005, 0.004, 0.03, 0.3)
# On classes that never overlap, weights would grow for ever, and take ever longer to turn round.
_FADING = (0.0, 0.0, 1e-5, 5e-4)
_NONE = (0.0, 0.0, 0.0, 0.0)
_PACE_FROM_EMPTY = 2
_LEAST_PROBABILITY = 1e-300
# A class that the trained model never saw starts out as unlikely, but within reach.
_NEW_CLASS_OFFSET = -3.0
_TRAINED = "(trained model)"


class LinearLearner(Learner):
    has_intercept = True
    honours = frozenset({"l2", "learning_rate", "schedule"})
    loss: ClassVar[int] = SQUARED
    multiplicative: ClassVar[bool] = False

    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        if self.origin is None:
            standings = draft.block("standings", PACES, linear_steps.STANDINGS)
            standings[_PACE_FROM_EMPTY, linear_steps.LEADS] = 1.0
        elif self.loss == SQUARED:
            errors = inherited(self.origin.examples, np.zeros(1), np.array([self.origin.rmse]))
            draft.block("target", 1, STATISTICS)[:] = errors

    def run(self, draft: Draft, batch: Batch, lesson: Lesson) -> Prediction:
        outputs = max(lesson.classes, 1)
        weights = self._weights(draft, batch.features, outputs)
        if lesson.learning and self._trained_seen < math.inf:
            for index in np.flatnonzero(weights.table[:, linear_steps.SEEN] == 0).tolist():
                if batch.features.keys[index][1:].casefold() in self._trained_names:
                    weights.table[index, linear_steps.SEEN] = self._trained_seen
        answers = np.full((batch.count, outputs), -np.inf)
        offsets = self._offsets(batch, outputs)
        run_rows(
            self._rule,
            weights,
            batch.rows,
            offsets,
            lesson.y,
            lesson.weights,
            lesson.known,
            answers,
        )
        return Prediction(answers[:, 0]) if self.loss == SQUARED else likeliest(softmax(answers))

    @cached_property
    def _rule(self) -> Rule:
        first, least = _CONTINUED_FIRST_RATES if self.origin else _FIRST_RATES, _LEAST_RATES
        fading = _NONE if self.loss == SQUARED else _FADING
        if plain := self.settings.rates():
            first, least = ((rate, rate, rate, rate) for rate in plain)
            fading = _NONE
        return Rule(
            self.loss, self.multiplicative, self._l2(), self._trained_seen, first, least, fading
        )

    @cached_property
    def _trained_seen(self) -> float:
        if self.origin is None or self.settings.learning_rate:
            return math.inf
        return _SEEN_PER_TRAINED_EXAMPLE * self.origin.examples

    @cached_property
    def _trained_names(self) -> set[str]:
        names = self.origin.legend.features.names if self.origin else []
        return {name.casefold() for name in [INTERCEPT, *names]}

    def _l2(self) -> float:
        return float(getattr(self.params, "l2", None) or 0.0)

    def _weights(self, draft: Draft, features: Features, outputs: int) -> Weights:
        standings = draft.block("standings", PACES, linear_steps.STANDINGS)
        target = draft.block("target", 1, STATISTICS)
        return Weights(
            draft.rows("weights", features.slots, 1 + outputs * PACES), standings, target
        )

    def _offsets(self, batch: Batch, outputs: int) -> Matrix:
        """The trained model's answers: a number, or each class's log probability."""
        if self.origin is None or batch.prepared is None:
            return np.zeros((batch.count, outputs))
        with np.errstate(all="ignore"):
            said = self.origin.estimator.predict(batch.prepared)
        if said.probabilities is None:
            numbers: Matrix = np.clip(np.nan_to_num(said.values[:, None]), -LARGEST, LARGEST)
            return numbers
        offsets = np.full((batch.count, outputs), _NEW_CLASS_OFFSET)
        chances = np.fmax(said.probabilities, _LEAST_PROBABILITY)
        offsets[:, : chances.shape[1]] = np.log(chances)
        return offsets

    def explain(
        self, draft: Draft, batch: Batch, target: Target, said: Prediction
    ) -> dict[str, list[Any]]:
        """Of the number, of the positive class's log odds, or else of the best class's score."""
        weights = self._weights(draft, batch.features, max(len(target.classes), 1))
        table, offsets = self._leading(weights), self._offsets(batch, max(len(target.classes), 1))
        outputs = np.zeros(batch.count, np.int64) if self.loss == SQUARED else said.values
        if target.binary:
            table, offsets = _log_odds(table, target), _log_odds(offsets, target)
            outputs = np.zeros(batch.count, np.int64)
        (values, columns, starts), names = batch.rows, batch.features.keys
        values = values if self.loss == SQUARED else values.clip(-CLIP, CLIP)
        parts = values * table[columns, outputs.repeat(np.diff(starts))]
        explained = []
        for row, (start, stop) in enumerate(pairwise(starts.tolist())):
            shares = {_TRAINED: offsets[row, outputs[row]]} if self.origin else {}
            for entry in range(start + 1, stop):
                column = source_of_key(names[columns[entry]])
                shares[column] = shares.get(column, 0.0) + parts[entry]
            base = parts[start] + weights.target[0, MEAN]
            explained.append({"base": base, "contributions": shares})
        return {"explanations": explained}

    def _leading(self, weights: Weights) -> Matrix:
        """The leading pace's weights on the standardised features, in the units of its answers."""
        table = weights.table[:, 1 + leader_of(weights.standings) :: PACES]
        if self.multiplicative:
            table = np.sinh(np.clip(table, -MOST_EXPONENT, MOST_EXPONENT))
        scaled: Matrix = table * (
            np.sqrt(weights.target[0, VARIANCE]) if self.loss == SQUARED else 1.0
        )
        return scaled

    def summary(self, draft: Draft, features: Features, target: Target) -> dict[str, Any]:
        """Coefficients as the leading pace has them, added to the trained model's."""
        terms = self._trained_terms(target)
        for name, kind, coefficients in self._learned_terms(draft, features, target):
            name, kind, before = terms.get(name.casefold(), (name, kind, 0.0))
            terms[name.casefold()] = name, kind, before + coefficients
        outputs = max(len(target.classes), 1)
        _, _, intercepts = terms.pop(INTERCEPT, ("", 0, np.zeros(outputs)))
        names = [name for name, _, _ in terms.values()]
        kinds = np.array([kind for _, kind, _ in terms.values()], np.int64)
        table = np.array([*(row for _, _, row in terms.values()), intercepts])
        if target.binary:
            table = _log_odds(table, target)
        legend = Legend(replace(Named.plain(len(names)), names=names, kinds=kinds), target)
        return LinearWeights(table[:-1], table[-1]).summary(legend)

    def _learned_terms(
        self, draft: Draft, features: Features, target: Target
    ) -> Iterator[tuple[str, int, Vector]]:
        weights = self._weights(draft, features, max(len(target.classes), 1))
        table = self._leading(weights)
        if self.loss == SQUARED:
            yield INTERCEPT, Kind.INDICATOR, weights.target[:, MEAN]
        deviations = np.where(features.numeric, np.sqrt(features.statistics[:, VARIANCE]), 1.0)
        table = table / np.where(deviations > 0, deviations, np.inf)[:, None]
        for index in np.flatnonzero(weights.table[:, linear_steps.SEEN]).tolist():
            name, numeric = features.keys[index][1:], features.numeric[index]
            yield name, kind_of(features.keys[index]), table[index]
            if numeric:
                # A number counts from its mean. Crossed with a category, it does so there alone.
                where = "*".join(part for part in name.split("*") if "=" in part) or INTERCEPT
                yield where, Kind.INDICATOR, -table[index] * features.statistics[index, MEAN]

    def _trained_terms(self, target: Target) -> dict[str, tuple[str, int, Vector]]:
        if self.origin is None:
            return {}
        estimator = self.origin.estimator
        trained, features = self.origin.legend.target, self.origin.legend.features
        slopes = estimator.linear.weights / features.scale[:, None]
        rows = np.vstack([slopes, estimator.linear.intercepts - features.offset @ slopes])
        table = np.zeros((len(rows), max(len(target.classes), 1)))
        to_log_odds = getattr(estimator, "slope", getattr(estimator, "sharpness", 1.0))
        first = trained.positive if trained.binary else 0
        table[:, first : first + rows.shape[1]] = rows * to_log_odds
        named = zip([*features.names, INTERCEPT], [*features.kinds, 0], table, strict=True)
        return {name.casefold(): (name, kind, row) for name, kind, row in named}


def _log_odds(by_class: Matrix, target: Target) -> Matrix:
    return (by_class[:, target.positive] - by_class[:, 1 - target.positive])[:, None]


class LogisticLearner(LinearLearner):
    honours = LinearLearner.honours | {"threshold", "class_weight"}
    loss = SOFTMAX


class SvmLearner(LinearLearner):
    honours = frozenset({"kernel", "c", "learning_rate"})
    loss = HINGE

    @classmethod
    def obstacle(cls, params: Any) -> str | None:
        if params.kernel == "linear":
            return None
        return f"An SVM with the {params.kernel} kernel cannot learn online. Use the linear one."

    def _l2(self) -> float:
        return float(1 / self.params.c)


class PerceptronLearner(LinearLearner):
    loss = PERCEPTRON


class WinnowLearner(PerceptronLearner):
    multiplicative = True
