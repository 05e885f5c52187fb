"""Which plots a model has, and those that need only its history or summary."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from app.gallery import answers, descent, scores, unsupervised
from app.gallery.plot import Plot
from app.gallery.stored import StoredModel
from app.models.readers import READER
from app.plots.axis import Axis, falling_kind
from app.plots.chart import Chart
from app.plots.lines import curve
from app.plots.style import amount, short
from app.plots.trees import Node, decision_tree

_SCORED_ROWS = {"test": "held-out", "validation": "validation", "train": "training"}
_TREE_DEPTH = 4


def plots(model: StoredModel) -> Iterator[Plot]:
    if model.version.algorithm == READER:
        yield Plot("cost", "The recogniser's cost in each round.", partial(_cost, model))
        return
    if model.source:
        yield from answers.plots(model)
    yield from unsupervised.plots(model)
    if model.version.algorithm == "decision_tree":
        yield Plot("tree", "The tree's first questions.", partial(_tree, model), ("depth",))
    metrics, history = model.document["metrics"], model.history
    part = next(part for part in _SCORED_ROWS if "rows" in metrics.get(part, {}))
    (curves,) = history.get("test_curves", [{}])
    yield from scores.plots(metrics[part], curves, _SCORED_ROWS[part], model.document)
    if len(history.get("cost", [])) > 1:
        yield Plot("cost", "The cost at each iteration.", partial(_cost, model))
    yield from descent.plots(model)


def live_plots(history: dict[str, Any]) -> Iterator[Plot]:
    if len(history["cost"]):
        yield Plot("cost", "The cost of each thousand examples.", partial(_live_cost, history))


def _cost(model: StoredModel) -> Chart:
    costs = np.array(model.history["cost"], float)
    name = "Distortion" if model.version.algorithm == "kmeans" else "Cost"
    chart = Chart(f"{name} by iteration: {model.version.algorithm}")
    chart.panel(Axis("Iteration", "whole"), Axis(name, falling_kind(costs)))
    curve(chart, np.arange(1, len(costs) + 1), costs)
    return chart.note(f"It ended at {amount(costs[-1], 5)} after {len(costs):,} iterations.")


def _live_cost(history: dict[str, Any]) -> Chart:
    chart = Chart("Cost while learning online")
    chart.panel(Axis("Examples seen", "whole"), Axis("Cost", falling_kind(history["cost"])))
    curve(chart, history["examples_seen"], history["cost"])
    return chart.note("The mean over each thousand examples, scored before they were learned.")


def _tree(model: StoredModel, depth: int = _TREE_DEPTH) -> Chart:
    classes, target, summary = model.document["classes"], model.document["target"], model.summary

    def node(found: dict[str, Any], level: int) -> Node:
        rows = f"{found['rows']:,} row{'s' * (found['rows'] != 1)}"
        if "condition" in found and level < depth:
            children = [node(found[answer], level + 1) for answer in ("yes", "no")]
            question = found["condition"]
            if "threshold" in found:
                limit = found["threshold"]
                question = question.replace(f"<= {limit:.12g}", f"≤ {amount(limit, 6)}")
            return Node([f"{question}?", rows], children=children)
        answer, more = found["prediction"], " …" * ("condition" in found or "truncated" in found)
        if not classes:
            return Node([amount(answer), rows + more], 0)
        support = f"{found['probability']:.0%} of {rows}{more}"
        return Node([f"{short(target, 14)} = {short(answer, 30)}", support], classes.index(answer))

    chart = decision_tree(f"The tree for {target}", node(summary["tree"], 0))
    if summary["depth"] > depth:
        chart.note(
            f"The first {depth} of {summary['depth']} levels; … marks a branch that goes on."
        )
    return chart
