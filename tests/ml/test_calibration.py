import numpy as np
import pytest
from sklearn.metrics import log_loss

from app.ml.calibration import calibration_folds, fit_slope
from app.ml.probabilities import from_scores
from tests.support.labelled import labelled


@pytest.mark.parametrize(("outputs", "positive"), [(1, 0), (1, 1), (4, 1)])
@pytest.mark.parametrize("slope", [1e-4, 3.0, 1e4])
def test_the_slope_behind_the_labels_is_recovered(outputs, positive, slope):
    random = np.random.default_rng(0)
    scores = 2 * random.normal(size=(10_000, outputs)) / slope
    chances = from_scores(slope * scores, positive)
    y = (random.random((10_000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    assert fit_slope(scores, y, np.ones(10_000), positive) == pytest.approx(slope, rel=0.05)


def test_separable_rows_give_platts_target_and_not_certainty():
    scores, y = np.array([[-1.0]] * 3 + [[1.0]] * 3), np.repeat([0, 1], 3)
    chances = from_scores(fit_slope(scores, y, np.ones(6), 1) * scores, 1)
    assert chances[-1, 1] == pytest.approx(4 / 5, abs=1e-3)


def test_misleading_scores_give_even_odds_without_turning_round():
    scores, y = np.array([[-1.0], [1.0]] * 10), np.tile([1, 0], 10)
    slope = fit_slope(scores, y, np.ones(20), 1)
    assert slope > 0
    assert log_loss(y, from_scores(slope * scores, 1)) == pytest.approx(np.log(2), abs=1e-2)


@pytest.mark.parametrize(("count", "rare", "held"), [(300, 100, 300), (50_000, 9000, 1000)])
def test_no_more_rows_are_held_out_than_a_slope_needs(count, rare, held):
    data = labelled(np.zeros((count, 1)), np.arange(count) < rare)
    assert np.sum(calibration_folds(data, 0, linear=False)) == held
