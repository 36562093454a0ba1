"""A gene's sums of small whole values, packed into one integer: a non-zero costs one addition.

From the lowest bit up, a word holds the gene's cells and its total. With squares, it then holds
the cells that reach `min_count` and the sum of squares. No field can overflow within
`PACKED_CELLS` cells.
"""

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from glp_gpu.backends.cpu.instructions import (
    HALF_BATCH,
    INT32,
    INT64,
    add_pair,
    address,
    all_lanes,
    instruction,
    load,
)
from glp_gpu.backends.cpu.jit import helper, signed, unsigned
from glp_gpu.backends.cpu.lines import Lines
from glp_gpu.common.arrays import Array

CELL_BITS = 10
PACKED_CELLS = (1 << CELL_BITS) - 1
#: The bits of the largest value that a word takes: by the word's own bits, and with squares.
VALUE_BITS, SQUARED_VALUE_BITS = {32: 12, 64: 21}, 8
#: Where the fields of `Term.SQUARES` start.
SQUARES_BIT = 2 * CELL_BITS + SQUARED_VALUE_BITS


def word_type(lines: Lines, has_squares: bool) -> type[np.unsignedinteger]:
    """Narrow words are quicker, unless many batches hold a value too large for them."""
    is_wide = has_squares or lines.share_at_least(1 << VALUE_BITS[32]) > 0.005
    return np.uint64 if is_wide else np.uint32


def _lanes(element: Any, value: int) -> Any:
    return ir.VectorType(element, HALF_BATCH)([value] * HALF_BATCH)


def _in_every_lane(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(_lanes(INT32, 0), number, INT32(0))
    return builder.shuffle_vector(vector, vector, _lanes(INT32, 0))


def _as_int32(builder: Any, dtype: Any, values: Any, largest: int) -> tuple[Any, Any]:
    """Some values as int32, and whether each is whole and from 1 to `largest`."""
    integers, is_float = ir.VectorType(INT32, HALF_BATCH), isinstance(dtype, types.Float)
    if not is_float and dtype.bitwidth < 32:
        values = (builder.sext if dtype.signed else builder.zext)(values, integers)
    compare, clamped = builder.fcmp_ordered if is_float else builder.icmp_signed, values
    for within, bound in ((">", 1), ("<", largest)):
        bounds = _lanes(values.type.element, bound)
        clamped = builder.select(compare(within, clamped, bounds), clamped, bounds)
    if not is_float:
        return builder.trunc(clamped, integers), compare("==", clamped, values)
    whole = builder.fptosi(clamped, integers)
    return whole, compare("==", builder.sitofp(whole, values.type), values)


def _pack(builder: Any, bits: int, whole: Any, min_count: Any) -> Any:
    def fields(flag: Any, amount: Any) -> Any:
        return builder.or_(flag, builder.shl(amount, _lanes(INT32, CELL_BITS)))

    counts = fields(_lanes(INT32, 1), whole)
    wide = ir.VectorType(ir.IntType(bits), HALF_BATCH)
    if min_count is None:
        return builder.zext(counts, wide)
    reaches = builder.icmp_signed(">=", whole, _in_every_lane(builder, min_count))
    squares = fields(builder.zext(reaches, whole.type), builder.mul(whole, whole))
    squares = builder.shl(builder.zext(squares, wide), _lanes(INT64, SQUARES_BIT))
    return builder.or_(builder.zext(counts, wide), squares)


def _split(builder: Any, vector: Any) -> list[Any]:
    """The lanes of a vector of unsigned integers, each as 64 bits.

    Loads and moves out of vectors bound the loop, so each of them takes two 32-bit lanes.
    """
    if vector.type.element != INT32 or sys.byteorder != "little":
        lanes = [builder.extract_element(vector, INT32(k)) for k in range(HALF_BATCH)]
        return [builder.zext(lane, INT64) for lane in lanes]
    twos, lanes = builder.bitcast(vector, ir.VectorType(INT64, HALF_BATCH // 2)), []
    for k in range(HALF_BATCH // 2):
        two = builder.extract_element(twos, INT32(k))
        # No instruction, but it keeps LLVM from turning this back into two moves.
        two = builder.asm(ir.FunctionType(INT64, [INT64]), "", "=r,0", [two], side_effect=False)
        lanes += [builder.and_(two, INT64(0xFFFFFFFF)), builder.lshr(two, INT64(32))]
    return lanes


@instruction
def add_words(
    _: Any, words: Any, values: Any, genes: Any, position: Any, skipped: Any, min_count: Any
) -> Any:
    """If a batch is all small whole values, add it to its genes' words, and say so.

    The first `skipped` values add nothing. The genes must be in range. `min_count` is a whole
    number, or None for words without squares.
    """
    bits, has_squares = words.dtype.bitwidth, min_count != types.none
    largest = (1 << (SQUARED_VALUE_BITS if has_squares else VALUE_BITS[bits])) - 1

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word_array, value_array, gene_array, at, n_skipped, lowest = arguments
        word, lowest = ir.IntType(bits), lowest if has_squares else None

        def half(kind: Any, array: Any, offset: int) -> Any:
            return load(context, builder, kind, array, builder.add(at, INT64(offset)), HALF_BATCH)

        wholes, fits = {}, []
        for offset in (0, HALF_BATCH):
            batch = half(values, value_array, offset)
            wholes[offset], fit = _as_int32(builder, values.dtype, batch, largest)
            fits.append(fit)
        all_fit = all_lanes(builder, builder.and_(*fits))
        with builder.if_then(all_fit, likely=True):
            for offset, whole in wholes.items():
                numbers = whole.type(list(range(offset, offset + HALF_BATCH)))
                is_new = builder.icmp_signed(">=", numbers, _in_every_lane(builder, n_skipped))
                packed = builder.select(
                    is_new, _pack(builder, bits, whole, lowest), _lanes(word, 0)
                )
                places = _split(builder, half(genes, gene_array, offset))
                for gene, amount in zip(places, _split(builder, packed), strict=True):
                    place = address(context, builder, words, word_array, gene, word)
                    added = builder.add(builder.load(place), builder.trunc(amount, word))
                    builder.store(added, place)
        return all_fit

    counted = types.int32 if has_squares else types.none
    return types.boolean(words, values, genes, types.uint64, types.int32, counted), generate


@helper
def move_words(
    words: Array, table: Array, start: Any, stride: Any, min_count: float | None
) -> None:
    """Add the words to the pairs at `start + gene × stride` of a table, and clear them."""
    for gene in range(len(words)):
        word, place = unsigned(words[gene]), start + stride * unsigned(gene)
        words[gene] = 0
        if min_count is not None:
            _add_fields(table, place + unsigned(2), signed(word >> unsigned(SQUARES_BIT)))
            word &= unsigned((1 << SQUARES_BIT) - 1)
        _add_fields(table, place, signed(word))


@helper
def _add_fields(table: Array, place: Any, fields: int) -> None:
    add_pair(table, place, fields & PACKED_CELLS, fields >> CELL_BITS)
