import numpy as np
import pytest
import scipy

from app.arrays import dense
from app.ml.data import Block, Shard
from app.ml.room import Room

MATRIX = scipy.sparse.random_array((50, 7), density=0.2, format="csr", rng=0)


def counting_shard(X, room, made):
    def make_matrix():
        made.append(1)
        return X.copy()

    return Shard(lambda: Block(make_matrix, np.ones(50), np.ones(50), np.arange(50)), 50, 100, room)


def test_shards_are_kept_until_the_room_is_full_and_free_it_when_dropped():
    room, made = Room(250), []
    shards = [counting_shard(MATRIX, room, made) for _ in range(3)]
    assert [shard.block().X is shard.block().X for shard in shards] == [True, True, False]
    assert (len(made), room.used) == (4, 200)
    shards.pop(0)
    assert room.used == 100


@pytest.mark.parametrize("X", [MATRIX, MATRIX.toarray(), MATRIX * 0])
def test_a_matrix_without_room_is_made_once_and_leaves_no_file(tmp_path, monkeypatch, X):
    monkeypatch.setattr("app.ml.room._SHARE_LEFT_FREE", 0)
    room, made = Room(0, tmp_path), []
    shards = {scale: counting_shard(X * scale, room, made) for scale in (1, 2)}
    for scale, shard in [*shards.items()] * 3:
        np.testing.assert_array_equal(dense(shard.block().X), dense(X) * scale)
    assert len(made) == 2
    assert not list(tmp_path.iterdir())


def test_a_nearly_full_disk_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("app.ml.room._SHARE_LEFT_FREE", 1)
    made = []
    shard = counting_shard(MATRIX, Room(0, tmp_path), made)
    assert shard.block().X.shape == shard.block().X.shape
    assert len(made) == 2
