"""The parts of a table that can lie along an axis, and which of them tell most."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import scipy

from app.arrays import Array, Integers, Matrix, Vector, dense
from app.errors import InvalidInput, did_you_mean
from app.plots.axis import Axis
from app.tables.combine import table_of, with_columns
from app.tables.conform import as_category
from app.tables.table import Column, Label, Schema, Table

Choice = TypeVar("Choice")

MOST_POINTS = 4000
WIDEST_VECTOR = 2000
_MOST_LEVELS = 30
_FEW_VALUES = 10
_MOST_COARSE_VALUES = 4
_FEWEST_POINTS_OF_A_CLASS = 30
_ROWS_TO_JUDGE_BY = 1000
_MOST_BINS = 10


@dataclass(frozen=True)
class Dimension:
    """A column, or one entry of a vector column."""

    column: Column
    entry: int = 0

    @property
    def name(self) -> str:
        return f"{self.column.name}[{self.entry}]" if self.column.width else self.column.name

    def values(self, table: Table) -> Vector:
        content = table.content(self.column.name)
        return dense(content[:, [self.entry]])[:, 0] if self.column.width else content

    def axis(self, values: Vector) -> Axis:
        column = self.column
        if column.levels:
            return Axis.of_levels(self.name, column.levels)
        axis = Axis.of(self.name, values)
        if column.type == "datetime":
            return replace(axis, kind="clock" if column.time_of_day else "date")
        return axis

    def is_coarse(self, table: Table) -> bool:
        """Whether it has so few values that a plot along it shows little."""
        return len(np.unique(self.values(table))) <= _MOST_COARSE_VALUES

    def replaced(self, table: Table, values: Vector) -> Table:
        """The table with these values here instead."""
        content = values
        if self.column.width:
            content = np.array(dense(table.vectors[self.column.name]))
            content[:, self.entry] = values
        return with_columns(table, table_of([(self.column, as_held(self.column, content))]))


def as_held(column: Column, content: Array) -> Any:
    return scipy.sparse.csr_array(content) if column.sparse else content


def dimensions(schema: Schema) -> dict[str, Dimension]:
    found = [
        Dimension(column, entry)
        for column in schema.columns
        if column.type != "text" and len(column.levels) <= _MOST_LEVELS
        if column.width <= WIDEST_VECTOR
        for entry in range(column.width or 1)
    ]
    return {each.name: each for each in found}


def named(option: str, name: str, known: dict[str, Choice]) -> Choice:
    if name not in known:
        hint = did_you_mean(name, known)
        raise InvalidInput(f'This plot cannot take "{name[:200]}" as {option}. {hint}')
    return known[name]


def pair(
    known: dict[str, Choice], x: str | None, y: str | None, ranked: Callable[[], Iterable[Choice]]
) -> tuple[Choice, Choice]:
    """Those that were named, and in place of the others the best that are left."""
    if x is not None and x == y:
        raise InvalidInput(f'x and y are both "{x[:200]}". Choose two different ones.')
    given = {key: named(key, name, known) for key, name in (("x", x), ("y", y)) if name is not None}
    if len(given) < 2:
        rest = (each for each in ranked() if each not in given.values())
        given |= {key: next(rest) for key in "xy" if key not in given}
    if x is None and y is None:
        given["x"], given["y"] = sorted(given.values(), key=list(known.values()).index)
    return given["x"], given["y"]


def sampled(count: int, classes: Vector | None = None) -> tuple[Integers, Vector]:
    """Rows few enough to draw, with more of any rare class, and the chance that each had."""
    chances = np.full(count, min(1.0, MOST_POINTS / count))
    if classes is not None:
        codes = np.nan_to_num(classes + 1).astype(np.int64)
        sizes = np.bincount(codes)
        fewest = min(_FEWEST_POINTS_OF_A_CLASS, MOST_POINTS / len(sizes))
        chances = np.clip(fewest / sizes[codes], chances, 1)
    rows = np.flatnonzero(np.random.default_rng(0).random(count) < chances)
    return rows, chances[rows]


def sample_caption(chances: Vector, count: int, noun: str) -> str:
    if len(chances) == count:
        return f"All {count:,} {noun}."
    tilt = ", with more than their share of rare classes" * bool(np.ptp(chances))
    return f"A sample of {len(chances):,} of the {count:,} {noun}{tilt}."


def by_association(
    candidates: Sequence[Dimension], table: Table, outcomes: Matrix
) -> list[Dimension]:
    """By the variance of the outcomes that lies between bins of each: the correlation ratio."""
    rows = np.arange(0, table.rows, table.rows // _ROWS_TO_JUDGE_BY + 1)
    table, outcomes = table.take(rows), np.nan_to_num(outcomes[rows] - np.nanmedian(outcomes, 0))
    outcomes /= np.abs(outcomes).max() or 1
    outcomes -= outcomes.mean(axis=0)
    cuts = np.linspace(0, len(rows) - 1, min(_MOST_BINS, len(rows) // 4 + 1), endpoint=False)

    def explained(dimension: Dimension) -> float:
        values = dimension.values(table)
        bins = np.searchsorted(np.sort(values)[cuts.astype(int)], values)
        members = bins == np.unique(bins)[:, None]
        return float((np.square(members @ outcomes).sum(axis=1) / members.sum(axis=1)).sum())

    return sorted(candidates, key=explained, reverse=True)


def indicators(codes: Array) -> Matrix:
    return np.asarray(codes[:, None] == np.unique(codes), float)


@dataclass(frozen=True)
class Classes:
    """A column to mark points by. The last of `names` may stand for a missing value."""

    column: str
    codes: Vector
    names: list[Label]


def classes_of(table: Table, name: str | None, defaults: Sequence[str]) -> Classes | None:
    """The column that was named, or else the last of `defaults` that looks like classes."""
    name = name if name is not None else _likely_classes(table, defaults)
    if name is None:
        return None
    column = named("color", name, table.schema.by_name)
    if column.type in ("number", "category", "boolean"):
        table = as_category(table.select([name]), name)
        codes, levels = table.values(name), table.schema.by_name[name].levels
        if len(levels) <= _MOST_LEVELS:
            names = [*levels, "(missing)"] if np.isnan(codes).any() else levels
            return Classes(name, np.nan_to_num(codes, nan=len(levels)), names)
    raise InvalidInput(
        f'"{name}" cannot mark the points. Choose a column of up to {_MOST_LEVELS} classes.'
    )


def _likely_classes(table: Table, names: Sequence[str]) -> str | None:
    for name in reversed(names):
        if table.schema.by_name[name].type in ("number", "category", "boolean"):
            values = table.values(name)
            distinct = np.unique(values[~np.isnan(values)])
            few = 1 < len(distinct) <= min(_FEW_VALUES, table.rows / 4)
            if few and not (distinct % 1).any():
                return name
    return None
