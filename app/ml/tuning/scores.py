"""Ranking trials by a metric."""

from typing import Any, Literal

import numpy as np

from app.errors import InvalidInput
from app.ml.evaluate.scorecard import Scorecard, mean_of
from app.ml.evaluate.skew import is_skewed
from app.ml.training.problem import Problem
from app.ml.tuning.clusters import silhouette
from app.ml.tuning.trials import Fold, Trial

Metric = Literal[
    "rmse", "mae", "r2", "accuracy", "precision", "recall", "f1", "roc_auc", "log_loss",
    "precision_at_10", "recall_at_10", "ndcg_at_10", "silhouette", "reconstruction_error",
]  # fmt: skip
Scores = dict[str, Any]

_MOST_COSTS = 400
_LOWER_IS_BETTER = ("rmse", "mae", "log_loss", "reconstruction_error")
_AMOUNTS: list[Metric] = ["rmse", "mae", "r2"]
_LABELS: list[Metric] = ["f1", "accuracy", "precision", "recall", "roc_auc"]
_RANKINGS: list[Metric] = ["precision_at_10", "recall_at_10", "ndcg_at_10"]


def choose_metric(problem: Problem, wanted: Metric | None) -> Metric:
    labelled = problem.target.name is not None
    offered: dict[str, list[Metric]] = {
        "regression": _AMOUNTS,
        "classification": [*_LABELS, "log_loss"],
        "anomaly": _LABELS if labelled else [],
        "recommendation": _AMOUNTS + _RANKINGS if labelled else _RANKINGS,
        "clustering": ["silhouette"],
        "projection": ["reconstruction_error"],
    }
    task = problem.target.task
    if not offered[task]:
        raise InvalidInput('Detectors can only be compared on known anomalies. Name a "target".')
    if wanted and wanted not in offered[task]:
        raise InvalidInput(f'"{wanted}" does not score {task}. Use {", ".join(offered[task])}.')
    if task == "classification" and not is_skewed(problem.typical(problem.examples)):
        return wanted or "accuracy"
    return wanted or offered[task][0]


def scores_of(fold: Fold) -> Scores:
    """The metrics that can be averaged over folds, and the first iterations' costs."""
    labelled = fold.split.test.reading.labels is not None
    found = Scorecard.on(fold.model, fold.test_data, held_out=True, labelled=labelled).metrics()
    scores = {key: value for key, value in found.items() if not isinstance(value, list)}
    if fold.model.target.task == "clustering":
        scores["silhouette"] = silhouette(fold.model.estimator, fold.test_data)
    return scores | {"cost": fold.costs[:_MOST_COSTS]}


def mean_scores(trial: Trial[Scores]) -> Scores:
    folds = [{key: fold[key] for key in fold if key != "cost"} for fold in trial.folds]
    return mean_of(folds) | {"rows": sum(fold["rows"] for fold in folds)}


def badness(trial: Trial[Scores], metric: Metric) -> tuple[float, float]:
    """Sorts the best trial first. Counts of right answers often tie, and log loss settles that."""
    if trial.error:
        return np.inf, np.inf
    scores = mean_scores(trial)
    value = scores.get(metric, np.nan) * (1 if metric in _LOWER_IS_BETTER else -1)
    return float(f"{np.nan_to_num(value, nan=1e308):.12g}"), scores.get("log_loss", 0.0)


def describe(trial: Trial[Scores], metric: Metric) -> dict[str, Any]:
    if trial.error:
        return failure(trial.problem.changes, trial.error)
    scores = mean_scores(trial)
    scores.pop("baseline", None)
    return {
        "settings": trial.problem.changes,
        "status": "succeeded",
        "score": scores.get(metric),
        "spread": np.std([fold.get(metric, np.nan) for fold in trial.folds]),
        "metrics": scores,
    } | (
        {"cost": trial.folds[0]["cost"]}
        if "algorithm.learning_rate" in trial.problem.changes
        else {}
    )


def failure(settings: dict[str, Any], error: str) -> dict[str, Any]:
    return {"settings": settings, "status": "failed", "score": None, "error": error}
