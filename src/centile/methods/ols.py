"""Least squares: a constant normal spread, which needs only sums of products and no passes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from centile.arrays import Array, PerMeasure
from centile.distributions.regression import Scale
from centile.errors import InputError
from centile.families import FAMILIES
from centile.families.base import HALF_LOG_2PI
from centile.methods.base import Measures, Request
from centile.methods.regression import FormulaMethod, Problem, Solved
from centile.solver.arrow import Arrow, Covariance
from centile.solver.newton import MAX_PASSES, Solution
from centile.terms.term import TermSpec
from centile.terms.variables import AGE

SWITCHED_OFF = 1e30


@dataclass(frozen=True)
class Sums(PerMeasure):
    """X'X, X'y and y'y. The last dense coefficient is log sigma's, and has zeros here."""

    gram: Arrow
    right: Array
    total: Array
    n: Array

    def beyond_groups(self, ratio: Array) -> Array:
        """Products of mu's columns and y, with random intercepts of this variance ratio out."""
        p = self.gram.dense.shape[-1]
        products = self.gram.dense.copy()
        products[:, -1], products[:, :, -1] = self.right[:, :p], self.right[:, :p]
        products[:, -1, -1] = self.total
        if self.gram.cross.size:
            cross = np.concatenate([self.gram.cross[..., :-1], self.right[:, p:, None]], axis=2)
            weight = 1 / (self.gram.blocks[:, 0, 0] + 1 / ratio[:, None])
            products -= cross.mT @ (cross * weight[..., None])
        return products


def standardised_sums(problem: Problem, measures: Measures) -> tuple[Scale, Sums]:
    design, used, m = problem.design, measures.present, len(measures.summary.n)
    scale = Scale(measures.summary.centre, measures.summary.spread, np.zeros(m))
    # Missing cells hold the centre, so they are zeros here.
    y, weights = scale.forward(measures.y), measures.weights.cells(used)
    if weights is used:
        weighted, n = y, measures.summary.n
        partial = np.flatnonzero(n < len(used))
    else:
        weighted, n, partial = y * weights, weights.sum(axis=0), np.arange(m)
    sums = design.empty_sums(m)
    for panel in design.panels:
        panel.add_score(sums, 0, weighted[panel.rows])
    gram = design.location_gram[np.zeros(m, dtype=np.intp)]
    if len(partial):
        gram[partial] = design.weighted_gram(weights[:, partial])
    return scale, Sums(gram, design.gradient(sums), np.einsum("ij,ij->j", weighted, y), n)


def least_squares(problem: Problem, sums: Sums, active: Array, rmse: bool = False) -> Solution:
    """Fit the `active` dense columns freely, and any random intercepts by REML."""
    smoothing, p, m = problem.smoothing, problem.structure.dense_size, len(sums.n)
    log_ratio = np.tile(smoothing.centre, (m, 1))
    for _ in range(MAX_PASSES):
        ridge = smoothing.precision(log_ratio)
        ridge[:, :p] = np.where(active, 1e-10, SWITCHED_OFF)
        covariance, definite = sums.gram.inverse(ridge)
        coefficients = covariance.times(sums.right)
        edf = 1 - ridge * covariance.diagonal()
        left = sums.total - np.vecdot(coefficients, sums.right + ridge * coefficients)
        freedom = np.maximum(sums.n - edf.sum(axis=1), 1)
        variance = np.maximum(left, 1e-24) / freedom
        if not smoothing.by_reml.any():
            settled = np.ones(m, dtype=bool)
            break
        change, _, settled = smoothing.propose(
            log_ratio, coefficients / np.sqrt(variance)[:, None], covariance, log_ratio
        )
        if np.all(settled | ~definite):
            break
        log_ratio += change * ~settled[:, None]
    variance *= freedom / sums.n if rmse else 1
    return normal_solution(
        coefficients, covariance, log_ratio, edf, variance, left, sums.n, definite & settled
    )


def normal_solution(
    coefficients: Array,
    covariance: Covariance,
    log_ratio: Array,
    edf: Array,
    variance: Array,
    left: Array,
    n: Array,
    converged: Array,
) -> Solution:
    """From results relative to the noise variance. `left` is the residual sum of squares."""
    sigma = covariance.dense.shape[-1] - 1
    dense = covariance.dense * variance[:, None, None]
    dense[:, sigma, sigma] = 1 / (2 * np.maximum(n - edf.sum(axis=1), 1))
    conditional = covariance.conditional * variance[:, None, None, None]
    coefficients[:, sigma], edf[:, sigma] = np.log(variance) / 2, 1
    return Solution(
        coefficients,
        Covariance(dense, covariance.coupling, conditional),
        log_ratio + np.log(variance)[:, None],
        edf,
        -n * (HALF_LOG_2PI + np.log(variance) / 2) - left / variance / 2,
        converged,
        np.ones(len(n), dtype=int),
        dense,
    )


class Ols(FormulaMethod):
    accepts = frozenset({"covariates", "mu", "site_effect"})
    family = FAMILIES["normal"]
    usual_site_effect = "fixed"
    kinds: tuple[str, ...] = ("column", "factor", "poly", "random")

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        specs = request.formulas.get("mu", [])
        random = [spec for spec in specs if spec.kind == "random"]
        if len(random) > 1 or any(spec.kind not in self.kinds or spec.slope for spec in specs):
            raise InputError(
                f"This method takes the terms {', '.join(self.kinds)}, with one random intercept "
                "at most. For others, use gamlss."
            )

    def defaults(self) -> Mapping[str, list[TermSpec]]:
        return {"mu": [TermSpec("column", AGE), *self.sex_and_site()]}

    def curved_term(self, name: str) -> TermSpec:
        return TermSpec("poly", name, size=3)

    def solve(self, problem: Problem, measures: Measures) -> Solved:
        scale, sums = standardised_sums(problem, measures)
        active = np.array(problem.structure.parameter_of[: problem.structure.dense_size] == 0)
        return Solved(scale, least_squares(problem, sums, active), measures.present)
