"""Each algorithm's `predict`, as nodes."""

from typing import Any, NamedTuple

import numpy as np

from app.arrays import Vector, dense
from app.ml.algorithms.decision_tree import DecisionTree
from app.ml.algorithms.gradient_boosting import GradientBoosting
from app.ml.algorithms.ica import Ica
from app.ml.algorithms.kmeans import KMeans
from app.ml.algorithms.linear_regression import LinearRegression
from app.ml.algorithms.logistic_regression import LogisticRegression
from app.ml.algorithms.neural_network import NeuralNetwork
from app.ml.algorithms.pca import Pca
from app.ml.algorithms.random_forest import RandomForest
from app.ml.algorithms.svm import Svm
from app.ml.calibration import LEAD
from app.ml.clustering.model import Nearest
from app.ml.estimator import Estimator
from app.ml.legend import Target
from app.ml.linear import LinearWeights
from app.ml.onnx.graph import NotExportable, Value, side_by_side, where
from app.ml.onnx.preparation import projected
from app.ml.onnx.trees import tree_scores
from app.ml.optimize.losses import LOGISTIC
from app.ml.optimize.mistakes import MistakeDriven
from app.ml.svm.expansion import Expansion
from app.ml.svm.similarity import LARGEST

_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid"}


class Outputs(NamedTuple):
    values: Value  # numbers, class indices, cluster numbers or rows of coordinates
    probabilities: Value | None = None


def predicted(X: Value, algorithm: str, estimator: Estimator[Any], target: Target) -> Outputs:
    match estimator:
        case LinearRegression():
            return _from_scores(_linear(X, estimator.linear), target)
        case LogisticRegression():
            return _logistic(X, estimator, target)
        case MistakeDriven():
            return _from_scores(_linear(X, estimator.linear) * estimator.sharpness, target)
        case Svm():
            return _from_scores(_svm(X, estimator), target)
        case NeuralNetwork():
            return _from_scores(_network(X, estimator), target)
        case DecisionTree():
            return _from_shares(tree_scores(X, estimator.tree), target)
        case RandomForest():
            return _from_shares(tree_scores(X, estimator.forest), target)
        case GradientBoosting():
            return _from_scores(tree_scores(X, estimator.trees), target)
        case KMeans():
            nearest = Nearest(estimator.centroids)
            return Outputs(((X - nearest.origin) @ nearest.factors - nearest.thresholds).argmax())
        case Pca():
            return Outputs(projected(X, estimator.principal))
        case Ica():
            return Outputs(projected(X, estimator.principal) @ estimator.unmixing)
    raise NotExportable(f'The algorithm "{algorithm}"')


def _from_scores(scores: Value, target: Target) -> Outputs:
    if target.task == "regression":
        return Outputs(scores.columns(0))
    if target.binary:
        scores = scores * (np.arange(2) == target.positive)
    probabilities = scores.apply("Softmax")
    return Outputs(probabilities.argmax(), probabilities)


def _from_shares(scores: Value, target: Target) -> Outputs:
    if target.task == "regression":
        return Outputs(scores.columns(0))
    shares = scores.apply("Min", 1.0)
    if target.binary:
        shares = side_by_side([1 - shares, shares] if target.positive else [shares, 1 - shares])
    return Outputs(shares.argmax(), shares)


def _linear(X: Value, linear: LinearWeights) -> Any:
    return X @ linear.weights + linear.intercepts


def _logistic(X: Value, model: LogisticRegression, target: Target) -> Outputs:
    scores = _linear(X, model.linear)
    if model.loss == LOGISTIC and not target.binary:
        scores = np.minimum(scores, 0) - np.log1p(np.exp(-abs(scores)))
    values, probabilities = _from_scores(scores, target)
    if model.threshold is not None and probabilities is not None:
        reached = probabilities.columns(target.positive) >= model.threshold
        values = where(reached, target.positive, 1 - target.positive).cast(np.int64)
    return Outputs(values, probabilities)


def _svm(X: Value, model: Svm) -> Any:
    if model.expansion is None:
        assert model.linear is not None
        scores = _linear(X, model.linear)
    else:
        expansion = model.expansion
        scores = _similarities(X, expansion) @ expansion.coefficients + expansion.intercepts
    scores = scores * model.slope
    return scores if model.offsets is None else _shifted(scores, model.offsets)


def _shifted(scores: Value, offsets: Vector) -> Value:
    moved = scores - scores.across("Max") + offsets
    is_best = scores.argmax(keepdims=True).cast(np.float64) == np.arange(len(offsets))
    return where(is_best, moved.across("Max") + LEAD, moved)


def _similarities(X: Any, expansion: Expansion) -> Any:
    similarity, vectors = expansion.similarity, dense(expansion.vectors)
    if expansion.centre is not None:
        X = X - expansion.centre
    if similarity.name == "polynomial":
        limit = LARGEST ** (1 / similarity.degree)
        base = X @ (vectors.T * similarity.gamma) + 1
        return np.maximum(np.minimum(base, limit), -limit) ** similarity.degree
    if similarity.name == "gaussian":
        distances = (X * X).across("Sum") + np.square(vectors).sum(axis=1) - X @ (2 * vectors.T)
    else:
        amounts = np.maximum(X, 0).apply("Unsqueeze", [1])
        if similarity.name == "histogram_intersection":
            return np.minimum(amounts, vectors).apply("ReduceSum", [2], keepdims=0)
        terms = (amounts - vectors) ** 2 / np.maximum(amounts + vectors, np.finfo(float).tiny)
        distances = terms.apply("ReduceSum", [2], keepdims=0)
    # The NaN of an overflow counts as far away.
    return where(distances < np.inf, np.exp(np.maximum(distances, 0) * -similarity.gamma), 0)


def _network(X: Value, model: NeuralNetwork) -> Any:
    architecture = model.architecture
    for depth, layer in enumerate(model.layers):
        X = X.apply(_ACTIVATIONS[architecture.activation]) if depth else X
        X = X @ layer.weights + layer.biases
    return X * architecture.target_scale + architecture.target_offset
