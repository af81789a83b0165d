"""A fit's check of itself, on the z-scores of a sample of its own people.

A check fails only if the fault is both gross and certain. Every model is a little wrong, which a
large sample makes certain; and a small sample can look grossly wrong by chance.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import bdtrc, ndtr, ndtri, rel_entr

from centile.arrays import Array, column_sums, spaced
from centile.distributions.base import PredictiveDistribution, Predicts, Tiles
from centile.distributions.bounded import Bounded
from centile.distributions.regression import Regression, predict_panels
from centile.methods.base import Stratum
from centile.methods.screening import MIN_PEOPLE
from centile.solver.design import Design
from centile.terms.variables import AGE, Covariates, row_count, take

CHECKS = ("lower tail", "upper tail", "spread across age", "many outliers")
SAMPLE_ROWS, SPARSE_ROWS = 3_000, 500
STEP, TAIL_Z, OUTER_Z = 0.5, 1.5, 2.0
CUTS = np.arange(-OUTER_Z, OUTER_Z + STEP, STEP)
AGE_GROUPS = 4
MAX_Z_ERROR, MAX_SPREAD_RATIO = 0.5, 1.5
SHAPE_DEVIANCE, SPREAD_DEVIANCE = 33.0, 20.0
"""Chi-squared passes these about once in 10,000 times: on the 9 df of the bins between the cuts,
and on 1 df in any of the age groups, with some allowance for their small counts."""
TAIL_DEVIANCE = 6.6
"""Passed once in 100 times."""
MAX_OUTLIERS, FEW_OUTLIERS, CHANCE = 0.1, 0.05, 1e-3


class Sample:
    """People who are spread evenly over some rows of a stratum."""

    def __init__(self, covariates: Covariates, rows: Array) -> None:
        self.covariates, self.rows = covariates, spaced(rows, SAMPLE_ROWS)
        self.people = take(covariates, self.rows)
        self._design: Design | None = None

    @cached_property
    def groups(self) -> Array:
        return age_groups(self.people[AGE])

    def check(
        self, norm: Predicts, y: Array, used: Array, n: Array, edf: Array
    ) -> tuple[Array, Array]:
        """The adjusted share of variance explained, and the `failed_checks` of the used cells.

        `y` and `used` have all of the stratum's rows, and `edf` is the location's.
        """
        left = 1 - np.nan_to_num(edf, nan=1) / n
        share, failed = self._check(norm, y, used, left, np.arange(y.shape[1]))
        if len(self.rows) < row_count(self.covariates):
            # A measure that few people have may be all but absent from the shared sample.
            seen = np.count_nonzero(used[self.rows], axis=0)
            for k in np.flatnonzero((seen < np.minimum(n, SPARSE_ROWS)) & (n >= MIN_PEOPLE))[
                :, None
            ]:
                own = Sample(self.covariates, np.flatnonzero(used[:, k]))
                share[k], failed[k] = own._check(norm, y[:, k], used[:, k], left[k], k)
        adjusted = 1 - (1 - share) * (n - 1) / (n * left)
        return np.clip(np.nan_to_num(adjusted), 0, 1), failed

    def _check(
        self, norm: Predicts, y: Array, used: Array, left: Array, measures: Array
    ) -> tuple[Array, Array]:
        if len(self.rows) < len(y):
            y, used = y[self.rows], used[self.rows]
        z, median = np.empty(y.shape), np.empty(y.shape)
        for run, tile in self._tiles(norm)(measures):
            z[run], median[run] = placed(tile, y[run])
        # A fit lies closer to its own people than to new ones.
        z /= np.sqrt(left)
        z[~used] = np.nan
        return _squared_correlation(y, median, used), failed_checks(z, self.groups)

    def _tiles(self, norm: Predicts) -> Tiles:
        if not isinstance(norm, Regression):
            return norm.predict(self.people, uncertain=False)[0]
        if self._design is None or self._design.structure is not norm.structure:
            self._design = Design(norm.structure, self.people, with_products=False)
        design = self._design
        return lambda some: predict_panels(norm.family, design, norm.estimates[some], "none", False)


def placed(tile: PredictiveDistribution, y: Array) -> tuple[Array, Array]:
    """The values' z, which is standard normal if the fit is right, and their medians."""
    median = tile.fitted_quantile(np.zeros(()))
    if isinstance(tile, Bounded):
        return tile.z_within(y, np.random.default_rng(0).random(y.shape), fitted=True), median
    return tile.rough_z(y), median


def _squared_correlation(a: Array, b: Array, used: Array) -> Array:
    unused = np.flatnonzero(~used)
    n, parts = len(a) - np.bincount(unused % a.shape[1], minlength=a.shape[1]), []
    for part in (a.copy(), b.copy()):
        part.put(unused, 0.0)
        part -= column_sums(part) / n
        part.put(unused, 0.0)
        parts.append(part)
    a, b = parts
    return column_sums(a * b) ** 2 / (column_sums(a * a) * column_sums(b * b))


def age_groups(ages: Array) -> Array:
    """Codes for quarters of the people. Those of one age stay together."""
    return np.searchsorted(np.quantile(ages, np.arange(1, AGE_GROUPS) / AGE_GROUPS), ages)


@np.errstate(all="ignore")
def failed_checks(z: Array, groups: Array) -> Array:
    """(measures, CHECKS), from z as (rows, measures) with NaN for unused cells, and `age_groups`.

    The last check is left to `with_verdict`.
    """
    by_age = _histograms(z, groups)
    counts, failed = by_age.sum(axis=1), np.zeros((z.shape[1], len(CHECKS)), dtype=bool)
    n, expected = counts.sum(axis=1, keepdims=True), np.diff(ndtr([-np.inf, *CUTS, np.inf]))
    certain = 2 * rel_entr(counts, n * expected).sum(axis=1) > SHAPE_DEVIANCE
    below = counts.cumsum(axis=1)[:, :-1]
    gross = np.abs(ndtri(below / n) - CUTS) > MAX_Z_ERROR
    # The whole histogram has the power, but a tail is blamed only on evidence of its own.
    gross &= _deviance(below, n, ndtr(CUTS)) > TAIL_DEVIANCE
    failed[:, 0] = certain & gross[:, CUTS <= -TAIL_Z].any(axis=1)
    failed[:, 1] = certain & gross[:, CUTS >= TAIL_Z].any(axis=1)

    # The share of z between -1 and 1 gives a spread that no outlier can sway.
    middle = np.flatnonzero((CUTS > -1) & (CUTS <= 1))
    n, within, share = by_age.sum(axis=2), by_age[..., middle].sum(axis=2), expected[middle].sum()
    gross = np.abs(np.log(ndtri((1 + within / n) / 2))) > np.log(MAX_SPREAD_RATIO)
    failed[:, 2] = (gross & (_deviance(within, n, share) > SPREAD_DEVIANCE)).any(axis=1)
    return failed


def _deviance(count: Array, n: Array, share: Array) -> Array:
    """Of a binomial count."""
    return 2 * (rel_entr(count, n * share) + rel_entr(n - count, n * (1 - share)))


def _histograms(z: Array, groups: Array) -> Array:
    """(measures, age groups, bins between the cuts)"""
    measures, bins = z.shape[1], len(CUTS) + 1
    position = z / STEP
    position += bins / 2
    np.clip(position, 0, bins - 1, out=position)
    # NaN survives the clip, and gets a last bin of its own here.
    codes = np.fmin(position, bins, out=position).astype(np.intp)
    codes += groups[:, None] * (bins + 1)
    codes += np.arange(measures) * (AGE_GROUPS * (bins + 1))
    counts = np.bincount(codes.ravel(), minlength=measures * AGE_GROUPS * (bins + 1))
    return counts.reshape(measures, AGE_GROUPS, -1)[..., :bins]


def with_verdict(stratum: Stratum, strict: bool) -> Stratum:
    """Once all outliers are out: too many of them are a second group, which the fit ignores.

    If `strict`, a measure that failed any check becomes `poor_fit`.
    """
    statistics = stratum.statistics
    outliers = statistics.in_people(statistics.left_out - statistics.set_aside)
    failed = statistics.failed.copy()
    n = statistics.n + outliers
    failed[:, -1] = (outliers > MAX_OUTLIERS * n) & (bdtrc(outliers - 1, n, FEW_OUTLIERS) < CHANCE)
    failed &= (statistics.status == "ok")[:, None]
    poor = failed.any(axis=1) & strict
    statistics = replace(
        statistics,
        failed=failed,
        status=np.where(poor, "poor_fit", statistics.status),
        deviance=np.where(poor, np.nan, statistics.deviance),
        edf=np.where(np.expand_dims(poor, 1), np.nan, statistics.edf),
    )
    return replace(stratum, statistics=statistics)
