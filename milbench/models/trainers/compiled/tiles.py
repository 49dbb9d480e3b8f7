"""The product and the transpose of matrices small enough to stay in the vector registers."""

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.base import BaseContext
from numba.core.codegen import get_host_cpu_features
from numba.core.typing import Context, Signature

from milbench.models.trainers.compiled.layout import LANES
from milbench.models.trainers.compiled.vectors import (
    FUSED,
    I32,
    I64,
    Addresses,
    Definition,
    Values,
    broadcast,
    intrinsic,
)

# NUMBA_CPU_FEATURES may keep numba to fewer instructions than the processor has.
_CHOSEN_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = get_host_cpu_features() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES
_HAS_AVX512 = "+avx512f" in _FEATURES
REGISTER_FLOATS = 32 * 16 if _HAS_AVX512 else 16 * 8  # what the vector registers hold together
TILE_ROWS = 8 if _HAS_AVX512 else 6  # the rows of sums that are kept in them
SQUARE = 16 if _HAS_AVX512 else 8  # the floats in one register


def _emit_tile(
    builder: ir.IRBuilder,
    out: Addresses,
    left: Addresses,
    right: Addresses,
    add: ir.Value,
    height: int,
    width: int,
    column: ir.Value,
) -> None:
    """The code for `height` rows and `width` columns of the product, from `column` on."""
    line = ir.VectorType(ir.FloatType(), width)
    rows = [(I64(row), cgutils.alloca_once(builder, line)) for row in range(height)]
    for row, sums in rows:
        present = builder.load(out.at(row, column, line), align=4)
        builder.store(builder.select(add, present, line(None)), sums)
    with cgutils.for_range(builder, left.shape[1]) as loop:
        strip = builder.load(right.at(loop.index, column, line), align=4)
        for row, sums in rows:
            factor = broadcast(builder, builder.load(left.at(row, loop.index, ir.FloatType())), width)
            term = builder.fmul(factor, strip, flags=FUSED)
            builder.store(builder.fadd(builder.load(sums), term, flags=FUSED), sums)
    for row, sums in rows:
        builder.store(builder.load(sums), out.at(row, column, line), align=4)


@intrinsic
def multiply_tile(typing: Context, out: types.Type, left: types.Type, right: types.Type, add: types.Type) -> Definition:
    """out = left @ right, or += if `add`, for an `out` of at most TILE_ROWS x LANES, whose sums stay in registers."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        product = Addresses(context, builder, out, values[0])
        first = Addresses(context, builder, left, values[1])
        second = Addresses(context, builder, right, values[2])
        for height in range(1, TILE_ROWS + 1):
            # A tile too tall for the registers is done a half at a time: one spilled sum would halve the speed.
            width = LANES if (height + 1) * LANES < REGISTER_FLOATS else LANES // 2
            with (
                builder.if_then(builder.icmp_signed("==", product.shape[0], I64(height))),
                cgutils.for_range(builder, I64(LANES // width)) as part,
            ):
                column = builder.mul(part.index, I64(width))
                _emit_tile(builder, product, first, second, values[3], height, width, column)

    return types.void(out, left, right, types.boolean), generate


def _interleaving(first: int) -> ir.Value:
    """The shuffle that takes two vectors' lanes in turn, from lane `first` of each."""
    lanes = [first + lane // 2 + SQUARE * (lane % 2) for lane in range(SQUARE)]
    return ir.VectorType(I32, SQUARE)(lanes)


@intrinsic
def transpose_square(typing: Context, out: types.Type, source: types.Type) -> Definition:
    """out = source.T for SQUARE x SQUARE floats, by log2(SQUARE) rounds of interleaving."""

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        target = Addresses(context, builder, out, values[0])
        origin = Addresses(context, builder, source, values[1])
        line = ir.VectorType(ir.FloatType(), SQUARE)
        half = SQUARE // 2
        rows = [builder.load(origin.at(I64(row), I64(0), line), align=4) for row in range(SQUARE)]
        for _ in range(SQUARE.bit_length() - 1):
            mixed = []
            for upper, lower in zip(rows[:half], rows[half:], strict=True):
                mixed.append(builder.shuffle_vector(upper, lower, _interleaving(0)))
                mixed.append(builder.shuffle_vector(upper, lower, _interleaving(half)))
            rows = mixed
        for row, value in enumerate(rows):
            builder.store(value, target.at(I64(row), I64(0), line), align=4)

    return types.void(out, source), generate
