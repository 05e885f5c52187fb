import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st

from app.ml.neighbours.index import NeighbourIndex


def assert_exact(X, queries, k, form=np.asarray):
    distances = scipy.spatial.distance.cdist(queries, X)
    wanted = np.argsort(distances, axis=1, kind="stable")[:, :k]
    places, found = NeighbourIndex(form(X)).nearest(form(queries), k)
    np.testing.assert_array_equal(places, wanted)
    np.testing.assert_allclose(found, np.take_along_axis(distances, wanted, axis=1), rtol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("width", [2, 30])
@pytest.mark.parametrize("kind", ["plain", "ties", "offset", "far clusters"])
def test_neighbours_are_exact(kind, width, form):
    random = np.random.default_rng(0)
    X = random.normal(size=(2300, width))
    X = {
        "plain": X,
        "ties": X.round(),
        "offset": X + 1.7e9,
        "far clusters": X + 1e8 * random.integers(3, size=(2300, 1)),
    }[kind]
    assert_exact(X[:2000], X[2000:], 7, form)


@given(st.integers(1, 40), st.integers(1, 9), st.integers(1, 40), st.integers(0, 99), st.booleans())
def test_the_earliest_of_equally_near_rows_wins(count, width, k, seed, sparse):
    X = np.random.default_rng(seed).integers(-1, 2, (count + 3, width)).astype(float)
    assert_exact(X[3:], X[:3], min(k, count), scipy.sparse.csr_array if sparse else np.asarray)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("width", [2, 10])
@pytest.mark.parametrize("size", [2.0**-900, 2.0**-520, 2.0**520, 2.0**900])
def test_the_size_of_the_numbers_does_not_matter(size, width, form):
    X = np.random.default_rng(0).normal(size=(1200, width))
    places, distances = NeighbourIndex(form(X)).nearest(form(X[:20]), 3)
    scaled_places, scaled = NeighbourIndex(form(X * size)).nearest(form(X[:20] * size), 3)
    np.testing.assert_array_equal(scaled_places, places)
    np.testing.assert_allclose(scaled, distances * size)


@pytest.mark.parametrize("width", [2, 10])
def test_one_huge_row_does_not_blur_the_others(width):
    X = np.random.default_rng(0).normal(size=(1200, width))
    X[0] = 1e300
    assert_exact(X, X[1:30] + 0.01, 3)
    assert NeighbourIndex(X).nearest(X[:1], 2)[0][0, 0] == 0


@pytest.mark.parametrize("width", [1, 3, 6])
@pytest.mark.parametrize("kind", ["few distinct rows", "one odd row", "doubling"])
def test_lopsided_rows_make_a_sound_tree(kind, width):
    random = np.random.default_rng(0)
    X = {
        "few distinct rows": random.integers(2, size=(1500, width)).astype(float),
        "one odd row": np.eye(1500, width, -7),
        "doubling": 2.0 ** random.integers(-200, 200, (1500, 1)).repeat(width, axis=1),
    }[kind]
    assert_exact(X, X[:40], 50)


@pytest.mark.parametrize("width", [2, 5])
@pytest.mark.parametrize("kind", ["beyond the range", "constant column", "on a line"])
def test_queries_away_from_all_rows(kind, width):
    random = np.random.default_rng(0)
    X, queries = random.random((3000, width)), random.random((40, width))
    X = {
        "beyond the range": X - 3 * np.eye(width)[0],
        "constant column": X * (np.arange(width) > 0),
        "on a line": X[:, :1].repeat(width, axis=1),
    }[kind]
    assert_exact(X, queries, 5)
