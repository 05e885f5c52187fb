"""Files of any format as typed tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from app.arrays import dense
from app.errors import InvalidInput
from app.tables.bind import fill, matching_names
from app.tables.blocks import Blocks
from app.tables.combine import assemble, empty_table, stacked
from app.tables.conventions import settle, sign_notes, with_decimal
from app.tables.convert import convert
from app.tables.decide import decide
from app.tables.extra_rows import without_extra_rows
from app.tables.gaps import with_empty_records
from app.tables.hints import SAMPLED_ROWS, date_notes, marker_notes
from app.tables.layout import has_default_names
from app.tables.options import ReadOptions
from app.tables.raw import Cells, Coded, Origin, Raw, coded, is_vectors
from app.tables.request import Request, Source, default_name
from app.tables.survey import Survey
from app.tables.table import Column, Schema, Table
from app.tables.tidy import (
    distinct_names,
    has_row_numbers,
    is_empty,
    with_names,
)

_MOST_NOTES = 30


@dataclass(frozen=True)
class Reading:
    """The cells are converted as `blocks` are taken, and only then are the notes complete."""

    rows: int
    blocks: Iterator[Table]
    notes: list[str]
    detected: dict[str, Any]

    @cached_property
    def table(self) -> Table:
        return stacked(list(self.blocks))


def read_table(
    source: Source,
    options: ReadOptions,
    like: Schema | None = None,
    scratch: Callable[[], Path] | None = None,
) -> Reading:
    """Read an upload, deciding its columns' names and types. `like` settles what it leaves open."""
    survey = _read(source, Request(options, like=like, in_blocks=True, scratch=scratch))
    digest, positions = with_names(survey.digest)
    digest, columns = decide(survey, digest, positions, options.column_types, like)
    columns = settle(digest, columns)
    notes = [*digest.notes, *sign_notes(digest, columns)]
    blocks = _converted(survey.blocks, digest.rows, positions, Schema(columns=columns), notes)
    return Reading(digest.rows, blocks, notes, digest.detected | _conventions(digest, columns))


def _converted(
    blocks: Blocks, rows: int, positions: list[int], schema: Schema, notes: list[str]
) -> Iterator[Table]:
    step, done, samples = rows // SAMPLED_ROWS + 1, 0, []
    for block in blocks:
        origin = _settled(block.origin)
        contents = (
            convert(block.columns[at], column, origin, [])
            for at, column in zip(positions, schema.columns, strict=True)
        )
        table = assemble(schema, block.rows, contents, block.space)
        samples.append(table.cells[:, -done % step :: step].copy())
        done += block.rows
        yield table
    sample = np.hstack(samples)
    notes += [*marker_notes(schema, sample), *date_notes(schema, sample)]
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES:,} more notes are not shown."]


def read_as(source: Source, schema: Schema, options: ReadOptions) -> Table:
    """Read rows for a model, whose schema decides what their cells mean."""
    raw = _read(source, Request(options, schema, answered=True)).digest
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
    raw = _read(source, Request(options, answered=answered)).digest
    if not raw.columns:
        raise InvalidInput("The table has no columns. Send at least one.")
    raw = with_empty_records(raw, len(raw.columns))
    names = distinct_names(_given_names(raw))
    first = int(has_row_numbers(raw))
    if first:
        raw.notes.append("Left out the first column, which has no name and numbers the rows.")
    return with_decimal(replace(raw, names=names[first:], columns=raw.columns[first:]))


def _read(source: Source, request: Request) -> Survey:
    # The readers load polars, which a process that only serves JSON never needs.
    from app.tables.formats.detect import read_any

    survey, options = read_any(source, request), request.options
    raw = survey.digest
    if not raw.rows:
        raise InvalidInput("The table has no rows. Send at least one.")
    decimal = options.decimal or raw.origin.decimal
    origin = replace(raw.origin, decimal=decimal, dates=options.dates, missing=options.markers)
    survey = survey.with_facts(origin=origin)
    # Only tables that are laid out for people to read have extra rows, and those have spacing.
    tidy = without_extra_rows(survey) if "header" in raw.detected else survey
    if tidy.digest.rows == raw.rows:
        return survey
    if not tidy.digest.rows:
        raise InvalidInput("The table has only its header. Send at least one row.")
    return tidy.with_facts(blank_lines=raw.blank_lines + raw.empty_rows, empty_rows=[])


def _settled(origin: Origin) -> Origin:
    """Without the conventions, once each column has its own."""
    return Origin(origin.unit, origin.positions, is_settled=True)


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
