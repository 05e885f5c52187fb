"""The decimal mark and the order of dates in an upload."""

import re
from collections.abc import Iterator
from dataclasses import replace

from app.errors import InvalidInput, quoted
from app.tables.convert import shown
from app.tables.numbers import UNREADABLE, number_readings, proven_sides
from app.tables.raw import Coded, Raw, without_unit
from app.tables.table import Column, DateOrder, DecimalMark, number_label
from app.tables.words import has_no_value

_DECIMALS: tuple[DecimalMark, DecimalMark] = (".", ",")
_ORDERS: tuple[DateOrder, DateOrder] = ("month_first", "day_first")
_SIGNS = re.compile(r"[%$¢-¥\u20a0-\u20bf]")
_SHORT_INTEGER, _ENDS_IN_ZERO = re.compile(r"\D*\d{2,3}\D*"), re.compile(r"0\D*$")
_SAMPLED_VALUES = 2000


def settle(raw: Raw, columns: list[Column]) -> list[Column]:
    """Each column with the conventions that it proves, or its file does, or it already has."""
    raw = replace(raw, columns=list(map(without_unit, raw.columns, columns)))
    decimal = raw.origin.decimal or _one(_DECIMALS, _proofs(raw, columns, "number"))
    dates = raw.origin.dates or _one(_ORDERS, _proofs(raw, columns, "datetime"))
    settled = []
    for column, cells in zip(columns, raw.columns, strict=True):
        update: dict[str, object] = {}
        if column.type == "number" and isinstance(cells, Coded):
            known = _one(_DECIMALS, proven_sides(cells.numbers)) or decimal or column.decimal
            update["decimal"] = known or _decimal_without_proof(raw, column, cells)
            _note_thousands(raw, column, cells, update["decimal"])
        elif column.type == "number" and decimal == ",":
            update["decimal"] = decimal
        elif column.type == "datetime" and isinstance(cells, Coded) and cells.seconds is None:
            update["dates"] = _one(_ORDERS, proven_sides(cells.dates)) or dates or column.dates
        if raw.origin.missing:
            update["missing"] = [*column.missing, *raw.origin.missing]
        settled.append(column.model_copy(update=update) if update else column)
    return settled


def with_decimal(raw: Raw) -> Raw:
    """For columns that have no types yet: with the decimal mark of those that hold only numbers."""
    kinds = (
        isinstance(cells, Coded)
        and all(has_no_value(cell) or number_readings(cell) != UNREADABLE for cell in cells.values)
        for cells in raw.columns
    )
    columns = [
        Column(name=name, type="number" if is_numbers else "category")
        for name, is_numbers in zip(raw.names or [], kinds, strict=True)
    ]
    marks = {column.decimal for column in settle(raw, columns) if column.decimal}
    return replace(raw, origin=replace(raw.origin, decimal=marks.pop())) if len(marks) == 1 else raw


def sign_notes(raw: Raw, columns: list[Column]) -> Iterator[str]:
    signed = [
        column.name
        for column, cells in zip(columns, raw.columns, strict=True)
        if column.type == "number"
        and isinstance(cells, Coded)
        and any(_SIGNS.search(str(cell)) for cell in cells.values[:_SAMPLED_VALUES])
    ]
    if signed:
        yield f"Currency and percent signs were dropped from {quoted(signed)}: 12% is read as 12."


def _one(choices: tuple[str, str], sides: set[int]) -> str | None:
    return choices[min(sides)] if len(sides) == 1 else None


def _proofs(raw: Raw, columns: list[Column], kind: str) -> set[int]:
    sides: set[int] = set()
    for column, cells in zip(columns, raw.columns, strict=True):
        if column.type == kind and isinstance(cells, Coded) and cells.seconds is None:
            sides |= proven_sides(cells.numbers if kind == "number" else cells.dates)
    return sides


def _doubtful(cells: Coded) -> list[int]:
    """The cells that are two numbers, as 1,234 is."""
    pairs = enumerate(cells.numbers)
    return [at for at, (point, comma) in pairs if point and comma and point != comma]


def decimal_evidence(cell: object) -> tuple[bool, bool]:
    """Whether a number is a short integer, and whether it ends in zero."""
    return bool(_SHORT_INTEGER.fullmatch(str(cell))), bool(_ENDS_IN_ZERO.search(str(cell)))


def _decimal_without_proof(raw: Raw, column: Column, cells: Coded) -> DecimalMark | None:
    if not (doubtful := _doubtful(cells)):
        return None
    cell, row = cells.first(doubtful)
    # 950 has no decimals, so 1,200 would not have been given a trailing zero.
    is_short, ends_in_zero = zip(*map(decimal_evidence, cells.values), strict=True)
    if any(is_short) and any(ends_in_zero[at] for at in doubtful):
        return "," if "." in cell else "."
    if "," in cell and "separator" in raw.detected:
        raise InvalidInput(
            f'{raw.origin.place(row)}, column "{column.name}": the comma in {shown(cell)} could '
            "mark decimals or thousands. Add decimal=comma or decimal=point."
        )
    return "."


def _note_thousands(raw: Raw, column: Column, cells: Coded, decimal: object) -> None:
    """Say how a doubtful number was read, unless it was as a program would write it."""
    if proven_sides(cells.numbers) or not (doubtful := _doubtful(cells)):
        return
    cell = cells.values[doubtful[0]]
    if "," in cell or decimal == "," or raw.detected.get("separator") == ";":
        number = cells.numbers[doubtful[0]][decimal == ","] or 0.0
        raw.notes.append(
            f'In column "{column.name}", {shown(cell)} was read as {number_label(number)}. '
            "If that is wrong, set the option `decimal`."
        )
