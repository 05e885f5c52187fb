"""The lasso (Tibshirani, 1996): least squares with an L1 penalty."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from app.ml.algorithms.linear_regression import LinearRegression
from app.ml.optimize.settings import LARGEST_PENALTY, LinearParams


class LassoParams(LinearParams):
    """Linear regression that keeps only the features that earn their place: the rest get 0.

    It suits many features of which few matter. Among correlated features it tends to keep one;
    add `l2` (the elastic net) to keep them together.
    """

    model_config = ConfigDict(json_schema_extra={"examples": [{"name": "lasso"}]})

    name: Literal["lasso"] = "lasso"
    tasks = ("regression",)
    search_grid: ClassVar[dict[str, list[Any]]] = {"l2": [0.0, 0.1, 1.0, 10.0, 100.0]}

    l1: float | None = Field(
        None,
        ge=0,
        le=LARGEST_PENALTY,
        description="The penalty on absolute scaled weights: the larger, the more are exactly "
        "zero. Left out, it is chosen by cross-validation along the path of solutions.",
    )
    l2: float | None = Field(
        0.0, ge=0, le=LARGEST_PENALTY, description="The penalty on squared scaled weights."
    )


@dataclass(frozen=True, eq=False)
class Lasso(LinearRegression):
    pass
