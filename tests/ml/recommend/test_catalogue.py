import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score

from app.ml.recommend.catalogue import Catalogue, Scale, Space, best_of
from app.ml.recommend.ranking import ranking_metrics

ITEMS = 300


def random_catalogue(seed):
    random = np.random.default_rng(seed)
    rating, interest = (
        Space(
            (random.normal(size=(ITEMS, 4)) * random.random((ITEMS, 1)) ** 3).astype(np.float32),
            random.random(ITEMS, np.float32) / 50,
            np.full(4, 2.0),
            4,
        )
        for _ in range(2)
    )
    trust = (np.arange(ITEMS) % 10 > 0).astype(np.float32)
    return Catalogue(Scale(3, 1, 1, 5), rating, interest, trust)


@given(st.lists(st.sampled_from([-np.inf, -1, 0, 0.5, 2, 3]), max_size=200), st.integers(1, 99))
def test_best_of_is_a_stable_sort_of_the_finite(scores, count):
    finite = [place for place, score in enumerate(scores) if score > -np.inf]
    expected = sorted(finite, key=lambda place: -scores[place])[:count]
    assert best_of(np.array(scores, np.float32), count).tolist() == expected


@given(st.integers(0, 1000), st.sampled_from([1, 3, 10, 50, 400]))
def test_the_shortlist_loses_nothing(seed, count):
    catalogue = random_catalogue(seed)
    taste = catalogue.fold_in(np.array([1, 2, 3]), np.array([5.0, 4.0, 1.0]))
    listed, scores = catalogue.top(taste, count, np.array([4]))
    _, of_all = catalogue.top(taste, count, np.array([4]), np.arange(ITEMS))
    np.testing.assert_allclose(scores, of_all, rtol=1e-4)
    assert len(listed) == min(count, ITEMS - 30 - 4)
    assert not {0, 1, 2, 3, 4, 10} & set(listed.tolist())


def test_folding_in_is_ridge_regression():
    space, items = random_catalogue(0).rating, np.arange(20)
    targets, weights = np.linspace(-1, 1, 20), np.linspace(1, 3, 20)
    oracle = Ridge(2.0, fit_intercept=False)
    oracle.fit(space.vectors[items], targets - space.offsets[items], weights)
    np.testing.assert_allclose(space.fold_in(items, targets, weights), oracle.coef_, atol=1e-5)


def test_ranking_metrics_by_hand():
    # The model lists items 1, 2, 3, …, and popularity lists 29, 28, 27, …
    order = Space(np.zeros((30, 1), np.float32), -np.arange(30, dtype=np.float32), np.ones(1), 1)
    catalogue = Catalogue(None, None, order, np.ones(30, np.float32))
    taste = catalogue.fold_in(np.array([0]), np.ones(1))
    held_out = np.array([0, 2, 5, 15, 29])
    found = ranking_metrics(
        catalogue, lambda user: taste, np.arange(30), np.zeros(5, int), held_out
    )
    ndcg = ndcg_score([np.isin(np.arange(1, 30), held_out)], [-np.arange(29)], k=10)
    assert found.pop("baseline")["precision_at_10"] == 0.1
    assert found == pytest.approx({"precision_at_10": 0.2, "recall_at_10": 0.5, "ndcg_at_10": ndcg})
