"""Decision trees and dendrograms. Both lie on their side, which leaves room for words."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from app.plots.axis import Axis
from app.plots.chart import Chart
from app.plots.style import GREY, colour, marker, short

_LETTERS_IN_BOX = 24
_INCHES_PER_LEVEL, _INCHES_PER_BOX, _INCHES_PER_TWIG = 2.3, 0.62, 0.17
_HALF_BOX = 0.39  # of a level


@dataclass(frozen=True)
class Node:
    words: Sequence[str] = ()
    group: int | None = None
    height: float = 0.0
    children: Sequence["Node"] = ()

    @property
    def leaves(self) -> list["Node"]:
        return [leaf for child in self.children for leaf in child.leaves] or [self]

    @property
    def depth(self) -> int:
        return max((child.depth + 1 for child in self.children), default=0)


def decision_tree(title: str, root: Node) -> Chart:
    """A question's two children are its "yes" and its "no"."""
    levels, leaves = root.depth + 1, len(root.leaves)
    chart = Chart(title, (max(levels * _INCHES_PER_LEVEL, 7), leaves * _INCHES_PER_BOX + 1.5))
    chart.panel(Axis(limits=(-0.5, levels - 0.5)), Axis(limits=(leaves - 0.4, -0.6)))
    chart.axes.set_axis_off()
    _boxes(chart, root, 0, count())
    return chart


def _boxes(chart: Chart, node: Node, level: int, free_rows: Iterator[int]) -> float:
    """Draws the node and all below it, and returns its row."""
    rows = [_boxes(chart, child, level + 1, free_rows) for child in node.children]
    row = sum(rows) / 2 if rows else next(free_rows)
    for answer, end in zip(("yes", "no"), rows, strict=False):
        across = [level, level, level + 1]
        chart.axes.plot(across, [row, end, end], color=GREY, lw=1)
        chart.axes.text(level + _HALF_BOX, end, answer, c=GREY, size=8, ha="right", va="bottom")
    first, *rest = node.words
    lines = textwrap.wrap(short(first, 2 * _LETTERS_IN_BOX + 12 * bool(rows)), _LETTERS_IN_BOX)
    tint = to_rgba("white" if node.group is None else colour(node.group))
    # Blended with white rather than see-through, so that the box hides the line behind it.
    fill = tuple(0.75 + 0.25 * part for part in tint[:3])
    box = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": GREY, "lw": 0.8}
    text = "\n".join([*lines, *rest])
    chart.axes.text(level, row, text, ha="center", va="center", size=8.5, bbox=box)
    return row


def dendrogram(title: str, distance: str, root: Node) -> Chart:
    """A node's group is its cluster, or None if it spans several."""
    names = [leaf.words[0] for leaf in root.leaves]
    chart = Chart(title, (8, max(len(names) * _INCHES_PER_TWIG + 1.5, 4)))
    chart.panel(Axis(distance), Axis(levels=names, limits=(len(names) - 0.3, -0.7)))
    _branches(chart, root, count())
    chart.key_title = "Cluster"
    for group in sorted({leaf.group for leaf in root.leaves if leaf.group is not None}):
        chart.key(Line2D([], [], color=colour(group), marker=marker(group)), group)
    return chart


def _branches(chart: Chart, node: Node, free_rows: Iterator[int]) -> float:
    if not node.children:
        row = next(free_rows)
        shape = "." if node.group is None else marker(node.group)
        chart.axes.plot(0, row, marker=shape, ms=5, color=_ink(node))
        return row
    rows = [_branches(chart, child, free_rows) for child in node.children]
    middle = sum(rows) / 2
    for child, end in zip(node.children, rows, strict=True):
        across = [node.height, node.height, child.height]
        chart.axes.plot(across, [middle, end, end], color=_ink(child), lw=1.4)
    return middle


def _ink(node: Node) -> str:
    return GREY if node.group is None else colour(node.group)
