"""A model's answers for a whole table, as columns."""

from collections.abc import Iterator

import numpy as np

from app.arrays import Array
from app.ml.estimator import Prediction
from app.ml.model import Predictor
from app.ml.run import Run
from app.tables.table import Column, Table

_ROWS_BETWEEN_REPORTS = 200_000


def predicted_columns(
    model: Predictor, table: Table, run: Run, name: str = "prediction"
) -> Iterator[tuple[Column, Array]]:
    """The prediction under `name`, then any probabilities or scores."""
    parts = []
    for start in range(0, table.rows, _ROWS_BETWEEN_REPORTS):
        run.report(start / table.rows)
        rows = np.arange(start, min(start + _ROWS_BETWEEN_REPORTS, table.rows))
        parts.append(model.predict(table.take(rows)))
    prediction = Prediction.joined(parts)
    values = prediction.values.astype(np.float64)
    yield _column(model, name, values), values
    if prediction.probabilities is not None:
        for label, column in zip(model.target.classes, prediction.probabilities.T, strict=True):
            spelled = str(label).lower() if isinstance(label, bool) else label
            yield Column(name=f"probability_{spelled}", type="number"), column
    if prediction.scores is not None:
        yield Column(name="score", type="number"), prediction.scores


def _column(model: Predictor, name: str, values: Array) -> Column:
    match model.target.task:
        case "classification" if model.target_column:
            return Column(**model.target_column.model_dump() | {"name": name})
        case "projection":
            return Column(name=name, type="vector", width=values.shape[1])
        case "anomaly":
            return Column(name=name, type="boolean", levels=[False, True])
    return Column(name=name, type="number")
