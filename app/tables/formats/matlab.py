"""MATLAB's binary files, of versions 5 to 7."""

import math

import scipy

from app.errors import InvalidInput
from app.tables.formats.variables import raw_of_variables
from app.tables.limits import check_growth
from app.tables.raw import Raw
from app.tables.request import Request, Source, content_of, opened

_HEADER_BYTES = 128


def read_matlab(source: Source, request: Request) -> Raw:
    content = content_of(source)
    if content[:10] == b"MATLAB 7.3":
        raise InvalidInput("MATLAB's version 7.3 files are not read. Save it with `save -v7`.")
    if len(content) < _HEADER_BYTES:
        raise EOFError
    with opened(source) as file:
        listed = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(file)}

        def load(name: str) -> object:
            shape, kind = listed[name]
            if kind != "sparse":
                check_growth(math.prod(shape), len(content))
            file.seek(0)
            return scipy.io.loadmat(file, variable_names=[name], spmatrix=False)[name]

        return raw_of_variables({name: shape for name, (shape, _) in listed.items()}, load, request)
