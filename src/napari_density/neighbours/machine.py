"""The few machine operations that Numba has no words for: vector distances, bit scans, swaps.

LLVM turns each into the best instructions of the processor at hand. Only this file speaks LLVM.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from napari_density.neighbours.jit import inlined

LANES = 16
"""How many points one distance operation covers."""


def empty_columns(size: int, dims: int) -> np.ndarray:
    """Room for points as `lanes_within` reads them: (dims, size) and a margin for its last read."""
    columns = np.empty((dims, size + LANES))
    columns[:, size:] = 0.0
    return columns


@intrinsic
def _lanes_within(_: Any, columns: Any, start: Any, query: Any, bound: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)
        source, centre, target = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 2, 4)
        )
        dims, stride = cgutils.unpack_tuple(builder, source.shape)

        def lanes_at(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        def repeated(value: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        total = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, dims) as axis:
            offset = builder.add(builder.mul(axis.index, stride), values[1])
            lanes = builder.load(lanes_at(builder.gep(source.data, [offset])), align=8)
            gap = builder.fsub(
                lanes, repeated(builder.load(builder.gep(centre.data, [axis.index])))
            )
            builder.store(builder.fadd(builder.load(total), builder.fmul(gap, gap)), total)
        builder.store(builder.load(total), lanes_at(target.data), align=8)
        inside = builder.fcmp_ordered("<=", builder.load(total), repeated(values[3]))
        return builder.zext(builder.bitcast(inside, ir.IntType(LANES)), ir.IntType(64))

    if all(array.layout == "C" and array.dtype == types.float64 for array in (columns, query, out)):
        return types.int64(columns, types.intp, query, types.float64, out), generate
    return None


@intrinsic
def _trailing_zeros(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, v: b.cttz(v[0], cgutils.true_bit)


@intrinsic
def _population(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, v: b.ctpop(v[0])


@intrinsic
def _compare_and_swap(_: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        outcome = builder.cmpxchg(builder.gep(data, [values[1]]), values[2], values[3], "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), generate


@inlined
def lanes_within(
    columns: np.ndarray, start: int, stop: int, query: np.ndarray, bound: float, out: np.ndarray
) -> int:
    """Measure `query` against the points from `start` on: `LANES` of them, and none from `stop`.

    Bit j of the answer is set where point start + j lies within the squared distance `bound`, and
    `out[j]` is its squared distance. Axes are summed in order and nothing is fused, so that equals
    a plain loop's to the last bit.
    """
    wanted = (1 << min(stop - start, LANES)) - 1
    return _lanes_within(columns, start, query, bound, out) & wanted


@inlined
def pop_lane(bits: int) -> tuple[int, int]:
    """The position of the lowest set bit, and the bits without it."""
    return _trailing_zeros(bits), bits & (bits - 1)


@inlined
def count_lanes(bits: int) -> int:
    return _population(bits)


@inlined
def compare_and_swap(array: np.ndarray, index: int, old: int, new: int) -> bool:
    """Write `new` if the element still holds `old`, as one step that no other thread can split."""
    return _compare_and_swap(array, index, old, new)
