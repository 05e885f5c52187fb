"""A dataset's histograms and scatter plot."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from app.arrays import Vector
from app.datasets.service import load
from app.gallery.dimensions import (
    MOST_POINTS,
    Classes,
    Dimension,
    by_association,
    classes_of,
    dimensions,
    indicators,
    named,
    pair,
    sample_caption,
    sampled,
)
from app.gallery.plot import Plot
from app.plots.axis import Axis
from app.plots.bars import bars, histogram
from app.plots.chart import Chart, Place
from app.plots.points import density, points
from app.plots.style import short
from app.storage.store import Store
from app.tables.table import Column, Table

_MOST_PANELS, _PANELS_ACROSS = 12, 3
_MOST_BARS, _MOST_BARS_IN_PANEL = 24, 6
# A narrow vector's entries each get a panel, and a wider one's share one.
_MOST_SEPARATE_ENTRIES = 4
_TARGET_NAMES = ("y", "label", "target", "class")
# Beyond this, a density of all the rows shows more than a marked sample does.
_MOST_MARKED_ROWS = 40_000


def plots(store: Store, reference: str) -> Iterator[Plot]:
    row, table = load(store, reference)
    draw = partial(_histograms, row.name, table)
    yield Plot("histogram", "How each column's values are spread.", draw, ("column",))
    if len(dimensions(table.schema)) > 1:
        draw = partial(_scatter, table)
        yield Plot("scatter", "One column against another.", draw, ("x", "y", "color"))


def _histograms(dataset: str, table: Table, column: str | None = None) -> Chart:
    shown: list[Column | Dimension] = []
    if column is not None:
        shown.append(named("column", column, dimensions(table.schema) | table.schema.by_name))
    else:
        for each in table.schema.columns:
            separate = 0 < each.width <= _MOST_SEPARATE_ENTRIES
            shown += [Dimension(each, at) for at in range(each.width)] if separate else [each]
    count = min(len(shown), _MOST_PANELS)
    across = 2 if count == 4 else min(count, _PANELS_ACROSS)
    down = -(-count // across)
    size = (8, 5) if count == 1 else (3.8 * across, 2.4 * down + 0.8)
    chart = Chart(f"{dataset}: {table.rows:,} row{'s' * (table.rows != 1)}", size)
    if len(shown) > count:
        chart.note(f"The first {count} of {len(shown):,} columns. Ask for another as column.")
    for number, subject in enumerate(shown[:count], 1):
        _panel(chart, table, subject, (down, across, number))
    return chart


def _panel(chart: Chart, table: Table, subject: Column | Dimension, place: Place) -> None:
    alone = place[:2] == (1, 1)
    name = short(subject.name, 50 if alone else 22)
    values, axis = _measured(table, subject, name)
    known = values[~np.isnan(values)]
    counted = "Entries" if isinstance(subject, Column) and subject.width else "Rows"
    if axis.levels:
        names, counts = _commonest(axis.levels, known, _MOST_BARS if alone else _MOST_BARS_IN_PANEL)
        names = [short(each, 40 if alone else 14) for each in names]
        bars(chart, Axis(levels=names), Axis(f"Rows by {name}", "whole"), counts, place=place)
    elif remote := histogram(chart, axis, counted, known, place):
        chart.note(f"{name}: {remote:,} far beyond the axis.")
    if missing := len(values) - len(known):
        chart.axes.set_title(f"{missing:,} missing", loc="right", size=8)


def _measured(table: Table, subject: Column | Dimension, name: str) -> tuple[Vector, Axis]:
    """The numbers to count, and what they are."""
    if isinstance(subject, Dimension):
        return subject.values(table), Axis(name)
    if subject.type == "text":
        lengths = [np.nan if text is None else len(text) for text in table.texts[subject.name]]
        return np.array(lengths, float), Axis(f"{name} (characters)", "whole")
    if subject.type == "vector":
        vectors = table.vectors[subject.name]
        values = vectors.ravel() if isinstance(vectors, np.ndarray) else vectors.data
        return values, Axis(f"{name} ({'stored' if subject.sparse else 'all'} entries)")
    values = table.values(subject.name)
    kind = Dimension(subject).axis(values[:MOST_POINTS]).kind
    return values, Axis(name, kind, subject.levels)


def _commonest(
    levels: Sequence[object], codes: Vector, room: int
) -> tuple[list[object], list[int]]:
    counts = np.bincount(codes.astype(np.int64), minlength=len(levels))
    order = np.argsort(-counts, kind="stable")
    if len(order) <= room + 1:
        return [levels[code] for code in order], counts[order].tolist()
    names = [*(levels[code] for code in order[:room]), f"({len(order) - room:,} more)"]
    return names, [*counts[order[:room]].tolist(), int(counts[order[room:]].sum())]


def _scatter(
    table: Table, x: str | None = None, y: str | None = None, color: str | None = None
) -> Chart:
    """By default, the two columns that tell most about what looks like the target."""
    known, names = dimensions(table.schema), table.schema.names
    target = next((name for name in names if name.casefold() in _TARGET_NAMES), names[-1])
    marks_by_default = len(known) > 2 and target not in (x, y) and table.rows <= _MOST_MARKED_ROWS
    classes = classes_of(table, color, [target] * marks_by_default)
    across, up = pair(known, x, y, lambda: _ranked(table, known, classes, y or x or target))
    xs, ys = across.values(table), up.values(table)
    chart = Chart(f"{short(up.name, 30)} against {short(across.name, 30)}")
    chart.panel(across.axis(xs), up.axis(ys))
    if classes:
        rows, chances = sampled(table.rows, classes.codes)
        chart.note(sample_caption(chances, table.rows, "rows"))
        chart.key_title = classes.column
        points(chart, xs[rows], ys[rows], classes.codes[rows], classes.names)
    elif table.rows > MOST_POINTS:
        density(chart.note(f"All {table.rows:,} rows."), xs, ys)
    else:
        points(chart, xs, ys)
    return chart


def _ranked(
    table: Table, known: dict[str, Dimension], classes: Classes | None, subject: str
) -> list[Dimension]:
    rows, _ = sampled(table.rows, classes.codes if classes else None)
    sample, candidates = table.take(rows), list(known.values())
    if classes:
        outcomes = indicators(classes.codes[rows])
    else:
        outcomes = known.get(subject, candidates[-1]).values(sample)[:, None]
    marks = classes.column if classes else None
    ranked = by_association(candidates, sample, outcomes)
    return sorted(ranked, key=lambda each: (each.name == marks, each.is_coarse(sample)))
