"""Learning and validation curves, remedies tried on held-out rows, and the verdict that follows.

The best remedy shows how low the error can go. Training error above that is bias; held-out error
above both is variance; what no remedy removes is noise, as far as these features can tell.
"""

from typing import Any

import numpy as np

from app.errors import InvalidInput
from app.ml.diagnosis.advice import RequestFor, is_bias, remedy_advice, threshold_advice
from app.ml.diagnosis.errors import analyse_errors
from app.ml.diagnosis.losses import Measure, Yardstick
from app.ml.diagnosis.trying import Tried, try_fewer_features, try_remedies
from app.ml.evaluate.outcome import Outcome
from app.ml.evaluate.skew import flattery_note, threshold_curves
from app.ml.evaluate.splits import hold_out
from app.ml.run import Run
from app.ml.training.problem import Problem
from app.ml.training.recipe import Holdout, KFold, Validation
from app.ml.training.validation import Split, choose_validation, split
from app.ml.tuning.design import design
from app.ml.tuning.trials import run_trials

_CURVE_SHARES = (0.05, 0.125, 0.25, 0.5, 0.75)
_LEAST_SHARE_TO_EXTRAPOLATE = 0.25
_DRAWS_FOR_SPREAD = 5
_MOST_ROWS_FOR_FOLDS = 20_000
_FEWEST_CURVE_ROWS = 2
# Held-out loss this many times the training loss is a wide gap.
_WIDE_GAP = 2.0


def check_diagnosable(problem: Problem) -> None:
    if problem.target.task not in ("regression", "classification"):
        raise InvalidInput(
            f"Only regression and classification can be diagnosed, and this model does "
            f"{problem.target.task}. Use a `search` job to compare its settings."
        )


def diagnose(problem: Problem, request_for: RequestFor, run: Run) -> dict[str, Any]:
    splits = _splits(problem, run)
    (base,) = run_trials(
        [problem], splits, lambda fold: (Measure.of(fold), fold.tested), run.part(0, 0.05)
    )
    if base.error:
        raise InvalidInput(f"The model cannot be refitted on part of its rows. {base.error}")
    folds, outcome = (
        [each for each, _ in base.folds],
        Outcome.joined([each for _, each in base.folds]),
    )
    own, yardstick = Measure.pooled(folds), _yardstick(outcome)
    curve = _learning_curve(problem, splits, run.part(0.05, 0.3)) | {1.0: folds}
    tried = try_fewer_features(problem, splits, run.part(0.3, 0.45))
    tried += try_remedies(problem, splits, run.part(0.45, 1))
    helpful = [each for each in tried if yardstick.improves(own, each.measure)]
    helpful.sort(key=lambda each: each.measure.validation)
    more_data = _more_data(own, curve, yardstick)
    verdict, reason = _verdict(own, helpful, tried, more_data["would_help"], yardstick)
    metrics = outcome.scorecard.metrics()
    if note := flattery_note(outcome.scorecard, metrics):
        run.note(note)
    errors = analyse_errors(outcome, splits[0].test.table) | threshold_curves(outcome.scorecard)
    advice = remedy_advice(own, helpful, yardstick, request_for)
    advice += threshold_advice(problem, outcome, errors, request_for, run)
    return {
        "verdict": verdict,
        "reason": reason,
        "metric": yardstick.metric,
        "baseline": yardstick.shown(yardstick.baseline),
        "metrics": {"validation": metrics},
        "advice": sorted(advice, key=lambda each: -each["gain"]),
        "more_data": more_data,
        "learning_curve": [
            {"rows": Measure.pooled(each).train_rows} | yardstick.point(each)
            for each in curve.values()
        ],
        "validation_curve": _validation_curve(tried, yardstick),
        "tried": [{"action": each.remedy.action} | yardstick.point(each.folds) for each in tried],
        "errors": errors,
    }


def _splits(problem: Problem, run: Run) -> list[Split]:
    """Rows that the model's own validation tests on stay out, so advice can be tested on them."""
    quiet = run.trial(0, 0)
    method: Validation = choose_validation(problem, quiet)
    if isinstance(method, KFold):
        return split(problem, problem.examples, method, quiet)
    chosen = design(problem, quiet, method)
    if (
        isinstance(method, Holdout)
        and chosen.test
        and problem.examples.count <= _MOST_ROWS_FOR_FOLDS
    ):
        return split(problem, chosen.test.train, KFold(group=method.group), quiet)
    return chosen.choosing


def _yardstick(outcome: Outcome) -> Yardstick:
    if outcome.target.classes:
        return Yardstick("brier", float(1 - outcome.typical @ outcome.typical) / 2)
    spread = np.average(np.square(outcome.y - outcome.typical), weights=outcome.weights)
    return Yardstick("rmse", float(spread))


def _learning_curve(problem: Problem, splits: list[Split], run: Run) -> dict[float, list[Measure]]:
    """By share of the training rows. A lone split is drawn from several times, for the spread."""
    random = run.random()
    curve: dict[float, list[Measure]] = {}
    small = problem.examples.count <= _MOST_ROWS_FOR_FOLDS
    drawn_from = splits * _DRAWS_FOR_SPREAD if small and len(splits) == 1 else splits
    for number, share in enumerate(_CURVE_SHARES):
        smaller = []
        for train, test in drawn_from:
            classes = train.y[train.rows] if problem.target.classes else None
            kept = ~hold_out(len(train.rows), 1 - share, classes, random)
            smaller.append(Split(train.only(train.rows[kept]), test))
        if min(each.train.count for each in smaller) >= _FEWEST_CURVE_ROWS:
            part = run.part(number / len(_CURVE_SHARES), (number + 1) / len(_CURVE_SHARES))
            (trial,) = run_trials([problem], smaller, Measure.of, part)
            curve |= {share: trial.folds} if trial.folds else {}
    return curve


def _more_data(
    own: Measure, curve: dict[float, list[Measure]], yardstick: Yardstick
) -> dict[str, Any]:
    """Takes variance to fall as 1/rows. Doubling the rows can close half the gap at most."""
    variances = [
        (np.median([each.validation for each in folds]) - own.validation) / (1 / share - 1)
        for share, folds in curve.items()
        if _LEAST_SHARE_TO_EXTRAPOLATE <= share < 1
    ]
    gain = float(np.clip(np.mean(variances or 0), 0, max(own.validation - own.train, 0))) / 2
    return {
        "would_help": yardstick.matters(own.validation, own.validation - gain),
        "estimated_gain": yardstick.shown(own.validation) - yardstick.shown(own.validation - gain),
        "rows": 2 * own.train_rows,
    }


def _verdict(
    own: Measure, helpful: list[Tried], tried: list[Tried], rows_help: bool, yardstick: Yardstick
) -> tuple[str, str]:
    train, validation = yardstick.worded(own.train), yardstick.worded(own.validation)
    errors = f"The {yardstick.metric} is {train} on training rows and {validation} on others"
    if helpful:
        best = yardstick.worded(helpful[0].measure.validation)
        reached = f"{errors}, and a remedy reaches {best}"
        if any(each.remedy.kind == "solver" and is_bias(own, each) for each in helpful):
            return "high_bias", f"{reached}. Training stopped before it had fitted its own rows."
        if is_bias(own, helpful[0]):
            return "high_bias", f"{reached}. The model is too simple to fit even its own rows."
        return "high_variance", f"{reached}. The model fits noise in its training rows."
    halved = any(_WIDE_GAP * each.measure.validation < own.validation for each in tried)
    wide = own.validation > _WIDE_GAP * own.train and yardstick.matters(own.validation, own.train)
    if wide and (rows_help or halved):
        return "high_variance", f"{errors}. The model fits noise in its few rows; add more."
    return "good_fit", (
        f"{errors}, and neither a simpler nor a more flexible model is clearly better. "
        "What remains looks like noise: only new features would lower it."
    )


def _validation_curve(tried: list[Tried], yardstick: Yardstick) -> dict[str, Any]:
    setting, points = None, []
    for each in tried:
        if each.remedy.kind == "dial":
            ((setting, value),) = each.remedy.changes.items()
            points.append({"value": value} | yardstick.point(each.folds))
    return {"setting": setting, "points": points}
