"""Which rows to hold out. The same seed and rows always give the same split."""

import numpy as np

from app.arrays import Array, Integers, Mask, Vector
from app.ml.data import Data

# Keeps an algorithm's own split apart from the one that scores it.
_INNER_STREAM = 1
_MOST_ROWS_DEALT_BY_CLASS = 2**20
_PATTERN_LENGTH = 1_000_003


def _shuffled_by_class(count: int, classes: Vector | None, random: np.random.Generator) -> Integers:
    order = random.permutation(count)
    if classes is None:
        return order
    codes = classes.astype(np.min_scalar_type(int(classes.max())))
    return order[np.argsort(codes[order], kind="stable")]


def _alone_in_class(classes: Vector) -> Mask:
    codes = classes.astype(np.int64)
    alone: Mask = (np.bincount(codes) == 1)[codes]
    return alone


def hold_out(count: int, share: float, classes: Vector | None, random: np.random.Generator) -> Mask:
    """Mark `share` of the rows, and of each class. Every class keeps a row for training."""
    order = _shuffled_by_class(count, classes, random)
    marks = np.diff(np.floor(np.arange(count + 1) * share + 0.5)) > 0
    if classes is not None:
        marks[np.flatnonzero(np.diff(classes[order], prepend=-1))] = False
    held = np.empty(count, np.bool_)
    held[order] = marks
    return held


def fold_numbers(
    count: int, folds: int, classes: Vector | None, random: np.random.Generator
) -> Integers:
    """Each row's fold, with classes spread evenly. A class's only row gets -1: it always trains."""
    numbers = np.empty(count, np.int64)
    numbers[_shuffled_by_class(count, classes, random)] = np.arange(count) % folds
    if classes is not None:
        numbers[_alone_in_class(classes)] = -1
    return numbers


def inner_folds(data: Data, folds: int, seed: int) -> Array:
    """Folds for a choice made within a fit. Synthetic copies stay with their original."""
    random = np.random.default_rng([seed, _INNER_STREAM])
    if data.count > _MOST_ROWS_DEALT_BY_CLASS:
        # Chance alone spreads so many rows evenly, and this takes just a byte for each.
        pattern = random.integers(folds, size=_PATTERN_LENGTH, dtype=np.int8)
        return data.per_row(lambda block: pattern[block.rows % _PATTERN_LENGTH])
    rows, classes = data.rows, data.y if data.legend.target.task == "classification" else None
    if (rows[1:] > rows[:-1]).all():
        return fold_numbers(len(rows), folds, classes, random)
    _, first, original = np.unique(rows, return_index=True, return_inverse=True)
    classes = None if classes is None else classes[first]
    return fold_numbers(len(first), folds, classes, random)[original]
