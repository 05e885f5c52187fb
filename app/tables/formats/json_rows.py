"""JSON and JSON Lines: rows as objects or lists, or an object of columns."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import orjson

from app.errors import InvalidInput, TooLarge, quoted
from app.tables.formats.flat_lines import read_flat_lines
from app.tables.formats.grid import raw_of_grid
from app.tables.limits import MOST_NESTING, check_growth, check_shape
from app.tables.raw import Cells, Coded, Raw, cells_of
from app.tables.request import Request, Source, bytes_of
from app.tables.rows import as_objects, flattened
from app.tables.vectors import is_sparse_cell

# In one document, a comma would have to stand between these brackets.
_SECOND_DOCUMENT = re.compile(rb"[}\]][ \t]*[\r\n]\s*[{\[]")
# Python writes these, though JSON lacks them. The first branch steps over strings.
_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')
_END_OF_OBJECT = re.compile(rb"(?<=\n)}(?=\s*{)")
_HEAD = 2**20
_ROW_KEYS = ("rows", "data", "records", "items", "instances", "results", "values", "value")


def read_json(source: Source, request: Request) -> Raw:
    text = bytes_of(source).strip()
    is_lines = request.options.format == "jsonl" or bool(_SECOND_DOCUMENT.search(text, 0, _HEAD))
    if is_lines and (flat := read_flat_lines(text, request)):
        return replace(flat, detected={"format": "jsonl"})
    document = _load_lines(text) if is_lines else _load(text)
    raw = (
        _raw_of_object(document, request) if isinstance(document, dict) else _raw(document, request)
    )
    return replace(raw, detected=raw.detected | {"format": "jsonl" if is_lines else "json"})


def _load(text: bytes, lines_before: int = 0) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if (strict := _NOT_FINITE.sub(lambda token: token[1] or b"null", text)) != text:
            return _load(strict, lines_before)
        if "depth" in error.msg:
            raise TooLarge(f"The JSON nests more than {MOST_NESTING} deep. Flatten it.") from None
        where = f"Line {lines_before + error.lineno}, character {error.colno}"
        raise InvalidInput(f"{where} is not valid JSON: {error.msg}. Correct it.") from None


def _load_lines(text: bytes) -> Any:
    if text.startswith((b"{\n", b"{\r")):  # objects of several lines each, as jq prints them
        return _load(b"[%b]" % _END_OF_OBJECT.sub(b"},", text))
    with suppress(orjson.JSONDecodeError):
        return list(map(orjson.loads, text.splitlines()))
    return [_load(line, before) for before, line in enumerate(text.splitlines()) if line.strip()]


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
