"""`@kernel`: a plain loop compiled by Numba on first use and cached on disk."""

import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

from platformdirs import user_cache_path

F = TypeVar("F", bound=Callable[..., Any])

# Lets sums vectorise, yet keeps NaN and infinity meaningful.
_REORDERED_ARITHMETIC = {"reassoc", "contract", "nsz", "arcp"}
_cache_folder_lock = threading.Lock()


class _Kernel:
    def __init__(self, function: FunctionType, reorder: bool) -> None:
        self.function = function
        self.reorder = reorder
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this when one kernel calls another."""
        return self._callee._numba_type_

    @cached_property
    def compiled(self) -> Any:
        return self._dispatcher(inner=False)

    @cached_property
    def _callee(self) -> Any:
        return self._dispatcher(inner=True)

    def _dispatcher(self, inner: bool) -> Any:
        import numba

        # Numba would miss an edit to a callee in another file, so the sources name the folder.
        sources = b"".join(_read(file) for file in sorted(self._source_files()))
        root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("fitserve")
        folder = Path(root, hashlib.sha256(sources).hexdigest()[:16], "inner" if inner else "outer")
        with _cache_folder_lock:
            numba.config.CACHE_DIR = str(folder)
            compiled = numba.njit(
                self.function,
                cache=True,
                nogil=True,
                forceinline=self.reorder,  # a call can cost more than a short inner product
                # Each way in takes time to compile.
                no_cfunc_wrapper=True,
                no_cpython_wrapper=inner,
                error_model="numpy",
                fastmath=_REORDERED_ARITHMETIC if self.reorder else False,
            )
        compiled._cache.load_overload = partial(_load_checked, compiled._cache.load_overload)
        return compiled

    def _source_files(self) -> set[str]:
        code = self.function.__code__
        used = (self.function.__globals__.get(name) for name in code.co_names)
        callees = [each for each in used if isinstance(each, _Kernel) and each is not self]
        return {__file__, code.co_filename}.union(*(each._source_files() for each in callees))


def _load_checked(load: Callable[..., Any], types: tuple[Any, ...], context: Any) -> Any:
    """Numba numbers its files with no lock, so one may hold another process's code for other types.

    That counts as absent, and is compiled again.
    """
    found = load(types, context)
    return found if found and found.signature.args == types else None


@cache
def _read(file: str) -> bytes:
    return Path(file).read_bytes()


def kernel(function: F) -> F:
    """Arithmetic exactly as written. Call with positional arguments.

    Each new mix of dtype, order and writability compiles again, so callers keep them fixed.
    """
    return cast(F, _Kernel(cast(FunctionType, function), reorder=False))


def vector_kernel(function: F) -> F:
    """As `kernel`, but sums may be reordered, which lets inner products use SIMD."""
    return cast(F, _Kernel(cast(FunctionType, function), reorder=True))
