import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.labelled import sms_messages, standard_split
from tests.support.real_tables import both_scores, our_score, real_table, train_on_all
from tests.support.service import frame, ok, refusal

XNOR = frame([[0, 0], [0, 1], [1, 0], [1, 1]], [1, 0, 0, 1])
SOLVERS = ["lbfgs", "gradient_descent", "sgd", "adam"]


def network(api, table, **settings):
    return train_on_all(api, table, "neural_network", **settings)


def history(api, model):
    return ok(api.get(f"/v1/models/{model['name']}/history"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("settings", [{}, {"hidden_layers": [2], "activation": "sigmoid"}])
def test_xnor(api, seed, settings):
    model = api.train(XNOR, target="y", algorithm={"name": "neural_network", **settings}, seed=seed)
    answer = api.predict(model, XNOR)
    assert answer["predictions"] == [1, 0, 0, 1]
    assert np.max(answer["probabilities"], axis=1).min() > 0.9


def test_defaults_read_the_digits(api, shared):
    pixels = pd.read_csv(shared / "course/mnist_5k.csv.gz", header=None)
    train, test = standard_split(frame(pixels.iloc[:, :-1], pixels[784]))
    assert our_score(api, train, test, "neural_network") >= 0.94


@pytest.mark.parametrize("name", ["titanic", "mpg", "red wine", "breast_cancer"])
def test_held_out_quality_matches_scikit_learn(api, shared, name):
    def prepared(peer):
        return make_pipeline(SimpleImputer(), StandardScaler(), peer(random_state=0, max_iter=100))

    regressor = TransformedTargetRegressor(prepared(MLPRegressor), transformer=StandardScaler())
    table = real_table(shared, name)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        ours, theirs = both_scores(api, table, "neural_network", prepared(MLPClassifier), regressor)
    assert ours > theirs - 0.03


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_every_solver_and_activation_learns_a_curve(api, solver, activation):
    X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    train, test = standard_split(frame(X, np.sin(X[:, 0]) + X[:, 1] ** 2))
    settings = {"solver": solver, "activation": activation, "hidden_layers": [16, 8]}
    assert our_score(api, train, test, "neural_network", **settings) > 0.9


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
@pytest.mark.parametrize("name", ["titanic", "mpg", "iris"])
def test_backpropagation_meets_finite_differences(api, shared, name, activation):
    settings = {"activation": activation, "hidden_layers": [5, 4], "l2": 3, "max_iterations": 1}
    summary = network(api, real_table(shared, name), check_gradient=True, **settings)["summary"]
    assert 0 < summary["gradient_check"]["relative_difference"] < 1e-7


def test_without_hidden_layers_the_cost_is_logistic_regressions(api):
    X, y = load_iris(return_X_y=True)
    model = network(api, frame(X, y), hidden_layers=[], l2=2, solver="lbfgs", tolerance=0)
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=0.5, tol=1e-10)).fit(X, y)
    np.testing.assert_allclose(
        api.predict(model, X)["probabilities"], peer.predict_proba(X), 0, 1e-5
    )
    loss = -np.log(peer.predict_proba(X)[np.arange(150), y]).sum()
    assert model["summary"]["cost"] == pytest.approx((loss + np.square(peer[1].coef_).sum()) / 150)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e100, 0), (1, 1e9)])
@pytest.mark.parametrize("rows", [60, 398])
def test_a_target_of_any_scale(api, shared, scale, offset, rows):
    table = real_table(shared, "mpg").sample(rows, random_state=0)
    model = network(api, table.assign(y=table.y * scale + offset))
    errors = (np.array(api.predict(model, table)["predictions"]) - offset) / scale - table.y
    assert errors.pow(2).mean() < 0.2 * table.y.var()


def test_text_stays_sparse_and_is_learned(api, shared):
    train, test = standard_split(sms_messages(shared).rename(columns={"label": "y"}))
    assert our_score(api, train, test, "neural_network", hidden_layers=[16]) > 0.98


@pytest.mark.parametrize("solver", SOLVERS)
def test_early_stopping_ends_a_fit_to_noise_and_can_be_turned_off(api, solver):
    random = np.random.default_rng(0)
    table = frame(random.normal(size=(400, 10)), random.normal(size=400))
    settings = {"solver": solver, "max_iterations": 80, "hidden_layers": [30]}
    stopped, full = network(api, table, **settings), network(api, table, tolerance=0, **settings)
    assert len(history(api, stopped)["validation_error"]) < 80 == len(history(api, full)["cost"])
    assert stopped["summary"]["cost"] > full["summary"]["cost"]


@pytest.mark.parametrize("solver", ["gradient_descent", "sgd"])
def test_a_rate_that_diverges_fails_the_job_and_suggests_another(api, shared, solver):
    algorithm = {"name": "neural_network", "solver": solver, "learning_rate": 100}
    dataset = api.upload(real_table(shared, "mpg"))["id"]
    error = api.job("train", dataset=dataset, model="m", target="y", algorithm=algorithm)["error"]
    assert error["status"] == 422
    assert "smaller learning_rate" in error["detail"]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"solver": "lbfgs", "learning_rate": 0.1}, "learning_rate"),
        ({"solver": "gradient_descent", "batch_size": 8}, "batch_size"),
        ({"hidden_layers": [0]}, "hidden_layers"),
        ({"hidden_layers": [10_000] * 20}, "GB"),
    ],
)
def test_unsuitable_settings_are_refused_at_once(api, settings, named):
    request = {"dataset": api.upload(XNOR)["id"], "model": "m", "target": "y"}
    request["algorithm"] = {"name": "neural_network", **settings}
    assert named in refusal(api.post("/v1/jobs/train", json=request))
