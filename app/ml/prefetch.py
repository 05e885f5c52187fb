"""Asking for memory before it is needed, where rows are visited in an order of the code's own."""

from typing import Any

from app.ml.kernel import intrinsic

LINE_BYTES = 64
# Enough rows ahead to cover one wait for memory.
ROWS_AHEAD = 8
# LLVM's arguments: to read, into the nearest cache, data and not code.
_FOR_READING = 0, 3, 1


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start to fetch a C-ordered array's cell by its flat `place`, which may be out of bounds."""
    from llvmlite import ir
    from numba import intp, void
    from numba.core import cgutils

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        cell = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cell.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [cell, *map(cgutils.int32_t, _FOR_READING)])

    return void(array, intp), generate
