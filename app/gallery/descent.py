"""The cost of a linear model with two weights, and the solver's way down it."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from app.arrays import Matrix, Vector, dense
from app.gallery.plot import Plot
from app.gallery.stored import StoredModel
from app.ml.algorithms.logistic_regression import by_class_weight
from app.ml.data import Data
from app.ml.optimize.fitting import PenalizedLinear
from app.ml.optimize.losses import SQUARED
from app.ml.optimize.objective import LinearObjective
from app.plots.axis import Axis
from app.plots.chart import Chart
from app.plots.lines import highlight, steps
from app.plots.style import amount, short
from app.plots.surfaces import contours

_GRID_SIDE = 61
_LEVELS = 8
_MOST_STEPS = 200


def plots(model: StoredModel) -> Iterator[Plot]:
    estimator = model.fitted.estimator
    if not (model.source and isinstance(estimator, PenalizedLinear)):
        return
    features, outputs = estimator.linear.weights.shape
    if outputs == 1 and features + estimator.outcome.intercept == 2:
        draw = partial(_cost_contour, model)
        yield Plot("cost_contour", "The cost over both weights, and the way down.", draw)


def _cost_contour(model: StoredModel) -> Chart:
    fitted, summary = model.fitted, model.summary
    features, intercept = fitted.plan.features, fitted.estimator.outcome.intercept
    X = dense(fitted.plan.apply(model.sample.table))
    end = np.array([summary["intercept"]] * intercept + list(summary["coefficients"].values()))
    path = np.array(model.history.get("weights") or [np.zeros(2), end], float)
    inputs = np.column_stack([np.ones((len(X), int(intercept))), features.in_own_units(X)])
    stretch = _stretch(inputs)
    distance = np.linalg.norm(np.linalg.solve(stretch, (path - end).T), axis=0).max() or 1.0
    least = 0.15 * distance * np.linalg.norm(stretch, axis=1)
    reach = np.maximum(1.25 * np.abs(path - end).max(axis=0), least)
    grid = end + _offsets(stretch, reach)
    costs = np.apply_along_axis(_cost_of(model, X), 2, grid)

    names = ["Intercept"] * intercept + [f"Coefficient of {short(n, 30)}" for n in features.names]
    across, up = (
        Axis(names[at], limits=(end[at] - reach[at], end[at] + reach[at])) for at in (0, 1)
    )
    chart = model.sample.chart("Cost over the two weights").panel(across, up)
    seen = costs[across.covers(grid[..., 0]) & up.covers(grid[..., 1])]
    levels = seen.min() + (seen.max() - seen.min()) * 0.7 / 2.5 ** np.arange(_LEVELS)
    contours(chart, grid[..., 0], grid[..., 1], costs, levels, "Cost")
    if "weights" in model.history:
        shown = np.unique(np.geomspace(1, len(path), _MOST_STEPS).round().astype(int)) - 1
        steps(chart, path[shown, 0], path[shown, 1], f"{summary['iterations']:,} iterations")
    else:
        chart.note('To see a path, train with a solver such as "gradient_descent".')
    highlight(chart, end[0], end[1], f"Fit: cost {amount(summary['cost'])}")
    return chart


def _stretch(inputs: Matrix) -> Matrix:
    """Turns a circle into changes of the weights that all move the scores equally far."""
    sizes = np.abs(inputs).max(axis=0)
    sizes[sizes == 0] = 1
    _, spreads, directions = np.linalg.svd(np.vstack([inputs / sizes, np.zeros(2)]), False)
    stretch: Matrix = directions.T / np.maximum(spreads, 1e-6 * spreads[0] + 1e-12) / sizes[:, None]
    return stretch


def _offsets(stretch: Matrix, reach: Vector) -> Matrix:
    """A grid that runs along the valley, as a square one would step across a narrow valley."""
    corners = np.linalg.solve(stretch, (reach * [[1, 1], [1, -1]]).T)
    finest_in_the_middle = np.sinh(np.linspace(-4, 4, _GRID_SIDE)) / np.sinh(4)
    sides = np.abs(corners).max(axis=1)[:, None] * finest_in_the_middle
    offsets: Matrix = np.dstack(np.meshgrid(*sides)) @ stretch.T
    return offsets


def _cost_of(model: StoredModel, X: Matrix) -> Callable[[Vector], float]:
    """The model's own objective, on the sample, by weights in the data's own units."""
    fitted, sample = model.fitted, model.sample
    features, outcome = fitted.plan.features, fitted.estimator.outcome
    data = Data.from_arrays(X, sample.y, fitted.target, features, sample.weights)
    if class_weight := model.document["algorithm"].get("class_weight"):
        data = by_class_weight(data, class_weight)
    loss = getattr(fitted.estimator, "loss", SQUARED)
    problem = LinearObjective(data, loss, outcome.l2, outcome.l1).problem()

    def cost(own: Vector) -> float:
        intercept, weights = (own[0], own[1:]) if outcome.intercept else (0.0, own)
        point = np.append(intercept + features.offset @ weights, weights * features.scale)
        return problem.at(point).cost

    return cost
