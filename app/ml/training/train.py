"""Scores a problem on rows that its fit has not seen, then fits it on all of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.errors import InvalidInput
from app.ml.evaluate.outcome import Outcome
from app.ml.model import FittedModel
from app.ml.run import Run
from app.ml.training.examples import Examples
from app.ml.training.problem import Problem
from app.ml.training.recipe import ByDataset, NoValidation, Validation
from app.ml.training.validation import Split, choose_validation, split

_MOST_ROWS_SCORED_SLOWLY = 5000


@dataclass(frozen=True)
class Trained:
    problem: Problem
    validation: Validation
    model: FittedModel[Any]
    metrics: dict[str, Any]


def train(problem: Problem, run: Run) -> Trained:
    method = choose_validation(problem, run)
    if isinstance(method, ByDataset):
        return _train_beside_datasets(problem, method, run)
    splits = (
        [] if isinstance(method, NoValidation) else split(problem, problem.examples, method, run)
    )
    share = len(splits) / (len(splits) + 1)
    tested = {"test": held_out(problem, splits, run.part(0, share)).metrics()} if splits else {}
    model, metrics = fit_all(problem, run.part(share, 1))
    return Trained(problem, method, model, metrics | tested)


def held_out(problem: Problem, splits: list[Split], run: Run) -> Outcome:
    """Each split's test rows, as answered by a fit to its training rows."""
    outcomes = []
    for number, (fitted_on, tested_on) in enumerate(splits):
        model = problem.fit(fitted_on, run.trial(number / len(splits), (number + 1) / len(splits)))
        outcomes.append(Outcome.of(model, tested_on, held_out=True))
    return Outcome.joined(outcomes)


def fit_all(
    problem: Problem, run: Run, validation: Examples | None = None
) -> tuple[FittedModel[Any], dict[str, Any]]:
    """The model to store, and the metrics that need no other fit."""
    examples = problem.examples
    model = problem.fit(examples, run, validation)
    if not np.isfinite(model.rehearse().values).all():
        raise InvalidInput(
            "The fit overflowed. Look for extreme values in the data, and rescale them or "
            "declare them as missing when uploading."
        )
    if model.estimator.predicts_slowly and len(examples.rows) > _MOST_ROWS_SCORED_SLOWLY:
        sample = run.random().choice(examples.rows, _MOST_ROWS_SCORED_SLOWLY, replace=False)
        examples = examples.only(np.sort(sample))
    metrics = {"train": Outcome.of(model, examples, held_out=False).metrics()}
    if chosen_by := getattr(model.estimator, "validation_metrics", None):
        metrics["validation"] = chosen_by
    return model, metrics


def _train_beside_datasets(problem: Problem, method: ByDataset, run: Run) -> Trained:
    first = problem.examples_in(method.dataset, run)
    sets_threshold = problem.target.task == "anomaly" and problem.target.name is not None
    model, metrics = fit_all(problem, run, first if sets_threshold else None)
    scored = {"validation" if sets_threshold or method.test_dataset else "test": first}
    if method.test_dataset:
        scored["test"] = problem.examples_in(method.test_dataset, run)
    for name, examples in scored.items():
        metrics[name] = Outcome.of(model, examples, held_out=True).metrics()
    return Trained(problem, method, model, metrics)
