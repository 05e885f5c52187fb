"""Where a model's held-out mistakes lie: the worst rows, confused classes and weak slices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from app.arrays import Integers, Vector
from app.ml.diagnosis.losses import row_losses
from app.ml.evaluate.outcome import Outcome
from app.tables.dates import moment_text
from app.tables.rows import to_rows
from app.tables.table import Column, Table

_SHOWN = 10
_MOST_COLUMNS_SHOWN = 50
_BANDS = 5
_FEWEST_SLICE_ROWS = 10
_LEAST_RATIO = 1.25
# Many slices are looked at, so some would pass a usual test by chance.
_CLEAR = 3.5


def analyse_errors(outcome: Outcome, table: Table) -> dict[str, Any]:
    if not outcome.target.classes:
        errors = np.abs(outcome.prediction.values - outcome.y)
        return {"worst_rows": _worst_rows(outcome, table), **_slices("mae", errors, outcome, table)}
    wrong = (outcome.predicted_classes() != outcome.y).astype(np.float64)
    return {
        "worst_rows": _worst_rows(outcome, table),
        "confused_classes": _confused_classes(outcome),
        **_slices("error_rate", wrong, outcome, table),
    }


def _worst_rows(outcome: Outcome, table: Table) -> list[dict[str, Any]]:
    worst = np.argsort(-row_losses(outcome), kind="stable")[:_SHOWN]
    readable = [column.name for column in table.schema.columns if column.type != "vector"]
    values = to_rows(table.select(readable[:_MOST_COLUMNS_SHOWN]).take(outcome.rows[worst]))
    return [
        {
            "row": int(outcome.rows[index]),
            "actual": _label(outcome, outcome.y[index]),
            "predicted": _label(outcome, outcome.prediction.values[index]),
            "values": values[place] if readable else {},
        }
        for place, index in enumerate(worst)
    ]


def _label(outcome: Outcome, value: float) -> Any:
    """None for a class that training never saw."""
    return [*outcome.target.classes, None][int(value)] if outcome.target.classes else float(value)


def _confused_classes(outcome: Outcome) -> list[dict[str, Any]]:
    y, predicted = outcome.y.astype(np.int64), outcome.predicted_classes()
    pairs, counts = np.unique(
        np.column_stack([y, predicted])[y != predicted], axis=0, return_counts=True
    )
    sizes = np.bincount(y)
    return [
        {
            "actual": _label(outcome, pairs[index, 0]),
            "predicted": _label(outcome, pairs[index, 1]),
            "rows": int(counts[index]),
            "share_of_actual": counts[index] / sizes[pairs[index, 0]],
        }
        for index in np.argsort(-counts, kind="stable")[:_SHOWN]
    ]


def _slices(metric: str, errors: Vector, outcome: Outcome, table: Table) -> dict[str, Any]:
    found = [
        each
        for column in table.schema.columns
        if column.name in table.slots
        for each in _weak_slices(column, table.values(column.name)[outcome.rows], errors)
    ]
    found.sort(key=lambda each: -each["rows"] * (each["error"] - errors.mean()))
    return {"slice_metric": metric, "overall_error": errors.mean(), "slices": found[:_SHOWN]}


def _weak_slices(column: Column, values: Vector, errors: Vector) -> Iterator[dict[str, Any]]:
    groups, names = _groups(column, values)
    sizes = np.bincount(groups)
    means = np.bincount(groups, errors) / np.maximum(sizes, 1)
    clear = (means - errors.mean()) * np.sqrt(sizes) > _CLEAR * errors.std()
    weak = clear & (sizes >= _FEWEST_SLICE_ROWS) & (means > _LEAST_RATIO * errors.mean())
    for group in np.flatnonzero(weak):
        yield {
            "column": column.name,
            "value": names[group],
            "rows": int(sizes[group]),
            "error": means[group],
            "share_of_errors": sizes[group] * means[group] / errors.sum(),
        }


def _groups(column: Column, values: Vector) -> tuple[Integers, list[Any]]:
    """Each row's group, and what to call each: a level or a band of values, then missing."""
    missing = np.isnan(values)
    if column.levels or missing.all():
        names: list[Any] = [*column.levels, "(unseen)"]
        groups = np.fmin(values, len(column.levels)).astype(np.int64)
    else:
        present = np.sort(values[~missing])
        starts = np.unique(present[len(present) * np.arange(_BANDS) // _BANDS])
        ends = present[np.append(np.searchsorted(present, starts[1:]), len(present)) - 1]
        names = [
            " to ".join(dict.fromkeys(_spelled(column, each) for each in pair))
            for pair in zip(starts, ends, strict=True)
        ]
        groups = np.searchsorted(starts, values, side="right") - 1
    return np.where(missing, len(names), groups), [*names, None]


def _spelled(column: Column, value: float) -> str:
    return moment_text(value, column.time_of_day) if column.type == "datetime" else f"{value:g}"
