"""A matrix product over a fixed number of curves at once, one curve to a vector lane.

BLAS picks its order of summation by the size of the batch, so a verdict's last digits would
depend on its neighbours. Here every curve always goes through the same operations.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kilowatch.arrays import Floats32

_CACHE_LINE_BYTES = 64
LANES = 32
ROWS_PER_TILE = 5  # times two registers a row: ten sums in flight hide the multiplier's latency


def new_lanes(rows: int, value: float) -> Floats32:
    """Filled rows that start on a cache line: a vector load across two lines costs double."""
    memory = np.full((rows + 1) * LANES, value, np.float32)
    skip = -memory.ctypes.data % _CACHE_LINE_BYTES // memory.itemsize
    return memory[skip : skip + rows * LANES].reshape(rows, LANES)


def _emit_multiply_add(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums, weights, inputs = (
        context.make_array(kind)(context, builder, value)
        for kind, value in zip(signature.args, arguments, strict=True)
    )
    rows, depth = cgutils.unpack_tuple(builder, weights.shape)
    _, _, cpu_features = context.codegen().magic_tuple()
    width = 32 if "+avx512f" in cpu_features else 16
    vector = ir.VectorType(ir.FloatType(), width)
    fused = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{width}f32"
    )
    everywhere = ir.Constant(ir.VectorType(ir.IntType(32), width), None)

    def lanes_of(array: Any, row: Any, first_lane: int) -> Any:
        offset = builder.add(builder.mul(row, rows.type(LANES)), rows.type(first_lane))
        return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

    totals = [cgutils.alloca_once(builder, vector) for _ in range(ROWS_PER_TILE)]
    tiles = (rows.type(0), rows, rows.type(ROWS_PER_TILE))
    for first_lane in range(0, LANES, width):
        with cgutils.for_range_slice(builder, *tiles) as (first_row, _):
            tile = [(builder.add(first_row, rows.type(n)), total) for n, total in enumerate(totals)]
            for row, total in tile:
                builder.store(builder.load(lanes_of(sums, row, first_lane), align=4), total)
            with cgutils.for_range(builder, depth) as loop:
                values = builder.load(lanes_of(inputs, loop.index, first_lane), align=4)
                for row, total in tile:
                    offset = builder.add(builder.mul(row, depth), loop.index)
                    weight = builder.load(builder.gep(weights.data, [offset]))
                    weight = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
                    weight = builder.shuffle_vector(weight, weight, everywhere)
                    builder.store(builder.call(fused, [weight, values, builder.load(total)]), total)
            for row, total in tile:
                builder.store(builder.load(total), lanes_of(sums, row, first_lane), align=4)
    return context.get_dummy_value()


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(typing_context: Any, sums: Any, weights: Any, inputs: Any) -> Any:
    """`sums += weights @ inputs`, in compiled code only.

    All are contiguous float32, of shapes (n, LANES), (n, k) and (k, LANES), with n a multiple
    of ROWS_PER_TILE.
    """
    if all(array == types.float32[:, ::1] for array in (sums, weights, inputs)):
        return types.none(sums, weights, inputs), _emit_multiply_add
    return None
