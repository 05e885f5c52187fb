from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field

from app.cluster.choice import Wanted, check_cluster, computing
from app.datasets import service as datasets
from app.datasets.schemas import DatasetName
from app.errors import InvalidInput, quoted
from app.jobs.contract import Commit, Inputs, JobRequest
from app.ml.batch import answers
from app.ml.examples import Examples, Reading
from app.ml.model import FittedModel, Predictor, unseen_notes
from app.ml.run import Run
from app.ml.views import View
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
    compute: Wanted = Field(
        "auto",
        description="Where to predict. `auto` uses a cluster, if there is one, for large jobs.",
    )

    def check(self, inputs: Inputs) -> None:
        model = inputs.model(self.model, self.dataset)
        unseen_notes(inputs.dataset(self.dataset).view.seen_as(model.schema).unseen)
        if self.compute == "cluster":
            check_cluster(inputs.store.settings)
            if not isinstance(model, FittedModel):
                raise InvalidInput('A live version predicts on one machine. Use "compute": "auto".')

    def run(self, inputs: Inputs, run: Run) -> Commit:
        model, given = inputs.model(self.model, self.dataset), inputs.dataset(self.dataset).view
        features = given.seen_as(model.schema)
        run.notes.extend(unseen_notes(features.unseen))
        cells = given.rows * model.plan.cells_per_row if isinstance(model, FittedModel) else 0
        with computing(inputs.store, self.compute, given, cells, run) as compute:
            examples = replace(Examples.of(Reading(features)), compute=compute)
            blocks = _answered(model, given, examples, run)
            staged = datasets.stage(inputs.store, given.rows, blocks, run.notes, {})
        result = inputs.names_of(self.model) | {
            "rows": given.rows,
            "compute": compute.name,
            "notes": run.notes,
            "output": self.output,
        }
        return lambda connection: result | {"dataset": staged.add(connection, self.output)["id"]}


def _answered(model: Predictor, given: View, examples: Examples, run: Run) -> Iterator[Table]:
    for stretch, found in answers(model, examples, run, width=given.cells_per_row):
        if clashing := [name for name in found.schema.names if name in given.schema.by_name]:
            run.note(f"The new answers replace the dataset's own {quoted(clashing)}.")
        table, _ = given.window(stretch.start, stretch.stop)
        table = table if table.rows == stretch.count else table.take(stretch.rows())
        features = conform(table, model.schema)
        if features.cells is not table.cells:
            table = with_columns(table, _as_given(features, given.schema))
        yield with_columns(table, found)


def _as_given(features: Table, given: Schema) -> Table:
    """The columns as the model read them, under the dataset's own names and losing no value."""
    names = matching_names(features.schema.by_name, given.by_name)
    columns = []
    for column in features.schema.columns:
        own = {"name": names[column.name], "levels": all_levels(features, column.name)}
        columns.append((Column(**column.model_dump() | own), features.content(column.name)))
    return table_of(columns)
