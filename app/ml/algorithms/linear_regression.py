"""Least squares."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from app.arrays import Design
from app.ml.data import Data
from app.ml.estimator import Estimator, Params, Prediction
from app.ml.legend import Legend
from app.ml.linear import LinearWeights
from app.ml.optimize.losses import SQUARED
from app.ml.optimize.objective import LinearObjective
from app.ml.optimize.solvers import minimize
from app.ml.run import Run


class LinearRegressionParams(Params):
    """Fits a weighted sum of the features."""

    name: Literal["linear_regression"] = "linear_regression"
    tasks = ("regression",)
    l2: float | None = None


@dataclass(frozen=True, eq=False)
class LinearRegression(Estimator[LinearRegressionParams]):
    linear: LinearWeights

    @classmethod
    def fit(cls, data: Data, params: LinearRegressionParams, run: Run) -> Self:
        objective = LinearObjective(data, SQUARED, params.l2 or 0.0)
        found = minimize(
            objective, objective.zeros(), "lbfgs", run, max_iterations=500, tolerance=1e-12
        )
        return cls(objective.weights(found.point))

    def predict(self, X: Design) -> Prediction:
        return Prediction(self.linear.scores(X)[:, 0])

    def summary(self, legend: Legend) -> dict[str, Any]:
        return self.linear.summary(legend)
