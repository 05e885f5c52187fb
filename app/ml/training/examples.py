"""Rows of a table together with their targets and weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.arrays import Integers, Vector
from app.errors import InvalidInput, counted, did_you_mean, quoted
from app.ml.data import Data
from app.ml.legend import Target
from app.ml.model import unseen_notes
from app.ml.prepare.data import prepared_data
from app.ml.prepare.plan import Plan
from app.ml.run import Run
from app.tables.conform import conform
from app.tables.table import Column, Schema, Table


@dataclass(frozen=True)
class Source:
    """A dataset, with the name to call it in messages."""

    name: str
    table: Table
    id: str = ""

    def column(self, name: str) -> Column:
        columns = self.table.schema.by_name
        if name not in columns:
            hint = did_you_mean(name, columns)
            raise InvalidInput(f'No column "{name[:200]}" in dataset "{self.name}". {hint}')
        return columns[name]


# Finds a dataset that a request refers to.
Sources = Callable[[str], Source]


@dataclass(frozen=True)
class Examples:
    table: Table
    y: Vector  # for every row of the table, as are the weights
    weights: Vector
    rows: Integers  # those in use, ascending

    def only(self, rows: Integers) -> Self:
        return replace(self, rows=rows)


def usable_examples(
    source: Source, table: Table, y: Vector | None, weights_column: str | None, run: Run
) -> Examples:
    """Leaves out the rows that lack a target or weigh nothing."""
    weights = _row_weights(source, weights_column) if weights_column else np.ones(table.rows)
    usable = weights > 0
    if y is not None and (unlabelled := int(np.isnan(y).sum())):
        usable &= ~np.isnan(y)
        run.note(f'Skipped {counted(unlabelled, "row")} of "{source.name}" with no target.')
    if not usable.any():
        raise InvalidInput(
            f'Dataset "{source.name}" has no row with a target and a weight above 0.'
        )
    y = np.full(table.rows, np.nan) if y is None else y
    return Examples(table, y, weights, np.flatnonzero(usable))


def scoring_data(examples: Examples, plan: Plan, target: Target, keep: bool = False) -> Data:
    """`keep` holds the matrix in memory, for scoring several models on it."""
    table, y, weights = examples.table, examples.y, examples.weights
    data = prepared_data(table, examples.rows, plan, target, y, weights, training=False, seed=0)
    return replace(data, shards=[replace(shard, keep=keep) for shard in data.shards])


def read_examples(
    source: Source, features: Schema, target: Column | None, weights: str | None, run: Run
) -> Examples:
    """A dataset's rows as a model with these columns sees them."""
    try:
        table = conform(source.table, features)
        labels = conform(source.table, Schema(columns=[target])) if target else None
    except InvalidInput as error:
        raise InvalidInput(f'In dataset "{source.name}": {error.detail}') from error
    for sentence in unseen_notes(table):
        run.note(sentence)
    if target is None or labels is None:
        return usable_examples(source, table, None, weights, run)
    y = np.array(labels.values(target.name))
    if new := labels.unseen.get(target.name):
        found = f'"{target.name}" in dataset "{source.name}" has {quoted(new)}'
        if not (y < len(target.levels)).any():
            raise InvalidInput(f"{found}, but the classes are {quoted(target.levels)}. Use those.")
        run.note(f"{found}, which the model never saw. Those rows count as wrong.")
        y = np.minimum(y, len(target.levels))
    return usable_examples(source, table, y, weights, run)


def _row_weights(source: Source, name: str) -> Vector:
    if source.column(name).type != "number":
        raise InvalidInput(f'The weights "{name}" must be a column of numbers.')
    weights = np.array(source.table.values(name))
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InvalidInput(
            f'Row {bad[0] + 1} has a missing or negative weight in "{name}". Use 0 to skip a row.'
        )
    return weights
