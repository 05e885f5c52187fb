"""Logistic regression: two classes, softmax or one-vs-all, with optional L2 and L1 penalties."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from app.arrays import Design, Vector
from app.errors import InvalidInput, did_you_mean
from app.ml.data import Block, Data
from app.ml.estimator import Prediction, Shape
from app.ml.legend import Features, Target
from app.ml.optimize.fitting import PenalizedLinear, fit_each
from app.ml.optimize.losses import LOGISTIC, SOFTMAX
from app.ml.optimize.settings import (
    L1_HELP,
    L2_GRID,
    LARGEST_PENALTY,
    SOLVER_HELP,
    IterativeSolver,
    LinearParams,
)
from app.ml.probabilities import from_scores, likeliest
from app.ml.run import Run

ClassWeight = Literal["balanced"] | dict[str, Annotated[float, Field(ge=1e-9, le=1e9)]]


class LogisticRegressionParams(LinearParams):
    """Predicts a class, and its probability, from a weighted sum of the features.

    The first thing to try on a table or on text: quick at any size, with probabilities that can
    be trusted and coefficients that are changes in log odds. Its boundary is straight unless it
    is given `prepare.polynomial_degree` or derived columns.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "logistic_regression", "l2": 1.0}]}
    )

    name: Literal["logistic_regression"] = "logistic_regression"
    tasks = ("classification",)
    search_grid: ClassVar[dict[str, list[Any]]] = {"l2": L2_GRID}

    solver: IterativeSolver = Field("auto", description=SOLVER_HELP)
    l1: float = Field(0.0, ge=0, le=LARGEST_PENALTY, description=L1_HELP)
    multiclass: Literal["softmax", "one_vs_all"] = Field(
        "softmax",
        description="With more than two classes: one joint model, or one for each class against "
        "the rest, whose costs are added and whose probabilities are scaled to sum to 1.",
    )
    threshold: float | None = Field(
        None,
        ge=0,
        le=1,
        description="With two classes, answer the positive one from this probability up. Left "
        "out, the likelier class is the answer.",
    )
    class_weight: ClassWeight | None = Field(
        None,
        description='How much each row of a class counts, such as `{"spam": 5}`, or `balanced` '
        "to make all classes count the same. Probabilities then lean towards the heavier classes.",
    )

    def check(self, shape: Shape) -> None:
        super().check(shape)
        if self.threshold is not None and shape.classes > 2:
            raise InvalidInput(
                f"A threshold needs two classes, and the target has {shape.classes}. Leave it "
                "out, and use class_weight to favour a class."
            )

    def check_names(self, target: Target, features: Callable[[], Features]) -> None:
        super().check_names(target, features)
        if self.class_weight:
            class_factors(self.class_weight, target, np.ones(len(target.classes)))


@dataclass(frozen=True, eq=False)
class LogisticRegression(PenalizedLinear[LogisticRegressionParams]):
    loss: int
    positive: int
    threshold: float | None

    @classmethod
    def fit_path(
        cls, data: Data, params_list: Sequence[LogisticRegressionParams], run: Run
    ) -> list[Self]:
        params, target = params_list[0], data.legend.target
        loss = SOFTMAX if params.multiclass == "softmax" and not target.binary else LOGISTIC
        if params.class_weight:
            data = by_class_weight(data, params.class_weight)
        fits = fit_each(data, loss, params_list, run)
        return [cls(*fit, loss, target.positive, params.threshold) for fit in fits]

    def predict(self, X: Design) -> Prediction:
        scores = self.linear.scores(X)
        if self.loss == LOGISTIC and scores.shape[1] > 1:
            # Each class's own log probability, which softmax then scales to a sum of 1.
            scores = -np.logaddexp(0.0, -scores)
        probabilities = from_scores(scores, self.positive)
        if self.threshold is None:
            return likeliest(probabilities)
        reached = probabilities[:, self.positive] >= self.threshold
        return Prediction(np.where(reached, self.positive, 1 - self.positive), probabilities)


def by_class_weight(data: Data, class_weight: ClassWeight) -> Data:
    factors = class_factors(class_weight, data.legend.target, data.totals.class_weights)
    return data.changed(partial(_by_class, factors), shares_matrix=True)


def _by_class(factors: Vector, block: Block) -> Block:
    return block.weighted(factors[block.y.astype(np.intp)])


def class_factors(class_weight: ClassWeight, target: Target, totals: Vector) -> Vector:
    """How much a row of each class counts, given how much of each there is."""
    labels = [str(label) for label in target.classes]
    if isinstance(class_weight, str):
        even = float(totals[totals > 0].mean())
        return even / np.where(totals > 0, totals, np.inf)
    # JSON keys are text, and spell a boolean in lower case.
    places = {label.casefold(): place for place, label in enumerate(labels)}
    factors = np.ones(len(labels))
    for label, factor in class_weight.items():
        if label.casefold() not in places:
            raise InvalidInput(
                f'class_weight names "{label}", which is not a class of the target. '
                + did_you_mean(label, labels)
            )
        factors[places[label.casefold()]] = factor
    return factors
