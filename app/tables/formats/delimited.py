"""Delimited text. Its first lines settle the dialect and the layout, and polars parses it."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np
import polars as pl

from app.arrays import Integers
from app.errors import InvalidInput
from app.tables.formats import scans
from app.tables.formats.dialect import GAPS, SPACES, Dialect, head_records, proven_decimal, sniff
from app.tables.formats.rewrite import Body, rewritten
from app.tables.frames import raw_of
from app.tables.layout import HEAD_ROWS, Layout, find_layout
from app.tables.limits import MOST_PACKING_RATIO, check_growth, check_shape
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.raw import Origin, Raw
from app.tables.request import Request, Source, content_of
from app.tables.table import DecimalMark

_SEPARATOR_HINT = re.compile(r'"?sep=(\S|\t)"?\s*', re.IGNORECASE | re.ASCII)
_INTEGERS = re.compile(r"[-\d\n]*")
_NUMBERS = re.compile(r"[-+\d.eE\n]*")
# Dates, versions, lone dashes and telephone numbers, which are made of the same characters.
_NOT_A_NUMBER = re.compile(r"\d-|\.\d*\.|^[-.eE]+$|^\+\d{10}", re.MULTILINE)
_GUESSED_ROWS = 20
_STRINGS = pl.selectors.string()


def read_delimited(source: Source, request: Request) -> Raw:
    options = request.options
    above = options.skip or 0
    lines = list(islice(scans.lines_of(source), above, above + 2 * HEAD_ROWS))
    separator = options.separator or ("\t" if options.format == "tsv" else None)
    if lines and (hint := _SEPARATOR_HINT.fullmatch(lines[0])):
        separator, lines, above = separator or hint[1], lines[1:], above + 1
    if lines and '"' not in lines[0]:  # before a line of millions of cells is split
        check_shape(0, max(map(lines[0].count, ",;\t")))
    dialect = sniff(lines[:HEAD_ROWS], separator)
    records = head_records(dialect, lines)
    check_shape(0, max((len(row) for _, row in records), default=0))
    layout = find_layout([row for _, row in records], [at for at, _ in records], request)
    if not (records := records[layout.first_data_row :]):
        raise InvalidInput(
            "The file has a header and no rows. If its one line is data, add header=false."
        )
    layout = _with_row_labels(layout, dialect, [row for _, row in records])
    head = [row for _, row in records if len(row) >= layout.width]
    decimal = options.decimal or _decimal(dialect, head)
    spelled = request.spelled_columns(layout.names, layout.width)
    guesses = _guesses(head, layout.width, spelled) if decimal == "." else {}

    body = Body(source, dialect.separator, layout.width, above + records[0][0])
    if layout.width > MOST_PACKING_RATIO:
        check_growth(scans.count(source, "\n") * layout.width, len(content_of(source)))
    frame = _parse(body, guesses) if _is_regular(body, dialect, lines) else None
    if frame is None or _may_have_short_rows(frame, body):
        body = rewritten(body, dialect)
        frame = _parse(body, guesses)
    if frame is None:
        raise InvalidInput("The text could not be read as a table. Check the option `separator`.")
    frame, positions = _located(frame, body)
    raw = raw_of(frame, Origin("Line", positions, decimal), spelled)
    mark = "space" if dialect.separator in (SPACES, GAPS) else dialect.separator
    detected = {"separator": mark if layout.width > 1 else None, "header": bool(layout.names)}
    return replace(raw, names=layout.names, notes=layout.notes + body.notes, detected=detected)


def _with_row_labels(layout: Layout, dialect: Dialect, rows: list[list[str]]) -> Layout:
    """R starts each row with a label, which its header leaves out."""
    labels = {row[0] for row in rows if len(row) == layout.width + 1}
    is_labelled = len(labels) == len(rows) and any(row[-1] for row in rows)
    if not (layout.names and is_labelled and dialect.separator.isspace()):
        return layout
    notes = [*layout.notes, "The header is one name short, so the first column has none."]
    return replace(layout, names=["", *layout.names], width=layout.width + 1, notes=notes)


def _decimal(dialect: Dialect, head: list[list[str]]) -> DecimalMark | None:
    if dialect.separator != ",":
        return proven_decimal(head)
    has_commas = any("," in "".join(row) for row in head)
    return (proven_decimal(head) if has_commas else None) or "."


def _guesses(head: list[list[str]], width: int, spelled: set[int]) -> dict[int, bool]:
    """The columns that start with plain numbers, and whether those are whole."""
    guesses = {}
    for position, cells in enumerate(islice(zip(*head[:_GUESSED_ROWS], strict=False), width)):
        text = "\n".join(cells)
        if position not in spelled and _NUMBERS.fullmatch(text) and not _NOT_A_NUMBER.search(text):
            guesses[position] = bool(_INTEGERS.fullmatch(text))
    return guesses


def _is_regular(body: Body, dialect: Dialect, lines: list[str]) -> bool:
    """Whether this is RFC 4180 but for its separator, which polars needs and does not check."""
    if dialect.quoting != "doubled" or dialect.separator == GAPS:
        return False
    if any(line.endswith("\r") for line in lines):
        return False
    uneven_gaps = (b"  ", b"\t", b"\n ") if dialect.separator == SPACES else ()
    # In a lone column, polars takes a blank line for a missing value.
    blank_lines = (b"\n\n", b"\n\r\n") if body.width == 1 else ()
    if any(scans.holds(body.source, part) for part in uneven_gaps + blank_lines):
        return False
    return scans.has_regular_quotes(body.source, body.separator)


def _parse(body: Body, guesses: dict[int, bool]) -> pl.DataFrame | None:
    """Read typed, and again as text where the file belies its first rows. None if ragged."""
    whole = [position for position, is_whole in guesses.items() if is_whole]
    fractional = {position: False for position, is_whole in guesses.items() if not is_whole}
    if whole and scans.has_padded_digits(body.source, body.separator):
        return _parse(body, fractional)
    schema = {str(at): pl.Float64 if at in guesses else pl.String for at in range(body.width)}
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
        return _parse(body, {}) if guesses else None
    integers = map(frame.to_series, whole)
    ends = [end or 0.0 for series in integers for end in (series.min(), series.max())]
    is_exact = (np.abs(np.array(ends)) < LARGEST_EXACT_INTEGER).all()
    return frame if is_exact else _parse(body, fractional)


def _may_have_short_rows(frame: pl.DataFrame, body: Body) -> bool:
    """polars pads short rows in silence, so count the separators if the last column has gaps."""
    if not frame.to_series(-1).has_nulls():
        return False
    mark = body.separator
    above = "".join(islice(scans.lines_of(body.source), body.skipped)).count(mark)
    quoted = frame.select(_STRINGS.str.count_matches(mark, literal=True).sum()).to_numpy().sum()
    used = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    between = scans.count(body.source, mark) - above - quoted
    return between not in (frame.height * (frame.width - 1), used * (frame.width - 1))


def _located(frame: pl.DataFrame, body: Body) -> tuple[pl.DataFrame, Integers]:
    """The frame without its blank rows, and the line of each of the others."""
    if body.positions is not None:
        return frame, body.positions
    positions = np.arange(body.skipped + 1, body.skipped + 1 + frame.height)
    if pl.String in frame.dtypes and scans.holds(body.source, b'"'):
        breaks = frame.select(pl.sum_horizontal(_STRINGS.str.count_matches("\n", literal=True)))
        positions[1:] += breaks.to_numpy()[:-1, 0].cumsum(dtype=np.int64)
    if frame.width > 1 and all(series.has_nulls() or series.dtype == pl.String for series in frame):
        filled = _STRINGS.str.contains(r"\S").fill_null(False), pl.selectors.float().is_not_null()
        used = frame.select(pl.any_horizontal(*filled)).to_series()
        if not used.all():
            return frame.filter(used), positions[used.to_numpy()]
    return frame, positions
