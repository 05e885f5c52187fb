import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from app.ml.moments import block_moments
from tests.support.linear import as_data


@given(st.integers(1, 5000), st.integers(1, 9), st.booleans(), st.booleans(), st.floats(0, 1))
def test_moments_are_numpys_weighted_mean_and_covariance(rows, width, sparse, target, density):
    random = np.random.default_rng(rows)
    X = random.normal(2, size=(rows, width)) * (random.random((rows, width)) < density)
    y, weights = random.normal(size=rows), random.random(rows)
    weights[: rows // 2] = 0
    found = as_data(csr_array(X) if sparse else X, y, weights).sum(block_moments, target)
    columns = np.column_stack([X, y]) if target else X
    mean = np.average(columns, axis=0, weights=weights)
    assert found.mean == pytest.approx(mean)
    assert found.scatter == pytest.approx((columns - mean).T * weights @ (columns - mean), abs=1e-9)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_timestamps_keep_their_variance_and_a_constant_has_none(form):
    noise = np.random.default_rng(0).normal(0, 10, 20_000)
    X = np.column_stack([1.7e9 + noise, np.full(len(noise), 0.1)])
    found = as_data(form(X), noise).sum(block_moments)
    assert found.scatter[0, 0] / found.weight == pytest.approx(noise.var(), rel=1e-8)
    assert found.scatter[1, 1] == 0
