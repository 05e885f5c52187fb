"""The rules for what each algorithm has learned."""

import math
from typing import Any

import numpy as np

from app.exports.checks.arrays import MOST_DEGREE, design, indices, numbers, require, shaped
from app.exports.checks.plan import check_components
from app.ml.algorithms.decision_tree import DecisionTree
from app.ml.algorithms.gaussian_anomaly import GaussianAnomaly
from app.ml.algorithms.hierarchical import Hierarchical
from app.ml.algorithms.ica import Ica
from app.ml.algorithms.knn import Knn
from app.ml.algorithms.neural_network import NeuralNetwork
from app.ml.algorithms.svm import Svm
from app.ml.bayes import DISTRIBUTIONS, Counts
from app.ml.clustering.model import Clustering
from app.ml.decomposition import Components
from app.ml.linear import LinearWeights
from app.ml.model import FittedModel
from app.ml.network.layers import parameter_count
from app.ml.optimize.fitting import Outcome
from app.ml.optimize.losses import SOFTMAX
from app.ml.prepare.encoder import NOWHERE
from app.ml.prepare.plan import Plan
from app.ml.recommend.recommender import Recommender
from app.ml.svm.expansion import Expansion
from app.ml.trees.ensemble import NODE, Ensemble


def check_part(part: object, model: FittedModel[Any]) -> None:
    """Called for the estimator, and for each value within it."""
    plan, target = model.plan, model.target
    classes = len(target.classes) if target.task == "classification" else 0
    width, outputs = len(plan.features.names), classes if classes > 2 else 1
    require(getattr(part, "positive", None) in (None, target.positive), "target")
    require(getattr(part, "loss", 0) in range(SOFTMAX + 1), "loss")
    match part:
        case LinearWeights():
            numbers("weights", part.weights, width, outputs)
            numbers("weights", part.intercepts, outputs)
        case Outcome():
            shaped("gradient", part.gradient, np.float64, 1 + width, outputs)
        case NeuralNetwork():
            sizes = part.architecture.sizes
            require(min(sizes) > 0 and (sizes[0], sizes[-1]) == (width, outputs), "layers")
            numbers("layers", part.parameters, parameter_count(sizes))
        case Svm() if part.offsets is not None:
            numbers("offsets", part.offsets, outputs)
        case Expansion():
            _check_support_vectors(part, width, outputs)
        case Ensemble():
            _check_trees(part, plan, outputs)
        case DecisionTree():
            indices("trees", part.rows, len(part.tree.nodes), math.inf)
            shaped("trees", part.had_missing, np.bool_, len(part.tree.inputs.columns))
        case Knn():
            _check_neighbours(part, plan, classes)
        case Counts():
            indices("counts", part.distributions, width, len(DISTRIBUTIONS))
            indices("counts", part.groups, width, len(plan.features.sources))
            numbers("counts", part.rows, classes)
            require(part.rows.min() >= 0 and part.rows.any(), "counts")
            numbers("counts", part.sums, classes, width)
            numbers("counts", part.scatter, classes, width)
        case Clustering():
            _check_clusters(part, width)
        case Components():
            check_components(part, width)
        case Ica():
            sources = part.principal.axes.shape[-1]
            numbers("components", part.unmixing, sources, sources)
            numbers("components", part.mixing, sources, sources)
        case GaussianAnomaly():
            _check_density(part, width)
        case Recommender():
            _check_recommender(part, model)


def _check_support_vectors(expansion: Expansion, width: int, outputs: int) -> None:
    design("support vectors", expansion.vectors, width)
    numbers("support vectors", expansion.coefficients, expansion.vectors.shape[0], outputs)
    numbers("support vectors", expansion.intercepts, outputs)
    if expansion.centre is not None:
        numbers("support vectors", expansion.centre, width)
    require(0 <= expansion.similarity.degree <= MOST_DEGREE, "kernel")


def _check_trees(ensemble: Ensemble, plan: Plan, outputs: int) -> None:
    width, nodes, inputs = len(plan.features.names), ensemble.nodes, ensemble.inputs
    indices("tree inputs", inputs.columns, None if plan.sparse else width, width)
    indices("tree inputs", inputs.input_of, width, len(inputs.columns), NOWHERE)
    for index, ranking in inputs.rankings.items():
        levels = plan.features.levels[inputs.columns[index]]
        shaped("tree inputs", ranking, np.float64, len(levels) + 1)
    shaped("trees", nodes, NODE, None)
    numbers("trees", ensemble.values, len(nodes), None)
    numbers("trees", ensemble.base, outputs)
    shaped("trees", ensemble.gains, np.float64, len(inputs.columns))
    indices("trees", ensemble.roots, None, len(nodes))
    require(ensemble.values.shape[1] in (1, outputs), "trees")
    last_start = outputs - ensemble.values.shape[1]
    indices("trees", ensemble.first_outputs, len(ensemble.roots), last_start + 1)
    splits = np.flatnonzero(nodes["left"])
    indices("trees", nodes["input"][splits].astype(np.int64), None, len(inputs.columns))
    # Children that come after their parent end every walk.
    lefts = nodes["left"][splits]
    require(((splits < lefts) & (lefts < len(nodes) - 1)).all(), "trees")
    # Shared nodes would let a small file unfold into trees of any size.
    reached = np.concatenate([ensemble.roots, lefts, lefts + 1])
    require(np.bincount(reached).max() == 1, "trees")
    require((nodes["missing_left"].view(np.uint8) <= 1).all(), "trees")


def _check_neighbours(knn: Knn, plan: Plan, classes: int) -> None:
    design("neighbours", knn.X, len(plan.features.names))
    require(isinstance(knn.X, np.ndarray) != plan.sparse, "neighbours")
    rows = knn.X.shape[0]
    numbers("neighbours", knn.y, rows)
    numbers("neighbours", knn.row_weights, rows)
    indices("neighbours", knn.rows, rows, math.inf)
    require(1 <= knn.k <= rows and knn.classes == classes, "neighbours")
    require(not classes or np.isin(knn.y, np.arange(classes)).all(), "neighbours")


def _check_clusters(clustering: Clustering[Any], width: int) -> None:
    numbers("centroids", clustering.sizes, None)
    numbers("centroids", clustering.centroids, len(clustering.sizes), width)
    if isinstance(clustering, Hierarchical):
        numbers("clusters", clustering.rows, None, width)
        indices("clusters", clustering.clusters, len(clustering.rows), len(clustering.sizes))
        shaped("clusters", clustering.heights, np.float64, None)
        shaped("clusters", clustering.tree, np.int64, len(clustering.heights), 3)
        indices("clusters", clustering.tree.ravel(), None, 2 * len(clustering.tree) + 2)


def _check_density(detector: GaussianAnomaly, width: int) -> None:
    density, shape = detector.density, (width,) * (1 if detector.covariance.ndim == 1 else 2)
    numbers("density", detector.mean, width)
    numbers("density", detector.covariance, *shape)
    numbers("density", density.mean, width)
    numbers("density", density.whitening, *shape)
    numbers("density", density.novelty, width, None)
    require(detector.count > 0, "density")


def _check_recommender(recommender: Recommender[Any], model: FittedModel[Any]) -> None:
    ids = [model.schema.by_name[name].levels for name in model.plan.features.names]
    require(list(model.plan.features.levels.values()) == list(map(list, ids)), "users and items")
    users, items = map(len, ids)
    catalogue, scale = recommender.catalogue, recommender.catalogue.scale
    require((scale is None) == (catalogue.rating is None) == (not model.target.name), "ratings")
    require(not scale or (scale.spread > 0 and math.isfinite(scale.mean + scale.spread)), "ratings")
    numbers("catalogue", catalogue.trust, items, dtype=np.float32)
    indices("catalogue", recommender.item_counts, items, math.inf)
    for space, tastes in [
        (catalogue.rating, recommender.rating_users),
        (catalogue.interest, recommender.interest_users),
    ]:
        width = len(space.penalty) if space else 0
        numbers("factors", tastes, users, width, dtype=np.float32)
        if space:
            numbers("factors", space.vectors, items, width, dtype=np.float32)
            numbers("factors", space.offsets, items, dtype=np.float32)
            numbers("factors", space.penalty, width)
            # Folding a user in solves a square system of this width.
            require(0 <= space.factors <= width <= MOST_DEGREE, "factors")
            require((space.penalty >= 0).all(), "factors")
    pairs = len(recommender.items)
    numbers("ratings", recommender.values, pairs)
    shaped("ratings", recommender.items, np.int32, pairs)
    indices("ratings", recommender.items.astype(np.int64), pairs, items)
    indices("ratings", recommender.starts, users + 1, pairs + 1)
    require((np.diff(recommender.starts) >= 0).all(), "ratings")
