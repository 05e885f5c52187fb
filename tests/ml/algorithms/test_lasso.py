import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.linear_model import Lasso, LassoCV

from tests.support.linear import AS_IS, as_data, fit, problem, theta
from tests.support.service import frame


def test_a_given_l1_agrees_with_scikit_learn(api):
    X, y = problem()
    model = api.train(frame(X, y), target="y", algorithm={"name": "lasso", "l1": 30}, **AS_IS)
    expected = Lasso(30 / len(y), tol=1e-12).fit(X, y)
    assert theta(model) == pytest.approx([expected.intercept_, *expected.coef_], rel=1e-8, abs=0)
    assert model["summary"]["nonzero_coefficients"] == np.count_nonzero(expected.coef_) < 6


@pytest.mark.parametrize(
    ("rows", "width", "form"),
    [(200, 30, np.asarray), (80, 300, np.asarray), (150, 1100, csr_array)],
)
def test_the_chosen_l1_finds_the_few_features_that_matter(rows, width, form):
    X, _ = problem(rows + 1000, width)
    y = X[:, :3] @ [3, -2, 2] + np.random.default_rng(1).normal(size=len(X))
    model = fit("lasso", as_data(form(X[:rows]), y[:rows]))
    assert model.linear.weights[:3].all()
    assert np.count_nonzero(model.linear.weights) < width / 2
    peer = LassoCV(alphas=30, eps=0.01).fit(X[:rows], y[:rows]).predict(X[rows:])
    assert np.var(model.predict(X[rows:]).values - y[rows:]) < 1.1 * np.var(peer - y[rows:])


def test_highly_correlated_features_reach_the_optimum():
    x = np.linspace(0, 1, 200)
    X = np.column_stack([x**power for power in (1, 1, 2, 3, 4, 5, 6)])
    model = fit("lasso", as_data(X, np.sin(7 * x)), l1=1e-3)
    assert model.outcome.gradient == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("rows", [1, 2, 40])
def test_a_constant_target_is_predicted(rows):
    X, _ = problem(rows)
    assert fit("lasso", as_data(X, np.full(rows, 2.5))).predict(X).values == pytest.approx(2.5)
