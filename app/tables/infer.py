"""The type of each raw column, judged from all of its cells."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from app.errors import InvalidInput
from app.tables.convert import Markers, label_of, shown
from app.tables.dates import SHORT_MONTH, date_readings, time_of_day
from app.tables.levels import category
from app.tables.limits import check_width
from app.tables.numbers import UNREADABLE, is_code, is_whole, number_readings, proven_sides, unit_of
from app.tables.raw import Cells, Coded, Origin, coded, evenly_spaced, is_vectors
from app.tables.table import Column, ColumnType, Label, label_key
from app.tables.vectors import least_width, vector_cell
from app.tables.words import BOOLEAN_PAIRS, TRUTHS, has_no_value, is_missing

_MOST_FLAG_SPELLINGS = 40
_STRAY_SHARE = 0.05
_MOST_STRAYS = 100
_FEW_LEVELS = 10
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_COUNTRY_CODE = re.compile(r"[A-Z]{2}")
_LETTERED_CODE = re.compile(r"[A-Za-z]+[-_/ ]?\d+\w*")
# In scripts without spaces, a word is about two characters.
_WORD = re.compile(
    r"[\u0e00-\u0e7f]{1,4}|[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+"
)


@dataclass
class _Subject:
    """A coded column under judgement."""

    name: str
    cells: Coded
    origin: Origin
    notes: list[str]
    present: list[int] = field(init=False)  # the distinct cells that hold a value

    def __post_init__(self) -> None:
        self.markers = Markers.of(tuple(self.origin.missing))
        self.present = [
            position
            for position, cell in enumerate(self.cells.values)
            if not (has_no_value(cell) or self.markers.cover(cell))
        ]

    def sample(self) -> list[Any]:
        return [self.cells.values[position] for position in evenly_spaced(self.present)]

    def count(self, positions: list[int]) -> int:
        return int(self.cells.counts[positions].sum())

    def first(self, positions: list[int]) -> str:
        cell, row = self.cells.first(positions)
        return f"{shown(cell)} in {self.origin.place(row).lower()}"


def infer(
    name: str, cells: Cells, wanted: ColumnType | None, origin: Origin, notes: list[str]
) -> Column:
    """`wanted` is the user's choice of type, if any."""
    if is_vectors(cells) and not isinstance(cells, Coded):
        sparse = not isinstance(cells, np.ndarray)
        width, first = cells.shape[1], origin.first_index
        return Column(
            name=name, type=wanted or "vector", width=width, sparse=sparse, first_index=first
        )
    if wanted in (None, "number") and not isinstance(cells, Coded):
        return Column(name=name, type="number")
    if wanted is None and isinstance(cells, Coded) and cells.seconds is not None:
        return Column(name=name, type="datetime")
    subject = _Subject(name, coded(cells), origin, notes)
    if wanted is not None:
        return _as_wanted(subject, wanted)
    if not subject.present:
        is_empty = all(
            is_missing(cell) or subject.markers.cover(cell) for cell in subject.cells.values
        )
        return Column(name=name, type="number") if is_empty else _category(subject)
    found = _vector(subject) or _boolean(subject) or _number(subject) or _datetime(subject)
    found = found or _measure(subject)
    return found or (Column(name=name, type="text") if _is_prose(subject) else _category(subject))


def _as_wanted(subject: _Subject, wanted: ColumnType) -> Column:
    plain = Column(name=subject.name, type=wanted)
    if wanted == "category":
        return _category(subject)
    if wanted == "number":
        return _measure(subject, must=True) or plain
    if wanted == "boolean":
        return _boolean(subject) or plain.model_copy(update={"levels": [False, True]})
    if wanted == "datetime":
        return plain.model_copy(update={"time_of_day": _is_time_of_day(subject)})
    if wanted == "vector" and (vector := _vector(subject, must=True)):
        return vector
    if wanted == "vector":
        raise InvalidInput(f'Column "{subject.name}" holds no lists of numbers, such as [1, 2].')
    return plain


def _vector(subject: _Subject, must: bool = False) -> Column | None:
    sample = [vector_cell(cell) for cell in subject.sample()]
    if not sample or any(cell is None for cell in sample):
        return None
    if any(isinstance(cell, dict) for cell in sample):
        cells = map(vector_cell, subject.cells.values)
        width = max(least_width(cell) for cell in cells if cell is not None)
        check_width(width)
        return Column(name=subject.name, type="vector", width=max(width, 1), sparse=True)
    lengths = [len(cell) for cell in sample]
    width = max(set(lengths), key=lengths.count)
    is_even = must or lengths.count(width) >= 0.75 * len(lengths) or len(lengths) == 2
    is_numeric = all(not isinstance(item, str | list | dict) for cell in sample for item in cell)
    return (
        Column(name=subject.name, type="vector", width=width)
        if width and is_even and is_numeric
        else None
    )


def _boolean(subject: _Subject) -> Column | None:
    cells = subject.cells
    if len(subject.present) > _MOST_FLAG_SPELLINGS or not subject.present:
        return None
    by_use = sorted(subject.present, key=lambda position: cells.counts[position])
    spellings = {label_key(label_of(cells.values[at])): label_of(cells.values[at]) for at in by_use}
    words = spellings.keys() - {"0", "1"}
    if not words or not words <= TRUTHS.keys():
        return None
    pair = next(pair for pair in BOOLEAN_PAIRS if words.intersection(pair))
    if len(pair[0]) == 1 and spellings.keys() != set(pair):
        return None  # a lone "F" is more likely female
    levels: list[Label] = [spellings.get(word, word) for word in pair]
    return Column(
        name=subject.name, type="boolean", levels=[False, True] if "true" in pair else levels
    )


def _number(subject: _Subject) -> Column | None:
    cells = subject.cells
    if all(number_readings(cell) == UNREADABLE for cell in subject.sample()):
        return None
    strays = [position for position in subject.present if cells.numbers[position] == UNREADABLE]
    numbers = [position for position in subject.present if cells.numbers[position] != UNREADABLE]
    are_whole = all(
        cells.numbers[at][0] == cells.numbers[at][1] and is_whole(cells.numbers[at][0])
        for at in numbers
    )
    if are_whole and (codes := [at for at in numbers if is_code(cells.values[at])]):
        if not strays:
            subject.notes.append(
                f'Column "{subject.name}" holds codes such as {subject.first(codes)}, which '
                f"were kept exactly. For numbers, add types={subject.name}:number."
            )
        return None
    lettered = are_whole and any(_LETTERED_CODE.fullmatch(str(cells.values[at])) for at in strays)
    return _despite_strays(subject, "number", strays, tolerable=not lettered)


def _measure(subject: _Subject, must: bool = False) -> Column | None:
    """Numbers that all carry one unit. A few that recur, as "36 months" does, are categories."""
    cells, name = subject.cells, subject.name
    if 2 * sum(unit_of(cell) is not None for cell in subject.sample()) <= len(subject.sample()):
        return None
    units = {at: unit_of(cells.values[at]) for at in subject.present}
    unit = Counter(filter(None, units.values())).most_common(1)[0][0]
    # Beside "1.2k" or "3 kg", a plain 950 may be in another unit. Zero is zero in any.
    others = [at for at, own in units.items() if own != unit and (own or any(cells.numbers[at]))]
    if others:
        subject.notes.append(
            f'Column "{name}" was kept as written, since it mixes "{unit}" with other units, '
            f"first {subject.first(others)}. For numbers, write them all in one unit."
        )
        return None
    if not must and len(units) <= _FEW_LEVELS and 2 * len(units) <= subject.count(subject.present):
        subject.notes.append(
            f'Column "{name}" has few values, so it was kept as written. '
            f'For numbers of "{unit}", add types={name}:number.'
        )
        return None
    column = _number(_Subject(name, cells.without(unit), subject.origin, subject.notes))
    if column:
        subject.notes.append(
            f'Column "{name}" was read as numbers of "{unit}". '
            f"To keep it as written, add types={name}:category."
        )
    return column and column.model_copy(update={"unit": unit})


def _datetime(subject: _Subject) -> Column | None:
    if _is_time_of_day(subject):
        strays = [at for at in subject.present if time_of_day(subject.cells.values[at]) is None]
        column = _despite_strays(subject, "datetime", strays)
        return column and column.model_copy(update={"time_of_day": True})
    if all(date_readings(cell) == UNREADABLE for cell in subject.sample()):
        return None
    if not _are_short_months_plausible(subject):
        return None
    strays = [at for at in subject.present if subject.cells.dates[at] == UNREADABLE]
    column = _despite_strays(subject, "datetime", strays)
    if column and len(proven_sides(subject.cells.dates)) > 1 and not subject.origin.dates:
        day_first = [at for at in subject.present if subject.cells.dates[at][0] is None]
        month_first = [at for at in subject.present if subject.cells.dates[at][1] is None]
        raise InvalidInput(
            f'Column "{subject.name}" mixes two kinds of date: {subject.first(day_first)} and '
            f"{subject.first(month_first)}. Make them alike, or add dates=day_first or "
            "dates=month_first to settle those that could be either."
        )
    return column


def _are_short_months_plausible(subject: _Subject) -> bool:
    """Jan-24 is a month as spreadsheets show it, unless the numbers run through a month's days."""
    if not any(SHORT_MONTH.fullmatch(str(cell).strip()) for cell in subject.sample()):
        return True
    found = {
        at: SHORT_MONTH.fullmatch(str(subject.cells.values[at]).strip()) for at in subject.present
    }
    short = {at: parts for at, parts in found.items() if parts}
    months, numbers = ({parts[group].lower() for parts in short.values()} for group in (1, 2))
    name, first = subject.name, subject.first([*short])
    if len(numbers) > len(months) and min(numbers) >= "01" and max(numbers) <= "31":
        subject.notes.append(
            f'Column "{name}" was kept as written, since {first} may be a day with no year. '
            f"If it is a month and a year, add types={name}:datetime."
        )
        return False
    subject.notes.append(
        f'In column "{name}", {first} was read as a month and a year. '
        f"To keep it as written, add types={name}:category."
    )
    return True


def _is_time_of_day(subject: _Subject) -> bool:
    sample = subject.sample()
    times = sum(time_of_day(cell) is not None for cell in sample)
    return times > sum(date_readings(cell) != UNREADABLE for cell in sample)


def _despite_strays(
    subject: _Subject, kind: ColumnType, strays: list[int], tolerable: bool = True
) -> Column | None:
    """A column of this type, unless the cells that do not fit it are too many to be slips."""
    if not strays:
        return Column(name=subject.name, type=kind)
    count, total = subject.count(strays), subject.count(subject.present)
    is_varied = len(subject.present) - len(strays) > _FEW_LEVELS
    is_rare = (count == 1 and total > 2) or (count <= _STRAY_SHARE * total and is_varied)
    is_one_marker = len(strays) <= 2 and is_varied and 2 * count <= total
    name, cells = subject.name, f"{count:,} cell{'s' * (count > 1)}"
    found = f'Column "{name}" has {cells} that cannot be a {kind}, first {subject.first(strays)}.'
    if tolerable and len(strays) <= _MOST_STRAYS and (is_rare or is_one_marker):
        subject.notes.append(
            f"{found} Such cells were read as missing. To keep them, add types={name}:category."
        )
        markers = [str(label_of(subject.cells.values[position])) for position in strays]
        return Column(name=name, type=kind, missing=markers)
    if 2 * count <= total:
        subject.notes.append(
            f"{found} So its values were kept as written. Otherwise correct those cells, "
            "or name them in the option `missing`."
        )
    return None


def _is_prose(subject: _Subject) -> bool:
    """Long cells are prose. So are shorter ones of a few words, if they seldom repeat."""
    sample = subject.sample()
    words = sum(len(_WORD.findall(cell)) for cell in sample if isinstance(cell, str)) / len(sample)
    distinct = len(subject.present)
    seldom_repeat = 2 * distinct > subject.count(subject.present) or distinct > 200
    return distinct > 1 and ((words >= 3 and seldom_repeat) or (words >= 5 and distinct > 3))


def _category(subject: _Subject) -> Column:
    cells = subject.cells
    has_countries = len(subject.present) > 1 and all(
        _COUNTRY_CODE.fullmatch(str(cell).strip()) for cell in subject.sample()
    )
    labels = [
        (label_of(cell), count)
        for cell, count in zip(cells.values, cells.counts.tolist(), strict=True)
        if not subject.markers.cover(cell)
        and (not is_missing(cell) or (has_countries and label_of(cell) == "NA"))
    ]
    if all(_INTEGER.fullmatch(str(label)) for label, _ in labels):
        labels = [(int(label), count) for label, count in labels]
    return category(subject.name, labels)
