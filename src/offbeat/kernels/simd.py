"""A vector of 32 single-precision numbers for use inside kernels.

LLVM maps it onto whatever registers the processor has. Numba's own vectoriser cannot keep several
accumulators in registers across a loop, which the distance and Gram computations depend on.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32
#: Whether four sums and their operands fit in the registers. If not, two do.
ROOMY = "+avx512f" in (config.CPU_FEATURES or binding.get_host_cpu_features().flatten())
AT_ONCE = 4 if ROOMY else 2
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    """Numba's name for `_VECTOR`."""


_vector = _VectorType("float32x32")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, scalar: Any, lanes: list[int]) -> Any:
    """Pick lanes of `vector`; lane number `LANES` is `scalar`."""
    other = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(vector, other, ir.Constant(ir.VectorType(_INT, LANES), lanes))


def _load(_: Any, array: Any, offset: Any) -> Any:
    """The 32 numbers from flat position `offset` of a contiguous float32 array."""
    return _vector(array, types.intp), lambda c, b, s, args: b.load(_address(c, b, s, args), align=4)


def _store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _vector), emit


def _splat(_: Any, scalar: Any) -> Any:
    """One number in every lane."""
    return _vector(types.float32), lambda c, b, s, args: _shuffle(b, _VECTOR(None), args[0], [LANES] * LANES)


def _shift_in(_: Any, vector: Any, scalar: Any) -> Any:
    """Move every lane up by one and put `scalar` first."""
    lanes = [LANES, *range(LANES - 1)]
    return _vector(_vector, types.float32), lambda c, b, s, args: _shuffle(b, args[0], args[1], lanes)


def _multiply_add(_: Any, left: Any, right: Any, total: Any) -> Any:
    """`left * right + total`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(function, args)

    return _vector(_vector, _vector, _vector), emit


def _first_set(_: Any, mask: Any) -> Any:
    """The position of a mask's lowest set bit."""
    return types.int64(types.int64), lambda c, b, s, args: b.cttz(args[0], cgutils.true_bit)


def _binary(emit: Callable[[Any, Any, Any], Any], returns: Any = _vector) -> Any:
    return intrinsic(lambda _, x, y: (returns(_vector, _vector), lambda c, b, s, args: emit(b, *args)))


load = intrinsic(_load)
store = intrinsic(_store)
splat = intrinsic(_splat)
shift_in = intrinsic(_shift_in)
multiply_add = intrinsic(_multiply_add)
first_set = intrinsic(_first_set)
subtract = _binary(lambda b, x, y: b.fsub(x, y))
minimum = _binary(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
maximum = _binary(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
#: Bit i of the result is set where x[i] <= y[i].
at_most = _binary(lambda b, x, y: b.zext(b.bitcast(b.fcmp_ordered("<=", x, y), _INT), ir.IntType(64)), types.int64)
