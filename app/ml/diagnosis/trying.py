"""Fits each remedy on the same splits as the model itself."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import ValidationError

from app.arrays import Vector
from app.errors import InvalidInput
from app.ml.diagnosis.losses import Measure
from app.ml.diagnosis.remedies import Remedy, dial_remedies, other_remedies
from app.ml.evaluate.importance import permutation_importance
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.ml.training.recipe import Changes
from app.ml.training.validation import Split
from app.ml.tuning.trials import run_trials

_MOST_FEATURES_TO_RANK = 200
_ROWS_TO_RANK_ON = 1000
_KEPT_FRACTIONS = (2, 4, 8)


@dataclass(frozen=True)
class Tried:
    remedy: Remedy
    problem: Problem
    folds: list[Measure]

    @cached_property
    def measure(self) -> Measure:
        return Measure.pooled(self.folds)


def try_remedies(problem: Problem, splits: list[Split], run: Run) -> list[Tried]:
    possible = []
    for remedy in (*dial_remedies(problem), *other_remedies(problem)):
        with suppress(InvalidInput, ValidationError):
            possible.append((remedy, problem.varied(remedy.changes)))
    trials = run_trials([variant for _, variant in possible], splits, Measure.of, run)
    return [
        Tried(remedy, variant, trial.folds)
        for (remedy, variant), trial in zip(possible, trials, strict=True)
        if trial.folds
    ]


def try_fewer_features(problem: Problem, splits: list[Split], run: Run) -> list[Tried]:
    """Each split ranks the features on its own training rows, or the gain would be flattered."""
    names = problem.examples.schema.names
    if problem.prepare.derived or not 1 < len(names) <= _MOST_FEATURES_TO_RANK:
        return []

    def keeping(count: int, importances: Vector) -> Changes:
        return {"features": [names[index] for index in np.sort(np.argsort(-importances)[:count])]}

    rankings = [_importances(problem, each, run.trial(0, 0.5)) for each in splits]
    tried = []
    for count in sorted({len(names) // fraction for fraction in _KEPT_FRACTIONS} - {0}):
        with suppress(InvalidInput):
            variants = [problem.varied(keeping(count, each)) for each in rankings]
            trials = [
                run_trials([variant], [split], Measure.of, run.part(0.5, 1))[0]
                for variant, split in zip(variants, splits, strict=True)
            ]
            if all(trial.folds for trial in trials):
                changes = keeping(count, np.mean(rankings, axis=0))
                remedy = Remedy("features", f"Keep {count} of the {len(names)} features", changes)
                folds = [trial.folds[0] for trial in trials]
                tried.append(Tried(remedy, problem.varied(changes), folds))
    return tried


def _importances(problem: Problem, split: Split, run: Run) -> Vector:
    rows = split.train.rows
    sample = split.train.only(rows[:: len(rows) // _ROWS_TO_RANK_ON + 1])
    found = permutation_importance(problem.fit(split.train, run), sample, run)["importances"]
    by_name = {each["feature"]: each["importance"] for each in found}
    return np.array([by_name[name] for name in problem.examples.schema.names])
