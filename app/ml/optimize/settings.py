"""The settings that linear regression, the lasso and logistic regression share."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from app.arrays import Matrix
from app.errors import InvalidInput, quoted
from app.ml.estimator import Params, Shape
from app.ml.legend import Features, Target
from app.ml.optimize.sgd import Schedule
from app.ml.optimize.solvers import LBFGS_MEMORY

IterativeSolver = Literal[
    "auto", "gradient_descent", "sgd", "conjugate_gradient", "bfgs", "lbfgs", "newton"
]
SOLVER_HELP = (
    "`auto` is the fastest way to the optimum. Each of the others is the textbook method, "
    "started from zero or from `initial_weights`."
)
L1_HELP = "The penalty on absolute scaled weights, which makes some exactly zero."
L2_GRID = [0.0, *(0.01 * 2**power for power in range(11))]

# These keep a matrix with a row and a column for every weight.
_SQUARE_SOLVERS = ("normal_equation", "newton", "bfgs")
_MOST_SQUARE_WEIGHTS = 10_000
LARGEST_PENALTY = 1e100
_ONLY_FOR = {
    "learning_rate": ("gradient_descent", "sgd"),
    "batch_size": ("sgd",),
    "schedule": ("sgd",),
}


class LinearParams(Params):
    solver: IterativeSolver | Literal["normal_equation"] = Field("auto", description=SOLVER_HELP)
    l2: float | None = Field(
        None,
        ge=0,
        le=LARGEST_PENALTY,
        description="The penalty λ on squared scaled weights. Left out it is 0, or is chosen by "
        "validation for text, wide or separable data.",
    )
    l1: float | None = Field(
        0.0,
        ge=0,
        le=LARGEST_PENALTY,
        description=f"{L1_HELP} With null it is chosen by cross-validation.",
    )
    learning_rate: float | None = Field(
        None,
        gt=0,
        description="The step size of `gradient_descent` and `sgd`. Left out, one is found.",
    )
    max_iterations: int | None = Field(
        None,
        ge=0,
        le=10_000_000,
        description="The most steps, or for `sgd` passes over the rows: by default 1,000, "
        "10,000 for `gradient_descent` and 200 for `sgd`. With 0 the model is `initial_weights`.",
    )
    tolerance: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="Stop once steps change the cost by less than this share of it; 0 turns the "
        "test off. By default 1e-12, 1e-4 for `sgd`, and for `auto` by the size of the table.",
    )
    batch_size: int | None = Field(
        None, ge=1, description="Rows in each step of `sgd`; by default 1."
    )
    schedule: Schedule | None = Field(
        None,
        description="How the rate of `sgd` changes: `constant` (the default with a "
        "`learning_rate`), `decaying` as 1/√(1 + passes), or `adaptive` (the default without), "
        "which halves it whenever a pass does not help.",
    )
    intercept: bool = Field(True, description="If false, the fit passes through the origin.")
    initial_weights: list[float] | list[list[float]] | None = Field(
        None,
        description="Where to start, in the data's own units: the intercept, if there is one, "
        "and then each coefficient. With more than two classes, one such list for each.",
    )

    @model_validator(mode="after")
    def _suits_the_solver(self) -> Self:
        for setting, solvers in _ONLY_FOR.items():
            if getattr(self, setting) is not None and self.solver not in solvers:
                raise ValueError(
                    f'Solver "{self.solver}" has no {setting}. Leave it out, or set solver to '
                    + " or ".join(f'"{solver}"' for solver in solvers)
                )
        if self.solver == "normal_equation" and self.l1 != 0:
            raise ValueError('No normal equation exists with an l1 penalty. Use solver "auto"')
        return self

    def check(self, shape: Shape) -> None:
        count = _weight_count(shape)
        if self.solver in _SQUARE_SOLVERS and count > _MOST_SQUARE_WEIGHTS:
            raise InvalidInput(
                f'Solver "{self.solver}" takes at most {_MOST_SQUARE_WEIGHTS:,} weights, and this '
                f'model would have about {count:,}. Use "auto" or "lbfgs".'
            )

    def check_names(self, target: Target, features: Callable[[], Features]) -> None:
        if self.initial_weights is not None:
            self.initial_table(features(), len(target.classes) if len(target.classes) > 2 else 1)

    def initial_table(self, features: Features, outputs: int) -> Matrix:
        """`initial_weights` with a column for each output."""
        given = self.initial_weights or []
        lists: list[list[Any]] = [each for each in given if isinstance(each, list)] or [given]
        names = ["intercept"] * self.intercept + features.names
        if len(lists) != outputs or any(len(each) != len(names) for each in lists):
            shape = "a list" if outputs == 1 else f"{outputs} lists, one for each class,"
            raise InvalidInput(
                f"initial_weights must be {shape} of {len(names)} numbers: {quoted(names)}."
            )
        return np.array(lists).T

    def working_bytes(self, shape: Shape) -> float:
        count = _weight_count(shape)
        vectors = (2 * LBFGS_MEMORY + 20) * count
        side = count if self.solver in _SQUARE_SOLVERS else min(shape.width, 2000)
        # SGD shuffles a copy of the rows.
        copy = 1.5 * shape.rows * shape.cells_per_row if self.solver == "sgd" else 0
        return 8.0 * (vectors + 12 * side**2 + copy + 6 * shape.rows)


def _weight_count(shape: Shape) -> int:
    return (shape.width + 1) * (shape.classes if shape.classes > 2 else 1)
