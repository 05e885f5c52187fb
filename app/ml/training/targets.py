"""What kind of question a target column poses, and its values as numbers."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from app.arrays import Integers, Vector
from app.errors import InvalidInput, did_you_mean, quoted
from app.ml.estimator import Params
from app.ml.legend import Target, Task
from app.ml.run import Run
from app.ml.training.examples import Source
from app.ml.views import View
from app.tables.conform import conform
from app.tables.table import Column, Label

MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 10
_FEWEST_ROWS_PER_NUMBERED_CLASS = 5
_LARGEST_TARGET = 1e150
_PEEKED_ROWS = 2000
_AFFIRMATIVE = ("true", "1", "yes", "y", "t")
_UNSUPERVISED: tuple[Task, ...] = ("clustering", "projection")


class TargetValues(NamedTuple):
    target: Target
    column: Column | None  # how to read the same target in another table
    labels: View | None


def choose_task(source: Source, name: str | None, params: Params | None, run: Run) -> Task:
    tasks: tuple[Task, ...] = params.tasks if params else ("regression", "classification")
    if name is None:
        if tasks[0] in ("regression", "classification"):
            columns = quoted(source.schema.names)
            raise InvalidInput(
                f'Name the column to predict as "target", one of {columns}, '
                "or choose an algorithm that needs none, such as kmeans."
            )
        return tasks[0]
    if params and tasks[0] in _UNSUPERVISED:
        raise InvalidInput(
            f'{params.name} takes no "target". Remove it, and list any columns in "features".'
        )
    if len(tasks) == 1:
        return tasks[0]
    if stated := getattr(params, "task", None):
        return tasks[tasks.index(stated)]
    if source.column(name).type != "number":
        return "classification"
    if not (classes := _numbered_classes(source.view, name)):
        return "regression"
    if classes > 2:
        remedy = '"task": "regression"' if params else "linear_regression"
        run.note(f'Took the {classes} values of "{name}" as classes. For amounts, use {remedy}.')
    return "classification"


def _numbered_classes(view: View, name: str) -> int:
    """How many classes these numbers name, or 0 if they look like amounts."""
    if _are_amounts(np.unique(view.values(name, 0, _PEEKED_ROWS))):
        return 0
    distinct = view.tally(name, _MOST_NUMBERED_CLASSES)[0].values(name)
    if _are_amounts(distinct := distinct[~np.isnan(distinct)]):
        return 0
    repeated = view.rows >= _FEWEST_ROWS_PER_NUMBERED_CLASS * len(distinct)
    flags = set(distinct) in ({0, 1}, {-1, 1})
    return len(distinct) if flags or (repeated and len(distinct) > 1) else 0


def _are_amounts(distinct: Vector) -> bool:
    known = distinct[~np.isnan(distinct)]
    return len(known) > _MOST_NUMBERED_CLASSES or bool((known % 1).any())


def read_target(source: Source, name: str, task: Task, positive: Label | None) -> TargetValues:
    column = source.column(name)
    if column.type in ("vector", "datetime"):
        raise InvalidInput(f'The target "{name}" is a {column.type}. Choose numbers or classes.')
    if task in ("classification", "anomaly"):
        return _read_classes(source, column, task, positive)
    if positive is not None:
        raise InvalidInput(f'"positive" names a class, but "{name}" is predicted as a number.')
    if column.type not in ("number", "boolean"):
        raise InvalidInput(
            f'The target "{name}" is a {column.type} column, and this algorithm predicts numbers. '
            "Use a classifier such as logistic_regression."
        )
    for start, y in source.view.runs(name):
        if len(huge := np.flatnonzero(np.abs(y) > _LARGEST_TARGET)):
            raise InvalidInput(
                f'Row {start + huge[0] + 1} has {y[huge[0]]:g} for "{name}", too large to square. '
                "Rescale the column, or declare that value as missing when uploading."
            )
    return TargetValues(Target(task, name), column, source.view.select([name]))


def _read_classes(
    source: Source, column: Column, task: Task, positive: Label | None
) -> TargetValues:
    name, labels = column.name, source.view.as_classes(column.name, MOST_CLASSES)
    (column,) = labels.schema.columns
    counts = _class_counts(source.view, labels)
    classes, found, labelled = column.levels, np.count_nonzero(counts), counts.sum()
    if found > MOST_CLASSES or found > max(labelled / 2, _MOST_NUMBERED_CLASSES):
        raise InvalidInput(
            f'"{name}" has {found:,} different values in {labelled:,} rows, too many to be classes '
            f"(at most {MOST_CLASSES:,}, and half the rows). For an amount, use a regression."
        )
    if found < 2 and (task != "anomaly" or len(classes) < 2):
        raise InvalidInput(f'"{name}" has only one class or none. Add rows of a second class.')
    if task == "anomaly" and len(classes) > 2:
        raise InvalidInput(f'"{name}" must have two values, normal and anomalous, not {found}.')
    if positive is not None:
        index = _class_index(column, positive)
    else:
        affirmative = [column.codes[word] for word in _AFFIRMATIVE if word in column.codes]
        rarer = len(counts) - 1 - int(counts[::-1].argmin())
        index = 1 if column.type == "boolean" else next(iter(affirmative), rarer)
    target = Target(task, name, list(classes), index, positive is not None)
    return TargetValues(target, column, labels)


def _class_counts(stored: View, labels: View) -> Integers:
    (column,) = labels.schema.columns
    name, size = column.name, len(column.levels)
    runs: Iterable[tuple[Vector, Vector | None]] = ((y, None) for _, y in labels.runs(name))
    if not labels.held and stored.schema.by_name[name].type == "number":
        # They were counted when the classes were found, which spares a pass over the store.
        distinct, rows = stored.tally(name, MOST_CLASSES)
        runs = [(conform(distinct, labels.schema).values(name), rows)]
    counts = [np.bincount(np.fmin(y, size).astype(np.int64), rows, size + 1) for y, rows in runs]
    return np.asarray(np.sum(counts, axis=0), np.int64)[:size]


def _class_index(column: Column, label: Label) -> int:
    if (code := column.code_of(label)) is not None:
        return code
    if column.type == "boolean" and isinstance(label, int) and label in (0, 1):
        return int(label)
    hint = did_you_mean(str(label), map(str, column.levels))
    raise InvalidInput(f'"positive" is "{label}", which is not a class of "{column.name}". {hint}')
