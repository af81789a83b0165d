"""A family's log likelihood on some data, with its derivatives in the coefficients."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from centile.arrays import Array
from centile.families import Family
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.solver.newton import Expansion, Solution, Start, maximise
from centile.solver.smoothing import Smoothing

RESTRICTED_PASSES = 25
MAX_ROWS_FOR_SCORING = 3_000


@dataclass(frozen=True)
class Likelihood:
    family: Family
    design: Design
    smoothing: Smoothing
    y: Array
    weights: Array
    """Both are (rows, measures). Weights may be booleans. An unused cell has any finite value."""
    restricted: bool = False
    """Whether sigma allows for the degrees of freedom that mu uses up."""
    expected: bool = False
    """Whether curvature is the expected information (Fisher scoring) and not the observed."""

    def of(self, measures: Array) -> "Likelihood":
        if len(measures) == self.y.shape[1]:
            return self
        y, weights = (part.take(measures, axis=1) for part in (self.y, self.weights))
        return replace(self, y=y, weights=weights)

    def __call__(
        self, measures: Array, coefficients: Array, covariance: Covariance | None
    ) -> Expansion:
        return loglik_derivatives(self.of(measures), coefficients, covariance)


def fit_likelihood(likelihood: Likelihood, start: Start) -> Solution:
    """By Newton's method, and then by Fisher scoring for the measures on which that fails."""
    prior, few_rows = likelihood.smoothing, len(likelihood.y) <= MAX_ROWS_FOR_SCORING
    # REML's correction comes in at the second pass.
    solve = partial(maximise, min_passes=1 + likelihood.restricted)
    patience = RESTRICTED_PASSES if likelihood.restricted and few_rows else None
    solution = solve(likelihood, prior, start, max_passes=patience)
    # With few people for many terms, observed curvature is too erratic to set the smoothing by.
    if few_rows and len(failed := np.flatnonzero(~solution.converged)):
        expected = replace(likelihood.of(failed), expected=True)
        again = Start(start.coefficients[failed], start.log_variance[failed])
        solution[failed] = solve(expected, prior, again, fisher_scoring=True)
    return solution


def loglik_derivatives(
    likelihood: Likelihood, coefficients: Array, covariance: Covariance | None = None
) -> Expansion:
    """One pass over the data. The REML gradient needs a `covariance`, and is zero without one."""
    family, design, smoothing = likelihood.family, likelihood.design, likelihood.smoothing
    measures = len(coefficients)
    column_weights = design.column_weights(coefficients)
    total, sums, grid = np.zeros(measures), design.empty_sums(measures), design.empty_grid(measures)
    df_parameters = {penalty.parameter for penalty in smoothing.penalties if penalty.df}
    df_grid = design.empty_grid(measures if df_parameters else 0)
    leverages = design.empty_sums(measures)
    covariance = covariance if likelihood.restricted else None
    variances = design.covariance_grid(covariance) if covariance else None
    for panel in design.panels:
        eta = [panel.predictor(k, column_weights) for k in range(len(family.links))]
        log_density, score, information = family.derivatives(likelihood.y[panel.rows], eta)
        if likelihood.expected:
            expected = family.expected_information(eta)
            information = {
                pair: part * np.ones_like(log_density) for pair, part in expected.items()
            }
        working = {
            k: family.working_weight(k, eta, score[k]) * np.ones_like(log_density)
            for k in df_parameters
        }
        weights = likelihood.weights[panel.rows]
        if weights.dtype != bool:
            log_density, score = log_density * weights, [part * weights for part in score]
            information = {pair: part * weights for pair, part in information.items()}
            working = {k: part * weights for k, part in working.items()}
        unused = np.flatnonzero(np.logical_not(weights))
        if len(unused):
            for part in (log_density, *score, *information.values(), *working.values()):
                part.put(unused, 0.0)
        total += np.ones(len(log_density)) @ log_density
        for k, part in enumerate(score):
            panel.add_score(sums, k, part)
        for pair, part in information.items():
            panel.add_information(grid, pair, part)
        if variances is not None:
            leverage = panel.quadratic_part((0, 0), variances) * information[0, 0]
            leverage = 2 * np.clip(leverage, 0, 0.5, out=leverage)
            panel.add_score(leverages, 1, leverage)
            shapes = [shape.mean(axis=0) for shape in eta[2:]]
            for k, widening in enumerate(family.spread_gradient(shapes), start=2):
                panel.add_score(leverages, k, leverage * widening)
        for k, part in working.items():
            panel.add_information(df_grid, (k, k), part)
    if df_parameters:
        df_target = smoothing.df_target(design.basis_gram(df_grid))
    else:
        df_target = np.zeros((measures, len(smoothing.penalties)))
    total[~np.isfinite(grid.sum(axis=0))] = np.nan
    return Expansion(
        coefficients,
        total,
        design.gradient(sums),
        design.arrow(grid),
        df_target,
        design.gradient(leverages),
    )
