"""Where each measure had reference values, which can be less than the cohort as a whole covers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from centile.arrays import Array, PerMeasure
from centile.methods.screening import Groups
from centile.terms.structure import Structure
from centile.terms.variables import Covariates, Factor, Numeric

STEPS = 200
"""Limits move in steps of this share of the range, so that they give away no one's value."""
OWN_CURVE_MARGIN = 0.1
"""How much further a level with a curve of its own may be from its own people, as a share."""


@dataclass(frozen=True)
class Coverage(PerMeasure):
    limits: Array
    """(measures, ranges, 2): for each number, overall and then in each level that has a curve."""
    seen: Array
    """(measures, the levels of all factors)"""

    @classmethod
    def everywhere(cls, structure: Structure, measures: int) -> "Coverage":
        limits = [(variable.low, variable.high) for _, variable, _, _ in _ranges(structure)]
        levels = sum(len(variable.levels) for _, variable, _ in _factors(structure))
        return cls(np.tile(limits, (measures, 1, 1)), np.ones((measures, levels), dtype=bool))

    @classmethod
    def of(cls, structure: Structure, covariates: Covariates, used: Array) -> "Coverage":
        measures = used.shape[1]
        # Complete measures are all alike.
        used = used[:, :1] if used.all() else used
        coverage = cls.everywhere(structure, used.shape[1])
        for name, factor, place in _factors(structure):
            coverage.seen[:, place] = (
                Groups(covariates[name], len(factor.levels)).counts(used).T > 0
            )
        for limits, (name, variable, by, level) in zip(
            coverage.limits.swapaxes(0, 1), _ranges(structure), strict=True
        ):
            x, span = covariates[name][:, None], variable.high - variable.low
            own = used if by is None else used & (covariates[by] == level)[:, None]
            first = np.where(own, x, x.max()).min(axis=0)
            last = np.where(own, x, x.min()).max(axis=0)
            step, margin = span / STEPS or 1.0, 0 if by is None else OWN_CURVE_MARGIN * span
            limits[:, 0] += np.maximum(first - x.min() - margin, 0) // step * step
            limits[:, 1] -= np.maximum(x.max() - last - margin, 0) // step * step
        return coverage[np.arange(measures) % used.shape[1]]

    def gaps(self, structure: Structure, covariates: Covariates) -> Iterator[tuple[str, Array]]:
        """For each variable that some measure covers in part, the cells that it leaves out."""
        for name, _, place in _factors(structure):
            if not self.seen[:, place].all():
                codes = covariates[name]
                yield name, ~self.seen[:, place].T[codes] & (codes >= 0)[:, None]
        for (low, high), (name, variable, by, level) in zip(
            self.limits.transpose(1, 2, 0), _ranges(structure), strict=True
        ):
            if np.any(low > variable.low) or np.any(high < variable.high):
                outside = (covariates[name][:, None] < low) | (covariates[name][:, None] > high)
                yield name, outside if by is None else outside & (covariates[by] == level)[:, None]


def _factors(structure: Structure) -> Iterator[tuple[str, Factor, slice]]:
    start = 0
    for name, variable in structure.variables.items():
        if isinstance(variable, Factor):
            yield name, variable, slice(start, start + len(variable.levels))
            start += len(variable.levels)


def _ranges(structure: Structure) -> Iterator[tuple[str, Numeric, str | None, int]]:
    terms = [term for predictor in structure.predictors for term in predictor.terms]
    own_curves = {(term.column, term.by) for term in terms if not term.pooled}
    for name, variable in structure.variables.items():
        if isinstance(variable, Numeric):
            yield name, variable, None, 0
            for by, factor, _ in _factors(structure):
                levels = len(factor.levels) if (name, by) in own_curves else 0
                yield from ((name, variable, by, level) for level in range(levels))
