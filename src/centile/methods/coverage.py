"""Where each measure had reference values, which missing cells can make less than the cohort."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from centile.arrays import Array, PerMeasure
from centile.methods.screening import Groups
from centile.terms.variables import Covariates, Factor, Numeric, Variables

STEPS = 200
"""Limits move in steps of this share of the range, so that they give away no one's value."""


@dataclass(frozen=True)
class Coverage(PerMeasure):
    limits: Array
    """(measures, numeric variables, 2)"""
    seen: Array
    """(measures, the levels of all factors)"""

    @classmethod
    def everywhere(cls, variables: Variables, measures: int) -> "Coverage":
        limits = [(v.low, v.high) for v in variables.values() if isinstance(v, Numeric)]
        levels = sum(len(v.levels) for v in variables.values() if isinstance(v, Factor))
        return cls(np.tile(limits, (measures, 1, 1)), np.ones((measures, levels), dtype=bool))

    @classmethod
    def of(cls, variables: Variables, covariates: Covariates, used: Array) -> "Coverage":
        coverage = cls.everywhere(variables, used.shape[1])
        partial = np.flatnonzero(~used.all(axis=0))
        if not len(partial):
            return coverage
        used = used[:, partial]
        for name, place in _places(variables):
            x, variable = covariates[name], variables[name]
            if isinstance(variable, Factor):
                coverage.seen[partial, place] = Groups(x, len(variable.levels)).counts(used).T > 0
                continue
            step = (variable.high - variable.low) / STEPS or 1.0
            order = np.argsort(x)
            first, last = (x[o[used[o].argmax(axis=0)]] for o in (order, order[::-1]))
            coverage.limits[partial, place, 0] += (first - x[order[0]]) // step * step
            coverage.limits[partial, place, 1] -= (x[order[-1]] - last) // step * step
        return coverage

    def gaps(self, variables: Variables, covariates: Covariates) -> Iterator[tuple[str, Array]]:
        """For each variable that some measure covers in part, the cells that it leaves out."""
        for name, place in _places(variables):
            x, variable = covariates[name], variables[name]
            if isinstance(variable, Factor):
                if not self.seen[:, place].all():
                    yield name, ~self.seen[:, place].T[x] & (x >= 0)[:, None]
                continue
            low, high = self.limits[:, place].T
            if np.any(low > variable.low) or np.any(high < variable.high):
                yield name, (x[:, None] < low) | (x[:, None] > high)


def _places(variables: Variables) -> Iterator[tuple[str, int | slice]]:
    numerics = levels = 0
    for name, variable in variables.items():
        if isinstance(variable, Factor):
            yield name, slice(levels, levels + len(variable.levels))
            levels += len(variable.levels)
        else:
            yield name, numerics
            numerics += 1
