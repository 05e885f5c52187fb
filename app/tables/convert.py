"""The one way in which cells of any format become the values of a typed column."""

import math
from collections.abc import Callable
from datetime import date, time
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from app.arrays import Array, Design, Vector
from app.errors import InvalidInput
from app.tables.dates import numbered_moment, time_of_day
from app.tables.numbers import Readings, is_code, number_readings, proven_sides
from app.tables.raw import Cells, Coded, Origin, coded, is_vectors, without_unit
from app.tables.table import Column, Label, label_key, number_label
from app.tables.tidy import is_empty
from app.tables.vectors import BadCell, fitted, read_vectors
from app.tables.words import TRUTHS, has_no_value, is_missing

_LONGEST_SHOWN = 60
_JSON_INTEGERS = range(-(2**63), 2**64)


def convert(cells: Cells, column: Column, origin: Origin, unseen: list[Label]) -> Array | Design:
    """The column's values. Categories that it lacks are added to `unseen`."""
    markers = Markers.of((*column.missing, *origin.missing))
    cells = without_unit(cells, column)
    if is_vectors(cells):
        cells = _whole_vectors(cells, column)
    if not isinstance(cells, Coded):
        # Empty cells come as numbers, whatever their column's type.
        if column.type == "vector" and not is_empty(cells):
            return markers.blanked(cells.reshape(-1, 1) if cells.ndim == 1 else cells, column)
        if column.type == "number":
            return markers.blanked(cells, column)
    distinct = coded(cells)
    is_moment = column.type == "datetime" and not column.time_of_day
    if is_moment and distinct.seconds is not None and not markers.words:
        return distinct.seconds
    try:
        if column.type == "vector":
            vectors = markers.blanked(read_vectors(distinct.values, column), column)
            return (
                vectors if vectors.shape[0] == len(distinct.index) == 1 else vectors[distinct.index]
            )
        if column.type == "text":
            texts = [None if markers.cover(cell) else _text(cell) for cell in distinct.values]
            return np.array(texts, object)[distinct.index]
        if column.type == "category":
            return np.array(_codes(distinct.values, column, markers, unseen))[distinct.index]
        values = _SCALAR_READERS[column.type](distinct, column, origin)
        return np.array(_checked(distinct.values, values, column, markers))[distinct.index]
    except BadCell as bad:
        where = origin.place(distinct.first([bad.position])[1])
        cell = shown(distinct.values[bad.position])
        raise InvalidInput(f'{where}, column "{column.name}": {cell} {bad.complaint}.') from None


def shown(cell: Any) -> str:
    text = str(label_of(cell))
    return f'"{text[:_LONGEST_SHOWN]}{"…" if len(text) > _LONGEST_SHOWN else ""}"'


def label_of(cell: Any) -> Label:
    """Any cell as a value that JSON can carry."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        return number_label(cell) if math.isfinite(cell) else str(cell)
    if isinstance(cell, int):
        return cell if cell in _JSON_INTEGERS else str(cell)
    if isinstance(cell, date | time):
        return cell.isoformat()
    return orjson.dumps(cell, default=str).decode() if isinstance(cell, list | dict) else str(cell)


class Markers:
    """Declared markers of missing values. -200 also covers "-200,0"."""

    def __init__(self, markers: tuple[str, ...]) -> None:
        self.words = {label_key(marker) for marker in markers}
        self.numbers = [number for number in map(_any_number, markers) if number is not None]

    @staticmethod
    @lru_cache(maxsize=256)
    def of(markers: tuple[str, ...]) -> "Markers":
        return Markers(markers)

    def cover(self, cell: Any) -> bool:
        if not self.words:
            return False
        return label_key(label_of(cell)) in self.words or (
            bool(self.numbers) and _any_number(cell) in self.numbers
        )

    def blanked(self, numbers: Vector | Design, column: Column) -> Vector | Design:
        """With NaN in place of markers and infinities."""
        if isinstance(numbers, np.ndarray):
            absent = np.isinf(numbers)
            if self.numbers:
                absent |= np.isin(numbers, self.numbers)
            numbers = np.where(absent, np.nan, numbers) if absent.any() else numbers
        if column.type != "vector":
            return numbers
        try:
            return fitted(numbers, column)
        except BadCell as bad:
            raise InvalidInput(f'Each row of column "{column.name}" {bad.complaint}.') from None


def _whole_vectors(vectors: Any, column: Column) -> Cells:
    if column.type == "vector":
        return vectors
    raise InvalidInput(
        f'Column "{column.name}" holds lists of numbers, but a {column.type} column takes '
        "one value a row."
    )


def _any_number(cell: Any) -> float | None:
    point, comma = number_readings(cell)
    return comma if point is None else point


def _text(cell: Any) -> str | None:
    if is_missing(cell):
        return None
    return cell if isinstance(cell, str) else str(label_of(cell))


def _codes(cells: list[Any], column: Column, markers: Markers, unseen: list[Label]) -> list[float]:
    codes: list[float] = []
    later: dict[str, int] = {}
    exact = {} if markers.words else column.exact_codes
    for cell in cells:
        if type(cell) in (str, int) and cell in exact:
            codes.append(exact[cell])
            continue
        label = label_of(cell)
        key = label_key(label, column.cased)
        code = None if cell is None else column.codes.get(key)
        if markers.cover(cell) or (code is None and is_missing(cell)):
            codes.append(math.nan)
            continue
        if code is None:
            code = later.get(key, _respelled_code(label, column))
        if code is None:
            code = later[key] = len(column.levels) + len(unseen)
            unseen.append(label)
        codes.append(float(code))
    return codes


def _respelled_code(label: Label, column: Column) -> int | None:
    """The level that a label means, though written "1.0" for 1, "yes" for 1 or "a." for "a"."""
    number = None if is_code(label) else _any_number(label)
    if number is None:
        number = TRUTHS.get(label_key(label))
    if number is not None:
        return column.code_of(number)
    text = str(label)
    return column.code_of(text[:-1] if text.endswith(".") else f"{text}.")


def _settled(readings: list[Readings], preferred: int | None, origin: Origin) -> list[float | None]:
    """Each cell's one reading; of two, the kind that other cells prove, or else the preferred."""
    proven = set() if origin.is_settled else proven_sides(readings)
    side = proven.pop() if len(proven) == 1 else preferred
    if side is None:
        for position, (first, second) in enumerate(readings):
            if first is not None and second is not None and first != second:
                raise BadCell(position, _UNSETTLED_DATE)
    side = side or 0
    return [pair[1 - side] if pair[side] is None else pair[side] for pair in readings]


_UNSETTLED_DATE = (
    "could have the day or the month first. Write dates as 2024-01-31, or send the file with "
    "dates=day_first or dates=month_first"
)


def _numbers(cells: Coded, column: Column, origin: Origin) -> list[float | None]:
    numbers = _settled(cells.numbers, int((origin.decimal or column.decimal) == ","), origin)
    return [
        _truth(cell) if number is None else number if math.isfinite(number) else math.nan
        for cell, number in zip(cells.values, numbers, strict=True)
    ]


def _truth(cell: Any) -> float | None:
    return TRUTHS.get(cell.strip().lower()) if isinstance(cell, str) else None


def _booleans(cells: Coded, column: Column, origin: Origin) -> list[float | None]:
    truths = (_any_number(cell) if _truth(cell) is None else _truth(cell) for cell in cells.values)
    return [truth if truth in (0, 1) else None for truth in truths]


def _moments(cells: Coded, column: Column, origin: Origin) -> list[float | None]:
    if column.time_of_day:
        return [time_of_day(cell) for cell in cells.values]
    order = origin.dates or column.dates
    moments = _settled(cells.dates, None if order is None else int(order == "day_first"), origin)
    for position, moment in enumerate(moments):
        if moment is None and (number := _any_number(cells.values[position])) is not None:
            moments[position] = numbered_moment(number)
    return moments


_SCALAR_READERS: dict[str, Callable[[Coded, Column, Origin], list[float | None]]] = {
    "number": _numbers,
    "boolean": _booleans,
    "datetime": _moments,
}
_EXPECTED = {"number": "a number", "boolean": "yes or no", "datetime": "a date or time"}


def _checked(
    cells: list[Any], values: list[float | None], column: Column, markers: Markers
) -> list[float]:
    checked = []
    for position, (cell, value) in enumerate(zip(cells, values, strict=True)):
        if markers.cover(cell) or (value is None and has_no_value(cell)):
            value = math.nan
        elif value is None:
            remedy = "Correct it, leave it empty, or name it in the option `missing`"
            raise BadCell(position, f"is not {_EXPECTED[column.type]}. {remedy}")
        checked.append(value)
    return checked
