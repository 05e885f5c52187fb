"""Names for the kinds of array that the code passes around. All are C-ordered."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Matrix32: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    Sparse: TypeAlias = csr_array
else:
    # Naming the real class would load SciPy in every process.
    Sparse = Any

# Rows by features, float64: dense or CSR.
Design: TypeAlias = Matrix | Sparse


def dense(X: Design) -> Matrix:
    return X if isinstance(X, np.ndarray) else X.toarray()
