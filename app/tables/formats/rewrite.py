"""Irregular delimited text rewritten as regular CSV, or refused by the line at fault."""

import csv
import io
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np

from app.arrays import Integers
from app.errors import InvalidInput
from app.tables.formats.dialect import BadQuotes, Dialect, is_rule
from app.tables.formats.scans import holds, lines_of
from app.tables.layout import is_word
from app.tables.request import Source


@dataclass(frozen=True)
class Body:
    """Delimited text of which the rows start after `skipped` lines."""

    source: Source
    separator: str
    width: int
    skipped: int = 0
    positions: Integers | None = None  # after a rewrite, each row's line in the user's file
    notes: list[str] = field(default_factory=list)

    @cached_property
    def has_quotes(self) -> bool:
        return holds(self.source, b'"')


def rewritten(body: Body, dialect: Dialect) -> Body:
    """Under the first way of quoting that fits the whole file."""
    try:
        return _rewritten(body, dialect)
    except BadQuotes as bad:
        line = body.skipped + bad.lines_before + 1
    for quoting in ("escaped", "none"):
        try:
            other = _rewritten(body, replace(dialect, quoting=quoting))
        except (BadQuotes, InvalidInput):
            continue
        if quoting == "none":
            other.notes.append(f"Quotes were kept as text, since line {line} does not pair them.")
        return other
    raise InvalidInput(
        f"Line {line} has a quote that is not closed where its cell ends. "
        'Close it, and write a quote within a cell as "".'
    )


def _rewritten(body: Body, dialect: Dialect) -> Body:
    text, positions = io.StringIO(), array("q")
    writer = csv.writer(text)
    short: list[tuple[int, int]] = []
    for line, row in _even_rows(body, dialect, short):
        writer.writerow(row)
        positions.append(line)
    # A program that leaves out the empty cells at the end of a row does so throughout.
    if len(short) == 1:
        raise _ragged(*short[0], body.width)
    notes = [
        f"{len(short):,} lines end early, first line {line}. What they lack is missing."
        for line, _ in short[:1]
    ]
    return Body(text.getvalue().encode(), ",", body.width, 0, np.array(positions, np.int64), notes)


def _even_rows(
    body: Body, dialect: Dialect, short: list[tuple[int, int]]
) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line. Rows that end early are filled out, and listed in `short`."""
    width = body.width
    footer: list[tuple[int, int]] = []
    lines = islice(lines_of(body.source), body.skipped, None)
    for before, row in dialect.records(lines, strict=True):
        line = body.skipped + before + 1
        if not any(map(str.strip, row)) and (width > 1 or not row):
            continue
        if len(row) == width:
            short += footer
            footer = []
        elif row[0].startswith("# " if len(row) > 1 else "#") or is_rule(row):
            continue
        elif any(map(str.strip, row[width:])):
            raise _ragged(line, len(row), width)
        elif len(row) < width:
            (footer if len(row) <= 2 and is_word(row[0]) else short).append((line, len(row)))
        yield line, row if len(row) == width else row[:width] + [""] * (width - len(row))


def _ragged(line: int, cells: int, width: int) -> InvalidInput:
    remedy = "Quote any cell that holds the separator" if cells > width else "Add what it lacks"
    return InvalidInput(
        f"Line {line} has {cells} cell{'s' * (cells > 1)}, and the table has {width} "
        f"column{'s' * (width > 1)}. {remedy}, or set the option `separator` or `skip`."
    )
