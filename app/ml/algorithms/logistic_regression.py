"""Logistic regression."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from app.arrays import Design
from app.ml.data import Data
from app.ml.estimator import Estimator, Params, Prediction
from app.ml.legend import Legend
from app.ml.linear import LinearWeights
from app.ml.optimize.losses import LOGISTIC, SOFTMAX
from app.ml.optimize.objective import LinearObjective
from app.ml.optimize.solvers import minimize
from app.ml.probabilities import from_scores, likeliest
from app.ml.run import Run


class LogisticRegressionParams(Params):
    """Fits a weighted sum of the features."""

    name: Literal["logistic_regression"] = "logistic_regression"
    tasks = ("classification",)
    l2: float | None = None


@dataclass(frozen=True, eq=False)
class LogisticRegression(Estimator[LogisticRegressionParams]):
    linear: LinearWeights
    positive: int

    @classmethod
    def fit(cls, data: Data, params: LogisticRegressionParams, run: Run) -> Self:
        objective = LinearObjective(
            data, LOGISTIC if data.legend.target.binary else SOFTMAX, params.l2 or 0.0
        )
        found = minimize(
            objective, objective.zeros(), "lbfgs", run, max_iterations=500, tolerance=1e-12
        )
        return cls(objective.weights(found.point), objective.positive)

    def predict(self, X: Design) -> Prediction:
        return likeliest(from_scores(self.linear.scores(X), self.positive))

    def summary(self, legend: Legend) -> dict[str, Any]:
        return self.linear.summary(legend)
