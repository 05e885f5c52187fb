from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der
from scipy.sparse import csr_array
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier

from app.errors import InvalidInput
from app.ml.optimize.solvers import minimize
from app.ml.registry import ALGORITHMS
from app.ml.run import Run
from tests.support.executors import forgetful
from tests.support.linear import as_data, fit, problem

SOLVERS = ["auto", "gradient_descent", "conjugate_gradient", "bfgs", "lbfgs", "newton", "sgd"]
every_solver = pytest.mark.parametrize("solver", SOLVERS)
every_form = pytest.mark.parametrize("form", [np.asarray, csr_array])


def closeness(solver):
    return 0.05 if solver == "sgd" else 1e-4


@pytest.mark.parametrize("solver", ["conjugate_gradient", "bfgs", "lbfgs"])
def test_rosenbrocks_valley_is_descended_without_a_rise(solver):
    run, start = Run(), np.array([-1.2, 1.0, -0.5])
    found = minimize(
        lambda x: (rosen(x), rosen_der(x)), start, solver, run, max_iterations=500, tolerance=1e-12
    )
    assert found.point == pytest.approx(1, abs=1e-5)
    assert all(later < earlier for earlier, later in pairwise(run.history["cost"]))


@every_solver
@every_form
@pytest.mark.parametrize("l1", [0, 40])
def test_weighted_least_squares_agrees_with_scikit_learn(solver, form, l1):
    X, y = problem()
    weights = np.random.default_rng(0).uniform(0.2, 2, len(y))
    model = fit("linear_regression", as_data(form(X), y, weights), solver=solver, l2=5, l1=l1)
    net = ElasticNet((l1 + 5) / weights.sum(), l1_ratio=l1 / (l1 + 5), tol=1e-12)
    expected = (net if l1 else Ridge(5)).fit(X, y, sample_weight=weights)
    assert model.linear.weights[:, 0] == pytest.approx(expected.coef_, abs=closeness(solver))
    assert model.linear.intercepts[0] == pytest.approx(expected.intercept_, abs=closeness(solver))
    assert (model.linear.weights[:, 0] == 0).tolist() == (expected.coef_ == 0).tolist()
    assert (expected.coef_ == 0).any() == bool(l1)


@every_solver
@every_form
@pytest.mark.parametrize(("classes", "l1"), [(2, 0), (2, 8), (3, 0), (3, 8)])
def test_logistic_agrees_with_scikit_learn(solver, form, classes, l1):
    X, y = problem(classes=classes)
    model = fit("logistic_regression", as_data(form(X), y), solver=solver, l2=2, l1=l1)
    expected = LogisticRegression(
        C=1 / (l1 + 2), l1_ratio=l1 / (l1 + 2), solver="saga", tol=1e-9, max_iter=10_000
    ).fit(X, y)
    found = model.predict(form(X)).probabilities
    assert found == pytest.approx(expected.predict_proba(X), abs=closeness(solver))
    if solver != "sgd":
        assert (model.linear.weights.T == 0).tolist() == (expected.coef_ == 0).tolist()
    assert (model.linear.weights == 0).any() == bool(l1)


@every_solver
def test_one_vs_all_agrees_with_scikit_learn(solver):
    X, y = problem(classes=4)
    model = fit("logistic_regression", as_data(X, y), solver=solver, l2=1, multiclass="one_vs_all")
    expected = OneVsRestClassifier(LogisticRegression(tol=1e-10)).fit(X, y).predict_proba(X)
    assert model.predict(X).probabilities == pytest.approx(expected, abs=closeness(solver))


@pytest.mark.parametrize("l1", [0, 3])
@pytest.mark.parametrize(
    ("rows", "width", "classes", "form"),
    [
        (20_000, 8, 2, np.asarray),
        (20_000, 8, 6, csr_array),
        (150, 400, 2, np.asarray),
        (60, 2500, 3, np.asarray),
        (60, 2500, 0, np.asarray),
        (200, 1200, 0, csr_array),
    ],
)
def test_the_default_solver_reaches_the_optimum_of_any_shape(rows, width, classes, form, l1):
    X, y = problem(rows, width, classes)
    name, data = "logistic_regression" if classes else "linear_regression", as_data(form(X), y)
    model = fit(name, data, l2=20, l1=l1)
    start = np.vstack([model.linear.intercepts, model.linear.weights]).T.squeeze().tolist()
    polished = fit(name, data, l2=20, l1=l1, solver="lbfgs", initial_weights=start)
    assert model.outcome.converged
    assert model.outcome.cost == pytest.approx(polished.outcome.cost, rel=1e-6)


@pytest.mark.parametrize("name", ["linear_regression", "lasso", "logistic_regression"])
def test_a_forgetful_executor_gives_the_same_model(name):
    data = as_data(*problem(9000, 4, 2 * (name == "logistic_regression")))
    remote = fit(name, replace(data, executor=forgetful))
    assert remote.linear.weights.tolist() == fit(name, data).linear.weights.tolist()


@pytest.mark.parametrize(
    ("name", "classes"), [("linear_regression", 0), ("logistic_regression", 3)]
)
def test_a_path_gives_the_same_models_as_single_fits(name, classes):
    data, algorithm = as_data(*problem(classes=classes)), ALGORITHMS[name]
    penalties = [{"l2": 0}, {"l2": 30}, {"l1": 9}, {"l2": 1}, {"l1": 2, "l2": 1}]
    path = algorithm.estimator.fit_path(data, [algorithm.params(**p) for p in penalties], Run())
    for model, penalty in zip(path, penalties, strict=True):
        assert model.outcome.cost == pytest.approx(fit(name, data, **penalty).outcome.cost)


def test_one_full_batch_of_sgd_is_gradient_descent():
    data = as_data(*problem(classes=3))
    settings = {"learning_rate": 0.3, "max_iterations": 20, "tolerance": 0, "l2": 4}
    batch = fit("logistic_regression", data, solver="gradient_descent", **settings)
    stochastic = fit("logistic_regression", data, solver="sgd", batch_size=300, **settings)
    assert stochastic.linear.weights == pytest.approx(batch.linear.weights)


def test_a_decaying_rate_ends_nearer_the_optimum_than_a_constant_one():
    data = as_data(*problem())
    settings = {"solver": "sgd", "learning_rate": 0.1, "batch_size": 4, "tolerance": 0}
    best = fit("linear_regression", data).outcome.cost
    constant, decaying = (
        fit("linear_regression", data, schedule=schedule, **settings).outcome.cost - best
        for schedule in ("constant", "decaying")
    )
    assert 0 < decaying < constant / 3


@pytest.mark.parametrize("solver", ["gradient_descent", "sgd"])
@pytest.mark.parametrize("classes", [0, 2])
def test_the_rate_suggested_after_divergence_works(solver, classes):
    X, y = problem(classes=classes)
    name, data = "logistic_regression" if classes else "linear_regression", as_data(50 * X + 90, y)
    with pytest.raises(InvalidInput, match="diverged") as failure:
        fit(name, data, solver=solver, learning_rate=1, max_iterations=100)
    rate = float(failure.value.detail.split("such as ")[1].split(",")[0])
    model = fit(name, data, solver=solver, learning_rate=rate, max_iterations=100)
    assert model.outcome.cost < fit(name, data, max_iterations=0).outcome.cost


@given(
    st.integers(1, 12),
    st.integers(1, 60),
    st.sampled_from([0, 2, 3]),
    st.sampled_from(SOLVERS),
    st.sampled_from([0, 1e-200, 1, 1e9, 1e300]),
    st.booleans(),
)
def test_odd_tables_give_a_finite_model_or_a_refusal(rows, width, classes, solver, size, sparse):
    X, y = problem(rows + classes, width, classes, seed=rows)
    y[:classes] = range(classes)
    X[:, 0] *= size
    X[:, -1] = X[:, 0]
    name = "logistic_regression" if classes else "linear_regression"
    data = as_data(csr_array(X) if sparse else X, y)
    if size == 1e300 and X[:, 0].any():
        with pytest.raises(InvalidInput, match="overflows"):
            fit(name, data, solver=solver, max_iterations=50)
        return
    model = fit(name, data, solver=solver, max_iterations=50)
    assert np.isfinite(model.linear.scores(X)).all()
    assert model.outcome.cost <= fit(name, data, max_iterations=0).outcome.cost + 1e-12


@every_solver
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_unit_of_the_target_does_not_matter(solver, unit):
    X, y = problem()
    expected = fit("linear_regression", as_data(X, y)).linear.weights
    found = fit("linear_regression", as_data(X, y * unit), solver=solver).linear.weights
    assert found / unit == pytest.approx(expected, abs=closeness(solver))


def test_a_slow_divergence_is_caught_below_the_starting_cost():
    X, y = problem()
    data = as_data(3 * (X - X.mean(axis=0)), y + 1e4)
    rate = 2.05 / np.linalg.eigvalsh(np.cov(3 * X.T, bias=True))[-1]
    with pytest.raises(InvalidInput, match="diverged"):
        fit(
            "linear_regression",
            data,
            solver="gradient_descent",
            learning_rate=rate,
            max_iterations=100,
        )


def test_sgd_on_random_labels_is_not_taken_for_divergence():
    X, _ = problem(2000)
    data = as_data(X, np.random.default_rng(1).integers(0, 2, 2000))
    model = fit("logistic_regression", data, solver="sgd", learning_rate=0.05)
    assert model.outcome.cost == pytest.approx(np.log(2), abs=0.1)
