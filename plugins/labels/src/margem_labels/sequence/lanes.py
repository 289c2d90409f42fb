"""Eight floats side by side, for compiled loops over the tags.

Such a loop is too short for the compiler to vectorise well by itself. Nothing here checks bounds:
a load or a store touches all `WIDTH` places of a contiguous float64 array.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes("lanes")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _plain(array: Any) -> bool:
    return bool(array.dtype == types.float64 and array.layout == "C")


@intrinsic
def load(typing: Any, array: Any, place: Any) -> Any:
    """Return the numbers from `place` on, counting through the array as if it were flat."""

    def generate(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load(_address(context, builder, *call), align=8)

    return (_LANES(array, types.intp), generate) if _plain(array) else None


@intrinsic
def store(typing: Any, array: Any, place: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return (types.void(array, types.intp, _LANES), generate) if _plain(array) else None


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Return the number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _VECTOR(ir.Undefined)
        for lane in range(WIDTH):
            lanes = builder.insert_element(lanes, arguments[0], ir.IntType(32)(lane))
        return lanes

    return _LANES(types.float64), generate


def _lane_by_lane(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def operation(typing: Any, first: Any, second: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda context, builder, _, pair: emit(builder, *pair)

    return intrinsic(operation)


add = _lane_by_lane(lambda builder, a, b: builder.fadd(a, b))
times = _lane_by_lane(lambda builder, a, b: builder.fmul(a, b))
larger = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
