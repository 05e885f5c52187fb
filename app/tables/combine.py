"""Tables put together from columns."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from app.arrays import Array, Design, Matrix
from app.tables.table import Column, Schema, Table


def table_of(columns: list[tuple[Column, Array | Design]]) -> Table:
    """Each column comes with its values as a table holds them: codes for a category."""
    schema = Schema(columns=[column for column, _ in columns])
    rows = columns[0][1].shape[0] if columns else 0
    return assemble(schema, rows, (values for _, values in columns))


def assemble(
    schema: Schema, rows: int, contents: Iterable[Any], space: Matrix | None = None
) -> Table:
    """Fill a table column by column. Values that already lie in `space` are not copied."""
    slots = schema.slots
    cells = np.empty((len(slots), rows)) if space is None else space[: len(slots)]
    table = Table(schema, rows, cells, slots)
    for column, values in zip(schema.columns, contents, strict=True):
        place(table, column, values)
    return table


def empty_table(schema: Schema, rows: int) -> Table:
    return Table(schema, rows, np.empty((len(schema.slots), rows)), schema.slots)


def place(table: Table, column: Column, values: Any) -> None:
    """Set a column of a table that is still being built."""
    if column.type == "text":
        table.texts[column.name] = np.asarray(values, object)
    elif column.type == "vector":
        table.vectors[column.name] = values
    else:
        table.cells[table.slots[column.name]] = values


def joined(pieces: Sequence[Any]) -> Any:
    """The rows of arrays, dense or sparse, one after another."""
    if len(pieces) == 1:
        return pieces[0]
    is_dense = isinstance(pieces[0], np.ndarray)
    return np.concatenate(pieces) if is_dense else scipy.sparse.vstack(pieces, "csr")


def stacked(blocks: Sequence[Table]) -> Table:
    """The rows of tables that share a schema."""
    if len(blocks) == 1:
        return blocks[0]
    schema, rows, start = blocks[0].schema, sum(block.rows for block in blocks), 0
    table = empty_table(schema, rows)
    for block in blocks:
        slots = ... if block.slots is table.slots else [block.slots[name] for name in table.slots]
        table.cells[:, start : start + block.rows] = block.cells[slots]
        start += block.rows
    for column in schema.of_type("text", "vector"):
        place(table, column, joined([block.content(column.name) for block in blocks]))
    return table


def with_columns(table: Table, extra: Table) -> Table:
    """The columns of `extra` replace those of the same name, and otherwise follow."""
    owners = dict.fromkeys(table.schema.names, table) | dict.fromkeys(extra.schema.names, extra)
    schema = Schema(columns=[owner.schema.by_name[name] for name, owner in owners.items()])
    joined = assemble(schema, table.rows, (owner.content(name) for name, owner in owners.items()))
    unseen = {name: owner.unseen[name] for name, owner in owners.items() if name in owner.unseen}
    return replace(joined, unseen=unseen)
