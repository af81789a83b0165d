"""What the compiled kernels are made of: a vector that holds one number for each of 8 measures.

Numba does not vectorise our loops by itself, so the vector is a type of its own. LLVM turns it into
whatever instructions the processor has. Importing this module loads the compiler.
"""

import inspect
import json
import operator
import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Annotated, Any, get_args

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from centile.arrays import Array
from centile.solver.compiling import cached
from centile.solver.design import LANES as LANES
from centile.solver.tracing import Program

TILE = 136
"""How many rows are worked on at a time. With 128, their terms would share one set of the cache."""

ABREAST = 2
"""How many rows a program takes at once. One row's steps would mostly wait for each other."""

Lanes = Any
"""In a kernel: a vector. Arithmetic may mix it with plain floats."""
Vectors = Annotated[Array, "float64[:, ::1]"]
"""(any, LANES), from `vectors`. Kernels reach it through `load` and `store`."""
Floats = Annotated[Array, "float64[:, ::1]"]
Indices = Annotated[Array, "uint32[::1]"]
IndexTable = Annotated[Array, "uint32[:, ::1]"]
Count = Annotated[int, "intp"]


_DOUBLES, _ROWS = (ir.VectorType(ir.DoubleType(), LANES * rows) for rows in (1, ABREAST))
_LANE = ir.IntType(32)
_COLUMN = ir.ArrayType(_ROWS, TILE // ABREAST)
_CACHE_LINE = 64
_OPTIONS = {"error_model": "numpy", "_nrt": False}
"""No checks for division by zero, and no counting of references to arrays."""


def vectors(count: int) -> Array:
    """Empty room for so many. Each is one cache line, and straddles none."""
    spare = np.empty((count + 1) * LANES)
    first = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[first : first + count * LANES].reshape(count, LANES)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile for the annotated types. It runs without the GIL, and can allocate nothing."""
    parameters = inspect.signature(function).parameters.values()
    signature = f"void({', '.join(get_args(p.annotation)[1] for p in parameters)})"
    return cached(
        numba.njit, function, signature, _source(), nogil=True, no_cfunc_wrapper=True, **_OPTIONS
    )


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel, which must be in the same file for the cache to see it change."""
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, forceinline=True, **unwrapped, **_OPTIONS)


def _source() -> str:
    """What a kernel's machine code depends on, besides its own file."""
    return f"{LANES}{inspect.getsource(sys.modules[__name__])}"


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _filled(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [value] * kind.count)


def _emit(builder: ir.IRBuilder, name: str, *operands: Any, kind: ir.VectorType = _DOUBLES) -> Any:
    """One of the steps that a traced program is made of."""
    x = [_filled(kind, a) if isinstance(a, float) else a for a in operands]
    whole = ir.VectorType(ir.IntType(64), kind.count)
    # Whole numbers under 2^52 that are added to this land in the lowest bits.
    offset, mantissa = _filled(kind, 2.0**52 + 1023), _filled(whole, 52)
    match name:
        case "add" | "subtract" | "multiply" | "divide":
            return getattr(builder, "f" + name[:3])(*x, flags=["contract"])
        case "negative":
            return builder.fneg(*x)
        case "less":
            return builder.fcmp_ordered("<", *x)
        case "not_equal":
            return builder.fcmp_unordered("!=", *x)
        case "where":
            return builder.select(*x)
        case "power_of_two":
            bits = builder.bitcast(builder.fadd(x[0], offset), whole)
            return builder.bitcast(builder.shl(bits, mantissa), kind)
        case "binary_exponent":
            bits = builder.lshr(builder.bitcast(x[0], whole), mantissa)
            bits = builder.or_(bits, builder.bitcast(_filled(kind, 2.0**52), whole))
            return builder.fsub(builder.bitcast(bits, kind), offset)
    name = {"absolute": "fabs", "sqrt": "sqrt", "copysign": "copysign"}[name]
    signature = ir.FunctionType(kind, [kind] * len(x))
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.{name}.v{kind.count}f64"
    )
    return builder.call(function, x)


def _as_vector(builder: ir.IRBuilder, value: Any) -> Any:
    if value.type == _DOUBLES:
        return value
    first = builder.insert_element(_filled(_DOUBLES, 0.0), value, _LANE(0))
    return builder.shuffle_vector(first, first, _filled(ir.VectorType(_LANE, LANES), 0))


def _add_operator(name: str, *functions: Any) -> None:
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[Any]) -> Any:
        return _emit(builder, name, *(_as_vector(builder, a) for a in args))

    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _LANES if (a, b) in pairs else None)
        for pair in pairs:
            lower_builtin(function, *pair)(lower)


_add_operator("add", operator.add, operator.iadd)
_add_operator("subtract", operator.sub, operator.isub)
_add_operator("multiply", operator.mul)
_add_operator("divide", operator.truediv)


def _pointer(context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[Any]) -> Any:
    """To the vector that the first two arguments name: an array, and a position in it."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(builder.bitcast(data, _DOUBLES.as_pointer()), [args[1]], inbounds=True)


@intrinsic
def load(typing: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, *call: Any) -> Any:
        return builder.load(_pointer(context, builder, *call), align=8)

    return _LANES(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, position: Any, value: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args), align=8)

    return types.void(array, types.intp, _LANES), generate


def _cells(context: Any, builder: ir.IRBuilder, signature: Any, args: Sequence[Any]) -> list[Any]:
    """Pointers into a matrix: one column, in LANES rows from a first. The last row may repeat."""
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    first, column = args[1:3]
    (height, width), number = cgutils.unpack_tuple(builder, matrix.shape), first.type
    last, pointers = builder.sub(height, number(1)), []
    for lane in range(LANES):
        row = builder.add(first, number(lane))
        row = builder.select(builder.icmp_signed("<", row, last), row, last)
        pointers.append(builder.gep(builder.gep(matrix.data, [builder.mul(row, width)]), [column]))
    return pointers


@intrinsic
def gather(typing: Any, matrix: Any, first: Any, column: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, *call: Any) -> Any:
        vector = _filled(_DOUBLES, 0.0)
        for lane, pointer in enumerate(_cells(context, builder, *call)):
            vector = builder.insert_element(vector, builder.load(pointer), _LANE(lane))
        return vector

    return _LANES(matrix, types.intp, types.intp), generate


@intrinsic
def scatter(typing: Any, matrix: Any, first: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        for lane, pointer in enumerate(_cells(context, builder, signature, args)):
            builder.store(builder.extract_element(args[3], _LANE(lane)), pointer)

    return types.void(matrix, types.intp, types.intp, _LANES), generate


@intrinsic
def every_lane(typing: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda _, builder, __, args: _as_vector(builder, args[0])


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        x = [_as_vector(builder, value) for value in args]
        return _emit(builder, "where", _emit(builder, "less", *x[:2]), *x[2:])

    return _LANES(a, b, then, otherwise), generate


@cache
def compiled(program: Program, constants: int) -> Any:
    """A program as a C function of a tile and its count of rows, for `run` to call by address.

    A tile is (outputs, TILE) vectors, and holds the inputs at first. The last `constants` inputs
    are the same in all rows, so what depends on them alone is worked out once.
    """
    # Numba's cache pickles what a function closes over, and text always pickles the same.
    text = json.dumps([program, constants])

    def over_rows(tile: Any, count: int) -> None:
        _over_rows(text, tile, count)

    return cached(
        numba.cfunc, over_rows, "void(CPointer(float64), intp)", text + _source(), **_OPTIONS
    )


@intrinsic(prefer_literal=True)
def _over_rows(typing: Any, text: Any, tile: Any, count: Any) -> Any:
    (inputs, steps, outputs), constants = json.loads(text.literal_value)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        columns, number = builder.bitcast(args[1], _COLUMN.as_pointer()), args[2].type

        def place(k: int, row: Any) -> Any:
            return builder.gep(columns, [number(k), row])

        varying = inputs - constants
        fixed = [builder.load(place(k, number(0)), align=8) for k in range(varying, inputs)]
        turns = builder.udiv(builder.add(args[2], number(ABREAST - 1)), number(ABREAST))
        with cgutils.for_range(builder, turns) as loop:
            values = [builder.load(place(k, loop.index), align=8) for k in range(varying)] + fixed
            for name, operands in steps:
                given = (values[x] if isinstance(x, int) else x for x in operands)
                values.append(_emit(builder, name, *given, kind=_ROWS))
            for k, output in enumerate(outputs):
                builder.store(values[output], place(k, loop.index), align=8)

    return types.void(text, tile, count), generate


@intrinsic
def run(typing: Any, address: Any, array: Any, count: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[1]).data
        kind = ir.FunctionType(ir.VoidType(), [data.type, args[2].type])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [data, args[2]])

    return types.void(types.intp, array, types.intp), generate
