"""Run a method over all measures, stratum by stratum and block by block."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from centile.arrays import Array, all_present
from centile.distributions.bounded import BoundedNorm
from centile.errors import InputError
from centile.methods.base import FitStatistics, Measures, Method, Setup, Stratum, Training
from centile.methods.coverage import Coverage, with_sexes
from centile.methods.preparation import Preparation, Scans, Steps, learn_preparation
from centile.methods.screening import MIN_PEOPLE, MeasureSummary, floor_shares, summarise
from centile.methods.self_check import Sample
from centile.parallel import Workers, slices, tuned_for_small_arrays
from centile.solver.design import LANES
from centile.terms.groups import Groups
from centile.terms.variables import SITE, Covariates, levels_of, row_count, take
from centile.terms.weights import EQUAL

MIN_IN_A_FLAT_SITE = 5
LONG_WORK_CELLS = 150_000
DETERMINED_LOG_DENSITY = 7.0
"""A mean log density this far above the raw spread's means that nothing is left to model."""
MAX_STRATA = 50
MAX_OUT_OF_SUPPORT = 0.05


class LeftOut(NamedTuple):
    """Cells that were present but not used."""

    rows: Array
    measures: Array
    values: Array
    reasons: Array


class Fitted(NamedTuple):
    preparation: Preparation
    strata: tuple[Stratum, ...]
    averaged: tuple[str, ...]
    setup: Setup
    left_out: LeftOut
    residuals: Array | None
    """Of all rows and measures, if the method gives any. See `BlockFit`."""


def run_method(
    method: Method[Any],
    steps: Steps,
    by: str | None,
    training: Training,
    workers: Workers,
    scans: Scans | None = None,
) -> Fitted:
    covariates, variables, _, measures, *_ = training
    if len(levels := training.strata(by)) > MAX_STRATA:
        raise InputError(f"by= takes up to {MAX_STRATA} levels, and '{by}' has {len(levels)}.")
    modelled = {
        name: variables[name] for name in method.columns() if name in variables and name != by
    }

    strata, cells, residuals = [], list[LeftOut](), None
    with tuned_for_small_arrays():
        preparation = learn_preparation(steps, training, scans)
        for rows in levels:
            setup = method.set_up(stratum := take(covariates, rows), modelled)
            job = _Job(method, setup, preparation, stratum, training, rows)
            long = measures * setup.work > LONG_WORK_CELLS or workers.cluster is not None
            blocks = slices(measures, setup.block_size, LANES)
            done = workers.map(job.fit, blocks, "Fitting", long)
            estimates, statistics, left_out, parts = zip(*done, strict=True)
            norm = method.norm(setup, estimates[0].concatenate(estimates))
            ranges = with_sexes(variables, setup.own_curves)
            strata.append(Stratum(norm, FitStatistics.concatenate(statistics), ranges))
            cells += left_out
            for block, part in zip(blocks, parts, strict=True):
                if part is not None:
                    if residuals is None:
                        residuals = np.zeros((row_count(covariates), measures), part.dtype)
                    residuals[rows if by else slice(None), block] = part
    unused = LeftOut(*map(np.concatenate, zip(*cells, strict=True)))
    averaged = tuple(sorted(name for name in setup.averaged if name in variables and name != by))
    return Fitted(preparation, tuple(strata), averaged, setup, unused, residuals)


@dataclass
class _Job:
    """One stratum's fit."""

    method: Method[Any]
    setup: Setup
    preparation: Preparation
    covariates: Covariates
    training: Training
    rows: Array

    def __post_init__(self) -> None:
        self.variables, self.values = self.training.variables, self.training.values
        self.weights = self.training.weights.take(self.rows)
        count = len(levels_of(self.variables, SITE))
        self.sites = Groups(self.covariates[SITE], count) if count else None
        self.coverage = self._coverage(all_present(len(self.rows)))
        self.sample = Sample(self.covariates, np.arange(len(self.rows)))

    def _coverage(self, used: Array) -> Coverage:
        return Coverage.of(
            self.variables, self.setup.own_curves, self.covariates, used, self.weights
        )

    @np.errstate(all="ignore")
    def fit(self, block: slice) -> tuple[Any, FitStatistics, LeftOut, Array | None]:
        raw = self.values(block)
        raw = raw if len(raw) == len(self.rows) else raw[self.rows]
        y, log_scale = self.preparation.reference_values(self.covariates, block, raw)
        inside, support = ~np.isnan(y), self.method.support
        if support.bounded:
            y[support.excludes(y)] = np.nan
        if (bounds := self.training.bounds) is not None:
            y[(bounds := bounds[block]).outside(y)] = np.nan
        summary, used = summarise(y, self.setup.min_values, bounds is not None), ~np.isnan(y)
        weights = self.weights
        if weights is not EQUAL:
            summary.n[:], size = weights.people(used), np.rint(weights.cells(used).sum(axis=0))
            summary.status[size < max(self.setup.min_values, MIN_PEOPLE)] = "too_few"
        if support.bounded:
            # The centiles of only the values within it would be those of other people.
            lost = np.count_nonzero(inside & ~used, axis=0)
            many = lost > np.maximum(MAX_OUT_OF_SUPPORT * inside.sum(axis=0), 3)
            summary.status[many] = support.status
        before = summary
        if self.preparation.steps or self.preparation.fences or support.bounded:
            before = summarise(raw, 0)
            np.copyto(summary.status, before.status, where=before.status != "ok")
        if self.training.refused is not None:
            summary.status[self.training.refused[block]] = "needs_auto"
        possible = used.copy()
        if not used.all():
            np.copyto(y, summary.centre, where=~used)
        flat = self._screen_sites(y, used, summary)
        suspect = flat = flat if bounds is None else None  # A whole site may well be at a bound.
        raw_y, m, ok = y, y.shape[1], np.flatnonzero(summary.status == "ok")
        status, estimates = summary.status, self.method.blank(self.setup, m)
        deviance, edf, details = np.full(m, np.nan), np.full((m, 4), np.nan), np.full(m, "", object)
        residuals = None
        if len(ok):
            y, present = y if bounds is None else bounds.intervals(y), possible
            if len(ok) < m:
                y, present = y.take(ok, axis=1), present.take(ok, axis=1)
                suspect = None if suspect is None else suspect.take(ok, axis=1)
            fit = self.method.fit_block(
                self.setup, Measures(y, present, summary[ok], suspect, weights)
            )
            if fit.used is not present:
                used[:, ok] = fit.used
                summary.n[ok] = weights.people(fit.used)
            worth = weights.cells(fit.used)
            size = summary.n[ok] if weights is EQUAL else worth.sum(axis=0)
            density = fit.log_likelihood / size + np.log(summary.spread[ok])
            if bounds is not None:
                exact = fit.used & (y[..., 0] == y[..., 1]) & np.isfinite(y[..., 0])
                slopes = bounds[ok].log_slope(raw_y[:, ok])
                fit.log_likelihood[:] += np.sum(slopes * worth, axis=0, where=exact)
                density[:] = 0
            good = fit.converged & (density <= DETERMINED_LOG_DENSITY)
            status[ok] = np.select(
                [good, density > DETERMINED_LOG_DENSITY], ["ok", "determined"], "not_converged"
            )
            # What a failed fit reached is of no use, and may be all but the data themselves.
            kept = ok[good]
            estimates[kept] = fit.estimates if good.all() else fit.estimates[good]
            deviance[kept] = -2 * fit.log_likelihood[good]
            edf[kept] = fit.edf[good]
            details[ok] = fit.details
            residuals = fit.residuals
            if fit.residuals is not None and len(kept) < m:
                residuals = np.zeros(raw.shape, fit.residuals.dtype)
                residuals[:, kept] = fit.residuals[:, good]
        if self.preparation.steps:
            deviance += 2 * np.sum(log_scale * weights.cells(used), axis=0)

        complete = used.all()
        raw[:, status == "needs_auto"] = np.nan  # Nothing is left out of a fit that is not made.
        cells = np.flatnonzero([] if complete else ~used & ~np.isnan(raw))
        rows, columns = np.divmod(cells, m)
        reasons = np.select(
            [possible.take(cells), inside.take(cells)], ["gross_error", "out_of_support"], "outlier"
        )
        coverage = self.coverage[np.zeros(m, dtype=np.intp)]
        if not complete:
            partial = np.flatnonzero(~used.all(axis=0))
            coverage[partial] = self._coverage(used[:, partial])
        typical = np.nan_to_num(np.column_stack([summary.centre, summary.spread]))
        left_out = np.bincount(columns, minlength=m)
        counts = status, summary.n, left_out, deviance, edf, details.astype(str)
        judged = possible.take(cells) & (True if flat is None else ~flat.take(cells))
        set_aside = np.bincount(columns[~judged], minlength=m)
        norm = self.method.norm(self.setup, estimates)
        checked = self.sample.check(
            norm if bounds is None else BoundedNorm(norm, bounds),
            raw_y,
            weights.drawn(used),
            summary.n,
            edf[:, 0],
        )
        floors = floor_shares(raw, before)
        scans = summary.n if weights is EQUAL else np.count_nonzero(used, axis=0)
        if len(spoilt := np.flatnonzero(left_out > 0.01 * scans)):
            kept_values = np.where(used[:, spoilt], raw[:, spoilt], np.nan)
            floors[spoilt] = floor_shares(kept_values, summarise(kept_values, 0))
        statistics = FitStatistics(*counts, typical, coverage, floors, *checked, set_aside, scans)
        unused = LeftOut(self.rows[rows], columns + block.start, raw.take(cells), reasons)
        return estimates, statistics, unused, residuals

    def _screen_sites(self, y: Array, present: Array, summary: MeasureSummary) -> Array | None:
        """Mark measures that vary only between sites. Returns the cells of other flat sites."""
        if self.sites is None:
            return None
        flat, count = self.sites.flat(y - summary.centre, present)
        if self.weights is not EQUAL:
            count = self.weights.people_in(self.sites, present)
        only_sites = (flat | (count < 2)).all(axis=0) & (count >= 2).any(axis=0)
        varies = (summary.status != "constant") & (summary.status != "too_few")
        summary.status[only_sites & varies] = "constant_within_site"
        flat &= (count >= MIN_IN_A_FLAT_SITE) & (summary.status == "ok")
        return flat[self.sites.codes] if flat.any() else None
