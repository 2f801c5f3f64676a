"""The few processor operations that Numba has no words for: vectors, bit scans and atomic swaps.

LLVM turns each into the best instructions of the processor at hand. Only this file speaks LLVM.
Inside a kernel, a *vector* is `LANES` floats that +, - and * act on all at once, and a set of lanes
is an integer whose bit j stands for lane j.
"""

import operator
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Protocol, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from napari_density.neighbours.jit import inlined

LANES = 16
KEY_LANES = 8
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _Vector("LanesOfFloat64")


def _spread(builder: ir.IRBuilder, value: ir.Value, kind: ir.VectorType) -> ir.Value:
    first = builder.insert_element(kind(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, kind.count)(None))


def _as_vector(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return value if value.type == _FLOATS else _spread(builder, value, _FLOATS)


def _as_bits(builder: ir.IRBuilder, flags: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Let an operator take a vector and, on its right, a vector or a float."""

    @type_callable(operation)
    def typer(_: object) -> Any:
        return lambda a, b: _VECTOR if a == _VECTOR and b in (_VECTOR, types.float64) else None

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, _Vector, types.float64)
    def generate(_: object, builder: ir.IRBuilder, __: object, values: Sequence[ir.Value]) -> Any:
        return getattr(builder, instruction)(values[0], _as_vector(builder, values[1]))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _operation(result: types.Type, *wanted: types.Type) -> Callable[[Callable[..., ir.Value]], Any]:
    """Let kernels call a function that is given a builder and writes the instructions of the call.

    Numbers are cast to the `wanted` types, and a flat array comes as the address of its start.
    """

    def define(write: Callable[..., ir.Value]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, call: Any, values: list[ir.Value]) -> Any:
            first, *others = values
            if isinstance(call.args[0], types.Array):
                first = context.make_array(call.args[0])(context, builder, first).data
            return write(builder, first, *others) or context.get_dummy_value()

        @wraps(write)
        def match(_: object, *given: types.Type) -> Any:
            if isinstance(wanted[0], types.Array) and given[0] != wanted[0]:
                return None
            kinds = (g if g == _VECTOR else w for g, w in zip(given, wanted, strict=True))
            return result(*kinds), generate

        return intrinsic(match)

    return define


def _address(builder: ir.IRBuilder, array: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(array, [index]), kind.as_pointer())


@_operation(_VECTOR, types.float64)
def _repeat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return _as_vector(builder, value)


@_operation(_VECTOR, types.float64[::1], types.intp)
def _load(builder: ir.IRBuilder, array: ir.Value, start: ir.Value) -> ir.Value:
    return builder.load(_address(builder, array, start, _FLOATS), align=8)


@_operation(types.none, types.float64[::1], types.intp, _VECTOR)
def _store(builder: ir.IRBuilder, array: ir.Value, start: ir.Value, vector: ir.Value) -> None:
    builder.store(vector, _address(builder, array, start, _FLOATS), align=8)


@_operation(types.int64, _VECTOR, types.float64)
def _at_most(builder: ir.IRBuilder, vector: ir.Value, bound: ir.Value) -> ir.Value:
    return _as_bits(builder, builder.fcmp_ordered("<=", vector, _as_vector(builder, bound)))


@_operation(types.int64, _VECTOR, _VECTOR, _VECTOR, _VECTOR)
def _before(builder: ir.IRBuilder, a: ir.Value, x: ir.Value, b: ir.Value, y: ir.Value) -> ir.Value:
    wins_tie = builder.and_(builder.fcmp_ordered("==", a, b), builder.fcmp_ordered("<", x, y))
    return _as_bits(builder, builder.or_(builder.fcmp_ordered("<", a, b), wins_tie))


@_operation(_VECTOR, types.int64, _VECTOR, types.float64)
def _choose(builder: ir.IRBuilder, lanes: ir.Value, vector: ir.Value, other: ir.Value) -> ir.Value:
    bits = builder.trunc(lanes, ir.IntType(LANES))
    flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
    return builder.select(flags, vector, _as_vector(builder, other))


@_operation(_VECTOR, _VECTOR, _VECTOR)
def _larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_operation(types.float64, _VECTOR)
def _sum(builder: ir.IRBuilder, total: ir.Value) -> ir.Value:
    for step in range(1, LANES.bit_length()):
        partners = ir.VectorType(_INDEX, LANES)([lane ^ LANES >> step for lane in range(LANES)])
        total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
    return builder.extract_element(total, _INDEX(0))


@_operation(types.int64, types.int64[::1], types.intp, types.int64)
def _count_below(builder: ir.IRBuilder, keys: ir.Value, at: ir.Value, limit: ir.Value) -> ir.Value:
    kind = ir.VectorType(ir.IntType(64), KEY_LANES)
    loaded = builder.load(_address(builder, keys, at, kind), align=8)
    below = builder.icmp_signed("<", loaded, _spread(builder, limit, kind))
    return builder.ctpop(_as_bits(builder, below))


@_operation(types.int64, types.int64)
def _trailing_zeros(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.cttz(bits, ir.IntType(1)(1))


@_operation(types.int64, types.int64)
def _population(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.ctpop(bits)


@_operation(types.boolean, types.int32[::1], types.intp, types.int32, types.int32)
def _compare_and_swap(
    builder: ir.IRBuilder, array: ir.Value, index: ir.Value, old: ir.Value, new: ir.Value
) -> ir.Value:
    swap = builder.cmpxchg(builder.gep(array, [index]), old, new, "seq_cst")
    return builder.extract_value(swap, 1)


class Vector(Protocol):
    """What a kernel may do with a vector beside handing it to the functions below."""

    def __add__(self, other: Self | float) -> Self: ...
    def __sub__(self, other: Self | float) -> Self: ...
    def __mul__(self, other: Self | float) -> Self: ...


repeat_in_lanes: Callable[[float], Vector] = _repeat
load_lanes: Callable[[np.ndarray, int], Vector] = _load
"""The vector from an index of a flat array on. The array must have room for all lanes."""
store_lanes: Callable[[np.ndarray, int, Vector], None] = _store
lanes_at_most: Callable[[Vector, Vector | float], int] = _at_most
lanes_before: Callable[[Vector, Vector, Vector, Vector], int] = _before
"""The lanes in which the pair of the first two vectors sorts before that of the last two."""
choose_lanes: Callable[[int, Vector, Vector | float], Vector] = _choose
"""The first vector in a set of lanes, and the second, or a float, in the others."""
larger_lanes: Callable[[Vector, Vector], Vector] = _larger
sum_lanes: Callable[[Vector], float] = _sum
count_lanes: Callable[[int], int] = _population
count_below: Callable[[np.ndarray, int, int], int] = _count_below
"""How many of the `KEY_LANES` int64 keys from an index on are below a limit."""
compare_and_swap: Callable[[np.ndarray, int, int, int], bool] = _compare_and_swap
"""Write a new value if the element still holds the old, in a step that no thread can split."""


def empty_columns(size: int, dims: int) -> np.ndarray:
    """Room for points as `lanes_within` reads them: (dims, size) and a margin for its last read."""
    columns = np.empty((dims, size + LANES))
    columns[:, size:] = 0.0
    return columns


@inlined
def lanes_within(
    columns: np.ndarray, start: int, stop: int, query: np.ndarray, bound: float, out: np.ndarray
) -> int:
    """Measure `query` against the points from `start` on: `LANES` of them, and none from `stop`.

    Returns the lanes j whose point start + j lies within the squared distance `bound`, and writes
    the squared distances to `out`. Axes are summed in order and nothing is fused, so they equal a
    plain loop's to the last bit.
    """
    total = _repeat(0.0)
    for axis in range(len(query)):
        gap = _load(columns[axis], start) - query[axis]
        total = total + gap * gap
    _store(out, 0, total)
    return _at_most(total, bound) & ((1 << min(stop - start, LANES)) - 1)


@inlined
def pop_lane(lanes: int) -> tuple[int, int]:
    """The lowest of a set of lanes, and the set without it."""
    return _trailing_zeros(lanes), lanes & (lanes - 1)
