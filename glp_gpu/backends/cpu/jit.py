"""How the CPU kernels are compiled, and three instructions that Numba does not offer."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

#: Unsigned positions spare Numba's test for negative indices.
unsigned: Any = np.uint64
#: A helper is compiled anew for each literal and integer type, unless it is passed through this.
signed: Any = np.int64
ONE = unsigned(1)


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
        return cast("Function", compiled(function))

    return compile_lazily


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the code on disk."""
    compiled: Any = _compiler()(function)
    with suppress(RuntimeError):  # nowhere to write, as in a read-only container
        compiled.enable_caching()
    return cast("Function", compiled)


#: For functions that only kernels call.
helper = _compiler(no_cpython_wrapper=True, forceinline=True)
#: For helpers whose sums may be reordered, so that they use vector instructions.
vectorised = _compiler(no_cpython_wrapper=True, fastmath={"reassoc", "contract"})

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
