"""What an axis measures, which stretch of it to show, and its ticks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from matplotlib import ticker
from matplotlib.axis import XAxis, YAxis

from app.arrays import Mask, Vector
from app.plots.style import amount, short

Kind = Literal["amount", "whole", "log", "share", "date", "clock"]
Limits = tuple[float, float]

_LARGEST = 1e300
_LARGEST_WHOLE = 2**40
_MOST_STOPS, _ROWS_PER_STOP = 10, 10
_TAIL = 0.005
# A value this many times the bulk's width away from it would squash the rest flat.
_REMOTE = 10
_MARGIN = 0.05
_MOST_LEVEL_TICKS, _MOST_SLANTED = 45, 15
_LETTERS_ACROSS = 50
_DATE_UNITS = ("Y", "M", "D", "h", "m", "s")
_DATE_STRIDES = (1, 2, 3, 6, 10, 12, 20, 30, 50, 100, 500, 5000)


@dataclass(frozen=True)
class Axis:
    name: str = ""
    kind: Kind = "amount"
    levels: Sequence[object] = ()  # the names of 0, 1, 2, …
    limits: Limits | None = None
    stops: Sequence[float] = ()  # every value, ascending, where there are only a few

    @classmethod
    def of(cls, name: str, values: Vector) -> Self:
        """For these numbers."""
        kind: Kind = "amount" if (values % 1 > 0).any() else "whole"
        low, high = bulk(values)
        stops = np.unique(values[(values >= low) & (values <= high)])
        if not 1 < len(stops) <= min(_MOST_STOPS, len(values) / _ROWS_PER_STOP):
            return cls(name, kind, limits=padded((low, high)))
        margin = max(np.diff(stops).min() * 0.49, _MARGIN * (high - low))
        return cls(name, kind, limits=(low - margin, high + margin), stops=stops.tolist())

    @classmethod
    def of_levels(cls, name: str, levels: Sequence[object]) -> Self:
        count = len(levels)
        return cls(name, levels=levels, limits=(-0.49, count - 0.51), stops=range(count))

    def covers(self, values: Vector) -> Mask:
        low, high = self.limits or (-np.inf, np.inf)
        return (values >= low) & (values <= high)

    def snapped(self, values: Vector) -> Vector:
        """Each at its nearest stop, if there are stops."""
        stops = np.array(self.stops, float)
        return stops[np.abs(values[:, None] - stops).argmin(axis=1)] if len(stops) else values

    def label(self, side: XAxis | YAxis, room: int) -> None:
        """Call once all is drawn and the limits are set. `room` is in letters or lines."""
        across = isinstance(side, XAxis)
        side.set_label_text(short(self.name, 70 if across else 48))
        low, high = sorted(side.get_view_interval())
        if self.levels:
            _name_levels(side, self.levels)
        elif self.kind in ("date", "clock"):
            side.set_ticks(*_moments(low, high, self.kind == "clock", max(room // 11, 3)))
        elif self.kind == "share":
            side.set_major_formatter(ticker.PercentFormatter(1))
        else:
            largest = max(-low, high)
            letters = len(_tick(-largest, largest, 2)) + 2 if across else 3
            side.set_major_locator(self._locator(low, high, min(max(room // letters, 3), 11)))
            side.set_minor_locator(ticker.NullLocator())
            side.set_major_formatter(ticker.FuncFormatter(lambda value, _: _tick(value, largest)))

    def _locator(self, low: float, high: float, most: int) -> ticker.Locator:
        if self.kind == "log":
            return ticker.LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,))
        whole = self.kind == "whole"
        return ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)


def _tick(value: float, largest: float, digits: int = 10) -> str:
    if value and largest >= 1e9:
        text = np.format_float_scientific(value, digits, trim="-", exp_digits=1)
        return text.replace("+", "").replace("-", "−")
    return amount(value, digits).replace(",", "," if largest >= 10_000 else "")  # none in a year


def whole_bins(values: Vector, limits: Limits, count: int) -> Vector:
    """Edges of about `count` bins. Evenly spaced values fall evenly into them, or stripes show."""
    low, high = limits
    width = (high - low) / count
    if len(values) > 1 and max(-low, high) < _LARGEST_WHOLE and not (values % 1).any():
        step = int(np.gcd.reduce(np.diff(values).astype(np.int64)))
        step = step if high - low > step > 0 else 1  # two values are not a spacing
        low = values[0] - step * ((values[0] - low) // step + 0.5)
        width = step * max(round(width / step), 1)
        edges: Vector = low + width * np.arange((high - low) // width + 2)
        return edges
    return np.linspace(low, high, count + 1)


def bulk(values: Vector) -> Limits:
    """The range of the values, but for a few very remote ones."""
    known = values[np.abs(values) <= _LARGEST]
    if not len(known):
        return 0.0, 1.0
    low, high = (
        np.quantile(known, _TAIL, method="higher"),
        np.quantile(known, 1 - _TAIL, method="lower"),
    )
    if high > low:
        reach = _REMOTE * (high - low)
        known = known[(known >= low - reach) & (known <= high + reach)]
    return float(known.min()), float(known.max())


def padded(limits: Limits) -> Limits:
    low, high = limits
    margin = max(_MARGIN * (high - low), 1e-12 * abs(low)) if high > low else max(abs(low) / 10, 1)
    return low - margin, high + margin


def falling_kind(values: Vector) -> Kind:
    """A log scale where the first values would dwarf the last."""
    known = values[np.isfinite(values)]
    return "log" if len(known) and 0 < 30 * known.min() < known.max() else "amount"


def _name_levels(side: XAxis | YAxis, levels: Sequence[object]) -> None:
    places = range(0, len(levels), -(-len(levels) // _MOST_LEVEL_TICKS))
    across = isinstance(side, XAxis)
    crowded = len(places) > _MOST_SLANTED
    names = [short(levels[place], 22 if across else 40) for place in places]
    side.set_ticks(places, names, size=8 if crowded else 9)
    side.grid(False)
    if across and max(map(len, names)) * len(names) > _LETTERS_ACROSS:
        for label in side.get_ticklabels():
            label.set(rotation=90 if crowded else 45, ha="right", rotation_mode="anchor")
            label.set_verticalalignment("center" if crowded else "top")


def _moments(low: float, high: float, clock: bool, count: int) -> tuple[list[float], list[str]]:
    """Round dates among these seconds. NumPy's calendar, unlike matplotlib's, has no last year."""
    ends = np.array([low, high]).astype("datetime64[s]")
    for unit in _DATE_UNITS:
        first, last = ends.astype(f"datetime64[{unit}]")
        if (units := int((last - first).astype(int))) >= 3:
            break
    stride = next((each for each in _DATE_STRIDES if each * count >= units), units)
    moments = np.arange(first + stride - int(first.astype(int)) % stride, last + 1, stride)
    names = np.datetime_as_string(moments.astype("datetime64[m]") if unit == "h" else moments)
    seconds = moments.astype("datetime64[s]").astype(float).tolist()
    return seconds, [name.split("T")[-1] if clock else name.replace("T", "\n") for name in names]
