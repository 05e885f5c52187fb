import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from tests.support.linear import NO_VALIDATION, as_data, fit, problem
from tests.support.service import frame

both = pytest.mark.parametrize("name", ["perceptron", "winnow"])


@both
def test_separable_rows_are_all_learned_and_explained(api, name):
    X, _ = problem()
    margins = X[:, 0] - 2 * X[:, 1] + 0.5
    table = frame(X, np.where(margins > 0, "up", "down"))[np.abs(margins) > 0.1]
    model = api.train(table, target="y", algorithm={"name": name}, validation=NO_VALIDATION)
    assert model["metrics"]["train"]["accuracy"] == 1
    assert model["summary"]["mistakes_in_last_pass"] == 0
    [why] = api.predict(model, [[0, 3, 0, 0, 0, 0]], explain=True)["explanations"]
    assert max(why["contributions"], key=lambda key: abs(why["contributions"][key])) == "x1"


@both
@pytest.mark.parametrize("classes", [2, 4])
def test_overlapping_classes_come_close_to_logistic_regression(name, classes):
    X, y = problem(6000, 10, classes)
    found = fit(name, as_data(X[:2000], y[:2000])).predict(X[2000:])
    peer = LogisticRegression().fit(X[:2000], y[:2000]).predict_proba(X[2000:])
    y = y[2000:]
    assert np.mean(found.values == y) > np.mean(peer.argmax(axis=1) == y) - 0.02
    assert log_loss(y, found.probabilities) < 1.1 * log_loss(y, peer)


@both
def test_sparse_rows_give_the_same_model(name):
    X, y = problem(classes=3)
    X = X.round()
    dense, sparse = (fit(name, as_data(form, y), max_iterations=3) for form in (X, csr_array(X)))
    assert sparse.linear.weights == pytest.approx(dense.linear.weights)


@both
def test_rows_of_no_weight_teach_nothing(name):
    X, _ = problem()
    y, counted = (X[:, 0] > 0).astype(int), np.arange(len(X)) % 3 == 0
    model = fit(name, as_data(X, np.where(counted, y, 1 - y), counted.astype(float)))
    assert np.mean(model.predict(X).values == y) > 0.8


def test_winnow_needs_fewer_mistakes_when_few_of_many_flags_matter():
    X = (np.random.default_rng(0).random((2000, 500)) < 0.2).astype(float)
    data = as_data(X, X[:, :3].any(axis=1).astype(int))
    assert sum(fit("winnow", data).mistakes) < 0.7 * sum(fit("perceptron", data).mistakes)


@both
def test_classes_that_lie_between_others_are_told_apart(api, name):
    table = pd.DataFrame({"x": np.linspace(0, 1, 300), "y": np.repeat(list("abcde"), 60)})
    model = api.train(table, target="y", algorithm={"name": name})
    assert model["metrics"]["train"]["accuracy"] > 0.95


def test_winnow_is_not_thrown_by_pixels_that_are_seldom_lit(api):
    X, y = load_digits(return_X_y=True)
    model = api.train(frame(X, y), target="y", algorithm={"name": "winnow"})
    assert model["metrics"]["test"]["log_loss"] < 0.25
