"""Values over a plane: regions, borders and contours. `x`, `y` and the values share one shape."""

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from app.arrays import Array, Matrix, Vector
from app.plots.chart import Chart
from app.plots.style import BLUE, INK, amount, colour

_TINT = 0.11
# Shares of the axes.
_LABEL_MARGIN, _LABEL_SIZE = 0.06, (0.12, 0.05)


def regions(chart: Chart, x: Matrix, y: Matrix, leads: dict[int, Matrix]) -> None:
    """Tints where each group's lead over the others is above zero."""
    chart.axes.grid(False)
    for group, lead in leads.items():
        tint = [to_rgba(colour(group), _TINT)]
        chart.axes.contourf(x, y, lead, [0, np.inf], colors=tint, zorder=0)


def border(
    chart: Chart, x: Matrix, y: Matrix, surfaces: list[Array], label: str, dashed: bool = False
) -> None:
    """Where each surface crosses zero, if any does."""
    crossing = [each for each in surfaces if np.nanmin(each) < 0 < np.nanmax(each)]
    style, width = ("--", 1.0) if dashed else ("-", 1.6)
    for each in crossing:
        chart.axes.contour(
            x, y, each, [0], colors=INK, linestyles=style, linewidths=width, zorder=4
        )
    if crossing:
        chart.key(Line2D([], [], color=INK, ls=style, lw=width), label)


def contours(
    chart: Chart, x: Matrix, y: Matrix, values: Matrix, levels: Vector, label: str
) -> None:
    """Each line carries its own number, so no colour needs reading."""
    levels = np.unique(levels[(levels > np.nanmin(values)) & (levels < np.nanmax(values))])
    if not len(levels):
        return
    chart.axes.grid(False)
    lines = chart.axes.contour(
        x, y, values, levels, colors=BLUE, linewidths=0.8, linestyles="-", zorder=1
    )
    _number(chart, levels, [np.asarray(path.vertices) for path in lines.get_paths()])
    chart.key(Line2D([], [], color=BLUE, lw=0.8), label)


def _number(chart: Chart, levels: Vector, lines: list[Matrix]) -> None:
    """At the highest free point in view. matplotlib's own labels often land beyond the axes."""
    low, high = np.array([chart.x.limits, chart.y.limits]).T
    taken = [np.array([0.5, 0.5])]
    for level, line in zip(levels, lines, strict=True):
        places = (line - low) / (high - low)
        free = (np.abs(places - 0.5) < 0.5 - _LABEL_MARGIN).all(axis=1)
        for other in taken:
            free &= (np.abs(places - other) > _LABEL_SIZE).any(axis=1)
        if free.any():
            taken.append(places[free][places[free, 1].argmax()])
            style = {"ha": "center", "va": "center", "size": 8, "color": BLUE, "zorder": 1}
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            x, y = low + taken[-1] * (high - low)
            chart.axes.text(x, y, amount(level), style, bbox=box)
