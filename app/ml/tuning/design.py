"""Which rows choose among trials, and which are kept back to test the winner once."""

from dataclasses import dataclass

from app.errors import InvalidInput
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.ml.training.recipe import ByDataset, ByTime, Holdout, KFold, NoValidation, Validation
from app.ml.training.validation import Split, choose_validation, split

_TEST_SHARE = 0.2
_FEWEST_ROWS_TO_KEEP_BACK = 20
_FEWEST_ROWS = 4


@dataclass(frozen=True)
class Design:
    method: Validation
    choosing: list[Split]
    test: Split | None


def design(problem: Problem, run: Run, method: Validation | None = None) -> Design:
    examples, count = problem.examples, problem.examples.count
    method = method or choose_validation(problem, run.trial(0, 0))
    if isinstance(method, ByDataset):
        choosing = Split(examples, problem.examples_in(method.dataset, run))
        tested = method.test_dataset and problem.examples_in(method.test_dataset, run)
        return Design(method, [choosing], Split(examples, tested) if tested else None)
    if isinstance(method, NoValidation) and problem.target.task in ("clustering", "projection"):
        return Design(method, [Split(examples, examples)], None)
    if count < _FEWEST_ROWS:
        raise InvalidInput(f"{count} rows are too few to compare models on. Add more rows.")
    if isinstance(method, NoValidation):
        method = KFold(folds=min(count, KFold().folds))
    if count < _FEWEST_ROWS_TO_KEEP_BACK:
        run.note(f"{count} rows are too few to keep any back, so there are no test metrics.")
        return Design(method, split(problem, examples, method, run), None)
    outer: Holdout | ByTime
    inner: Holdout | KFold | ByTime
    if isinstance(method, KFold):
        outer, inner = Holdout(test=_TEST_SHARE, group=method.group), method
    else:
        # As many rows to choose on as to test on: 60/20/20 by default.
        inner = method.model_copy(update={"test": min(method.test / (1 - method.test), 0.5)})
        outer = method.model_copy(update={"folds": 1}) if isinstance(method, ByTime) else method
    (test,) = split(problem, examples, outer, run)
    return Design(method, split(problem, test.train, inner, run.trial(0, 0)), test)
