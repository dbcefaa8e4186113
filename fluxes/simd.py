"""Explicit SIMD for kernels: a numba type that holds one value per point of a block.

A formula written with operators and the functions of this module takes NumPy arrays when called from Python,
and a `SimdVector` of float32 or float64 in a kernel. There each operation is an LLVM vector instruction, so
nothing depends on auto-vectorisation. Scalars take the precision of the vector operand. All points, including
those of the last partial block, go through the same instructions.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

type Real = Any
"""One value per point: a NumPy array or a `SimdVector`."""


class SimdVector(types.Type):
    """A vector of `width` floats or booleans."""

    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"SimdVector({dtype}, {width})")


_ELEMENTS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType(), types.boolean: ir.IntType(1)}
_INDEX = ir.IntType(32)
_intrinsic: Callable[[Any], Any] = extending.intrinsic  # callers omit the typing context


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: SimdVector) -> None:
        super().__init__(manager, vector_type, ir.VectorType(_ELEMENTS[vector_type.dtype], vector_type.width))


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), None)
    first = builder.insert_element(empty, value, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INDEX, width), None))


def _define(
    function: Any, count: int, emit: Callable[..., Any], result: Any = lambda vector_type: vector_type
) -> None:
    """Register `function` of `count` operands with numba. `emit` receives scalars broadcast to vectors."""

    def find_common_type(operands: Any) -> SimdVector | None:
        found = {item for item in operands if isinstance(item, SimdVector)}
        floats = {item for item in found if item.dtype != types.boolean} or found
        known = all(isinstance(item, SimdVector | types.Number | types.Boolean) for item in operands)
        return floats.pop() if known and len(floats) == 1 else None

    def infer_type(*operands: Any) -> SimdVector | None:
        vector_type = find_common_type(operands)
        return vector_type and result(vector_type)

    # numba inspects the typer's signature, so the typer cannot take *args.
    typers = (lambda a: infer_type(a), lambda a, b: infer_type(a, b), lambda a, b, c: infer_type(a, b, c))
    type_callable(function)(lambda context: typers[count - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector_type: Any = find_common_type(signature.args)
        operands = []
        for value, numba_type in zip(values, signature.args, strict=True):
            if not isinstance(numba_type, SimdVector):
                dtype = types.boolean if isinstance(numba_type, types.Boolean) else vector_type.dtype
                value = _broadcast(
                    builder, context.cast(builder, value, numba_type, dtype), vector_type.width
                )
            operands.append(value)
        return emit(builder, *operands)

    for vector_flags in np.ndindex((2,) * count):
        if any(vector_flags):
            lower_builtin(function, *(SimdVector if flag else types.Any for flag in vector_flags))(lower)


def _make_arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" allows fused multiply-add, and preserves NaN and infinity.
    return lambda builder, *operands: getattr(builder, instruction)(*operands, flags=("contract",))


def _make_comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _make_llvm_call(name: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        full_name = f"llvm.{name}.v{x.type.count}{x.type.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(x.type, [x.type]), full_name
        )
        return builder.call(function, [x])

    return emit


def where(condition: Real, chosen: Real, otherwise: Real) -> Real:
    """Select without branching: both operands are always evaluated."""
    return np.where(condition, chosen, otherwise)


def maximum(x: Real, floor: Real) -> Real:
    """NaN in `x` stays NaN."""
    return np.maximum(x, floor)


def minimum(x: Real, ceiling: Real) -> Real:
    """NaN in `x` stays NaN."""
    return np.minimum(x, ceiling)


def sqrt(x: Real) -> Real:
    return np.sqrt(x)


def is_any(condition: Real) -> Any:
    return np.any(condition)


def round_to_integer(x: Real) -> Real:
    return np.rint(x)


def compute_power_of_two(n: Real) -> Real:
    """Return 2 ** n, for integer n within the exponent range of normal numbers."""
    return np.exp2(n)


def round_log2(x: Real) -> Real:
    """Return the integer nearest to log2(x), for positive normal x."""
    return np.rint(np.log2(x))


def _emit_is_any(builder: Any, mask: Any) -> Any:
    bits = builder.bitcast(mask, ir.IntType(mask.type.count))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _get_layout(x: Any) -> tuple[Any, Any]:
    """Return the float format of vector `x`, and the integer vector type of the same size."""
    float_info = np.finfo(np.float32 if x.type.element == ir.FloatType() else np.float64)
    return float_info, ir.VectorType(ir.IntType(float_info.bits), x.type.count)


def _emit_power_of_two(builder: Any, n: Any) -> Any:
    float_info, integers = _get_layout(n)
    # The sum has the biased exponent in its lowest bits.
    biased = builder.fadd(n, n.type(2.0**float_info.nmant + float_info.maxexp - 1))
    shifted = builder.shl(builder.bitcast(biased, integers), integers(float_info.nmant))
    return builder.bitcast(shifted, n.type)


def _emit_round_log2(builder: Any, x: Any) -> Any:
    float_info, integers = _get_layout(x)
    root_half = builder.bitcast(x.type(0.5**0.5), integers)
    exponent = builder.ashr(builder.sub(builder.bitcast(x, integers), root_half), integers(float_info.nmant))
    return builder.sitofp(builder.trunc(exponent, ir.VectorType(_INDEX, x.type.count)), x.type)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, _make_arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(
        getattr(operator, _name),
        2,
        _make_comparison(_symbol),
        lambda vector_type: SimdVector(types.boolean, vector_type.width),
    )
_define(operator.neg, 1, _make_arithmetic("fneg"))
_define(operator.and_, 2, lambda builder, a, b: builder.and_(a, b))
_define(is_any, 1, _emit_is_any, lambda vector_type: types.boolean)
_define(abs, 1, _make_llvm_call("fabs"))
_define(sqrt, 1, _make_llvm_call("sqrt"))
_define(round_to_integer, 1, _make_llvm_call("rint"))
_define(compute_power_of_two, 1, _emit_power_of_two)
_define(round_log2, 1, _emit_round_log2)
_define(where, 3, lambda builder, condition, a, b: builder.select(condition, a, b))
_define(maximum, 2, lambda builder, x, floor: builder.select(builder.fcmp_ordered("<", x, floor), floor, x))
_define(minimum, 2, lambda builder, x, top: builder.select(builder.fcmp_ordered(">", x, top), top, x))


@_intrinsic
def evaluate_polynomial(typing_context: Any, x: Any, coefficients: Any, float32_term_count: Any) -> Any:
    """Evaluate sum(coefficients[k] * x**k). float32 uses only `float32_term_count` terms, a literal."""
    if not isinstance(float32_term_count, types.IntegerLiteral):
        return None
    count = float32_term_count.literal_value if x.dtype == types.float32 else len(coefficients)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms = [
            _broadcast(builder, context.cast(builder, term, coefficients.dtype, x.dtype), x.width)
            for term in cgutils.unpack_tuple(builder, values[1])[:count]
        ]
        total = terms.pop()
        for term in reversed(terms):
            total = _make_arithmetic("fadd")(
                builder, _make_arithmetic("fmul")(builder, total, values[0]), term
            )
        return total

    return x(x, coefficients, float32_term_count), emit


def _get_block_pointers(
    context: Any, builder: Any, numba_type: Any, width: int, arrays: Any, start: Any
) -> tuple[list[Any], Any]:
    """Return a pointer to each array's block at `start`, and the number of remaining points."""
    structs = [
        context.make_array(item)(context, builder, array)
        for item, array in zip(numba_type, cgutils.unpack_tuple(builder, arrays), strict=True)
    ]
    vectors = [context.get_value_type(SimdVector(item.dtype, width)).as_pointer() for item in numba_type]
    pointers = [
        builder.bitcast(builder.gep(array.data, [start]), vector)
        for array, vector in zip(structs, vectors, strict=True)
    ]
    return pointers, builder.sub(structs[0].nitems, start)


def _are_contiguous_1d(arrays: Any) -> bool:
    return all(isinstance(item, types.Array) and item.ndim == 1 and item.layout == "C" for item in arrays)


@_intrinsic
def load(typing_context: Any, arrays: Any, start: Any, literal_width: Any) -> Any:
    """Load the block at `start` from a tuple of equal-length arrays, zero-padded, as a tuple of vectors."""
    if not _are_contiguous_1d(arrays) or not isinstance(literal_width, types.IntegerLiteral):
        return None
    width = literal_width.literal_value
    loaded = types.BaseTuple.from_types(
        [SimdVector(item.dtype, width) for item in arrays], getattr(arrays, "instance_class", None)
    )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers, remaining = _get_block_pointers(context, builder, arrays, width, *values[:2])
        slots = [cgutils.alloca_once(builder, context.get_value_type(vector_type)) for vector_type in loaded]
        is_full = builder.icmp_signed(">=", remaining, remaining.type(width))
        with builder.if_else(is_full, likely=True) as (full_block, partial_block):
            with full_block:
                for pointer, slot in zip(pointers, slots, strict=True):
                    builder.store(builder.load(pointer, align=1), slot)
            with partial_block:
                for pointer, slot, vector_type in zip(pointers, slots, loaded, strict=True):
                    padded = cgutils.alloca_once(builder, context.get_value_type(vector_type), zfill=True)
                    cgutils.raw_memcpy(builder, padded, pointer, remaining, vector_type.dtype.bitwidth // 8)
                    builder.store(builder.load(padded), slot)
        return context.make_tuple(builder, loaded, [builder.load(slot) for slot in slots])

    return loaded(arrays, types.intp, literal_width), emit


@_intrinsic
def store(typing_context: Any, arrays: Any, start: Any, block: Any) -> Any:
    """Store a tuple of vectors at `start` in a tuple of equal-length arrays, without writing past their end."""
    width = block[0].width
    if not _are_contiguous_1d(arrays) or list(block) != [SimdVector(item.dtype, width) for item in arrays]:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers, remaining = _get_block_pointers(context, builder, arrays, width, *values[:2])
        vectors = cgutils.unpack_tuple(builder, values[2])
        is_full = builder.icmp_signed(">=", remaining, remaining.type(width))
        with builder.if_else(is_full, likely=True) as (full_block, partial_block):
            with full_block:
                for pointer, vector in zip(pointers, vectors, strict=True):
                    builder.store(vector, pointer, align=1)
            with partial_block:
                for pointer, vector, vector_type in zip(pointers, vectors, block, strict=True):
                    buffer = cgutils.alloca_once_value(builder, vector)
                    cgutils.raw_memcpy(builder, pointer, buffer, remaining, vector_type.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(arrays, types.intp, block), emit


@_intrinsic
def accumulate(typing_context: Any, sums: Any, weight: Any, block: Any) -> Any:
    """Add `weight` times each float32 vector of `block` to its row of `sums`, in float64.

    `sums` has shape (len(block), width). Points of zero weight add nothing, even if they are NaN.
    """
    if sums != types.float64[:, ::1] or weight.dtype != types.float64:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        weights = values[1]
        data = context.make_array(sums)(context, builder, values[0]).data
        has_weight = builder.fcmp_unordered("!=", weights, weights.type(None))
        for row, term in enumerate(cgutils.unpack_tuple(builder, values[2])):
            pointer = builder.bitcast(
                builder.gep(data, [_INDEX(row * weight.width)]), weights.type.as_pointer()
            )
            wide = builder.fpext(builder.select(has_weight, term, term.type(None)), weights.type)
            total = builder.fadd(builder.load(pointer, align=1), builder.fmul(weights, wide))
            builder.store(total, pointer, align=1)
        return context.get_dummy_value()

    return types.none(sums, weight, block), emit
