"""Linear models against each scikit-learn solver that suits the shape."""

from functools import partial

import numpy as np
import scipy

from app.ml.data import Data
from app.ml.legend import Target
from app.ml.registry import ALGORITHMS
from app.ml.run import Run
from benchmarks.harness import OURS, SHARED_DATA, Case, Contender

_ROWS_AT_ONCE = 50_000


def table(rows, width, classes=0):
    """Correlated features of unit variance, and a noisy number or class."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, width))
    for part in np.split(X, range(_ROWS_AT_ONCE, rows, _ROWS_AT_ONCE)):
        part += 0.5 * random.standard_normal((len(part), 1))
        part[:, 1:] += 0.5 * part[:, :-1]
        part /= 1.8**0.5
    scores = X @ random.standard_normal((width, max(classes, 1))) * 2 / width**0.5
    if classes:
        return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    return X, scores[:, 0] + random.standard_normal(rows)


def documents(rows, words, length=20):
    """Word counts with Zipf's frequencies, and two classes."""
    random = np.random.default_rng(0)
    columns = (words ** random.random(rows * length, np.float32)).astype(np.int32) - 1
    starts = np.arange(rows + 1, dtype=np.int32) * length
    X = scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(rows, words))
    X.sum_duplicates()
    scores = X @ random.standard_normal(words) / 2
    return X, (scores - scores.mean() + random.logistic(size=rows) > 0).astype(int)


def digits():
    pixels = np.loadtxt(SHARED_DATA / "course/mnist_5k.csv.gz", delimiter=",")
    return pixels[:, :-1] / 255, pixels[:, -1].astype(int)


def as_data(X, y):
    if y.dtype.kind == "f":
        return Data.from_arrays(X, y, Target("regression"))
    return Data.from_arrays(X, y, Target("classification", classes=list(range(y.max() + 1))))


def ours(name, quality, **settings):
    def run(data):
        algorithm = ALGORITHMS[name]
        linear = algorithm.estimator.fit(as_data(*data), algorithm.params(**settings), Run()).linear
        return linear.weights, linear.intercepts

    return Contender(run, quality)


def peer(name, quality, **settings):
    def run(data):
        from sklearn import linear_model

        model = getattr(linear_model, name)(**settings).fit(*data)
        return np.atleast_2d(model.coef_).T, model.intercept_

    return Contender(run, quality)


def scores_of(model, X):
    """A score for each class."""
    scores = X @ model[0] + model[1]
    return scores if scores.shape[1] > 1 else np.column_stack([np.zeros(len(scores)), scores])


def logistic_cost(model, data, l2=1.0, l1=0.0):
    (X, y), weights = data, model[0]
    losses = -scipy.special.log_softmax(scores_of(model, X), axis=1)[np.arange(len(y)), y]
    return (losses.sum() + l2 / 2 * (weights**2).sum() + l1 * np.abs(weights).sum()) / len(y)


def accuracy(model, data):
    return np.mean(scores_of(model, data[0]).argmax(axis=1) == data[1])


def rmse(model, data):
    return np.sqrt(np.mean((data[0] @ model[0][:, 0] + model[1] - data[1]) ** 2))


def logistic(name, make_data, *solvers, tolerance=1e-4):
    """The peers' default `tolerance` is tightened where their cost would miss its fifth digit."""
    contenders = {OURS: ours("logistic_regression", logistic_cost, l2=1)}
    for solver in solvers:
        contenders[f"scikit-learn {solver}"] = peer(
            "LogisticRegression", logistic_cost, solver=solver, tol=tolerance, max_iter=2000
        )
    return Case(f"logistic, {name}", make_data, "cost", contenders)


def least_squares(rows, width):
    contenders = {
        OURS: ours("linear_regression", rmse),
        "XᵀX alone": Contender(lambda data: data[0].T @ data[0], lambda product, data: np.nan),
        "scikit-learn Ridge": peer("Ridge", rmse, alpha=1e-9, solver="cholesky"),
    }
    name = f"least squares, {rows:,} x {width}"
    return Case(name, partial(table, rows, width), "RMSE", contenders)


l1_cost = partial(logistic_cost, l2=0.0, l1=100.0)

CASES = [
    least_squares(1_000_000, 50),
    least_squares(20_000, 500),
    logistic("1,000,000 x 50", partial(table, 1_000_000, 50, 2), "newton-cholesky", "lbfgs"),
    logistic("20,000 x 30", partial(table, 20_000, 30, 2), "newton-cholesky", "lbfgs"),
    logistic("1,000 x 10", partial(table, 1000, 10, 2), "newton-cholesky", "liblinear"),
    logistic(
        "wide 200 x 20,000", partial(table, 200, 20_000, 2), "newton-cg", "lbfgs", tolerance=1e-5
    ),
    logistic(
        "wide 1,000 x 3,000", partial(table, 1000, 3000, 2), "newton-cg", "lbfgs", tolerance=1e-5
    ),
    logistic("sparse 100,000 x 30,000", partial(documents, 100_000, 30_000), "newton-cg"),
    logistic("10 classes, 100,000 x 50", partial(table, 100_000, 50, 10), "newton-cg", "lbfgs"),
    logistic("5,000 digits", digits, "newton-cg", tolerance=1e-5),
    Case(
        "logistic with l1, 50,000 x 50",
        partial(table, 50_000, 50, 2),
        "cost",
        {
            OURS: ours("logistic_regression", l1_cost, l1=100),
            "scikit-learn liblinear": peer(
                "LogisticRegression", l1_cost, solver="liblinear", l1_ratio=1, C=0.01, tol=1e-3
            ),
        },
    ),
    Case(
        "logistic with l2 chosen, sparse 1,000,000 x 100,000",
        partial(documents, 1_000_000, 100_000),
        "accuracy",
        {OURS: ours("logistic_regression", accuracy)},
    ),
    Case(
        "lasso with l1 chosen, 200,000 x 50",
        partial(table, 200_000, 50),
        "RMSE",
        {
            OURS: ours("lasso", rmse),
            "scikit-learn LassoCV": peer("LassoCV", rmse, alphas=41, eps=1e-4),
        },
    ),
    Case(
        "logistic by SGD, 5 passes, 200,000 x 50",
        partial(table, 200_000, 50, 2),
        "cost",
        {
            OURS: ours("logistic_regression", logistic_cost, solver="sgd", l2=1, max_iterations=5),
            "scikit-learn SGD": peer(
                "SGDClassifier",
                logistic_cost,
                loss="log_loss",
                alpha=1 / 200_000,
                max_iter=5,
                tol=None,
                learning_rate="constant",
                eta0=0.001,
            ),
        },
    ),
    Case(
        "perceptron and winnow, 200,000 x 50",
        partial(table, 200_000, 50, 2),
        "accuracy",
        {
            OURS: ours("perceptron", accuracy),
            "fitserve winnow": ours("winnow", accuracy),
            "scikit-learn averaged perceptron": peer(
                "SGDClassifier",
                accuracy,
                loss="perceptron",
                penalty=None,
                learning_rate="constant",
                eta0=1,
                average=True,
                n_iter_no_change=3,
            ),
        },
    ),
]
