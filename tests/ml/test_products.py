import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from app.ml.products import times, transposed_times


@given(st.integers(2, 11), st.integers(40, 70), st.integers(1, 26))
def test_products_agree_with_numpy_at_every_remainder(rows, width, vectors):
    random = np.random.default_rng(0)
    X, table = random.normal(size=(rows, width)), random.normal(size=(width, vectors))
    weights = random.normal(size=(rows, vectors))
    assert_allclose(times(X, table), X @ table, atol=1e-12)
    assert_allclose(transposed_times(X, weights), X.T @ weights, atol=1e-12)
