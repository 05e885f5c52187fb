"""Remedies that helped, worded for the user, each with its request."""

from collections.abc import Callable
from typing import Any

from app.ml.diagnosis.losses import Measure, Yardstick
from app.ml.diagnosis.threshold import f1_gain
from app.ml.diagnosis.trying import Tried
from app.ml.evaluate.outcome import Outcome
from app.ml.evaluate.skew import is_skewed
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.ml.training.recipe import given

# Gives the training request for a variant of the problem.
RequestFor = Callable[[Problem], dict[str, Any]]


def is_bias(own: Measure, remedy: Tried) -> bool:
    """Whether more of what the remedy gains lies below the training loss than above it."""
    reached = remedy.measure.validation
    return own.train - reached > own.validation - max(own.train, reached)


def remedy_advice(
    own: Measure,
    helpful: list[Tried],
    yardstick: Yardstick,
    request_for: RequestFor,
) -> list[dict[str, Any]]:
    before = yardstick.shown(own.validation)
    by_kind: dict[str, dict[str, Any]] = {}
    for each in helpful:
        after = yardstick.shown(each.measure.validation)
        reached = yardstick.worded(each.measure.validation)
        cause = "fits more of the pattern" if is_bias(own, each) else "fits less noise"
        by_kind.setdefault(
            each.remedy.kind,
            {
                "action": each.remedy.action,
                "reason": f"It {cause}: held-out {yardstick.metric} fell from "
                f"{yardstick.worded(own.validation)} to {reached}.",
                "metric": yardstick.metric,
                "gain": before - after,
                "request": request_for(each.problem),
            },
        )
    return list(by_kind.values())


def threshold_advice(
    problem: Problem, outcome: Outcome, errors: dict[str, Any], request_for: RequestFor, run: Run
) -> list[dict[str, Any]]:
    """For a rare class, unless the user has already weighed the two kinds of mistake."""
    params = problem.params
    open_to_choice = getattr(params, "threshold", 0) is None and not given(params).get(
        "class_weight"
    )
    skewed = "best_threshold" in errors and is_skewed(outcome.typical)
    if not (open_to_choice and skewed and (scores := f1_gain(outcome, run.random()))):
        return []
    before, after = scores
    threshold = float(f"{errors['best_threshold']['threshold']:.3g}")
    return [
        {
            "action": f"Set threshold to {threshold:g}",
            "reason": f"It finds the rare class better: held-out f1 rose from {before:.3g} "
            f"to {after:.3g}.",
            "metric": "f1",
            "gain": after - before,
            "request": request_for(problem.varied({"algorithm.threshold": threshold})),
        }
    ]
