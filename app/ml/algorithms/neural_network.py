"""A multilayer perceptron trained by backpropagation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from app.arrays import Design, Vector
from app.ml.data import Block, Data
from app.ml.either_task import EitherTaskParams
from app.ml.estimator import Estimator, Prediction, Shape
from app.ml.evaluate.splits import inner_folds
from app.ml.legend import Legend
from app.ml.network.layers import (
    Activation,
    Layer,
    layers_of,
    parameter_count,
    random_start,
)
from app.ml.network.objective import CHUNK_ROWS, Architecture, NetworkObjective, check_gradient
from app.ml.network.stochastic import epochs
from app.ml.network.stopping import EarlyStopping
from app.ml.optimize.line_search import Problem, State
from app.ml.optimize.losses import LOGISTIC, SOFTMAX, SQUARED
from app.ml.optimize.solvers import LBFGS_MEMORY, follow, iterates, overflow, starting_state
from app.ml.run import Run
from app.ml.standardise import centre_and_spread

# Fewer rows than this are all needed for learning, and fewer than _TINY say nothing about l2.
_MOST_TARGETS_MEASURED = 2**21
_SMALL, _TINY = 100, 20
_L2, _TINY_L2, _L2_CHOICES = 0.3, 0.001, (3.0, 0.3, 0.03)
_L2_FOLDS = 3
_TINY_RESTARTS = 5
# Beyond this, squared gradients overflow single precision.
_HOPELESS_COST = 1e30
_HELD_OUT_FOLDS = 8
_PATIENCE_STEPS, _PATIENCE_EPOCHS, _PATIENCE_ITERATIONS = 150, 4, 25
_RATES = {"adam": 0.003, "sgd": 0.05}
_ITERATIONS = {"adam": 300, "sgd": 300, "lbfgs": 300, "gradient_descent": 2000}


class NeuralNetworkParams(EitherTaskParams):
    """Layers of units that learn curved boundaries and interactions, for classes or numbers.

    It suits images, signals and other columns of one kind; on a table of mixed columns, try
    `gradient_boosting` first. A numeric target is standardised for training, and `cost` and `l2`
    refer to it on that scale. Training starts from random weights, which `seed` decides.
    """

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "neural_network", "hidden_layers": [25]}]}
    )
    search_grid: ClassVar[dict[str, list[Any]]] = {
        "hidden_layers": [[25], [100], [100, 100]],
        "l2": [0.03, 0.3, 3.0],
    }

    name: Literal["neural_network"] = "neural_network"
    hidden_layers: list[Annotated[int, Field(ge=1, le=10_000)]] = Field(
        [128], max_length=20, description="Units in each hidden layer. [] is a linear model."
    )
    activation: Activation = Field("relu", description="What each hidden unit applies to its sum.")
    solver: Literal["auto", "lbfgs", "gradient_descent", "sgd", "adam"] = Field(
        "auto", description=f"`auto` is `lbfgs` under {_SMALL} rows, else `adam`."
    )
    l2: float | None = Field(
        None,
        ge=0,
        le=1e12,
        description=f"Penalty on squared weights. By default {_L2}; chosen by cross-validation "
        f"under {_SMALL} rows, and {_TINY_L2} under {_TINY}.",
    )
    learning_rate: float | None = Field(
        None,
        gt=0,
        le=1e6,
        description=f"By default {_RATES['adam']} for `adam` and {_RATES['sgd']} for `sgd`, and "
        "searched at each step for `gradient_descent`.",
    )
    batch_size: int | None = Field(
        None, ge=1, description="Rows per step of `sgd` and `adam`. By default 32 to 256."
    )
    max_iterations: int | None = Field(
        None,
        ge=1,
        le=10**6,
        description="Most passes over the rows. By default 300, or 2,000 for `gradient_descent`.",
    )
    tolerance: float = Field(
        1e-5, ge=0, description="Stop once passes change the cost by less than this share of it."
    )
    early_stopping: bool | None = Field(
        None,
        description="Hold out an eighth of the rows, stop when their error stops falling, and "
        f"finish on all rows. By default on from {_SMALL} rows, unless `tolerance` is 0.",
    )
    check_gradient: bool = Field(
        False,
        description="Report in `gradient_check` how far backpropagation is from two-sided finite "
        "differences at the random start. Under 1e-6 is agreement.",
    )

    @model_validator(mode="after")
    def _suit_the_solver(self) -> Self:
        if self.solver == "lbfgs" and self.learning_rate:
            raise ValueError("lbfgs finds its own steps. Leave out learning_rate, or use adam.")
        if self.solver in ("lbfgs", "gradient_descent") and self.batch_size:
            raise ValueError(f"{self.solver} uses all rows. Leave out batch_size, or use adam.")
        return self

    def solver_for(self, rows: int) -> Literal["lbfgs", "gradient_descent", "sgd", "adam"]:
        if self.solver != "auto":
            return self.solver
        return "adam" if rows >= _SMALL or self.learning_rate or self.batch_size else "lbfgs"

    def working_bytes(self, shape: Shape) -> float:
        sizes = [shape.width, *self.hidden_layers, max(shape.classes, 1)]
        copies = 12 + (2 * LBFGS_MEMORY if self.solver == "lbfgs" else 0)
        batch = min(shape.rows, max(self.batch_size or 0, 2 * CHUNK_ROWS))
        cells = copies * parameter_count(sizes) + 3 * batch * sum(sizes[1:])
        return 8.0 * (cells + 2 * shape.rows * shape.cells_per_row)


# For fits that only serve a choice.
_QUICK = NeuralNetworkParams(solver="lbfgs", max_iterations=60, tolerance=1e-3)


@dataclass(frozen=True, eq=False)
class NeuralNetwork(Estimator[NeuralNetworkParams]):
    architecture: Architecture
    parameters: Vector
    l2: float
    report: dict[str, Any]  # how training went

    @classmethod
    def fit(cls, data: Data, params: NeuralNetworkParams, run: Run) -> Self:
        params = params.model_copy(update={"solver": params.solver_for(data.count)})
        objective = NetworkObjective(data, _architecture(data, params), params.l2 or 0.0)
        if params.l2 is None:
            objective = replace(objective, l2=_choose_l2(objective, params, run.trial(0.0, 0.0)))
        start = _best_start(objective, params, run.trial(0.0, 0.0))
        report: dict[str, Any] = {"solver": params.solver}
        if params.check_gradient:
            report["gradient_check"] = check_gradient(objective, start, run.random())
        stops_early = params.early_stopping
        if stops_early is None:
            stops_early = data.count >= _SMALL and params.tolerance > 0
        train = _train_until_overfit if stops_early else _train
        point = train(objective, start, params, run)
        report |= {"iterations": len(run.history.get("cost", [])), "cost": objective.cost(point)}
        return cls(objective.architecture, point, objective.l2, report)

    @cached_property
    def layers(self) -> list[Layer]:
        return layers_of(self.parameters, self.architecture.sizes)

    def predict(self, X: Design) -> Prediction:
        return self.architecture.predict(self.layers, X)

    def summary(self, legend: Legend) -> dict[str, Any]:
        return {
            "layers": self.architecture.sizes,
            "activation": self.architecture.activation,
            "parameters": len(self.parameters),
            "l2": self.l2,
            **self.report,
        }


def _architecture(data: Data, params: NeuralNetworkParams) -> Architecture:
    target = data.legend.target
    loss, outputs, offset, scale = LOGISTIC, 1, 0.0, 1.0

    def some_targets(block: Block) -> Vector:
        return block.y[:: data.count // _MOST_TARGETS_MEASURED + 1].copy()

    if target.task == "regression":
        loss, (offset, scale) = SQUARED, centre_and_spread(data.per_row(some_targets))
    elif not target.binary:
        loss, outputs = SOFTMAX, len(target.classes)
    sizes = [data.width, *params.hidden_layers, outputs]
    return Architecture(sizes, params.activation, loss, target.positive, offset, scale)


def _choose_l2(objective: NetworkObjective, params: NeuralNetworkParams, run: Run) -> float:
    """Larger tables are kept from overfitting by early stopping."""
    data = objective.data
    if not _TINY <= data.count < _SMALL:
        return _TINY_L2 if data.count < _TINY else _L2
    folds, start = inner_folds(data, _L2_FOLDS, run.seed), _best_start(objective, params, run)

    def held_out_cost(l2: float, fold: int) -> float:
        training = replace(objective, data=data.subset(folds != fold), l2=l2)
        held_out = replace(objective, data=data.subset(folds == fold), l2=0.0)
        return held_out.cost(_train(training, start, _QUICK, run))

    used = np.unique(folds[(folds >= 0) & (data.weights > 0)])
    if len(used) < 2:
        return _L2
    return min(_L2_CHOICES, key=lambda l2: sum(held_out_cost(l2, fold) for fold in used))


def _best_start(objective: NetworkObjective, params: NeuralNetworkParams, run: Run) -> Vector:
    """A few units on a few rows often end in a poor local minimum, and trying again is cheap."""
    sizes, random = objective.architecture.sizes, run.random()
    tries = _TINY_RESTARTS if objective.data.count < _TINY else 1
    starts = [random_start(sizes, params.activation, random) for _ in range(tries)]
    with np.errstate(all="ignore"):
        if not objective.cost(starts[0]) < _HOPELESS_COST:
            raise overflow()
    if tries == 1:
        return starts[0]
    return min(starts, key=lambda start: objective.cost(_train(objective, start, _QUICK, run)))


def _train(
    objective: NetworkObjective,
    start: Vector,
    params: NeuralNetworkParams,
    run: Run,
    stopping: EarlyStopping | None = None,
    fading: bool = False,
) -> Vector:
    solver = params.solver_for(objective.data.count)
    count = params.max_iterations or _ITERATIONS[solver]
    steps: Iterator[State]
    if solver == "sgd" or solver == "adam":
        first = State(start, np.inf, start, start)
        steps = epochs(
            objective,
            start,
            run,
            adam=solver == "adam",
            rate=params.learning_rate or _RATES[solver],
            batch_size=_batch_size(params, objective.data.count),
            count=count,
            fading=fading,
        )
    else:
        problem = Problem(objective)
        first = starting_state(problem, start)
        steps = iterates(problem, first, solver, count, params.learning_rate)
    if stopping:
        steps = stopping.watch(steps, run)
    return follow(steps, first, run, count, params.tolerance).point


def _batch_size(params: NeuralNetworkParams, rows: int) -> int:
    return min(params.batch_size or int(np.clip(rows // 16, 32, 256)), rows)


def _train_until_overfit(
    objective: NetworkObjective, start: Vector, params: NeuralNetworkParams, run: Run
) -> Vector:
    """Then go on briefly with all rows, at a fading rate that settles the noise of mini-batches."""
    data = objective.data
    held = inner_folds(data, _HELD_OUT_FOLDS, run.seed) == _HELD_OUT_FOLDS - 1
    counted = data.per_row(lambda block: block.weights > 0)
    if not ((counted & held).any() and (counted & ~held).any()):
        run.note("There are too few rows to hold some out, so the network did not stop early.")
        return _train(objective, start, params, run)
    patience = _PATIENCE_ITERATIONS
    if params.solver in _RATES:
        steps = data.count // _batch_size(params, data.count)
        patience = max(_PATIENCE_EPOCHS, _PATIENCE_STEPS // steps)
    stopping = EarlyStopping(data.subset(held), objective.architecture, patience, start)
    _train(replace(objective, data=data.subset(~held)), start, params, run.part(0.0, 0.8), stopping)
    finish = params.model_copy(update={"max_iterations": stopping.best_iteration // 2 + 1})
    return _train(objective, stopping.best_point, finish, run.part(0.8, 1.0), fading=True)
