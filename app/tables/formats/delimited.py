"""Delimited text. polars parses it, after a rewrite by the csv module if it is irregular."""

import csv
import io
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from app.arrays import Array, Integers
from app.errors import InvalidInput
from app.tables.formats.dialect import (
    GAPS,
    SPACES,
    BadQuotes,
    Dialect,
    head_records,
    proven_decimal,
    sniff,
)
from app.tables.frames import raw_of
from app.tables.layout import HEAD_ROWS, Layout, find_layout, is_word
from app.tables.limits import check_cells, check_shape
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.raw import Origin, Raw
from app.tables.request import Request, Source, content_of
from app.tables.table import DecimalMark

_HEAD_BYTES = 2**22
_BLOCK = 2**18
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_INTEGERS = re.compile(r"[-+\d\n]*")
_NUMBERS = re.compile(r"[-+\d.eE\n]*")
_DATE_LIKE = re.compile(r"\d-|\.\d*\.|^[-.eE]+$", re.MULTILINE)
_QUOTE, _NEWLINE, _RETURN, _ZERO = b'"\n\r0'
_SEPARATOR_NAMES = {SPACES: "space", GAPS: "space", "\x1f": None}


@dataclass(frozen=True)
class _Body:
    """Regular CSV, of which the rows start after `skipped` lines."""

    source: Source
    separator: str
    skipped: int = 0
    positions: Integers | None = None  # each row's line in the user's file


def read_delimited(source: Source, request: Request) -> Raw:
    options, content = request.options, content_of(source)
    above = options.skip or 0
    lines = list(islice(_lines(content, _HEAD_BYTES), above, above + 2 * HEAD_ROWS))
    separator = options.separator or ("\t" if options.format == "tsv" else None)
    if lines and (hint := _SEPARATOR_HINT.fullmatch(lines[0])):
        separator, lines, above = separator or hint[1], lines[1:], above + 1
    check_shape(0, max((lines[0].count(mark) for mark in ",;\t"), default=0) if lines else 0)
    dialect = sniff(lines[:HEAD_ROWS], separator)
    records = head_records(dialect, lines)
    layout = find_layout([row for _, row in records], [at for at, _ in records], request)
    check_shape(0, layout.width)
    if layout.first_data_row >= len(records):
        raise InvalidInput(
            "The file has a header and no rows. If its one line is data, add header=false."
        )
    skipped = above + records[layout.first_data_row][0]
    head = [row for _, row in records[layout.first_data_row :] if len(row) >= layout.width]
    decimal = options.decimal or _decimal(dialect, head)
    spelled = request.spelled_columns(layout.names, layout.width)
    guesses = _guesses(head, layout.width, spelled) if decimal == "." else {}

    body, notes = _Body(source, dialect.separator, skipped), layout.notes
    is_regular = layout.width > 1 and _is_regular(content, dialect, lines)
    frame = _parse(body, layout.width, guesses) if is_regular else None
    if frame is None or _may_have_short_rows(frame, body):
        body = _rewritten(content, dialect, layout, skipped, notes)
        frame = _parse(body, layout.width, guesses)
    if frame is None:
        raise InvalidInput("The text could not be read as a table. Check the option `separator`.")
    frame, origin = _located(frame, body)
    raw = raw_of(frame, replace(origin, decimal=decimal), spelled)
    detected = {
        "separator": _SEPARATOR_NAMES.get(dialect.separator, dialect.separator),
        "header": layout.names is not None,
    }
    return replace(raw, names=layout.names, notes=notes, detected=detected)


def _lines(content: bytes | mmap.mmap, most_bytes: int | None = None) -> Iterator[str]:
    """Lines with their ends, of any of the three kinds."""
    start = 0
    while start < min(len(content), most_bytes or len(content)):
        stop = content.find(b"\n", start + _BLOCK // 16) + 1 or len(content)
        yield from io.StringIO(content[start:stop].decode(), newline="")
        start = stop


def _decimal(dialect: Dialect, head: list[list[str]]) -> DecimalMark | None:
    if dialect.separator != ",":
        return proven_decimal(head)
    has_commas = any("," in "".join(row) for row in head)
    return (proven_decimal(head) if has_commas else None) or "."


def _guesses(head: list[list[str]], width: int, spelled: set[int]) -> dict[int, bool]:
    """The columns that start with plain numbers, and whether those are whole."""
    guesses = {}
    for position, cells in enumerate(islice(zip(*head, strict=False), width)):
        text = "\n".join(cells)
        is_plain = _NUMBERS.fullmatch(text) and not _DATE_LIKE.search(text)
        if is_plain and position not in spelled:
            guesses[position] = bool(_INTEGERS.fullmatch(text))
    return guesses


def _is_regular(content: bytes | mmap.mmap, dialect: Dialect, lines: list[str]) -> bool:
    """Whether this is RFC 4180 but for its separator, which polars needs and does not check."""
    head = "".join(lines)
    if dialect.quoting != "doubled" or dialect.separator == GAPS or re.search("\r(?!\n)", head):
        return False
    if dialect.separator == SPACES and any(
        content.find(gap) >= 0 for gap in (b"  ", b"\t", b"\n ")
    ):
        return False
    if content.find(b'"') < 0:
        return True
    codes = np.frombuffer(content, np.uint8)
    borders = np.zeros(256, bool)
    borders[[ord(dialect.separator), _QUOTE, _NEWLINE, _RETURN]] = True
    seen = 0
    for start in range(0, len(codes), _BLOCK):
        quotes = np.flatnonzero(codes[start : start + _BLOCK] == _QUOTE) + start
        before, after = quotes[seen % 2 :: 2] - 1, quotes[1 - seen % 2 :: 2] + 1
        outside = np.concatenate([before[before >= 0], after[after < len(codes)]])
        if not borders[codes[outside]].all():
            return False
        seen += len(quotes)
    return seen % 2 == 0


def _parse(body: _Body, width: int, guesses: dict[int, bool]) -> pl.DataFrame | None:
    """Read typed, and again as text where the file belies its first rows. None if ragged."""
    size = len(content_of(body.source))
    if size * width > 2**30:
        check_cells(_count(body.source, _NEWLINE) * width if size < 2**24 else 0)
    whole = [position for position, is_whole in guesses.items() if is_whole]
    if whole and _has_padded_digits(body):
        guesses, whole = {at: False for at, is_whole in guesses.items() if not is_whole}, []
    schema = {str(at): pl.Float64 if at in guesses else pl.String for at in range(width)}
    try:
        frame = pl.read_csv(
            body.source,
            has_header=False,
            separator=body.separator,
            skip_lines=body.skipped,
            schema=schema,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return _parse(body, width, {}) if guesses else None
    largest = np.abs(frame[:, whole].to_numpy()) if whole else np.zeros(0)
    if (largest >= LARGEST_EXACT_INTEGER).any():
        return _parse(body, width, {at: False for at in guesses if at not in whole})
    return frame


def _blocks(source: Source, overlap: int = 0) -> Iterator[Array]:
    codes = np.frombuffer(content_of(source), np.uint8)
    return (codes[start : start + _BLOCK + overlap] for start in range(0, len(codes), _BLOCK))


def _count(source: Source, code: int) -> int:
    return sum(int(np.count_nonzero(block == code)) for block in _blocks(source))


def _has_padded_digits(body: _Body) -> bool:
    """Whether any cell might start like 007, or +4412345678."""
    separator = ord(body.separator)
    if re.match(rb"0\d", content_of(body.source)[:2]):
        return True
    for block in _blocks(body.source, overlap=2):
        before = block[:-2]
        starts = (block[1:-1] == _ZERO) & ((before == separator) | (before <= _QUOTE))
        if (starts & (block[2:] - _ZERO < 10)).any():
            return True
    return False


def _may_have_short_rows(frame: pl.DataFrame, body: _Body) -> bool:
    """polars pads short rows in silence, so count the separators if the last column has gaps."""
    if not frame[:, -1].has_nulls():
        return False
    above = "".join(islice(_lines(content_of(body.source)), body.skipped)).count(body.separator)
    texts = frame.select(
        pl.selectors.string().str.count_matches(body.separator, literal=True).sum()
    )
    quoted = sum(texts.row(0)) if texts.width else 0
    between = _count(body.source, ord(body.separator)) - above - quoted
    used = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    return between not in (frame.height * (frame.width - 1), used * (frame.width - 1))


def _located(frame: pl.DataFrame, body: _Body) -> tuple[pl.DataFrame, Origin]:
    """The frame without its blank rows, and where each of the others stands in the file."""
    if body.positions is not None:
        return frame, Origin("Line", body.positions)
    positions = np.arange(body.skipped + 1, body.skipped + 1 + frame.height)
    if content_of(body.source).find(b'"') >= 0 and pl.String in frame.dtypes:
        breaks = pl.selectors.string().str.count_matches("\n", literal=True)
        positions[1:] += (
            frame.select(pl.sum_horizontal(breaks)).to_numpy()[:-1, 0].cumsum(dtype=int)
        )
    if all(series.has_nulls() or series.dtype == pl.String for series in frame):
        cells = pl.all().cast(pl.String).str.strip_chars() != ""
        if frame[:, 0].has_nulls() or frame[:, -1].has_nulls() or frame.dtypes[0] == pl.String:
            used = frame.select(pl.any_horizontal(cells).fill_null(False)).to_series()
            frame, positions = frame.filter(used), positions[used.to_numpy()]
    return frame, Origin("Line", positions)


def _rewritten(
    content: bytes | mmap.mmap, dialect: Dialect, layout: Layout, skipped: int, notes: list[str]
) -> _Body:
    """Under the first way of quoting that fits the whole file."""
    failures: list[InvalidInput] = []
    attempts = [(dialect, True), (replace(dialect, quoting="escaped"), True)]
    attempts += [(replace(dialect, quoting="none"), True), (dialect, False)]
    for attempt, strict in attempts:
        try:
            records = attempt.records(islice(_lines(content), skipped, None), strict)
            return _regular(records, layout, skipped, notes)
        except BadQuotes as bad:
            failures.append(
                InvalidInput(
                    f"Line {skipped + bad.lines_before + 1} has a quote that is not closed "
                    'where its cell ends. Close it, and write a quote within a cell as "".'
                )
            )
        except InvalidInput as error:
            if not failures:
                raise
            failures.append(error)
    raise failures[0]


def _regular(
    records: Iterator[tuple[int, list[str]]], layout: Layout, skipped: int, notes: list[str]
) -> _Body:
    width, text = layout.width, io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")
    positions: list[int] = []
    short: list[tuple[int, int]] = []
    footer: list[tuple[int, int]] = []
    for before, row in records:
        line = skipped + before + 1
        if not "".join(row).strip() and (width > 1 or not row):
            continue
        if len(row) != width:
            if row[0].startswith("#"):
                continue
            if "".join(row[width:]).strip():
                raise InvalidInput(_ragged(line, len(row), width))
            if len(row) < width:
                (footer if len(row) <= 2 and is_word(row[0]) else short).append((line, len(row)))
            row = row[:width] + [""] * (width - len(row))
            check_cells(len(positions) * width)
        elif footer:
            short, footer = sorted(short + footer), []
        writer.writerow(row)
        positions.append(line)
    # A program that leaves out the empty cells at the end of a row does so throughout.
    if len(short) == 1:
        raise InvalidInput(_ragged(*short[0], width))
    if short:
        notes.append(
            f"{len(short):,} lines end early, first line {short[0][0]}. "
            "Their last columns were read as missing."
        )
    return _Body(text.getvalue().encode(), ",", 0, np.array(positions, np.int64))


def _ragged(line: int, cells: int, width: int) -> str:
    remedy = "Quote any cell that holds the separator" if cells > width else "Add what it lacks"
    return (
        f"Line {line} has {cells} cell{'s' * (cells > 1)}, and the table has {width} "
        f"column{'s' * (width > 1)}. {remedy}, or set the option `separator` or `skip`."
    )
