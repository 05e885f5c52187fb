"""Every algorithm. The API, the docs and the conformance tests all find them here."""

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, Annotated, Any, get_args

from pydantic import Field

from app.ml.algorithms import (
    collaborative_filtering,
    content_based,
    decision_tree,
    gaussian_anomaly,
    gradient_boosting,
    hierarchical,
    ica,
    kmeans,
    knn,
    lasso,
    linear_regression,
    logistic_regression,
    naive_bayes,
    neural_network,
    pca,
    perceptron,
    random_forest,
    svm,
    winnow,
)
from app.ml.estimator import Estimator, Params
from app.ml.tuning.auto_params import AutoParams


@dataclass(frozen=True)
class Algorithm:
    params: type[Params]
    estimator: type[Estimator[Any]]

    @property
    def name(self) -> str:
        return str(get_args(self.params.model_fields["name"].annotation)[0])


_LISTED = [
    Algorithm(linear_regression.LinearRegressionParams, linear_regression.LinearRegression),
    Algorithm(lasso.LassoParams, lasso.Lasso),
    Algorithm(logistic_regression.LogisticRegressionParams, logistic_regression.LogisticRegression),
    Algorithm(svm.SvmParams, svm.Svm),
    Algorithm(neural_network.NeuralNetworkParams, neural_network.NeuralNetwork),
    Algorithm(knn.KnnParams, knn.Knn),
    Algorithm(decision_tree.DecisionTreeParams, decision_tree.DecisionTree),
    Algorithm(random_forest.RandomForestParams, random_forest.RandomForest),
    Algorithm(gradient_boosting.GradientBoostingParams, gradient_boosting.GradientBoosting),
    Algorithm(naive_bayes.NaiveBayesParams, naive_bayes.NaiveBayes),
    Algorithm(perceptron.PerceptronParams, perceptron.Perceptron),
    Algorithm(winnow.WinnowParams, winnow.Winnow),
    Algorithm(kmeans.KMeansParams, kmeans.KMeans),
    Algorithm(hierarchical.HierarchicalParams, hierarchical.Hierarchical),
    Algorithm(pca.PcaParams, pca.Pca),
    Algorithm(ica.IcaParams, ica.Ica),
    Algorithm(gaussian_anomaly.GaussianAnomalyParams, gaussian_anomaly.GaussianAnomaly),
    Algorithm(
        collaborative_filtering.CollaborativeFilteringParams,
        collaborative_filtering.CollaborativeFiltering,
    ),
    Algorithm(content_based.ContentBasedParams, content_based.ContentBased),
]
ALGORITHMS = {algorithm.name: algorithm for algorithm in _LISTED}
# All that a request may name: `auto` has settings, but its model is another algorithm's.
SETTINGS = {name: algorithm.params for name, algorithm in ALGORITHMS.items()} | {"auto": AutoParams}

if TYPE_CHECKING:
    AnyParams = Params
else:
    AnyParams = Annotated[
        reduce(or_, SETTINGS.values()),
        Field(discriminator="name"),
    ]
