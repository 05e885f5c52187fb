"""The step for columns with one value to a row, and for the columns computed from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from app.arrays import Design, Integers
from app.errors import InvalidInput
from app.ml.legend import Features, Kind
from app.ml.prepare.categories import category_lane, missing_flag_lane
from app.ml.prepare.encoder import Encoder, Lane, features_of
from app.ml.prepare.fitting import Fitting
from app.ml.prepare.polynomial import Products
from app.ml.prepare.scaling import pixel_like, scaling
from app.ml.prepare.statistics import Grid, Statistics, read_only, summarise
from app.ml.stored import Stored
from app.tables.table import Column, Table

Expansion: TypeAlias = Products


@dataclass(frozen=True, eq=False)
class Scalars(Stored):
    expansions: list[Expansion]
    columns: list[str]  # one for each lane of the encoder
    encoder: Encoder
    kind: Literal["scalars"] = "scalars"

    def apply(self, table: Table, rows: Integers, sparse: bool) -> Design:
        return self.encoder.encode(_grid(self.expansions, self.columns, table, rows), sparse)


def _grid(
    expansions: Sequence[Expansion], columns: Sequence[str], table: Table, rows: Integers
) -> Grid:
    if expansions:
        table, rows = _expanded(expansions, table, rows), np.arange(len(rows))
    slots = np.fromiter(map(table.slots.__getitem__, columns), np.int64, len(columns))
    return Grid(read_only(table.cells), slots * table.rows, 1, rows)


def _expanded(expansions: Sequence[Expansion], table: Table, rows: Integers) -> Table:
    vectors = {name: table.vectors[name] for each in expansions for name in each.vectors}
    table = replace(table, texts={}, vectors=vectors).take(rows)
    for expansion in expansions:
        added = {name: slot for slot, name in enumerate(expansion.names, len(table.cells))}
        cells = np.concatenate([table.cells, expansion.compute(table)])
        table = replace(table, cells=cells, slots=table.slots | added)
    return table


def fit_scalars(columns: Sequence[Column], fitting: Fitting) -> tuple[Scalars, Features]:
    """`columns` may hold dense vectors, whose entries then enter the polynomial."""
    expansions: list[Expansion] = []
    numbers = {each.name: each.name for each in columns if each.type in ("number", "datetime")}
    vectors = [each for each in columns if each.type == "vector"]
    terms: list[str] = []
    if fitting.settings.polynomial_degree > 1 and (numbers or vectors):
        products = Products.of(list(numbers), vectors, fitting.settings.polynomial_degree)
        terms = distinct_names(products.names, fitting.table.slots)
        expansions.append(replace(products, names=terms))
    numbers |= {each.name: each.name for each in columns if each.type == "boolean"}
    numbers |= {term: term for term in terms}
    by_source = _number_lanes(numbers, expansions, fitting)
    lanes = []
    for column in columns:
        if column.type == "category":
            lanes.append(category_lane(column, fitting))
        elif column.type != "vector":
            lanes += by_source.pop(column.name)
    lanes += [lane for rest in by_source.values() for lane in rest]
    step = Scalars(expansions, [lane.column for lane in lanes], Encoder.of(lanes))
    return step, features_of(lanes)


def distinct_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    seen = set(taken)
    distinct = []
    for name in names:
        while name in seen:
            name += "'"
        seen.add(name)
        distinct.append(name)
    return distinct


def _number_lanes(
    sources: dict[str, str], expansions: Sequence[Expansion], fitting: Fitting
) -> dict[str, list[Lane]]:
    """Lanes for the columns that are the keys of `sources`, grouped by source."""
    read = partial(_grid, expansions, list(sources), fitting.table)
    statistics = summarise(read, len(sources), fitting.rows, fitting.weights)
    schema = fitting.table.schema.by_name
    plain = [
        name in schema and schema[name].type == "number" and not fitting.chosen_scale(name)
        for name in sources
    ]
    shared = pixel_like(statistics, np.array(plain, bool) & fitting.needs.scale)
    if shared.any():
        fitting.run.note(
            f"{shared.sum():,} columns have one range, as pixels do, so they share one scale. "
            'Set prepare.scale to "standard" to scale each on its own.'
        )
    scalings = {
        scale: scaling(statistics, scale, shared)
        for scale in set(map(fitting.scale, sources.values()))
    }
    lanes: dict[str, list[Lane]] = {}
    for index, (name, source) in enumerate(sources.items()):
        fill = _fill(name, source, statistics, index, expansions, fitting)
        if name in schema and schema[name].type == "boolean":
            lane = Lane(name, source, [name], Kind.INDICATOR, np.round(fill))
        else:
            offset, divisor = scalings[fitting.scale(source)]
            lane = Lane(name, source, [name], Kind.CONTINUOUS, fill, offset[index], divisor[index])
        lanes.setdefault(source, []).append(lane)
    for source, group in lanes.items():
        if fitting.settings.of(source).flag_missing:
            group.append(missing_flag_lane(source))
    return lanes


def _fill(
    name: str,
    source: str,
    statistics: Statistics,
    index: int,
    expansions: Sequence[Expansion],
    fitting: Fitting,
) -> float:
    if not np.isfinite(statistics.mean[index]):
        raise InvalidInput(f'"{name}" is too large for a number. Lower prepare.polynomial_degree.')
    impute = fitting.settings.of(source).impute
    if impute is None and fitting.needs.categories == "codes":
        return np.nan
    if isinstance(impute, float):
        return impute
    if impute == "median" and statistics.weight[index]:
        return float(np.nanmedian(_expanded(expansions, fitting.table, fitting.rows).values(name)))
    return float(statistics.mean[index])
