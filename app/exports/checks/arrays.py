"""What the rules are written with. `part` names the part of the model, for the refusal."""

from typing import Any

import numpy as np
import scipy

# Far above what any setting allows.
MOST_DEGREE = 1000


class Unsound(Exception):
    """Its text names the part that is wrong."""


def require(condition: object, part: str) -> None:
    if not condition:
        raise Unsound(part)


def shaped(part: str, array: Any, dtype: Any, *shape: int | None) -> None:
    """None stands for any length."""
    require(isinstance(array, np.ndarray) and array.dtype == dtype, part)
    require(array.ndim == len(shape), part)
    require(
        all(size in (None, found) for size, found in zip(shape, array.shape, strict=True)), part
    )


def numbers(part: str, array: Any, *shape: int | None, dtype: Any = np.float64) -> None:
    shaped(part, array, dtype, *shape)
    require(np.isfinite(array).all(), part)


def indices(part: str, array: Any, count: int | None, stop: float, least: int = 0) -> None:
    shaped(part, array, np.int64, count)
    require(((least <= array) & (array < stop)).all(), part)


def design(part: str, X: Any, width: int) -> None:
    if not isinstance(X, scipy.sparse.csr_array):
        numbers(part, X, None, width)
        return
    numbers(part, X.data, None)
    require(X.shape[1:] == (width,), part)
    # SciPy has checked only the lengths of the three arrays, and the first and last row start.
    require((X.indptr[:-1] <= X.indptr[1:]).all(), part)
    require(((X.indices >= 0) & (X.indices < width)).all(), part)
