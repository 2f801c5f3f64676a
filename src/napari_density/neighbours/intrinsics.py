"""The few processor operations that Numba has no words for: vectors, bit scans and atomic swaps.

LLVM turns each into the best instructions of the processor at hand. Only this file speaks LLVM.
Inside a kernel, a *vector* is `LANES` floats that +, - and * act on all at once, and a set of lanes
is an integer whose bit j stands for lane j.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

from napari_density.neighbours.jit import inlined

intrinsic: Any = extending.intrinsic  # its annotation keeps the argument that callers leave out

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


def _element(
    context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]
) -> Any:
    """The address that a call's first two arguments, an array and an index, name."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]])


def _holds_lanes(array: types.Array) -> bool:
    return (array.ndim, array.layout, array.dtype) == (1, "C", types.float64)


@intrinsic
def _repeat(_: object, value: types.Type) -> Any:
    return _VECTOR(types.float64), lambda _, builder, __, values: _as_vector(builder, values[0])


@intrinsic
def _load(_: object, array: types.Array, start: types.Type) -> Any:
    def generate(
        context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]
    ) -> ir.Value:
        address = _element(context, builder, signature, values)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=8)

    return (_VECTOR(array, types.intp), generate) if _holds_lanes(array) else None


@intrinsic
def _store(_: object, array: types.Array, start: types.Type, vector: types.Type) -> Any:
    def generate(
        context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]
    ) -> ir.Value:
        address = _element(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(address, _FLOATS.as_pointer()), align=8)
        return context.get_dummy_value()

    return (types.none(array, types.intp, _VECTOR), generate) if _holds_lanes(array) else None


@intrinsic
def _at_most(_: object, vector: types.Type, bound: types.Type) -> Any:
    def generate(_: object, builder: ir.IRBuilder, __: object, values: Sequence[ir.Value]) -> Any:
        return _as_bits(
            builder, builder.fcmp_ordered("<=", values[0], _as_vector(builder, values[1]))
        )

    return types.int64(_VECTOR, _VECTOR if bound == _VECTOR else types.float64), generate


@intrinsic
def _before(_: object, a: types.Type, a_ties: types.Type, b: types.Type, b_ties: types.Type) -> Any:
    def generate(_: object, builder: ir.IRBuilder, __: object, values: Sequence[ir.Value]) -> Any:
        a, a_ties, b, b_ties = values
        wins_tie = builder.and_(
            *(builder.fcmp_ordered(*c) for c in (("==", a, b), ("<", a_ties, b_ties)))
        )
        return _as_bits(builder, builder.or_(builder.fcmp_ordered("<", a, b), wins_tie))

    return types.int64(_VECTOR, _VECTOR, _VECTOR, _VECTOR), generate


@intrinsic
def _choose(_: object, lanes: types.Type, vector: types.Type, other: types.Type) -> Any:
    def generate(_: object, builder: ir.IRBuilder, __: object, values: Sequence[ir.Value]) -> Any:
        bits = builder.trunc(values[0], ir.IntType(LANES))
        flags = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(flags, values[1], _as_vector(builder, values[2]))

    return _VECTOR(types.int64, _VECTOR, _VECTOR if other == _VECTOR else types.float64), generate


@intrinsic
def _larger(_: object, a: types.Type, b: types.Type) -> Any:
    def generate(_: object, builder: ir.IRBuilder, __: object, values: Sequence[ir.Value]) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return _VECTOR(_VECTOR, _VECTOR), generate


@intrinsic
def _sum(_: object, vector: types.Type) -> Any:
    def generate(_: object, builder: ir.IRBuilder, __: object, values: Sequence[ir.Value]) -> Any:
        total, half = values[0], LANES // 2
        while half:
            partners = ir.VectorType(_INDEX, LANES)([lane ^ half for lane in range(LANES)])
            total, half = (
                builder.fadd(total, builder.shuffle_vector(total, total, partners)),
                half // 2,
            )
        return builder.extract_element(total, _INDEX(0))

    return types.float64(_VECTOR), generate


@intrinsic
def _count_below(_: object, keys: types.Array, start: types.Type, limit: types.Type) -> Any:
    def generate(
        context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]
    ) -> ir.Value:
        kind = ir.VectorType(ir.IntType(64), KEY_LANES)
        address = builder.bitcast(_element(context, builder, signature, values), kind.as_pointer())
        below = builder.icmp_signed(
            "<", builder.load(address, align=8), _spread(builder, values[2], kind)
        )
        return builder.ctpop(_as_bits(builder, below))

    return types.int64(keys, types.intp, types.int64), generate


@intrinsic
def _trailing_zeros(_: object, bits: types.Type) -> Any:
    return types.int64(types.int64), lambda _, b, __, v: b.cttz(v[0], ir.IntType(1)(1))


@intrinsic
def _population(_: object, bits: types.Type) -> Any:
    return types.int64(types.int64), lambda _, b, __, v: b.ctpop(v[0])


@intrinsic
def _compare_and_swap(
    _: object, array: types.Array, index: types.Type, old: types.Type, new: types.Type
) -> Any:
    def generate(
        context: Any, builder: ir.IRBuilder, signature: Any, values: Sequence[ir.Value]
    ) -> ir.Value:
        address = _element(context, builder, signature, values)
        return builder.extract_value(builder.cmpxchg(address, *values[2:], "seq_cst"), 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), generate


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
