"""Products of rows with a few vectors.

BLAS first copies its operands into an order of its own, and for a few vectors the copy costs more
than the product. These loops read the rows where they lie.
"""

import numpy as np

from app.arrays import Array, Design, Matrix
from app.ml.kernel import vector_kernel

_MOST_VECTORS = 24
_FEWEST_COLUMNS = 48


def times(X: Design, table: Matrix) -> Matrix:
    """`X @ table`"""
    if not _by_loops(X, table.shape[1]):
        return X @ table
    products = np.empty((len(X), table.shape[1]))
    fill_products(table.T.copy(), X, products.T)
    return products


def transposed_times(X: Design, weights: Matrix) -> Matrix:
    """`X.T @ weights`"""
    if not _by_loops(X, weights.shape[1]):
        return X.T @ weights
    vectors = weights.shape[1]
    totals = np.zeros((vectors + vectors % 2, X.shape[1]))
    _add_weighted_rows(weights.T, X, totals)
    return totals[:vectors].T


def _by_loops(X: Design, vectors: int) -> bool:
    # For a lone vector BLAS copies nothing.
    return vectors > 1 and isinstance(X, np.ndarray) and beats_blas(vectors, X.shape[1])


@vector_kernel
def beats_blas(vectors: int, width: int) -> bool:
    return vectors <= _MOST_VECTORS and width >= _FEWEST_COLUMNS


@vector_kernel
def fill_products(vectors: Array, X: Array, products: Array) -> None:
    """`vectors @ X.T`, two vectors by four rows at a time. Past an end, the last is repeated."""
    zero, last = X.dtype.type(0), len(X) - 1
    for a in range(0, len(X), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for u in range(0, len(vectors), 2):
            v = min(u + 1, len(vectors) - 1)
            ua = ub = uc = ud = va = vb = vc = vd = zero
            for column in range(X.shape[1]):
                one, other = vectors[u, column], vectors[v, column]
                ua, va = ua + one * X[a, column], va + other * X[a, column]
                ub, vb = ub + one * X[b, column], vb + other * X[b, column]
                uc, vc = uc + one * X[c, column], vc + other * X[c, column]
                ud, vd = ud + one * X[d, column], vd + other * X[d, column]
            products[u, a], products[u, b], products[u, c], products[u, d] = ua, ub, uc, ud
            products[v, a], products[v, b], products[v, c], products[v, d] = va, vb, vc, vd


@vector_kernel
def _add_weighted_rows(weights: Array, X: Array, totals: Array) -> None:
    """`totals += weights @ X`, for an even number of totals, two by four rows at a time.

    Past the end, a row weighs nothing and the last vector is repeated.
    """
    last = len(X) - 1
    for a in range(0, len(X), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for u in range(0, len(totals), 2):
            v = min(u + 1, len(weights) - 1)
            ua, ub = weights[u, a], weights[u, b] * (b > a)
            uc, ud = weights[u, c] * (c > b), weights[u, d] * (d > c)
            va, vb = weights[v, a], weights[v, b] * (b > a)
            vc, vd = weights[v, c] * (c > b), weights[v, d] * (d > c)
            for column in range(X.shape[1]):
                p, q, r, s = X[a, column], X[b, column], X[c, column], X[d, column]
                totals[u, column] += ua * p + ub * q + uc * r + ud * s
                totals[u + 1, column] += va * p + vb * q + vc * r + vd * s
