"""JSON rows to a table, and back. This is the serving path, so it builds no data frame."""

import math
import struct
from collections.abc import Iterable, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np

from app.arrays import Design, Matrix
from app.errors import InvalidInput, TooLarge
from app.tables.bind import fill, matching_names
from app.tables.combine import empty_table
from app.tables.convert import Markers
from app.tables.dates import moment_text
from app.tables.limits import MOST_NESTING
from app.tables.raw import Coded, Origin, cells_of
from app.tables.table import Column, Label, Schema, Table, number_label
from app.tables.vectors import is_sparse_cell

_JSON = Origin()


class Titled(Sequence[dict[str, Any]]):
    """Objects that share their names. Making a dict of each would take longer than reading it."""

    def __init__(self, names: Iterable[str], cells: Sequence[Sequence[Any]]) -> None:
        self.positions = {name: position for position, name in enumerate(names)}
        self.cells = cells

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, row: Any) -> Any:
        return dict(zip(self.positions, self.cells[row], strict=True))


def from_rows(rows: Sequence[Any], schema: Schema) -> Table:
    """Rows are objects, matched by name, or lists in the order of the schema."""
    if isinstance(rows, Titled) and rows.positions.keys() >= schema.by_name.keys():
        return _read(rows.cells, schema, rows.positions)
    width = len(schema.columns)
    if width == len(schema.slots) and all(type(row) is list and len(row) == width for row in rows):
        return _read(rows, schema, schema.slots)
    try:
        return _read(rows, schema)
    except (KeyError, TypeError):
        return _read(as_objects(rows, schema), schema)


def _read(rows: Sequence[Any], schema: Schema, positions: dict[str, int] | None = None) -> Table:
    """Cells that are already plain numbers or exact levels need no reading, and get none."""
    names = schema.numbers
    keys: Sequence[Any] = [positions[name] for name in names] if positions else names
    numbers = _plain_numbers(rows, keys, schema) if keys else None
    if numbers is not None and len(names) == len(schema.columns):
        return Table(schema, len(rows), np.ascontiguousarray(numbers), schema.slots)
    table = empty_table(schema, len(rows))
    if numbers is not None:
        table.cells[schema.number_slots] = numbers
    for column in schema.columns if numbers is None else schema.besides_numbers:
        key = positions[column.name] if positions else column.name
        cells = [row[key] for row in rows]
        if codes := column.levels and _exact_codes(cells, column):
            table.cells[table.slots[column.name]] = codes
        else:
            fill(table, column, (cells_of if column.type == "number" else Coded.of)(cells), _JSON)
    return table


def _plain_numbers(rows: Sequence[Any], keys: Sequence[Any], schema: Schema) -> Matrix | None:
    pack = struct.Struct(f"{len(keys)}d").pack
    try:
        packed = bytearray().join(starmap(pack, _picked(rows, keys)))
    except struct.error:
        filled = ([math.nan if at is None else at for at in row] for row in _picked(rows, keys))
        try:
            packed = bytearray().join(starmap(pack, filled))
        except struct.error:
            return None
    numbers: Matrix = np.ndarray((len(rows), len(keys)), np.float64, packed)
    marked = Markers.of(schema.markers).numbers if schema.markers else ()
    if np.count_nonzero(np.isinf(numbers)) or (marked and np.isin(numbers, marked).any()):
        return None
    return numbers.T


def _picked(rows: Sequence[Any], keys: Sequence[Any]) -> Iterable[Sequence[Any]]:
    if rows and keys[0] == 0 and keys == list(range(len(rows[0]))):
        return rows
    cells = map(itemgetter(*keys), rows)
    return cells if len(keys) > 1 else zip(cells)


def _exact_codes(cells: list[Any], column: Column) -> list[float] | None:
    try:
        return list(map(column.exact_codes.__getitem__, cells))
    except (KeyError, TypeError):
        return None


def as_objects(rows: Sequence[Any], schema: Schema) -> list[dict[str, Any]]:
    objects = []
    matches: dict[tuple[str, ...], dict[str, str]] = {}
    for number, row in enumerate(rows, 1):
        if isinstance(row, dict):
            flat = flattened(row) | row
            if (keys := tuple(flat)) not in matches:
                try:
                    matches[keys] = matching_names(schema.by_name, flat)
                except InvalidInput as error:
                    raise InvalidInput(
                        error.detail.replace("The rows lack", f"Row {number} lacks", 1)
                    ) from None
            objects.append({name: flat[key] for name, key in matches[keys].items()})
        elif isinstance(row, list):
            objects.append(named(row, number, schema))
        else:
            raise InvalidInput(f"Row {number} is a single value. Send an object or a list.")
    return objects


def named(row: list[Any], number: int, schema: Schema) -> dict[str, Any]:
    """A list row as an object. Its vectors may be laid out flat, or be lists themselves."""
    if len(row) == len(schema.columns) and (
        len(row) != schema.flat_width or len(row) == len(schema.slots)
    ):
        return dict(zip(schema.by_name, row, strict=True))
    if len(row) != schema.flat_width:
        raise InvalidInput(
            f"Row {number} has {len(row):,} values, and the model takes {schema.flat_width:,}. "
            "List them in the order of its features, or send objects."
        )
    cells, start = {}, 0
    for column in schema.columns:
        is_vector = column.type == "vector"
        cells[column.name] = row[start : start + column.width] if is_vector else row[start]
        start += column.width if is_vector else 1
    return cells


def flattened(row: dict[str, Any], depth: int = 1) -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}."""
    if depth > MOST_NESTING:
        raise TooLarge(f"A row nests objects more than {MOST_NESTING} deep. Flatten it.")
    flat: dict[str, Any] = {}
    for name, cell in row.items():
        if isinstance(cell, dict) and not is_sparse_cell(cell):
            flat |= {f"{name}.{key}": part for key, part in flattened(cell, depth + 1).items()}
        else:
            flat[name] = cell
    return flat


def to_rows(table: Table, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
    part = table.take(np.arange(*slice(start, stop).indices(table.rows)))
    names = table.schema.names
    columns = [labels_of(part, name) for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def labels_of(table: Table, name: str) -> list[Any]:
    """A column's values as they were uploaded, with None where missing."""
    column = table.schema.by_name[name]
    if column.type == "text":
        return list(table.texts[name])
    if column.type == "vector":
        return _vector_cells(table.vectors[name])
    values = table.values(name).tolist()
    if column.type == "number":
        return [None if value != value else number_label(value) for value in values]
    if column.type == "datetime":
        return [None if at != at else moment_text(at, column.time_of_day) for at in values]
    levels = all_levels(table, name)
    return [None if code != code else levels[int(code)] for code in values]


def all_levels(table: Table, name: str) -> list[Label]:
    levels = table.schema.by_name[name].levels
    return levels + table.unseen[name] if name in table.unseen else levels


def _vector_cells(vectors: Design) -> list[Any]:
    if isinstance(vectors, np.ndarray):
        cells: list[Any] = np.where(np.isnan(vectors), np.array(None), vectors).tolist()
        return cells
    indices, values, starts = vectors.indices.tolist(), vectors.data.tolist(), vectors.indptr
    return [
        {"indices": indices[start:stop], "values": values[start:stop]}
        for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True)
    ]
