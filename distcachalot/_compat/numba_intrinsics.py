"""SIMD intrinsics that Numba kernels call. None of them checks array bounds.

An intrinsic is defined by a function that takes the Numba types of the arguments, and returns a
signature and a code generator.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from distcachalot._compat.numba_vectors import (
    INT32,
    Vector,
    emit_broadcast,
    emit_deinterleave,
    emit_llvm_call,
    emit_tuple_elements,
    emit_vector_pointer,
)
from distcachalot._compat.versions import guard_private_api

_ALIGNMENT_BYTES = 4
_MIN_INT16 = -(2**15)
_MAX_INT16 = 2**15 - 1


@intrinsic(prefer_literal=True)
def load_vector(_typing_context: Any, array: Any, index: Any, lane_count: Any) -> Any:
    """Load `lane_count` consecutive elements, starting at ``array[index]``."""
    vector = Vector(array.dtype, lane_count.literal_value)

    def emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with guard_private_api("numba"):
            vector_type = context.get_value_type(vector)
        pointer = emit_vector_pointer(context, builder, signature, arguments, vector_type)
        return builder.load(pointer, align=_ALIGNMENT_BYTES)

    return vector(array, index, lane_count), emit_load


@intrinsic
def store_vector(_typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Store `vector` in consecutive elements, starting at ``array[index]``."""
    if vector.dtype != array.dtype:
        return None  # Numba reports a typing error

    def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = arguments[2]
        pointer = emit_vector_pointer(context, builder, signature, arguments, values.type)
        builder.store(values, pointer, align=_ALIGNMENT_BYTES)

    return types.void(array, index, vector), emit_store


@intrinsic(prefer_literal=True)
def broadcast_scalar(_typing_context: Any, scalar: Any, lane_count: Any) -> Any:
    """Return a vector with `scalar` in all `lane_count` lanes."""
    vector = Vector(scalar, lane_count.literal_value)

    def emit_vector(builder: Any, scalar: Any, _lane_count: Any) -> Any:
        return emit_broadcast(builder, scalar, vector.lane_count)

    return vector(scalar, lane_count), _to_code_generator(emit_vector)


@intrinsic(prefer_literal=True)
def create_zero_vector(_typing_context: Any, array: Any, lane_count: Any) -> Any:
    """Return a vector of `lane_count` zeros with the dtype of `array`."""
    vector = Vector(array.dtype, lane_count.literal_value)

    def emit_zeros(context: Any, *_: Any) -> Any:
        with guard_private_api("numba"):
            return ir.Constant(context.get_value_type(vector), None)

    return vector(array, lane_count), emit_zeros


@intrinsic
def accumulate_product(_typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``, lane by lane.

    An int32 lane holds two int16 accumulators that wrap around. An accumulator is increased by the
    saturated dot product of two signed bytes of `left` with two unsigned bytes of `right`.
    """

    def emit_multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
        if addend.type.element == INT32:
            return _emit_byte_multiply_add(builder, left, right, addend)
        return emit_llvm_call(builder, "fmuladd", addend.type, left, right, addend)

    return addend(addend, addend, addend), _to_code_generator(emit_multiply_add)


@intrinsic
def select_maximum(_typing_context: Any, left: Any, right: Any) -> Any:
    """Return the lane-wise maximum of two vectors."""
    is_float = left.dtype == types.float32

    def emit_maximum(builder: Any, left: Any, right: Any) -> Any:
        emit_comparison = builder.fcmp_ordered if is_float else builder.icmp_signed
        return builder.select(emit_comparison(">", left, right), left, right)

    return left(left, left), _to_code_generator(emit_maximum)


@intrinsic
def reduce_maximum(_typing_context: Any, vector: Any) -> Any:
    """Return the maximum over the lanes of `vector`."""
    name = "vector.reduce.fmax" if vector.dtype == types.float32 else "vector.reduce.smax"

    def emit_reduction(builder: Any, values: Any) -> Any:
        return emit_llvm_call(builder, name, values.type.element, values)

    return vector.dtype(vector), _to_code_generator(emit_reduction)


@intrinsic
def reduce_sums(_typing_context: Any, vectors: Any) -> Any:
    """Return a vector whose lane i is the sum over ``vectors[i]``, for a tuple of 2, 4 or 8.

    The reductions share their shuffles.
    """

    def emit_reduction(builder: Any, vector_tuple: Any) -> Any:
        partial_sums = emit_tuple_elements(builder, vector_tuple)
        while len(partial_sums) > 1:
            partial_sums = [
                builder.fadd(*emit_deinterleave(builder, first, second, 2 * first.type.count))
                for first, second in zip(partial_sums[::2], partial_sums[1::2], strict=True)
            ]
        sums = partial_sums[0]
        while sums.type.count > vectors.count:
            sums = builder.fadd(*emit_deinterleave(builder, sums, sums, sums.type.count))
        return sums

    result = Vector(vectors.dtype.dtype, vectors.count)
    return result(vectors), _to_code_generator(emit_reduction)


@intrinsic
def compute_tagged_excess(
    _typing_context: Any, vector: Any, threshold: Any, first_index: Any, tag_mask: Any
) -> Any:
    """Return ``abs(vector) - threshold`` as float32, tagged with ``first_index + lane``.

    The tag replaces the low bits that `tag_mask` covers. The maximum of tagged values contains its
    index, which `extract_tag` returns, so an argmax needs no branch. The tag never changes the
    sign, so the comparison with `threshold` stays exact.
    """

    def emit_excess(
        builder: Any, values: Any, threshold: Any, first_index: Any, tag_mask: Any
    ) -> Any:
        lane_count = values.type.count
        float_type = ir.VectorType(ir.FloatType(), lane_count)
        integer_type = ir.VectorType(INT32, lane_count)
        magnitudes = emit_llvm_call(builder, "fabs", float_type, values)
        excess = builder.fsub(magnitudes, emit_broadcast(builder, threshold, lane_count))
        high_bits = _emit_high_bits(builder, builder.bitcast(excess, integer_type), tag_mask)
        lane_indices = ir.Constant(integer_type, list(range(lane_count)))
        tags = builder.add(emit_broadcast(builder, first_index, lane_count), lane_indices)
        return builder.bitcast(builder.or_(high_bits, tags), float_type)

    result = Vector(types.float32, vector.lane_count)
    return result(vector, types.float32, types.int32, types.int32), _to_code_generator(emit_excess)


@intrinsic
def compute_tagged_magnitude(_typing_context: Any, vector: Any, tag: Any, tag_mask: Any) -> Any:
    """Return the integers ``abs(vector)``, with `tag` in the low bits that `tag_mask` covers.

    The minimum value of the integer type stays negative.
    """

    def emit_magnitude(builder: Any, values: Any, tag: Any, tag_mask: Any) -> Any:
        is_negative = builder.icmp_signed("<", values, values.type(0))
        magnitudes = builder.select(is_negative, builder.neg(values), values)
        high_bits = _emit_high_bits(builder, magnitudes, tag_mask)
        return builder.or_(high_bits, emit_broadcast(builder, tag, values.type.count))

    return vector(vector, vector.dtype, vector.dtype), _to_code_generator(emit_magnitude)


@intrinsic
def extract_tag(_typing_context: Any, value: Any, tag_mask: Any) -> Any:
    """Return the index that `compute_tagged_excess` stored in `value`."""

    def emit_tag(builder: Any, value: Any, tag_mask: Any) -> Any:
        return builder.and_(builder.bitcast(value, INT32), tag_mask)

    return types.uint32(types.float32, types.int32), _to_code_generator(emit_tag)


def _to_code_generator(emit_result: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt ``emit_result(builder, *arguments)`` to the signature of a Numba code generator."""
    return lambda _context, builder, _signature, arguments: emit_result(builder, *arguments)


def _emit_high_bits(builder: Any, values: Any, tag_mask: Any) -> Any:
    return builder.and_(values, emit_broadcast(builder, builder.not_(tag_mask), values.type.count))


def _emit_byte_multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    sum_count = 2 * addend.type.count
    byte_count = 2 * sum_count
    int8_type = ir.VectorType(ir.IntType(8), byte_count)
    int16_type = ir.VectorType(ir.IntType(16), sum_count)
    int32_type = ir.VectorType(INT32, sum_count)
    left_bytes = builder.bitcast(left, int8_type)
    right_bytes = builder.bitcast(right, int8_type)
    left_factors = emit_deinterleave(builder, left_bytes, left_bytes, byte_count)
    right_factors = emit_deinterleave(builder, right_bytes, right_bytes, byte_count)
    even_products, odd_products = [
        builder.mul(builder.sext(signed, int32_type), builder.zext(unsigned, int32_type))
        for signed, unsigned in zip(left_factors, right_factors, strict=True)
    ]
    sums = builder.add(even_products, odd_products)
    for comparison, limit in (">", _MAX_INT16), ("<", _MIN_INT16):
        is_saturated = builder.icmp_signed(comparison, sums, int32_type(limit))
        sums = builder.select(is_saturated, int32_type(limit), sums)
    accumulators = builder.add(builder.bitcast(addend, int16_type), builder.trunc(sums, int16_type))
    return builder.bitcast(accumulators, addend.type)
