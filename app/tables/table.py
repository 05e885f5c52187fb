"""The typed table that every reader gives and every model takes. It needs NumPy alone."""

from collections import UserDict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self
from unicodedata import normalize

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.arrays import Array, Design, Integers, Matrix, Vector

ColumnType = Literal["number", "category", "boolean", "datetime", "text", "vector"]
Label = bool | int | float | str
DecimalMark = Literal[".", ","]
DateOrder = Literal["month_first", "day_first"]


def label_key(label: Label, cased: bool = False) -> str:
    """What two spellings of one label share: 7, 7.0 and " 7" agree, and "007" differs."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    key = normalize("NFKC", str(label).strip())
    return key if cased else key.casefold()


def number_label(value: float) -> int | float:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


class NumberedLevels:
    """Those of a category's levels that are numbers, such as a million ids."""

    def __init__(self, levels: list[Label]) -> None:
        # Larger whole numbers would be rounded.
        exact = [at if type(at) in (int, float) and abs(at) < 2**53 else np.nan for at in levels]  # type: ignore[arg-type]
        self._numbers = np.array([*exact, np.nan])
        self._order = np.argsort(self._numbers)
        self._ranked = self._numbers[self._order]
        # A binary search takes ten times as long, so it is kept for those that share a remainder.
        self._by_remainder = np.zeros(2 * len(self._numbers) + 1, np.int32)
        self._by_remainder[self._remainders(self._numbers)] = np.arange(len(self._numbers))

    def codes(self, numbers: Vector) -> Vector:
        """NaN for those that are not among them."""
        guesses = self._by_remainder[self._remainders(numbers)]
        codes, wrong = guesses.astype(np.float64), self._numbers[guesses] != numbers
        places = np.searchsorted(self._ranked, others := numbers[wrong])
        codes[wrong] = np.where(self._ranked[places] == others, self._order[places], np.nan)
        return codes

    def _remainders(self, numbers: Vector) -> Integers:
        with np.errstate(invalid="ignore"):
            return numbers.astype(np.int64) % len(self._by_remainder)


class Column(BaseModel):
    """All that is needed to read another file's column as this one was read."""

    model_config = ConfigDict(frozen=True)

    name: str
    type: ColumnType
    # As uploaded. A category's cells index them; a boolean has two, false first.
    levels: list[Label] = []
    # For a vector column.
    width: int = 0
    sparse: bool = False
    first_index: int | None = None  # of the LIBSVM file that it came from
    # A category of keys, in which "aB3" and "Ab3" differ.
    cased: bool = False
    # A datetime with no date: its cells are seconds since midnight.
    time_of_day: bool = False
    # What followed each number of the upload, as in "12 kg".
    unit: str | None = None
    # Markers of a missing value, beyond the usual ones.
    missing: list[str] = []
    # What settles 1.234 and 01/02/2024 when the file that holds them does not.
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None

    @cached_property
    def codes(self) -> dict[str, int]:
        return {label_key(level, self.cased): code for code, level in enumerate(self.levels)}

    @cached_property
    def exact_codes(self) -> dict[Label | None, float]:
        """The cell for each level as it is spelled, and for null."""
        return {level: float(code) for code, level in enumerate(self.levels)} | {None: np.nan}

    @cached_property
    def numbered_levels(self) -> NumberedLevels:
        return NumberedLevels(self.levels)

    def code_of(self, label: Label) -> int | None:
        return self.codes.get(label_key(label, self.cased))


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True)

    columns: list[Column]

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> list[str]:
        return list(self.by_name)

    @cached_property
    def slots(self) -> dict[str, int]:
        """Where a new table keeps each column in its `cells`."""
        scalars = [column for column in self.columns if column.type not in ("text", "vector")]
        return {column.name: slot for slot, column in enumerate(scalars)}

    @cached_property
    def numbers(self) -> list[str]:
        return [column.name for column in self.columns if column.type == "number"]

    @cached_property
    def number_slots(self) -> slice | list[int]:
        """A slice where they lie together, which is quicker to index by."""
        slots = [self.slots[name] for name in self.numbers]
        together = slots and slots[-1] - slots[0] + 1 == len(slots)
        return slice(slots[0], slots[-1] + 1) if together else slots

    @cached_property
    def besides_numbers(self) -> list[Column]:
        return [column for column in self.columns if column.type != "number"]

    @cached_property
    def markers(self) -> tuple[str, ...]:
        return tuple(sorted({marker for column in self.columns for marker in column.missing}))

    @cached_property
    def flat_width(self) -> int:
        """The length of a row given as a list, with its vectors laid out flat."""
        return sum(column.width if column.type == "vector" else 1 for column in self.columns)

    def of_type(self, *types: ColumnType) -> list[Column]:
        return [column for column in self.columns if column.type in types]

    def select(self, names: Sequence[str]) -> "Schema":
        return Schema(columns=[self.by_name[name] for name in names])


class LazyTexts(UserDict[str, Any]):
    """Text columns, each given as a function that is called when the column is first used."""

    def __getitem__(self, name: str) -> Array:
        held = self.data[name]
        texts: Array = held() if callable(held) else held
        self.data[name] = texts
        return texts


@dataclass(frozen=True)
class Table:
    """Columns by name. The arrays may be mapped from disk, so nothing writes to them.

    Numbers, booleans (0 or 1), datetimes (seconds since 1970, UTC) and categories (an index
    into `levels`) share the array `cells`, so that one row costs one array. NaN is missing.
    """

    schema: Schema
    rows: int
    cells: Matrix  # (slots, rows)
    slots: dict[str, int]
    texts: dict[str, Array] | LazyTexts = field(default_factory=dict)  # None where missing
    vectors: dict[str, Design] = field(default_factory=dict)  # (rows, width)
    # Values met while reading against another table's schema; their codes follow its levels.
    unseen: dict[str, list[Label]] = field(default_factory=dict)
    # What was decided while reading a file for a model, such as which rows get no answer.
    notes: Sequence[str] = ()

    def values(self, name: str) -> Vector:
        column: Vector = self.cells[self.slots[name]]
        return column

    def content(self, name: str) -> Array | Design:
        """A column of any type."""
        if name in self.slots:
            return self.values(name)
        return self.texts[name] if name in self.texts else self.vectors[name]

    def select(self, names: Sequence[str]) -> Self:
        """A view of some columns, without copying."""
        return replace(self, schema=self.schema.select(names))

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            rows=len(rows),
            cells=np.take(self.cells, rows, axis=1),
            texts={
                name: self.texts[name][rows] for name in self.texts if name in self.schema.by_name
            },
            vectors={name: vector[rows] for name, vector in self.vectors.items()},
        )
