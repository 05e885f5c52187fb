"""Columns that the user defines by formulas."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from app.arrays import Matrix, Vector
from app.errors import InvalidInput, did_you_mean
from app.ml.examples import Stretch
from app.ml.prepare.fitting import Fitting
from app.ml.prepare.formulas import parse
from app.ml.prepare.settings import PrepareSettings
from app.ml.stored import Stored
from app.tables.combine import table_of
from app.tables.table import Schema, Table


@dataclass(frozen=True, eq=False)
class Derived(Stored):
    names: list[str]
    formulas: list[str]  # each may use those before it
    kind: Literal["derived"] = "derived"

    def compute(self, table: Table) -> Matrix:
        made: dict[str, Vector] = {}
        for name, formula in zip(self.names, self.formulas, strict=True):
            made[name] = parse(formula).evaluate(
                lambda column: made[column] if column in made else table.values(column)
            )
        return np.array(list(made.values()))


def fit_derived(fitting: Fitting) -> Derived:
    """Nothing is learned, but the user hears of the rows for which a formula has no value."""
    derived = fitting.settings.derived
    step = Derived(list(derived), list(derived.values()))
    inputs = derived_inputs(fitting.examples.schema, fitting.settings)
    counts = np.sum(list(fitting.examples.map(partial(_gaps, step, inputs))), axis=0).tolist()
    for (name, formula), (absent, undefined) in zip(derived.items(), counts, strict=True):
        if absent == fitting.examples.count:
            raise InvalidInput(
                f'The derived column "{name}" has no value in any row. Check "{formula}" for a '
                "division by zero, or a log or root of a negative number."
            )
        if undefined:
            fitting.run.note(
                f'The derived column "{name}" is not a finite number in {undefined:,} rows, '
                "where it counts as missing."
            )
    return step


def _gaps(step: Derived, inputs: list[str], stretch: Stretch) -> list[tuple[int, int]]:
    """For each formula the rows without a value, and those of them that had all their inputs."""
    table, rows = stretch.features(inputs)
    table = table_of([(table.schema.by_name[name], table.values(name)[rows]) for name in inputs])
    values = [*table.cells, *step.compute(table)]
    absent = dict(zip(inputs + step.names, np.isnan(values), strict=True))
    counts = []
    for name, formula in zip(step.names, step.formulas, strict=True):
        explained = np.any([absent[column] for column in parse(formula).columns], axis=0)
        counts.append((int(absent[name].sum()), int((absent[name] & ~explained).sum())))
    return counts


def derived_inputs(schema: Schema, settings: PrepareSettings) -> list[str]:
    """The columns of the table that the formulas read, all of which must be fit for it."""
    types: dict[str, str] = {column.name: column.type for column in schema.columns}
    inputs: dict[str, None] = {}
    for name, formula in settings.derived.items():
        if name in types:
            raise InvalidInput(f'There is a column "{name}" already. Rename the derived one.')
        for column in parse(formula).columns:
            if column not in types:
                raise InvalidInput(
                    f'The derived column "{name}" reads "{column}", which is not a column that it '
                    f"may use (the target is not one). {did_you_mean(column, types)}"
                )
            if types[column] not in ("number", "boolean", "datetime"):
                raise InvalidInput(
                    f'The derived column "{name}" reads the {types[column]} column "{column}". '
                    "Formulas take numbers, booleans and dates."
                )
            if column not in settings.derived:
                inputs[column] = None
        types[name] = "number"
    return list(inputs)


def with_derived(
    features: list[str], available: Schema, settings: PrepareSettings
) -> tuple[list[str], PrepareSettings]:
    """The columns to read, and settings under which those that only feed a formula stay unused.

    `features` may name derived columns. `available` must not hold the target.
    """
    extra = [name for name in derived_inputs(available, settings) if name not in features]
    unused = {name: settings.of(name).model_copy(update={"use": False}) for name in extra}
    columns = [name for name in features if name not in settings.derived] + extra
    return columns, settings.model_copy(update={"columns": settings.columns | unused})
