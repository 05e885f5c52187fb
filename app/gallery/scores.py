"""Plots of how a classifier scored, which models and jobs share."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from app.gallery.plot import Plot
from app.plots.axis import Axis
from app.plots.bars import confusion
from app.plots.chart import Chart
from app.plots.lines import curve, guide, highlight
from app.plots.style import amount, short

_SHARES = (-0.02, 1.02)
_SQUARE = (7.5, 5)


def plots(
    metrics: dict[str, Any], curves: dict[str, Any], rows: str, about: dict[str, Any]
) -> Iterator[Plot]:
    """`rows` says which were scored, and `about` is the model's document, if it still exists."""
    scored = f"On {metrics.get('rows', 0):,} {rows} rows."
    if "confusion_matrix" in metrics:
        draw = partial(_confusion, metrics, about.get("target") or "class", scored)
        yield Plot("confusion_matrix", "Which classes are taken for which.", draw)
    if "roc" in curves:
        positive = "the positive class"
        if about.get("positive") is not None:
            positive = f"{short(about['target'], 20)} = {short(about['positive'], 20)}"
        draw = partial(_roc, curves, metrics, positive, scored)
        yield Plot("roc", "Finds against false alarms, at every threshold.", draw)
        draw = partial(_precision_recall, curves, positive, scored)
        yield Plot("precision_recall", "Precision against recall, at every threshold.", draw)


def _confusion(metrics: dict[str, Any], target: str, scored: str) -> Chart:
    counts = np.array(metrics["confusion_matrix"], float)
    classes = [*metrics["classes"], "(unseen)"][: len(counts)]
    title = f"Confusion matrix: {metrics['accuracy']:.1%} right"
    return confusion(title, short(target, 36), classes, counts).note(scored)


def _roc(curves: dict[str, Any], metrics: dict[str, Any], positive: str, scored: str) -> Chart:
    chart = Chart(f"ROC curve for {positive}", _SQUARE).note(scored)
    chart.panel(
        Axis("False positive rate", "share", limits=_SHARES),
        Axis("True positive rate (recall)", "share", limits=_SHARES),
    )
    false, true = curves["roc"]["false_positive_rate"], curves["roc"]["true_positive_rate"]
    curve(chart, [0, *false], [0, *true], f"Model: area {metrics['roc_auc']:.3f}")
    guide(chart, [0, 1], [0, 1], "Chance")
    return chart


def _precision_recall(curves: dict[str, Any], positive: str, scored: str) -> Chart:
    best = curves["best_threshold"]
    chart = Chart(f"Precision and recall for {positive}", _SQUARE).note(scored)
    chart.note(f"The best F1 is at a threshold of {amount(best['threshold'], 3)}.")
    chart.panel(Axis("Recall", "share", limits=_SHARES), Axis("Precision", "share", limits=_SHARES))
    recall, precision = (curves["precision_recall"][key] for key in ("recall", "precision"))
    curve(chart, recall, precision, "Model")
    guide(chart, [0, 1], [precision[-1]] * 2, "Chance")
    highlight(chart, best["recall"], best["precision"], f"Best F1: {best['f1']:.3f}")
    return chart
