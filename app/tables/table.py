"""The typed table that every reader gives and every model takes. It needs NumPy alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from app.arrays import Array, Design, Integers, Matrix, Vector

ColumnType = Literal["number", "category", "boolean", "datetime", "text", "vector"]
Label = bool | int | float | str


def label_key(label: Label) -> str:
    """What two spellings of one label share: 7, 7.0 and " 7" agree, and "007" differs."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return str(label).strip().casefold()


def number_label(value: float) -> int | float:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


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

    @cached_property
    def codes(self) -> dict[str, int]:
        return {label_key(level): code for code, level in enumerate(self.levels)}


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True)

    columns: list[Column]

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @property
    def names(self) -> list[str]:
        return list(self.by_name)

    def select(self, names: Sequence[str]) -> "Schema":
        return Schema(columns=[self.by_name[name] for name in names])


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
    texts: dict[str, Array] = field(default_factory=dict)  # of str, or None where missing
    vectors: dict[str, Design] = field(default_factory=dict)  # (rows, width)
    # Values met while reading against another table's schema; their codes follow its levels.
    unseen: dict[str, list[Label]] = field(default_factory=dict)

    def values(self, name: str) -> Vector:
        column: Vector = self.cells[self.slots[name]]
        return column

    def select(self, names: Sequence[str]) -> Self:
        """A view of some columns, without copying."""
        return replace(self, schema=self.schema.select(names))

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            rows=len(rows),
            cells=np.take(self.cells, rows, axis=1),
            texts={name: text[rows] for name, text in self.texts.items()},
            vectors={name: vector[rows] for name, vector in self.vectors.items()},
        )
