"""Files of any format as typed tables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from app.arrays import dense
from app.errors import InvalidInput, did_you_mean
from app.tables.bind import empty_table, fill, matching_names
from app.tables.combine import assemble
from app.tables.conventions import marker_notes, settle, sign_notes, with_decimal
from app.tables.convert import convert
from app.tables.gaps import with_empty_records
from app.tables.infer import infer
from app.tables.layout import has_default_names
from app.tables.options import ReadOptions
from app.tables.raw import Cells, Coded, Origin, Raw, coded, is_vectors, name_key
from app.tables.request import Request, Source, default_name
from app.tables.table import Column, ColumnType, Schema, Table
from app.tables.tidy import (
    distinct_names,
    has_row_numbers,
    is_empty,
    with_names,
    without_extra_rows,
)

_MOST_NOTES = 30


@dataclass(frozen=True)
class Reading:
    table: Table
    notes: list[str]
    detected: dict[str, Any]


def read_table(source: Source, options: ReadOptions, like: Schema | None = None) -> Reading:
    """Read an upload, deciding its columns' names and types. `like` settles what it leaves open."""
    raw = with_names(_tidy(_read(source, Request(options, like=like))))
    names, types = raw.names or [], options.column_types
    if not names:
        raise InvalidInput("The table has no columns. Send at least one.")
    for name in types.keys() - set(names):
        raise InvalidInput(
            f'`types` names "{name}", which is no column. {did_you_mean(name, names)}'
        )
    pairs = zip(names, raw.columns, strict=True)
    earlier = {name_key(column.name): column for column in like.columns} if like else {}
    columns = [
        _inferred(raw, name, cells, types.get(name), earlier.get(name_key(name)))
        for name, cells in pairs
    ]
    columns = settle(raw, columns)
    origin = _settled(raw.origin)
    contents = (convert(*pair, origin, []) for pair in zip(raw.columns, columns, strict=True))
    table = assemble(Schema(columns=columns), raw.rows, contents, raw.space)
    notes = [*raw.notes, *sign_notes(raw, columns), *marker_notes(table)]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES:,} more notes are not shown."]
    return Reading(table, notes, raw.detected | _conventions(raw, columns))


def read_as(source: Source, schema: Schema, options: ReadOptions) -> Table:
    """Read rows for a model, whose schema decides what their cells mean."""
    raw = _tidy(_read(source, Request(options, schema, answered=True)))
    raw = with_empty_records(raw, schema.flat_width)
    raw = replace(raw, columns=_matched(raw, schema))
    table = empty_table(schema, raw.rows)
    for column, cells in zip(settle(raw, schema.columns), raw.columns, strict=True):
        fill(table, column, cells, _settled(raw.origin))
    return replace(table, notes=raw.notes[:_MOST_NOTES])


def read_raw(source: Source, options: ReadOptions, answered: bool = False) -> Raw:
    """Named columns with no type decided, for a model that has no schema.

    Rows that are `answered`, rather than learned, keep their empty records.
    """
    options = options.model_copy(update={"header": options.header is not False})
    raw = _tidy(_read(source, Request(options, answered=answered)))
    raw = with_empty_records(raw, len(raw.columns))
    names = distinct_names(_given_names(raw))
    first = int(has_row_numbers(raw))
    if first:
        raw.notes.append("Left out the first column, which has no name and numbers the rows.")
    return with_decimal(replace(raw, names=names[first:], columns=raw.columns[first:]))


def _read(source: Source, request: Request) -> Raw:
    # The readers load polars, which a process that only serves JSON never needs.
    from app.tables.formats.detect import read_any

    raw, options = read_any(source, request), request.options
    if not raw.rows:
        raise InvalidInput("The table has no rows. Send at least one.")
    decimal = options.decimal or raw.origin.decimal
    origin = replace(raw.origin, decimal=decimal, dates=options.dates, missing=options.markers)
    return replace(raw, origin=origin)


def _inferred(
    raw: Raw, name: str, cells: Cells, wanted: ColumnType | None, earlier: Column | None
) -> Column:
    """A few rows prove little: 1.10 may be a label, and 20240131 a date."""
    if earlier is None or wanted:
        return infer(name, cells, wanted, raw.origin, raw.notes)
    kept = earlier.type if earlier.type in ("category", "text", "datetime") else None
    origin = replace(raw.origin, missing=[*raw.origin.missing, *earlier.missing])
    conventions = earlier.model_dump(include={"decimal", "dates", "missing"})
    return infer(name, cells, kept, origin, raw.notes).model_copy(update=conventions)


def _settled(origin: Origin) -> Origin:
    """Without the conventions, once each column has its own."""
    return Origin(origin.unit, origin.positions)


def _tidy(raw: Raw) -> Raw:
    """Only tables that are laid out for people to read have extra rows, and those have spacing."""
    tidy = without_extra_rows(raw) if "header" in raw.detected else raw
    if tidy.rows == raw.rows:
        return raw
    return replace(tidy, blank_lines=raw.blank_lines + raw.empty_rows, empty_rows=[])


def _conventions(raw: Raw, columns: list[Column]) -> dict[str, Any]:
    dates = next((column.dates for column in columns if column.dates), None)
    found: dict[str, Any] = {"dates": dates} if dates else {}
    if "separator" in raw.detected:
        found["decimal"] = "," if any(column.decimal == "," for column in columns) else "."
    return found


def _given_names(raw: Raw) -> list[str]:
    names = raw.names or []
    names = names + [""] * (len(raw.columns) - len(names))
    return [name.strip() or default_name(position) for position, name in enumerate(names)]


def _matched(raw: Raw, schema: Schema) -> list[Cells]:
    """The raw column for each of the schema's: by name if the file has names, else in order."""
    given = dict(zip(distinct_names(_given_names(raw)), raw.columns, strict=True))
    try:
        return [given[name] for name in matching_names(schema.by_name, given).values()]
    except InvalidInput:
        vectors = [cells for cells in raw.columns if is_vectors(cells)]
        is_lone_vector = len(schema.columns) == 1 and schema.columns[0].type == "vector"
        if is_lone_vector and len(vectors) == 1:
            return vectors
        if raw.names is None or has_default_names(schema) or is_lone_vector:
            in_order = _in_order(raw.columns, schema)
            if in_order is not None:
                return in_order
        if raw.names is not None:
            raise
    raise InvalidInput(
        f"The rows have {len(raw.columns):,} columns and no header, and the model takes "
        f"{schema.flat_width:,}. Add a header, or send just its features, in their order."
    )


def _in_order(columns: list[Cells], schema: Schema) -> list[Cells] | None:
    columns = list(columns)
    while len(columns) > schema.flat_width and is_empty(columns[-1]):
        columns.pop()
    if len(columns) == 1 and is_vectors(columns[0]) and not isinstance(columns[0], Coded):
        is_flat = columns[0].shape[1] == schema.flat_width
        columns = list(dense(columns[0]).T) if is_flat else columns
    if len(columns) != schema.flat_width:
        return (
            columns
            if len(columns) == len(schema.columns) and len(schema.slots) < len(columns)
            else None
        )
    parts = iter(columns)
    return [
        _stacked([next(parts) for _ in range(column.width)])
        if column.type == "vector"
        else next(parts)
        for column in schema.columns
    ]


def _stacked(parts: list[Cells]) -> Cells:
    if not any(isinstance(part, Coded) for part in parts):
        return np.column_stack([np.asarray(part) for part in parts])
    lists = [[part.values[at] for at in part.index.tolist()] for part in map(coded, parts)]
    return Coded.of([list(row) for row in zip(*lists, strict=True)])
