"""Gaussian process regression, with hyperparameters that maximise the marginal likelihood.

Variances are relative to the noise's, which then has a closed form.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.polynomial import legendre
lazy from scipy.optimize import minimize

from centile.arrays import Array
from centile.errors import InputError
from centile.families import FAMILIES
from centile.methods.base import Measures
from centile.methods.ols import Sums, normal_solution, standardised_sums
from centile.methods.regression import Formulas, Problem, RegressionMethod, Solved
from centile.solver.arrow import Covariance
from centile.solver.newton import Solution
from centile.solver.smoothing import Smoothing
from centile.terms.shapes import Levels, Products
from centile.terms.structure import MAX_COEFFICIENTS, Penalty, Predictor, Structure
from centile.terms.term import Prior, Term, unit_interval
from centile.terms.variables import AGE, SITE, Covariates, Factor, Numeric, Variables

# The highest degree in age and in each other number, for one, two, three and more numbers.
DEGREES = {1: (28, 0), 2: (18, 8), 3: (14, 5)}
MIN_DEGREES = (10, 3)
BINARY_COST = 0.25
SHORTEST = 2.6
"""A length scale of this over the degree, on [-1, 1], is the shortest that the basis can follow."""
LOG_VARIANCE_BOUNDS = (-14.0, 12.0)
LONGEST = 200.0
ROUGH_SLOPE, FINE_SLOPE = 0.02, 1e-4
LENGTH_BANDS = (
    (-3, 0.15, (0.01, 0.3)),
    (-1, 0.45, (0.3, 0.7)),
    (0, 1.0, (0.7, 1.6)),
    (3, 2.5, (1.6, LONGEST)),
)
"""A log variance and a length scale to start from, and the band of scales that they search."""
MAX_VARIABLES = 8


class Axis(NamedTuple):
    degree: int
    binary: bool
    mean: float
    sd: float
    """Of the reference, on [-1, 1]."""


def degree_table(axes: Sequence[Axis]) -> tuple[tuple[int, ...], ...]:
    """High degrees in two variables at once carry almost no variance, and are left out."""
    rows: list[tuple[tuple[int, ...], float]] = [((), 0.0)]
    for axis in axes:
        cost = BINARY_COST if axis.binary else 1 / axis.degree
        rows = [
            ((*row, k), spent + k * cost)
            for row, spent in rows
            for k in range(axis.degree + 1)
            if spent + k * cost <= 1 + 1e-9
        ]
    return tuple(row for row, _ in rows)


class Kernel:
    """Linear plus squared-exponential, as a prior on products of Legendre polynomials.

    Those do not depend on the length scales, so all measures share one design.
    """

    def __init__(self, axes: Sequence[Axis], degrees: Array, indicators: int) -> None:
        """`indicators` further columns, for factors of three or more levels, are only linear."""
        self.size, self.polynomials = len(degrees) + indicators, len(degrees)
        self.shortest = np.array([0.3 if a.binary else SHORTEST / a.degree for a in axes])
        self._cells = [
            degree[:, None] * (a.degree + 1) + degree
            for degree, a in zip(degrees.T, axes, strict=True)
        ]
        self._projections, self._distances = [], []
        # The linear kernel is 1 + x . x' on standardised variables.
        features = np.zeros((self.size, 1 + len(axes) + indicators))
        features[0, 0] = 1
        features[len(degrees) :, 1 + len(axes) :] = np.eye(indicators)
        for k, axis in enumerate(axes):
            nodes, weights = (
                ([-1, 1], [1, 1]) if axis.binary else legendre.leggauss(axis.degree + 8)
            )
            polynomials = legendre.legvander(nodes, axis.degree).T
            self._projections.append(polynomials * weights / (polynomials**2 @ weights)[:, None])
            self._distances.append(np.subtract.outer(nodes, nodes) ** 2)
            straight = np.flatnonzero((degrees[:, k] == 1) & (degrees.sum(axis=1) == 1))
            features[[0, *straight], 1 + k] = np.array([-axis.mean, 1]) / axis.sd
        self.linear = features @ features.T

    def smooth(self, log_lengths: Array) -> tuple[Array, list[Array]]:
        """The polynomials' covariance at unit variance, and its derivative in each log length."""
        factors, slopes = [], []
        for log_length, project, distance, cells in zip(
            log_lengths, self._projections, self._distances, self._cells, strict=True
        ):
            scaled = distance * np.exp(-2 * log_length)
            at_nodes = np.exp(-scaled / 2)
            factors.append((project @ at_nodes @ project.T).take(cells))
            slopes.append((project @ (at_nodes * scaled) @ project.T).take(cells))
        for k, factor in enumerate(factors):
            for slope in (*slopes[:k], *slopes[k + 1 :]):
                slope *= factor
        return np.prod(factors, axis=0), slopes


class _KernelProblem(Problem):
    def __init__(
        self, formulas: Formulas, structure: Structure, smoothing: Smoothing, covariates: Covariates
    ) -> None:
        super().__init__(formulas, structure, smoothing, covariates)
        variables = structure.variables
        self.axes = _axes(covariates, variables)
        degrees = np.array(degree_table(list(self.axes.values())))
        indicators = self.structure.dense_size - 1 - len(degrees)
        self.kernel = Kernel(list(self.axes.values()), degrees, indicators)
        on_axes = [variables[name] for name in self.axes]
        self.units = np.array(
            [(v.high - v.low) / 2 if isinstance(v, Numeric) else 0.5 for v in on_axes]
        )
        self.work = 20 * self.structure.size**2
        self.block_size = min(self.block_size, 8)


class Gpr(RegressionMethod):
    family = FAMILIES["normal"]
    widening = "mean"
    weighted = False
    problem_type = _KernelProblem

    def formulas(self, covariates: Covariates, variables: Variables) -> Formulas:
        return [[], []]

    def describe(self, problem: Problem, headers: Mapping[str, str]) -> list[str]:
        assert isinstance(problem, _KernelProblem)
        names = ", ".join(headers[name] for name in problem.axes)
        lines = super().describe(problem, headers)
        lines[1] = f"Location (mu): a Gaussian process, linear plus squared-exponential in {names}"
        lines[1] += f"; a random effect of {headers[SITE]}" if problem.structure.group else ""
        return lines

    def structure(
        self, formulas: Formulas, covariates: Covariates, variables: Variables
    ) -> tuple[Structure, list[Penalty]]:
        axes = _axes(covariates, variables)
        degrees = degree_table(list(axes.values()))
        counts = {n: len(v.levels) for n, v in variables.items() if isinstance(v, Factor)}
        others = {name: count for name, count in counts.items() if count > 2 and name != SITE}
        size = len(degrees) + sum(others.values())
        if size > MAX_COEFFICIENTS:
            raise InputError(f"gpr needs {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}.")
        terms = [Term(Products(degrees), AGE, others=tuple(axes)[1:])]
        terms += [Term(Levels(count), name) for name, count in others.items()]
        predictors = Predictor(tuple(terms), np.eye(size)), Predictor((), np.ones((1, 1)))
        grouped = ((0, None),) if counts.get(SITE, 0) > 1 else ()
        structure = Structure(variables, predictors, SITE if grouped else None, grouped)
        blocks = [slice(0, size), *(structure.effects(0) for _ in grouped)]
        return structure, [Penalty(0, block, Prior(1, 0)) for block in blocks]

    def solve(self, problem: Problem, measures: Measures) -> Solved:
        assert isinstance(problem, _KernelProblem)
        scale, sums = standardised_sums(problem, measures)
        fits = [_fit(problem.kernel, sums[k : k + 1]) for k in range(len(sums.n))]
        scales = (zip(problem.axes, lengths * problem.units, strict=True) for _, lengths in fits)
        details = ["length scales " + ", ".join(f"{n} {x:.3g}" for n, x in each) for each in scales]
        return Solved(
            scale, Solution.concatenate([fit for fit, _ in fits]), measures.present, details
        )


def _axes(covariates: Covariates, variables: Variables) -> dict[str, Axis]:
    """Age first, then the other numbers and the factors of two levels."""
    numbers = sum(isinstance(variable, Numeric) for variable in variables.values())
    if len(variables) > MAX_VARIABLES:
        raise InputError(f"gpr takes at most {MAX_VARIABLES} covariates, with age, sex and site.")
    axes = {}
    for name in dict.fromkeys([AGE, *variables]):
        variable, x = variables[name], covariates[name]
        if isinstance(variable, Numeric):
            degree = DEGREES.get(numbers, MIN_DEGREES)[name != AGE]
            x = unit_interval(x, variable, None)
        elif len(variable.levels) == 2 and name != SITE:
            degree = 1
        else:
            continue
        axes[name] = Axis(
            degree, isinstance(variable, Factor), 2 * x.mean() - 1, 2 * x.std() or 1.0
        )
    return axes


class _Posterior(NamedTuple):
    deviance: float
    gradient: Array
    mean: Array
    covariance: Array
    influence: Array
    variance: float


def _posterior(kernel: Kernel, sums: Sums, theta: Array) -> _Posterior:
    """`theta` is the logs of the smooth, linear and site variances, then of the length scales."""
    smooth_variance, linear_variance, site_variance = np.exp(theta[:3])
    smooth, slopes = kernel.smooth(theta[3:])
    head = slice(kernel.polynomials)
    prior = linear_variance * kernel.linear
    prior[head, head] += smooth_variance * smooth
    products = sums.beyond_groups(np.array([site_variance]))[0]
    gram, right, n = products[:-1, :-1], products[:-1, -1], sums.n[0]
    # With Q = (I + G C)^-1, nothing needs the inverse of the prior C, which is all but singular.
    factors, pivots, _ = scipy.linalg.lapack.dgetrf(np.eye(kernel.size) + gram @ prior)
    inverse = scipy.linalg.lapack.dgetri(factors, pivots)[0]
    pull, covariance = inverse @ right, prior @ inverse
    mean = prior @ pull
    variance = max(products[-1, -1] - mean @ right, 1e-12 * sums.total[0]) / n
    weights = inverse @ gram - np.outer(pull, pull / variance)

    counts, cross = sums.gram.blocks.ravel(), sums.gram.cross[0, :, :-1]
    kept = 1 / (1 + counts * site_variance)
    residuals = sums.right[0, kernel.size + 1 :] - cross @ mean
    unexplained = np.vecdot(cross @ covariance, cross) + residuals**2 / variance
    gradient = [
        smooth_variance * np.sum(weights[head, head] * smooth),
        linear_variance * np.sum(weights * kernel.linear),
        site_variance * np.sum(kept * (counts - kept * unexplained)),
        *(smooth_variance * np.sum(weights[head, head] * slope) for slope in slopes),
    ]
    deviance = n * np.log(variance) + np.log(np.abs(factors.diagonal())).sum() - np.log(kept).sum()
    return _Posterior(
        deviance, np.array(gradient), mean, covariance, 1 - inverse.diagonal(), variance
    )


def _best_hyperparameters(kernel: Kernel, sums: Sums) -> tuple[Array, Array]:
    """And whether they are at a peak.

    The likelihood often has several: at short and long scales, with and without the line. So each
    band of the scale in age is searched on its own, and the best result is then set free.
    """
    limits = np.array([LOG_VARIANCE_BOUNDS] * 3 + [np.log([s, LONGEST]) for s in kernel.shortest])

    def climb(start: Array, bounds: Array, slope: float) -> Any:
        return minimize(
            lambda theta: _posterior(kernel, sums, theta)[:2],
            np.clip(start, *bounds.T),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"ftol": 1e-13, "gtol": slope, "maxiter": 300},
        )

    peaks = []
    for (variance, length, band), line in product(LENGTH_BANDS, (-1, -7)):
        bounds = limits.copy()
        bounds[3] = np.clip(np.log(band), *limits[3])
        start = np.array([variance, line, -2, np.log(length), *[1.5] * (len(limits) - 4)])
        peaks.append(climb(start, bounds, ROUGH_SLOPE))
    best = climb(min(peaks, key=lambda peak: peak.fun).x, limits, FINE_SLOPE)
    slope = best.x - np.clip(best.x - best.jac, *limits.T)
    return best.x, np.array([np.abs(slope).max() < 0.05])


def _fit(kernel: Kernel, sums: Sums) -> tuple[Solution, Array]:
    best, converged = _best_hyperparameters(kernel, sums)
    at, site_variance = _posterior(kernel, sums, best), np.exp(best[2])

    p, counts = kernel.size + 1, sums.gram.blocks
    conditional = 1 / (counts + 1 / site_variance)
    coupling = sums.gram.cross * conditional.reshape(1, -1, 1)
    mean, dense = np.append(at.mean, 0), np.pad((at.covariance + at.covariance.T) / 2, (0, 1))
    covariance = Covariance(dense[None], coupling, conditional)
    effects = conditional.ravel() * sums.right[0, p:] - coupling[0] @ mean
    coefficients = np.append(mean, effects)[None]
    edf = np.concatenate([at.influence, [0], 1 - covariance.diagonal()[0, p:] / site_variance])[
        None
    ]
    fitted = np.vecdot(mean, sums.gram.dense[0] @ mean + 2 * effects @ sums.gram.cross[0])
    left = (
        sums.total - 2 * np.vecdot(coefficients, sums.right) + fitted + counts.ravel() @ effects**2
    )
    log_ratio = best[None, [0, 2] if counts.size else [0]]
    solution = normal_solution(
        coefficients, covariance, log_ratio, edf, np.array([at.variance]), left, sums.n, converged
    )
    return solution, np.exp(best[3:])
