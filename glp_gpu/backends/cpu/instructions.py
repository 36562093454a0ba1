"""Vector and prefetch instructions that Numba does not offer. LLVM has them for every CPU."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

#: The values that are checked at once.
BATCH = 16

_instruction: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any, element: Any) -> Any:
    """The address of `array[position]`, the first two arguments, as a pointer to `element`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), element.as_pointer())


@_instruction
def add_pair(_: Any, array: Any, position: Any, first: Any, second: Any) -> Any:
    """Add to two adjacent float64 of a C-ordered array with one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 2)
        address = _address(context, builder, signature, arguments, vector)
        pair = ir.Constant(vector, None)
        for lane, value in enumerate(arguments[2:]):
            pair = builder.insert_element(pair, value, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=8), pair), address, align=8)

    return types.void(array, types.uint64, types.float64, types.float64), generate


@_instruction
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading a cache line. A position outside the array does no harm."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, word(0), word(3), word(1)])

    return types.void(array, types.uint64), generate


@_instruction
def nonzero_bits(_: Any, array: Any, position: Any) -> Any:
    """One bit for each of 64 adjacent values, set where the value is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(array.dtype), 64)
        values = builder.load(_address(context, builder, signature, arguments, vector), align=1)
        is_float = isinstance(array.dtype, types.Float)
        compare = builder.fcmp_unordered if is_float else builder.icmp_unsigned
        return builder.bitcast(compare("!=", values, ir.Constant(vector, None)), ir.IntType(64))

    return types.uint64(array, types.uint64), generate


def _batch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector = ir.VectorType(context.get_data_type(signature.args[0].dtype), BATCH)
    return builder.load(_address(context, builder, signature, arguments, vector), align=1)


def _compare(builder: Any, dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered
    return builder.icmp_signed if dtype.signed else builder.icmp_unsigned


def _all(builder: Any, flags: Any) -> Any:
    word = ir.IntType(flags.type.count)
    return builder.icmp_unsigned("==", builder.bitcast(flags, word), word(-1))


@_instruction
def batch_ascends(_: Any, array: Any, position: Any) -> Any:
    """Whether `BATCH` adjacent values strictly increase."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _batch(context, builder, signature, arguments)
        lanes = ir.VectorType(ir.IntType(32), BATCH)
        earlier, later = (
            builder.shuffle_vector(values, values, lanes([first, *range(first, first + BATCH - 1)]))
            for first in (0, 1)
        )
        return _all(builder, _compare(builder, array.dtype)("<", earlier, later))

    return types.boolean(array, types.uint64), generate


@_instruction
def batch_is_counts(_: Any, array: Any, position: Any, whole_numbers: Any) -> Any:
    """Whether `BATCH` adjacent values are above 0, below 2³¹ and, if need be, whole."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _batch(context, builder, signature, arguments)
        compare, vector = _compare(builder, array.dtype), values.type
        valid = compare(">", values, vector([0] * BATCH))
        if array.dtype.bitwidth >= 32:
            valid = builder.and_(valid, compare("<", values, vector([2**31 - 128] * BATCH)))
        if not isinstance(array.dtype, types.Float):
            return _all(builder, valid)
        name = f"llvm.floor.v{BATCH}f{array.dtype.bitwidth}"
        floor = builder.module.declare_intrinsic(name, (), ir.FunctionType(vector, [vector]))
        is_whole = _all(builder, compare("==", builder.call(floor, [values]), values))
        return builder.and_(_all(builder, valid), builder.or_(is_whole, builder.not_(arguments[2])))

    return types.boolean(array, types.uint64, types.boolean), generate
