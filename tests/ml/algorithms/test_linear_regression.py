import json

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from scipy.sparse import csr_array

from app.ml.run import Run
from tests.support.linear import AS_IS, NO_VALIDATION, as_data, fit, problem, published, theta
from tests.support.service import frame, ok, refusal

DESCENT = {"solver": "gradient_descent", "learning_rate": 0.01, "tolerance": 0}
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]


def linear(**settings):
    return {"name": "linear_regression", **settings}


@pytest.fixture(scope="module")
def towns(api, shared):
    return api.upload(shared / "course/ex1data1.txt")


@pytest.fixture(scope="module")
def houses(api, shared):
    return api.upload(shared / "course/ex1data2.txt")


@pytest.mark.parametrize(("weights", "check"), [([0, 0], "zero"), ([-1, 2], "test")])
@pytest.mark.parametrize("scale", ["none", "standard"])
def test_course_cost_at_given_weights(api, shared, towns, weights, check, scale):
    algorithm = linear(initial_weights=weights, max_iterations=0)
    model = api.train(towns, target="column_2", algorithm=algorithm, prepare={"scale": scale})
    assert model["summary"]["cost"] == published(shared, f"ex1.cost_at_{check}")
    assert theta(model) == pytest.approx(weights)


def test_course_gradient_descent_takes_exactly_its_steps(api, shared, towns):
    algorithm = linear(**DESCENT, max_iterations=1500)
    model = api.train(towns, target="column_2", algorithm=algorithm, **AS_IS)
    assert theta(model) == published(shared, "ex1.theta_gd")
    costs = ok(api.get(f"/v1/models/{model['name']}/history"))["cost"]
    assert len(costs) == 1500
    assert costs == sorted(costs, reverse=True)


@pytest.mark.parametrize("solver", ["auto", "normal_equation", "newton"])
def test_course_house_prices_exactly(api, shared, houses, solver):
    model = api.train(houses, target="column_3", algorithm=linear(solver=solver))
    assert theta(model) == published(shared, "ex1multi.theta_exact")
    assert api.predict(model, [[1650, 3]])["predictions"][0] == published(
        shared, "ex1multi.price_exact"
    )
    assert model["summary"]["l2"] == 0


def test_course_house_prices_by_descent(api, shared, houses):
    algorithm = linear(**DESCENT, max_iterations=400)
    model = api.train(houses, target="column_3", algorithm=algorithm, prepare={"scale": "sample"})
    assert api.predict(model, [[1650, 3]])["predictions"][0] == published(
        shared, "ex1multi.price_gd"
    )


def test_course_regularised_cost_gradient_and_test_error(api, shared):
    dam = loadmat(shared / "course/ex5data1.mat")
    dataset = api.upload(frame(dam["X"], dam["y"]))
    algorithm = linear(initial_weights=[1, 1], max_iterations=0, l2=1)
    summary = api.train(dataset, target="y", algorithm=algorithm, **AS_IS)["summary"]
    assert summary["cost"] == published(shared, "ex5.cost")
    assert summary["gradient"] == published(shared, "ex5.gradient")
    prepare = {"polynomial_degree": 8, "scale": "sample"}
    model = api.train(dataset, target="y", algorithm=linear(l2=3), prepare=prepare)
    errors = api.predict(model, dam["Xtest"])["predictions"] - dam["ytest"][:, 0]
    assert np.mean(errors**2) / 2 == published(shared, "ex5.test_error")


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_digits(api, shared, name):
    facts = json.loads((shared / "expected.json").read_text())["nist"][name]
    model = api.train(
        shared / facts["file"],
        target="y",
        algorithm=linear(intercept=facts["intercept"]),
        prepare={"polynomial_degree": facts["degree"] or 1},
    )
    certified = np.array(facts["certified_coefficients"], float)
    found = theta(model)[not facts["intercept"] :]
    best = max(digits or 0 for way, digits in facts["min_lre"].items() if way != "exact_100_digit")
    assert found == pytest.approx(certified, rel=10 ** -(7 if name == "Filip" else best - 1), abs=0)
    assert facts["intercept"] or model["summary"]["intercept"] == 0


def test_fuel_use_against_horsepower(api, shared):
    cars = pd.read_csv(shared / "tables/auto-mpg.data", sep=r"\s+", header=None, na_values="?")
    dataset = api.upload(cars[[0, 3]].dropna().set_axis(["mpg", "horsepower"], axis=1))
    line = api.train(dataset, target="mpg", validation=NO_VALIDATION)
    assert theta(line) == published(shared, "mpg.line")
    assert line["metrics"]["train"]["r2"] == published(shared, "mpg.r_squared")
    curve = api.train(dataset, target="mpg", prepare={"polynomial_degree": 2})
    assert theta(curve) == published(shared, "mpg.quadratic")


def test_wine_quality(api, shared):
    wines = shared / "tables/winequality-red.csv"
    model = api.train(wines, target="quality", algorithm=linear(), validation=NO_VALIDATION)
    assert model["metrics"]["train"]["r2"] == published(shared, "wine.r_squared")


def test_a_diverging_rate_fails_the_job_with_a_smaller_one(api, houses):
    request = {"dataset": houses["id"], "model": "diverges", "target": "column_3", **AS_IS}
    error = api.job("train", algorithm=linear(**DESCENT), **request)["error"]
    assert error["status"] == 422
    assert "smaller learning_rate such as 2e-07" in error["detail"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"learning_rate": 0.1}, "gradient_descent"),
        ({"solver": "lbfgs", "batch_size": 8}, "sgd"),
        ({"solver": "normal_equation", "l1": 1}, "l1"),
        ({"l2": -1}, "l2"),
    ],
)
def test_unsuitable_settings_are_refused_at_once(api, houses, settings, words):
    request = {"dataset": houses["id"], "model": "refused", "target": "column_3"}
    assert words in refusal(
        api.post("/v1/jobs/train", json=request | {"algorithm": linear(**settings)})
    )


def test_the_wrong_number_of_initial_weights_is_named(api, houses):
    request = {"dataset": houses["id"], "model": "short", "target": "column_3"}
    request["algorithm"] = linear(initial_weights=[1, 2])
    detail = refusal(api.post("/v1/jobs/train", json=request))
    assert 'a list of 3 numbers: "intercept", "column_1", "column_2"' in detail


def test_contributions_add_up_to_the_prediction(api, houses):
    answer = api.predict(api.train(houses, target="column_3"), [[1650, 3]], explain=True)
    [why] = answer["explanations"]
    assert list(why["contributions"]) == ["column_1", "column_2"]
    assert why["base"] + sum(why["contributions"].values()) == pytest.approx(
        answer["predictions"][0]
    )


@pytest.mark.parametrize("solver", ["auto", "sgd", "newton", "lbfgs"])
def test_no_intercept_means_through_the_origin_even_when_scaled(api, solver):
    X, y = problem()
    model = api.train(frame(X + 1, y), target="y", algorithm=linear(intercept=False, solver=solver))
    expected = [0, *np.linalg.lstsq(X + 1, y)[0]]
    assert theta(model) == pytest.approx(expected, abs=0.05 if solver == "sgd" else 1e-5)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("rows", [50, 9000])
def test_dependent_columns_get_the_smallest_coefficients(form, rows):
    X, y = problem(rows)
    X = np.column_stack([X, X[:, 0], 3 * X[:, 1] - X[:, 2], np.full(rows, 0.1)])
    run = Run()
    model = fit("linear_regression", as_data(form(X), y), run)
    expected = np.linalg.lstsq(X - X.mean(axis=0), y, rcond=1e-10)[0]
    assert model.linear.weights[:, 0] == pytest.approx(expected, abs=1e-9)
    assert "combinations" in run.notes[0]


def test_a_long_ill_conditioned_table_keeps_its_digits():
    X = np.vander(np.linspace(1, 3, 20_000), 9, increasing=True)[:, 1:].copy()
    model = fit("linear_regression", as_data(X, 1 + X.sum(axis=1)))
    assert model.linear.weights == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("width", [60, 900])
def test_a_wide_table_gets_a_penalty_that_helps(width):
    random = np.random.default_rng(0)
    hidden = random.normal(size=(1060, 3))
    X = hidden @ random.normal(size=(3, width)) + random.normal(size=(1060, width))
    y = hidden.sum(axis=1) + random.normal(size=1060)
    data, run = as_data(X[:60], y[:60]), Run()
    chosen, plain = fit("linear_regression", data, run), fit("linear_regression", data, l2=0)
    assert plain.predict(X[:60]).values == pytest.approx(y[:60])
    assert f"l2 = {chosen.outcome.l2:g} was chosen" in run.notes[0]
    assert np.var(chosen.predict(X[60:]).values - y[60:]) < np.var(
        plain.predict(X[60:]).values - y[60:]
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_only_a_redundancy_beyond_that_of_categories_is_noted(api, intercept):
    x = np.random.default_rng(0).normal(size=60)
    table = pd.DataFrame({"x": x, "a": list("pq") * 30, "b": list("rst") * 20, "y": x**3})
    request = {"target": "y", "algorithm": {"name": "linear_regression", "intercept": intercept}}
    assert "combinations" not in str(api.train(table, **request)["notes"])
    assert "combinations" in str(api.train(table.assign(twice=2 * x), **request)["notes"])
