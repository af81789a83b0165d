"""Record NumPy arithmetic as a list of simple steps, which can then be compiled.

A function is called once on `Traced` values in place of arrays. So a family's mathematics is
written once, in NumPy, and the solver's compiled pass runs that same code.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from math import factorial, inf, log, nan, sqrt
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from centile.families.special import asinh, sinh_cosh

Step = tuple[str, tuple[int | float, ...]]
"""An operation and its operands. An int is the number of an earlier value, and a float itself."""

ROUNDER = 1.5 * 2.0**52
"""Adding this and taking it away again rounds to a whole number."""
LOG_2_HIGH, LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
"""Their sum is log 2, and whole multiples of the first are exact."""
SMALLEST = float(np.finfo(float).tiny)


class Program(NamedTuple):
    """Values are numbered in order: first the inputs, and then the result of each step."""

    inputs: int
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]


def trace(function: Callable[..., Sequence[Any]], inputs: int) -> Program | None:
    """None if the function does anything but the elementwise arithmetic of `_OPERATIONS`."""
    tape = _Tape(inputs)
    try:
        outputs = function(*(Traced(tape, k) for k in range(inputs)))
        return Program(inputs, tuple(tape.steps), tuple(output.number for output in outputs))
    except TypeError, AttributeError:
        return None


class _Tape:
    def __init__(self, inputs: int) -> None:
        self.inputs, self.steps, self._numbers = inputs, list[Step](), dict[str, int]()

    def number_of(self, step: Step) -> int:
        """A step that was taken before is not taken again."""
        if (text := repr(step)) not in self._numbers:
            self._numbers[text] = self.inputs + len(self.steps)
            self.steps.append(step)
        return self._numbers[text]


class Traced(NDArrayOperatorsMixin):
    """Stands for an array, and records what is done to it."""

    def __init__(self, tape: _Tape, number: int, is_mask: bool = False) -> None:
        self._tape, self.number, self.is_mask = tape, number, is_mask

    def then(self, name: str, *operands: Any) -> Traced:
        masks = [isinstance(x, Traced) and x.is_mask for x in operands]
        if masks != ([True, False, False] if name == "where" else [False] * len(masks)):
            raise TypeError("A comparison can only be the condition of `where`.")
        given = tuple(x.number if isinstance(x, Traced) else float(x) for x in operands)
        number = self._tape.number_of((name, given))
        return Traced(self._tape, number, is_mask=name in ("less", "not_equal"))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        if method != "__call__" or not isinstance(out, Traced | None):
            return NotImplemented
        result = self.__array_function__(ufunc, (), args, options)
        if out is None or result is NotImplemented:
            return result
        out.number = result.number
        return out

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        if options or function not in _OPERATIONS:
            return NotImplemented
        operation = _OPERATIONS[function]
        return self.then(operation, *args) if isinstance(operation, str) else operation(*args)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A traced array has no values.")

    __bool__ = __array__


def _step(name: str, x: Any) -> Any:
    return x.then(name, x)


def _polynomial(x: Any, coefficients: Sequence[Any]) -> Any:
    """By Estrin's scheme, whose terms do not wait for each other as Horner's do."""
    if len(coefficients) == 1:
        return coefficients[0]
    pairs = [low + high * x for low, high in zip(*[iter(coefficients)] * 2, strict=False)]
    return _polynomial(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


# The C library's exp and log take one number at a time. These fill a vector, and are good to 1e-14.
def _exp(x: Any) -> Any:
    x = np.clip(x, -709.0, 710.0)  # The power of two is then 0 or infinite at the ends.
    k = (x * (1 / log(2)) + ROUNDER) - ROUNDER
    rest = x - k * LOG_2_HIGH - k * LOG_2_LOW
    return _polynomial(rest, [1 / factorial(n) for n in range(12)]) * _step("power_of_two", k)


def _log(x: Any) -> Any:
    k = _step("binary_exponent", x * sqrt(2))
    near = _step("power_of_two", k)
    s = (x - near) / (x + near)
    usual = s * _polynomial(s * s, [2 / n for n in range(1, 19, 2)]) + k * log(2)
    return np.where(x < SMALLEST, np.where(x < 0, nan, -inf), np.where(x < inf, usual, x))


def _power(x: Any, exponent: Any) -> Any:
    if float(exponent) not in (1, 2, 3, 4):
        return NotImplemented
    return reduce(np.multiply, [x] * int(exponent))


_OPERATIONS: dict[Any, str | Callable[..., Any]] = {
    **{f: f.__name__ for f in (np.add, np.subtract, np.multiply, np.divide, np.negative, np.sqrt)},
    **{f: f.__name__ for f in (np.absolute, np.copysign, np.less, np.not_equal, np.where)},
    np.greater: lambda a, b: np.less(b, a),
    np.minimum: lambda a, b: np.where(b < a, b, a),
    np.maximum: lambda a, b: np.where(a < b, b, a),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.ones_like: lambda x: x.then("multiply", 1, 1),
    np.square: lambda x: x * x,
    np.power: _power,
    np.exp: _exp,
    np.log: _log,
    np.sinh: lambda x: sinh_cosh(x)[0],
    np.cosh: lambda x: sinh_cosh(x)[1],
    np.tanh: lambda x: 1 - 2 / (np.exp(2 * x) + 1),
    np.arcsinh: asinh,
}
