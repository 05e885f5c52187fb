"""Histograms, ranked bars and the confusion matrix."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.ticker import PercentFormatter

from app.arrays import Matrix, Vector
from app.plots.axis import Axis, bulk, padded, whole_bins
from app.plots.chart import Chart, Place
from app.plots.style import BLUE, INK, amount, short

_MOST_BINS = 60
_MOST_BARS = 25
_MOST_NUMBERED_CLASSES = 16
# Beside a bar this many times the usual one, the others would vanish on a plain scale.
_TOWERING = 200


def histogram(
    chart: Chart, axis: Axis, counted: str, values: Vector, place: Place = (1, 1, 1)
) -> int:
    """Draws a panel, and returns how many known values lie beyond it."""
    known = values[~np.isnan(values)]
    low, high = bulk(known)
    if high - low <= 1e-12 * abs(low):
        low, high = padded((low, low))
    shown = known[(known >= low) & (known <= high)]
    edges = whole_bins(shown, (low, high), int(np.clip(4 * len(shown) ** (1 / 3), 5, _MOST_BINS)))
    counts = np.histogram(shown, len(edges) - 1, (edges[0], edges[-1]))[0]
    towering = counts.any() and counts.max() > _TOWERING * np.median(counts[counts > 0])
    rows = Axis(f"{counted} (log scale)", "log") if towering else Axis(counted, "whole")
    rows = replace(rows, limits=(0.6 * towering, max(counts.max(), 1) * (2 if towering else 1.05)))
    chart.panel(axis, rows, place)
    chart.axes.stairs(counts, edges, fill=True, color=BLUE)
    chart.axes.vlines(edges[1:], 0, counts, color="white", lw=0.5)
    return len(known) - len(shown)


def bars(
    chart: Chart,
    names: Axis,
    lengths: Axis,
    values: Sequence[float | None],
    spreads: Sequence[float | None] | None = None,
    place: Place = (1, 1, 1),
) -> None:
    """A panel with a bar for each of the first of `names.levels`, from the top down."""
    shown = np.array(values[:_MOST_BARS], float)
    if len(values) > len(shown):
        chart.note(f"The first {len(shown)} of {len(values):,} are shown.")
    levels, limits = names.levels[: len(shown)], (len(shown) - 0.4, -0.6)
    chart.panel(lengths, replace(names, levels=levels, limits=limits), place)
    reach = None if spreads is None else np.array(spreads[: len(shown)], float)
    drawn = chart.axes.barh(range(len(shown)), shown, 0.7, xerr=reach, color=BLUE, ecolor=INK)
    chart.axes.bar_label(drawn, [amount(value) for value in shown], padding=3, size=8)
    chart.axes.margins(x=0.18 if place[1] == 1 else 0.4)


def confusion(title: str, target: str, classes: Sequence[object], counts: Matrix) -> Chart:
    """Shaded by the share of each true class, so that a rare class's mistakes show."""
    classes = [short(each, 22) for each in classes]
    side = min(4.5 + len(classes) / 8, 9.5) + max(len(str(each)) for each in classes) / 20
    chart = Chart(title, (side + 2, side))
    chart.panel(Axis(f"Predicted {target}", levels=classes), Axis(f"True {target}", levels=classes))
    shares = np.nan_to_num(counts / counts.sum(axis=1, keepdims=True))
    image = chart.axes.imshow(
        shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest"
    )
    chart.figure.colorbar(image, label="Share of the true class", format=PercentFormatter(1))
    if len(classes) <= _MOST_NUMBERED_CLASSES:
        size = min(13, 300 / len(classes) / max(len(amount(counts.max())), 3))
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.55 else INK
            chart.axes.text(column, row, amount(count), ha="center", va="center", c=ink, size=size)
    return chart
