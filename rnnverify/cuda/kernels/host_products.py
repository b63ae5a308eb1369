"""The general kernel's products as the host compiles them. One thread is quick only along memory."""

from rnnverify.cuda.kernels.phases import Context, Matrix, Sizes, dot, multiply, values
from rnnverify.cuda.kernels.primitives import compiles


@compiles(multiply, "cpu")
def _multiply(context: Context, out: Matrix, left: Matrix, right: Matrix, sizes: Sizes, adds: bool) -> None:
    results, factors, others = (
        values(context, out.address),
        values(context, left.address),
        values(context, right.address),
    )
    for direction in range(sizes.directions):
        b = direction * right.direction_stride
        for row in range(sizes.rows):
            a = direction * left.direction_stride + row * left.row_stride
            place = direction * out.direction_stride + row * out.row_stride
            for column in range(0 if adds else sizes.columns):
                results[place + column] = context.zero
            if left.column_stride == 1 and right.row_stride == 1:
                # With strides that it knows, the compiler makes one vector of the four sums.
                rows, columns = Matrix(left.address, 0, 1, 0), Matrix(right.address, 1, 0, 0)
                for column in range(sizes.columns):
                    results[place + column] += dot(
                        context, rows, columns, a, b + column * right.column_stride, sizes.depth
                    )
            else:
                for k in range(sizes.depth):
                    factor, start = factors[a + k * left.column_stride], b + k * right.row_stride
                    for column in range(sizes.columns):
                        results[place + column] += factor * others[start + column * right.column_stride]
