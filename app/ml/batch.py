"""A model's answers for a whole dataset, as columns."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from app.arrays import Array
from app.ml.estimator import Prediction
from app.ml.examples import Examples, Stretch
from app.ml.model import FittedModel, Predictor
from app.ml.run import Run
from app.tables.combine import table_of
from app.tables.table import Column, Table

_STRETCHES_PER_THREAD = 2


def answers(
    model: Predictor, examples: Examples, run: Run, name: str = "prediction", width: float = 0
) -> Iterator[tuple[Stretch, Table]]:
    """For each stretch in turn: the prediction under `name`, then any probabilities or scores.

    `width` is how many cells the caller will hold for each row.
    """
    width += len(model.target.classes)
    width += model.plan.cells_per_row if isinstance(model, FittedModel) else 0
    stretches, compute = examples.stretches(width), examples.compute
    size = _STRETCHES_PER_THREAD * compute.threads
    for done in range(0, len(stretches), size):
        run.report(done / len(stretches))
        wave = stretches[done : done + size]
        yield from zip(wave, compute.each(partial(_answer, model, name), wave), strict=True)


def _answer(model: Predictor, name: str, stretch: Stretch) -> Table:
    table, rows = stretch.features()
    prediction = model.predict(table if len(rows) == table.rows else table.take(rows))
    return table_of(list(_columns(model, name, prediction)))


def _columns(model: Predictor, name: str, prediction: Prediction) -> Iterator[tuple[Column, Array]]:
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
