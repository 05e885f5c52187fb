from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from app.arrays import Array
from app.datasets import service as datasets
from app.datasets.schemas import DatasetName
from app.errors import quoted
from app.jobs.contract import Commit, Inputs
from app.jobs.kinds.scoring import ScoringRequest
from app.ml.estimator import Prediction
from app.ml.model import FittedModel, unseen_notes
from app.ml.run import Run
from app.tables.bind import matching_names
from app.tables.combine import table_of, with_columns
from app.tables.conform import conform
from app.tables.rows import all_levels
from app.tables.table import Column, Schema, Table

_ROWS_BETWEEN_REPORTS = 200_000


class PredictRequest(ScoringRequest):
    """Predict a whole dataset into a new one: its rows and columns, plus the answers."""

    kind: ClassVar[str] = "predict"
    examples: ClassVar[dict[str, dict[str, Any]]] = {
        "houses": {"model": "house-price", "dataset": "houses", "output": "priced-houses"}
    }

    output: DatasetName = Field(description="The name of the new dataset.")

    def check(self, inputs: Inputs) -> None:
        conform(inputs.dataset(self.dataset).table, self.load_model(inputs).schema)

    def run(self, inputs: Inputs, run: Run) -> Commit:
        model, given = self.load_model(inputs), inputs.dataset(self.dataset).table
        features = conform(given, model.schema)
        answers = table_of(list(_answer_columns(model, _predict(model, features, run))))
        notes = unseen_notes(features)
        if clashing := [name for name in answers.schema.names if name in given.schema.by_name]:
            notes.append(f"The new answers replace the dataset's own {quoted(clashing)}.")
        table = with_columns(given, _as_given(features, given.schema))
        staged = datasets.stage(inputs.store, with_columns(table, answers), notes, {})
        result = self.names(inputs) | {"rows": table.rows, "notes": notes, "output": self.output}
        return lambda connection: result | {"dataset": staged.add(connection, self.output)["id"]}


def _predict(model: FittedModel[Any], table: Table, run: Run) -> Prediction:
    parts = []
    for start in range(0, table.rows, _ROWS_BETWEEN_REPORTS):
        run.report(start / table.rows)
        rows = np.arange(start, min(start + _ROWS_BETWEEN_REPORTS, table.rows))
        parts.append(model.predict(table.take(rows)))
    return Prediction.joined(parts)


def _as_given(features: Table, given: Schema) -> Table:
    """The columns as the model read them, under the dataset's own names and losing no value."""
    names = matching_names(features.schema.by_name, given.by_name)
    columns = []
    for column in features.schema.columns:
        own = {"name": names[column.name], "levels": all_levels(features, column.name)}
        columns.append((Column(**column.model_dump() | own), features.content(column.name)))
    return table_of(columns)


def _answer_columns(
    model: FittedModel[Any], prediction: Prediction
) -> Iterator[tuple[Column, Array]]:
    values, task = prediction.values.astype(np.float64), model.target.task
    if task == "classification":
        assert model.target_column
        yield Column(**model.target_column.model_dump() | {"name": "prediction"}), values
    elif task == "projection":
        yield Column(name="prediction", type="vector", width=values.shape[1]), values
    elif task == "anomaly":
        yield Column(name="prediction", type="boolean", levels=[False, True]), values
    else:
        yield Column(name="prediction", type="number"), values
    if prediction.probabilities is not None:
        for label, column in zip(model.target.classes, prediction.probabilities.T, strict=True):
            yield (
                Column(
                    name=f"probability_{str(label).lower() if isinstance(label, bool) else label}",
                    type="number",
                ),
                column,
            )
    if prediction.scores is not None:
        yield Column(name="score", type="number"), prediction.scores
