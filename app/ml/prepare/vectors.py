"""The steps for vector columns. Dense ones share a scale, and sparse ones stay as they are."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from app.arrays import Integers, Matrix
from app.ml.estimator import Needs
from app.ml.examples import Stretch
from app.ml.legend import Features, Kind
from app.ml.prepare.encoder import Encoder, Lane, features_of
from app.ml.prepare.entries import Entries, SparseStep
from app.ml.prepare.fitting import Fitting, commonest
from app.ml.prepare.polynomial import entry_names
from app.ml.prepare.scaling import fills, scaling
from app.ml.prepare.settings import ColumnSettings
from app.ml.prepare.statistics import Grid, read_only, summarise
from app.ml.stored import Stored
from app.tables.table import Column, Table

_MOST_SPARSE = 2**20
_MOST_DENSE = 2000


@dataclass(frozen=True, eq=False)
class DenseVector(Stored):
    column: str
    encoder: Encoder
    kind: Literal["dense_vector"] = "dense_vector"

    def matrix(self, table: Table, rows: Integers) -> Matrix:
        return self.encoder.matrix(_grid(self.column, table, rows))

    def entries(self, table: Table, rows: Integers) -> Entries:
        return self.encoder.entries(_grid(self.column, table, rows))


def _grid(column: str, table: Table, rows: Integers) -> Grid:
    vectors = table.vectors[column]
    width = vectors.shape[1]
    return Grid(read_only(vectors), np.arange(width), width, rows)


def fit_dense_vector(column: Column, fitting: Fitting) -> tuple[DenseVector, Features, float]:
    overrides = fitting.settings.of(column.name)
    read = partial(_grid, column.name)
    statistics = summarise(read, column.width, fitting.examples)
    scale = fitting.scale(column.name)
    shared = scale != "sample" if overrides.shared_scale is None else overrides.shared_scale
    offsets, divisors = scaling(statistics, scale, np.full(column.width, shared))
    stand_ins = fills([column.name] * column.width, statistics, read, fitting)
    lanes = [
        Lane(column.name, column.name, [name], Kind.CONTINUOUS, *numbers)
        for name, *numbers in zip(entry_names(column), stand_ins, offsets, divisors, strict=True)
    ]
    return DenseVector(column.name, Encoder.of(lanes)), features_of(lanes), column.width


@dataclass(frozen=True, eq=False)
class SparseVector(SparseStep):
    column: str
    kept: Integers | None  # None keeps every entry
    kind: Literal["sparse_vector"] = "sparse_vector"

    def entries(self, table: Table, rows: Integers) -> Entries:
        X = table.vectors[self.column]
        if self.kept is None:
            return Entries.of_rows(X, rows)
        return Entries.of_rows(X[rows][:, self.kept], np.arange(len(rows)))


def most_entries(overrides: ColumnSettings, needs: Needs) -> int:
    return overrides.max_features or (_MOST_SPARSE if needs.sparse else _MOST_DENSE)


def fit_sparse_vector(column: Column, fitting: Fitting) -> tuple[SparseVector, Features, float]:
    most = most_entries(fitting.settings.of(column.name), fitting.needs)
    kept = _commonest_entries(column, most, fitting) if column.width > most else None
    entries = range(column.width) if kept is None else kept.tolist()
    names = [f"{column.name}[{entry}]" for entry in entries]
    lane = Lane(column.name, column.name, names)
    cells = sum(fitting.examples.map(partial(_stored_cells, column.name))) / fitting.examples.count
    return SparseVector(column.name, kept), features_of([lane]), min(cells, len(names))


def _stored_cells(name: str, stretch: Stretch) -> int:
    table, rows = stretch.features([name])
    vectors: Any = table.vectors[name]
    return int((vectors.indptr[rows + 1] - vectors.indptr[rows]).sum())


def _entry_counts(name: str, stretch: Stretch) -> tuple[Integers, Integers]:
    table, rows = stretch.features([name])
    vectors: Any = table.vectors[name]
    return np.unique(vectors[rows].indices, return_counts=True)


def _commonest_entries(column: Column, most: int, fitting: Fitting) -> Integers:
    found, times = zip(*fitting.examples.map(partial(_entry_counts, column.name)), strict=True)
    entries, which = np.unique(np.concatenate(found), return_inverse=True)
    counts = np.bincount(which, np.concatenate(times)).astype(np.int64)
    kept: Integers = entries[commonest(counts, 1, most)].astype(np.int64)
    if len(kept) < len(entries):
        fitting.run.note(
            f'Only the {most:,} commonest entries of "{column.name}" are used. '
            f"Raise prepare.columns.{column.name}.max_features to use more."
        )
    return kept
