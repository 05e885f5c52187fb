import numpy as np
import pytest
import scipy

from app.ml.data import Data, shard_slices
from app.ml.legend import Target
from app.ml.svm.training import rows_for_weights

TARGET = Target("clustering")


@pytest.mark.parametrize(
    ("rows", "cells", "shards"),
    [(1000, 10, 1), (20_000, 3, 2), (20_000, 500, 8), (1_000_000, 2, 8), (1_000_000, 50, 12)],
)
def test_shards_cover_all_rows_and_follow_the_work(rows, cells, shards):
    cuts = shard_slices(rows, cells)
    assert len(cuts) == shards
    assert [0, *(cut.stop for cut in cuts)] == [*(cut.start for cut in cuts), rows]


def test_a_sparse_shard_is_not_copied_even_to_transpose_it():
    X = scipy.sparse.random_array((200_000, 20), density=0.1, format="csr", rng=0)
    data = Data.from_arrays(X, None, TARGET)
    assert len(data.shards) > 2
    assert np.shares_memory(data.shards[1].block().X.T.data, X.data)
    assert (data.collect().X != X).nnz == 0
    assert np.isnan(data.y).all()
    assert data.weights.tolist() == [1.0] * 200_000


@pytest.mark.parametrize("filled_rows", [0, 1000])
def test_wide_rows_turn_sparse_only_if_every_shard_is_mostly_zero(filled_rows):
    X = scipy.sparse.random_array((4200, 301), density=0.02, rng=0).toarray()
    X[len(X) - filled_rows :] = 1.0
    rows = rows_for_weights(Data.from_arrays(X, None, TARGET))
    assert isinstance(rows, np.ndarray) == bool(filled_rows)
    np.testing.assert_array_equal(rows if filled_rows else rows.toarray(), X)
