"""A date as a trend and its places in the year, the week and the day."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.arrays import Matrix, Vector
from app.ml.prepare.fitting import Fitting
from app.ml.stored import Stored
from app.tables.table import Column, Table

_SECONDS_A_DAY = 86_400
_DAYS_A_YEAR = 365.2425
_FIRST_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0
_SATURDAY = 5
_SAMPLED_ROWS = 100_000
_ROUNDING_NOISE = 1e-6
_FEWEST_TURNS = 0.98
_FEWEST_DATES = 12


def _weekday(days: Vector) -> Vector:
    weekday: Vector = (np.floor(days) + _FIRST_WEEKDAY) % 7
    return weekday


def _angle(position: Vector, period: float) -> Vector:
    return position % period * (2 * np.pi / period)


# By name: the days that a part takes to repeat, and its value from the days since 1970.
_Parts = dict[str, tuple[float, Callable[[Vector], Vector]]]
_TREND: _Parts = {"days": (0, lambda days: days)}
CYCLES: _Parts = {
    "year_sin": (_DAYS_A_YEAR, lambda days: np.sin(_angle(days, _DAYS_A_YEAR))),
    "year_cos": (_DAYS_A_YEAR, lambda days: np.cos(_angle(days, _DAYS_A_YEAR))),
    "week_sin": (7, lambda days: np.sin(_angle(_weekday(days), 7))),
    "week_cos": (7, lambda days: np.cos(_angle(_weekday(days), 7))),
    "weekend": (7, lambda days: np.heaviside(_weekday(days) - _SATURDAY, 1)),
    "day_sin": (1, lambda days: np.sin(_angle(days, 1))),
    "day_cos": (1, lambda days: np.cos(_angle(days, 1))),
    "half_day_sin": (1, lambda days: np.sin(_angle(days, 0.5))),
    "half_day_cos": (1, lambda days: np.cos(_angle(days, 0.5))),
}
# A tree cuts a plain count more easily than a wave, and its rules read better.
_COUNTS: _Parts = {
    "day_of_year": (_DAYS_A_YEAR, lambda days: np.floor(days % _DAYS_A_YEAR) + 1),
    "weekday": (7, _weekday),
    "hour": (1, lambda days: np.round(days % 1 * 24, 4)),
}
_PARTS = _TREND | CYCLES | _COUNTS


def date_parts(seconds: Vector, parts: Sequence[str]) -> Matrix:
    """(parts, rows). A missing date gives NaN in each."""
    days = seconds / _SECONDS_A_DAY
    return np.array([_PARTS[part][1](days) for part in parts])


@dataclass(frozen=True, eq=False)
class DateParts(Stored):
    names: list[str]
    column: str
    time: str | None  # the column that holds this date's time of day
    parts: list[str]
    kind: Literal["date_parts"] = "date_parts"

    def compute(self, table: Table) -> Matrix:
        return date_parts(_moments(table, self.column, self.time), self.parts)


def _moments(table: Table, column: str, time: str | None) -> Vector:
    dates = table.values(column)
    return dates if time is None else dates + np.nan_to_num(table.values(time))


def paired_with_times(columns: Sequence[Column]) -> list[tuple[Column, str | None]]:
    """The datetime columns, each time of day joined to the date just before it, or else after."""
    waiting = [column for column in columns if column.type == "datetime"]
    pairs: list[tuple[Column, str | None]] = []
    while waiting:
        first = waiting.pop(0)
        if waiting and waiting[0].time_of_day != first.time_of_day:
            date, time = sorted((first, waiting.pop(0)), key=lambda column: column.time_of_day)
            pairs.append((date, time.name))
        else:
            pairs.append((first, None))
    return pairs


def fit_date_parts(column: Column, time: str | None, fitting: Fitting) -> DateParts:
    """The trend, and each cycle that the dates both go round and vary in."""
    table, rows = fitting.sample(_SAMPLED_ROWS, [column.name, time] if time else [column.name])
    seconds = _moments(table, column.name, time)[rows]
    seconds = np.unique(seconds[~np.isnan(seconds)])
    parts = list(_TREND)
    if len(seconds) >= _FEWEST_DATES:
        # Twelve monthly dates cover a year, though they span only eleven months.
        covered = float(np.ptp(seconds)) / _SECONDS_A_DAY * len(seconds) / (len(seconds) - 1)
        covered = max(covered, 1) if column.time_of_day else covered
        closest = np.diff(seconds).min() / _SECONDS_A_DAY
        offered = _COUNTS if fitting.needs.categories == "codes" else CYCLES
        parts += [
            part
            for part, (period, _) in offered.items()
            # The weekday of a monthly figure is an accident of the calendar.
            if covered >= _FEWEST_TURNS * period and closest <= max(period, 7) / 2
            if np.ptp(date_parts(seconds, [part])) > _ROUNDING_NOISE
        ]
    if time:
        fitting.run.note(f'"{column.name}" and "{time}" are read as one date and time.')
    return DateParts([f"{column.name}:{part}" for part in parts], column.name, time, parts)
