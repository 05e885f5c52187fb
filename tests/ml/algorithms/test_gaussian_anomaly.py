import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.metrics import f1_score, precision_recall_curve

from app.ml.algorithms.gaussian_anomaly import GaussianAnomaly, GaussianAnomalyParams
from app.ml.data import Data
from app.ml.legend import Target
from app.ml.run import Run
from tests.support.service import frame, refusal
from tests.support.unsupervised import blobs, fit, seeds, submit

COVARIANCES = ["diagonal", "full"]


def detector(**settings):
    return {"name": "gaussian_anomaly", **settings}


def correlated(count, width, seed=0):
    mixing = np.eye(width) + np.random.default_rng(0).random((width, width))
    return np.random.default_rng([seed, 1]).standard_normal((count, width)) @ mixing


@pytest.mark.parametrize(("name", "best_f1"), [("ex8data1", 0.875), ("ex8data2", 0.75)])
def test_chooses_the_best_threshold_for_course_exercise_8(api, shared, name, best_f1):
    path = shared / f"course/{name}.mat"
    labelled = api.upload(path, variables="X:Xval,y:yval")
    validation = {"method": "dataset", "dataset": labelled["id"]}
    model = api.train(path, target="y", algorithm=detector(), validation=validation)

    course = scipy.io.loadmat(path)
    flags = api.predict(model, course["Xval"])["predictions"]
    assert model["metrics"]["validation"]["f1"] == pytest.approx(best_f1)
    assert f1_score(course["yval"].ravel(), flags) == pytest.approx(best_f1)
    assert "test" not in model["metrics"]


@pytest.mark.parametrize(
    ("name", "epsilon", "outliers", "f1"),
    [("ex8data1", 8.9908528e-05, 6, 0.875), ("ex8data2", 1.3772289e-18, 117, 0.615385)],
)
def test_the_courses_epsilon_flags_the_courses_rows(api, shared, name, epsilon, outliers, f1):
    path = shared / f"course/{name}.mat"
    model = api.train(path, algorithm=detector(log_epsilon=np.log(epsilon)))

    course = scipy.io.loadmat(path)
    flags = api.predict(model, course["Xval"])["predictions"]
    assert sum(api.predict(model, course["X"])["predictions"]) == outliers
    assert f1_score(course["yval"].ravel(), flags) == pytest.approx(f1, abs=1e-6)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_scores_are_log_densities_in_the_units_of_the_data(api, covariance):
    X = correlated(400, 3) * [1000, 1, 0.1] + [1e6, 0, 5]
    model = api.train(frame(X), algorithm=detector(covariance=covariance, anomaly_share=0.05))

    spread = np.cov(X.T, bias=True) if covariance == "full" else X.var(axis=0)
    answer = api.predict(model, X)
    assert_allclose(answer["scores"], multivariate_normal(X.mean(axis=0), spread).logpdf(X))
    below = np.array(answer["scores"]) < model["summary"]["log_epsilon"]
    assert answer["predictions"] == below.tolist()
    assert below.sum() == 20
    assert_allclose(model["summary"]["standard_deviation"], X.std(axis=0))


def test_labelled_anomalies_set_the_threshold_and_are_not_fitted_on(api):
    X, y = correlated(600, 3), np.arange(600) % 30 == 0
    X[y] += [30, -30, 0]
    model = api.train(frame(X, np.where(y, "fault", "fine")), target="y", algorithm=detector())

    assert_allclose(model["summary"]["mean"], X[~y].mean(axis=0))
    assert model["metrics"]["validation"]["f1"] == 1
    assert api.predict(model, X)["predictions"] == y.tolist()


def test_full_covariance_names_the_features_of_an_odd_combination(api):
    load, noise, other = np.random.default_rng(0).standard_normal((3, 500))
    rows = frame(np.column_stack([load + 50, other, load + 0.05 * noise]))
    full, diagonal = (api.train(rows, algorithm=detector(covariance=c)) for c in COVARIANCES[::-1])

    answer = api.predict(full, [[51, 0, -1], [50, 9, 0]])
    odd, extreme = answer["unusual_features"]
    assert answer["predictions"] == [True, True]
    assert api.predict(diagonal, [[51, 0, -1]])["predictions"] == [False]
    assert {part["feature"] for part in odd[:2]} == {"x0", "x2"}
    assert (extreme[0]["feature"], extreme[0]["value"]) == ("x1", pytest.approx(9))
    peak = api.predict(full, [full["summary"]["mean"]])["scores"][0]
    assert sum(part["score_drop"] for part in odd) == pytest.approx(peak - answer["scores"][0])


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_rare_category_counts_by_its_odds(api, covariance):
    rows = frame(correlated(1000, 1)).assign(site=["north"] * 980 + ["south"] * 20)
    model = api.train(rows, algorithm=detector(covariance=covariance))

    usual, rare, far = api.predict(model, [[0, "north"], [0, "south"], [10, "north"]])["scores"]
    assert far < rare < usual - np.log(49) / 2


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_an_enormous_value_is_an_anomaly(api, covariance):
    model = api.train(frame(correlated(100, 2)), algorithm=detector(covariance=covariance))
    answer = api.predict(model, [[0, 1e300], [1e300, -1e300]])
    assert answer["predictions"] == [True, True]
    assert answer["unusual_features"][0][0]["feature"] == "x1"


def test_impossible_requests_are_refused_at_once(api):
    dataset = api.upload(frame(blobs(2, 2, 1)))
    assert "at least 3" in refusal(submit(api, dataset, **detector()))
    assert "not both" in refusal(submit(api, dataset, **detector(log_epsilon=0, anomaly_share=0)))


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_survives_redundant_and_constant_columns(covariance):
    X = correlated(300, 2)
    X = np.column_stack([X, X[:, 0], X.sum(axis=1), np.full(300, 0.1)])
    model = fit("gaussian_anomaly", X, covariance=covariance)

    assert np.isfinite(model.predict(X).scores).all()
    assert model.predict(X).values.sum() == 3
    assert model.predict(np.array([[0, 0, 0, 0, 0.2]])).values.all()
    assert model.predict(np.array([[0, 0, 0.5, 0, 0.1]])).values[0] == (covariance == "full")


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("count", [40, 150])
def test_few_rows_do_not_make_new_normal_rows_anomalies(covariance, count):
    model = fit(
        "gaussian_anomaly", correlated(count, 60), covariance=covariance, anomaly_share=0.05
    )
    fresh = correlated(2000, 60, seed=1)
    assert model.predict(fresh).values.mean() < 0.15
    assert model.predict(fresh + 200).values.all()


def test_a_thousand_features_do_not_underflow():
    X = blobs(6000, 1000, 1)
    assert fit("gaussian_anomaly", X).predict(X).values.sum() == 60


@given(seeds, st.integers(1, 10))
def test_no_threshold_has_a_better_f1(seed, anomalies):
    target = Target("anomaly", "y", [0, 1])
    X, y = correlated(60, 2, seed).round(), np.arange(60) < anomalies
    X[y] *= 2
    validation = Data.from_arrays(X, y, target)
    data = Data.from_arrays(correlated(100, 2), None, target)
    data = Data(data.shards, data.legend, sparse=False, validation=validation)
    model = GaussianAnomaly.fit(data, GaussianAnomalyParams(), Run())

    prediction = model.predict(X)
    precision, recall, _ = precision_recall_curve(y, -prediction.scores)
    best = (2 * precision * recall / np.maximum(precision + recall, 1e-12)).max()
    assert model.validation_metrics["f1"] == pytest.approx(best)
    assert f1_score(y, prediction.values) == pytest.approx(best)


@pytest.mark.parametrize("unit", [1.0, 1e-9])
def test_a_weight_counts_as_repeated_rows(unit):
    X, weights = correlated(300, 3), np.random.default_rng(0).integers(1, 4, 300)
    weighted = fit("gaussian_anomaly", X, weights * unit, covariance="full", anomaly_share=0.1)
    repeated = fit(
        "gaussian_anomaly", np.repeat(X, weights, axis=0), covariance="full", anomaly_share=0.1
    )
    assert weighted.log_epsilon == pytest.approx(repeated.log_epsilon)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_rare_words_do_not_blind_the_detector(api, shared, covariance):
    passengers = pd.read_csv(shared / "tables/titanic.csv")
    model = api.train(passengers, algorithm=detector(covariance=covariance))
    answer = api.predict(model, passengers.iloc[[0, 0]].assign(Age=[22, 220]))
    assert answer["predictions"] == [False, True]
    assert answer["unusual_features"][1][0]["feature"] == "Age"


def test_columns_that_are_seldom_not_zero_do_not_blind_the_detector(api):
    table = frame(np.column_stack([correlated(40, 3), np.eye(40)[:, :8]]))
    model = api.train(table, algorithm=detector())
    odd = table.iloc[[20, 20]].copy()
    odd.iloc[1, 0] = 100
    assert api.predict(model, odd)["predictions"] == [False, True]


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_new_value_of_a_category_or_of_a_constant_is_unusual(api, covariance):
    colours = ["red"] * 500 + ["blue"] * 499 + ["green"]
    table = pd.DataFrame({"size": correlated(1000, 1)[:, 0], "colour": colours, "volts": 5.0})
    model = api.train(table, algorithm=detector(covariance=covariance))
    rows = {"size": 0.0, "colour": ["red", "pink", "red"], "volts": [5, 5, 5.1]}
    answer = api.predict(model, pd.DataFrame(rows))
    assert answer["predictions"] == [False, True, True]
    worst = [features[0]["feature"].partition("=")[0] for features in answer["unusual_features"]]
    assert worst[1:] == ["colour", "volts"]
