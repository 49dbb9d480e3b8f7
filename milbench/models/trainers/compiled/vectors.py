"""A vector of LANES floats as a numba type, which LLVM maps to the processor's widest registers.

A bag has a handful of instances. At that size BLAS spends longer repacking the weights than multiplying by them, and
numba's own vectoriser leaves most of the registers unused. Nothing here checks bounds.
"""

import operator
import platform
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

from milbench.models.trainers.compiled.layout import LANES

intrinsic: Any = extending.intrinsic  # its stubs count the typing context among a caller's arguments

# What the vector registers hold together, and the rows of sums that are kept in them.
REGISTER_FLOATS, TILE_ROWS = (32 * 16, 8) if "+avx512f" in get_host_cpu_features() else (16 * 8, 6)

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)
_VIEW = types.Array(types.float32, 2, "A")
_FUSED = ("contract",)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_end_type: Any) -> None:
        super().__init__(manager, front_end_type, _FLOATS)


VECTOR = _Vector()


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _broadcast(builder: Any, scalar: Any, width: int = LANES) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, width)([0] * width))


class _Array:
    """Addresses within a 2-D array, while code is being generated."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        self.builder, self.fields = builder, context.make_array(array_type)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.fields.shape)
        self.strides = cgutils.unpack_tuple(builder, self.fields.strides)

    def at(self, row: Any, column: Any, element: Any = _FLOATS) -> Any:
        builder = self.builder
        step = _I64(4) if isinstance(element, ir.VectorType) else self.strides[1]
        offset = builder.add(builder.mul(row, self.strides[0]), builder.mul(column, step))
        start = builder.bitcast(self.fields.data, ir.IntType(8).as_pointer())
        return builder.bitcast(builder.gep(start, [offset]), element.as_pointer())


def _view(transposed: bool) -> Any:
    def define(typing: Any, array: Any, row: Any, column: Any, rows: Any, columns: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            source, order = _Array(context, builder, array, values[0]), -1 if transposed else 1
            result = context.make_array(_VIEW)(context, builder)
            start = source.at(values[1], values[2], ir.FloatType())
            shape, strides = list(values[3:])[::order], source.strides[::order]
            context.populate_array(result, data=start, shape=shape, strides=strides, itemsize=_I64(4), meminfo=None)
            return result._getvalue()

        return _VIEW(array, *[types.int64] * 4), generate

    return intrinsic(define)


# view(a, row, column, rows, columns) is a[row:row + rows, column:column + columns].
view, transposed_view = _view(False), _view(True)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_Array(context, builder, array, values[0]).at(*values[1:]), align=4)

    return VECTOR(array, types.int64, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _Array(context, builder, array, values[0]).at(*values[1:3]), align=4)

    return types.void(array, types.int64, types.int64, VECTOR), generate


def _lanewise(emit: Any, result: Any = VECTOR) -> Any:
    """An operation on vectors, in which a scalar argument stands for a vector full of it."""

    def define(typing: Any, *operands: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vectors = [
                value if kind == VECTOR else _broadcast(builder, context.cast(builder, value, kind, types.float32))
                for kind, value in zip(operands, cgutils.unpack_tuple(builder, values[0]), strict=True)
            ]
            return emit(builder, *vectors)

        return result(types.StarArgTuple.from_types(operands)), generate

    return intrinsic(define)


def _power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LANES))
    return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), _FLOATS)


def _total(builder: Any, vector: Any) -> Any:
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return _call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), vector, fastmath=("reassoc",))


def _nonzero_bits(builder: Any, vector: Any) -> Any:
    lanes = builder.fcmp_unordered("!=", vector, _FLOATS(None))
    return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), _I64)


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


splat = _lanewise(lambda builder, a: a)
sqrt = _lanewise(lambda builder, a: _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, a))
magnitude = _lanewise(lambda builder, a: _call(builder, f"llvm.fabs.v{LANES}f32", _FLOATS, a))
nearest_whole = _lanewise(lambda builder, a: _call(builder, f"llvm.rint.v{LANES}f32", _FLOATS, a))
power_of_two = _lanewise(_power_of_two)
total = _lanewise(_total, types.float32)
nonzero_bits = _lanewise(_nonzero_bits, types.int64)
# A NaN in `a` survives, so a diverged network shows in its scores.
maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
if_greater = _lanewise(lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered(">", a, b), yes, no))


def _define_operator(symbol: Any, instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED))
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if VECTOR in (a, b) else None)


for _symbol, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _symbol), _instruction)
    _define_operator(getattr(operator, "i" + _symbol), _instruction)


def _emit_tile(builder: Any, c: _Array, a: _Array, b: _Array, add: Any, height: int, width: int, column: Any) -> None:
    line = ir.VectorType(ir.FloatType(), width)
    rows = [(_I64(row), cgutils.alloca_once(builder, line)) for row in range(height)]
    for row, sums in rows:
        builder.store(builder.select(add, builder.load(c.at(row, column, line), align=4), line(None)), sums)
    with cgutils.for_range(builder, a.shape[1]) as loop:
        strip = builder.load(b.at(loop.index, column, line), align=4)
        for row, sums in rows:
            factor = _broadcast(builder, builder.load(a.at(row, loop.index, ir.FloatType())), width)
            term = builder.fmul(factor, strip, flags=_FUSED)
            builder.store(builder.fadd(builder.load(sums), term, flags=_FUSED), sums)
    for row, sums in rows:
        builder.store(builder.load(sums), c.at(row, column, line), align=4)


@intrinsic
def multiply_tile(typing: Any, out: Any, left: Any, right: Any, add: Any) -> Any:
    """out = left @ right, or += if `add`, for an `out` of at most TILE_ROWS x LANES, whose sums stay in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        c, a, b = (_Array(context, builder, *pair) for pair in zip(signature.args[:3], values[:3], strict=True))
        for height in range(1, TILE_ROWS + 1):
            # A tile too tall for the registers is done a half at a time: one spilled sum would halve the speed.
            width = LANES if (height + 1) * LANES < REGISTER_FLOATS else LANES // 2
            with (
                builder.if_then(builder.icmp_signed("==", c.shape[0], _I64(height))),
                cgutils.for_range(builder, _I64(LANES // width)) as part,
            ):
                _emit_tile(builder, c, a, b, values[3], height, width, builder.mul(part.index, _I64(width)))

    return types.void(out, left, right, types.boolean), generate


SQUARE = 16


@intrinsic
def transpose_square(typing: Any, out: Any, source: Any) -> Any:
    """out = source.T for SQUARE x SQUARE floats, by four rounds of interleaving."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target, origin = (_Array(context, builder, *pair) for pair in zip(signature.args, values, strict=True))
        line, half = ir.VectorType(ir.FloatType(), SQUARE), SQUARE // 2
        masks = [
            ir.VectorType(_I32, SQUARE)([first + lane // 2 + SQUARE * (lane % 2) for lane in range(SQUARE)])
            for first in (0, half)
        ]
        rows = [builder.load(origin.at(_I64(row), _I64(0), line), align=4) for row in range(SQUARE)]
        for _ in range(4):
            rows = [builder.shuffle_vector(rows[row], rows[row + half], mask) for row in range(half) for mask in masks]
        for row, value in enumerate(rows):
            builder.store(value, target.at(_I64(row), _I64(0), line), align=4)

    return types.void(out, source), generate


FLUSH_DENORMALS = 0x9FC0  # the default control word, with flush-to-zero and denormals-are-zero


@intrinsic
def swap_float_mode(typing: Any, mode: Any) -> Any:
    """Set x86's floating-point control word and return the old one. Adam's moments decay into slow denormals."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return values[0]
        old, new = cgutils.alloca_once(builder, _I32), cgutils.alloca_once_value(builder, values[0])
        for name, slot in (("stmxcsr", old), ("ldmxcsr", new)):
            _call(builder, f"llvm.x86.sse.{name}", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
        return builder.load(old)

    return types.int32(types.int32), generate
