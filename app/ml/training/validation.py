"""Chooses a validation method, and cuts examples into training and test rows by it."""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np

from app.arrays import Array, Integers, Vector
from app.errors import InvalidInput, quoted
from app.ml.evaluate.splits import fold_numbers, hold_out
from app.ml.examples import Examples, Stretch
from app.ml.run import Run
from app.ml.training.copies import originals
from app.ml.training.problem import Problem
from app.ml.training.recipe import ByDataset, ByTime, Holdout, KFold, NoValidation, Validation
from app.ml.views import View

_FEWEST_ROWS_TO_VALIDATE = 20
_FEWEST_ROWS_TO_HOLD_OUT = 1000
_FEWEST_DATES = 10
# Of the steps between dates: several series one after another are in date order too.
_ORDERED_SHARE = 0.85
_FEWEST_ROWS_PER_CLASS = 5
_MOST_TIMES_RANKED = 2**21
_NEVER_TESTED = -1
# Apart from the streams that algorithms draw on.
_SPLIT_STREAM = 1_000_003


class Split(NamedTuple):
    train: Examples
    test: Examples


def choose_validation(problem: Problem, run: Run) -> Validation:
    if problem.recipe.validation:
        return problem.recipe.validation
    count, task = problem.examples.count, problem.target.task
    if task != "recommendation" and problem.target.name is None:
        return NoValidation()
    if count < _FEWEST_ROWS_TO_VALIDATE:
        run.note(f"{count} rows are too few to hold any out, so there are no test metrics.")
        return NoValidation()
    if task != "recommendation" and (column := _ordering_date(problem)):
        run.note(f'The rows are in order of "{column}", so the latest fifth served as the test.')
        return ByTime(column=column)
    return KFold() if count < _FEWEST_ROWS_TO_HOLD_OUT else Holdout()


def _ordering_date(problem: Problem) -> str | None:
    for column in problem.source.schema.of_type("datetime"):
        rising = falling = 0
        for _, times in problem.source.view.runs(column.name):
            steps = np.diff(times[~np.isnan(times)])
            rising += int(np.count_nonzero(steps > 0))
            falling += int(np.count_nonzero(steps < 0))
        if max(rising, falling) >= max(_FEWEST_DATES, _ORDERED_SHARE * (rising + falling)):
            return column.name
    return None


def split(
    problem: Problem, examples: Examples, method: Holdout | KFold | ByTime, run: Run
) -> list[Split]:
    if isinstance(method, ByTime):
        periods, count = _later_periods(problem, examples, method)
        masks = ((periods < period, periods == period) for period in range(count))
    else:
        folds = _random_parts(problem, examples, method, run)
        count = method.folds if isinstance(method, KFold) else 1
        masks = ((folds != fold, folds == fold) for fold in range(count))
    splits = [Split(examples.where(train), examples.where(test)) for train, test in masks]
    if not all(each.train.count and each.test.count for each in splits):
        raise InvalidInput(
            f'{examples.count:,} rows cannot be split as this "{method.method}" validation asks. '
            'Change its settings, or use {"method": "none"}.'
        )
    return splits


def check_validation(problem: Problem, run: Run) -> None:
    """Raise now for whatever would fail when the rows are split."""
    method = problem.recipe.validation
    if isinstance(method, ByDataset):
        seen = {problem.source.id}
        for reference in filter(None, (method.dataset, method.test_dataset)):
            problem.examples_in(reference, run)
            if (found := problem.validating[reference].id) in seen:
                raise InvalidInput(
                    f'Dataset "{reference}" is used twice, so its score would not be a test. '
                    "Use a different dataset for each role; a name means its newest upload."
                )
            seen.add(found)
    elif isinstance(method, Holdout | KFold | ByTime):
        split(problem, problem.examples, method, run)


def _numbered(examples: Examples, number: Callable[[Stretch], Array]) -> Array:
    """For each row of the dataset, the part in which it is tested, if it is in use."""
    numbers = np.full(examples.features.rows, _NEVER_TESTED, np.int8)
    for stretch in examples.runs():
        numbers[stretch.rows()] = number(stretch)
    return numbers


def _random_parts(problem: Problem, examples: Examples, method: Holdout | KFold, run: Run) -> Array:
    """Deals out rows, a long stretch at a time, or else whole groups of them."""
    random, by_class = run.random(_SPLIT_STREAM), bool(problem.target.classes)

    def deal(count: int, classes: Vector | None) -> Array:
        if isinstance(method, Holdout):
            return hold_out(count, method.test, classes, random).view(np.int8) + _NEVER_TESTED
        return fold_numbers(count, method.folds, classes, random)

    by_class &= examples.reading.labels is not None
    if method.group:
        problem.source.column(method.group)
        return _by_group(examples, problem.source.view.as_classes(method.group), deal)
    if by_class:
        _note_rare_classes(problem, examples, run)
    if (original := originals(examples)) is None:
        return _numbered(examples, lambda rows: deal(rows.count, rows.y() if by_class else None))
    first, unit_of = np.unique(original, return_inverse=True)
    run.note(
        f"{len(original) - len(first):,} rows are copies of others. "
        "Copies were kept on one side of each split, or the test would flatter."
    )
    dealt = deal(len(first), examples.y[examples.rows[first]] if by_class else None)
    numbers = np.full(examples.features.rows, _NEVER_TESTED, np.int8)
    numbers[examples.rows] = dealt[unit_of]
    return numbers


def _by_group(examples: Examples, groups: View, deal: Callable[[int, None], Array]) -> Array:
    (column,) = groups.schema.columns

    def codes(stretch: Stretch) -> Integers:
        """Rows with no group make one more."""
        return np.fmin(stretch.values(groups, column.name), len(column.levels)).astype(np.int64)

    present = np.zeros(len(column.levels) + 1, np.bool_)
    for stretch in examples.runs():
        present[codes(stretch)] = True
    dealt, unit_of = deal(int(present.sum()), None), np.cumsum(present) - 1
    return _numbered(examples, lambda stretch: dealt[unit_of[codes(stretch)]])


def _note_rare_classes(problem: Problem, examples: Examples, run: Run) -> None:
    classes = problem.target.classes
    codes = (stretch.y().astype(np.int64) for stretch in examples.runs())
    counts = np.sum([np.bincount(each, minlength=len(classes)) for each in codes], axis=0)
    if rare := [classes[index] for index in np.flatnonzero(counts < _FEWEST_ROWS_PER_CLASS)]:
        run.note(
            f"The classes {quoted(rare)} have under {_FEWEST_ROWS_PER_CLASS} rows each, so their "
            "scores mean little. A class's only row is trained on and never tested."
        )


def _later_periods(problem: Problem, examples: Examples, method: ByTime) -> tuple[Array, int]:
    """Each row's period, and their count. Equal times stay together."""
    column = method.column
    if column and problem.source.column(column).type not in ("datetime", "number"):
        raise InvalidInput(f'"{column}" cannot order the rows. Choose a date or a number.')

    def times(stretch: Stretch) -> Vector:
        if column is None:
            return stretch.rows().astype(np.float64)
        # A row of unknown time is never tested on.
        return np.nan_to_num(stretch.values(problem.source.view, column), nan=-np.inf)

    step = ceil(examples.count / _MOST_TIMES_RANKED)
    ranked = np.sort(np.concatenate([times(each)[::step].copy() for each in examples.runs()]))
    held = min(max(round(len(ranked) * method.test), method.folds), len(ranked))
    starts = np.unique(ranked[len(ranked) - held + held * np.arange(method.folds) // method.folds])
    periods = _numbered(examples, lambda each: np.searchsorted(starts, times(each), "right") - 1)
    return periods, len(starts)
