"""The rules for what a model has learned online, and its trial.

Kernels get copies of rows in the shapes that they ask for, so any shape is safe. What needs a rule
is a number that is used as a count or a place.
"""

import numpy as np
import orjson

from app.exports.checks.arrays import require
from app.ml.online.histories import RING
from app.ml.online.model import LiveModel
from app.ml.online.state import Delta, State
from app.storage.encoding import to_json
from app.tables.limits import check_unpacked
from app.tables.table import Label

_PART = "live state"
# The matrices whose first column is a count.
_SUMS = ("totals", "window", "history")
_COUNTED = (*_SUMS, "threshold", "gauges", "events")


def checked_state(model: LiveModel, content: bytes, packed_bytes: int) -> State:
    delta, size = Delta.decode(content), 0
    for indices, values in delta.rows.values():
        require((indices >= 0).all(), _PART)
        size += (int(indices.max(initial=-1)) + 1) * max(values.shape[1], 1) * values.itemsize
    check_unpacked(size, packed_bytes)
    require(delta.finite, _PART)
    for names in delta.names.values():
        require(isinstance(names, list) and set(map(type, names)) <= {str}, _PART)
        require(len(set(names)) == len(names), _PART)
    state = State(delta)
    _check_counts(model, state)
    if recommender := state.read(model.learner.recommender):
        _check_events(state, len(recommender.catalogue.trust))
    model.rehearse(state)
    for reader in (model.outline, model.summary, model.status, model.history, model.typical):
        to_json(state.read(reader))
    return state


def _check_counts(model: LiveModel, state: State) -> None:
    for name, matrix in state.matrices.items():
        # A squared error follows its count, and its root is taken.
        has_squares = name in _SUMS and model.task in ("regression", "recommendation")
        columns = 2 if has_squares and model.blueprint.target else int(name in _COUNTED)
        require((matrix[:, :columns] >= 0).all(), _PART)


def _check_events(state: State, items: int) -> None:
    """Each event in a recommender's log is the number of an earlier one, an item and a value."""
    ids = state.names.get("item_ids", [])
    require(len(ids) == len(state.names.get("items", [])), _PART)
    require(all(isinstance(orjson.loads(each), Label) for each in ids), _PART)
    events, latest, log = (
        state.matrices.get(name, np.zeros((1, 3))) for name in ("events", "latest", "log")
    )
    require(log.shape[1] == 3 and latest.max() <= events.max(), _PART)
    require(min(events.max(), RING - 1) < len(log), _PART)
    require(((log[:, 1] >= 0) & (log[:, 1] < max(items, 1))).all(), _PART)
