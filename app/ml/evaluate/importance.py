"""Permutation importance (Breiman, 2001): how much worse a model does with one column shuffled."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.arrays import Integers, Vector
from app.ml.evaluate.metrics import log_losses, roc_auc
from app.ml.examples import Examples, Stretch
from app.ml.model import Predictor
from app.ml.run import Run
from app.tables.table import Table

_MOST_ROWS = 5000
_FEWEST_ROWS = 200
_SHUFFLES = 5
# Cells read over all shuffles of all columns; wide tables get fewer rows and shuffles.
_CELL_BUDGET = 2e8


def permutation_importance(model: Predictor, examples: Examples, run: Run) -> dict[str, Any]:
    names, random = model.schema.names, run.random()
    affordable = int(_CELL_BUDGET / len(names) ** 2)
    count = min(examples.count, int(np.clip(affordable // _SHUFFLES, _FEWEST_ROWS, _MOST_ROWS)))
    shuffles = int(np.clip(affordable // count, 1, _SHUFFLES))
    sample = examples.only(examples.sampled_rows(count, random))
    table, rows = sample.gathered()
    table, runs = table.take(rows), sample.runs()
    y, weights = (np.concatenate(list(map(read, runs))) for read in (Stretch.y, Stretch.weights))
    judge = _Judge(model, table, y, weights)
    intact = judge.loss(table)
    items = []
    for done, name in enumerate(names):
        run.report(done / len(names))
        orders = (random.permutation(count) for _ in range(shuffles))
        rises = np.array([judge.loss(_shuffled(table, name, order)) - intact for order in orders])
        items.append({"feature": name, "importance": rises.mean(), "spread": rises.std()})
    items.sort(key=lambda item: -np.nan_to_num(item["importance"]))
    return {"importance_metric": judge.metric, "importances": items}


class _Judge:
    """Compares answers with the truth or, without one, with the answers before shuffling."""

    def __init__(self, model: Predictor, table: Table, y: Vector, weights: Vector) -> None:
        self._model, self._y, self._weights = model, y, weights
        if model.target.name is None:
            self._before = model.predict(table).values
            self.metric = "rms_change" if self._before.dtype.kind == "f" else "share_changed"
        else:
            by_task = {"classification": "log_loss", "anomaly": "roc_auc"}
            self.metric = by_task.get(model.target.task, "rmse")

    def loss(self, table: Table) -> float:
        prediction, y, weights = self._model.predict(table), self._y, self._weights
        if self.metric == "share_changed":
            return float(np.average(prediction.values != self._before, weights=weights))
        if self.metric == "rms_change":
            return float(np.sqrt(np.square(prediction.values - self._before).mean()))
        if prediction.probabilities is not None:
            losses = log_losses(y.astype(np.int64), prediction.probabilities)
            return float(np.average(losses, weights=weights))
        if prediction.scores is not None:
            return -roc_auc(y == self._model.target.positive, -prediction.scores, weights)
        return float(np.sqrt(weights / weights.sum() @ np.square(prediction.values - y)))


def _shuffled(table: Table, name: str, order: Integers) -> Table:
    if name in table.texts:
        return replace(table, texts=table.texts | {name: table.texts[name][order]})
    if name in table.vectors:
        return replace(table, vectors=table.vectors | {name: table.vectors[name][order]})
    cells = table.cells.copy()
    cells[table.slots[name]] = table.values(name)[order]
    return replace(table, cells=cells)
