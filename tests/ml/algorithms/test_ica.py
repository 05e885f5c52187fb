import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import FastICA

from app.ml.run import Run
from tests.support.executors import forgetful
from tests.support.service import frame, ok
from tests.support.unsupervised import fit, seeds


def worst_match(sources, found):
    count = sources.shape[1]
    return np.abs(np.corrcoef(sources.T, np.transpose(found))[:count, count:]).max(axis=1).min()


def mixed(rows, count, width, seed=0):
    random = np.random.default_rng(seed)
    sources = random.laplace(size=(rows, count))
    sources[:, ::2] = random.uniform(-1, 1, sources[:, ::2].shape)
    return sources, sources @ random.standard_normal((count, width))


def test_separates_the_voices_of_a_cocktail_party(api):
    time = np.linspace(0, 40, 3000)
    voices = np.column_stack([np.sin(2 * time), np.sign(np.sin(3.3 * time)), 0.02 * (time % 1.1)])
    mixing = np.array([[1, 0.5, 1.5], [1, 2, 1], [1, 1, 2]])
    heard = voices @ mixing + [10, -5, 0]
    model = api.train(frame(heard), algorithm={"name": "ica"})

    found, summary = api.predict(model, heard)["predictions"], model["summary"]
    assert worst_match(voices, found) > 0.995
    assert_allclose(np.cov(np.transpose(found), bias=True), np.eye(3), atol=1e-8)
    rebuilt = ok(api.post(f"/v1/models/{model['name']}/reconstruct", json={"rows": found}))
    assert_allclose(rebuilt["rows"], heard, atol=1e-9)
    assert_allclose(np.array(found) @ summary["mixing"] + summary["mean"], heard, atol=1e-9)
    shares = summary["explained_variance_ratio"]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(1)


@given(seeds, st.integers(2, 5), st.booleans())
def test_recovers_sources_from_any_mixture(seed, count, sparse):
    sources, X = mixed(5000, count, count, seed)
    rows = scipy.sparse.csr_array(X) if sparse else X
    assert worst_match(sources, fit("ica", rows).predict(rows).values) > 0.99


def test_reaches_scikit_learns_fixed_point():
    _, X = mixed(5000, 4, 6)
    expected = FastICA(4, tol=1e-10, random_state=0).fit_transform(X)
    assert worst_match(expected, fit("ica", X, components=4).predict(X).values) > 1 - 1e-7


def test_the_seed_does_not_decide_order_or_sign():
    _, X = mixed(5000, 4, 4)
    one, other = (fit("ica", X, run=Run(seed)).predict(X).values for seed in (1, 2))
    assert_allclose(one, other, atol=0.01)


def test_redundant_microphones_add_no_sources():
    run, (sources, X) = Run(), mixed(3000, 2, 5)
    found = fit("ica", X, run=run).predict(X).values
    assert found.shape == (3000, 2)
    assert worst_match(sources, found) > 0.99
    assert "is 2, not 5" in run.notes[0]


def test_says_when_it_has_not_settled_or_has_capped_the_sources():
    run = Run()
    fit("ica", np.random.default_rng(0).standard_normal((500, 40)), run=run, max_iterations=5)
    assert "32 sources" in run.notes[0]
    assert "Gaussian" in run.notes[1]


def test_a_weight_counts_as_repeated_rows():
    _, X = mixed(2000, 3, 3)
    weights = np.random.default_rng(0).integers(1, 4, len(X))
    weighted, repeated = fit("ica", X, weights * 1.0), fit("ica", np.repeat(X, weights, axis=0))
    assert_allclose(weighted.predict(X).values, repeated.predict(X).values, atol=1e-3)


def test_losing_every_cache_changes_nothing():
    _, X = mixed(9000, 3, 3)
    assert_array_equal(fit("ica", X, executor=forgetful).unmixing, fit("ica", X).unmixing)
