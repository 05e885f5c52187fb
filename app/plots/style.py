"""The look of every plot: Okabe and Ito's colour-blind-safe colours, each paired with a shape."""

from typing import Any
from unicodedata import category

BLUE, VERMILION, INK, GREY, PALE = "#0072b2", "#d55e00", "#1a1a1a", "#666666", "#e6e6e6"
_COLOURS = (BLUE, "#e69f00", "#009e73", "#cc79a7", "#56b4e9", VERMILION, "#444444")
# As 7 and 10 have no common factor, 70 groups all differ.
_MARKERS = "o^sDvPX*<>"
_DASHES = ("-", "--", "-.", ":")
_UNWRITABLE = ("Cc", "Cs", "Cn", "Zl", "Zp")

SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fitserve",
    # Naming the last resort draws a box for a missing letter without a warning.
    "font.family": ["sans-serif", "Last Resort High-Efficiency"],
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 10,
    "figure.dpi": 120,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": PALE,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.title_fontsize": 9,
    "agg.path.chunksize": 10_000,
}


def colour(group: int) -> str:
    return _COLOURS[group % len(_COLOURS)]


def marker(group: int) -> str:
    return _MARKERS[group % len(_MARKERS)]


def dashes(group: int) -> str:
    return _DASHES[group % len(_DASHES)]


def short(text: object, most: int) -> str:
    """One line that XML can hold. It loses its middle, as long names often differ at the end."""
    line = str(text)
    if len(line) > most:
        tail = most // 3
        line = f"{line[: most - tail - 1]}…{line[-tail:]}"
    return "".join(" " if category(each) in _UNWRITABLE else each for each in line)


def amount(value: float, digits: int = 4) -> str:
    """293,081 rather than 2.931e+05."""
    whole = 10 ** (digits - 1) <= abs(value) < 1e12
    return (f"{value:,.0f}" if whole else f"{value + 0.0:,.{digits}g}").replace("-", "−")
