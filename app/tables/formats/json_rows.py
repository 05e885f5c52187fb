"""JSON and JSON Lines: rows as objects or lists, or an object of columns."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import orjson

from app.errors import InvalidInput, quoted
from app.tables.formats import scans
from app.tables.formats.flat_lines import read_flat_lines
from app.tables.formats.grid import raw_of_grid
from app.tables.json_text import load_json
from app.tables.limits import check_density, check_growth, check_held, check_shape
from app.tables.raw import Cells, Coded, Raw, cells_of
from app.tables.request import Request, Source, bytes_of, content_of, size_of
from app.tables.rows import as_objects, flattened
from app.tables.survey import Survey
from app.tables.vectors import is_sparse_cell

# In one document, a comma would have to stand between these brackets.
_SECOND_DOCUMENT = re.compile(rb"[}\]][ \t]*[\r\n]\s*[{\[]")
_END_OF_OBJECT = re.compile(rb"(?<=\n)}(?=\s*{)")
_OBJECT_ON_A_LINE = re.compile(rb"{[^\r\n]")
_HEAD = 2**20
_GROWTH = 12  # from text to Python objects
_ROW_KEYS = ("rows", "data", "records", "items", "instances", "results", "values", "value")


class _MoreNames(Exception):
    pass


def read_json(source: Source, request: Request) -> Raw | Survey:
    head = content_of(source)[:_HEAD].strip()
    is_lines = request.options.format == "jsonl" or bool(_SECOND_DOCUMENT.search(head))
    if is_lines and _OBJECT_ON_A_LINE.match(head):
        return _read_lines(source, request).with_facts(detected={"format": "jsonl"})
    check_held(size_of(source), _GROWTH)
    text = bytes_of(source).strip()
    if is_lines and text.startswith(b"{"):  # objects of several lines each, as jq prints them
        document = load_json(b"[%b]" % _END_OF_OBJECT.sub(b"},", text))
    else:
        document = _load_lines(text) if is_lines else load_json(text)
    raw = (
        _raw_of_object(document, request) if isinstance(document, dict) else _raw(document, request)
    )
    return replace(raw, detected=raw.detected | {"format": "jsonl" if is_lines else "json"})


def _read_lines(source: Source, request: Request) -> Survey:
    """An object on each line. A key may first appear anywhere, and is missing until then."""
    spans = scans.spans(source, 0, request.block_bytes())
    if len(spans) == 1:
        check_held(size_of(source), _GROWTH)
    first = _piece(source, spans[0], request)

    def block(names: list[str], span: tuple[int, int], spelled: Collection[int]) -> tuple[Raw, int]:
        is_read = span == spans[0] and not spelled
        raw = first if is_read else _piece(source, span, request, {names[at] for at in spelled})
        if raw.names == names:
            return raw, raw.rows
        own = dict(zip(raw.names or [], raw.columns, strict=True))
        if not own.keys() <= set(names):
            raise _MoreNames
        check_shape(raw.rows, len(names))
        check_density(raw.rows * len(names), span[1] - span[0])
        absent = np.full(raw.rows, np.nan)
        return Raw(names, [own.get(name, absent) for name in names], raw.rows), raw.rows

    def survey(names: list[str]) -> Survey:
        return Survey.of([partial(block, names, span) for span in spans], not request.in_blocks)

    with suppress(_MoreNames):
        return survey(first.names or [])
    names: dict[str, None] = {}
    for span in spans:
        names |= dict.fromkeys(_piece(source, span, request).names or [])
        check_shape(0, len(names))
    return survey(list(names))


def _piece(
    source: Source, span: tuple[int, int], request: Request, spelled: Collection[str] = ()
) -> Raw:
    text = content_of(source)[slice(*span)]
    if not text.strip():
        return Raw([], [], 0)
    if flat := read_flat_lines(text.strip(), request, spelled):
        return flat
    try:
        rows = _objects(text, 0)
    except InvalidInput:  # only now are the lines above worth counting
        rows = _objects(text, scans.count(source, "\n", span[0]))
    return _raw(rows, request)


def _objects(text: bytes, lines_before: int) -> list[Any]:
    rows = _load_lines(text, lines_before)
    if not _is_rows(rows, dict):
        numbers = (
            at for at, line in enumerate(text.splitlines(), lines_before + 1) if line.strip()
        )
        line = next(at for at, row in zip(numbers, rows, strict=True) if not isinstance(row, dict))
        raise InvalidInput(f"Line {line} is not like a row. Send all objects or all lists.")
    return rows


def _load_lines(text: bytes, lines_before: int = 0) -> list[Any]:
    with suppress(orjson.JSONDecodeError):
        return list(map(orjson.loads, text.splitlines()))
    lines = enumerate(text.splitlines(), lines_before)
    return [load_json(line, before) for before, line in lines if line.strip()]


def _raw_of_object(document: dict[str, Any], request: Request) -> Raw:
    tables = [key for key, part in document.items() if _is_rows(part, dict)]
    key = next((key for key in _ROW_KEYS if _is_rows(document.get(key), dict | list)), None)
    if key is None and len(tables) > 1:
        raise InvalidInput(f'The JSON has several tables, {quoted(tables)}. Send one as "rows".')
    if key or (tables and not is_sparse_cell(document[tables[0]][0])):
        rows, names = document[key or tables[0]], document.get("columns")
        if isinstance(names, list) and _is_rows(rows, list):
            options = request.options.model_copy(update={"header": True, "skip": 0})
            return _raw([names, *rows], Request(options))
        return _raw(rows, request)
    if document.keys() == {"rows"}:
        return _raw(document["rows"], request)
    parts = list(document.values())
    inner = [part for part in parts if isinstance(part, dict) and _holds_table(part)]
    if len(inner) == 1:
        return _raw_of_object(inner[0], request)
    if _is_rows(parts, dict) and all(key.isdecimal() for key in parts[0]):  # pandas' default
        labels = list(dict.fromkeys(chain.from_iterable(parts)))
        parts = [[part.get(label) for label in labels] for part in parts]
    elif _is_rows(parts, dict) and all(key.isdecimal() for key in document):
        return _raw(parts, request)
    if not _is_rows(parts, list):
        return _raw([document], request)
    if len(set(map(len, parts))) > 1:
        raise InvalidInput("The JSON's columns differ in length. Use null for a missing value.")
    check_shape(len(parts[0]), len(parts))
    return Raw(list(document), [cells_of(part) for part in parts], len(parts[0]))


def _holds_table(wrapper: dict[str, Any]) -> bool:
    return any(_is_rows(part, dict) and not is_sparse_cell(part[0]) for part in wrapper.values())


def _is_rows(part: Any, kind: Any) -> bool:
    return isinstance(part, list) and bool(part) and all(isinstance(row, kind) for row in part)


def _raw(rows: Any, request: Request) -> Raw:
    if not isinstance(rows, list) or not rows:
        raise InvalidInput('The JSON has no rows. Send {"rows": [...]} with at least one.')
    for number, row in enumerate(rows, 1):
        if type(row) is not type(rows[0]) or not isinstance(row, dict | list):
            raise InvalidInput(f"Row {number} is not like a row. Send all objects or all lists.")
        if isinstance(row, list) and len(row) != len(rows[0]):
            raise InvalidInput(
                f"Row {number} has {len(row)} values, and the first has {len(rows[0])}. "
                "Use null for a missing value."
            )
    if isinstance(rows[0], list):
        options = request.options.model_copy(update={"skip": 0})
        return raw_of_grid(rows, range(1, len(rows) + 1), replace(request, options=options))
    columns = _columns(rows)
    if any(
        isinstance(cells, Coded) and any(map(_is_nested, cells.values))
        for cells in columns.values()
    ):
        rows = [flattened(row) for row in rows]
        columns = _columns(rows)
    if request.schema and min(map(len, rows)) < len(columns):
        columns = _columns(as_objects(rows, request.schema))  # refuses a row that lacks a feature
    return Raw(list(columns), list(columns.values()), len(rows))


def _is_nested(cell: Any) -> bool:
    return isinstance(cell, dict) and not is_sparse_cell(cell)


def _columns(rows: list[dict[str, Any]]) -> dict[str, Cells]:
    names = list(rows[0])
    if len(set().union(*rows)) > len(names):
        names = list(dict.fromkeys(chain.from_iterable(rows)))
    check_shape(len(rows), len(names))
    check_growth(len(rows) * len(names), sum(map(len, rows)))  # a cell takes a byte at least
    return {name: cells_of(list(map(dict.get, rows, repeat(name)))) for name in names}
