"""Irregular delimited text rewritten as regular CSV, or refused by the line at fault."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

from app.errors import InvalidInput
from app.tables.formats.dialect import BadQuotes, Dialect, is_rule
from app.tables.formats.scans import holds, lines_of
from app.tables.layout import is_word
from app.tables.request import Request, Source

_CHUNK_CELLS = 2**17


@dataclass(frozen=True)
class Body:
    """Delimited text of which the rows start after `skipped` lines."""

    source: Source
    separator: str
    width: int
    skipped: int = 0
    is_numbered: bool = False  # after a rewrite, rows start with their line in the user's file
    notes: list[str] = field(default_factory=list)

    @cached_property
    def has_quotes(self) -> bool:
        return holds(self.source, b'"')


@dataclass
class _ShortRows:
    count: int = 0
    first: tuple[int, int] = (0, 0)  # its line, and how many cells it has

    def add(self, first: tuple[int, int], count: int = 1) -> None:
        self.first = self.first if self.count else first
        self.count += count


def rewritten(body: Body, dialect: Dialect, request: Request) -> Body:
    """Under the first way of quoting that fits the whole file."""
    try:
        return _rewritten(body, dialect, request)
    except BadQuotes as bad:
        line = body.skipped + bad.lines_before + 1
    for quoting in ("escaped", "none"):
        try:
            other = _rewritten(body, replace(dialect, quoting=quoting), request)
        except (BadQuotes, InvalidInput):
            continue
        if quoting == "none":
            other.notes.append(f"Quotes were kept as text, since line {line} does not pair them.")
        return other
    raise InvalidInput(
        f"Line {line} has a quote that is not closed where its cell ends. "
        'Close it, and write a quote within a cell as "".'
    )


def _rewritten(body: Body, dialect: Dialect, request: Request) -> Body:
    short = _ShortRows()
    source = request.spooled(_numbered(_even_rows(body, dialect, short), body.width))
    # A program that leaves out the empty cells at the end of a row does so throughout.
    if short.count == 1:
        raise _ragged(*short.first, body.width)
    note = (
        f"{short.count:,} lines end early, first line {short.first[0]}. What they lack is missing."
    )
    return Body(source, ",", body.width, 0, True, [note] if short.count else [])


def _numbered(rows: Iterator[tuple[int, list[str]]], width: int) -> Iterator[bytes]:
    while some := list(islice(rows, _CHUNK_CELLS // width + 1)):
        text = io.StringIO()
        csv.writer(text).writerows([line, *row] for line, row in some)
        yield text.getvalue().encode()


def _even_rows(body: Body, dialect: Dialect, short: _ShortRows) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line. Rows that end early are filled out, and counted in `short`."""
    width = body.width
    footer = _ShortRows()
    lines = islice(lines_of(body.source), body.skipped, None)
    for before, row in dialect.records(lines, strict=True):
        line = body.skipped + before + 1
        if not any(map(str.strip, row)) and (width > 1 or not row):
            continue
        if len(row) == width:
            if footer.count:
                short.add(footer.first, footer.count)
                footer = _ShortRows()
        elif row[0].startswith("# " if len(row) > 1 else "#") or is_rule(row):
            continue
        elif any(map(str.strip, row[width:])):
            raise _ragged(line, len(row), width)
        elif len(row) < width:
            (footer if len(row) <= 2 and is_word(row[0]) else short).add((line, len(row)))
        yield line, row if len(row) == width else row[:width] + [""] * (width - len(row))


def _ragged(line: int, cells: int, width: int) -> InvalidInput:
    remedy = "Quote any cell that holds the separator" if cells > width else "Add what it lacks"
    return InvalidInput(
        f"Line {line} has {cells} cell{'s' * (cells > 1)}, and the table has {width} "
        f"column{'s' * (width > 1)}. {remedy}, or set the option `separator` or `skip`."
    )
