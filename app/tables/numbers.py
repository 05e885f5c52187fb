"""Numbers as people write them: 1.234,5 and $1,200 and (45) and 12%."""

import math
import re
from typing import Any

# A cell's value under each of two conventions, or None where it cannot be read so.
Readings = tuple[float | None, float | None]
UNREADABLE: Readings = (None, None)
LARGEST_EXACT_INTEGER = 2**53

_CURRENCY = (
    r"(?:(?:US|[ACRS]|AU|CA|NZ|HK)?\$|[¢-¥\u20a0-\u20bf฿元円]|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL)"
)
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<currency>{_CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eEdD][-+]\d+|[eE]\d+)?"
    rf"(?P<after>-)? ?(?:%|{_CURRENCY})?(?P<close>\))?"
)
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~"))}
_PLAIN_MARKS = str.maketrans("−–’\u00a0\u202f\u2009", "--'   ") | _FULL_WIDTH
_NO_MARK = re.compile(r"[-+]?(?:\d+|inf|infinity)", re.IGNORECASE | re.ASCII)
_PLAIN_POINT = re.compile(r"[-+]?\d*\.(?!\d{3}$)\d+")
_MEASURE = re.compile(
    r"(.{0,30}?\d)\s?((?!(?<=\d)(?:[A-Z]|st|nd|rd|th)$)(?:[^\W\d_]|[°/])(?:[^\W\d_]|[°/]){0,11}[23.]?)"
)
_NO_AMOUNT = re.compile(rf"{_CURRENCY} *-|- *{_CURRENCY}")  # zero, in an accounting format
_PADDED = re.compile(r"0\d+|\+\d{10,}")


def _convention(decimal: str, thousands: str) -> re.Pattern[str]:
    # The second kind of grouping is India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{grouped})(?:[{decimal}](?P<fraction>\d*))?")


_POINT, _COMMA = _convention(".", ","), _convention(",", ".")
_NO_GROUPING = str.maketrans("", "", ".,' ")


def number_readings(cell: Any) -> Readings:
    """The value with a decimal point, and with a decimal comma."""
    if isinstance(cell, int | float):
        value = float(cell if isinstance(cell, float) else str(int(cell)))  # may overflow to inf
        return value, value
    if not isinstance(cell, str):
        is_lone_number = isinstance(cell, list) and len(cell) == 1 and type(cell[0]) in (int, float)
        return number_readings(cell[0]) if is_lone_number else UNREADABLE
    text = cell.strip()
    if not text.isascii():
        text = text.translate(_PLAIN_MARKS)
    if _NO_MARK.fullmatch(text):
        return float(text), float(text)
    if _PLAIN_POINT.fullmatch(text):
        return float(text), None
    parts = _DRESSED.fullmatch(text)
    if not parts:
        return (0.0, 0.0) if _NO_AMOUNT.fullmatch(text) else UNREADABLE
    opened, sign, currency, inner, digits, exponent, after, closed = parts.groups("")
    if bool(closed) != (bool(opened) or inner == "("):
        return UNREADABLE
    minus = "-" if closed or "-" in (sign, inner, after) else ""
    power = exponent[1:] or "0"
    point, comma = _value(_POINT, minus, digits, power), _value(_COMMA, minus, digits, power)
    if point is not None and exponent and "." in digits:
        return point, point
    if comma is not None and exponent:
        return comma, comma
    if point is not None and point != comma and currency in ("$", "£"):
        return point, None
    return point, comma


def _value(convention: re.Pattern[str], minus: str, digits: str, power: str) -> float | None:
    parts = convention.fullmatch(digits)
    if not parts:
        return None
    whole, fraction = parts.groups("")
    return float(f"{minus}{whole.translate(_NO_GROUPING)}.{fraction}e{power}")


def unit_of(cell: Any) -> str | None:
    """What follows the number in "12 kg" or "80m²". Seat 12A and 2nd class have no unit."""
    parts = _MEASURE.fullmatch(cell.strip()) if isinstance(cell, str) else None
    is_measure = parts and number_readings(parts[1]) != UNREADABLE and not is_code(parts[1])
    return parts[2] if parts and is_measure else None


def is_whole(number: float | None) -> bool:
    return number is not None and (number.is_integer() or number == math.inf)


def is_code(cell: Any) -> bool:
    """Whether these digits would lose something as a number: 007, or a 64-bit id."""
    if isinstance(cell, str):
        text = cell.strip()
        return bool(_PADDED.fullmatch(text)) or (
            text.removeprefix("-").isdecimal() and abs(float(text)) >= LARGEST_EXACT_INTEGER
        )
    return isinstance(cell, int) and abs(cell) >= LARGEST_EXACT_INTEGER


def proven_sides(readings: list[Readings]) -> set[int]:
    """Which conventions, 0 or 1, are the only way to read some cell."""
    return {int(first is None) for first, second in readings if (first is None) != (second is None)}
