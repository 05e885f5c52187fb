"""A model from outside must be safe to run before it is run.

NumPy checks every index, but kernels and SciPy's sparse routines check none. So each stored array
that reaches one of them has a rule here, as has each count that sets the length of a loop.
"""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np
import scipy

from app.ml.algorithms.hierarchical import Hierarchical
from app.ml.algorithms.knn import Knn
from app.ml.algorithms.neural_network import NeuralNetwork
from app.ml.bayes import Counts
from app.ml.clustering.model import Clustering
from app.ml.decomposition import Components
from app.ml.linear import LinearWeights
from app.ml.model import FittedModel
from app.ml.network.layers import parameter_count
from app.ml.prepare.encoder import CODE, NOWHERE, NUMBER, ONE_HOT, Encoder
from app.ml.prepare.plan import Plan, Step
from app.ml.prepare.polynomial import Products
from app.ml.prepare.scalars import Scalars
from app.ml.prepare.text import Text
from app.ml.prepare.vectors import DenseVector, SparseVector
from app.ml.stored import Stored
from app.ml.svm.expansion import Expansion
from app.ml.trees.ensemble import NODE, Ensemble
from app.tables.limits import check_width
from app.tables.table import Schema

# Far above what any setting allows.
_MOST_DEGREE = 1000


class Unsound(Exception):
    """Its text names the part that is wrong."""


def require(condition: object, part: str) -> None:
    if not condition:
        raise Unsound(part)


def check_model(model: FittedModel[Any]) -> None:
    _check_plan(model.plan, model.schema)
    target = model.target
    require(not target.binary or target.positive in (0, 1), "target")
    classes = len(target.classes) if target.task == "classification" else 0
    for part in _parts(model.estimator):
        _check_part(part, model.plan, classes)
    prediction = model.rehearse()
    shape = None if prediction.probabilities is None else prediction.probabilities.shape
    require(shape == ((1, classes) if target.task == "classification" else None), "classes")
    require(target.task == "projection" or prediction.values.shape == (1,), "predictions")


def _parts(value: object) -> Iterator[object]:
    yield value
    if isinstance(value, Stored):
        for field in fields(value):
            yield from _parts(getattr(value, field.name))


def _shaped(part: str, array: Any, dtype: Any, *shape: int | None) -> None:
    """None stands for any length."""
    require(isinstance(array, np.ndarray) and array.dtype == dtype, part)
    require(array.ndim == len(shape), part)
    require(
        all(size in (None, found) for size, found in zip(shape, array.shape, strict=True)), part
    )


def _indices(part: str, array: Any, count: int | None, stop: int, least: int = 0) -> None:
    _shaped(part, array, np.int64, count)
    require(((least <= array) & (array < stop)).all(), part)


def _design(part: str, X: Any, width: int) -> None:
    if not isinstance(X, scipy.sparse.csr_array):
        _shaped(part, X, np.float64, None, width)
        return
    require(X.dtype == np.float64 and X.shape[1:] == (width,), part)
    # SciPy has checked only the lengths of the three arrays, and the first and last row start.
    require((X.indptr[:-1] <= X.indptr[1:]).all(), part)
    require(((X.indices >= 0) & (X.indices < width)).all(), part)


def _check_plan(plan: Plan, schema: Schema) -> None:
    require(len(schema.by_name) == len(schema.columns), "columns")
    for column in schema.columns:
        require(column.width > 0 if column.type == "vector" else column.width == 0, "columns")
        check_width(column.width)
    width = sum(_step_width(step, schema) for step in plan.steps)
    if plan.components is not None:
        _check_components(plan.components, width)
        width = plan.components.axes.shape[1]
    features = plan.features
    require(0 < width == len(features.names), "features")
    _shaped("features", features.kinds, np.int64, width)
    _shaped("features", features.offset, np.float64, width)
    _shaped("features", features.scale, np.float64, width)
    _indices("features", features.source_of, width, len(features.sources))


def _step_width(step: Step, schema: Schema) -> int:
    match step:
        case Scalars():
            for expansion in step.expansions:
                if isinstance(expansion, Products):
                    require(expansion.degree <= _MOST_DEGREE, "polynomial")
            return _encoder_width(step.encoder, len(step.columns))
        case DenseVector():
            require(not schema.by_name[step.column].sparse, "vector")
            return _encoder_width(step.encoder, schema.by_name[step.column].width)
        case SparseVector():
            column = schema.by_name[step.column]
            require(column.sparse, "vector")
            if step.kept is None:
                return column.width
            _indices("vector", step.kept, None, column.width)
            return len(step.kept)
        case Text():
            words = None if step.vocabulary is None else len(step.vocabulary)
            _shaped("text", step.factors, np.float64, words)
            require(step.substrings <= _MOST_DEGREE and len(step.factors), "text")
            return len(step.factors)


def _encoder_width(encoder: Encoder, lanes: int) -> int:
    _shaped("encoder", encoder.layout, np.int64, lanes, 4)
    _shaped("encoder", encoder.numbers, np.float64, lanes, 3)
    _shaped("encoder", encoder.places, np.int64, None)
    require(lanes, "encoder")
    used = 0
    for mode, column, start, levels in encoder.layout.tolist():
        require(mode in (NUMBER, ONE_HOT, CODE) and 0 <= column < encoder.width, "encoder")
        if mode != NUMBER:
            require(start == used and levels >= 0, "encoder")
            used += levels + 2
            stop = encoder.width - column if mode == ONE_HOT else levels + 1
            _indices("encoder", encoder.places[start:used], levels + 2, stop, NOWHERE)
    return encoder.width


def _check_components(components: Components, width: int) -> None:
    _shaped("components", components.mean, np.float64, width)
    _shaped("components", components.axes, np.float64, width, None)


def _check_part(part: object, plan: Plan, classes: int) -> None:
    width, outputs = len(plan.features.names), classes if classes > 2 else 1
    match part:
        case LinearWeights():
            _shaped("weights", part.weights, np.float64, width, outputs)
            _shaped("weights", part.intercepts, np.float64, outputs)
        case NeuralNetwork():
            sizes = part.architecture.sizes
            require(min(sizes) > 0 and (sizes[0], sizes[-1]) == (width, outputs), "layers")
            _shaped("layers", part.parameters, np.float64, parameter_count(sizes))
        case Expansion():
            _design("support vectors", part.vectors, width)
            _shaped(
                "support vectors", part.coefficients, np.float64, part.vectors.shape[0], outputs
            )
            if part.centre is not None:
                _shaped("support vectors", part.centre, np.float64, width)
            require(part.similarity.degree <= _MOST_DEGREE, "kernel")
        case Ensemble():
            _check_trees(part, plan, outputs)
        case Knn():
            _design("neighbours", part.X, width)
            require(isinstance(part.X, np.ndarray) != plan.sparse, "neighbours")
            _shaped("neighbours", part.y, np.float64, part.X.shape[0])
            require(1 <= part.k <= len(part.y) and part.classes == classes, "neighbours")
            require(not classes or np.isin(part.y, np.arange(classes)).all(), "neighbours")
        case Counts():
            _shaped("counts", part.distributions, np.int64, width)
            _indices("counts", part.groups, width, len(plan.features.sources))
            _shaped("counts", part.rows, np.float64, classes)
            _shaped("counts", part.sums, np.float64, classes, width)
            _shaped("counts", part.scatter, np.float64, classes, width)
        case Clustering():
            _shaped("centroids", part.sizes, np.float64, None)
            _shaped("centroids", part.centroids, np.float64, len(part.sizes), width)
            if isinstance(part, Hierarchical):
                _indices("clusters", part.clusters, len(part.rows), len(part.sizes))
        case Components():
            _check_components(part, width)
        case scipy.sparse.csr_array():
            _design("sparse matrix", part, part.shape[-1])


def _check_trees(ensemble: Ensemble, plan: Plan, outputs: int) -> None:
    width, nodes, inputs = len(plan.features.names), ensemble.nodes, ensemble.inputs
    _indices("tree inputs", inputs.columns, None if plan.sparse else width, width)
    _indices("tree inputs", inputs.input_of, width, len(inputs.columns), NOWHERE)
    _shaped("trees", nodes, NODE, None)
    _shaped("trees", ensemble.values, np.float64, len(nodes), None)
    _shaped("trees", ensemble.base, np.float64, outputs)
    _indices("trees", ensemble.roots, None, len(nodes))
    last_start = outputs - ensemble.values.shape[1]
    _indices("trees", ensemble.first_outputs, len(ensemble.roots), last_start + 1)
    splits = np.flatnonzero(nodes["left"])
    _indices("trees", nodes["input"][splits].astype(np.int64), None, len(inputs.columns))
    # Children that come after their parent end every walk.
    lefts = nodes["left"][splits]
    require(((splits < lefts) & (lefts < len(nodes) - 1)).all(), "trees")
    require((nodes["missing_left"].view(np.uint8) <= 1).all(), "trees")
