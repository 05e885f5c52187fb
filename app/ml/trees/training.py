"""What the three tree algorithms share: settings, binned rows, and rows to hold out."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from app.arrays import Mask, Vector
from app.ml.data import Data
from app.ml.either_task import EitherTaskParams
from app.ml.estimator import Needs, Shape
from app.ml.evaluate.splits import inner_folds
from app.ml.run import Run
from app.ml.standardise import centre_and_spread
from app.ml.threads import CORES
from app.ml.trees.bins import SAMPLE_CELLS, Bins, make_bins
from app.ml.trees.grow import KEPT_HISTOGRAM_BYTES, UNLIMITED
from app.ml.trees.inputs import MOST_SPARSE_COLUMNS, Inputs, fit_inputs
from app.ml.trees.splits import GROWING, Limits

FEWEST_ROWS_TO_HOLD_OUT = 30
_VECTORS_PER_ROW = 10

MaxBins = Annotated[
    int,
    Field(
        ge=2,
        le=60_000,
        description="Every threshold is tried in a feature with up to this many distinct values. "
        "Others are cut into this many ranges.",
    ),
]


class TreeParams(EitherTaskParams):
    max_depth: int | None = Field(
        None, ge=1, le=10_000, description="Most tests on the way to a leaf. By default no limit."
    )
    max_leaves: int | None = Field(
        None, ge=2, le=10_000, description="Most leaves of a tree; the best splits are made first."
    )
    min_leaf_rows: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="Fewest rows in a leaf, heavier rows counting for more. By default it grows "
        "with the table.",
    )
    max_bins: MaxBins = 255

    def needs(self) -> Needs:
        return Needs(scale=False, categories="codes")

    def limits(self, min_leaf_rows: int, inputs_tried: int = UNLIMITED, l2: float = 0.0) -> Limits:
        """`min_leaf_rows` is the algorithm's default."""
        depth, leaves = self.max_depth or UNLIMITED, self.max_leaves or UNLIMITED
        return Limits(depth, leaves, self.min_leaf_rows or min_leaf_rows, inputs_tried, l2)

    def bytes_for_trees(self, shape: Shape, trees: int, leaf_rows: float, outputs: int) -> float:
        width = min(shape.width, MOST_SPARSE_COLUMNS) if shape.sparse else shape.width
        cells, limits = shape.rows * width, self.limits(1)
        leaf_rows = self.min_leaf_rows or leaf_rows
        leaves = min(shape.rows / leaf_rows, limits.max_leaves, 2 ** min(limits.max_depth, 40))
        # The pieces and then the whole are held at once.
        nodes = 2 * leaves * (trees + CORES) * (2 * GROWING.itemsize + 24 * outputs)
        histogram = 8 * width * min(self.max_bins, shape.rows) * (outputs + 1)
        histograms = CORES * (histogram + min(KEPT_HISTOGRAM_BYTES, 32 * histogram))
        binned = 6 * cells + 8 * min(cells, SAMPLE_CELLS)
        return binned + nodes + histograms + 8.0 * shape.rows * (_VECTORS_PER_ROW + shape.classes)


@dataclass(frozen=True)
class TrainingSet:
    inputs: Inputs
    bins: Bins
    # (y - offset) / scale, or whether a row is of the positive class, or its class among many.
    targets: Vector
    weights: Vector  # of mean 1
    outputs: int
    offset: float
    scale: float
    positive: int | None  # None for regression

    @classmethod
    def of(cls, data: Data, params: TreeParams, run: Run) -> Self:
        target, y, weights = data.legend.target, data.y, data.weights
        outputs, offset, scale = 1, 0.0, 1.0
        if target.task == "regression":
            offset, scale = centre_and_spread(y)
            y = y / scale - offset / scale
        elif target.binary:
            np.equal(y, target.positive, out=y)
        else:
            outputs = len(target.classes)
        weights /= weights.mean()
        inputs, stand_ins = fit_inputs(data, y, run)
        bins = make_bins(data, inputs, stand_ins, params.max_bins, run)
        positive = None if target.task == "regression" else target.positive
        return cls(inputs, bins, y, weights, outputs, offset, scale, positive)


def held_out_parts(data: Data, folds: int, rows_wanted: int, run: Run) -> list[Mask]:
    """As many folds as hold the rows wanted: all of a small table, one of a large."""
    if data.count < FEWEST_ROWS_TO_HOLD_OUT:
        return []
    numbers = inner_folds(data, folds, run.seed)
    used = min(folds, math.ceil(rows_wanted * folds / data.count))
    parts, weighty = [numbers == fold for fold in range(used)], data.weights > 0
    return [part for part in parts if weighty[part].any() and weighty[~part].any()]
