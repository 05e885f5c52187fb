"""The step for columns with one value to a row, and for the columns computed from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from app.arrays import Integers, Mask, Matrix
from app.errors import InvalidInput
from app.ml.examples import Stretch
from app.ml.legend import Features, Kind
from app.ml.prepare.categories import category_lanes, missing_flag_lane
from app.ml.prepare.encoder import Encoder, Lane, features_of
from app.ml.prepare.entries import Entries
from app.ml.prepare.expansions import Expansion, fit_expansions, grid
from app.ml.prepare.fitting import Fitting
from app.ml.prepare.scaling import fills, pixel_like, scaling
from app.ml.prepare.statistics import Statistics, summarise
from app.ml.stored import Stored
from app.tables.table import Column, Table


@dataclass(frozen=True, eq=False)
class Scalars(Stored):
    expansions: list[Expansion]
    columns: list[str]  # one for each lane of the encoder
    encoder: Encoder
    kind: Literal["scalars"] = "scalars"

    def matrix(self, table: Table, rows: Integers) -> Matrix:
        return self.encoder.matrix(grid(self.expansions, self.columns, table, rows))

    def entries(self, table: Table, rows: Integers) -> Entries:
        return self.encoder.entries(grid(self.expansions, self.columns, table, rows))


def fit_scalars(columns: Sequence[Column], fitting: Fitting) -> tuple[Scalars, Features, float]:
    """The step, its features and its cells per row. Vectors come here to enter a polynomial."""
    expansions, sources = fit_expansions(columns, fitting)
    by_source: dict[str, list[Lane]] = {column.name: [] for column in columns}
    categories = category_lanes([each for each in columns if each.type == "category"], fitting)
    for lane in [*categories, *_number_lanes(sources, expansions, fitting)]:
        by_source.setdefault(lane.source, []).append(lane)
    lanes = [lane for group in by_source.values() for lane in group]
    step = Scalars(expansions, [lane.column for lane in lanes], Encoder.of(lanes))
    return step, features_of(lanes), len(lanes)


def _number_lanes(
    sources: dict[str, str], expansions: Sequence[Expansion], fitting: Fitting
) -> list[Lane]:
    if not sources:
        return []
    read = partial(grid, expansions, list(sources))
    statistics = summarise(read, len(sources), fitting.examples)
    _refuse_overflow(list(sources), statistics)
    types = {column.name: column.type for column in fitting.examples.schema.columns}
    shared = _sharing(
        [name if types.get(name) == "number" else None for name in sources], statistics, fitting
    )
    scales = [fitting.scale(source) for source in sources.values()]
    scalings = {scale: scaling(statistics, scale, shared) for scale in set(scales)}
    stand_ins = fills(list(sources.values()), statistics, read, fitting)
    # Where a column holds one value or none, as a ticked box does, its blanks are all it says.
    ticked = (statistics.least == statistics.greatest) & (statistics.weight > 0)
    boxes = [name for name, box in zip(sources, ticked, strict=True) if box and name in types]
    blank = set().union(*fitting.examples.map(partial(_with_blanks, boxes))) if boxes else set()
    lanes, flags = [], {}
    for index, (name, source) in enumerate(sources.items()):
        fill, (offsets, divisors) = stand_ins[index], scalings[scales[index]]
        if types.get(name) == "boolean":
            lanes.append(Lane(name, source, [name], Kind.INDICATOR, np.round(fill)))
        else:
            lanes.append(
                Lane(name, source, [name], Kind.CONTINUOUS, fill, offsets[index], divisors[index])
            )
        if name in blank or fitting.settings.of(source).flag_missing:
            flags[source] = missing_flag_lane(name, source)
    return [*lanes, *flags.values()]


def _with_blanks(names: list[str], stretch: Stretch) -> set[str]:
    table, rows = stretch.features(names)
    return {name for name in names if np.isnan(table.values(name)[rows]).any()}


def _refuse_overflow(names: list[str], statistics: Statistics) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        bounded = np.isfinite(statistics.greatest - statistics.least)
    if not bounded.all():
        raise InvalidInput(
            f'"{names[bounded.argmin()]}" runs beyond ±1e308, the range of numbers. '
            "Use smaller units or a lower prepare.polynomial_degree."
        )


def _sharing(plain: list[str | None], statistics: Statistics, fitting: Fitting) -> Mask:
    """Which of the plain number columns share a scale, where the user has chosen none."""
    open_to_choice = [name is not None and not fitting.chosen_scale(name) for name in plain]
    shared = pixel_like(statistics, np.array(open_to_choice, bool) & fitting.needs.scale)
    if shared.any():
        fitting.run.note(
            f"{shared.sum():,} columns have one range, as pixels do, so they share one scale. "
            'Set prepare.scale to "standard" to scale each on its own.'
        )
    return shared
