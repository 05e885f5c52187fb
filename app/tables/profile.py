"""What each column of a table holds, in a few figures."""

import math
from typing import Any

import numpy as np

from app.arrays import Array, Design, Vector
from app.tables.dates import moment_text
from app.tables.rows import all_levels
from app.tables.table import Column, Table

_COMMONEST_SHOWN = 5
_BLOCK = 2**15
# Squares of values between these neither overflow nor vanish.
_SAFE_MAGNITUDES = 1e-100, 1e100


def profile(table: Table) -> list[dict[str, Any]]:
    return [
        {"name": column.name, "type": column.type, **_figures(table, column)}
        for column in table.schema.columns
    ]


def _figures(table: Table, column: Column) -> dict[str, Any]:
    if column.type == "text":
        return _text_figures(table.texts[column.name])
    if column.type == "vector":
        return _vector_figures(table.vectors[column.name])
    values = table.values(column.name)
    if column.type in ("category", "boolean"):
        return _level_figures(values, all_levels(table, column.name))
    figures = _number_figures(values)
    if column.type == "number":
        return figures
    ends = {
        end: None if figures[end] is None else moment_text(figures[end], column.time_of_day)
        for end in ("min", "max")
    }
    return {"missing": figures["missing"], **ends}


def _number_figures(values: Vector) -> dict[str, Any]:
    least = float(values.min(initial=math.inf))
    known = values[~np.isnan(values)] if math.isnan(least) else values
    missing = len(values) - len(known)
    if not len(known):
        return {"missing": missing, "mean": None, "std": None, "min": None, "max": None}
    least, greatest = float(known.min()) if missing else least, float(known.max())
    magnitude = max(-least, greatest)
    unit = 1.0 if _SAFE_MAGNITUDES[0] < magnitude < _SAFE_MAGNITUDES[1] else magnitude or 1.0
    scaled = known if unit == 1 else known / unit
    mean = float(scaled.sum()) / len(known)
    squares = 0.0
    for start in range(0, len(known), _BLOCK):
        deviations = scaled[start : start + _BLOCK] - mean
        squares += float(np.einsum("i,i", deviations, deviations))
    std = unit * math.sqrt(squares / max(len(known) - 1, 1))
    return {"missing": missing, "mean": unit * mean, "std": std, "min": least, "max": greatest}


def _level_figures(codes: Vector, levels: list[Any]) -> dict[str, Any]:
    known = codes[~np.isnan(codes)].astype(np.int64)
    counts = np.bincount(known, minlength=len(levels))
    commonest = np.argsort(-counts, kind="stable")[:_COMMONEST_SHOWN]
    return {
        "missing": len(codes) - len(known),
        "distinct": int(np.count_nonzero(counts)),
        "top": [{"value": levels[at], "count": int(counts[at])} for at in commonest if counts[at]],
    }


def _text_figures(texts: Array) -> dict[str, Any]:
    lengths = [len(text) for text in texts if text is not None]
    mean_length = sum(lengths) / len(lengths) if lengths else None
    return {"missing": len(texts) - len(lengths), "mean_length": mean_length}


def _vector_figures(vectors: Design) -> dict[str, Any]:
    width = vectors.shape[1]
    if isinstance(vectors, np.ndarray):
        figures = _number_figures(vectors.reshape(-1))
        incomplete = int(np.isnan(vectors).any(axis=1).sum()) if figures["missing"] else 0
        return figures | {"missing": incomplete, "width": width, "sparse": False}
    return {"missing": 0, "width": width, "sparse": True, "stored": int(vectors.nnz)}
