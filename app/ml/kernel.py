"""`@kernel`: a plain loop compiled by Numba on first use and cached on disk."""

import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np
from platformdirs import user_cache_path

F = TypeVar("F", bound=Callable[..., Any])

_EXTENSIONS = np.show_config("dicts")["SIMD Extensions"].get("found", [])
REGISTER_BYTES = 64 if {"AVX512F", "X86_V4"}.intersection(_EXTENSIONS) else 32
# Lets sums vectorise, yet keeps NaN and infinity meaningful.
_REORDERED_ARITHMETIC = {"reassoc", "contract", "nsz", "arcp"}
_cache_folder_lock = threading.Lock()


class _Kernel:
    def __init__(self, function: FunctionType, reorder: bool = False, counts: bool = True) -> None:
        self.function = function
        self.reorder = reorder
        self.counts = counts  # references to arrays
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
    def _callee(self) -> Any:
        return self._dispatcher(inner=True)

    @cached_property
    def compiled(self) -> Any:
        return self._dispatcher(inner=False)

    def _dispatcher(self, inner: bool) -> Any:
        import numba

        # Numba would miss an edit to a callee in another file, so the sources name the folder.
        sources = b"".join(_read(file) for file in sorted(self._source_files()))
        root = os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("fitserve")
        variant = f"{'inner' if inner else 'outer'}-{REGISTER_BYTES}"
        folder = Path(root, hashlib.sha256(sources).hexdigest()[:16], variant)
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
                _nrt=self.counts,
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


class _Intrinsic(_Kernel):
    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        registered, context = self._callee, cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(registered)

    @cached_property
    def _callee(self) -> Any:
        from numba.extending import intrinsic

        return intrinsic(self.function)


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
    return cast(F, _Kernel(cast(FunctionType, function)))


def lean_kernel(function: F) -> F:
    """As `kernel`, for one that makes no array but views, and returns none.

    It counts no references, so it compiles sooner and a call with many arrays costs little.
    """
    return cast(F, _Kernel(cast(FunctionType, function), counts=False))


def vector_kernel(function: F) -> F:
    """As `kernel`, but sums may be reordered, which lets inner products use SIMD."""
    return cast(F, _Kernel(cast(FunctionType, function), reorder=True))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """As Numba's `intrinsic`, for what no loop can say. Only kernels can call the result."""
    return _Intrinsic(cast(FunctionType, function))
