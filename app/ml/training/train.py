"""Scores a problem on rows that its fit has not seen, then fits it on all of them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from app.errors import InvalidInput
from app.ml.data import Data
from app.ml.evaluate.outcome import score
from app.ml.evaluate.scorecard import Scorecard
from app.ml.evaluate.skew import flattery_note, threshold_curves
from app.ml.examples import Examples
from app.ml.model import FittedModel
from app.ml.prepare.data import prepared_data
from app.ml.run import Run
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


def held_out(problem: Problem, splits: list[Split], run: Run) -> Scorecard:
    """Each split's test rows, as answered by a fit to its training rows."""
    scorecards = []
    for number, (fitted_on, tested_on) in enumerate(splits):
        # Its costs are worth watching, but its notes and history are not the stored model's.
        part = replace(
            run.part(number / len(splits), (number + 1) / len(splits)), notes=[], history={}
        )
        scorecards.append(score(problem.fit(fitted_on, part), problem.own(tested_on)))
    return Scorecard.joined(scorecards)


def train_finally(
    problem: Problem,
    method: Validation,
    run: Run,
    tested: Scorecard | None = None,
    test_examples: Examples | None = None,
) -> Trained:
    """Fit on all rows. The test is either done already, or is on rows of another dataset."""
    model, on_own_rows = _fit_and_score(problem, run)
    metrics = {"train": on_own_rows.metrics()}
    if chosen_by := getattr(model.estimator, "validation_metrics", None):
        metrics["validation"] = chosen_by
    if test_examples:
        tested = score(model, problem.own(test_examples))
    if tested:
        metrics["test"] = tested.metrics()
        if note := flattery_note(tested, metrics["test"]):
            run.note(note)
        if curves := threshold_curves(tested):
            run.record("test_curves", curves)
    return Trained(problem, method, model, metrics)


def training_data(model: FittedModel[Any], examples: Examples) -> Data:
    """Training rows to score a model on: a sample of them, if it is slow."""
    if model.estimator.predicts_slowly and examples.count > _MOST_ROWS_SCORED_SLOWLY:
        random = np.random.default_rng(0)
        examples = examples.only(examples.sampled_rows(_MOST_ROWS_SCORED_SLOWLY, random))
    return prepared_data(examples, model.plan, model.target, keep=False)


def _fit_and_score(problem: Problem, run: Run) -> tuple[FittedModel[Any], Scorecard]:
    examples = problem.own(problem.examples)
    plan, data = problem.prepared(examples, run, problem.threshold_examples(run))
    model = problem.model_of(problem.estimator(data, run), plan, problem.typical(examples, data))
    if not np.isfinite(model.rehearse().values).all():
        raise InvalidInput(
            "The fit overflowed. Look for extreme values in the data, and rescale them or "
            "declare them as missing when uploading."
        )
    if model.estimator.predicts_slowly or plan.images:
        data = training_data(model, examples)
    labelled = examples.reading.labels is not None
    return model, Scorecard.on(model, data, held_out=False, labelled=labelled)


def _train_beside_datasets(problem: Problem, method: ByDataset, run: Run) -> Trained:
    first = problem.examples_in(method.dataset, run)
    if not method.test_dataset and not problem.threshold_examples(run):
        return train_finally(problem, method, run, test_examples=first)
    second = problem.examples_in(method.test_dataset, run) if method.test_dataset else None
    trained = train_finally(problem, method, run, test_examples=second)
    validated = score(trained.model, problem.own(first)).metrics()
    return replace(trained, metrics=trained.metrics | {"validation": validated})
