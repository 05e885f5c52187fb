"""What a cell means. That depends on the rows before it, and never on its request or format.

A column holds numbers until its first word, categories from then on, and text from its first
phrase. A column that has settled on numbers refuses a word instead. Unless its type is declared,
an amount among the words, such as 12.5 or "12 kg", still counts as a number.
"""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from app.arrays import Design, Vector
from app.errors import TooLarge, quoted
from app.ml.legend import Kind
from app.ml.online.sheet import Sheet
from app.ml.online.state import Draft
from app.ml.prepare.tokens import tokens
from app.tables.convert import convert, label_of, shown
from app.tables.dates import date_readings
from app.tables.limits import MOST_VECTOR_WIDTH
from app.tables.numbers import is_code, number_readings, unit_of
from app.tables.raw import Cells, Coded, coded
from app.tables.table import Column, label_key
from app.tables.vectors import is_sparse_cell, vector_cell
from app.tables.words import has_no_value, is_missing

MOST_COLUMNS = 4096
# A feature's key is its name after one of these marks.
NUMBER, PRESENCE = "#", "?"
Term = tuple[str, float]  # a key and its value

_NUMBERS, _CATEGORIES, _TEXT = range(3)
_STAGES = {"number": _NUMBERS, "category": _CATEGORIES, "text": _TEXT}
_STAGE, _NUMBERS_SEEN = range(2)
_SETTLED = 20
_LONGEST_CATEGORY = 64
_LONGEST_NAME = 256
_MOST_WORDS_IN_A_NAME = 3
_COLUMN = re.compile(r"[=:[]")
_TRUTHS = {"false": 0.0, "true": 1.0}


@dataclass
class Reading:
    numbers: dict[str, Vector] = field(default_factory=dict)  # NaN where missing
    terms: dict[str, list[tuple[Term, ...]]] = field(default_factory=dict)  # for each row
    notes: list[str] = field(default_factory=list)


class _Cell(NamedTuple):
    stage: int  # that it moves its column on to
    number: float | None = None
    unit: str = ""
    tags: list[str] | None = None


def read_sheet(sheet: Sheet, types: Mapping[str, str], draft: Draft, learning: bool) -> Reading:
    names = sorted(sheet.columns)
    places = draft.find("columns", names)
    reading = Reading()
    if -1 in places:
        if learning:
            places = [draft.add("columns", name) for name in names]
            check_width(draft.size("columns"))
        else:
            unknown = [name for name, place in zip(names, places, strict=True) if place < 0]
            if unknown := [name for name in unknown if name not in types]:
                reading.notes.append(f"Columns never learned have no effect: {quoted(unknown)}.")
            names = [name for name, place in zip(names, places, strict=True) if place >= 0]
            places = [place for place in places if place >= 0]
    standings = draft.rows("columns", np.array(places, np.int64), 2)
    for place, (name, (stage, seen)) in enumerate(zip(names, standings.tolist(), strict=True)):
        cells = sheet.columns[name]
        if name in types:
            stage, seen = max(stage, _STAGES[types[name]]), _SETTLED
        if isinstance(cells, np.ndarray) and cells.ndim == 1 and stage == _NUMBERS:
            reading.numbers[name] = cells
            if learning and seen < _SETTLED:
                standings[place, _NUMBERS_SEEN] = min(seen + np.isfinite(cells).sum(), _SETTLED)
        elif (vectors := _as_vectors(name, cells, sheet, stage)) is not None:
            _read_vectors(name, vectors, reading)
        else:
            standing = int(stage), int(seen)
            standings[place] = _read_cells(
                name, sheet, types.get(name), standing, learning, reading
            )
    return reading


def kind_of(key: str) -> Kind:
    if key[0] == NUMBER:
        return Kind.CONTINUOUS
    return Kind.WORD if ":" in key and "=" not in key else Kind.INDICATOR


def source_of_key(key: str) -> str:
    """The column, or the cross of columns, that a feature comes from."""
    return "*".join(_COLUMN.split(part, maxsplit=1)[0] for part in key[1:].split("*"))


def check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise TooLarge(
            f"A live model takes at most {MOST_COLUMNS:,} columns and vector entries. Put ids and "
            "words in cells rather than in column names, or send a sparse vector."
        )


def _read_cells(
    name: str,
    sheet: Sheet,
    declared: str | None,
    standing: tuple[int, int],
    learning: bool,
    reading: Reading,
) -> tuple[int, int]:
    """A column's standing is its stage and how many numbers it has had. Return the new one."""
    distinct, (stage, seen) = coded(sheet.columns[name]), standing
    last = _CATEGORIES if declared == "category" else _TEXT
    terms_of = _terms if declared else _terms_or_amount
    cells = [_read_cell(value, sheet.source.decimal == ",") for value in distinct.values]
    numbers = np.full(sheet.count, np.nan)
    terms: list[tuple[Term, ...]] = [()] * sheet.count
    known: dict[int, tuple[Term, ...]] = {}
    for row, position in enumerate(distinct.index.tolist()):
        cell = cells[position]
        if stage < cell.stage and stage < last:
            if stage == _NUMBERS and seen >= _SETTLED:
                raise sheet.refusal(row, name, _not_a_number(distinct.values[position], name))
            if learning:
                if stage == _NUMBERS and seen:
                    reading.notes.append(
                        f'Column "{name[:60]}" holds categories as well from now on.'
                    )
                stage, known = cell.stage, {}
        if stage != _NUMBERS:
            if position not in known:
                known[position] = terms_of(name, distinct.values[position], cell, stage)
            terms[row] = known[position]
        elif cell.number is not None and not cell.unit:
            numbers[row] = cell.number
            seen += learning
    if not np.isnan(numbers).all():
        reading.numbers[name] = numbers
    if stage != _NUMBERS:
        reading.terms[name] = terms
    return stage, min(seen, _SETTLED)


def _not_a_number(value: Any, name: str) -> str:
    return (
        f"{shown(value)} is not a number, as this column's values are. Correct it or send null. "
        f'If they are codes, create the model with "types": {{"{name[:60]}": "category"}}.'
    )


def _read_cell(value: Any, decimal_comma: bool) -> _Cell:
    if has_no_value(value):
        return _Cell(_NUMBERS)
    if _is_tags(tags := vector_cell(value)):
        return _Cell(_CATEGORIES if tags else _NUMBERS, tags=tags)
    number = None if is_code(value) else number_of(value, decimal_comma)
    if number is not None:
        return _Cell(_NUMBERS, number if math.isfinite(number) else None)
    text = str(value)
    is_phrase = len(text) > _LONGEST_CATEGORY or len(text.split()) > 1
    stage = _TEXT if is_phrase else _CATEGORIES
    if unit := unit_of(value):
        return _Cell(stage, number_of(text.strip().removesuffix(unit), decimal_comma), unit)
    return _Cell(stage)


def _is_tags(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(part, str) for part in cell)


def number_of(value: Any, decimal_comma: bool = False) -> float | None:
    readings = number_readings(value)
    preferred, other = readings[::-1] if decimal_comma else readings
    if preferred is None and other is None:
        return _TRUTHS.get(str(value).strip().lower())
    return other if preferred is None else preferred


def _terms_or_amount(name: str, value: Any, cell: _Cell, stage: int) -> tuple[Term, ...]:
    """Each unit is a number of its own. A whole number may be a code, so it is a category too."""
    if cell.number is None or not math.isfinite(cell.number):
        return _terms(name, value, cell, stage)
    amount: tuple[Term, ...] = ((NUMBER + name, cell.number),)
    if unit := label_key(cell.unit):
        amount = (f"{NUMBER}{name}[{unit}]", cell.number), (f"{PRESENCE}{name}:{unit}", 1.0)
    return amount + (_terms(name, value, cell, _CATEGORIES) if cell.number.is_integer() else ())


def _category(name: str, text: str) -> str:
    return f"{PRESENCE}{name}={label_key(text)[:_LONGEST_NAME]}"


def _terms(name: str, value: Any, cell: _Cell, stage: int) -> tuple[Term, ...]:
    if is_missing(value):
        return ()
    if cell.tags is not None:
        return tuple({_category(name, tag): 1.0 for tag in cell.tags}.items())
    text = str(label_of(value if cell.number is None or cell.unit else cell.number))
    moment, other_way = date_readings(text) if text[:1].isdigit() else (None, None)
    if moment is not None and moment == other_way:
        parts = time.gmtime(moment)
        cycles = {"hour": parts.tm_hour, "weekday": parts.tm_wday + 1, "month": parts.tm_mon}
        return tuple((f"{PRESENCE}{name}.{cycle}={at}", 1.0) for cycle, at in cycles.items())
    keys = [f"{PRESENCE}{name}:{word}" for word in tokens(text)] if stage == _TEXT else []
    if stage != _TEXT or (
        len(text) <= _LONGEST_CATEGORY and text.count(" ") < _MOST_WORDS_IN_A_NAME
    ):
        keys.append(_category(name, text))
    return tuple(dict.fromkeys(keys, 1.0).items())


def _as_vectors(name: str, cells: Cells, sheet: Sheet, stage: float) -> Design | None:
    if not isinstance(cells, Coded):
        return cells if cells.ndim == 2 else None
    # Among categories and text, "[1]" is a word like any other.
    read = [cell for cell in cells.values if stage == _NUMBERS or not isinstance(cell, str)]
    found = [cell for cell in map(vector_cell, read) if cell is not None and not _is_tags(cell)]
    if not found:
        return None
    sparse = is_sparse_cell(found[0])
    width = MOST_VECTOR_WIDTH if sparse else len(found[0])
    column = Column(name=name, type="vector", width=width, sparse=sparse)
    return convert(cells, column, sheet.source, [])


def _read_vectors(name: str, vectors: Design, reading: Reading) -> None:
    if isinstance(vectors, np.ndarray):
        check_width(vectors.shape[1])
        reading.numbers |= {f"{name}[{index}]": column for index, column in enumerate(vectors.T)}
        return
    keys = [f"{PRESENCE}{name}[{index}]" for index in vectors.indices.tolist()]
    terms = list(zip(keys, vectors.data.tolist(), strict=True))
    reading.terms[name] = [tuple(terms[start:stop]) for start, stop in pairwise(vectors.indptr)]
