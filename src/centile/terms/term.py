"""A term of a formula: as asked for, and as learnt from the reference rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from centile.arrays import Array
from centile.terms.basis import Basis
from centile.terms.shapes import Products, Shape
from centile.terms.variables import Covariates, Factor, Numeric, Variable, Variables


@dataclass(frozen=True)
class Prior:
    """A log-normal belief about the SD of a set of coefficients.

    A width of 0 fixes the SD. An infinite one is plain REML, which starts from `sd`.
    """

    sd: float
    width: float = np.inf


@dataclass(frozen=True)
class TermSpec:
    kind: Literal["column", "factor", "poly", "s", "cs", "bs", "fp", "random"]
    column: str
    by: str | None = None
    log_shift: float | None = None
    """If given, the term is in log(column + log_shift)."""
    size: int = 10
    """The number of B-splines, or the polynomial's degree."""
    df: float | None = None
    slope: str | None = None
    """With `random`: the effects are slopes in this column, and not intercepts."""
    prior: Prior = Prior(0.3)
    """On the bends of a smooth, or on random effects."""
    shrink: Prior | None = None
    """On slopes and level differences, which are otherwise free."""
    pool: Prior | None = None
    """With `by`: one shared curve, and this prior on how each level's curve departs from it."""


@dataclass(frozen=True)
class Term:
    shape: Shape
    column: str
    by: str | None = None
    log_shift: float | None = None
    pooled: bool = False
    """Whether the levels of `by` share a curve, and so cover for each other's missing ages."""
    others: tuple[str, ...] = ()
    """The further variables of `Products`."""

    def basis(self, covariates: Covariates, variables: Variables) -> Basis:
        values, variable = covariates[self.column], variables[self.column]
        if isinstance(variable, Numeric):
            values = unit_interval(values, variable, self.log_shift)
        if isinstance(self.shape, Products):
            values = np.array(
                [values, *(_position(covariates[n], variables[n]) for n in self.others)]
            )
        basis = self.shape.basis(values)
        if self.by is None:
            return basis
        by = variables[self.by]
        assert isinstance(by, Factor)
        return basis.within(covariates[self.by], len(by.levels))


def _position(values: Array, variable: Variable) -> Array:
    return unit_interval(values, variable, None) if isinstance(variable, Numeric) else values


def unit_interval(values: Array, variable: Numeric, log_shift: float | None) -> Array:
    """The position of each value between the variable's limits, from 0 to 1."""
    low, high = variable.low, variable.high
    if log_shift is not None:
        values, (low, high) = (
            np.log(values + log_shift),
            np.log([low + log_shift, high + log_shift]),
        )
    return (values - low) / (high - low or 1.0)
