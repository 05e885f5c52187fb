"""Columns computed from other columns, before anything is imputed or scaled."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from app.arrays import Integers
from app.errors import quoted
from app.ml.prepare.dates import DateParts, fit_date_parts, paired_with_times
from app.ml.prepare.derived import Derived, fit_derived
from app.ml.prepare.fitting import Fitting
from app.ml.prepare.polynomial import Products
from app.ml.prepare.skew import SAMPLED_ROWS, Unskewed, fit_unskewed
from app.ml.prepare.statistics import Grid, read_only
from app.tables.table import Column, Table

Expansion: TypeAlias = Derived | Unskewed | DateParts | Products


def grid(
    expansions: Sequence[Expansion], columns: Sequence[str], table: Table, rows: Integers
) -> Grid:
    if expansions:
        table, rows = expanded(expansions, table, rows), np.arange(len(rows))
    slots = np.fromiter(map(table.slots.__getitem__, columns), np.int64, len(columns))
    return Grid(read_only(table.cells), slots * table.rows, 1, rows)


def expanded(expansions: Sequence[Expansion], table: Table, rows: Integers) -> Table:
    """These rows of the table's cells, with the computed columns after them."""
    needed = [name for each in expansions if isinstance(each, Products) for name in each.vectors]
    vectors = {name: table.vectors[name][rows] for name in needed}
    cells = np.empty((len(table.cells) + sum(len(each.names) for each in expansions), len(rows)))
    start = len(table.cells)
    np.take(table.cells, rows, axis=1, out=cells[:start], mode="clip")
    wider = Table(table.schema, len(rows), cells, dict(table.slots), vectors=vectors)
    for expansion in expansions:
        stop = start + len(expansion.names)
        cells[start:stop] = expansion.compute(wider)
        wider.slots.update(zip(expansion.names, range(start, stop), strict=True))
        start = stop
    return wider


def fit_expansions(
    columns: Sequence[Column], fitting: Fitting
) -> tuple[list[Expansion], dict[str, str]]:
    """The expansions, and the source of each number that is then to become a feature."""
    expansions: list[Expansion] = [fit_derived(fitting)] if fitting.settings.derived else []
    taken = {*fitting.examples.features.stored_names, *fitting.settings.derived}

    def add(expansion: Expansion) -> list[str]:
        names = distinct_names(expansion.names, taken)
        taken.update(names)
        expansions.append(replace(expansion, names=names))
        return names

    numbers = {column.name: column.name for column in columns if column.type == "number"}
    if unskewed := _unskewed(list(numbers), expansions, fitting):
        renamed = dict(zip(unskewed.columns, add(unskewed), strict=True))
        numbers = {renamed.get(name, name): name for name in numbers}
    sources = numbers | {each.name: each.name for each in columns if each.type == "boolean"}
    for date, time in paired_with_times(columns):
        sources |= dict.fromkeys(add(fit_date_parts(date, time, fitting)), date.name)
    vectors = [column for column in columns if column.type == "vector"]
    if (degree := fitting.settings.polynomial_degree) > 1 and (numbers or vectors):
        terms = add(Products.of(list(numbers), vectors, degree))
        owners = [vector.name for vector in vectors for _ in range(vector.width)]
        sources |= dict(zip(terms, owners + terms[len(owners) :], strict=True))
    return expansions, sources


def _unskewed(
    numbers: list[str], expansions: Sequence[Expansion], fitting: Fitting
) -> Unskewed | None:
    settings = fitting.settings
    candidates = [
        name
        for name in numbers
        # A stand-in that the user gave is in the column's own units.
        if settings.transform_of(name) == "gaussian"
        and not isinstance(settings.of(name).impute, float)
    ]
    if not candidates:
        return None
    sample = expanded(expansions, *fitting.sample(SAMPLED_ROWS))
    unskewed = fit_unskewed(sample, candidates)
    if not unskewed.columns:
        return None
    fitting.run.note(f"Skewed columns are made more Gaussian: {quoted(unskewed.columns)}.")
    return unskewed


def distinct_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    seen = set(taken)
    distinct = []
    for name in names:
        while name in seen:
            name += "'"
        seen.add(name)
        distinct.append(name)
    return distinct
