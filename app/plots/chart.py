"""A titled figure that layers are drawn on, and its way to bytes."""

import io
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image

from app.plots.axis import Axis
from app.plots.style import GREY, SETTINGS, short

Place = tuple[int, int, int]  # panels down, panels across, and which, from 1

_MOST_KEYS, _KEY_INCHES = 18, 1.8
_TITLE_LETTERS_PER_INCH, _NOTE_LETTERS_PER_INCH = 9, 14
_TICK_LETTERS_PER_INCH, _TICK_LINES_PER_INCH = 9, 6
_FRAME_MILLISECONDS, _LAST_FRAME_MILLISECONDS = 600, 2500
# matplotlib's settings and fonts belong to the whole process.
_DRAWING = threading.Lock()


class Chart:
    def __init__(self, title: str, size: tuple[float, float] = (8, 5)) -> None:
        self.figure = Figure(size)
        self.title = title
        self.notes: list[str] = []
        self.key_title = ""
        self._keys: list[tuple[Artist, str]] = []
        self._panels: list[tuple[Axes, Axis, Axis]] = []

    def panel(self, x: Axis, y: Axis, place: Place = (1, 1, 1)) -> "Chart":
        """Start the axes that the next layers go on."""
        self.axes, self.x, self.y = self.figure.add_subplot(*place), x, y
        self.axes.set_xscale("log" if x.kind == "log" else "linear")
        self.axes.set_yscale("log" if y.kind == "log" else "linear")
        self._panels.append((self.axes, x, y))
        return self

    def key(self, sample: Artist, meaning: object) -> None:
        self._keys.append((sample, short(meaning, 30)))

    def note(self, sentence: str) -> "Chart":
        self.notes.append(short(sentence, 300))
        return self

    def save(self, format: str) -> bytes:
        for axes, x, y in self._panels:
            if x.limits:
                axes.set_xlim(x.limits)
            if y.limits:
                axes.set_ylim(y.limits)
            down, across = axes.get_gridspec().get_geometry()  # type: ignore[union-attr]
            width, height = self.figure.get_size_inches()
            width -= _KEY_INCHES * bool(self._keys)
            x.label(axes.xaxis, int(_TICK_LETTERS_PER_INCH * width / across))
            y.label(axes.yaxis, int(_TICK_LINES_PER_INCH * height / down))
        self._add_words()
        file = io.BytesIO()
        self.figure.savefig(file, format=format, metadata={"Date": None, "Creator": None})
        return file.getvalue()

    def _add_words(self) -> None:
        inches = self.figure.get_figwidth()
        title = short(self.title, int(inches * _TITLE_LETTERS_PER_INCH))
        self.figure.suptitle(title, x=0.012, ha="left", size=13)
        if self.notes:
            text = textwrap.fill(" ".join(self.notes), int(inches * _NOTE_LETTERS_PER_INCH))
            self.figure.supxlabel(text, x=0.012, ha="left", size=8.5, color=GREY)
        keys = self._keys
        if len(keys) > _MOST_KEYS:
            more = f"and {len(keys) - _MOST_KEYS + 1:,} more"
            keys = [*keys[: _MOST_KEYS - 1], (Patch(visible=False), more)]
        if keys:
            samples, meanings = zip(*keys, strict=True)
            heading = short(self.key_title, 30) or None
            self._panels[0][0].legend(
                samples,
                meanings,
                title=heading,
                alignment="left",
                loc="upper left",
                bbox_to_anchor=(1.01, 1),
            )


@contextmanager
def _drawing() -> Iterator[None]:
    with _DRAWING, matplotlib.style.context(["default", SETTINGS]), np.errstate(all="ignore"):
        yield


def render(draw: Callable[[], Chart], format: str) -> bytes:
    with _drawing():
        return draw().save(format)


def animate(frames: Callable[[], Iterable[Chart]]) -> bytes:
    """A GIF that rests on its last frame and then starts again."""
    with _drawing():
        first, *rest = (Image.open(io.BytesIO(frame.save("png"))) for frame in frames())
    file, waits = io.BytesIO(), [_FRAME_MILLISECONDS] * len(rest) + [_LAST_FRAME_MILLISECONDS]
    first.save(file, "gif", save_all=True, append_images=rest, duration=waits, loop=0)
    return file.getvalue()
