"""Dates and times as people write them, as seconds since 1970. No zone means UTC."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from app.tables.numbers import UNREADABLE, Readings

DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_FIRST_SHORT_YEAR = 69  # as in POSIX: 69 is 1969 and 68 is 2068
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
# The names of RFC 822, and Europe's.
_ZONES = {
    "est": "-05", "edt": "-04", "cst": "-06", "cdt": "-05", "mst": "-07", "mdt": "-06",
    "pst": "-08", "pdt": "-07", "cet": "+01", "cest": "+02", "eet": "+02", "eest": "+03",
}  # fmt: skip
_CLOCK = (
    r"(?P<hour>\d\d?)(?P<mark>[:.])(?P<minute>[0-5]\d)"
    r"(?:(?P=mark)(?P<second>[0-5]\d(?:[.,]\d+)?))?\s?(?:(?P<half>[ap])\.?m\.?)?"
)
_TIME = re.compile(_CLOCK)
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/. ]|\. )"
    r"(?P<middle>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/. ]|[.,] )(?P<last>\d{4}|\d\d?)"
    rf"(?:(?:t|,? +| at ){_CLOCK} ?(?:z|utc|gmt)?"
    rf"(?P<zone>[-+]\d\d(?::?\d\d)?|{'|'.join(_ZONES)})?)?"
)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d:)")
SHORT_MONTH = re.compile(rf"({'|'.join(_MONTHS)})(?:-| ?')(\d\d)", re.IGNORECASE)
# Months, which stand for their first day; Chinese, Japanese and Korean dates; C's ctime.
_OTHER_FORMS = [
    (re.compile(r"((?:19|20)\d\d)-(0[1-9]|1[0-2])"), r"\1-\2-01"),
    (re.compile(r"(\d\d?(?=[-/])|[a-z]{3,9})[-/ ]((?:19|20)\d\d)"), r"\2-\1-01"),
    (SHORT_MONTH, r"1-\1-\2"),
    (re.compile(r"(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일](.*)"), r"\1-\2-\3\4"),
    (re.compile(r"[a-z]{3} ([a-z]{3}) +(\d\d?) ([\d:]{8}(?: \S+)?) (\d{4})"), r"\4-\1-\2 \3"),
]
_COMPACT_DAY = re.compile(r"(?:19|20)\d{6}")
_SERIAL_DAYS, _SERIAL_EPOCH = (10_000, 80_000), 25_569
_LEAST_UNIX_SECONDS, _LEAST_UNIX_MILLISECONDS, _MOST_UNIX_MILLISECONDS = 1e8, 1e11, 1e14


def date_readings(cell: Any) -> Readings:
    """The moment with the month first, and with the day first."""
    if isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        seconds = (moment - (_EPOCH_UTC if moment.tzinfo else _EPOCH)).total_seconds()
        return seconds, seconds
    if not isinstance(cell, str):
        return UNREADABLE
    text = cell.strip()
    if _ISO_DAY.match(text):
        try:
            return date_readings(datetime.fromisoformat(text))
        except ValueError:
            pass  # a 12-hour clock or a named zone, which the pattern below takes
    parts = _MOMENT.fullmatch(text := text.lower())
    if not parts and (other := next(_respelled(text), None)):
        parts = _MOMENT.fullmatch(other)
    return _written_readings(parts) if parts else UNREADABLE


def _respelled(text: str) -> Iterator[str]:
    return (found.expand(usual) for form, usual in _OTHER_FORMS if (found := form.fullmatch(text)))


def _written_readings(parts: re.Match[str]) -> Readings:
    first, gap, middle, last = parts.group("first", "gap", "middle", "last")
    if first.isalpha():
        orders = [(last, first, middle)]
    elif len(first) == 4:
        orders = [(first, middle, last)]
    elif middle.isalpha():
        orders = [(last, middle, first)]
    elif gap == " " or (gap == "." and len(first + middle + last) < 6):
        return UNREADABLE  # such as the version 1.2.10
    else:
        orders = [(last, first, middle), (last, middle, first)]
    clock = _clock_seconds(parts) if parts["hour"] else 0.0
    if clock is None:
        return UNREADABLE
    if zone := _ZONES.get(parts["zone"], parts["zone"]):
        clock -= int(zone[0] + "1") * (int(zone[1:3]) * 3600 + int(zone[3:].lstrip(":") or 0) * 60)
    readings = [_moment(*order, clock) for order in orders]
    if gap.startswith(".") and readings[-1] is not None:
        return readings[-1], readings[-1]  # dotted dates put the day first
    return readings[0], readings[-1]


def _moment(year: str, month: str, day: str, clock: float) -> float | None:
    if len(year) == 1:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= _FIRST_SHORT_YEAR else 2000
    try:
        midnight = datetime(century + int(year), _MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None
    return (midnight - _EPOCH).total_seconds() + clock


def _clock_seconds(parts: re.Match[str]) -> float | None:
    hour = int(parts["hour"])
    if hour > (12 if parts["half"] else 24):
        return None
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "p" else 0)
    return (
        hour * 3600 + int(parts["minute"]) * 60 + float((parts["second"] or "0").replace(",", "."))
    )


def time_of_day(cell: Any) -> float | None:
    """Seconds since midnight."""
    text = cell.isoformat() if isinstance(cell, time) else cell
    parts = _TIME.fullmatch(text.strip().lower()) if isinstance(text, str) else None
    if not parts or (parts["mark"] == "." and not (parts["second"] or parts["half"])):
        return None
    return _clock_seconds(parts)


def numbered_moment(number: float) -> float | None:
    """A number in a column known to hold dates: 20240131, Unix time or a spreadsheet's days."""
    if _SERIAL_DAYS[0] <= number < _SERIAL_DAYS[1]:
        return round((number - _SERIAL_EPOCH) * DAY, 3)
    if _COMPACT_DAY.fullmatch(digits := f"{number:.0f}"):
        return _moment(digits[:4], digits[4:6], digits[6:], 0.0)
    if not _LEAST_UNIX_SECONDS <= abs(number) < _MOST_UNIX_MILLISECONDS:
        return None
    return number if abs(number) < _LEAST_UNIX_MILLISECONDS else number / 1000


def moment_text(seconds: float, is_time_of_day: bool = False) -> str:
    """RFC 3339, or the time alone."""
    latest, earliest = (datetime.max - _EPOCH).days * DAY, (datetime.min - _EPOCH).days * DAY
    moment = _EPOCH + timedelta(seconds=min(max(seconds, earliest), latest + DAY - 1))
    return moment.time().isoformat() if is_time_of_day else f"{moment.isoformat()}Z"
