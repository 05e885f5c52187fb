"""Scores a problem on rows that its fit has not seen, then fits it on all of them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.errors import InvalidInput
from app.ml.evaluate.outcome import Outcome
from app.ml.evaluate.skew import flattery_note, threshold_curves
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
    findings: dict[str, Any] = field(default_factory=dict)  # what a search adds to its result


def train(problem: Problem, run: Run) -> Trained:
    method = choose_validation(problem, run)
    if isinstance(method, NoValidation):
        return train_finally(problem, method, run)
    if isinstance(method, ByDataset):
        return _train_beside_datasets(problem, method, run)
    splits = split(problem, problem.examples, method, run)
    share = len(splits) / (len(splits) + 1)
    tested = held_out(problem, splits, run.part(0, share))
    return train_finally(problem, method, run.part(share, 1), tested)


def held_out(problem: Problem, splits: list[Split], run: Run) -> Outcome:
    """Each split's test rows, as answered by a fit to its training rows."""
    outcomes = []
    for number, (fitted_on, tested_on) in enumerate(splits):
        # Its costs are worth watching, but its notes and history are not the stored model's.
        part = replace(
            run.part(number / len(splits), (number + 1) / len(splits)), notes=[], history={}
        )
        model = problem.fit(problem.examples.only(fitted_on.rows), part)
        outcomes.append(Outcome.of(model, tested_on, held_out=True))
    return Outcome.joined(outcomes)


def train_finally(
    problem: Problem,
    method: Validation,
    run: Run,
    tested: Outcome | None = None,
    test_examples: Examples | None = None,
) -> Trained:
    """Fit on all rows. The test is either done already, or is on rows of another dataset."""
    model = problem.fit(problem.examples, run, problem.threshold_examples(run))
    if not np.isfinite(model.rehearse().values).all():
        raise InvalidInput(
            "The fit overflowed. Look for extreme values in the data, and rescale them or "
            "declare them as missing when uploading."
        )
    metrics = {"train": training_outcome(model, problem.examples).metrics()}
    if chosen_by := getattr(model.estimator, "validation_metrics", None):
        metrics["validation"] = chosen_by
    if test_examples:
        tested = Outcome.of(model, test_examples, held_out=True)
    if tested:
        metrics["test"] = tested.metrics()
        if note := flattery_note(tested, metrics["test"]):
            run.note(note)
        if curves := threshold_curves(tested):
            run.record("test_curves", curves)
    return Trained(problem, method, model, metrics)


def training_outcome(model: FittedModel[Any], examples: Examples) -> Outcome:
    if model.estimator.predicts_slowly and len(examples.rows) > _MOST_ROWS_SCORED_SLOWLY:
        random = np.random.default_rng(0)
        sample = random.choice(examples.rows, _MOST_ROWS_SCORED_SLOWLY, replace=False)
        examples = examples.only(np.sort(sample))
    return Outcome.of(model, examples, held_out=False)


def _train_beside_datasets(problem: Problem, method: ByDataset, run: Run) -> Trained:
    first = problem.examples_in(method.dataset, run)
    if not method.test_dataset and not problem.threshold_examples(run):
        return train_finally(problem, method, run, test_examples=first)
    second = problem.examples_in(method.test_dataset, run) if method.test_dataset else None
    trained = train_finally(problem, method, run, test_examples=second)
    validated = Outcome.of(trained.model, first, held_out=True).metrics()
    return replace(trained, metrics=trained.metrics | {"validation": validated})
