"""A stored table as another schema sees it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from app.arrays import Vector
from app.errors import InvalidInput
from app.tables.bind import fill, matching_names
from app.tables.combine import empty_table, place, with_columns
from app.tables.convert import convert, label_of
from app.tables.dates import moment_text
from app.tables.levels import category
from app.tables.raw import Cells, Coded, Origin, coded
from app.tables.rows import all_levels
from app.tables.table import Column, Label, Schema, Table
from app.tables.vectors import csr
from app.tables.words import is_missing

_STORED = Origin()


def conform(table: Table, schema: Schema) -> Table:
    names = matching_names(schema.by_name, table.schema.by_name)
    if all(_agree(table.schema.by_name.get(each.name), each) for each in schema.columns):
        return replace(table, schema=schema)
    conformed = empty_table(schema, table.rows)
    for column in schema.columns:
        name = names[column.name]
        stored = table.schema.by_name[name]
        if stored.unit and column.unit and stored.unit != column.unit:
            raise InvalidInput(
                f'Column "{name}" is in "{stored.unit}", and the model learned it in '
                f'"{column.unit}". Convert it.'
            )
        cells = _renumbered(_cells(table, name), stored, column)
        if (stored.type, column.type) == ("number", "category"):
            _fill_codes(conformed, column, cells)
        else:
            fill(conformed, column, cells, _STORED)
    return conformed


def _fill_codes(table: Table, column: Column, numbers: Vector) -> None:
    """Only numbers that are no level as they stand have to be read one by one."""
    codes = column.numbered_levels.codes(numbers)
    if (others := np.isnan(codes)).any():
        unseen: list[Label] = []
        codes[others] = convert(numbers[others], column, _STORED, unseen)
        if unseen:
            table.unseen[column.name] = unseen
    place(table, column, codes)


def as_category(table: Table, name: str) -> Table:
    """The table with this column's distinct values as the levels of a category."""
    column = table.schema.by_name[name]
    if column.type in ("category", "boolean"):
        return table
    cells = coded_cells(table, name)
    retyped = category_of(column, zip(cells.values, cells.counts.tolist(), strict=True))
    extra = empty_table(Schema(columns=[retyped]), table.rows)
    fill(extra, retyped, cells, _STORED)
    return with_columns(table, extra)


def coded_cells(table: Table, name: str) -> Coded:
    if table.schema.by_name[name].type == "vector":
        raise InvalidInput(f'Column "{name}" holds vectors, which cannot be classes or ids.')
    return coded(_cells(table, name))


def category_of(column: Column, counted: Iterable[tuple[Any, int]]) -> Column:
    """From each of the column's distinct cells, and its count."""
    labels = ((label_of(cell), count) for cell, count in counted if not is_missing(cell))
    return category(column.name, labels).model_copy(update={"missing": column.missing})


def _renumbered(cells: Any, stored: Column, wanted: Column) -> Any:
    """A LIBSVM file without feature 0 was taken to count from 1, which the model may not."""
    if stored.first_index == 1 and wanted.first_index == 0:
        return csr(cells.data, cells.indices + 1, cells.indptr, stored.width + 1)
    if stored.first_index == 0 and wanted.first_index == 1:
        return cells[:, 1:]
    return cells


def _agree(stored: Column | None, wanted: Column) -> bool:
    return stored is wanted or stored == wanted


def _cells(table: Table, name: str) -> Cells:
    """A column as a file would have given it."""
    column = table.schema.by_name[name]
    if column.type == "text":
        return Coded.of(table.texts[name].tolist())
    if column.type in ("category", "boolean"):
        levels = all_levels(table, name)
        codes = np.nan_to_num(table.values(name), nan=len(levels)).astype(np.int64)
        return Coded([*levels, None], codes)[:]
    if column.type == "datetime":
        moments = Coded.of_numbers(table.values(name))
        texts = [None if at != at else moment_text(at, column.time_of_day) for at in moments.values]
        return Coded(texts, moments.index)
    return table.content(name)
