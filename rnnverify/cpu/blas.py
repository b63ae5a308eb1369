"""Matrix products through SciPy's BLAS, which unlike `np.dot` takes strided rows without copying them."""

from functools import reduce
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# Called by symbol name, because a function pointer in the code would keep it out of the disk cache.
for _name in ("sgemm", "dgemm", "sgemv", "dgemv"):
    _address = get_cython_function_address("scipy.linalg.cython_blas", _name)
    llvmlite.binding.add_symbol(f"rnnverify_{_name}", _address)


@intrinsic
def gemm(typer: Any, a: Any, transpose_a: Any, b: Any, transpose_b: Any, c: Any, accumulate: Any) -> Any:
    """c = [c +] op(a) @ op(b) on row-major matrices. BLAS is column-major, so it computes the transpose."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        real, int64, byte = context.get_value_type(c.dtype), ir.IntType(64), ir.IntType(8)
        a_value, turn_a, b_value, turn_b, c_value, adds = values

        def by_reference(value: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)

        def count(value: Any) -> Any:
            """SciPy's BLAS may have 64-bit or 32-bit integers. Numba's machines are little-endian, so the
            address of a 64-bit number serves both."""
            return by_reference(builder.sext(value, int64))

        def matrix(kind: Any, value: Any) -> tuple[Any, Any, list[Any]]:
            array = context.make_array(kind)(context, builder, value)
            rows, columns = cgutils.unpack_tuple(builder, array.shape)
            stride = builder.sdiv(builder.extract_value(array.strides, 0), array.itemsize)
            for least in (columns, stride.type(1)):  # BLAS insists, even where the stride is never used.
                stride = builder.select(builder.icmp_signed("<", stride, least), least, stride)
            return rows, columns, [builder.bitcast(array.data, cgutils.voidptr_t), count(stride)]

        def turned(transposed: Any, rows: Any, columns: Any) -> tuple[Any, Any]:
            return builder.select(transposed, columns, rows), builder.select(transposed, rows, columns)

        def letter(transposed: Any) -> Any:
            return by_reference(builder.select(transposed, byte(ord("T")), byte(ord("N"))))

        def call(routine: str, *arguments: Any) -> None:
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(arguments))
            name = f"rnnverify_{'d' if c.dtype == types.float64 else 's'}{routine}"
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

        a_rows, a_columns, left = matrix(a, a_value)
        b_rows, b_columns, right = matrix(b, b_value)
        rows, columns, result = matrix(c, c_value)
        rows_of_a, depth = turned(turn_a, a_rows, a_columns)
        depth_of_b, columns_of_b = turned(turn_b, b_rows, b_columns)
        # BLAS takes the sizes on trust, and would read past an operand that is too small.
        pairs = ((rows, rows_of_a), (depth, depth_of_b), (columns, columns_of_b))
        differ = reduce(builder.or_, (builder.icmp_signed("!=", *pair) for pair in pairs))
        with builder.if_then(differ, likely=False):
            context.call_conv.return_user_exc(builder, ValueError, ("the shapes of a product do not agree",))
        one, unit_stride = by_reference(real(1)), count(int64(1))
        # For one row, gemm spends most of its time repacking b.
        is_one_row = builder.and_(builder.icmp_signed("==", rows, rows.type(1)), builder.not_(turn_a))
        with builder.if_else(is_one_row) as (one_row, several_rows):
            with one_row:
                # Some builds of gemv keep a NaN that they are told to scale by 0.
                cleared = builder.select(adds, columns.type(0), columns)
                cgutils.memset(
                    builder, result[0], builder.mul(cleared, cleared.type(c.dtype.bitwidth // 8)), 0
                )
                vectors = (left[0], unit_stride, one, result[0], unit_stride)
                call("gemv", letter(turn_b), count(b_columns), count(b_rows), one, *right, *vectors)
            with several_rows:
                sizes = (count(columns), count(rows), count(depth))
                kept = by_reference(builder.select(adds, real(1), real(0)))
                call("gemm", letter(turn_b), letter(turn_a), *sizes, one, *right, *left, kept, *result)

    if a.dtype != c.dtype or b.dtype != c.dtype:
        return None
    return types.void(a, types.boolean, b, types.boolean, c, types.boolean), generate
