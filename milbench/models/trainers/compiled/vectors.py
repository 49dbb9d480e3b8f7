"""A vector of LANES floats as a numba type, which LLVM maps to the processor's widest registers.

A bag has a handful of instances. At that size BLAS spends longer repacking the weights than multiplying by them, and
numba's own vectoriser leaves most of the registers unused. Nothing here checks bounds.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import models, overload, register_model

from milbench.models.trainers.compiled.layout import LANES

intrinsic: Any = extending.intrinsic  # its stubs count the typing context among a caller's arguments

Vector: TypeAlias = Any  # it exists in compiled code alone
# An intrinsic is called with its arguments' types. It returns its signature, and a function that emits its code.
Definition: TypeAlias = tuple[Signature, Callable[..., ir.Value | None]]
Values: TypeAlias = tuple[ir.Value, ...]

I32 = ir.IntType(32)
I64 = ir.IntType(64)
FUSED = ("contract",)  # a product and a sum may become one instruction
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(I32, LANES)
_VIEW = types.Array(types.float32, 2, "A")


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: object, front_end_type: types.Type) -> None:
        super().__init__(manager, front_end_type, _FLOATS)


VECTOR = _Vector()


def _call(
    builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value, fastmath: tuple[str, ...] = ()
) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, fastmath=fastmath)


def broadcast(builder: ir.IRBuilder, scalar: ir.Value, width: int = LANES) -> ir.Value:
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, width)([0] * width))


class Addresses:
    """Addresses within a 2-D array, while code is being generated."""

    def __init__(self, context: BaseContext, builder: ir.IRBuilder, array_type: types.Type, value: ir.Value) -> None:
        self.builder = builder
        self.fields = context.make_array(array_type)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.fields.shape)
        self.strides = cgutils.unpack_tuple(builder, self.fields.strides)

    def at(self, row: ir.Value, column: ir.Value, element: ir.Type = _FLOATS) -> ir.Value:
        """A pointer. A vector is always read from adjacent floats."""
        builder = self.builder
        step = I64(4) if isinstance(element, ir.VectorType) else self.strides[1]
        offset = builder.add(builder.mul(row, self.strides[0]), builder.mul(column, step))
        start = builder.bitcast(self.fields.data, ir.IntType(8).as_pointer())
        return builder.bitcast(builder.gep(start, [offset]), element.as_pointer())


def _view(transposed: bool) -> Any:
    def define(
        typing: Context, array: types.Type, row: types.Type, column: types.Type, rows: types.Type, columns: types.Type
    ) -> Definition:
        def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
            source = Addresses(context, builder, array, values[0])
            start = source.at(values[1], values[2], ir.FloatType())
            shape = list(values[3:])
            strides = list(source.strides)
            if transposed:
                shape.reverse()
                strides.reverse()
            result = context.make_array(_VIEW)(context, builder)
            context.populate_array(result, data=start, shape=shape, strides=strides, itemsize=I64(4), meminfo=None)
            return result._getvalue()

        return _VIEW(array, *[types.int64] * 4), generate

    return intrinsic(define)


# view(a, row, column, rows, columns) is a[row:row + rows, column:column + columns].
view = _view(transposed=False)
transposed_view = _view(transposed=True)


@intrinsic
def load(typing: Context, array: types.Type, row: types.Type, column: types.Type) -> Definition:
    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        return builder.load(Addresses(context, builder, array, values[0]).at(*values[1:]), align=4)

    return VECTOR(array, types.int64, types.int64), generate


@intrinsic
def store(typing: Context, array: types.Type, row: types.Type, column: types.Type, vector: types.Type) -> Definition:
    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        builder.store(values[3], Addresses(context, builder, array, values[0]).at(*values[1:3]), align=4)

    return types.void(array, types.int64, types.int64, VECTOR), generate


def _lanewise(emit: Callable[..., ir.Value], result: types.Type = VECTOR) -> Any:
    """An operation on vectors, in which a scalar argument stands for a vector full of it."""

    def define(typing: Context, *operands: types.Type) -> Definition:
        def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
            vectors = []
            for kind, value in zip(operands, cgutils.unpack_tuple(builder, values[0]), strict=True):
                if kind == VECTOR:
                    vectors.append(value)
                else:
                    vectors.append(broadcast(builder, context.cast(builder, value, kind, types.float32)))
            return emit(builder, *vectors)

        return result(types.StarArgTuple.from_types(operands)), generate

    return intrinsic(define)


def _power_of_two(builder: ir.IRBuilder, whole: ir.Value) -> ir.Value:
    """Written straight into a float's exponent, which has a bias of 127 and starts at bit 23."""
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LANES))
    return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), _FLOATS)


def _total(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return _call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), vector, fastmath=("reassoc",))


def _nonzero_bits(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    lanes = builder.fcmp_unordered("!=", vector, _FLOATS(None))
    return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), I64)


@intrinsic
def count_bits(typing: Context, bits: types.Type) -> Definition:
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


def _define_operator(symbol: Callable[..., object], instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=FUSED))

    @overload(symbol)
    def on_vectors(a, b):  # type: ignore[no-untyped-def]  # numba wants the very signature of the function it returns
        if VECTOR not in (a, b):
            return None
        return lambda a, b: operation(a, b)


for _symbol, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _symbol), _instruction)
    _define_operator(getattr(operator, "i" + _symbol), _instruction)


FLUSH_DENORMALS = 0x9FC0  # the default control word, with flush-to-zero and denormals-are-zero


@intrinsic
def swap_float_mode(typing: Context, mode: types.Type) -> Definition:
    """Set x86's floating-point control word and return the old one. Adam's moments decay into slow denormals."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            return values[0]
        old = cgutils.alloca_once(builder, I32)
        new = cgutils.alloca_once_value(builder, values[0])
        for name, slot in (("stmxcsr", old), ("ldmxcsr", new)):
            _call(builder, f"llvm.x86.sse.{name}", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))
        return builder.load(old)

    return types.int32(types.int32), generate
