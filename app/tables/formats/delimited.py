"""Delimited text. Its first lines settle the dialect and the layout, and polars parses it."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from app.errors import InvalidInput
from app.tables.formats import scans
from app.tables.formats.dialect import GAPS, SPACES, Dialect, head_records, proven_decimal, sniff
from app.tables.formats.pieces import Plan, parse
from app.tables.formats.rewrite import Body, rewritten
from app.tables.layout import HEAD_ROWS, Layout, find_layout
from app.tables.limits import MOST_PACKING_RATIO, check_density, check_shape
from app.tables.raw import Raw
from app.tables.request import Request, Source, size_of
from app.tables.survey import Survey
from app.tables.table import DecimalMark

_SEPARATOR_HINT = re.compile(r'"?sep=(\S|\t)"?\s*', re.IGNORECASE | re.ASCII)
_INTEGERS = re.compile(r"[-\d\n]*")
_NUMBERS = re.compile(r"[-+\d.eE\n]*")
# Dates, versions, lone dashes and telephone numbers, which are made of the same characters.
_NOT_A_NUMBER = re.compile(r"\d-|\.\d*\.|^[-.eE]+$|^\+\d{10}", re.MULTILINE)
_GUESSED_ROWS = 20
_NAME_START = re.compile(r'[",]*[^\W\d]')
_UNBROKEN = (
    "The file has no line breaks. `curl -d @file` strips them: use `--data-binary @file`. "
    "If it is one row of data, add header=false."
)


def read_delimited(source: Source, request: Request) -> Survey:
    options = request.options
    above = options.skip or 0
    lines = list(islice(scans.lines_of(source), above, above + 2 * HEAD_ROWS))
    separator = options.separator or ("\t" if options.format == "tsv" else None)
    if lines and (hint := _SEPARATOR_HINT.fullmatch(lines[0])):
        separator, lines, above = separator or hint[1], lines[1:], above + 1
    is_unbroken = len(lines) == 1 and not above and not lines[0].endswith(("\n", "\r"))
    is_doubtful = is_unbroken and request.in_blocks and options.header is None
    if is_doubtful and _NAME_START.match(lines[0]):
        raise InvalidInput(_UNBROKEN)
    if lines and '"' not in lines[0]:  # before a line of millions of cells is split
        check_shape(0, max(map(lines[0].count, ",;\t")))
    dialect = sniff(lines[:HEAD_ROWS], separator)
    records = head_records(dialect, lines)
    check_shape(0, max((len(row) for _, row in records), default=0))
    layout = find_layout([row for _, row in records], [at for at, _ in records], request)
    top = above + records[layout.first_data_row - 1][0] + 1 if layout.first_data_row else above
    if not (records := records[layout.first_data_row :]):
        raise InvalidInput(
            _UNBROKEN
            if is_unbroken
            else "The file has a header and no rows. If its one line is data, add header=false."
        )
    layout = _with_row_labels(layout, dialect, [row for _, row in records])
    head = [row[: layout.width] for _, row in records if len(row) >= layout.width]
    decimal = options.decimal or _decimal(dialect, head)
    plan = _plan(head, request.spelled_columns(layout.names, layout.width), decimal)
    if layout.width > MOST_PACKING_RATIO:
        check_density(scans.count_lines(source) * layout.width, size_of(source))

    body = Body(source, dialect.separator, layout.width, above + records[0][0])
    survey = parse(body, plan, request) if _is_regular(body, dialect, lines) else None
    if survey is None:
        body = rewritten(body, dialect, request)
        survey = parse(body, plan, request)
    if survey is None:
        raise InvalidInput("The text could not be read as a table. Check the option `separator`.")
    if (
        request.answered
        and survey.digest.rows
        and scans.count_lines(source) > top + survey.digest.rows
    ):
        _find_gaps(survey.digest, source, dialect, top)
    mark = "space" if dialect.separator in (SPACES, GAPS) else dialect.separator
    detected = {"separator": mark if layout.width > 1 else None, "header": bool(layout.names)}
    notes = layout.notes + body.notes + [_UNBROKEN] * is_doubtful
    return survey.with_facts(names=layout.names, notes=notes, detected=detected)


def _find_gaps(raw: Raw, source: Source, dialect: Dialect, top: int) -> None:
    """List the empty lines under the `top` ones. A file with titles has them only as spacing."""
    kept = set(np.asarray(raw.origin.positions).tolist())
    for before, row in dialect.records(islice(scans.lines_of(source), top, None)):
        if not any(map(str.strip, row)) and (line := top + before + 1) not in kept:
            (raw.empty_rows if len(row) > 1 and top <= 1 else raw.blank_lines).append(line)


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


def _plan(head: list[list[str]], spelled: set[int], decimal: DecimalMark | None) -> Plan:
    """The columns that start with plain numbers are expected to go on so."""
    columns = zip(*head[:_GUESSED_ROWS], strict=False) if decimal == "." else ()
    texts = {at: "\n".join(cells) for at, cells in enumerate(columns) if at not in spelled}
    numbers = frozenset(
        at
        for at, text in texts.items()
        if _NUMBERS.fullmatch(text) and not _NOT_A_NUMBER.search(text)
    )
    whole = frozenset(at for at in numbers if _INTEGERS.fullmatch(texts[at]))
    return Plan(numbers, whole, spelled, decimal)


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
    return not body.has_quotes or scans.has_regular_quotes(body.source, body.separator)
