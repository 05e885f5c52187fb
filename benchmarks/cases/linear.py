"""Linear models against each peer's solver that suits the shape."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from benchmarks.goals import near_limit
from benchmarks.harness import OURS, Case, Contender
from benchmarks.labelled import correlated, digits, documents
from benchmarks.supervised import GRAM_LIMIT, INTELEX, fit, ours, peer

LOGISTIC = "sklearn.linear_model.LogisticRegression"
SGD = "sklearn.linear_model.SGDClassifier"


def cost(weights, intercepts, split, l2=1.0, l1=0.0):
    """What every logistic solver minimises, so equal costs mean the same model."""
    scores = split.X @ weights + intercepts
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    losses = -scipy.special.log_softmax(scores, axis=1)[np.arange(len(scores)), split.y]
    return (losses.sum() + l2 / 2 * (weights**2).sum() + l1 * np.abs(weights).sum()) / len(scores)


def logistic_case(name, make_data, peers, penalty=None, **settings):
    penalty = penalty or {"l2": 1}

    def our_cost(model, split):
        return cost(model.linear.weights, model.linear.intercepts, split, **penalty)

    def their_cost(model, split):
        return cost(model.coef_.T, model.intercept_, split, **penalty)

    contenders = {
        OURS: Contender(partial(fit, "logistic_regression", **penalty, **settings), our_cost)
    }
    contenders |= {who: replace(each, quality=their_cost) for who, each in peers.items()}
    return Case(f"logistic, {name}", make_data, "cost", contenders)


def logistic(name, make_data, *solvers, tolerance=1e-4):
    """The peers' default `tolerance` is tightened where their cost would miss its fifth digit."""
    limits = {"tol": tolerance, "max_iter": 2000}
    peers = {
        solver if solver == INTELEX else f"scikit-learn {solver}": (
            peer("sklearnex.linear_model.LogisticRegression", **limits)
            if solver == INTELEX
            else peer(LOGISTIC, solver=solver, **limits)
        )
        for solver in solvers
    }
    return logistic_case(name, make_data, peers)


def least_squares(rows, columns):
    contenders = {
        OURS: ours("linear_regression"),
        INTELEX: peer("sklearnex.linear_model.LinearRegression"),
        "scikit-learn Ridge": peer("sklearn.linear_model.Ridge", alpha=1e-9, solver="cholesky"),
    }
    name, make_data = f"least squares, {rows:,} x {columns}", partial(correlated, rows, columns)
    return Case(name, make_data, "R²", contenders | GRAM_LIMIT, (near_limit,))


def two_classes(rows, columns):
    return partial(correlated, rows, columns, 2)


def counts(rows, columns):
    return partial(documents, rows, columns, words=20, unit_length=False)


def against_perceptron(algorithm):
    settings = {"loss": "perceptron", "penalty": None, "learning_rate": "constant", "eta0": 1}
    averaged = peer(SGD, labels=True, average=True, n_iter_no_change=3, **settings)
    contenders = {OURS: ours(algorithm, labels=True), "scikit-learn averaged perceptron": averaged}
    return Case(f"{algorithm}, 200,000 x 50", two_classes(200_000, 50), "accuracy", contenders)


CASES = [
    least_squares(1_000_000, 50),
    least_squares(20_000, 500),
    logistic("1,000,000 x 50", two_classes(1_000_000, 50), "newton-cholesky", "lbfgs", INTELEX),
    logistic("20,000 x 30", two_classes(20_000, 30), "newton-cholesky", "lbfgs", INTELEX),
    logistic("1,000 x 10", two_classes(1000, 10), "newton-cholesky", "liblinear"),
    logistic("wide 200 x 20,000", two_classes(200, 20_000), "newton-cg", INTELEX, tolerance=1e-5),
    logistic("sparse 100,000 x 30,000", counts(100_000, 30_000), "newton-cg"),
    logistic("10 classes, 100,000 x 50", partial(correlated, 100_000, 50, 10), "lbfgs", INTELEX),
    logistic("digits", digits, "newton-cg", INTELEX, tolerance=1e-5),
    logistic_case(
        "l1, 50,000 x 50",
        two_classes(50_000, 50),
        {
            "scikit-learn liblinear": peer(
                LOGISTIC, solver="liblinear", l1_ratio=1, C=0.01, tol=1e-3
            )
        },
        {"l1": 100, "l2": 0},
    ),
    logistic_case(
        "SGD, 5 passes, 200,000 x 50",
        two_classes(200_000, 50),
        {
            "scikit-learn SGD": peer(
                SGD,
                loss="log_loss",
                alpha=1 / 200_000,
                max_iter=5,
                tol=None,
                learning_rate="constant",
                eta0=0.001,
            )
        },
        solver="sgd",
        max_iterations=5,
    ),
    Case(
        "lasso with l1 chosen, 200,000 x 50",
        partial(correlated, 200_000, 50),
        "R²",
        {
            OURS: ours("lasso"),
            "scikit-learn LassoCV": peer("sklearn.linear_model.LassoCV", alphas=41, eps=1e-4),
        },
    ),
    against_perceptron("perceptron"),
    against_perceptron("winnow"),
]
