import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA

from app.errors import InvalidInput
from app.ml.decomposition import principal_components
from app.ml.run import Run
from tests.support.executors import forgetful
from tests.support.unsupervised import blobs, seeds, unlabelled

# Tall, wide, and large enough both ways to be iterated on.
SHAPES = [(5000, 12), (15, 80), (420, 400)]
FORMS = [np.array, scipy.sparse.csr_array]


def components_of(X, run=None, weights=None, **wanted):
    return principal_components(unlabelled(X, "projection", weights), run or Run(), **wanted)


def half_zero(shape):
    return np.maximum(blobs(*shape, 5), 0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("wanted", "peers"), [({"count": 2}, 2), ({"variance": 0.9}, 0.9)])
def test_agrees_with_scikit_learn(shape, form, wanted, peers):
    X = half_zero(shape)
    found, expected = components_of(form(X), **wanted), PCA(peers, svd_solver="full").fit(X)

    assert_allclose(found.axes.T, expected.components_, atol=1e-8)
    assert_allclose(found.shares, expected.explained_variance_ratio_)
    assert_allclose(found.project(form(X)), expected.transform(X), atol=1e-6)
    lost = X - expected.inverse_transform(expected.transform(X))
    errors = found.errors(unlabelled(form(X), "projection"))
    assert_allclose(errors, [np.square(lost).sum() / len(X), X.var(axis=0).sum()])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", FORMS)
def test_a_weight_counts_as_repeated_rows(shape, form):
    X = half_zero(shape)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    weighted = components_of(form(X), weights=weights.astype(float), count=2)
    repeated = components_of(np.repeat(X, weights, axis=0), count=2)
    assert_allclose(weighted.axes, repeated.axes, atol=1e-8)
    assert_allclose(weighted.shares, repeated.shares)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_large_offset_changes_nothing(shape):
    X = half_zero(shape)
    assert_allclose(components_of(X + 1e8, count=2).axes, components_of(X, count=2).axes, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_runs_the_same_on_a_forgetful_executor(shape):
    X = half_zero(shape)
    remote = principal_components(unlabelled(X, "projection", executor=forgetful), Run(), 2)
    assert_array_equal(remote.axes, components_of(X, count=2).axes)


@given(seeds, st.integers(2, 9), st.integers(1, 9), st.integers(1, 9), st.sampled_from(FORMS))
def test_all_components_are_orthonormal_and_lose_nothing(seed, rows, width, rank, form):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, rank)) @ random.standard_normal((rank, width))
    side = min(rows, width)
    found = components_of(form(X), count=side)

    assert_allclose(found.axes.T @ found.axes, np.eye(side), atol=1e-8)
    assert_allclose(found.reconstruct(found.project(X)), X, atol=1e-6)
    assert len(components_of(form(X), variance=1).shares) == min(rows - 1, width, rank)


def test_iteration_finds_every_axis_of_equal_variance():
    sizes = np.concatenate([[40] * 6, np.random.default_rng(0).integers(1, 30, 494)])
    X = np.repeat(np.eye(500), sizes, axis=0)
    found = components_of(scipy.sparse.csr_array(X), count=8)
    assert_allclose(found.variances, np.linalg.eigvalsh(np.cov(X.T, bias=True))[:-9:-1])
    assert_allclose(found.axes.T @ found.axes, np.eye(8), atol=1e-8)


def test_more_components_than_exist_are_cut_with_a_note():
    run = Run()
    assert components_of(blobs(20, 3, 2), run, count=5).axes.shape == (3, 3)
    assert "5 became 3" in run.notes[0]


def test_a_share_out_of_reach_in_a_huge_sparse_table_gets_a_note():
    run = Run()
    X = scipy.sparse.diags_array(np.arange(1.0, 4201) ** -0.5, format="csr")
    assert len(components_of(X, run).shares) == 256
    assert "short of 99.0%" in run.notes[0]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("form", FORMS)
def test_equal_rows_and_huge_values_are_refused(shape, form):
    with pytest.raises(InvalidInput, match="all alike"):
        components_of(form(np.full(shape, 0.1)), count=2)
    with pytest.raises(InvalidInput, match=r"prepare\.scale"):
        components_of(form(half_zero(shape) * 1e300), count=2)
