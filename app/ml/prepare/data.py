"""Rows of a table as shards, each prepared when it is first needed."""

from functools import partial

import numpy as np
import psutil

from app.arrays import Design, Integers, Vector
from app.ml.data import Data, Shard, shard_slices
from app.ml.legend import Legend, Target
from app.ml.prepare.images import Images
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
    cuts = [rows[cut] for cut in shard_slices(len(rows), plan.cells_per_row)]
    makers = [(partial(plan.apply, table, part), part) for part in cuts]
    if training and plan.images:
        makers += [
            (partial(_synthetic, plan, plan.images, table, part, [seed, number]), part)
            for number, part in enumerate(cuts * plan.images.settings.copies)
        ]
    row_bytes = 12 * plan.cells_per_row if plan.sparse else 8 * len(plan.features.names)
    size = row_bytes * sum(len(part) for _, part in makers)
    keep = training and size < _KEPT_SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available
    shards = [Shard(make_X, y[part], weights[part], part, keep) for make_X, part in makers]
    return Data(shards, Legend(plan.features, target), plan.sparse)


def _synthetic(plan: Plan, images: Images, table: Table, rows: Integers, seed: list[int]) -> Design:
    """Seeded by its place, so that a shard which is made again comes out the same."""
    return plan.apply(images.warped(table, rows, np.random.default_rng(seed)))
