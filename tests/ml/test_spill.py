import os
from dataclasses import dataclass

import numpy as np
import psutil
import pytest

from app.arrays import Array
from app.errors import Damaged
from app.ml.algorithms.collaborative_filtering import (
    CollaborativeFiltering,
    CollaborativeFilteringParams,
)
from app.ml.online.blueprint import Blueprint
from app.ml.online.settings import LiveSettings
from app.ml.room import Room
from app.ml.run import Run
from app.ml.spill import concatenated, mapped, mapping_of, pieces
from app.ml.stored import LEAST_MAPPED_BYTES, Archive, Stored, load
from tests.support.ratings import as_data, taste_groups
from tests.support.saving import dump

LONG = 2 * LEAST_MAPPED_BYTES // 8


@dataclass(frozen=True, eq=False)
class Log(Stored):
    left_on_disk = ("events", "few")

    events: Array
    few: Array
    weights: Array


def resident_bytes(folder):
    return sum(each.rss for each in psutil.Process().memory_maps() if str(folder) in each.path)


def stored_in(path, value):
    with path.open("wb") as file:
        Archive(value).write(file)
    with path.open("rb") as file:
        return mapped(file)


@pytest.fixture
def events(tmp_path, monkeypatch):
    monkeypatch.setattr("app.ml.room._SHARE_LEFT_FREE", 0)
    parts = ([each] for each in np.split(np.arange(LONG), 4))
    return concatenated(parts, [np.float64], LONG, Room(100, tmp_path))[0]


def test_an_array_without_room_is_read_in_pieces_that_do_not_stay(events, tmp_path):
    assert sum(piece.sum() for (piece,) in pieces(events)) == LONG * (LONG - 1) / 2
    assert resident_bytes(tmp_path) == 0
    assert events.max() == LONG - 1
    assert resident_bytes(tmp_path) == events.nbytes


def test_an_array_with_room_takes_it_until_it_is_dropped(tmp_path):
    room = Room(100, tmp_path)
    (array,) = concatenated([[np.ones(3)], [np.zeros(2)]], [np.int32], 8, room)
    assert (array.tolist(), mapping_of(array), room.used) == ([1, 1, 1, 0, 0], None, 32)
    del array
    assert room.used == 0


def test_a_long_array_stays_on_disk_through_a_model_and_a_live_version_of_it(events, tmp_path):
    content = stored_in(tmp_path / "model", Log(events, np.arange(3), np.ones(LONG)))
    blueprint = Blueprint({}, "recommendation", None, LiveSettings(), content)
    log = load(Log, load(Blueprint, stored_in(tmp_path / "live", blueprint)).trained)
    assert resident_bytes(tmp_path) == 0
    assert [bool(mapping_of(each)) for each in vars(log).values()] == [True, False, False]
    np.testing.assert_array_equal(log.events, events, strict=True)
    assert dump(log) == content.tobytes()


def test_damage_is_found_in_an_array_that_stays_on_disk(events, tmp_path):
    content = stored_in(tmp_path / "model", Log(events, np.arange(3), np.ones(3)))
    with (tmp_path / "model").open("r+b") as file:
        file.seek(len(content) // 2)
        file.write(b"flipped")
    with pytest.raises(Damaged):
        load(Log, content)


def test_a_model_whose_file_is_cut_short_while_in_use_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("app.ml.stored.LEAST_MAPPED_BYTES", 1024)
    params = CollaborativeFilteringParams(factors=2, l2=1, max_iterations=1, rank_by="rating")
    fitted = CollaborativeFiltering.fit(as_data(taste_groups()), params, Run())
    model = load(CollaborativeFiltering, stored_in(tmp_path / "model", fitted))
    assert model.taste_at(80).items.tolist() == fitted.taste_at(80).items.tolist()
    os.truncate(tmp_path / "model", 100)
    for use in (lambda: model.taste_at(80), lambda: dump(model)):
        with pytest.raises(Damaged):
            use()
