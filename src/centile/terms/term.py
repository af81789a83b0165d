"""A term of a formula: as asked for, and as learnt, with its blocks of coefficients."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import scipy

from centile.arrays import Array
from centile.errors import InputError
from centile.terms.shapes import (
    POWERS,
    Basis,
    FractionalPowers,
    Levels,
    Powers,
    Products,
    Shape,
    Spline,
)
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
        values = np.log(values + log_shift)
        low, high = np.log([low + log_shift, high + log_shift])
    return (values - low) / (high - low or 1.0)


class Candidates(NamedTuple):
    """Marks a block as the fractional powers of one column, in one level of `by`."""

    column: str
    by: str | None
    level: int
    df: float


@dataclass(frozen=True)
class Block:
    """Coefficients that share a prior, or are free. `transform` maps them to basis columns."""

    transform: Array
    prior: Prior | None = None
    df: float | None = None
    line: Array | None = None
    """With `df`: the straight part of the same curve, which R's df is counted beyond."""
    candidates: Candidates | None = None


@dataclass(frozen=True)
class LearntTerm:
    term: Term
    blocks: list[Block]
    constant: Array | None = None
    """The coefficients that make the term 1 on every row, if it has such."""


def learn_term(spec: TermSpec, covariates: Covariates, variables: Variables) -> LearntTerm:
    variable = variables[spec.column]
    if isinstance(variable, Factor):
        if spec.kind not in ("column", "factor", "random"):
            raise InputError(f"{spec.kind}() needs numbers, but '{spec.column}' holds categories.")
        return _factor_term(spec, len(variable.levels))
    if spec.log_shift is not None and variable.low + spec.log_shift <= 0:
        raise InputError(f"log({spec.column}) needs values above zero.")
    by = None if spec.by is None else variables[spec.by]
    if isinstance(by, Numeric):
        raise InputError(f"by= needs categories, but '{spec.by}' is used as a number.")
    levels = len(by.levels) if by else 1
    if levels == 1:
        spec = replace(spec, by=None)
    x = unit_interval(covariates[spec.column], variable, spec.log_shift)
    if spec.kind in ("column", "poly"):
        return _polynomial_term(spec, spec.size if spec.kind == "poly" else 1, levels)
    distinct = len(np.unique(x))
    if spec.kind == "fp":
        straight = distinct < 4 or spec.df == 1
        values = covariates[spec.column]
        if straight:
            return _polynomial_term(spec, 1, levels)
        return _fp_term(spec, values, variable, levels)
    if spec.df is not None and distinct <= spec.df + 2:
        raise InputError(
            f"cs({spec.column}, df={spec.df:g}) needs more than {spec.df + 2:g} distinct values, "
            f"and there are {distinct}. Lower df, or use poly()."
        )
    if distinct < 3:
        return _polynomial_term(spec, distinct - 1, levels)
    spline = Spline.spanning(x, spec.size)
    if spec.kind == "bs":
        term, size = Term(spline, spec.column, spec.by, spec.log_shift), spec.size * levels
        return LearntTerm(term, [Block(np.eye(size), spec.prior)], np.ones(size))
    return _spline_term(spec, spline, levels)


def _contrasts(levels: int) -> Array:
    return scipy.linalg.helmert(levels).T if levels > 1 else np.zeros((1, 0))


def _factor_term(spec: TermSpec, levels: int) -> LearntTerm:
    if spec.kind == "random":
        block = Block(np.eye(levels), spec.prior)
    else:
        block = Block(_contrasts(levels), spec.shrink)
    return LearntTerm(Term(Levels(levels), spec.column), [block], np.ones(levels))


def _polynomial_term(spec: TermSpec, degree: int, levels: int) -> LearntTerm:
    # Each level of `by` needs its own height too.
    lowest = 1 if levels == 1 and degree > 0 else 0
    term = Term(Powers(lowest, degree), spec.column, spec.by, spec.log_shift)
    return LearntTerm(term, [Block(np.eye(levels * (degree + 1 - lowest)), spec.shrink)])


def _fp_term(spec: TermSpec, values: Array, variable: Numeric, levels: int) -> LearntTerm:
    """Every candidate power has a column. The method picks among them for each measure."""
    distinct = np.unique(values)
    # R's rule: make the values positive, by their smallest gap, rounded up to a tenth.
    shift = 0 if distinct[0] > 0 else np.ceil(10 * (np.diff(distinct).min() - distinct[0])) / 10
    unit = float(np.exp(np.log(values + shift).mean()))
    floor = float(f"{(distinct[0] + shift) / unit / 2:.1g}")
    shape = FractionalPowers(
        (variable.low + shift) / unit, (variable.high - variable.low) / unit, floor
    )
    height, candidates = np.split(np.eye(1 + 2 * len(POWERS)), [1], axis=1)
    blocks = [Block(_spread(_contrasts(levels), height))]
    for index, level in enumerate(np.eye(levels)[:, :, None]):
        term = Candidates(spec.column, spec.by, index, spec.df or 4)
        blocks.append(Block(_spread(level, candidates), Prior(1, 0), candidates=term))
    return LearntTerm(Term(shape, spec.column, spec.by), blocks, np.tile(height[:, 0], levels))


def _spline_term(spec: TermSpec, spline: Spline, levels: int) -> LearntTerm:
    line, bends = spline.line_and_bends()
    height, slope = line[:, :1], line[:, 1:]
    contrasts = _contrasts(levels)
    blocks = [Block(_spread(contrasts, height), spec.shrink)]
    if spec.pool is not None:
        everyone = np.ones((levels, 1))
        blocks += [
            Block(_spread(everyone, slope), spec.shrink),
            Block(_spread(everyone, bends), spec.prior),
            Block(_spread(contrasts, np.hstack([slope, bends / 2])), spec.pool),
        ]
    else:
        blocks.append(Block(_spread(np.eye(levels), slope), spec.shrink))
        for level in np.eye(levels)[:, :, None]:
            blocks.append(Block(_spread(level, bends), spec.prior, spec.df, _spread(level, line)))
    term = Term(spline, spec.column, spec.by, spec.log_shift, spec.pool is not None)
    return LearntTerm(term, blocks, np.ones(levels * len(line)))


def _spread(over_levels: Array, functions: Array) -> Array:
    """The Kronecker product, at a fraction of np.kron's overhead."""
    product = over_levels[:, None, :, None] * functions[None, :, None, :]
    return product.reshape(len(over_levels) * len(functions), -1)
