"""Shapes that no tuning has looked at. Run them last, and replace any that gets tuned on."""

from functools import partial

from benchmarks.cases import linear, neighbours_and_bayes, svm, trees_and_network, unsupervised
from benchmarks.cases.unsupervised import blobs
from benchmarks.labelled import clouds, correlated, tangled
from benchmarks.supervised import INTELEX

CASES = [
    linear.least_squares(150_000, 130),
    linear.logistic(
        "4 classes, 60,000 x 120", partial(correlated, 60_000, 120, 4), "lbfgs", INTELEX
    ),
    svm.gaussian("7,000 x 90", partial(clouds, 7000, 90), 1 / 90),
    neighbours_and_bayes.knn("40k x 17, 5k queries", partial(clouds, 40_000, 17), INTELEX, "faiss"),
    trees_and_network.boosting("12,000 x 140", partial(tangled, 12_000, 140), "AUC"),
    unsupervised.kmeans_case(
        "70k x 110, 15 steps", partial(blobs, 70_000, 110, 25, 0.4), 37, unsupervised.ALL, steps=15
    ),
]
