"""What a model answers along one feature or across two, with the others at typical values."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from app.arrays import Array, Matrix, Vector, dense
from app.gallery.dimensions import (
    WIDEST_VECTOR,
    Dimension,
    as_held,
    by_association,
    dimensions,
    named,
    pair,
)
from app.gallery.plot import Plot
from app.gallery.stored import StoredModel
from app.ml.algorithms.svm import Svm
from app.ml.model import FittedModel
from app.plots.axis import Axis, bulk, padded
from app.plots.bars import histogram
from app.plots.chart import Chart
from app.plots.lines import curve, guide, model_curve, threshold
from app.plots.points import points, rings
from app.plots.style import amount, short
from app.plots.surfaces import border, contours, regions
from app.tables.combine import table_of
from app.tables.table import Column, Table

_CURVE_POINTS = 400
_GRID_SIDE, _COSTLY_GRID_SIDE, _COSTLY_WIDTH = 200, 80, 100
_SHORTLIST, _SHUFFLED_ROWS = 10, 200
_COARSE_DISCOUNT = 0.4
_MOST_CURVES = 12
_LEAST_LEAD, _LEAST_PROBABILITY = 1e-9, 1e-300
# How far log density has fallen from its peak at 1, 2, 3, 4, 6 and 9 standard deviations.
_DENSITY_DROPS = np.square([1, 2, 3, 4, 6, 9]) / 2


def plots(model: StoredModel) -> Iterator[Plot]:
    target, count = model.fitted.target, len(dimensions(model.fitted.schema))
    classifies, detects = target.task == "classification", target.task == "anomaly"
    if target.task == "regression" and count:
        yield Plot("fit", "The fitted curve along one feature.", partial(_fit, model), ("x",))
    if target.task in ("regression", "recommendation") and target.name:
        yield Plot("residuals", "Errors against predictions.", partial(_residuals, model))
    if classifies and count > 1:
        draw = partial(_boundary, model)
        yield Plot("decision_boundary", "Where each class is the answer.", draw, ("x", "y"))
    if classifies and count:
        draw = partial(_probabilities, model)
        yield Plot("fit", "Each class's probability along one feature.", draw, ("x",))
    if detects and count > 1:
        draw = partial(_anomaly_contours, model)
        yield Plot("anomaly_contours", "The density and its threshold.", draw, ("x", "y"))
    if detects:
        yield Plot("anomaly_scores", "The rows' log densities.", partial(_anomaly_scores, model))


@dataclass(frozen=True)
class _Plane:
    """A grid over two features, and the sample's places on it."""

    chart: Chart
    x: Matrix
    y: Matrix
    table: Table  # a row for each point of the grid
    places: tuple[Vector, Vector]

    @classmethod
    def of(cls, model: StoredModel, title: str, x: str | None, y: str | None) -> Self:
        fitted, rows = model.fitted, model.sample.table
        across, up = pair(dimensions(fitted.schema), x, y, lambda: _most_telling(fitted, rows))
        places = across.values(rows), up.values(rows)
        chart = model.sample.chart(title).panel(across.axis(places[0]), up.axis(places[1]))
        _note_others(chart, fitted, 2)
        width = max(fitted.schema.flat_width, fitted.plan.cells_per_row)
        costly = fitted.estimator.predicts_slowly or width > _COSTLY_WIDTH
        side = _COSTLY_GRID_SIDE if costly else _GRID_SIDE
        xs, ys = np.meshgrid(_along(chart.x, side), _along(chart.y, side))
        table = across.replaced(_typical(rows, xs.size), chart.x.snapped(xs.ravel()))
        table = up.replaced(table, chart.y.snapped(ys.ravel()))
        return cls(chart, xs, ys, table, places)

    def shaped(self, values: Array) -> Matrix:
        return values.reshape(self.x.shape)


def _along(axis: Axis, count: int) -> Vector:
    assert axis.limits
    return np.linspace(*axis.limits, count)


def _note_others(chart: Chart, model: FittedModel[Any], drawn: int) -> None:
    if model.schema.flat_width > drawn:
        texts = any(column.type == "text" for column in model.schema.columns)
        held = "at typical values" + " and no text" * texts
        chart.note(f"The model is drawn with its other features {held}; the rows keep their own.")


def _typical(table: Table, count: int) -> Table:
    """Rows that have each column's median or commonest value, and no text."""
    row = table_of([(column, _typical_cell(table, column)) for column in table.schema.columns])
    return row.take(np.zeros(count, np.int64))


def _typical_cell(table: Table, column: Column) -> Any:
    content = table.content(column.name)
    if column.type == "text":
        return np.array([None])
    if column.width > WIDEST_VECTOR and column.sparse:
        return content[:1] * 0.0
    values = dense(content).reshape(table.rows, -1)
    known = values[~np.isnan(values).any(axis=1)]
    if column.levels and len(known):
        return np.bincount(known.ravel().astype(np.int64)).argmax(0, keepdims=True)
    middle = np.median(known, axis=0) if len(known) else values[0]
    return as_held(column, middle[None]) if column.width else middle


def _outputs(model: FittedModel[Any], table: Table) -> Matrix:
    found = model.predict(table)
    first = next(
        each for each in (found.probabilities, found.scores, found.values) if each is not None
    )
    return first.reshape(table.rows, -1)


def _most_telling(model: FittedModel[Any], table: Table) -> list[Dimension]:
    """Of the features that go with the answers, those whose shuffling changes them most."""
    random = np.random.default_rng(0)
    table = table.take(random.permutation(table.rows)[: 5 * _SHUFFLED_ROWS])
    outputs = _outputs(model, table)
    shortlist = by_association(list(dimensions(model.schema).values()), table, outputs)[:_SHORTLIST]
    table = table.take(np.arange(min(table.rows, _SHUFFLED_ROWS)))

    def change(dimension: Dimension) -> float:
        shuffled = dimension.replaced(table, np.roll(dimension.values(table), 1))
        moved = float(np.abs(_outputs(model, shuffled) - outputs[: table.rows]).sum())
        return moved * (_COARSE_DISCOUNT if dimension.is_coarse(table) else 1)

    return sorted(shortlist, key=change, reverse=True)


def _sweep(model: StoredModel, title: str, x: str | None, up: Axis) -> tuple[Chart, Vector, Matrix]:
    """A chart along one feature, the sample's places along it, and the answers from end to end."""
    fitted, rows = model.fitted, model.sample.table
    known = dimensions(fitted.schema)
    across = _most_telling(fitted, rows)[0] if x is None else named("x", x, known)
    places = across.values(rows)
    chart = model.sample.chart(f"{short(title, 36)} by {short(across.name, 30)}")
    _note_others(chart.panel(across.axis(places), up), fitted, 1)
    along = _along(chart.x, _CURVE_POINTS)
    along = chart.x.snapped(along) if chart.x.levels else along
    swept = across.replaced(_typical(rows, _CURVE_POINTS), along)
    return chart, places, _outputs(fitted, swept)


def _fit(model: StoredModel, x: str | None = None) -> Chart:
    name, y = str(model.fitted.target.name), model.sample.y
    chart, places, answers = _sweep(model, name, x, Axis.of(name, y))
    points(chart, places, y, names=["Rows"])
    model_curve(chart, _along(chart.x, _CURVE_POINTS), answers[:, 0], "Model")
    return chart


def _probabilities(model: StoredModel, x: str | None = None) -> Chart:
    target, y = model.fitted.target, model.sample.y
    up = Axis("Probability", "share", limits=(-0.04, 1.04))
    chart, places, answers = _sweep(model, str(target.name), x, up)
    chart.key_title, along = str(target.name), _along(chart.x, _CURVE_POINTS)
    if target.binary:
        points(chart, places, (y == target.positive).astype(float), y, target.classes)
        label = f"Chance of {target.classes[target.positive]}"
        model_curve(chart, along, answers[:, target.positive], label)
        return chart
    chart.notes.pop(0)  # no rows are drawn
    for group in np.sort(np.argsort(-answers.max(axis=0))[:_MOST_CURVES]):
        curve(chart, along, answers[:, group], target.classes[group], group)
    if len(target.classes) > _MOST_CURVES:
        chart.note(f"The {_MOST_CURVES} likeliest of {len(target.classes):,} classes.")
    return chart


def _residuals(model: StoredModel) -> Chart:
    sample, name = model.sample, short(model.fitted.target.name, 26)
    predicted = model.fitted.predict(sample.table).values
    errors = sample.y - predicted
    across = Axis(f"Predicted {name}", limits=padded(bulk(predicted)))
    up = Axis(f"True − predicted {name}", limits=padded(bulk(np.append(errors, 0))))
    chart = sample.chart(f"Residuals of {name}").panel(across, up)
    points(chart, predicted, errors)
    guide(chart, _along(across, 2), [0, 0], "No error")
    return chart.note("A curve or a funnel in the cloud is a pattern that the model misses.")


def _boundary(model: StoredModel, x: str | None = None, y: str | None = None) -> Chart:
    fitted, target = model.fitted, model.fitted.target
    plane = _Plane.of(model, f"Decision boundary for {target.name}", x, y)
    chart, prediction = plane.chart, fitted.predict(plane.table)
    assert prediction.probabilities is not None
    # Log odds change evenly across a border, so its line falls well between grid points.
    logs = np.log(np.maximum(prediction.probabilities, _LEAST_PROBABILITY))
    second, best = np.sort(logs, axis=1)[:, -2:].T
    leads = {}
    for group in np.unique(prediction.values).tolist():
        ahead, behind = best - second + _LEAST_LEAD, logs[:, group] - best - _LEAST_LEAD
        leads[group] = plane.shaped(np.where(prediction.values == group, ahead, behind))
    regions(chart, plane.x, plane.y, leads)
    chart.key_title = str(target.name)
    points(chart, *plane.places, model.sample.y, target.classes)
    border(chart, plane.x, plane.y, list(leads.values())[1:], "Boundary")
    if len(leads) == 1:
        chart.note("The answer is the same all over this view.")
    if isinstance(fitted.estimator, Svm):
        _margins(model, fitted.estimator, plane)
    return chart


def _margins(model: StoredModel, svm: Svm, plane: _Plane) -> None:
    """At the optimum, the support vectors are the rows that lie on or within a margin."""
    plan, target, sample = model.fitted.plan, model.fitted.target, model.sample
    if target.binary:
        scores = plane.shaped(svm.scores(plan.apply(plane.table)))
        border(plane.chart, plane.x, plane.y, [scores - 1, scores + 1], "Margins", dashed=True)
    own = sample.y[:, None] == (target.positive if target.binary else range(len(target.classes)))
    margins = np.where(own, 1, -1) * svm.scores(plan.apply(sample.table))
    supporting = (margins <= 1 + model.document["algorithm"]["tolerance"]).any(axis=1)
    rings(plane.chart, *plane.places, supporting, "Support vector")


def _anomaly_contours(model: StoredModel, x: str | None = None, y: str | None = None) -> Chart:
    fitted, sample = model.fitted, model.sample
    plane, limit = _Plane.of(model, "Density and anomalies", x, y), fitted.estimator.log_epsilon
    chart, scores = plane.chart, plane.shaped(_outputs(fitted, plane.table))
    points(chart, *plane.places, fitted.predict(sample.table).values, ["Normal", "Flagged"])
    if (labelled := sample.y == fitted.target.positive).any():
        rings(chart, *plane.places, labelled, "Labelled as an anomaly")
    contours(chart, plane.x, plane.y, scores, scores.max() - _DENSITY_DROPS, "Log density")
    border(chart, plane.x, plane.y, [scores - limit], f"log_epsilon = {amount(limit)}")
    return chart


def _anomaly_scores(model: StoredModel) -> Chart:
    chart, limit = model.sample.chart("How usual each row is"), model.fitted.estimator.log_epsilon
    scores = _outputs(model.fitted, model.sample.table)[:, 0]
    if remote := histogram(chart, Axis("Log density"), "Rows", scores):
        chart.note(f"Far beyond the axis: {remote:,}.")
    threshold(chart, limit, f"log_epsilon = {amount(limit)}")
    return chart.note(f"The {(scores < limit).sum():,} below the threshold are flagged.")
