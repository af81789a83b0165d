"""Run a method over all measures, block by block."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.methods.base import BlockFit, Measures, Method, Problem
from centile.methods.coverage import Coverage
from centile.methods.fitted import Estimates, Fits, Fitted
from centile.methods.screening import Groups, outline
from centile.methods.small_groups import without_small_groups
from centile.parallel import Workers, tuned_for_small_arrays
from centile.solver.design import Design
from centile.solver.pilot import Pilot
from centile.solver.smoothing import Smoothing
from centile.terms.structure import learn_structure
from centile.terms.term import TermSpec
from centile.terms.variables import SITE, Covariates, Factor, Variables

FEWEST_IN_A_FLAT_SITE = 5
LONG_WORK_CELLS = 150_000
DETERMINED_LOG_DENSITY = 9.0
"""A mean log density this far above the raw spread's means that nothing is left to model."""


class LeftOut(NamedTuple):
    """Cells that were present but not used."""

    rows: Array
    measures: Array
    values: Array


def fit_measures(
    method: Method,
    formulas: list[list[TermSpec]],
    covariates: Covariates,
    variables: Variables,
    values: Callable[[slice], Array],
    count: int,
    workers: Workers,
) -> tuple[Fitted, LeftOut]:
    """`values(block)` gives a fresh (rows, measures) array, with NaN for missing cells."""
    with tuned_for_small_arrays():
        structure, penalties = learn_structure(
            formulas, covariates, variables, method.intercept_priors
        )
        design, smoothing = Design(structure, covariates), Smoothing(structure, penalties)
        factors = {
            name: Groups(covariates[name], len(variable.levels))
            for name, variable in variables.items()
            if isinstance(variable, Factor) and name in (SITE, structure.group)
        }
        problem = Problem(covariates, design, smoothing, Pilot(design, smoothing), factors)

    @np.errstate(all="ignore")
    def fit_block(block: slice) -> tuple[Fits, LeftOut]:
        fits, y = Fits.blank(structure, block.stop - block.start), values(block)
        cells = np.flatnonzero(_fit_block(method, problem, y.copy(), fits))
        rows, measures = np.divmod(cells, y.shape[1])
        fits.left_out[:] = np.bincount(measures, minlength=y.shape[1])
        return fits, LeftOut(rows, measures + block.start, y.take(cells))

    long = count * (design.rows + structure.size**2 // 4) > LONG_WORK_CELLS
    fits, left_out = zip(
        *workers.map(fit_block, design.blocks(count), "Fitting", long), strict=True
    )
    fitted = Fitted(method.family, structure, method.predictive, Fits.concatenate(fits))
    return fitted, LeftOut(*map(np.concatenate, zip(*left_out, strict=True)))


def _fit_block(method: Method, problem: Problem, y: Array, fits: Fits) -> Array:
    """Fill in `fits`, and return which cells were left out."""
    left_out = y <= 0 if method.family.positive else np.zeros(y.shape, dtype=bool)
    y[left_out] = np.nan
    shape = outline(y, fewest=int(problem.smoothing.free.sum()) + 2)
    present = ~np.isnan(y)
    np.copyto(y, shape.centre, where=~present)
    suspect = None
    if sites := problem.factors.get(SITE):
        flat, count = sites.flat(y - shape.centre, present)
        only_sites = (flat | (count < 2)).all(axis=0) & (count >= 2).any(axis=0)
        shape.status[only_sites & (shape.status != "constant") & (shape.status != "too_few")] = (
            "constant_within_site"
        )
        flat &= (count >= FEWEST_IN_A_FLAT_SITE) & (shape.status == "ok")
        suspect = flat[sites.codes] if flat.any() else None
    fits.status[:], fits.n[:] = shape.status, shape.n

    ok = np.flatnonzero(shape.status == "ok")
    if len(ok):
        if len(ok) < y.shape[1]:
            y, present = y.take(ok, axis=1), present.take(ok, axis=1)
            suspect = None if suspect is None else suspect.take(ok, axis=1)
        measures = Measures(y, present, shape[ok], suspect)
        fit = method.fit_block(problem, measures)
        fits[ok] = _record(problem, measures, fit)
        # What a failed fit reached is of no use, and may be all but the data themselves.
        failed = np.flatnonzero(fits.status != "ok")
        fits.estimates[failed] = Fits.blank(problem.design.structure, len(failed)).estimates
        if fit.used is not present:
            left_out[:, ok] |= present & ~fit.used
    return left_out


def _record(problem: Problem, measures: Measures, fit: BlockFit) -> Fits:
    structure, (scale, solution, used) = problem.design.structure, fit
    complete = used.all()
    n = np.full(used.shape[1], len(used)) if complete else np.count_nonzero(used, axis=0)
    if scale.bend.any():
        log_slope = np.einsum("ij,ij->j", scale.log_slope(measures.y), used)
    else:
        log_slope = -n * np.log(scale.spread)
    log_likelihood = solution.log_likelihood + log_slope
    determined = log_likelihood / n + np.log(measures.outline.spread) > DETERMINED_LOG_DENSITY
    status = np.select([determined, solution.converged], ["determined", "ok"], "not_converged")
    covariance, grouped = solution.covariance, len(structure.grouped)
    group_sd = np.exp(solution.log_variance[:, len(problem.smoothing.penalties) - grouped :] / 2)
    if structure.group is not None:
        counts = problem.factors[structure.group].counts(used).T
        good = status == "ok"
        covariance[good] = without_small_groups(covariance[good], counts[good], group_sd[good])
    return Fits(
        status=status,
        n=n,
        left_out=np.zeros_like(n),
        deviance=-2 * log_likelihood,
        edf=solution.edf @ (structure.parameter_of[:, None] == range(len(structure.predictors))),
        group_sd=group_sd,
        typical=np.column_stack([measures.outline.centre, measures.outline.spread]),
        coverage=Coverage.of(structure, problem.covariates, used),
        estimates=Estimates(scale, solution.coefficients, covariance),
    )
