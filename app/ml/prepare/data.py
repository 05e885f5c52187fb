"""Rows of a table as shards, each prepared when it is first needed."""

from functools import partial

import psutil

from app.arrays import Integers, Vector
from app.ml.data import Data, Shard, shard_slices
from app.ml.legend import Legend, Target
from app.ml.prepare.plan import Plan
from app.tables.table import Table

_KEPT_SHARE_OF_FREE_MEMORY = 0.5


def prepared_data(
    table: Table,
    rows: Integers,
    plan: Plan,
    target: Target,
    y: Vector,
    weights: Vector,
    *,
    training: bool,
    seed: int,
) -> Data:
    """`y` and `weights` are for all rows of the table."""
    parts = [rows[cut] for cut in shard_slices(len(rows), plan.cells_per_row)]
    size = len(rows) * plan.cells_per_row * (12 if plan.sparse else 8)
    keep = training and size < _KEPT_SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
    shards = [
        Shard(partial(plan.apply, table, part), y[part], weights[part], part, keep)
        for part in parts
    ]
    return Data(shards, Legend(plan.features, target), plan.sparse)
