"""A Numba type for LLVM's portable vectors, and the IR builders that its intrinsics share.

A function named ``emit_*`` appends instructions to an `llvmlite.ir.IRBuilder`, and returns the
resulting value.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.extending import models, register_model

from distcachalot._compat.versions import guard_private_api

with guard_private_api("numba"):
    from numba.core import cgutils
    from numba.core.codegen import get_host_cpu_features

INT32 = ir.IntType(32)


class Vector(types.Type):
    """The Numba type of a SIMD vector with `lane_count` elements of type `dtype`."""

    def __init__(self, dtype: types.Type, lane_count: int) -> None:
        self.dtype = dtype
        self.lane_count = lane_count
        super().__init__(f"Vector({dtype}, {lane_count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        with guard_private_api("numba"):
            element_type = manager.lookup(vector.dtype).get_value_type()
            super().__init__(manager, vector, ir.VectorType(element_type, vector.lane_count))


def get_cpu_features() -> str:
    """Return the LLVM features that Numba compiles for, such as "+avx2,-avx512f"."""
    with guard_private_api("numba"):
        return get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


def emit_tuple_elements(builder: Any, tuple_value: Any) -> list[Any]:
    with guard_private_api("numba"):
        return cgutils.unpack_tuple(builder, tuple_value)


def emit_vector_pointer(
    context: Any, builder: Any, signature: Any, arguments: Any, vector_type: ir.Type
) -> Any:
    """Emit a `vector_type` pointer to ``array[index]``, given as the first two `arguments`."""
    array_type, index_type = signature.args[:2]
    with guard_private_api("numba"):
        array = context.make_array(array_type)(context, builder, arguments[0])
        if isinstance(index_type, types.BaseTuple):
            index_values = emit_tuple_elements(builder, arguments[1])
            typed_indices = list(zip(index_values, index_type, strict=True))
        else:
            typed_indices = [(arguments[1], index_type)]
        indices = [
            context.cast(builder, value, value_type, types.intp)
            for value, value_type in typed_indices
        ]
        pointer = cgutils.get_item_pointer(context, builder, array_type, array, indices)
        return builder.bitcast(pointer, vector_type.as_pointer())


def emit_llvm_call(builder: Any, name: str, result_type: ir.Type, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`, overloaded on the last argument's vector type."""
    vector_type = arguments[-1].type
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function_name = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
    with guard_private_api("numba"):
        function = cgutils.get_or_insert_function(builder.module, function_type, function_name)
    flags = () if isinstance(vector_type.element, ir.IntType) else ("fast",)
    return builder.call(function, arguments, fastmath=flags)


def emit_broadcast(builder: Any, scalar: Any, lane_count: int) -> Any:
    undefined = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
    single_lane = builder.insert_element(undefined, scalar, INT32(0))
    return _emit_shuffle(builder, single_lane, single_lane, [0] * lane_count)


def emit_deinterleave(builder: Any, first: Any, second: Any, lane_count: int) -> tuple[Any, Any]:
    """Emit the even and the odd lanes among the first `lane_count` of two concatenated vectors."""
    even_lanes = _emit_shuffle(builder, first, second, range(0, lane_count, 2))
    odd_lanes = _emit_shuffle(builder, first, second, range(1, lane_count, 2))
    return even_lanes, odd_lanes


def _emit_shuffle(builder: Any, first: Any, second: Any, lane_indices: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(INT32, len(lane_indices)), list(lane_indices))
    return builder.shuffle_vector(first, second, mask)
