"""The default model of measures that have a floor, a ceiling or few values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from centile.arrays import Array, column_quantiles
from centile.distributions.hurdle import Hurdle, HurdleEstimates
from centile.distributions.regression import Scale
from centile.families import ALL_FAMILIES
from centile.families.intervals import Intervals
from centile.methods.auto import GROSS_Z, MAX_ROUNDS, Auto
from centile.methods.base import BlockFit, Measures, Method, Request, Setup
from centile.methods.regression import Formulas, Problem, Solved
from centile.solver.likelihood import RESTRICTED_PASSES, Likelihood
from centile.solver.newton import Solution, Start, maximise
from centile.terms.term import Prior
from centile.terms.variables import Covariates, Variables

SLOPES = Prior(1.0, 1.0)
"""If one sex is all at a bound, its effect would otherwise have no end."""
SHAPE = Prior(0.25, 0)
"""Coarse values say too little of a shape for its prior's SD to be estimated too."""
SUSPECT_RESIDUAL = 8.0


class IntervalAuto(Auto):
    """Its values are latent intervals, with a last axis of two."""

    intercept_priors: Sequence[Prior] = (Prior(5, 0), Prior(1.5, 0), SHAPE, SHAPE)
    restricted = True

    def formulas(self, covariates: Covariates, variables: Variables) -> Formulas:
        mu, *others = super().formulas(covariates, variables)
        return [
            [spec if spec.kind == "random" else replace(spec, shrink=SLOPES) for spec in mu],
            *others,
        ]

    def fit_block(self, problem: Problem, measures: Measures) -> BlockFit:
        solved = self.solve(problem, measures)
        exact = solved.used & (measures.y[..., 0] == measures.y[..., 1])
        count = np.sum(measures.weights.cells(solved.used) * exact, axis=0)
        return self.recorded(problem, measures, solved, -np.log(solved.scale.spread) * count)

    def likelihood(
        self, problem: Problem, standard: Array, weights: Array, restricted: bool = False
    ) -> Likelihood:
        plain = super().likelihood(problem, standard, weights, restricted)
        return replace(plain, family=Intervals(self.family))

    def solve(self, problem: Problem, measures: Measures) -> Solved:
        family, eligible = Intervals(self.family), measures.present
        scale, start, used = self._start(problem, measures.y, eligible)
        standard = scale.of_cells(measures.y)
        design, smoothing = problem.design, problem.smoothing
        likelihood = self.likelihood(
            problem, standard, measures.weights.cells(used), self.restricted
        )
        solution = _solved(likelihood, Start(start, np.tile(smoothing.centre, (len(start), 1))))
        moving = np.arange(len(start))
        for _ in range(MAX_ROUNDS):
            coefficients = solution.coefficients[moving]
            eta = [design.predict(coefficients, k) for k in range(len(family.links))]
            wanted = eligible[:, moving] & (np.abs(family.z(standard[:, moving], eta)) <= GROSS_Z)
            changed = (wanted != used[:, moving]).any(axis=0)
            if not len(moving := moving[changed]):
                break
            used[:, moving] = wanted[:, changed]
            reached = Start(solution.coefficients[moving], solution.log_variance[moving])
            likelihood = replace(likelihood, weights=measures.weights.cells(used))
            solution[moving] = _solved(likelihood.of(moving), reached)
        return Solved(scale, solution, used)

    def _start(self, problem: Problem, y: Array, used: Array) -> tuple[Scale, Array, Array]:
        """The scale, the first coefficients, and the cells that do not look like gross errors."""
        low, high = y[..., 0], y[..., 1]
        points = np.where(np.isinf(low), high, np.where(np.isinf(high), low, (low + high) / 2))
        lowest, highest = column_quantiles(np.where(used, points, np.nan), [0.02, 0.98]).T
        spread = (highest - lowest) / 3 + 1e-9 * np.abs(highest) + 1e-300
        # A value at a bound lies beyond it, and the further the more people share it.
        for endless, side in ((np.isinf(low), -1), (np.isinf(high), 1)):
            share = np.sum(endless & used, axis=0) / used.sum(axis=0)
            points = points + side * endless * spread * (0.4 + 2 * share**2)
        middle = np.clip(points, lowest - 3 * spread, highest + 3 * spread)
        centre = np.mean(middle, axis=0, where=used)
        plain = Scale(centre, np.std(middle, axis=0, where=used), 0 * centre)
        trend = problem.pilot.fit(plain.forward(points), used, 3)
        # With many ties a robust spread is far too small.
        size = np.sqrt(np.mean(np.clip(trend.residuals, -4, 4) ** 2, axis=0, where=used))
        usual = (np.abs(trend.residuals) < SUSPECT_RESIDUAL * size) | np.isinf(y).any(axis=-1)
        scale = replace(plain, spread=plain.spread * size)
        return scale, trend.coefficients / size[:, None], used & usual


def _solved(likelihood: Likelihood, start: Start) -> Solution:
    """Where nearly all values are tied, REML's correction swings, and the fit goes without it."""
    prior = likelihood.smoothing
    solution = maximise(likelihood, prior, start, min_passes=2, max_passes=RESTRICTED_PASSES)
    if len(failed := np.flatnonzero(~solution.converged)):
        plain = replace(likelihood.of(failed), restricted=False)
        again = Start(start.coefficients[failed], start.log_variance[failed])
        solution[failed] = maximise(plain, prior, again, fisher_scoring=True)
    return solution


class Probit(IntervalAuto):
    """Its intervals are the two sides of zero."""

    family = ALL_FAMILIES["normal"]
    widening = "mean"
    intercept_priors = (Prior(5, 0), Prior(1e-4, 0))
    restricted = False

    def formulas(self, covariates: Covariates, variables: Variables) -> Formulas:
        return [super().formulas(covariates, variables)[0], []]

    def _start(self, problem: Problem, y: Array, used: Array) -> tuple[Scale, Array, Array]:
        m = y.shape[1]
        scale = Scale.identity(m)
        return scale, np.zeros((m, problem.structure.size)), used.copy()


class _Parts(Setup):
    def __init__(self, share: Problem, size: Problem) -> None:
        self.share, self.size = share, size
        self.min_values, self.block_size = size.min_values, size.block_size
        self.own_curves, self.averaged = size.own_curves, size.averaged


class HurdleAuto(Method[_Parts]):
    """The share at the floor and the values above it are independent fits."""

    robust = weighted = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.share, self.size = Probit(request), IntervalAuto(request)

    def set_up(self, covariates: Covariates, variables: Variables) -> _Parts:
        return _Parts(*(part.set_up(covariates, variables) for part in (self.share, self.size)))

    def fit_block(self, setup: _Parts, measures: Measures) -> BlockFit:
        at_floor, present = measures.y[..., 1] == -np.inf, measures.present
        sides = np.where(at_floor[..., None], [-np.inf, 0], [0, np.inf])
        share = self.share.fit_block(setup.share, measures._replace(y=sides))
        above = np.where(at_floor[..., None], 0, measures.y)
        size = self.size.fit_block(
            setup.size, measures._replace(y=above, present=present & ~at_floor)
        )
        return BlockFit(
            HurdleEstimates(share.estimates, size.estimates),
            size.used | present & at_floor,
            share.log_likelihood + size.log_likelihood,
            share.converged & size.converged,
            share.edf + size.edf,
        )

    def blank(self, setup: _Parts, measures: int) -> HurdleEstimates:
        share = self.share.blank(setup.share, measures)
        return HurdleEstimates(share, self.size.blank(setup.size, measures))

    def norm(self, setup: _Parts, estimates: HurdleEstimates) -> Hurdle:
        share = self.share.norm(setup.share, estimates.share)
        return Hurdle(share, self.size.norm(setup.size, estimates.size))

    def describe(self, setup: _Parts, headers: Mapping[str, str]) -> list[str]:
        first = (
            "Floor: its share has a probit model with the location's terms; the rest is above it"
        )
        return [first, *self.size.describe(setup.size, headers)]
