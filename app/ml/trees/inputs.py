"""From the prepared matrix to the dense columns on which trees split.

A category with few values is split by subsets, as it stands. One with many would let a tree learn
its rows by heart, so its values are put in the order of their mean target (Micci-Barreca, 2001),
and while training each row sees only the mean of other rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from app.arrays import Array, Design, Integers, Matrix, Vector
from app.ml.data import Block, Data
from app.ml.evaluate.splits import inner_folds
from app.ml.kernel import kernel
from app.ml.legend import Kind
from app.ml.run import Run
from app.ml.stored import Stored

MOST_SPARSE_COLUMNS = 1000
# A subset of values, and the missing one, must fit the bits of an int64.
_MOST_SUBSET_LEVELS = 62
_ALWAYS_SUBSET_LEVELS = 16
_ROWS_PER_SUBSET_LEVEL = 30
_COMMON_SHARE = 0.1
_PRIOR_ROWS = 3.0
_FOLDS = 10


@dataclass(frozen=True, eq=False)
class Inputs(Stored):
    columns: Integers  # the matrix column behind each input
    input_of: Integers  # the reverse; -1 for a column that is left out
    # For each input that is a large category: a number per level, and last that of a missing one.
    rankings: dict[int, Vector]

    def apply(self, X: Design) -> Matrix:
        if isinstance(X, np.ndarray):
            values = X.copy() if self.rankings else np.ascontiguousarray(X)
        else:
            values = np.zeros((X.shape[0], len(self.columns)))
            _spread(X.data, X.indices, X.indptr, self.input_of, values)
        for index, ranking in self.rankings.items():
            values[:, index] = ranking[_levels(values[:, index], len(ranking))]
        return values

    def by_column(self, by_input: Matrix) -> Design:
        """Figures for each input, put in the places of their matrix columns."""
        if len(self.columns) == len(self.input_of):
            return by_input
        cells = scipy.sparse.csr_array(by_input)
        spread = (cells.data, self.columns[cells.indices], cells.indptr)
        return scipy.sparse.csr_array(spread, shape=(len(by_input), len(self.input_of)))


def fit_inputs(data: Data, targets: Vector, run: Run) -> tuple[Inputs, dict[int, Vector]]:
    """Also returns, for each ranked input, the values that training rows use in its place."""
    columns = np.arange(data.width)
    if data.sparse and data.width > MOST_SPARSE_COLUMNS:
        columns = _telling_columns(data, targets)
        run.note(
            f"Trees split on the {len(columns):,} most telling of the {data.width:,} words and "
            "sparse columns. A linear model would use them all."
        )
    input_of = np.full(data.width, -1)
    input_of[columns] = np.arange(len(columns))
    inputs = Inputs(columns, input_of, {})
    most = np.clip(data.count // _ROWS_PER_SUBSET_LEVEL, _ALWAYS_SUBSET_LEVELS, _MOST_SUBSET_LEVELS)
    sizes = {
        int(input_of[column]): len(levels) + 1
        for column, levels in data.legend.features.levels.items()
        if len(levels) > most and input_of[column] >= 0
    }
    if not sizes:
        return inputs, {}
    codes = np.concatenate(list(data.map(_inputs_of, inputs, list(sizes))))
    folds = inner_folds(data, _FOLDS, run.seed) % _FOLDS
    deviations, weights = _deviations(data, targets), data.weights / data.weights.mean()
    rankings, stand_ins = {}, {}
    for (index, size), column in zip(sizes.items(), codes.T, strict=True):
        levels = _levels(column, size)
        rankings[index], stand_ins[index] = _rank(levels, size, deviations, weights, folds)
    return replace(inputs, rankings=rankings), stand_ins


def _levels(codes: Vector, size: int) -> Integers:
    # fmin turns NaN into the last level.
    levels: Integers = np.fmin(codes, size - 1).astype(np.int64)
    return levels


def _inputs_of(block: Block, inputs: Inputs, chosen: list[int]) -> Matrix:
    return inputs.apply(block.X)[:, chosen]


def _deviations(data: Data, targets: Vector) -> Matrix:
    """Each row's target less the mean: one column, or one for each of many classes."""
    classes = len(data.legend.target.classes)
    table = targets[:, None] == np.arange(classes) if classes > 2 else targets[:, None]
    deviations: Matrix = table - np.average(table, axis=0, weights=data.weights)
    return deviations


def _rank(
    levels: Integers, size: int, deviations: Matrix, weights: Vector, folds: Integers
) -> tuple[Vector, Vector]:
    """Each level's shrunken mean target, and each row's without the rows of its own fold."""
    weighted = deviations * weights[:, None]
    occupied, cells = np.unique(levels * _FOLDS + folds, return_inverse=True)
    cell_levels = occupied // _FOLDS
    # Each array's last column is the weight.
    by_cell = np.column_stack([np.bincount(cells, each) for each in (*weighted.T, weights)])
    by_level = np.column_stack([np.bincount(cell_levels, each, size) for each in by_cell.T])
    return _place(by_level), _place(by_level[cell_levels] - by_cell)[cells]


def _place(sums: Array) -> Vector:
    """With many classes, levels are ordered by the class they favour, then by how much."""
    means = sums[:, :-1] / (sums[:, -1:] + _PRIOR_ROWS)
    places: Vector = means.argmax(axis=1) + means.max(axis=1)
    return places


def _telling_columns(data: Data, targets: Vector) -> Integers:
    """Categories and common columns, then those whose presence moves the target most."""
    present = scipy.sparse.vstack(list(data.map(_presence)), format="csr")
    counts = np.bincount(present.indices, minlength=data.width)
    shifts = np.square(present.T @ _deviations(data, targets)).sum(axis=1) / (counts + _PRIOR_ROWS)
    favoured = (counts > _COMMON_SHARE * data.count) | (data.legend.features.kinds == Kind.CODE)
    return np.sort(np.lexsort((shifts, favoured))[-MOST_SPARSE_COLUMNS:])


def _presence(block: Block) -> Design:
    return block.X != 0


@kernel
def _spread(
    stored: Vector, columns: Array, starts: Array, input_of: Integers, values: Matrix
) -> None:
    for row in range(len(values)):
        for cell in range(starts[row], starts[row + 1]):
            if input_of[columns[cell]] >= 0:
                values[row, input_of[columns[cell]]] = stored[cell]
