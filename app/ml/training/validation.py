"""Chooses a validation method, and cuts examples into training and test rows by it."""

from typing import NamedTuple

import numpy as np

from app.arrays import Array, Integers, Mask, Vector
from app.errors import InvalidInput, quoted
from app.ml.evaluate.splits import fold_numbers, hold_out
from app.ml.run import Run
from app.ml.training.copies import originals
from app.ml.training.examples import Examples
from app.ml.training.problem import Problem
from app.ml.training.recipe import ByDataset, ByTime, Holdout, KFold, NoValidation, Validation
from app.tables.conform import as_category

_FEWEST_ROWS_TO_VALIDATE = 20
_FEWEST_ROWS_TO_HOLD_OUT = 1000
_FEWEST_DATES = 10
# Of the steps between dates: several series one after another are in date order too.
_ORDERED_SHARE = 0.85
_FEWEST_ROWS_PER_CLASS = 5
# Apart from the streams that algorithms draw on.
_SPLIT_STREAM = 1_000_003


class Split(NamedTuple):
    train: Examples
    test: Examples


def choose_validation(problem: Problem, run: Run) -> Validation:
    if problem.recipe.validation:
        return problem.recipe.validation
    count, task = len(problem.examples.rows), problem.target.task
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
    table = problem.source.table
    for column in table.schema.columns:
        if column.type == "datetime":
            times = table.values(column.name)
            steps = np.diff(times[~np.isnan(times)])
            one_way = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
            if one_way >= max(_FEWEST_DATES, _ORDERED_SHARE * np.count_nonzero(steps)):
                return column.name
    return None


def split(
    problem: Problem, examples: Examples, method: Holdout | KFold | ByTime, run: Run
) -> list[Split]:
    rows = examples.rows
    if isinstance(method, ByTime):
        masks = _later_periods(_times(problem, method.column, rows), method)
    else:
        masks = [(~held, held) for held in _random_parts(problem, examples, method, run)]
    splits = [Split(examples.only(rows[train]), examples.only(rows[test])) for train, test in masks]
    if not all(len(each.train.rows) and len(each.test.rows) for each in splits):
        raise InvalidInput(
            f'{len(rows):,} rows cannot be split as this "{method.method}" validation asks. '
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
            if (found := problem.sources(reference).id) in seen:
                raise InvalidInput(
                    f'Dataset "{reference}" is used twice, so its score would not be a test. '
                    "Use a different dataset for each role; a name means its newest upload."
                )
            seen.add(found)
    elif isinstance(method, Holdout | KFold | ByTime):
        split(problem, problem.examples, method, run)


def _random_parts(
    problem: Problem, examples: Examples, method: Holdout | KFold, run: Run
) -> list[Mask]:
    """Deals out units: rows, or else whole groups of them."""
    unit_of: Integers | slice = slice(None)
    count = len(examples.rows)
    classes = examples.y[examples.rows] if problem.target.classes and not method.group else None
    if classes is not None:
        _note_rare_classes(problem, classes, run)
    if (groups := _groups(problem, examples, method.group, run)) is not None:
        _, first, unit_of = np.unique(groups, return_index=True, return_inverse=True)
        count, classes = len(first), None if classes is None else classes[first]
    random = run.random(_SPLIT_STREAM)
    if isinstance(method, Holdout):
        return [hold_out(count, method.test, classes, random)[unit_of]]
    folds = fold_numbers(count, method.folds, classes, random)[unit_of]
    return [folds == fold for fold in range(method.folds)]


def _groups(problem: Problem, examples: Examples, column: str | None, run: Run) -> Array | None:
    if column:
        problem.source.column(column)
        groups = as_category(problem.source.table.select([column]), column)
        return groups.values(column)[examples.rows]
    if (original := originals(examples)) is not None:
        run.note(
            f"{np.count_nonzero(original != np.arange(len(original))):,} rows are copies of "
            "others. Copies were kept on one side of each split, or the test would flatter."
        )
    return original


def _note_rare_classes(problem: Problem, y: Vector, run: Run) -> None:
    classes = problem.target.classes
    counts = np.bincount(y.astype(np.int64), minlength=len(classes))
    if rare := [classes[index] for index in np.flatnonzero(counts < _FEWEST_ROWS_PER_CLASS)]:
        run.note(
            f"The classes {quoted(rare)} have under {_FEWEST_ROWS_PER_CLASS} rows each, so their "
            "scores mean little. A class's only row is trained on and never tested."
        )


def _times(problem: Problem, column: str | None, rows: Integers) -> Vector:
    if column is None:
        return rows.astype(np.float64)
    if problem.source.column(column).type not in ("datetime", "number"):
        raise InvalidInput(f'"{column}" cannot order the rows. Choose a date or a number.')
    # A row of unknown time is never tested on.
    return np.nan_to_num(problem.source.table.values(column)[rows], nan=-np.inf)


def _later_periods(times: Vector, method: ByTime) -> list[tuple[Mask, Mask]]:
    """Each period is tested after training on all before it. Equal times stay together."""
    count = len(times)
    held = min(max(round(count * method.test), method.folds), count)
    starts = np.sort(times)[count - held + held * np.arange(method.folds) // method.folds]
    ends = np.append(starts[1:], np.inf)
    return [
        (times < start, (times >= start) & (times < end))
        for start, end in zip(starts, ends, strict=True)
        if start < end
    ]
