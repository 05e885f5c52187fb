"""From a sheet to standardised sparse rows.

Numbers always keep their names. So do categories, words and crosses until the vocabulary is full;
later ones share a fixed number of places by the hashing trick (Weinberger and others, 2009).
A row's entries come in an order of its own, so that its sums do not depend on its neighbours.
"""

import math
import zlib
from dataclasses import replace
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np
import scipy

from app.arrays import Array, Design, Integers, Vector
from app.errors import quoted
from app.ml.online.cells import NUMBER, PRESENCE, Reading, Term, check_width, read_sheet
from app.ml.online.inheritance import Inheritance
from app.ml.online.learner import INTERCEPT, Batch, Features, Learner
from app.ml.online.scaling import STATISTICS, scale_rows
from app.ml.online.sheet import Sheet
from app.ml.online.state import Draft
from app.ml.optimize.rows import Rows

_MOST_TERMS_OF_A_CROSS = 1000
HASHED = "(hashed"
_REGISTER = "features"
_NUMBERS_NAMED, _TERMS_NAMED = range(2)


class _Entries(NamedTuple):
    values: Vector
    columns: Array  # int32, into the batch's keys
    lengths: Integers  # of each row


class Featuriser:
    def __init__(self, learner: Learner, ignored: set[str], heir: Inheritance | None) -> None:
        settings = self._settings = learner.settings
        self._heir = heir
        self._extrapolates = learner.task == "regression"
        self._lasting = learner.lasting() if heir else np.empty(0, np.int64)
        self._vocabulary = settings.vocabulary or learner.vocabulary
        self._constant = [PRESENCE + INTERCEPT] if learner.has_intercept else []
        self._types = (heir.types if heir else {}) | settings.types
        self._ignored = ignored | (heir.covered if heir else set())
        self._wanted = settings.features if learner.reads_features else []

    def start(self, draft: Draft) -> None:
        for key in self._heir.keys if self._heir else ():
            draft.add(_REGISTER, key)

    def batch(
        self, sheet: Sheet, draft: Draft, weights: Vector, seen: int, notes: list[str]
    ) -> Batch:
        """`weights` are empty unless the rows are learned, after `seen` others."""
        learning = len(weights) > 0
        reading = read_sheet(self._own(sheet), self._types, draft, learning)
        notes += reading.notes
        prepared = self._heir.prepare(sheet, reading) if self._heir else None
        keys: list[str] = []
        parts = [self._numbers(reading, sheet.count, keys)]
        named = draft.vector("named", 2)
        if learning:
            for key, number in zip(keys, draft.find(_REGISTER, keys), strict=True):
                if number < 0:
                    draft.add(_REGISTER, key)
                    named[_NUMBERS_NAMED] += 1
            check_width(int(named[_NUMBERS_NAMED]) - len(self._constant))
        if self._heir and self._heir.keys:
            parts.append(_inherited(prepared, self._heir.keys, self._lasting, keys))
        if reading.terms or self._settings.crosses:
            notes += self._idle_crosses(reading, draft)
            terms = self._terms(reading, sheet.count)
            parts.append(self._placed(terms, keys, draft, named, learning))
        raw, columns, lengths = _joined(parts)
        starts = np.zeros(sheet.count + 1, np.int64)
        lengths.cumsum(out=starts[1:])
        features, rows = _features(keys, draft), Rows(np.empty(len(raw)), columns, starts)
        scale_rows(
            rows,
            raw,
            features.numeric,
            features.statistics,
            float(seen),
            weights,
            self._extrapolates,
        )
        return Batch(sheet, features, rows, raw, prepared)

    def _own(self, sheet: Sheet) -> Sheet:
        names = sheet.columns.keys() - self._ignored
        if self._wanted is not None:
            names.intersection_update(self._wanted)
        return replace(sheet, columns={name: sheet.columns[name] for name in names})

    def _numbers(self, reading: Reading, count: int, keys: list[str]) -> _Entries:
        names = sorted(reading.numbers)
        keys += self._constant + [NUMBER + name for name in names]
        block = [np.ones(count)] * len(self._constant) + [reading.numbers[name] for name in names]
        numbers = np.concatenate([np.empty(0), *block]).reshape(len(block), count).T.copy()
        present = np.isfinite(numbers)
        columns = np.empty(present.shape, np.int32)
        columns[:] = np.arange(len(keys))
        return _Entries(numbers[present], columns[present], present.sum(axis=1))

    def _idle_crosses(self, reading: Reading, draft: Draft) -> list[str]:
        names = list({name for cross in self._settings.crosses for name in cross})
        places = zip(names, draft.find("columns", names), strict=True)
        unseen = sorted(name for name, at in places if at < 0 and name not in reading.numbers)
        return [f"`crosses` names {quoted(unseen)}, which no row has had yet."] if unseen else []

    def _terms(self, reading: Reading, count: int) -> list[list[Term]]:
        parts = [reading.terms[name] for name in sorted(reading.terms)]
        for cross in self._settings.crosses:
            factors = [_factor(name, reading, count) for name in cross]
            parts.append([_crossed(row) for row in zip(*factors, strict=True)])
        rows = (chain.from_iterable(row) for row in zip(*parts, strict=True))
        if self._heir and (known := self._heir.known):
            return [[term for term in row if term[0].casefold() not in known] for row in rows]
        return list(map(list, rows))

    def _placed(
        self, terms: list[list[Term]], keys: list[str], draft: Draft, named: Vector, learning: bool
    ) -> _Entries:
        flat = list(chain.from_iterable(terms))
        distinct = list(dict(flat))
        taken = {key: place for place, key in enumerate(keys)}
        places = {}
        for key, number in zip(distinct, draft.find(_REGISTER, distinct), strict=True):
            feature = key
            if number < 0 and named[_TERMS_NAMED] >= self._vocabulary:
                feature = f"{key[0]}{HASHED} {zlib.crc32(key.encode()) % self._vocabulary})"
            if number < 0 and learning:
                size = draft.size(_REGISTER)
                named[_TERMS_NAMED] += draft.add(_REGISTER, feature) == size
            places[key] = taken.setdefault(feature, len(taken))
        keys[:] = taken
        return _Entries(
            np.array([value for _, value in flat], np.float64),
            np.array([places[key] for key, _ in flat], np.int32),
            np.fromiter(map(len, terms), np.int64, len(terms)),
        )


def _inherited(
    prepared: Design, plan_keys: list[str], lasting: Integers, keys: list[str]
) -> _Entries:
    matrix = scipy.sparse.csr_array(prepared)
    if len(lasting):
        count, entries = matrix.shape[0], matrix.tocoo()
        rows = np.concatenate([entries.row, np.arange(count).repeat(len(lasting))])
        places = np.concatenate([entries.col, np.tile(lasting, count)])
        values = np.concatenate([entries.data, np.zeros(count * len(lasting))])
        matrix = scipy.sparse.csr_array((values, (rows, places)), matrix.shape)
    used, columns = np.unique(matrix.indices, return_inverse=True)
    columns += len(keys)
    keys += [plan_keys[index] for index in used.tolist()]
    return _Entries(matrix.data, columns.astype(np.int32), np.diff(matrix.indptr))


def _factor(name: str, reading: Reading, count: int) -> list[tuple[Term, ...]]:
    factor = reading.terms.get(name, [()] * count)
    if name not in reading.numbers:
        return factor
    pairs = zip(reading.numbers[name].tolist(), factor, strict=True)
    return [((NUMBER + name, value),) if math.isfinite(value) else terms for value, terms in pairs]


def _crossed(factors: tuple[tuple[Term, ...], ...]) -> tuple[Term, ...]:
    """Products of one term from each column. One with a number in it is scaled like a number."""
    crossed = []
    for terms in islice(product(*factors), _MOST_TERMS_OF_A_CROSS):
        keys, values = zip(*terms, strict=True)
        mark = NUMBER if any(key[0] == NUMBER for key in keys) else PRESENCE
        if math.isfinite(value := math.prod(values)):
            crossed.append((mark + "*".join(key[1:] for key in keys), value))
    return tuple(crossed)


def _joined(parts: list[_Entries]) -> _Entries:
    """Each row's entries from the first part, then from the second, and so on."""
    if len(parts) == 1:
        return parts[0]
    values, columns, lengths = zip(*parts, strict=True)
    rows = np.arange(len(lengths[0]))
    order = np.concatenate([rows.repeat(each) for each in lengths]).argsort(kind="stable")
    return _Entries(
        np.concatenate(values)[order], np.concatenate(columns)[order], np.sum(lengths, axis=0)
    )


def _features(keys: list[str], draft: Draft) -> Features:
    slots = np.array(draft.find(_REGISTER, keys), np.int64) + 1
    numeric = np.array([key[0] == NUMBER for key in keys], np.bool_)
    return Features(keys, slots, numeric, draft.rows("statistics", slots, STATISTICS))


def all_features(draft: Draft) -> Features:
    """For reading only: it asks for the statistics on a draft of its own."""
    return _features(draft.names(_REGISTER), Draft(draft.state))


def every_key(draft: Draft) -> list[str]:
    """By slot, from 1 on."""
    return draft.names(_REGISTER)
