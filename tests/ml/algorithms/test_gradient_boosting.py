import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from threadpoolctl import threadpool_limits

from tests.support.real_tables import adult, both_scores, our_score, real_table, train_on_all
from tests.support.service import frame, ok

# LightGBM 4.7.0 with its defaults and native categories, trained on adult.data, on adult.test.
LIGHTGBM_ADULT_AUC = 0.9274
TEXTBOOK = {
    "row_share": 1,
    "feature_share": 1,
    "min_leaf_rows": 1,
    "early_stopping": False,
    "learning_rate": 0.1,
    "max_iterations": 20,
    "max_depth": 2,
}


@pytest.fixture(autouse=True)
def _one_thread_for_the_peer():
    with threadpool_limits(1, user_api="openmp"):
        yield


def test_adult_is_within_half_a_point_of_lightgbm(api, shared):
    score = our_score(api, adult(shared), adult(shared, "adult.test.gz"), "gradient_boosting")
    assert score > LIGHTGBM_ADULT_AUC - 0.005


@pytest.mark.parametrize("name", ["titanic", "mpg", "red wine", "wine"])
def test_held_out_quality_matches_scikit_learn(api, shared, name):
    peers = HistGradientBoostingClassifier(), HistGradientBoostingRegressor()
    ours, theirs = both_scores(api, real_table(shared, name), "gradient_boosting", *peers)
    assert ours > theirs - 0.03


def test_the_textbook_method_for_numbers_is_scikit_learns(api):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    settings = TEXTBOOK | {"task": "regression", "l2": 0, "max_bins": 500}
    model = train_on_all(api, frame(X, y), "gradient_boosting", **settings)
    peer = GradientBoostingRegressor(n_estimators=20, max_depth=2, random_state=0).fit(X, y)
    assert api.predict(model, X)["predictions"] == pytest.approx(peer.predict(X))
    costs = ok(api.get(f"/v1/models/{model['name']}/history"))["cost"]
    assert costs == pytest.approx(peer.train_score_ / 2)


def test_newton_steps_for_classes_are_scikit_learns(api):
    X, y = load_breast_cancer(return_X_y=True)
    X = np.round(X / X.std(axis=0), 1)
    model = train_on_all(api, frame(X, y), "gradient_boosting", **TEXTBOOK)
    peer = HistGradientBoostingClassifier(
        max_iter=20, max_depth=2, min_samples_leaf=1, l2_regularization=1.0
    ).fit(X, y)
    np.testing.assert_allclose(
        api.predict(model, X)["probabilities"], peer.predict_proba(X), 0, 1e-5
    )


@pytest.mark.parametrize("rows", [500, 12_000])
def test_it_stops_early_on_noise_and_goes_on_for_a_signal(api, rows):
    random = np.random.default_rng(0)
    X, noise = random.normal(size=(rows, 3)).round(2), random.normal(size=rows).round(2)
    on_noise, on_signal = (
        train_on_all(api, frame(X, y), "gradient_boosting")["summary"]["iterations"]
        for y in (noise, X[:, 0] * X[:, 1] + noise / 10)
    )
    assert on_noise < 5
    assert 30 < on_signal < 1000
