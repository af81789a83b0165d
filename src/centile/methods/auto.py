"""The default model. Its priors are in residual SDs for mu, and on the link scale elsewhere."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import ndtri

from centile.arrays import Array, column_sums
from centile.distributions.regression import Estimates, Scale, Widening, predict_panels
from centile.families import ALL_FAMILIES
from centile.methods.base import Measures
from centile.methods.lumps import FARTHEST
from centile.methods.regression import Problem, RegressionMethod, Solved
from centile.methods.screening import MeasureSummary
from centile.solver.design import Design
from centile.solver.likelihood import fit_likelihood
from centile.solver.newton import Solution, Start
from centile.solver.pilot import Pilot, Trend
from centile.terms.term import Prior, TermSpec
from centile.terms.variables import (
    AGE,
    SEX,
    SITE,
    Covariates,
    Numeric,
    Variables,
    age_of,
    row_count,
    take,
)
from centile.terms.weights import Weights

AGE_BENDS = Prior(0.2, 1.5)
SEX_DEPARTURE = Prior(0.08, 0.8)
COVARIATE_BENDS = Prior(0.08, 0.8)
SITE_SHIFT = Prior(0.4, 1.0)
SPREAD_SLOPE = Prior(0.18, 1.0)
SPREAD_BENDS = Prior(0.04, 0.8)
SITE_SPREAD = Prior(0.1, 0.7)
SHAPE = Prior(0.1, 1.3)
TAIL = Prior(0.15, 1.3)
WIDE_AGES = 3
"""Age is logged where the oldest person is this many times as old as the youngest."""

SUSPECT_RESIDUAL = 4.5
"""In robust SDs of the pilot. Such values stay out of the first fit, so they cannot mask others."""
GROSS_Z = 5.0
MAX_ROUNDS = 6
MIN_VALUES_FOR_A_SMOOTH = 10
KNEE = 0.2
"""Below this share of the typical value, the log scale gives way to a straight one."""
LEAST_GAIN = 3.0
"""The gain in log likelihood that it takes to leave the plain scale."""
PILOT_ROUNDS = 4
TAIL_DF = 10


class Auto(RegressionMethod):
    family = ALL_FAMILIES["shash-centred"]
    widening: Widening = "full"
    robust = True
    unconditional = (0, 2, 3)  # Sigma's intervals cover more than enough without it.
    intercept_priors: Sequence[Prior | None] = (None, None, SHAPE, TAIL)

    def formulas(self, covariates: Covariates, variables: Variables) -> list[list[TermSpec]]:
        age = age_of(variables)
        # Brains change fastest in the young. The shift is about the time from conception to birth.
        log_shift = 0.01 * age.high if 0 <= age.low < age.high / WIDE_AGES else None
        size = int(np.clip(2 * row_count(covariates) ** 0.22 + 2, 8, 24))
        smooth = TermSpec("s", AGE, log_shift=log_shift, size=size, prior=AGE_BENDS)
        mu = [smooth]
        sigma = [replace(smooth, size=size - 2, prior=SPREAD_BENDS, shrink=SPREAD_SLOPE)]
        if SEX in variables:
            mu = [replace(smooth, by=SEX, pool=SEX_DEPARTURE), TermSpec("column", SEX)]
            sigma.append(TermSpec("column", SEX, shrink=SPREAD_SLOPE))
        for name, variable in variables.items():
            if name in (AGE, SEX, SITE):
                continue
            distinct = len(np.unique(covariates[name]))
            curved = isinstance(variable, Numeric) and distinct >= MIN_VALUES_FOR_A_SMOOTH
            curved &= self.request.shapes.get(name) != "linear"
            mu.append(TermSpec("s" if curved else "column", name, size=7, prior=COVARIATE_BENDS))
        if SITE in variables:
            mu.append(TermSpec("random", SITE, prior=SITE_SHIFT))
            sigma.append(TermSpec("random", SITE, prior=SITE_SPREAD))
        return [mu, sigma, [], []]

    def solve(self, problem: Problem, measures: Measures) -> Solved:
        y, eligible, weights = measures.y, measures.present, measures.weights
        if measures.suspect is not None:
            eligible = eligible & ~measures.suspect
        scale, (start, residuals, spread) = choose_scale(
            problem.pilot, y, eligible, measures.summary, weights
        )
        start /= spread[:, None]
        residuals /= spread
        standard, used = scale.forward(y), eligible & (np.abs(residuals) < SUSPECT_RESIDUAL)
        likelihood = self.likelihood(problem, standard, weights.cells(used), restricted=True)
        if len(many := np.flatnonzero(likelihood.takes_short_cuts)):
            _, sigma, _, tau, _ = problem.structure.starts
            start[many, sigma], start[many, tau] = tail_start(residuals, used)[:, many]
        log_variance = np.tile(problem.smoothing.centre, (len(start), 1))
        solution = fit_likelihood(likelihood, Start(start, log_variance))

        # Judge every value by the fit, and refit the measures whose verdicts changed.
        moving = np.arange(len(start))
        residuals = _residuals(problem, standard, solution, moving)
        for _ in range(MAX_ROUNDS):
            wanted = eligible.take(moving, axis=1)
            wanted[self._gross(problem, standard, residuals, solution, moving)] = False
            changed = column_sums(wanted != used.take(moving, axis=1)) > 0
            moving = moving[changed]
            if not len(moving):
                break
            used[:, moving] = wanted[:, changed]
            reached = Start(solution.coefficients[moving], solution.log_variance[moving])
            likelihood = replace(likelihood, weights=weights.cells(used))
            solution[moving] = fit_likelihood(likelihood.of(moving), reached)
            residuals[:, moving] = _residuals(problem, standard, solution, moving)
        # What was left out for another cause than being far, such as a flat site, is no evidence.
        unused = np.flatnonzero(~used)
        far = measures.present.take(unused) & (np.abs(residuals.take(unused)) > SUSPECT_RESIDUAL)
        residuals.put(unused[~far], 0)
        np.clip(residuals, -FARTHEST, FARTHEST, out=residuals)
        return Solved(scale, solution, used, residuals=residuals)

    def _gross(
        self, problem: Problem, standard: Array, residuals: Array, solution: Solution, among: Array
    ) -> tuple[Array, Array]:
        """The rows of the gross errors `among` some measures, and their places among those."""
        # All rows share a shape, so two quantiles are far quicker than each cell's z.
        shapes = solution.coefficients[among][:, problem.structure.starts[2:4]].T
        ends, zero = np.array([[-GROSS_Z], [GROSS_Z]]), np.zeros(())
        low, high = self.family.quantile(ends, [zero, zero, *shapes]).astype(residuals.dtype)
        own = residuals.take(among, axis=1)
        rows, columns = np.divmod(np.flatnonzero((own < low) | (own > high)), len(among))
        if not len(rows):
            return rows, columns
        # Widening only shrinks z, so it is needed on these few rows and measures alone.
        far, some = np.unique(rows), among[np.unique(columns)]
        few, fitted = Design(problem.structure, take(problem.covariates, far)), solution[some]
        estimates = Estimates(
            Scale.identity(len(some)), fitted.coefficients, fitted.covariance, np.zeros(len(some))
        )
        tiles = predict_panels(self.family, few, estimates, "full", True)
        z = np.vstack([tile.z(standard[np.ix_(far[run], some)]) for run, tile in tiles])
        gross = np.abs(z[far.searchsorted(rows), some.searchsorted(among[columns])]) > GROSS_Z
        return rows[gross], columns[gross]


def _residuals(problem: Problem, standard: Array, solution: Solution, among: Array) -> Array:
    """(y - mu) / sigma. Unlike z, it is not drawn in by a tail that has absorbed a lump."""
    weights = problem.design.column_weights(solution.coefficients[among])
    residuals = np.empty((len(standard), len(among)), np.float32)
    for panel in problem.design.panels:
        own = residuals[panel.rows]
        np.subtract(standard[panel.rows].take(among, axis=1), panel.predictor(0, weights), out=own)
        own /= np.exp(panel.predictor(1, weights), dtype=np.float32)
    return residuals


def tail_start(residuals: Array, used: Array) -> Array:
    """The log sigma and log tau that give the used residuals' variance and kurtosis.

    From normal tails, Newton's method would take about four passes to reach heavy ones.
    """
    variance, kurtosis = _moments(residuals, used)
    log_tau, variances, kurtoses = _tail_table()
    usual = np.interp(kurtosis, kurtoses, variances)
    return np.array([np.log(variance / usual) / 2, np.interp(kurtosis, kurtoses, log_tau)])


@cache
def _tail_table() -> tuple[Array, Array, Array]:
    """Ever heavier tails, and their moments without the values that would be suspect."""
    log_tau, zero = np.linspace(0, -1.5, 16), np.zeros(())
    z = ndtri((np.arange(2_000) + 0.5) / 2_000)[:, None]
    values = Auto.family.quantile(z, [zero, zero, zero, log_tau])
    robust_sd = np.median(np.abs(values), axis=0) / ndtri(0.75)
    return log_tau, *_moments(values, np.abs(values) < SUSPECT_RESIDUAL * robust_sd)


def _moments(residuals: Array, used: Array) -> tuple[Array, Array]:
    squares, n = np.where(used, residuals * residuals, 0), np.count_nonzero(used, axis=0)
    variance = column_sums(squares) / n
    return variance, np.einsum("ij,ij->j", squares, squares) / n / variance**2


def choose_scale(
    pilot: Pilot, y: Array, used: Array, summary: MeasureSummary, weights: Weights
) -> tuple[Scale, Trend]:
    """Each measure's scale, in residual SDs, and the pilot fit that it came from."""
    scale = Scale(summary.centre.copy(), summary.spread.copy(), np.zeros(y.shape[1]))
    trend = pilot.fit(scale.forward(y), used, PILOT_ROUNDS)
    residuals = np.clip(trend.residuals / trend.spread, -4, 4)
    skewed = column_sums(residuals * residuals * residuals) > 0
    tried = np.flatnonzero(skewed & (summary.floor >= 0) & (summary.centre > 0))
    if len(tried):
        y, used, centre = y.take(tried, axis=1), used.take(tried, axis=1), summary.centre[tried]
        logged = Scale(
            np.arcsinh(1 / KNEE) * KNEE * centre,
            summary.spread[tried] / np.hypot(1, 1 / KNEE),
            1 / (KNEE * centre),
        )
        rival = pilot.fit(logged.forward(y), used, PILOT_ROUNDS)
        plain = trend.residuals.take(tried, axis=1) / trend.spread[tried]
        bent = rival.residuals / rival.spread
        gain = _log_kernel(bent) - _log_kernel(plain)
        gain += (
            logged.log_slope(y) + np.log(scale.spread * trend.spread)[tried] - np.log(rival.spread)
        )
        # Gross errors have no vote.
        gain *= weights.cells(used & (np.minimum(np.abs(plain), np.abs(bent)) < 5))
        better = gain.sum(axis=0) > LEAST_GAIN
        chosen = tried[better]
        scale[chosen] = logged[better]
        trend.coefficients[chosen] = rival.coefficients[better]
        trend.residuals[:, chosen] = rival.residuals[:, better]
        trend.spread[chosen] = rival.spread[better]
    return Scale(scale.centre, scale.spread * trend.spread, scale.bend), trend


def _log_kernel(residuals: Array) -> Array:
    """Student's t, because the tail weight is still to be fitted on either scale."""
    return -(TAIL_DF + 1) / 2 * np.log1p(np.minimum(residuals * residuals, 100) / TAIL_DF)
