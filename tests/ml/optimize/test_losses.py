import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from app.ml.optimize.curvature import newton_direction
from app.ml.optimize.losses import HINGE, LOGISTIC, SOFTMAX, SQUARED, pointwise, row_loss
from app.ml.optimize.objective import LinearObjective
from tests.support.linear import as_data, problem

SMOOTH = [(SQUARED, 0), (LOGISTIC, 2), (LOGISTIC, 3), (SOFTMAX, 4)]


@given(st.floats(-700, 700))
def test_log_loss_keeps_its_digits_at_any_score(score):
    assert pointwise(LOGISTIC, 1.0, score)[0] == pytest.approx(np.logaddexp(0, -score), 1e-14, 0)


def test_scores_of_a_thousand_do_not_overflow():
    assert pointwise(LOGISTIC, 0.0, 1000.0) == (1000, 1, 0)
    assert pointwise(LOGISTIC, 0.0, -1000.0) == (0, 0, 0)
    scores = np.array([1000.0, -1000.0, 0.0])
    assert row_loss(SOFTMAX, 1.0, 1, scores) == 2000
    assert scores.tolist() == [1, -1, 0]


def objective_and_point(loss, classes):
    X, y = problem(60, 3, classes)
    random = np.random.default_rng(1)
    objective = LinearObjective(as_data(X, y, random.random(60)), loss, l2=2.0)
    return objective, random.normal(size=len(objective.zeros()))


@pytest.mark.parametrize(("loss", "classes"), [*SMOOTH, (HINGE, 2), (HINGE, 3)])
def test_gradient_meets_finite_differences(loss, classes):
    objective, point = objective_and_point(loss, classes)
    expected = approx_fprime(point, lambda each: objective(each)[0])
    assert objective(point)[1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("loss", "classes"), SMOOTH)
def test_newton_direction_meets_finite_differences(loss, classes):
    objective, point = objective_and_point(loss, classes)
    state = objective.problem().at(point)
    direction = newton_direction(objective, None, state)
    change = (objective(point + 1e-7 * direction)[1] - state.gradient) / 1e-7
    assert change == pytest.approx(-state.gradient, abs=1e-5)
