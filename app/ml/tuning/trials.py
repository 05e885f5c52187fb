"""Fits many variants of a problem on the same splits, sharing whatever work they have in common.

Variants with the same preparation share one matrix, and linear models that differ only in their
penalties share one pass over it.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from app.errors import InvalidInput
from app.ml.data import Data
from app.ml.estimator import Estimator, Params
from app.ml.evaluate.outcome import Outcome
from app.ml.model import FittedModel
from app.ml.prepare.data import prepared_data
from app.ml.registry import ALGORITHMS
from app.ml.run import Run
from app.ml.threads import CORES, parallel
from app.ml.training.problem import Problem
from app.ml.training.reach import spreads
from app.ml.training.validation import Split

Measured = TypeVar("Measured")
Item = TypeVar("Item")
_Batch = tuple[list[Problem], Split]

_MOST_CELLS_APART = 2**25


@dataclass(frozen=True)
class Fold:
    """One variant fitted on one split."""

    params: Params
    model: FittedModel[Any]
    split: Split
    test_data: Data
    costs: list[float]  # by iteration, unless it was fitted along with others

    @cached_property
    def tested(self) -> Outcome:
        return Outcome.on(self.model, self.test_data)


@dataclass(frozen=True)
class Trial(Generic[Measured]):
    problem: Problem
    folds: list[Measured]  # one for each split, or none if any failed
    error: str | None


def run_trials(
    problems: Sequence[Problem],
    splits: Sequence[Split],
    measure: Callable[[Fold], Measured],
    run: Run,
) -> list[Trial[Measured]]:
    """Only what `measure` returns is kept, so that models do not pile up in memory."""
    apart = _are_sent_apart(problems)

    def key(index: int) -> Hashable:
        return _preparation_of(problems[index]), apart and _path_of(problems[index].params, index)

    groups = _grouped(range(len(problems)), key)
    tasks = [(each, group) for each in splits for group in groups]
    batches = [([problems[index] for index in group], split) for split, group in tasks]
    if apart:
        done = list(
            problems[0].compute.each(partial(_on_one_matrix, measure, Run(run.seed)), batches)
        )
    else:
        done = _on_threads(batches, measure, run)
    results: list[list[Any]] = [[] for _ in problems]
    for (_, group), measured in zip(tasks, done, strict=True):
        for index, each in zip(group, measured, strict=True):
            results[index].append(each)
    errors = [
        next((e.detail for e in each if isinstance(e, InvalidInput)), None) for each in results
    ]
    return [
        Trial(problem, [] if error else folds, error)
        for problem, folds, error in zip(problems, results, errors, strict=True)
    ]


def _are_sent_apart(problems: Sequence[Problem]) -> bool:
    """A cluster shares out whole trials, unless each is large and can itself be shared out."""
    if not problems or problems[0].compute.name != "cluster":
        return False
    return any(not spreads(each.params) or each.cells <= _MOST_CELLS_APART for each in problems)


def _on_threads(
    batches: list[_Batch], measure: Callable[[Fold], Measured], run: Run
) -> list[list[Measured | InvalidInput]]:
    def work(number: int) -> list[Measured | InvalidInput]:
        part = run.trial(number / len(batches), (number + 1) / len(batches))
        return _on_one_matrix(measure, part, batches[number])

    # A last batch that would leave the other cores idle spreads its own shards over them instead.
    together = len(batches) - (len(batches) % CORES == 1)
    at_once = batches[0][0][0].compute.at_once if batches else None
    return [*parallel(work, range(together), at_once), *map(work, range(together, len(batches)))]


def _on_one_matrix(
    measure: Callable[[Fold], Measured], run: Run, batch: _Batch
) -> list[Measured | InvalidInput]:
    problems, split = batch
    first, examples = problems[0], split.train
    try:
        plan, data = first.prepared(examples, run, first.threshold_examples(run))
    except InvalidInput as error:
        return [error] * len(problems)
    typical = first.typical(examples)
    test_data = prepared_data(first.own(split.test), plan, first.target, keep=True)
    paths = _grouped(range(len(problems)), lambda index: _path_of(problems[index].params, index))

    def work(number: int) -> list[Measured | InvalidInput]:
        settings = [problems[index].params for index in paths[number]]
        part = run.trial(number / len(paths), (number + 1) / len(paths))
        fits = _fit_each(data, settings, part)
        costs = part.history.get("cost", []) if len(settings) == 1 else []
        return [
            each
            if isinstance(each, InvalidInput)
            else measure(Fold(params, first.model_of(each, plan, typical), split, test_data, costs))
            for params, each in zip(settings, fits, strict=True)
        ]

    results = {
        index: each
        for path, measured in zip(paths, parallel(work, range(len(paths))), strict=True)
        for index, each in zip(path, measured, strict=True)
    }
    return [results[index] for index in range(len(problems))]


def _fit_each(data: Data, settings: list[Params], run: Run) -> list[Estimator[Any] | InvalidInput]:
    estimator: Any = ALGORITHMS[settings[0].name].estimator
    own = data.with_own_caches()
    try:
        if len(settings) > 1:
            return list(estimator.fit_path(own, settings, run))
        return [estimator.fit(own, settings[0], run)]
    except InvalidInput as error:
        if len(settings) == 1:
            return [error]
    return [_fit_each(data, [params], run)[0] for params in settings]


def _preparation_of(problem: Problem) -> Hashable:
    features = tuple(problem.examples.schema.names)
    needs = problem.params.needs(), spreads(problem.params)
    return problem.prepare.model_dump_json(), needs, features


def _path_of(params: Params, index: int) -> Hashable:
    has_path = hasattr(ALGORITHMS[params.name].estimator, "fit_path")
    return params.model_dump_json(exclude={"l1", "l2"}) if has_path else index


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
