"""Small matrix products whose sums stay in the processor's vector registers.

BLAS has no 16-bit product, and it first copies its operands into panels, which a caller that must
copy them anyway can do for nothing. Numba finds neither product in a loop, so they are given as
LLVM's portable vector operations. A panel is C-ordered, and its first axis is the one summed over.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from app.arrays import Array
from app.ml.kernel import REGISTER_BYTES, intrinsic

_PAIRS, _FLOATS = REGISTER_BYTES // 4, REGISTER_BYTES // 8
# A tile is so many lanes of one panel by all the lanes of another. Its sums fit 16 registers.
ABREAST = 4
PAIR_LANES, FLOAT_LANES = 2 * _PAIRS, 3 * _FLOATS


def empty_panels(shape: tuple[int, ...], dtype: type) -> Array:
    """Zeros that start on a register's boundary, so that no load straddles two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + REGISTER_BYTES, np.uint8)
    return room[-room.ctypes.data % REGISTER_BYTES :][:size].view(dtype).reshape(shape)


@intrinsic
def pair_products(_: Any, left: Any, first: Any, right: Any, tile: Any, at: Any) -> Any:
    """Set the int32 `tile[:ABREAST, at : at + PAIR_LANES]`, for the lanes of `left` from `first`.

    The panels are int16 of shape (any, PAIR_LANES, 2), and their last axis is summed over too.
    """
    from numba import intp, void

    def generate(*call: Any) -> None:
        code = _TileCode(*call, PAIR_LANES, _PAIRS)
        builder, cells = code.builder, 2 * _PAIRS

        def add(total: Any, pair: Any, others: Any) -> Any:
            factors = code.pick(pair, [0, 1] * _PAIRS), others
            terms = builder.mul(*(builder.sext(each, code.integers(cells)) for each in factors))
            halves = (code.pick(terms, [*range(half, cells, 2)]) for half in (0, 1))
            return builder.add(total, builder.add(*halves))

        code.sum_up(2, add, lambda _, total: total)

    return void(left, intp, right, tile, intp), generate


@intrinsic
def add_float_products(_: Any, left: Any, first: Any, right: Any, tile: Any, at: Any) -> Any:
    """Add to `tile[:ABREAST, at : at + FLOAT_LANES]`, from panels of shape (any, FLOAT_LANES)."""
    from numba import intp, void

    def generate(*call: Any) -> None:
        code = _TileCode(*call, FLOAT_LANES, _FLOATS)
        builder, fused = code.builder, ["contract"]

        def add(total: Any, value: Any, others: Any) -> Any:
            terms = builder.fmul(code.pick(value, [0] * _FLOATS), others, flags=fused)
            return builder.fadd(total, terms, flags=fused)

        code.sum_up(1, add, builder.fadd)

    return void(left, intp, right, tile, intp), generate


class _TileCode:
    """Writes the loop of one tile, whose `lanes` lie `step` to a register."""

    def __init__(
        self, context: Any, builder: Any, signature: Any, values: Any, lanes: int, step: int
    ) -> None:
        self.builder, self.lanes, self.step = builder, lanes, step
        self.first, self.at = values[1], values[4]
        self.left, self.right, self.tile = (
            context.make_array(signature.args[place])(context, builder, values[place])
            for place in (0, 2, 3)
        )

    def sum_up(self, group: int, add: Callable[..., Any], merge: Callable[..., Any]) -> None:
        """`add` takes a sum, one lane's `group` of values, and a register of the other panel.

        `merge` takes what the tile holds, and the finished sum.
        """
        from numba.core import cgutils

        builder, whole = self.builder, self.first.type
        stride = builder.extract_value(self.tile.shape, 1)
        parts = list(product(range(ABREAST), range(0, self.lanes, self.step)))
        starts = [builder.add(self.at, builder.mul(stride, whole(row))) for row in range(ABREAST)]
        outputs = [self._pointer(self.tile, starts[row], lane, self.step) for row, lane in parts]
        sums = [cgutils.alloca_once_value(builder, each.type.pointee(None)) for each in outputs]
        with cgutils.for_range(builder, builder.extract_value(self.right.shape, 0)) as loop:
            start = builder.mul(loop.index, whole(self.lanes * group))
            first = builder.add(start, builder.mul(self.first, whole(group)))
            for (row, lane), total in zip(parts, sums, strict=True):
                own = self._pointer(self.left, first, row * group, group)
                others = self._pointer(self.right, start, lane * group, self.step * group)
                terms = (builder.load(each, align=1) for each in (total, own, others))
                builder.store(add(*terms), total)
        for output, total in zip(outputs, sums, strict=True):
            merged = merge(builder.load(output, align=1), builder.load(total))
            builder.store(merged, output, align=1)

    def pick(self, vector: Any, places: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, self.integers(len(places))(places))

    @staticmethod
    def integers(count: int) -> Any:
        from llvmlite import ir

        return ir.VectorType(ir.IntType(32), count)

    def _pointer(self, array: Any, start: Any, offset: int, count: int) -> Any:
        from llvmlite import ir

        vector = ir.VectorType(array.data.type.pointee, count)
        place = self.builder.gep(array.data, [self.builder.add(start, start.type(offset))])
        return self.builder.bitcast(place, vector.as_pointer())
