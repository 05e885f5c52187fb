"""Naive Bayes, with a distribution for each feature (McCallum and Nigam, 1998, for words)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from app.arrays import Array, Design, Integers, Mask, Matrix, Vector
from app.errors import InvalidInput
from app.ml.bayes import (
    BERNOULLI,
    DISTRIBUTIONS,
    GAUSSIAN,
    MULTINOMIAL,
    Counts,
    Likelihoods,
    Tally,
    refined_moments,
    tally,
)
from app.ml.data import Data
from app.ml.estimator import Estimator, Needs, Params, Prediction, Shape
from app.ml.legend import Features, Kind, Legend
from app.ml.linear import by_class
from app.ml.probabilities import likeliest, softmax
from app.ml.run import Run
from app.ml.telling import telling_words

_LARGEST_SUM = 1e90
_MOST_FEATURES_SHOWN = 200
_TABLES_PER_FIT = 12


class NaiveBayesParams(Params):
    """Classifies by Bayes' rule, as if the features were independent within each class.

    It trains in a pass or two and does well on text and on few rows. Features that repeat one
    another are counted again, which makes its probabilities too sure of themselves.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "naive_bayes", "smoothing": 1}]}
    )
    name: Literal["naive_bayes"] = "naive_bayes"
    tasks = ("classification",)
    search_grid: ClassVar[dict[str, list[Any]]] = {"smoothing": [0.01, 0.1, 0.3, 1, 3]}

    distribution: Literal["auto", "gaussian", "multinomial", "bernoulli"] = Field(
        "auto",
        description="`auto` goes by column: multinomial for a text, a category, or a vector of "
        "amounts that are mostly 0; Bernoulli for what is only ever 0 or 1; else Gaussian. A named "
        "one holds for all features, and `bernoulli` then asks whether each is above 0.",
    )
    smoothing: float = Field(
        1.0, ge=1e-10, le=1e10, description="Added to every count, so that nothing is impossible."
    )

    def needs(self) -> Needs:
        return Needs(scale=False, word_counts=True)

    def working_bytes(self, shape: Shape) -> float:
        return 8.0 * _TABLES_PER_FIT * shape.classes * shape.width


@dataclass(frozen=True, eq=False)
class NaiveBayes(Estimator[NaiveBayesParams]):
    counts: Counts
    smoothing: float

    @classmethod
    def fit(cls, data: Data, params: NaiveBayesParams, run: Run) -> Self:
        features, classes = data.legend.features, len(data.legend.target.classes)
        run.report(0.0)
        presence, survey = params.distribution == "bernoulli", params.distribution == "auto"
        found = Tally(*data.sum(tally, classes, presence, survey))
        _check_size(found.sums, features)
        if survey:
            distributions, groups = _distributions(found, features, data.count), features.source_of
        else:
            distributions = np.full(data.width, DISTRIBUTIONS.index(params.distribution))
            groups = np.zeros(data.width, np.int64)
        _refuse_any(
            (distributions == MULTINOMIAL) & (found.negative > 0),
            features,
            'has negative values, which cannot be counts. Set distribution to "auto".',
        )
        run.report(0.5)
        sums, scatter = found.sums, np.zeros(found.sums.shape)
        if (gaussian := distributions == GAUSSIAN).any():
            sums, scatter = np.where(gaussian, refined_moments(data, found), (sums, scatter))
            _check_size(np.sqrt(scatter), features)
        run.report(1.0)
        return cls(Counts(distributions, groups, found.rows, sums, scatter), params.smoothing)

    @cached_property
    def _likelihoods(self) -> Likelihoods:
        return Likelihoods.of(self.counts, self.smoothing)

    def predict(self, X: Design) -> Prediction:
        return likeliest(softmax(self._likelihoods.scores(X)))

    def summary(self, legend: Legend) -> dict[str, Any]:
        counts, features = self.counts, legend.features
        classes, chances = list(map(str, legend.target.classes)), counts.chances(self.smoothing)
        means, deviations = np.zeros((2, *chances.shape))
        gaussian, words = counts.distributions == GAUSSIAN, features.kinds == Kind.WORD
        means[:, gaussian], deviations[:, gaussian] = counts.gaussians()
        means, deviations = features.in_own_units(means), np.sqrt(deviations) * features.scale

        def describe(column: int) -> dict[str, Any]:
            tables = {"probability": chances}
            if gaussian[column]:
                tables = {"mean": means, "deviation": deviations}
            return {"distribution": DISTRIBUTIONS[counts.distributions[column]]} | {
                key: dict(zip(classes, table[:, column].tolist(), strict=True))
                for key, table in tables.items()
            }

        shown = np.flatnonzero(~words)[:_MOST_FEATURES_SHOWN]
        summary: dict[str, Any] = {
            "priors": dict(zip(classes, (counts.rows / counts.rows.sum()).tolist(), strict=True)),
            "features": {features.names[column]: describe(column) for column in shown},
        }
        if len(counted := np.flatnonzero(words & ~gaussian)):
            summary["telling_words"] = _telling_words(np.log(chances[:, counted]), counted, legend)
        return summary


def _distributions(found: Tally, features: Features, rows: int) -> Integers:
    def over_source(values: Vector | None) -> Array:
        return np.bincount(features.source_of, values)[features.source_of]

    size, filled = over_source(None), over_source(found.nonzero)
    flags = found.nonzero == found.ones
    all_flags = over_source(found.ones) == filled
    category = (features.kinds == Kind.INDICATOR) & (size > 1) & (filled <= rows)
    amounts = (
        (size > 1) & ~all_flags & (over_source(found.negative) == 0) & (filled < size * rows / 2)
    )
    drawn = (features.kinds == Kind.WORD) | category | amounts
    return np.where(drawn, MULTINOMIAL, np.where(flags, BERNOULLI, GAUSSIAN))


def _telling_words(log_chances: Matrix, columns: Integers, legend: Legend) -> Any:
    """In the form that linear models use: for and against the positive class, or each class."""
    leanings = log_chances - log_chances.mean(axis=0)
    if legend.target.binary:
        leanings = leanings[[legend.target.positive]]
    return by_class([telling_words(each, columns, legend.features) for each in leanings], legend)


def _check_size(table: Matrix, features: Features) -> None:
    _refuse_any(
        ~(np.abs(table).max(axis=0) < _LARGEST_SUM),
        features,
        'holds numbers too large to square. Set prepare.scale to "standard", or leave it out.',
    )


def _refuse_any(faulty: Mask, features: Features, fault: str) -> None:
    if faulty.any():
        raise InvalidInput(f'Feature "{features.names[faulty.argmax()]}" {fault}')
