"""The combinations of settings that a search tries."""

import itertools
import math
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from app.errors import InvalidInput
from app.ml.estimator import Options
from app.ml.evaluate.skew import is_skewed
from app.ml.training.problem import Problem
from app.ml.training.recipe import Changes

MOST_TRIALS = 1000
_RANDOM_TRIALS = 30
_LEARNING_RATES = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0]
_THRESHOLDS = [0.5, 0.35, 0.2, 0.1]
_SIGMA_FACTORS = [0.1, 0.3, 1.0, 3.0]
_MOST_FEATURES_FOR_DEGREES = 8


class Range(Options):
    """Values to draw at random. A setting that takes whole numbers gets those."""

    min: int | float
    max: int | float
    log: bool = Field(False, description="Draw evenly across orders of magnitude.")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min >= self.max or (self.log and self.min <= 0):
            raise ValueError('"min" must be below "max", and above 0 with "log"')
        return self

    def draw(self, random: np.random.Generator) -> float:
        if self.log:
            value = math.exp(random.uniform(math.log(self.min), math.log(self.max)))
        else:
            value = random.uniform(self.min, self.max)
        whole = isinstance(self.min, int) and isinstance(self.max, int)
        return round(value) if whole else float(f"{value:.3g}")


Grid = dict[str, Annotated[list[Any], Field(min_length=1)] | Range]


def default_grid(problem: Problem) -> Grid:
    """The algorithm's own grid, widened to suit its settings, less whatever the user has set."""
    params, width = problem.params, problem.shape().width
    grid: Grid = {f"algorithm.{key}": values for key, values in params.search_grid.items()}
    if getattr(params, "solver", None) in ("gradient_descent", "sgd"):
        grid = {"algorithm.learning_rate": _LEARNING_RATES}
    elif params.name in ("linear_regression", "logistic_regression"):
        if width <= _MOST_FEATURES_FOR_DEGREES:
            grid["prepare.polynomial_degree"] = [1, 2, 3]
        skewed = problem.target.binary and is_skewed(problem.typical(problem.examples))
        if skewed and params.name == "logistic_regression":
            grid["algorithm.threshold"] = _THRESHOLDS
    elif getattr(params, "kernel", None) == "gaussian":
        # Scaled rows lie about √(2 × width) apart.
        grid["algorithm.sigma"] = [
            float(f"{each * (width / 2) ** 0.5:.2g}") for each in _SIGMA_FACTORS
        ]
    elif getattr(params, "kernel", None) == "polynomial":
        grid["algorithm.degree"] = [2, 3, 4]
    given = {f"algorithm.{key}" for key in params.model_fields_set}
    given |= {f"prepare.{key}" for key in problem.recipe.prepare.model_fields_set}
    return {key: values for key, values in grid.items() if key not in given} or grid


def typed(grid: Grid, problem: Problem) -> Grid:
    """A range from 0 to 1 means all the numbers between, where the setting takes fractions."""
    fields = type(problem.params).model_fields
    fractional = {
        f"algorithm.{name}"
        for name, field in fields.items()
        if float in (field.annotation, *get_args(field.annotation))
    }
    return {
        key: values.model_copy(update={"min": float(values.min)})
        if isinstance(values, Range) and key in fractional
        else values
        for key, values in grid.items()
    }


def combinations(grid: Grid, trials: int | None, random: np.random.Generator) -> list[Changes]:
    """All of them or, given `trials` or a range, that many drawn at random."""
    for key in grid:
        if key.split(".")[0] not in ("algorithm", "prepare") or key.startswith("prepare.derived"):
            raise InvalidInput(
                f'"{key[:60]}" cannot be searched. Name a setting of the algorithm or of the '
                'preparation, such as "algorithm.l2" or "prepare.polynomial_degree".'
            )
    lists = [values for values in grid.values() if isinstance(values, list)]
    size = math.prod(map(len, lists)) if len(lists) == len(grid) else math.inf
    wanted = trials or (_RANDOM_TRIALS if size == math.inf else size)
    if wanted > MOST_TRIALS:
        raise InvalidInput(
            f"The grid has {size:,} combinations, and a search tries at most {MOST_TRIALS:,}. "
            'Use fewer values, or set "trials" to try some at random.'
        )
    if wanted >= size:
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*lists)]
    drawn: dict[str, Changes] = {}
    # Bounded, since a range of whole numbers may hold fewer values than are wanted.
    for _ in range(20 * int(wanted)):
        changes = {key: draw(values, random) for key, values in grid.items()}
        if len(drawn) < wanted:
            drawn[repr(changes)] = changes
    return list(drawn.values())


def draw(values: list[Any] | Range, random: np.random.Generator) -> Any:
    return (
        values.draw(random) if isinstance(values, Range) else values[random.integers(len(values))]
    )
