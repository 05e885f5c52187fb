"""A plan's steps as nodes, from the columns to the prepared matrix, which here is always dense."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import groupby
from operator import mul
from typing import Any

import numpy as np

from app.arrays import Integers
from app.ml.decomposition import Components
from app.ml.onnx.graph import Graph, NotExportable, Value, side_by_side, where
from app.ml.onnx.inputs import read
from app.ml.prepare.dates import DateParts, date_parts
from app.ml.prepare.derived import Derived
from app.ml.prepare.encoder import CODE, NOWHERE, NUMBER, Encoder
from app.ml.prepare.expansions import Expansion
from app.ml.prepare.formulas import parse
from app.ml.prepare.plan import Plan, Step
from app.ml.prepare.polynomial import Products
from app.ml.prepare.scalars import Scalars
from app.ml.prepare.skew import Unskewed
from app.ml.prepare.vectors import DenseVector, SparseVector
from app.tables.table import Schema


class _Cells:
    """Columns by name. Those computed together stay in one block, to keep the graph small."""

    def __init__(self, inputs: dict[str, Value]) -> None:
        self.inputs = inputs
        self._places: dict[str, tuple[Value, int]] = {}

    def add(self, names: Sequence[str], block: Value) -> None:
        self._places |= {name: (block, position) for position, name in enumerate(names)}

    def take(self, *names: str) -> Any:
        parts = []
        for _, group in groupby(names, self._block_name):
            run = list(group)
            if run[0] in self._places:
                block = self._places[run[0]][0]
                parts.append(block.columns([self._places[name][1] for name in run]))
            else:
                parts += [self.inputs[name] for name in run]
        return side_by_side(parts)

    def _block_name(self, name: str) -> str | None:
        return self._places[name][0].name if name in self._places else None


def prepared(graph: Graph, schema: Schema, plan: Plan) -> Value:
    cells = _Cells({column.name: read(graph, column) for column in schema.columns})
    X = side_by_side([_step(step, cells) for step in plan.steps])
    return X if plan.components is None else projected(X, plan.components)


def projected(X: Value, components: Components) -> Value:
    coordinates: Value = (X - components.mean) @ components.axes
    return coordinates


def _step(step: Step, cells: _Cells) -> Value:
    match step:
        case Scalars():
            for expansion in step.expansions:
                _expand(expansion, cells)
            return _encoded(step.encoder, lambda lanes: cells.take(*step.columns[lanes]))
        case DenseVector():
            return _encoded(step.encoder, lambda lanes: cells.inputs[step.column])
        case SparseVector():
            X = _zero_if_missing(cells.inputs[step.column])
            return X if step.kept is None else X.columns(step.kept)
    raise NotExportable(f'The step "{step.kind}", which prepares the column "{step.column}",')


def _zero_if_missing(values: Value) -> Value:
    return where(values.apply("IsNaN"), 0, values)


def _expand(expansion: Expansion, cells: _Cells) -> None:
    """Formulas and dates run the service's own arithmetic, on values of the graph."""
    block: Any
    match expansion:
        case Derived():
            for name, formula in zip(expansion.names, expansion.formulas, strict=True):
                block = parse(formula).evaluate(cells.take)
                cells.add([name], block)
            return
        case Unskewed():
            values = cells.take(*expansion.columns)
            block = np.arcsinh((values - expansion.origins) / expansion.knees)
        case DateParts():
            seconds = cells.take(expansion.column)
            if expansion.time is not None:
                seconds = seconds + _zero_if_missing(cells.take(expansion.time))
            block = side_by_side(list(date_parts(seconds, expansion.parts)))
        case Products():
            inputs = cells.take(*expansion.numbers, *expansion.vectors)
            powers = side_by_side([inputs**power for power in range(expansion.degree + 1)])
            block = reduce(mul, map(powers.columns, expansion.factors.T))
    cells.add(expansion.names, block)


def _encoded(encoder: Encoder, take: Callable[[slice], Value]) -> Value:
    widths = np.diff(encoder.layout[:, 1], append=encoder.width)
    parts = []
    for lanes in _runs(encoder.layout[:, 0]):
        values, (mode, _, start, levels) = take(lanes), encoder.layout[lanes.start]
        if mode == NUMBER:
            fill, offset, scale = encoder.numbers[lanes].T
            parts.append((where(values.apply("IsNaN"), fill, values) - offset) / scale)
            continue
        places = encoder.places[start : start + levels + 2]
        # A flag for missing numbers has no levels, so any number counts as unseen.
        level = where(
            values.apply("IsNaN"), levels + 1, where(abs(values) < levels, values, levels)
        )
        place = level.cast(np.int64).look_up(np.where(places == NOWHERE, np.nan, places))
        indicators = np.arange(widths[lanes.start])
        parts.append(place if mode == CODE else (place == indicators).cast(np.float64))
    return side_by_side(parts)


def _runs(modes: Integers) -> Iterator[slice]:
    """Neighbouring numbers go together, and each category by itself."""
    start = 0
    for stop in range(1, len(modes) + 1):
        if stop == len(modes) or modes[stop] != NUMBER or modes[start] != NUMBER:
            yield slice(start, stop)
            start = stop
