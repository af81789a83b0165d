"""A family's log likelihood on some data, with its derivatives in the coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import combinations_with_replacement

import numpy as np

from centile.arrays import Array, column_sums
from centile.families import Family
from centile.solver.arrow import Covariance
from centile.solver.design import Design
from centile.solver.newton import Expansion, Solution, Start, maximise
from centile.solver.smoothing import Smoothing
from centile.solver.tracing import Program, trace
lazy from centile.solver.sweep import Sweep  # Only a fit waits for the compiler.

RESTRICTED_PASSES = 25
MAX_ROWS_FOR_SCORING = 3_000
MANY_VALUES = 1_800
"""With fewer, passes are cheap, and the path that is taken to the maximum shows more in z."""
LEEWAY = 1.5e-4
"""The error in z, as a root mean square, that steps with no pass over the data may bring."""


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

    def of(self, measures: Array) -> Likelihood:
        if len(measures) == self.y.shape[1]:
            return self
        y, weights = (part.take(measures, axis=1) for part in (self.y, self.weights))
        return replace(self, y=y, weights=weights)

    @cached_property
    def data(self) -> Array:
        """As the compiled pass reads them."""
        return np.array([self.y.T, self.weights.T], dtype=float)

    @cached_property
    def size(self) -> Array:
        """What each measure's values are worth together."""
        return column_sums(self.weights)

    @property
    def takes_short_cuts(self) -> Array:
        return self.size >= MANY_VALUES

    def __call__(
        self, measures: Array, coefficients: Array, covariance: Covariance | None
    ) -> Expansion:
        return loglik_derivatives(self, coefficients, covariance, measures)


def fit_likelihood(likelihood: Likelihood, start: Start) -> Solution:
    """By Newton's method, and then by Fisher scoring for the measures on which that fails."""
    prior, few_rows = likelihood.smoothing, len(likelihood.y) <= MAX_ROWS_FOR_SCORING
    # REML's correction comes in at the second pass.
    solve = partial(maximise, min_passes=1 + likelihood.restricted)
    patience = RESTRICTED_PASSES if likelihood.restricted and few_rows else None
    leeway = LEEWAY * np.sqrt(likelihood.size) * likelihood.takes_short_cuts
    solution = solve(likelihood, prior, start, max_passes=patience, leeway=leeway)
    # With few people for many terms, observed curvature is too erratic to set the smoothing by.
    if few_rows and len(failed := np.flatnonzero(~solution.converged)):
        expected = replace(likelihood.of(failed), expected=True)
        again = Start(start.coefficients[failed], start.log_variance[failed])
        solution[failed] = solve(expected, prior, again, fisher_scoring=True)
    return solution


def loglik_derivatives(
    likelihood: Likelihood,
    coefficients: Array,
    covariance: Covariance | None = None,
    measures: Array | None = None,
) -> Expansion:
    """One pass over the data of some `measures`, or of all.

    The REML gradient needs a `covariance`, and is zero without one.
    """
    family, design, smoothing = likelihood.family, likelihood.design, likelihood.smoothing
    measures = np.arange(len(coefficients)) if measures is None else measures
    df_parameters = tuple(sorted({one.parameter for one in smoothing.penalties if one.df}))
    weights = design.column_weights(coefficients)
    covariance = covariance if likelihood.restricted else None
    variances = design.covariance_grid(covariance, only_mu=True) if covariance else None
    sweep = Sweep(design, df_parameters, weights, variances)
    if not likelihood.expected and (program := _program(family, df_parameters)):
        sums = sweep.fused(program, likelihood.data, measures)
    else:
        some = likelihood.of(measures)

        def terms(number: int) -> list[Array]:
            panel = design.panels[number]
            eta = [panel.predictor(k, weights) for k in range(len(family.links))]
            data = some.y[panel.rows], some.weights[panel.rows]
            return _cell_terms(family, df_parameters, some.expected, *data, *eta)

        sums = sweep.by_panel(terms)
    if df_parameters:
        df_target = smoothing.df_target(design.basis_gram(sums.working))
    else:
        df_target = np.zeros((len(measures), len(smoothing.penalties)))
    reml_gradient = design.gradient(sums.leverages)
    if covariance:
        shapes = [design.mean(k, weights) for k in range(2, len(family.links))]
        widening = np.zeros((len(measures), len(family.links)))
        widening[:, 1] = 1
        for k, gradient in enumerate(family.spread_gradient(shapes), start=2):
            widening[:, k] = gradient
        reml_gradient *= widening[:, design.structure.parameter_of]
    score, information = design.gradient(sums.scores), design.arrow(sums.information)
    total = np.where(np.isfinite(information.diagonal().sum(axis=1)), sums.log_likelihood, np.nan)
    return Expansion(coefficients, total, score, information, df_target, reml_gradient)


def _cell_terms(
    family: Family,
    df_parameters: tuple[int, ...],
    expected: bool,
    y: Array,
    weights: Array,
    *eta: Array,
) -> list[Array]:
    """What each cell adds to the sums of a pass, in the order that `sweep.py` takes them."""
    log_density, score, information = family.derivatives(y, eta)
    if expected:
        information = family.expected_information(eta)
    pairs = combinations_with_replacement(range(len(eta)), 2)
    working = [family.working_weight(k, eta, score[k]) for k in df_parameters]
    terms = [log_density, *score, *(information[pair] for pair in pairs), *working]
    return [np.where(weights != 0, term * weights, 0.0) for term in terms]


@lru_cache
def _program(family: Family, df_parameters: tuple[int, ...]) -> Program | None:
    return trace(partial(_cell_terms, family, df_parameters, False), 2 + len(family.links))
