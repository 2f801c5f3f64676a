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
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from napari_density.neighbours.jit import inlined

LANES = 16
KEY_LANES = 8
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    pass


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _Vector("LanesOfFloat64")


def _spread(builder: IRBuilder, value: Value, kind: ir.VectorType) -> Value:
    first = builder.insert_element(kind(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, kind.count)(None))


def _as_vector(builder: IRBuilder, value: Value) -> Value:
    return value if value.type == _FLOATS else _spread(builder, value, _FLOATS)


def _as_bits(builder: IRBuilder, flags: Value) -> Value:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Let an operator take a vector and, on its right, a vector or a float."""

    @type_callable(operation)
    def typer(_: object) -> Any:
        return lambda a, b: _VECTOR if a == _VECTOR and b in (_VECTOR, types.float64) else None

    @lower_builtin(operation, _Vector, _Vector)
    @lower_builtin(operation, _Vector, types.float64)
    def generate(_: object, builder: IRBuilder, __: object, values: Sequence[Value]) -> Any:
        return getattr(builder, instruction)(values[0], _as_vector(builder, values[1]))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _operation(result: types.Type, *wanted: Any) -> Callable[[Callable[..., Value]], Any]:
    """Let kernels call a function that is given a builder and writes the instructions of the call.

    Callers leave out the builder. Numbers are cast to the `wanted` types, and a flat array comes as
    the address of its start.
    """

    def define(write: Callable[..., Value]) -> Any:
        def generate(context: Any, builder: IRBuilder, call: Any, values: list[Value]) -> Any:
            first, *others = values
            if isinstance(call.args[0], types.Array):
                first = context.make_array(call.args[0])(context, builder, first).data
            return write(builder, first, *others) or context.get_dummy_value()

        @wraps(write)
        def match(_: object, *given: types.Type) -> Any:
            if isinstance(wanted[0], types.Array) and given[0] != wanted[0]:
                return None
            pairs = zip(given, wanted, strict=True)
            kinds = (g if isinstance(g, _Vector | types.Array) else w for g, w in pairs)
            return result(*kinds), generate

        return intrinsic(match)

    return define


def _address(builder: IRBuilder, array: Value, index: Value, kind: ir.Type) -> Value:
    return builder.bitcast(builder.gep(array, [index]), kind.as_pointer())


@_operation(_VECTOR, types.float64)
def repeat_in_lanes(builder: IRBuilder, value: Value) -> Value:
    return _as_vector(builder, value)


@_operation(_VECTOR, types.float64[::1], types.intp)
def load_lanes(builder: IRBuilder, array: Value, start: Value) -> Value:
    """The vector from an index of a flat array on. The array must have room for all lanes."""
    return builder.load(_address(builder, array, start, _FLOATS), align=8)


@_operation(types.none, types.float64[::1], types.intp, _VECTOR)
def store_lanes(builder: IRBuilder, array: Value, start: Value, vector: Value) -> None:
    builder.store(vector, _address(builder, array, start, _FLOATS), align=8)


@_operation(types.int64, _VECTOR, types.float64)
def lanes_at_most(builder: IRBuilder, vector: Value, bound: Value) -> Value:
    return _as_bits(builder, builder.fcmp_ordered("<=", vector, _as_vector(builder, bound)))


@_operation(types.int64, _VECTOR, _VECTOR, _VECTOR, _VECTOR)
def lanes_before(builder: IRBuilder, a: Value, x: Value, b: Value, y: Value) -> Value:
    """The lanes in which (a, x) sorts before (b, y). Negative floats come first, in no order."""
    # Floats from 0 up order as their bits do. One comparison at the end keeps AVX2's mask whole.
    a, x, b, y = (builder.bitcast(each, _BITS) for each in (a, x, b, y))
    lowered = builder.add(a, builder.sext(builder.icmp_signed("<", x, y), _BITS))
    return _as_bits(builder, builder.icmp_signed("<", lowered, b))


@_operation(_VECTOR, types.int64, _VECTOR, types.float64)
def choose_lanes(builder: IRBuilder, lanes: Value, vector: Value, other: Value) -> Value:
    """The first vector in a set of lanes, and the `other`, or a float, in the rest."""
    bits = builder.trunc(lanes, ir.IntType(LANES))
    flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
    return builder.select(flags, vector, _as_vector(builder, other))


def _extreme(end: str) -> Any:
    """Of two vectors that hold no NaN, lane by lane."""

    @_operation(_VECTOR, _VECTOR, _VECTOR)
    def write(builder: IRBuilder, a: Value, b: Value) -> Value:
        kind = ir.FunctionType(_FLOATS, [_FLOATS] * 2)
        extreme = builder.module.declare_intrinsic(f"llvm.{end}num.v{LANES}f64", fnty=kind)
        return builder.call(extreme, [a, b], fastmath=["nnan"])

    return write


smaller_lanes, larger_lanes = _extreme("min"), _extreme("max")


@_operation(_VECTOR, _VECTOR, types.float64, types.float64)
def multiply_add(builder: IRBuilder, a: Value, b: Value, c: Value) -> Value:
    """a × b + c, which some processors round once and others twice."""
    product = builder.fmul(a, _as_vector(builder, b), flags=["contract"])
    return builder.fadd(product, _as_vector(builder, c), flags=["contract"])


@_operation(types.float64, _VECTOR)
def sum_lanes(builder: IRBuilder, total: Value) -> Value:
    for step in range(1, LANES.bit_length()):
        partners = ir.VectorType(_INDEX, LANES)([lane ^ LANES >> step for lane in range(LANES)])
        total = builder.fadd(total, builder.shuffle_vector(total, total, partners))
    return builder.extract_element(total, _INDEX(0))


@_operation(types.int64, types.Array, types.intp, types.int64)
def keys_below(builder: IRBuilder, keys: Value, at: Value, limit: Value) -> Value:
    """The lanes below a limit, of `KEY_LANES` int64 keys from an index on, or of 64 int8 keys."""
    kind = ir.VectorType(keys.type.pointee, 64 * KEY_LANES // keys.type.pointee.width)
    loaded = builder.load(_address(builder, keys, at, kind), align=1)
    limits = _spread(builder, builder.trunc(limit, kind.element), kind)
    return _as_bits(builder, builder.icmp_signed("<", loaded, limits))


@_operation(types.int64, types.int64)
def _trailing_zeros(builder: IRBuilder, bits: Value) -> Value:
    return builder.cttz(bits, ir.IntType(1)(1))


@_operation(types.int64, types.int64)
def count_lanes(builder: IRBuilder, bits: Value) -> Value:
    return builder.ctpop(bits)


@_operation(types.boolean, types.int32[::1], types.intp, types.int32, types.int32)
def compare_and_swap(
    builder: IRBuilder, array: Value, index: Value, old: Value, new: Value
) -> Value:
    """Write a new value if the element still holds the old, in a step that no thread can split."""
    swap = builder.cmpxchg(builder.gep(array, [index]), old, new, "seq_cst")
    return builder.extract_value(swap, 1)


class Vector(Protocol):
    """What a kernel may do with a vector beside handing it to this file's functions."""

    def __add__(self, other: Self | float) -> Self: ...
    def __sub__(self, other: Self | float) -> Self: ...
    def __mul__(self, other: Self | float) -> Self: ...


def empty_columns(size: int, dims: int) -> np.ndarray:
    """Room for points as `lanes_within` reads them: (dims, size) and a margin for its last read."""
    columns = np.empty((dims, size + LANES))
    columns[:, size:] = 0.0
    return columns


@inlined
def squared_gaps(columns: np.ndarray, start: int, query: np.ndarray) -> Vector:
    """From `query` to the `LANES` points from `start` on.

    Axes are summed in order and nothing is fused, so they equal a plain loop's to the last bit.
    """
    total = repeat_in_lanes(0.0)
    for axis in range(len(query)):
        gap = load_lanes(columns[axis], start) - query[axis]
        total = total + gap * gap
    return total


@inlined
def lanes_within(
    columns: np.ndarray, start: int, stop: int, query: np.ndarray, bound: float, out: np.ndarray
) -> int:
    """The lanes before `stop` whose `squared_gaps`, which go to `out`, are within the `bound`."""
    squared = squared_gaps(columns, start, query)
    store_lanes(out, 0, squared)
    return lanes_at_most(squared, bound) & ((1 << min(stop - start, LANES)) - 1)


@inlined
def pop_lane(lanes: int) -> tuple[int, int]:
    """The lowest of a set of lanes, and the set without it."""
    return _trailing_zeros(lanes), lanes & (lanes - 1)


@inlined
def blend(is_new: bool, new: int, old: int) -> np.integer:
    """An `if` would become a masked store, which AMD's processors do very slowly."""
    keeps = np.int32(is_new) - np.int32(1)
    return old & keeps | new & ~keeps
