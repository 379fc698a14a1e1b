"""For kernels that jump between the rows of a large table, and would otherwise wait for memory."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from freshrank.model.jit import Array, f32, inner

LINE = 64  # bytes
FLOATS_IN_LINE = LINE // 4


def aligned_zeros(rows: int, columns: int) -> Array:
    """numpy aligns to 16 bytes, which would make every wide load straddle two lines."""
    spare = np.zeros(rows * columns + FLOATS_IN_LINE, f32)
    return spare[-spare.ctypes.data % LINE // 4 :][: rows * columns].reshape(rows, columns)


@inner
def prefetch(vector: Array) -> None:
    for f in range(0, len(vector), FLOATS_IN_LINE):
        _prefetch_line(vector.ctypes.data + 4 * f)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch_line(_: Any, address: Any = None) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        to_read, into_every_cache, as_data = flag(0), flag(3), flag(1)
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape),
            [builder.inttoptr(arguments[0], pointer), to_read, into_every_cache, as_data],
        )

    return types.void(types.uintp), emit
