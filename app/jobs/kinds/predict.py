from typing import Any, ClassVar

from pydantic import Field

from app.datasets import service as datasets
from app.datasets.schemas import DatasetName
from app.errors import quoted
from app.jobs.contract import Commit, Inputs, JobRequest
from app.ml.batch import predicted_columns
from app.ml.model import unseen_notes
from app.ml.run import Run
from app.tables.bind import matching_names
from app.tables.combine import table_of, with_columns
from app.tables.conform import conform
from app.tables.rows import all_levels
from app.tables.table import Column, Schema, Table


class PredictRequest(JobRequest):
    """Predict a whole dataset into a new one: its rows and columns, plus the answers."""

    kind: ClassVar[str] = "predict"
    examples: ClassVar[dict[str, dict[str, Any]]] = {
        "houses": {"model": "house-price", "dataset": "houses", "output": "priced-houses"}
    }

    model: str = Field(description="`name`, `name@3` or `name@alias`.")
    dataset: str = Field(description="An id, or a name for its newest upload.")
    output: DatasetName = Field(description="The name of the new dataset.")

    def check(self, inputs: Inputs) -> None:
        conform(inputs.dataset(self.dataset).table, inputs.model(self.model, self.dataset).schema)

    def run(self, inputs: Inputs, run: Run) -> Commit:
        model, given = inputs.model(self.model, self.dataset), inputs.dataset(self.dataset).table
        features = conform(given, model.schema)
        answers = table_of(list(predicted_columns(model, features, run)))
        notes = unseen_notes(features)
        if clashing := [name for name in answers.schema.names if name in given.schema.by_name]:
            notes.append(f"The new answers replace the dataset's own {quoted(clashing)}.")
        table = with_columns(given, _as_given(features, given.schema))
        staged = datasets.stage(inputs.store, table.rows, [with_columns(table, answers)], notes, {})
        result = inputs.names_of(self.model) | {
            "rows": table.rows,
            "notes": notes,
            "output": self.output,
        }
        return lambda connection: result | {"dataset": staged.add(connection, self.output)["id"]}


def _as_given(features: Table, given: Schema) -> Table:
    """The columns as the model read them, under the dataset's own names and losing no value."""
    names = matching_names(features.schema.by_name, given.by_name)
    columns = []
    for column in features.schema.columns:
        own = {"name": names[column.name], "levels": all_levels(features, column.name)}
        columns.append((Column(**column.model_dump() | own), features.content(column.name)))
    return table_of(columns)
