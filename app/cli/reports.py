"""The service's answers as lines for people."""

from collections.abc import Callable, Iterator
from typing import Any

from app.cli.arguments import flag_hints
from app.cli.client import Document
from app.cli.terminal import spelled, table

_MOST_ROWS = 12
_WORDS_SHOWN = 5
_ROUNDING_ERROR = 1e-14
_SPLITS = ("test", "validation", "train")
_CELLS: dict[str, Callable[[Document], Any]] = {
    "columns": lambda item: len(item["columns"]),
    "algorithm": lambda item: item["algorithm"]["name"],
    "created": lambda item: item["created_at"][:19] + "Z",
    "model": lambda item: item["request"].get("model"),
    "progress": lambda item: f"{item['progress']:.0%}",
}
_VERSION = ("name", "version", "algorithm", "target", "examples_seen", "live", "aliases", "created")
_LISTED = {
    "datasets": ("name", "id", "rows", "columns", "created"),
    "models": _VERSION,
    "versions": _VERSION,
    "jobs": ("id", "kind", "model", "status", "progress", "created"),
    "algorithms": ("name", "tasks", "online"),
}


def counted_rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def listing(kind: str, items: list[Document]) -> list[str]:
    if not items:
        return [f"There are no {kind}."]
    fields = _LISTED[kind]
    rows = [[_CELLS[key](item) if key in _CELLS else item[key] for key in fields] for item in items]
    return table(fields, rows)


def dataset(uploaded: Document) -> Iterator[str]:
    yield f"Stored {uploaded['name']}: {counted_rows(uploaded['rows'])}."
    rows = [[each["name"], each["type"], each["missing"]] for each in uploaded["columns"]]
    yield from _section(["column", "type", "missing"], rows)
    yield from notes(uploaded)


def training(result: Document, model: Document) -> Iterator[str]:
    name = f"{result['model']}@{result['version']}"
    target = f" to predict {model['target']}" if model["target"] else ""
    rows = counted_rows(model["examples_seen"])
    yield f"Trained {name}: {result['algorithm']} on {rows}{target}."
    yield from _metrics(result["metrics"])
    if model.get("positive") is not None:
        yield f'Precision, recall and f1 speak of "{spelled(model["positive"])}".'
    yield from _confusion(result["metrics"].get("test", {}))
    yield from _learned(model["summary"])
    yield from _words(model)
    yield from notes(result)
    yield from ("", f"Next: fitserve predict {name} FILE")
    if model["task"] in ("regression", "classification"):
        yield f"      fitserve diagnose {name}"


def diagnosis(result: Document) -> Iterator[str]:
    yield f"{result['model']}@{result['version']}: {result['verdict'].replace('_', ' ')}"
    yield result["reason"]
    curve = [[each["rows"], each["train"], each["validation"]] for each in result["learning_curve"]]
    yield from _section(["rows", f"train {result['metric']}", "held out"], curve)
    more = result["more_data"]
    gain = f"gain about {spelled(more['estimated_gain'])}" if more["would_help"] else "not help"
    yield from ("", f"Twice the rows would {gain}.")
    for place, advice in enumerate(result["advice"], 1):
        yield from ("", f"{place}. {advice['action']}", f"   {advice['reason']}")
    slices = [
        [each["column"], each["value"], each["rows"], each["error"]]
        for each in result["errors"]["slices"]
    ]
    yield from _section(["weak at", "value", "rows", result["errors"]["slice_metric"]], slices)
    yield from notes(result)


def feeding(result: Document) -> Iterator[str]:
    yield (
        f"{result['model']}@{result['version']} learned {counted_rows(result['learned'])}, "
        f"and has seen {result['examples_seen']:,}."
    )
    rows = [[key, value, result["recent"].get(key)] for key, value in result["metrics"].items()]
    yield from _section(["metric", "overall", "recent"], rows)
    yield from notes(result)


def notes(answer: Document) -> list[str]:
    lines = [f"Note: {note}" for note in answer["notes"]]
    return ["", *lines, *flag_hints(lines)] if lines else []


def _metrics(metrics: Document) -> list[str]:
    columns = {split: metrics[split] for split in _SPLITS if metrics.get(split)}
    if baselines := [scores["baseline"] for scores in columns.values() if "baseline" in scores]:
        columns["baseline"] = baselines[0]
    names = {
        name: None
        for scores in columns.values()
        for name, value in scores.items()
        if isinstance(value, int | float)
    }
    rows = [[name, *(_score(scores.get(name)) for scores in columns.values())] for name in names]
    return _section(["metric", *columns], rows)


def _score(value: float | None) -> float | None:
    """What rounding errors leave of a zero is zero."""
    return 0 if value and abs(value) < _ROUNDING_ERROR else value


def _confusion(scores: Document) -> list[str]:
    matrix, classes = scores.get("confusion_matrix", []), scores.get("classes", [])
    if len(classes) > _MOST_ROWS:
        return []
    # A last row, beyond the classes, holds those that training never saw.
    labels = [*map(spelled, classes), "(other)"]
    rows = [[label, *row[: len(classes)]] for label, row in zip(labels, matrix, strict=False)]
    return _section(["actual \\ predicted", *classes], rows)


def _words(model: Document) -> list[str]:
    words = model["summary"].get("telling_words")
    if not words or len(model.get("classes") or []) != 2:
        return []
    leanings = list(zip(words["for"], words["against"], strict=True))[:_WORDS_SHOWN]
    return _section([f"words for {spelled(model['positive'])}", "against"], leanings)


def _learned(summary: Document) -> list[str]:
    if "importances" in summary:
        return _section(["feature", "importance"], list(summary["importances"].items()))
    if isinstance(summary.get("intercept"), float):
        weights = [["(intercept)", summary["intercept"]], *summary.get("coefficients", {}).items()]
        return _section(["feature", "coefficient"], weights) if len(weights) <= _MOST_ROWS else []
    if "sizes" in summary:
        return _section(["cluster", "rows"], list(enumerate(summary["sizes"])))
    shares = list(enumerate(summary.get("explained_variance_ratio", []), 1))
    return _section(["component", "share of variance"], shares)


def _section(header: list[Any], rows: list[Any]) -> list[str]:
    more = [f"and {len(rows) - _MOST_ROWS:,} more"] if len(rows) > _MOST_ROWS else []
    return ["", *table(header, rows[:_MOST_ROWS]), *more] if rows else []
