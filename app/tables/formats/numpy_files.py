"""NumPy's .npy and .npz. Arrays of Python objects are refused, since they are pickles."""

import numpy as np
import scipy

from app.errors import InvalidInput
from app.tables.formats.variables import cells_of_matrix, raw_of_variables
from app.tables.limits import MOST_COLUMNS
from app.tables.raw import Raw
from app.tables.request import Request, Source, content_of, opened

_SCIPY_SPARSE = {"format", "shape", "data"}


def read_npy(source: Source, request: Request) -> Raw:
    if b"'|O'" in content_of(source)[:4096].partition(b"\n")[0]:
        raise InvalidInput("The array holds Python objects. Save it as numbers or as strings.")
    with opened(source) as file:
        array = np.atleast_1d(np.load(file, allow_pickle=False))
    if not array.size:
        return Raw(None, [], 0)
    if fields := array.dtype.names:
        return Raw(
            list(fields), [cells_of_matrix(name, array[name]) for name in fields], len(array)
        )
    schema = request.schema
    if array.ndim == 1 and schema and len(array) == schema.flat_width > 1:
        array = array[None]
    if array.ndim > 2 or array.shape[1:] > (MOST_COLUMNS,):
        return Raw(None, [cells_of_matrix("The array", array)], len(array))
    columns = array.T if array.ndim == 2 else array[None]
    return Raw(None, [cells_of_matrix("The array", column) for column in columns], len(array))


def read_npz(source: Source, request: Request) -> Raw:
    with opened(source) as file, np.load(file, allow_pickle=False) as archive:
        if set(archive) >= _SCIPY_SPARSE:
            file.seek(0)
            matrix = scipy.sparse.load_npz(file)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            arrays = {"X": matrix}
        else:
            arrays = dict(archive)
    shapes = {name: array.shape for name, array in arrays.items()}
    return raw_of_variables(shapes, arrays.__getitem__, request)
