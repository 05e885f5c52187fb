"""Targets and row weights, and the classes that a live model has met."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import orjson

from app.arrays import Integers, Mask, Vector
from app.errors import InvalidInput
from app.ml.online.cells import number_of
from app.ml.online.learner import Lesson
from app.ml.online.sheet import Sheet
from app.ml.online.state import Draft
from app.tables.convert import convert, label_of, shown
from app.tables.numbers import is_code
from app.tables.raw import coded, is_vectors
from app.tables.table import Column, Label, label_key
from app.tables.words import is_missing

MOST_CLASSES = 128
_HEAVIEST = 1e12
_REGISTER = "classes"
_BOOLEANS = {"false": False, "true": True}
_ANSWERS = {"no": "0", "yes": "1"}
_NO_LABEL = "there is no label. Every row needs one; to label a row later, predict it with `ids`."


def class_key(label: Label) -> str:
    """What the spellings of one class share: 1, "1.0", true and "yes" agree."""
    number = None if is_code(label) else number_of(label)
    key = label_key(label if number is None else number)
    return _ANSWERS.get(key, key)


class Classes:
    """In the order of their arrival, which is the order of a learner's outputs."""

    def __init__(self, draft: Draft, given: Sequence[Label]) -> None:
        self._draft = draft
        self.labels: list[Label] = [*given, *map(orjson.loads, draft.names(_REGISTER))]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {class_key(label): number for number, label in enumerate(self.labels)}

    def find(self, label: Label | None) -> int | None:
        return None if label is None else self.numbers.get(class_key(label))

    def read(self, sheet: Sheet, target: str) -> tuple[Vector, Integers]:
        """Each row's class, and how many classes there are by that row."""
        if is_vectors(sheet.cells(target)):
            raise sheet.refusal(0, target, "a label is a single value, not a list.")
        distinct = coded(sheet.cells(target))
        first_rows = np.full(len(distinct.values), sheet.count)
        np.minimum.at(first_rows, distinct.index, np.arange(sheet.count))
        numbers, known = np.zeros(len(first_rows)), np.full(sheet.count, len(self.labels))
        for row in np.sort(first_rows[first_rows < sheet.count]).tolist():
            position = distinct.index[row]
            try:
                numbers[position] = self._number(distinct.values[position])
            except InvalidInput as error:
                raise sheet.refusal(row, target, error.detail) from None
            known[row:] = len(self.labels)
        return numbers[distinct.index], known

    def blanks(self, sheet: Sheet, target: str) -> Mask:
        """Which rows `read` would refuse for having no label."""
        if is_vectors(sheet.cells(target)):
            return np.zeros(sheet.count, np.bool_)
        distinct = coded(sheet.cells(target))
        blank = [
            cell is None or (is_missing(cell) and self.find(label_of(cell)) is None)
            for cell in distinct.values
        ]
        return np.array(blank, np.bool_)[distinct.index]

    def _number(self, cell: object) -> int:
        if isinstance(cell, list | dict):
            raise InvalidInput("a label is a single value, not a list or an object.")
        label = label_of(cell)
        if cell is not None and (number := self.find(label)) is not None:
            return number
        if is_missing(cell):
            raise InvalidInput(_NO_LABEL)
        if len(self.labels) >= MOST_CLASSES:
            raise InvalidInput(
                f"{shown(cell)} would be a new class, and a live model takes at most "
                f"{MOST_CLASSES}. To predict a number, use linear_regression."
            )
        label = _BOOLEANS.get(label.lower(), label) if isinstance(label, str) else label
        # A first true or false already tells both classes.
        for each in (False, True) if isinstance(label, bool) and not self.labels else (label,):
            self.numbers[class_key(each)] = len(self.labels)
            self.labels.append(each)
            self._draft.add(_REGISTER, orjson.dumps(each).decode())
        return self.numbers[class_key(label)]

    def count(self, lesson: Lesson, class_weight: str | dict[str, float] | None) -> Vector:
        """Tally the lesson's labels, and return the factor that `class_weight` gives each row."""
        labels, factors = lesson.y.astype(np.int64), np.ones(len(lesson.y))
        counts = self._draft.vector("class_counts", len(self.labels))
        if class_weight == "balanced":
            so_far = counts + np.cumsum(labels[:, None] == np.arange(len(counts)), axis=0)
            even_share = so_far.sum(axis=1) / np.count_nonzero(so_far, axis=1)
            factors = even_share / so_far[np.arange(len(labels)), labels]
        elif isinstance(class_weight, dict):
            for label, factor in class_weight.items():
                factors[labels == self.find(label)] = factor
        counts += np.bincount(labels, minlength=len(counts))
        streak = self._draft.vector("streak", 2)
        others = np.flatnonzero(labels != labels[-1])
        before = streak[1] if streak[0] == labels[-1] else 0
        streak[:] = labels[-1], len(labels) + (-1 - others[-1] if len(others) else before)
        return factors

    def counts(self) -> Vector:
        """Of the examples learned online."""
        counts: Vector = self._draft.peek("class_counts", 1, len(self.labels))[0]
        return counts

    def streak(self) -> tuple[Label | None, int]:
        """The latest label, and how many in a row have had it."""
        number, length = self._draft.peek("streak", 1, 2)[0].tolist()
        return self.labels[int(number)] if length else None, int(length)

    def positive(self, chosen: Label | None) -> int | None:
        """The chosen class if there is one, else true, 1 or yes, else the rarer of two."""
        if chosen is not None:
            return self.find(chosen)
        if len(self.labels) > 2:
            return None
        if "1" in self.numbers or len(self.labels) < 2:
            return self.numbers.get("1")
        first, second = self.counts().tolist()
        return int(second <= first)

    def order(self) -> list[int]:
        """As answers list them: sorted, like a trained model's."""
        keys = [
            (1, label_key(label)) if isinstance(label, str) else (0, label) for label in self.labels
        ]
        return sorted(range(len(keys)), key=keys.__getitem__)


def marks(sheet: Sheet, target: str, positive: Label | None) -> Mask:
    """Which rows are labelled with the positive class. The others may have no label."""
    distinct = coded(sheet.cells(target))
    wanted = class_key(True if positive is None else positive)
    return np.array([class_key(label_of(cell)) == wanted for cell in distinct.values])[
        distinct.index
    ]


def blanks(sheet: Sheet, target: str) -> Mask:
    """Which rows `read_numbers` would refuse for having no label."""
    return np.isnan(_numbers(sheet, target))


def read_numbers(sheet: Sheet, target: str) -> Vector:
    numbers = _numbers(sheet, target)
    if np.isnan(numbers).any():
        raise sheet.refusal(int(np.isnan(numbers).argmax()), target, _NO_LABEL)
    return numbers


def read_weights(sheet: Sheet, column: str | None) -> Vector:
    """1 where none is given."""
    if column is None or column not in sheet.columns:
        return np.ones(sheet.count)
    weights = np.nan_to_num(_numbers(sheet, column), nan=1.0)
    if (bad := (weights < 0) | (weights > _HEAVIEST)).any():
        raise sheet.refusal(int(bad.argmax()), column, f"a weight is from 0 to {_HEAVIEST:g}.")
    return weights


def _numbers(sheet: Sheet, name: str) -> Vector:
    return np.array(convert(sheet.cells(name), Column(name=name, type="number"), sheet.source, []))
