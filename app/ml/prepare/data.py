"""Examples as shards, each read and prepared when it is first needed."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from app.arrays import Design, Integers
from app.ml.data import Block, Data, Shard
from app.ml.examples import CELLS_BESIDE_A_ROW, Examples, Stretch
from app.ml.legend import Features, Legend, Target
from app.ml.prepare.images import Images
from app.ml.spill import release
from app.tables.table import Table


class Preparation(Protocol):
    """A plan. Fitting one takes passes over the data of its earlier steps."""

    @property
    def features(self) -> Features: ...
    @property
    def sparse(self) -> bool: ...
    @property
    def cells_per_row(self) -> float: ...
    @property
    def images(self) -> Images | None: ...
    def apply(self, table: Table, rows: Integers | None = None) -> Design: ...


def prepared_data(
    examples: Examples, plan: Preparation, target: Target, *, keep: bool, seed: int | None = None
) -> Data:
    """`keep` holds the matrix, as far as there is room. A `seed` adds any synthetic copies."""
    stretches = examples.stretches(plan.cells_per_row)
    makers = [(partial(_matrix, plan), stretch) for stretch in stretches]
    if seed is not None and plan.images:
        makers += [
            (partial(_synthetic, plan, plan.images, [seed, number]), stretch)
            for number, stretch in enumerate(stretches * plan.images.settings.copies)
        ]
    row_bytes = 12 * plan.cells_per_row if plan.sparse else 8 * len(plan.features.names)
    row_bytes += 8 * CELLS_BESIDE_A_ROW
    room = examples.compute.room if keep else None
    shards = [
        Shard(partial(_block, make_X, stretch), stretch.count, stretch.count * row_bytes, room)
        for make_X, stretch in makers
    ]
    return Data(shards, Legend(plan.features, target), plan.sparse, executor=examples.compute.run)


def _block(make_X: Callable[[Stretch], Design], stretch: Stretch) -> Block:
    return Block(partial(make_X, stretch), stretch.y(), stretch.weights(), stretch.rows())


def _matrix(plan: Preparation, stretch: Stretch) -> Design:
    table, rows = stretch.features()
    X = plan.apply(table, rows)
    # A mapped dataset would else stay in memory beside the matrix that is made of it.
    release(table.cells, *(each for each in table.vectors.values() if isinstance(each, np.ndarray)))
    return X


def _synthetic(plan: Preparation, images: Images, seed: list[int], stretch: Stretch) -> Design:
    """Seeded by its place, so that a shard which is made again comes out the same."""
    return plan.apply(images.warped(*stretch.features(), np.random.default_rng(seed)))
