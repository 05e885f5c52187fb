import numpy as np
import pytest

from app.ml.recommend.preferences import variance_of_means


@pytest.mark.parametrize("spread", [0, 0.5])
def test_the_variance_of_biases_leaves_out_what_is_chance(spread):
    random, groups = np.random.default_rng(0), np.arange(40_000) % 1000
    values = random.normal(random.normal(0, spread, 1000)[groups])
    found = variance_of_means(groups, values, np.ones(len(groups)))
    assert found == pytest.approx(spread**2, rel=0.1, abs=0.004)
