"""Chooses among settings on validation rows, and tests the winner once on rows kept back."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from app.errors import InvalidInput, describe_faults
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.ml.training.recipe import ByDataset, Changes
from app.ml.training.train import Trained, held_out, train_finally
from app.ml.tuning import scores
from app.ml.tuning.clusters import elbow
from app.ml.tuning.design import Design, design
from app.ml.tuning.grid import Grid, combinations, default_grid, typed
from app.ml.tuning.scores import Metric, Scores
from app.ml.tuning.trials import Trial, run_trials

_TRIALS_SHARE = 0.85


@dataclass(frozen=True)
class Search:
    variants: list[Problem]
    refused: list[dict[str, Any]]  # trials that were seen to fail without being fitted
    design: Design
    metric: Metric

    @classmethod
    def plan(
        cls,
        problem: Problem,
        grid: Grid | None,
        trials: int | None,
        metric: Metric | None,
        run: Run,
    ) -> Self:
        if problem.params.name == "auto":
            raise InvalidInput('"auto" is a search of its own. Post it to /v1/jobs/train.')
        wanted = combinations(typed(grid or default_grid(problem), problem), trials, run.random())
        variants, refused = _variants(problem, wanted)
        return cls(variants, refused, design(problem, run), scores.choose_metric(problem, metric))

    def run(self, run: Run) -> Trained:
        part = run.part(0, _TRIALS_SHARE)
        trials = run_trials(self.variants, self.design.choosing, scores.scores_of, part)
        best = min(trials, key=lambda trial: scores.badness(trial, self.metric))
        if best.error:
            raise InvalidInput(f"Every trial failed. The first: {best.error}")
        listed = [scores.describe(trial, self.metric) for trial in trials] + self.refused
        if failed := sum(each["status"] == "failed" for each in listed):
            run.note(f"{failed} of {len(listed)} trials failed; `trials` says why.")
        findings = {"best": best.problem.changes, "metric": self.metric, "trials": listed}
        if all(list(each.changes) == ["algorithm.k"] for each in self.variants):
            findings |= _elbow_findings(trials, run)
        return replace(crown(best, self.design, run.part(_TRIALS_SHARE, 1)), findings=findings)


def crown(best: Trial[Scores], design: Design, run: Run) -> Trained:
    """Test the winning trial, then fit it on all rows."""
    if isinstance(design.method, ByDataset):
        tested = design.test.test if design.test else None
        trained = train_finally(best.problem, design.method, run, test_examples=tested)
    else:
        outcome = design.test and held_out(best.problem, [design.test], run.part(0, 0.5))
        trained = train_finally(best.problem, design.method, run.part(0.5, 1), outcome)
    return replace(trained, metrics=trained.metrics | {"validation": scores.mean_scores(best)})


def _variants(
    problem: Problem, wanted: list[Changes]
) -> tuple[list[Problem], list[dict[str, Any]]]:
    """A pairing may be unsuitable, but a value that suits no pairing is a mistake."""
    variants, refused, mistakes = [], [], []
    for changes in wanted:
        try:
            variants.append(problem.varied(changes))
        except ValidationError as error:
            mistakes.append(scores.failure(changes, describe_faults(error.errors())))
        except InvalidInput as error:
            refused.append(scores.failure(changes, error.detail))
    valid = [each.changes for each in variants] + [each["settings"] for each in refused]
    usable = {(key, repr(value)) for changes in valid for key, value in changes.items()}
    for each in mistakes:
        if not all((key, repr(value)) in usable for key, value in each["settings"].items()):
            raise InvalidInput(f"In the grid: {each['error']}")
    if not variants:
        raise InvalidInput(f"No trial can run. The first: {refused[0]['error']}")
    return variants, refused + mistakes


def _elbow_findings(trials: list[Trial[Scores]], run: Run) -> dict[str, Any]:
    by_k = {
        each.problem.changes["algorithm.k"]: scores.mean_scores(each)
        for each in trials
        if each.folds
    }
    ks = sorted(k for k, found in by_k.items() if k and "distortion" in found)
    if not ks:
        return {}
    bend = elbow(ks, np.array([by_k[k]["distortion"] for k in ks]))
    if bend is None:
        run.note(
            "There is no clear elbow: distortion falls smoothly, so the data may have no natural "
            "number of clusters. The best silhouette was kept; choose k by what it is for."
        )
    curve = [{"k": k, **{key: by_k[k][key] for key in ("distortion", "silhouette")}} for k in ks]
    return {"elbow": {"k": bend, "curve": curve}}
