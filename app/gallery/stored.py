"""A trained version's parts, each read when a plot first needs it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from app.arrays import Integers, Vector
from app.datasets import service as datasets
from app.errors import NotFound
from app.gallery.dimensions import sample_caption, sampled
from app.ml.model import FittedModel
from app.ml.run import Run
from app.ml.training.examples import Source, read_examples
from app.models import service as models
from app.models.references import Version, resolve
from app.plots.chart import Chart
from app.storage.database import bare
from app.storage.store import Store
from app.tables.table import Table


@dataclass(frozen=True)
class Sample:
    """Training rows, few enough to draw."""

    table: Table  # of the features
    y: Vector
    weights: Vector  # their own, times how many rows each stands for
    rows: Integers  # in the dataset
    caption: str

    def chart(self, title: str) -> Chart:
        return Chart(title).note(self.caption)


@dataclass(frozen=True)
class StoredModel:
    store: Store
    version: Version

    @classmethod
    def find(cls, store: Store, reference: str) -> Self:
        with store.database.read() as connection:
            return cls(store, resolve(bare(connection), reference))

    @cached_property
    def document(self) -> dict[str, Any]:
        return self._part("document")

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self._part("summary")

    @cached_property
    def history(self) -> dict[str, Any]:
        return self._part("history")

    @cached_property
    def fitted(self) -> FittedModel[Any]:
        return models.load(self.store, self.version)

    @cached_property
    def source(self) -> Source | None:
        """The training dataset, unless it has been deleted."""
        try:
            row, table = datasets.load(self.store, self.document["training_request"]["dataset"])
        except NotFound:
            return None
        return Source(row.name, table)

    @cached_property
    def sample(self) -> Sample:
        assert self.source
        model, weights = self.fitted, self.document["training_request"].get("weights")
        # An anomaly detector's labels may be in its validation dataset alone.
        labelled = model.target.name in self.source.table.schema.by_name
        target = model.target_column if labelled else None
        examples = read_examples(self.source, model.schema, target, weights, Run())
        classes = examples.y[examples.rows] if model.target.classes else None
        chosen, chances = sampled(len(examples.rows), classes)
        rows = examples.rows[chosen]
        stands_for = examples.weights[rows] / chances
        table = examples.table.take(rows)
        caption = sample_caption(chances, len(examples.rows), "training rows")
        return Sample(table, examples.y[rows], stands_for, rows, caption)

    def _part(self, name: str) -> dict[str, Any]:
        with self.store.database.read() as connection:
            part: dict[str, Any] = models.contents_of(connection, self.version, name)[0]
        return part
