"""The rules for a model's preparation."""

import numpy as np

from app.exports.checks.arrays import MOST_DEGREE, indices, numbers, require, shaped
from app.ml.decomposition import Components
from app.ml.legend import Features, Kind
from app.ml.prepare.encoder import CODE, NOWHERE, NUMBER, ONE_HOT, Encoder
from app.ml.prepare.expansions import Expansion
from app.ml.prepare.plan import Plan, Step
from app.ml.prepare.polynomial import Products, count_terms
from app.ml.prepare.scalars import Scalars
from app.ml.prepare.skew import Unskewed
from app.ml.prepare.text import Text
from app.ml.prepare.vectors import DenseVector, SparseVector
from app.tables.limits import check_width
from app.tables.table import Schema


def check_plan(plan: Plan, schema: Schema) -> None:
    require(len(schema.by_name) == len(schema.columns), "columns")
    for column in schema.columns:
        require(column.width > 0 if column.type == "vector" else column.width == 0, "columns")
        check_width(column.width)
    prepared = width = sum(_step_width(step, schema) for step in plan.steps)
    if plan.components is not None:
        check_components(plan.components, prepared)
        width = plan.components.axes.shape[1]
    _check_features(plan.features, width)
    # It decides how many rows are prepared at once.
    least = 0 if plan.sparse_steps else prepared
    require(least <= plan.cells_per_row <= prepared + len(schema.columns), "size of a row")


def check_components(components: Components, width: int) -> None:
    numbers("components", components.mean, width)
    numbers("components", components.axes, width, None)
    numbers("components", components.variances, components.axes.shape[1])


def _check_features(features: Features, width: int) -> None:
    require(0 < width == len(features.names), "features")
    indices("features", features.kinds, width, len(Kind))
    numbers("features", features.offset, width)
    numbers("features", features.scale, width)
    require(features.scale.all(), "features")
    indices("features", features.source_of, width, len(features.sources))
    require(set(features.levels) == set(np.flatnonzero(features.kinds == Kind.CODE)), "features")


def _step_width(step: Step, schema: Schema) -> int:
    match step:
        case Scalars():
            for expansion in step.expansions:
                _check_expansion(expansion, schema)
            return _encoder_width(step.encoder, len(step.columns))
        case DenseVector():
            require(not schema.by_name[step.column].sparse, "vector")
            return _encoder_width(step.encoder, schema.by_name[step.column].width)
        case SparseVector():
            column = schema.by_name[step.column]
            require(column.sparse, "vector")
            if step.kept is None:
                return column.width
            indices("vector", step.kept, None, column.width)
            return len(step.kept)
        case Text():
            numbers("text", step.factors, None if step.vocabulary is None else len(step.vocabulary))
            require(0 <= step.substrings <= MOST_DEGREE and len(step.factors), "text")
            return len(step.factors)


def _check_expansion(expansion: Expansion, schema: Schema) -> None:
    match expansion:
        case Products(degree=degree, factors=factors):
            entries = sum(schema.by_name[name].width for name in expansion.vectors)
            inputs = len(expansion.numbers) + entries
            require(1 <= degree <= MOST_DEGREE, "polynomial")
            require(len(expansion.names) == entries + count_terms(inputs, degree), "polynomial")
            shaped("polynomial", factors, np.int64, len(expansion.names), min(degree, inputs))
            indices("polynomial", factors.ravel(), None, inputs * (degree + 1))
        case Unskewed():
            numbers("unskewed columns", expansion.origins, len(expansion.names))
            numbers("unskewed columns", expansion.knees, len(expansion.names))


def _encoder_width(encoder: Encoder, lanes: int) -> int:
    shaped("encoder", encoder.layout, np.int64, lanes, 4)
    shaped("encoder", encoder.numbers, np.float64, lanes, 3)
    require(lanes, "encoder")
    used = 0
    for mode, column, start, levels in encoder.layout.tolist():
        require(mode in (NUMBER, ONE_HOT, CODE) and 0 <= column < encoder.width, "encoder")
        if mode != NUMBER:
            require(start == used and levels >= 0, "encoder")
            used += levels + 2
            stop = encoder.width - column if mode == ONE_HOT else levels + 1
            indices("encoder", encoder.places[start:used], levels + 2, stop, NOWHERE)
    shaped("encoder", encoder.places, np.int64, used)
    return encoder.width
