"""A grey image as a panel, and what is drawn over it. Places are in the image's own pixels."""

from collections.abc import Sequence

from matplotlib.collections import PatchCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from app.arrays import Array
from app.ml.ocr.strips import Box
from app.plots.chart import Chart, Place
from app.plots.style import INK, short

_DEEPEST_TINT = 0.7


def picture(chart: Chart, pixels: Array, size: tuple[int, int], title: str, place: Place) -> None:
    """`pixels` may be a smaller copy of an image of this width and height."""
    width, height = size
    chart.axes = chart.figure.add_subplot(*place)
    chart.axes.imshow(pixels, "gray", vmin=0, vmax=255, extent=(0, width, height, 0))
    chart.axes.set_title(title, loc="left", size=10)
    chart.axes.set_axis_off()
    chart.axes.set_autoscale_on(False)


def tint(chart: Chart, shares: Array, colour: str) -> None:
    """Deeper where the share is nearer one, and stretched over the whole picture."""
    extent = chart.axes.get_images()[0].get_extent()
    depth = _DEEPEST_TINT * shares.clip(0, 1)
    chart.axes.imshow(shares, ListedColormap([colour]), alpha=depth, extent=extent)


def outlines(chart: Chart, boxes: Sequence[Box], colour: str, width: float) -> None:
    """Edged in white, to show on any ground."""
    shapes = [Rectangle((x, y), across, down) for x, y, across, down in boxes]
    edge = [withStroke(linewidth=width + 1, foreground="white")]
    chart.axes.add_collection(
        PatchCollection(shapes, fc="none", ec=colour, lw=width, path_effects=edge), autolim=False
    )


def caption(chart: Chart, box: Box, text: str) -> None:
    """Under the box's lower left corner."""
    x, y, _, height = box
    chart.axes.annotate(
        short(text, 40),
        (x, y + height),
        (2, -3),
        textcoords="offset points",
        va="top",
        size=8,
        color=INK,
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        annotation_clip=False,
    )
