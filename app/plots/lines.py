"""Curves, and marks on them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from app.plots.chart import Chart
from app.plots.style import GREY, INK, VERMILION, colour, dashes, marker

_MOST_MARKED_POINTS = 30


def curve(
    chart: Chart,
    x: ArrayLike,
    y: ArrayLike,
    label: object = None,
    group: int = 0,
    spread: Sequence[float | None] | None = None,
) -> None:
    """A gap stands where a value is None, and a band shows the spread on either side."""
    x, y = np.array(x, float), np.array(y, float)
    shape = marker(group) if len(x) <= _MOST_MARKED_POINTS else ""
    (line,) = chart.axes.plot(x, y, color=colour(group), ls=dashes(group), marker=shape, lw=2, ms=5)
    if spread is not None:
        reach = np.array(spread, float)
        low = np.maximum(y - reach, np.nanmin(y) / 2) if chart.y.kind == "log" else y - reach
        chart.axes.fill_between(x, low, y + reach, color=colour(group), alpha=0.15, lw=0)
    if label is not None:
        chart.key(line, label)


def model_curve(chart: Chart, x: ArrayLike, y: ArrayLike, label: str) -> None:
    """Stands out from the points beneath it."""
    chart.key(chart.axes.plot(x, y, color=VERMILION, lw=2.2, zorder=4)[0], label)


def guide(chart: Chart, x: ArrayLike, y: ArrayLike, label: str) -> None:
    """Something to compare with, such as chance."""
    chart.key(chart.axes.plot(x, y, color=GREY, ls=":", lw=1.5, zorder=3)[0], label)


def threshold(chart: Chart, x: float, label: str) -> None:
    chart.key(chart.axes.axvline(x, color=INK, ls="--", lw=1.3), label)


def highlight(chart: Chart, x: float, y: float, label: str) -> None:
    (star,) = chart.axes.plot(x, y, "*", ms=16, color=VERMILION, mec="white", zorder=6)
    chart.key(star, label)


def steps(chart: Chart, x: ArrayLike, y: ArrayLike, label: str) -> None:
    """A solver's way, from a hollow square."""
    x, y = np.array(x), np.array(y)
    chart.key(chart.axes.plot(x[0], y[0], "s", color="white", mec=INK, zorder=5)[0], "Start")
    chart.key(chart.axes.plot(x, y, ".-", color=INK, lw=1, ms=4, zorder=4)[0], label)
