"""`auto`: a portfolio, cheapest first, then random steps from the best settings found so far."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
from pydantic import ValidationError

from app.errors import InvalidInput
from app.ml.estimator import Shape
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.ml.training.recipe import Changes, KFold
from app.ml.training.train import Trained
from app.ml.tuning import scores
from app.ml.tuning.design import Design, design
from app.ml.tuning.grid import Grid, Range, draw
from app.ml.tuning.scores import Metric, Scores
from app.ml.tuning.search import crown
from app.ml.tuning.trials import Trial, run_trials

_LEADERBOARD_LENGTH = 20
# Below this many cells per second of budget, folds are worth their cost.
_CELLS_PER_SECOND_FOR_FOLDS = 20_000
_MOST_ROWS_FOR_PAIRWISE = 20_000
_FEWEST_ROWS_FOR_FINE_TREES = 10_000
_MOST_FEATURES_FOR_SQUARES = 30
# How often a step starts from the best trial, the second-best algorithm, and the third.
_ATTENTION = np.array([0.6, 0.25, 0.15])
_MOST_REPEATS_IN_A_ROW = 200
# The winner is fitted twice more, on rows that repay more rounds, and each fit is scored.
_LAST_PASSES = 3


def _span(low: float, high: float) -> Range:
    return Range(min=low, max=high, log=True)


_PENALTY: Grid = {"l2": _span(0.001, 1000.0)}
_SPACES: dict[str, Grid] = {
    "linear_regression": _PENALTY,
    "logistic_regression": _PENALTY,
    "gradient_boosting": {
        "learning_rate": _span(0.02, 0.2),
        "max_leaves": _span(4, 128),
        "min_leaf_rows": _span(1, 60),
        "l2": _span(0.1, 30.0),
        "feature_share": _span(0.25, 1.0),
        "row_share": _span(0.5, 1.0),
        "max_bins": [63, 255, 1024],
    },
    "random_forest": {
        "feature_share": _span(0.1, 1.0),
        "min_leaf_rows": _span(1, 12),
        "trees": [100, 300],
    },
    "svm": {"c": _span(0.1, 100.0)},
    "knn": {"k": _span(3, 60)},
    "naive_bayes": {"smoothing": _span(0.01, 3.0)},
    "neural_network": {"hidden_layers": [[25], [100], [100, 100], [300]], "l2": _span(0.01, 30.0)},
}


class _OutOfTime(BaseException):
    pass


@dataclass
class _Contest:
    problem: Problem
    design: Design
    metric: Metric
    run: Run
    seconds: float
    started: float = field(default_factory=time.monotonic)
    entries: list[tuple[Trial[Scores], float]] = field(default_factory=list)  # with their seconds
    tried: set[str] = field(default_factory=set)

    def enter(self, changes: Changes) -> None:
        self.tried.add(repr(changes))
        began = time.monotonic()

        def watch(progress: float, cost: float | None) -> None:
            self.run.report((time.monotonic() - self.started) / self.seconds)
            # This trial may win, and then its own last fits must fit in the time too.
            if self.entries and self.seconds_left(time.monotonic() - began) <= 0:
                raise _OutOfTime

        try:
            variant = self.problem.varied(changes)
            timed = Run(self.run.seed, watch)
            (trial,) = run_trials([variant], self.design.choosing, scores.scores_of, timed)
        except (_OutOfTime, InvalidInput, ValidationError):
            return
        if not trial.error:
            self.entries.append((trial, time.monotonic() - began))
            self.entries.sort(key=lambda entry: scores.badness(entry[0], self.metric))

    def seconds_left(self, trial_seconds: float = 0.0) -> float:
        """Less what the winner's fit for the test and its fit on all rows will take."""
        trial_rows = sum(each.train.count for each in self.design.choosing)
        last_fits = _LAST_PASSES * self.problem.examples.count / trial_rows
        slowest = max(trial_seconds, self.entries[0][1] if self.entries else 0.0)
        return self.seconds - (time.monotonic() - self.started) - last_fits * slowest

    def steps(self) -> Iterator[Changes]:
        """Redraw some settings of one of the leading algorithms' best trials."""
        random, repeats = self.run.random(), 0
        while self.entries and repeats < _MOST_REPEATS_IN_A_ROW:
            leaders: dict[str, Changes] = {}
            for trial, _ in self.entries:
                leaders.setdefault(trial.problem.params.name, trial.problem.changes)
            attention = _ATTENTION[: len(leaders)]
            name = list(leaders)[random.choice(len(attention), p=attention / attention.sum())]
            space = _SPACES[name]
            keys = random.permutation(list(space))[: random.integers(1, 4)]
            redrawn = {str(key): draw(space[key], random) for key in keys}
            changes = leaders[name] | {"algorithm": leaders[name]["algorithm"] | redrawn}
            repeats = repeats + 1 if repr(changes) in self.tried else 0
            if not repeats:
                yield changes


def _portfolio(shape: Shape) -> Iterator[Changes]:
    classes = shape.task == "classification"
    linear = {"name": "logistic_regression" if classes else "linear_regression"}
    both = {"task": shape.task}
    pairwise = shape.rows <= _MOST_ROWS_FOR_PAIRWISE
    boosting = {"name": "gradient_boosting", **both}
    fine = boosting | {"max_leaves": 128, "max_bins": 1024}
    # Left to choose a penalty by folds of its own, the first trial could use up a short budget.
    penalised = linear | {"l2": 1.0}
    algorithms: list[dict[str, Any] | None] = [
        penalised if classes else linear,
        {"name": "naive_bayes"} if classes and shape.sparse else None,
        {"name": "svm"} if classes and shape.sparse else None,
        boosting,
        fine if shape.rows >= _FEWEST_ROWS_FOR_FINE_TREES else None,
        {"name": "svm", "kernel": "gaussian", "c": 3.0} if classes and pairwise else None,
        {"name": "random_forest", **both},
        boosting | {"learning_rate": 0.05, "max_leaves": 16, "feature_share": 0.5},
        {"name": "knn", "k": 15, "weights": "distance", **both} if pairwise else None,
    ]
    yield from ({"algorithm": algorithm} for algorithm in algorithms if algorithm)
    if shape.width <= _MOST_FEATURES_FOR_SQUARES:
        yield {"algorithm": penalised, "prepare.polynomial_degree": 2}
    if classes:
        yield {"algorithm": linear}
    yield {"algorithm": {"name": "neural_network", **both}}


def train_automatically(problem: Problem, seconds: float, run: Run) -> Trained:
    shape, plan = problem.shape(), design(problem, run)
    small = shape.rows * shape.cells_per_row < _CELLS_PER_SECOND_FOR_FOLDS * seconds
    if small and not problem.recipe.validation and plan.method.method == "holdout":
        plan = design(problem, run, KFold())
    metric: Metric = "log_loss" if problem.target.classes else "rmse"
    contest = _Contest(problem, plan, metric, run, seconds)
    for changes in chain(_portfolio(shape), contest.steps()):
        if contest.entries and contest.seconds_left() <= 0:
            break
        contest.enter(changes)
    if not contest.entries:
        raise InvalidInput("No algorithm could be fitted. Train one by name to see why.")
    leaderboard = [
        {"algorithm": trial.problem.params.name, "seconds": spent} | scores.describe(trial, metric)
        for trial, spent in contest.entries[:_LEADERBOARD_LENGTH]
    ]
    best = contest.entries[0][0]
    run.note(
        f"{best.problem.params.name} was the best of {len(contest.entries)} trials, by {metric}."
    )
    trained = crown(best, plan, run.part(0.95, 1))
    return replace(trained, findings={"metric": metric, "leaderboard": leaderboard})
