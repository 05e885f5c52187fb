"""Plots of what a job found. A job that trained a model has that model's plots too."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from app.errors import NotFound
from app.gallery import models, scores
from app.gallery.plot import Plot
from app.gallery.stored import StoredModel
from app.plots.axis import Axis, falling_kind
from app.plots.bars import bars
from app.plots.chart import Chart
from app.plots.lines import curve, guide, highlight
from app.plots.style import amount, short
from app.storage.store import Store

Result = dict[str, Any]

_RATE = "algorithm.learning_rate"
_MOST_CURVES = 12
_OUT_OF_SIGHT = 3
_SIDES = {"train": "Training rows", "validation": "Held-out rows"}
_SPREAD = "Bands are one standard deviation over the splits."


def plots(store: Store, result: Result) -> Iterator[Plot]:
    model = _model_of(store, result)
    about = model.document if model else {}
    trials = [each for each in result.get("trials", []) if each["score"] is not None]
    offered = [
        ("elbow", "Distortion and silhouette for each k.", _elbow, "elbow" in result),
        (
            "learning_rates",
            "The cost by iteration at each learning rate.",
            _learning_rates,
            any(each.get("cost") for each in trials),
        ),
        ("trials", "The validation score of each trial.", _trials, trials),
        ("leaderboard", "What `auto` tried, best first.", _leaderboard, "leaderboard" in result),
        ("learning_curve", "Error as rows are added.", _learning_curve, "learning_curve" in result),
        (
            "validation_curve",
            "Error as the main setting changes.",
            _validation_curve,
            result.get("validation_curve", {}).get("points"),
        ),
        ("importances", "How much each feature matters.", _importances, "importances" in result),
        ("ceiling", "The score as each stage is made perfect.", _ceiling, "stages" in result),
    ]
    for name, description, draw, available in offered:
        if available:
            yield Plot(name, description, partial(draw, result))
    metrics = result.get("metrics", {})
    if "errors" in result:
        yield from scores.plots(metrics["validation"], result["errors"], "held-out", about)
    elif not metrics.keys() & {"train", "validation"}:
        yield from scores.plots(metrics, {}, "evaluated", about)
    elif model and about["metrics"] == metrics:  # else its name and number have been used again
        yield from models.plots(model)


def _model_of(store: Store, result: Result) -> StoredModel | None:
    with suppress(NotFound):
        if "version" in result:
            return StoredModel.find(store, f"{result['model']}@{result['version']}")
    return None


def _setting(path: str) -> str:
    return path.removeprefix("algorithm.").removeprefix("prepare.")


def _value(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_value(each)}" for key, each in value.items() if key != "name")
    return amount(value, 3) if isinstance(value, float) else str(value)


def _settings(settings: Result) -> str:
    return ", ".join(f"{_setting(path)}={_value(value)}" for path, value in settings.items())


def _elbow(result: Result) -> Chart:
    bend, found = result["elbow"]["k"], result["elbow"]["curve"]
    ks, distortions, silhouettes = (
        [each[key] for each in found] for key in ("k", "distortion", "silhouette")
    )
    chart = Chart(f"The elbow is at k = {bend}" if bend else "There is no clear elbow", (8, 6))
    clusters = Axis("Clusters (k)", "whole", limits=(ks[0] - 0.5, ks[-1] + 0.5))
    chart.panel(clusters, Axis("Distortion"), (2, 1, 1))
    curve(chart, ks, distortions)
    if bend:
        highlight(chart, bend, distortions[ks.index(bend)], "Elbow")
    chart.panel(clusters, Axis("Silhouette"), (2, 1, 2))
    curve(chart, ks, silhouettes, group=2)
    kept = result["best"]["algorithm.k"]
    return chart.note(f"A higher silhouette means clearer clusters. The search kept k = {kept}.")


def _learning_rates(result: Result) -> Chart:
    trials = sorted(result["trials"], key=lambda each: each["settings"][_RATE] or 0)
    fitted = [each for each in trials if each.get("cost")]
    shown = fitted[:: -(-len(fitted) // _MOST_CURVES)]
    costs = [np.array(each["cost"], float) for each in shown]
    chart = Chart("Cost at each learning rate")
    chart.panel(Axis("Iteration", "whole"), Axis("Cost", falling_kind(np.concatenate(costs))))
    chart.key_title = "learning_rate"
    for group, (trial, cost) in enumerate(zip(shown, costs, strict=True)):
        others = dict(trial["settings"])
        rate = _value(others.pop(_RATE))
        curve(chart, range(1, len(cost) + 1), cost, f"{rate} {_settings(others)}".strip(), group)
    chart.note("The first iterations, on the first split.")
    if len(shown) < len(fitted):
        chart.note(f"{len(shown)} of {len(fitted)} trials are shown.")
    if failed := [_value(each["settings"][_RATE]) for each in trials if "error" in each]:
        chart.note(f"Rates that diverged or failed: {', '.join(dict.fromkeys(failed))}.")
    return chart


def _trials(result: Result) -> Chart:
    """A curve over the one setting that varied, or else the best trials as bars."""
    trials = [each for each in result["trials"] if each["score"] is not None]
    best = next((each for each in trials if each["settings"] == result["best"]), trials[0])
    varied = [
        path
        for path, value in best["settings"].items()
        if any(each["settings"].get(path) != value for each in trials)
    ]
    values = [each["settings"].get(varied[0]) for each in trials] if len(varied) == 1 else [None]
    if not all(isinstance(value, int | float) for value in values):
        trials.sort(key=lambda each: abs(each["score"] - best["score"]))
        names = [_settings(each["settings"]) for each in trials]
        return _ranking("Trials, best first", names, trials, result["metric"])
    (path,) = varied
    trials.sort(key=lambda each: each["settings"][path])
    chart = Chart(f"Validation {result['metric']} by {_setting(path)}").note(_SPREAD)
    levels = [_value(each["settings"][path]) for each in trials]
    chart.panel(Axis(_setting(path), levels=levels), Axis(result["metric"]))
    found, spreads = ([each[key] for each in trials] for key in ("score", "spread"))
    curve(chart, range(len(trials)), found, spread=spreads)
    highlight(chart, trials.index(best), best["score"], f"Best: {_value(best['settings'][path])}")
    return chart


def _leaderboard(result: Result) -> Chart:
    entries = result["leaderboard"]
    names = [f"{place}. {each['algorithm']}" for place, each in enumerate(entries, 1)]
    return _ranking("Leaderboard", names, entries, result["metric"])


def _ranking(title: str, names: list[str], trials: list[Result], metric: str) -> Chart:
    chart = Chart(title).note("Whiskers are one standard deviation over the splits.")
    found, spreads = ([each.get(key) for each in trials] for key in ("score", "spread"))
    bars(chart, Axis(levels=names), Axis(f"Validation {metric}"), found, spreads)
    return chart


def _learning_curve(result: Result) -> Chart:
    found = result["learning_curve"]
    chart = Chart(f"Learning curve: {result['verdict'].replace('_', ' ')}")
    rows = [each["rows"] for each in found]
    return _errors(chart, Axis("Rows trained on", "whole"), rows, found, result)


def _validation_curve(result: Result) -> Chart:
    setting = _setting(result["validation_curve"]["setting"])
    found = result["validation_curve"]["points"]
    across = Axis(setting, levels=[_value(each["value"]) for each in found])
    chart = Chart(f"Validation curve for {setting}")
    return _errors(chart, across, list(range(len(found))), found, result)


def _errors(chart: Chart, across: Axis, x: list[int], found: list[Result], result: Result) -> Chart:
    baseline = result["baseline"]
    held_out = np.array([each["validation"] for each in found], float)
    worst = np.nanmax(held_out)
    # An unpenalised fit to few rows can be wrong by far more than doing nothing is.
    wild = worst > _OUT_OF_SIGHT * baseline and falling_kind(held_out) == "log"
    floor = np.nanmin(held_out) / 100 if wild else 0.0
    chart.panel(across, Axis(f"Error ({result['metric']})", "log" if wild else "amount"))
    chart.note(_SPREAD)
    for group, (side, label) in enumerate(_SIDES.items()):
        errors = np.maximum(np.array([each[side] for each in found], float), floor)
        curve(chart, x, errors, label, group, [each[f"{side}_spread"] for each in found])
    if wild:
        chart.note(f"Errors below {amount(floor, 2)} are drawn at that height.")
    else:
        chart.axes.set_ylim(bottom=-worst / 40)
    if baseline > _OUT_OF_SIGHT * worst:
        return chart.note(f"Doing nothing scores {amount(baseline)}.")
    guide(chart, [x[0], x[-1]], [baseline] * 2, "Doing nothing")
    return chart


def _importances(result: Result) -> Chart:
    names, found, spreads = (
        [each[key] for each in result["importances"]] for key in ("feature", "importance", "spread")
    )
    chart = Chart(f"What matters to {short(result['model'], 40)}")
    lengths = Axis(f"Harm done by shuffling the feature ({result['importance_metric']})")
    bars(chart, Axis(levels=names), lengths, found, spreads)
    return chart


def _ceiling(result: Result) -> Chart:
    stages, best = result["stages"], result["work_on"]
    names = [f"+ {short(each['stage'], 24)} ({each['gain'] or 0:+.3f})" for each in stages]
    found = [result["overall"], *(each["score_if_perfect"] for each in stages)]
    chart = Chart(f"Most is to be gained at {best}" if best else "No stage has anything to gain")
    bars(chart, Axis(levels=["As it is", *names]), Axis(f"End-to-end {result['metric']}"), found)
    return chart.note("Each bar makes one more stage perfect. Its gain is in brackets.")
