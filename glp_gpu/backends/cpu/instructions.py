"""Vector and prefetch instructions that Numba does not offer. LLVM has them for every CPU.

Each function's first argument is Numba's typing context, which callers leave out.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

#: The values that are checked at once.
BATCH = 16
#: As many 32-bit values as most CPUs hold in a vector.
HALF_BATCH = BATCH // 2
CACHE_LINE_BYTES = 64
INT32, INT64 = ir.IntType(32), ir.IntType(64)

instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def address(context: Any, builder: Any, kind: Any, array: Any, position: Any, element: Any) -> Any:
    """The address of `array[position]`, as a pointer to `element`. `kind` is the array's type."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [position]), element.as_pointer())


def load(context: Any, builder: Any, kind: Any, array: Any, position: Any, size: int) -> Any:
    """`array[position : position + size]` as a vector."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), size)
    return builder.load(address(context, builder, kind, array, position, vector), align=1)


def comparison(builder: Any, dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered
    return builder.icmp_signed if dtype.signed else builder.icmp_unsigned


def all_lanes(builder: Any, flags: Any) -> Any:
    word = ir.IntType(flags.type.count)
    return builder.icmp_unsigned("==", builder.bitcast(flags, word), word(-1))


@instruction
def add_pair(_: Any, array: Any, position: Any, first: Any, second: Any) -> Any:
    """Add to two adjacent float64 of a C-ordered array with one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 2)
        place = address(context, builder, array, arguments[0], arguments[1], vector)
        pair = ir.Constant(vector, None)
        for lane, value in enumerate(arguments[2:]):
            pair = builder.insert_element(pair, value, INT32(lane))
        builder.store(builder.fadd(builder.load(place, align=8), pair), place, align=8)

    return types.void(array, types.uint64, types.float64, types.float64), generate


def _fetch(builder: Any, place: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [place.type, INT32, INT32, INT32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [place.type], kind)
    for_reading, into_every_cache, as_data = INT32(0), INT32(3), INT32(1)
    builder.call(function, [place, for_reading, into_every_cache, as_data])


@instruction
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading a cache line. A position outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _fetch(builder, address(context, builder, array, arguments[0], arguments[1], ir.IntType(8)))

    return types.void(array, types.uint64), generate


@instruction
def fetch_batch(_: Any, array: Any, position: Any) -> Any:
    """`prefetch` for `BATCH` adjacent values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = address(context, builder, array, arguments[0], arguments[1], ir.IntType(8))
        for byte in range(0, BATCH * array.dtype.bitwidth // 8, CACHE_LINE_BYTES):
            _fetch(builder, builder.gep(first, [INT64(byte)]))

    return types.void(array, types.uint64), generate


@instruction
def nonzero_bits(_: Any, array: Any, position: Any) -> Any:
    """One bit for each of 64 adjacent values, set where the value is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = load(context, builder, array, arguments[0], arguments[1], 64)
        is_float = isinstance(array.dtype, types.Float)
        compare = builder.fcmp_unordered if is_float else builder.icmp_unsigned
        return builder.bitcast(compare("!=", values, ir.Constant(values.type, None)), INT64)

    return types.uint64(array, types.uint64), generate


@instruction
def batch_ascends(_: Any, array: Any, position: Any) -> Any:
    """Whether `BATCH` adjacent values strictly increase."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        half = HALF_BATCH

        def rises(offset: int) -> Any:
            earlier, later = (
                load(context, builder, array, arguments[0], builder.add(arguments[1], step), half)
                for step in (INT64(offset), INT64(offset + 1))
            )
            return comparison(builder, array.dtype)("<", earlier, later)

        return all_lanes(builder, builder.and_(rises(0), rises(half - 1)))

    return types.boolean(array, types.uint64), generate


@instruction
def batch_is_counts(_: Any, array: Any, position: Any, whole_numbers: Any) -> Any:
    """Whether `BATCH` adjacent values are above 0, below 2³¹ and, if need be, whole."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = load(context, builder, array, arguments[0], arguments[1], BATCH)
        compare, vector = comparison(builder, array.dtype), values.type
        valid = compare(">", values, vector([0] * BATCH))
        if array.dtype.bitwidth >= 32:
            limit = 2**31 - 128  # both int32 and float32 hold it
            valid = builder.and_(valid, compare("<", values, vector([limit] * BATCH)))
        if not isinstance(array.dtype, types.Float):
            return all_lanes(builder, valid)
        name = f"llvm.floor.v{BATCH}f{array.dtype.bitwidth}"
        floor = builder.module.declare_intrinsic(name, (), ir.FunctionType(vector, [vector]))
        is_whole = all_lanes(builder, compare("==", builder.call(floor, [values]), values))
        is_whole = builder.or_(is_whole, builder.not_(arguments[2]))
        return builder.and_(all_lanes(builder, valid), is_whole)

    return types.boolean(array, types.uint64, types.boolean), generate
