"""Datasets, and those of their rows that can be learned from or scored on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.arrays import Vector
from app.errors import InvalidInput, counted, did_you_mean, quoted
from app.ml.examples import Examples, Reading
from app.ml.model import unseen_notes
from app.ml.run import Run
from app.ml.views import View
from app.tables.table import Column, Schema, Table


@dataclass(frozen=True)
class Source:
    """A dataset, with the name to call it in messages."""

    name: str
    content: Table | View
    id: str = ""

    @cached_property
    def view(self) -> View:
        return self.content if isinstance(self.content, View) else View.of(self.content)

    @property
    def schema(self) -> Schema:
        return self.content.schema

    @property
    def table(self) -> Table:
        return self.view.table

    def column(self, name: str) -> Column:
        columns = self.schema.by_name
        if name not in columns:
            hint = did_you_mean(name, columns)
            raise InvalidInput(f'No column "{name[:200]}" in dataset "{self.name}". {hint}')
        return columns[name]


# Finds a dataset that a request refers to.
Sources = Callable[[str], Source]


def usable_examples(
    source: Source, features: View, labels: View | None, weights: str | None, run: Run
) -> Examples:
    """Leaves out the rows that lack a target or weigh nothing."""
    usable, unlabelled, weighing = np.ones(features.rows, np.bool_), 0, None
    if weights:
        if source.column(weights).type != "number":
            raise InvalidInput(f'The weights "{weights}" must be a column of numbers.')
        weighing = source.view.select([weights])
        for start, values in weighing.runs(weights):
            _check_weights(values, weights, start)
            usable[start : start + len(values)] = values > 0
    if labels:
        labelled = labels.present(labels.schema.names[0])
        usable &= labelled
        unlabelled = len(labelled) - int(np.count_nonzero(labelled))
    if unlabelled:
        run.note(f'Skipped {counted(unlabelled, "row")} of "{source.name}" with no target.')
    if not usable.any():
        raise InvalidInput(
            f'Dataset "{source.name}" has no row with a target and a weight above 0.'
        )
    return Examples(Reading(features, labels, weighing), np.packbits(usable))


def read_examples(
    source: Source, schema: Schema, target: Column | None, weights: str | None, run: Run
) -> Examples:
    """A dataset's rows as a model with these columns sees them."""
    try:
        features = source.view.seen_as(schema)
        labels = source.view.seen_as(Schema(columns=[target])) if target else None
        notes, new_labels = unseen_notes(features.unseen), labels.unseen if labels else {}
    except InvalidInput as error:
        raise InvalidInput(f'In dataset "{source.name}": {error.detail}') from error
    for sentence in notes:
        run.note(sentence)
    if target and labels and (new := new_labels.get(target.name)):
        found = f'"{target.name}" in dataset "{source.name}" has {quoted(new)}'
        if not any((y < len(target.levels)).any() for _, y in labels.runs(target.name)):
            raise InvalidInput(f"{found}, but the classes are {quoted(target.levels)}. Use those.")
        run.note(f"{found}, which the model never saw. Those rows count as wrong.")
    return usable_examples(source, features, labels, weights, run)


def _check_weights(weights: Vector, name: str, first_row: int) -> None:
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InvalidInput(
            f'Row {first_row + bad[0] + 1} has a missing or negative weight in "{name}". '
            "Use 0 to skip a row."
        )
