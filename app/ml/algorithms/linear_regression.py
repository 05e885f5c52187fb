"""Least squares, with optional L2 (ridge) and L1 penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from pydantic import ConfigDict

from app.arrays import Design
from app.ml.data import Data
from app.ml.estimator import Prediction
from app.ml.optimize.fitting import PenalizedLinear, fit_each
from app.ml.optimize.losses import SQUARED
from app.ml.optimize.settings import L2_GRID, LinearParams
from app.ml.run import Run


class LinearRegressionParams(LinearParams):
    """Predicts a number as a weighted sum of the features, with the least squared error.

    It is quick at any size and its coefficients can be read. It follows a curve only if given
    `prepare.polynomial_degree` or derived columns, and a few wild targets can pull it far. Where
    features repeat one another it gives the smallest coefficients that fit.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "linear_regression", "l2": 1.0}]}
    )

    name: Literal["linear_regression"] = "linear_regression"
    tasks = ("regression",)
    search_grid: ClassVar[dict[str, list[Any]]] = {"l2": L2_GRID}


@dataclass(frozen=True, eq=False)
class LinearRegression(PenalizedLinear[LinearParams]):
    @classmethod
    def fit_path(cls, data: Data, params_list: Sequence[LinearParams], run: Run) -> list[Self]:
        return [cls(*fit) for fit in fit_each(data, SQUARED, params_list, run)]

    def predict(self, X: Design) -> Prediction:
        return Prediction(self.linear.scores(X)[:, 0])
