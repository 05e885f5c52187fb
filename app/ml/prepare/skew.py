"""Skewed columns made more Gaussian by asinh((x − origin) / knee), Johnson's SU transform.

It runs from a straight line (a wide knee) to a logarithm (a narrow one). Unlike a logarithm, it
is defined and rising for every number that may come later.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.arrays import Matrix, Vector
from app.ml.stored import Stored
from app.tables.table import Table

SAMPLED_ROWS = 5000

_TOLERATED_SKEW = 0.75
_LEAST_GAIN = 0.7  # the skew that may remain, as a share of what there was
_FEWEST_DISTINCT = 10
_KNEES = np.logspace(-9, 0, 55)  # as shares of the range


@dataclass(frozen=True, eq=False)
class Unskewed(Stored):
    names: list[str]
    columns: list[str]
    origins: Vector
    knees: Vector
    kind: Literal["unskewed"] = "unskewed"

    def compute(self, table: Table) -> Matrix:
        values = table.cells[[table.slots[name] for name in self.columns]]
        return np.arcsinh((values - self.origins[:, None]) / self.knees[:, None])


def fit_unskewed(sample: Table, candidates: list[str]) -> Unskewed:
    found = {name: bend for name in candidates if (bend := _bend(sample.values(name)))}
    names = [
        f"asinh(({name} {'+' if origin < 0 else '-'} {abs(origin)!r}) / {knee!r})"
        if origin
        else f"asinh({name} / {knee!r})"
        for name, (origin, knee) in found.items()
    ]
    origins, knees = np.array(list(found.values())).reshape(-1, 2).T.copy()
    return Unskewed(names, list(found), origins, knees)


def _bend(values: Vector) -> tuple[float, float] | None:
    """The origin and knee that leave the least skew, if the column is worth transforming."""
    values = values[~np.isnan(values)]
    if len(np.unique(values)) < _FEWEST_DISTINCT:
        return None
    least, span = float(values.min()), float(np.ptp(values))
    skew = float(_skew((values - least) / span))
    if abs(skew) < _TOLERATED_SKEW:
        return None
    origin = least if skew > 0 else least + span
    remaining = np.abs(_skew(np.arcsinh((values - origin) / span / _KNEES[:, None])))
    if remaining.min() > _LEAST_GAIN * abs(skew):
        return None
    # Rounded, so that a feature's name states its formula exactly.
    knee = float(f"{span * _KNEES[remaining.argmin()]:.2g}")
    return round(origin, 2 - int(np.floor(np.log10(knee)))), knee


def _skew(values: Matrix) -> Vector:
    centred = values - values.mean(axis=-1, keepdims=True)
    squares = centred * centred
    skew: Vector = (squares * centred).mean(axis=-1) / squares.mean(axis=-1) ** 1.5
    return skew
