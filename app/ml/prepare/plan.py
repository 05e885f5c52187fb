"""A table's way to a matrix: typed steps, fitted on training rows and stored with the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy

from app.arrays import Design, Integers, Vector
from app.errors import InvalidInput
from app.ml.estimator import Needs
from app.ml.legend import Features
from app.ml.prepare.categories import most_categories
from app.ml.prepare.fitting import Fitting
from app.ml.prepare.polynomial import count_terms
from app.ml.prepare.scalars import Scalars, distinct_names, fit_scalars
from app.ml.prepare.settings import PrepareSettings
from app.ml.prepare.vectors import (
    DenseVector,
    SparseVector,
    fit_dense_vector,
    fit_sparse_vector,
    most_entries,
)
from app.ml.run import Run
from app.ml.stored import Stored
from app.tables.table import Column, Schema, Table

Step: TypeAlias = Scalars | DenseVector | SparseVector

# CSR pays once most cells are zero and the matrix is wide or large.
_GREATEST_SPARSE_SHARE = 0.2
_WIDEST_DENSE = 256
_MOST_DENSE_CELLS = 2**24
_GUESSED_ENTRIES_PER_ROW = 30


@dataclass(frozen=True, eq=False)
class Plan(Stored):
    steps: list[Step]  # their outputs lie side by side
    features: Features
    sparse: bool
    cells_per_row: float

    def apply(self, table: Table, rows: Integers | None = None) -> Design:
        rows = np.arange(table.rows) if rows is None else rows
        parts = [step.apply(table, rows, self.sparse) for step in self.steps]
        if len(parts) == 1:
            return parts[0]
        return scipy.sparse.hstack(parts, format="csr") if self.sparse else np.hstack(parts)


def fit_plan(
    table: Table,
    rows: Integers,
    settings: PrepareSettings,
    needs: Needs,
    run: Run,
    weights: Vector | None = None,
) -> Plan:
    """`table.schema` lists the features, and `weights` are for all of the table's rows."""
    fitting = Fitting(table, rows, weights, settings, needs, run)
    columns = _used(table.schema, settings, needs)
    apart = [each for each in columns if _has_own_step(each, settings)]
    together = [each for each in columns if not _has_own_step(each, settings)]
    fitted: list[tuple[Step, Features]] = [fit_scalars(together, fitting)] if together else []
    fitted += [
        (fit_sparse_vector if column.sparse else fit_dense_vector)(column, fitting)
        for column in apart
        if column.type == "vector"
    ]
    steps = [step for step, features in fitted if features.names]
    if not steps:
        raise InvalidInput("No column is left to learn from. List some in `features`.")
    features = _joined([features for _, features in fitted])
    width = len(features.names)
    cells = sum(
        table.vectors[step.column].size / table.rows
        if isinstance(step, SparseVector)
        else len(step.encoder.layout)
        for step in steps
    )
    sparse = _is_sparse(columns, len(rows), width, cells, needs)
    return Plan(steps, features, sparse, cells if sparse else width)


def foresee(
    schema: Schema, rows: int, settings: PrepareSettings, needs: Needs
) -> tuple[int, float, bool]:
    """The width, stored cells per row and sparseness to expect, without reading any row."""
    columns = _used(schema, settings, needs)
    sizes = [_foreseen_size(column, settings, needs) for column in columns]
    numbers = sum(
        column.width or 1
        for column in columns
        if column.type in ("number", "vector") and not column.sparse
    )
    terms = count_terms(numbers, settings.polynomial_degree)
    width, cells = (sum(size[part] for size in sizes) + terms for part in range(2))
    sparse = _is_sparse(columns, rows, width, cells, needs)
    return width, cells if sparse else width, sparse


def _foreseen_size(column: Column, settings: PrepareSettings, needs: Needs) -> tuple[int, int]:
    overrides = settings.of(column.name)
    if column.sparse:
        width = min(column.width, most_entries(overrides, needs))
        return width, min(width, _GUESSED_ENTRIES_PER_ROW)
    if column.type == "category" and needs.categories == "one_hot" and not needs.ids:
        return min(len(column.levels), most_categories(overrides, needs) + 1), 1
    return column.width or 1, column.width or 1


def _used(schema: Schema, settings: PrepareSettings, needs: Needs) -> list[Column]:
    if needs.ids:
        return [schema.by_name[name] for name in needs.ids]
    return [column for column in schema.columns if settings.of(column.name).use]


def _has_own_step(column: Column, settings: PrepareSettings) -> bool:
    if column.type == "vector":
        return column.sparse or settings.polynomial_degree == 1
    return column.type == "text"


def _is_sparse(
    columns: Sequence[Column], rows: int, width: int, cells: float, needs: Needs
) -> bool:
    large = width > _WIDEST_DENSE or rows * width > _MOST_DENSE_CELLS
    pays = large and cells <= _GREATEST_SPARSE_SHARE * width
    return needs.sparse and (pays or any(column.sparse for column in columns))


def _joined(parts: Sequence[Features]) -> Features:
    names: list[str] = []
    sources: list[str] = []
    source_of, levels = [], {}
    for part in parts:
        levels |= {len(names) + index: labels for index, labels in part.levels.items()}
        source_of.append(part.source_of + len(sources))
        names += part.names
        sources += part.sources
    return Features(
        names if len(set(names)) == len(names) else distinct_names(names),
        np.concatenate([part.kinds for part in parts]),
        np.concatenate([part.offset for part in parts]),
        np.concatenate([part.scale for part in parts]),
        sources,
        np.concatenate(source_of),
        levels,
    )
