"""Rows as points or, where there are too many, as a density."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from app.arrays import Array, Mask, Matrix, Vector
from app.plots.axis import Axis, whole_bins
from app.plots.chart import Chart
from app.plots.style import INK, amount, colour, marker

_MOST_VECTOR_POINTS = 1000  # more go into an SVG as an image
_JITTER = 0.28
_DENSITY_BINS = 120
_MOST_NUMBERED_CENTROIDS = 20


def points(
    chart: Chart, x: Vector, y: Vector, groups: Array | None = None, names: Sequence[object] = ()
) -> None:
    """`groups` index `names`. Small groups are drawn last, on top."""
    _note_unseen(chart, x, y)
    if any(axis.stops and not axis.levels for axis in (chart.x, chart.y)):
        chart.note("Equal values are spread apart.")
    x, y = _jittered(chart.x, x, 0), _jittered(chart.y, y, 1)
    groups = np.zeros(len(x)) if groups is None else groups
    seen = chart.x.covers(x) & chart.y.covers(y)
    for group in range(max(len(names), 1)):
        own = seen & (groups == group)
        few = own.sum() < len(x) / 20 and len(names) == 2
        chart.axes.scatter(
            x[own],
            y[own],
            s=max(_area(len(x)), 24 * few),
            c=colour(group),
            marker=marker(group),
            alpha=0.95 if few or len(x) < 500 else 0.65,
            edgecolors="white",
            linewidths=0.3,
            zorder=3 - own.mean(),
            rasterized=len(x) > _MOST_VECTOR_POINTS,
        )
    for group, name in enumerate(names):
        chart.key(Line2D([], [], ls="", marker=marker(group), color=colour(group)), name)


def rings(chart: Chart, x: Vector, y: Vector, chosen: Mask, label: str) -> None:
    """Around some of the same points."""
    x, y = _jittered(chart.x, x, 0), _jittered(chart.y, y, 1)
    chart.axes.scatter(
        x[chosen],
        y[chosen],
        s=3.5 * _area(len(x)),
        facecolors="none",
        edgecolors=INK,
        linewidths=0.9 if chosen.sum() < 200 else 0.4,
        zorder=3,
        rasterized=len(x) > _MOST_VECTOR_POINTS,
    )
    chart.key(Line2D([], [], ls="", marker="o", ms=10, mfc="none", mec=INK), label)


def density(chart: Chart, x: Vector, y: Vector) -> None:
    """Every row counts, and a cell with just one is still plain to see."""
    _note_unseen(chart, x, y)
    seen = chart.x.covers(x) & chart.y.covers(y)
    (across, columns), (up, rows) = _cells(chart.x, x[seen]), _cells(chart.y, y[seen])
    shape = len(up) - 1, len(across) - 1
    counts = np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
    scale = LogNorm(1, max(counts.max(), 10))
    mesh = chart.axes.pcolormesh(across, up, counts, norm=scale, cmap="viridis", rasterized=True)
    numbers = FuncFormatter(lambda value, _: amount(value))
    bar = chart.figure.colorbar(mesh, label="Rows in each cell", format=numbers)
    bar.ax.yaxis.set_minor_locator(NullLocator())


def centroids(chart: Chart, path: Array) -> None:
    """`path` is (iterations, clusters, 2), and its last places are numbered."""
    if len(path) > 1:
        trails = chart.axes.plot(path[..., 0], path[..., 1], ".-", color=INK, lw=1, ms=5, zorder=4)
        chart.key(trails[0], "Path of a centroid")
    last: Matrix = path[-1]
    numbered = len(last) <= _MOST_NUMBERED_CENTROIDS
    (discs,) = chart.axes.plot(
        *last.T, "o", ms=14 if numbered else 5, mfc="white", mec=INK, zorder=5
    )
    chart.key(discs, "Centroid")
    for number, (x, y) in enumerate(last if numbered else ()):
        chart.axes.annotate(str(number), (x, y), ha="center", va="center", size=8, zorder=6)


def _area(count: int) -> float:
    return float(np.clip(600 / np.sqrt(count), 14, 42))


def _jittered(axis: Axis, values: Vector, seed: int) -> Vector:
    """Rows of one value would otherwise hide each other."""
    if len(axis.stops) < 2:
        return values
    reach = _JITTER * np.diff(axis.stops).min()
    return values + np.random.default_rng(seed).uniform(-reach, reach, len(values))


def _cells(axis: Axis, values: Vector) -> tuple[Vector, Array]:
    """The cells' edges, and each value's cell."""
    assert axis.limits
    edges = whole_bins(values, axis.limits, _DENSITY_BINS)
    cells = np.clip((values - edges[0]) / (edges[1] - edges[0]), 0, len(edges) - 2)
    return edges, cells.astype(np.int64)


def _note_unseen(chart: Chart, x: Vector, y: Vector) -> None:
    missing = np.isnan(x) | np.isnan(y)
    if missing.any():
        chart.note(f"Not drawn for lack of a value: {missing.sum():,}.")
    if remote := np.count_nonzero(~missing & ~(chart.x.covers(x) & chart.y.covers(y))):
        chart.note(f"Far beyond the axes: {remote:,}.")
