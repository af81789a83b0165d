"""The one way to test a group or a clinical score: among people alike in site, sex and age."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import stdtr, stdtrit

from centile.analysis.clinical.contrast import TINY, Contrast, Estimate
from centile.analysis.clinical.score_set import ScoreSet
from centile.analysis.clinical.statistics import Columns, natural_spline, stratified_exact_p
from centile.arrays import Array, column_means
from centile.data.cells import Labels
from centile.data.headers import usual_role
from centile.distributions.base import INTERVAL_Z
from centile.notes import warn
from centile.terms.variables import AGE, SEX, SITE

OK, TOO_FEW, NO_VARIATION = "ok", "too_few", "no_variation"
BY_SITE, BY_AGE, BY_COVARIATES = (f"confounded_with_{what}" for what in (SITE, AGE, "covariates"))
CONTROLS = "controls"
"""The status of the controls' own rows, which have no test."""
REASONS = {
    TOO_FEW: "too few people have a score",
    NO_VARIATION: "the scores do not vary",
    BY_SITE: "its sites have too few controls, so a difference could be the scanner's",
    BY_AGE: "too few controls are of its ages, so a difference could be the norm's own error",
    BY_COVARIATES: "sex or another covariate tells it from all the controls, or all but one",
}
MIN_ALIKE = 3
"""The fewest controls at a group's sites, and of its ages, who can stand for the rest."""
MAX_INFLATION = 1.5
"""Without such controls of its ages, the most that age may multiply the variance by."""
PEOPLE_A_KNOT, MAX_KNOTS = 50, 7
PEOPLE_A_STRATUM, MAX_STRATA, WIDEST_STRATUM = 25, 10, 0.2


class Comparison:
    """Tests of `x`, which is NaN for those who take no part. Outcomes are (people, measures)."""

    def __init__(
        self, scores: ScoreSet, x: Array, of_groups: bool, covariates: Sequence[Array | Labels] = ()
    ) -> None:
        self.rows, self.of_groups = np.flatnonzero(~np.isnan(x)), of_groups
        self.x, dataset = x[self.rows], scores.dataset
        # Whoever asks for a comparison of the sexes, or of sites, wants no allowance for them.
        asked = usual_role(scores.group.header) if scores.group and of_groups else None
        self.sites = scores.sites.codes[self.rows] * (asked != SITE)
        self.parts = np.array([self.x == 0, self.x == 1] if of_groups else [np.isfinite(self.x)])
        self.ages = dataset.ages[self.rows]
        sex = [dataset.sex] if dataset.sex and asked != SEX else []
        self.curve = self._filled(self._spline())
        others = [self._filled(_numbers(cells)[self.rows]) for cells in (*sex, *covariates)]
        self.covariates = np.hstack([self.curve, *others])

    @classmethod
    def of_group(
        cls, scores: ScoreSet, groups: Labels, k: int, covariates: Sequence[Array | Labels] = ()
    ) -> Comparison:
        x = np.select([groups.codes == 0, groups.codes == k], [0, 1], np.nan)
        return cls(scores, x, True, covariates)

    def _spline(self) -> Array:
        """A natural cubic spline of age. A small group draws as many knots as a large one."""
        if not (known := ~np.isnan(self.ages)).any():
            return self.ages[:, None]
        count = min(2 + (len(self.x) + 30) // PEOPLE_A_KNOT, MAX_KNOTS)
        weights = (1 / np.maximum(self.parts.sum(axis=1), 1) @ self.parts)[known]
        shares = np.linspace(0, 1, count)
        knots = np.unique(
            np.quantile(self.ages[known], shares, weights=weights, method="inverted_cdf")
        )
        return natural_spline(self.ages, knots)

    def _filled(self, columns: Array) -> Array:
        """Those who lack a covariate get their own mean. If a whole group does, it is unused."""
        missing = np.isnan(columns).any(axis=1)
        if not (self.parts & ~missing).any(axis=1).all():
            if not missing.all():
                warn(
                    "confounded",
                    "A whole group lacks sex, age or a covariate, so no test allows for that.",
                )
            return columns[:, :0]
        known = columns[~missing]
        scaled = np.nan_to_num(columns - known.mean(axis=0)) / (np.abs(known).max(initial=0) or 1)
        return np.column_stack([scaled, missing]) if missing.any() else scaled

    def _contrasts(self, y: Array) -> Iterator[tuple[Array, Array, Contrast | str]]:
        """Measures that the same people have share a contrast, or the reason that there is none."""
        present, alike = np.isfinite(y), defaultdict(list)
        for column, pattern in enumerate(np.packbits(present, axis=0).T):
            alike[pattern.tobytes()].append(column)
        for columns in alike.values():
            rows = np.flatnonzero(present[:, columns[0]])
            yield rows, np.array(columns), self._contrast(rows)

    def _contrast(self, rows: Array) -> Contrast | str:
        x, sites, parts = self.x[rows], self.sites[rows], self.parts[:, rows]
        if parts.sum(axis=1).min() < 2:
            return TOO_FEW
        if np.ptp(x) == 0:
            return NO_VARIATION
        contrast, least = Contrast(x, sites, self.covariates[rows]), TINY * len(x) * x.var()
        if contrast.within_sites < least or (self.of_groups and _apart_in_site(sites, *parts)):
            return BY_SITE
        if contrast.residual_df < 1:
            return TOO_FEW
        if len(set((parts & np.isfinite(self.ages[rows])).any(axis=1))) > 1:
            return BY_AGE
        if self.of_groups and self.curve.size and _apart_in_age(self.ages[rows], *parts):
            least = contrast.within_sites / MAX_INFLATION
        if (
            contrast.information < least
            and Contrast(x, sites, self.curve[rows]).information < least
        ):
            return BY_AGE
        # Someone who is fitted exactly shows no spread, so the effect must not rest on them.
        alone = np.sum(contrast.x[contrast.leverage > 1 - 1e-6] ** 2) > 1e-6 * contrast.information
        return (
            BY_COVARIATES if alone or contrast.information < TINY * len(x) * x.var() else contrast
        )

    def weights(self, people: int) -> Array:
        """In proportion to each person's part in the effect, if nobody lacked a score."""
        weights = np.zeros(people)
        weights[self.rows] = Contrast(self.x, self.sites, self.covariates).x
        return weights

    @np.errstate(all="ignore")
    def test(self, y: Array, guarded: Array | bool = False) -> Columns:
        """The effect on each outcome. Those that are tied or skewed should be `guarded`."""
        y, guarded = y[self.rows], np.broadcast_to(guarded, y.shape[1])
        found, status = np.full((len(Estimate._fields), y.shape[1]), np.nan), _all_ok(y)
        for rows, columns, contrast in self._contrasts(y):
            if isinstance(contrast, str):
                status[columns] = contrast
            else:
                block = y[np.ix_(rows, columns)].astype(float, copy=False)
                found[:, columns] = contrast.estimate(block, self.parts[:, rows], guarded[columns])
        status[flat := found[1] <= TINY * found[3]] = NO_VARIATION
        effect, error, df, sd, r = np.where(flat, np.nan, found)
        t, reach = effect / error, stdtrit(df, 0.975) * error
        table = {"effect": effect, "low": effect - reach, "high": effect + reach, "t": t}
        return table | {"p": 2 * stdtr(df, -np.abs(t)), "sd": sd, "r": r, "status": status}

    def test_counts(self, y: Array) -> Columns:
        """Of whole numbers that are mostly zero. That all are equal is a result, with p of 1."""
        found = self.test(y, guarded=True)
        flat = found["status"] == NO_VARIATION
        found["status"][flat], found["p"][flat] = OK, 1
        return found

    def test_marks(self, y: Array) -> Columns:
        """Of outcomes that are 0 or 1. They may be too rare for a t, so the test is exact."""
        y, status = y[self.rows], _all_ok(y)
        for _, columns, contrast in self._contrasts(y):
            if isinstance(contrast, str):
                status[columns] = contrast
        p = stratified_exact_p(y, self.x == 1, self._strata())
        return {"p": np.where(status == OK, p, np.nan), "status": status}

    def _strata(self) -> Array:
        """Each site is cut by how well age and sex predict the group: a propensity score."""
        propensity = np.round(self.x - Contrast(self.x, self.sites, self.covariates).x, 9)
        strata = self.sites * 4 * MAX_STRATA
        for site in np.unique(self.sites):
            own = propensity[here := self.sites == site]
            count = int(np.clip(len(own) // PEOPLE_A_STRATUM, 1, MAX_STRATA))
            even = np.linspace(0, 1, 1 + min(int(np.ptp(own) / WIDEST_STRATUM) + 1, MAX_STRATA))[
                1:-1
            ]
            edges = np.union1d(
                np.quantile(own, np.arange(1, count) / count), own.min() + even * np.ptp(own)
            )
            strata[here] += np.searchsorted(edges, own)
        return np.asarray(strata)

    @np.errstate(all="ignore")
    def shifts(self, z: Array, tied: Array | bool = False) -> Columns:
        """The plain difference of means, and then the adjusted one with its test and Cohen's d."""
        controls, group = (z[self.rows[part]] for part in self.parts)
        found, (m, n) = (
            self.test(z, tied),
            (np.isfinite(own).sum(axis=0) for own in (controls, group)),
        )
        d = found["effect"] / found["sd"]
        reach = np.hypot(found["high"] / found["sd"] - d, INTERVAL_Z * d / np.sqrt(2 * (n + m)))
        return {
            "n": n,
            "shift": column_means(group) - column_means(controls),
            "adjusted_shift": found["effect"],
            "low": found["low"],
            "high": found["high"],
            "d": d,
            "d_low": d - reach,
            "d_high": d + reach,
        } | {name: found[name] for name in ("t", "p", "status")}


def _all_ok(y: Array) -> Array:
    return np.full(y.shape[1], OK, dtype=object)


def _numbers(cells: Array | Labels) -> Array:
    if not isinstance(cells, Labels):
        return cells[:, None]
    codes = cells.codes[:, None]
    return np.where(codes < 0, np.nan, codes == np.arange(len(cells.names)))


def _apart_in_site(sites: Array, controls: Array, group: Array) -> bool:
    beside = np.isin(sites[controls], sites[group]).sum()
    return bool(
        beside < min(MIN_ALIKE, controls.sum()) or np.isin(sites[group], sites[controls]).sum() < 2
    )


def _apart_in_age(ages: Array, controls: Array, group: Array) -> bool:
    """From the bulk of the group, since one young patient does not make the rest young."""
    if np.isnan(ages[group]).all():
        return True
    near = (np.nanmax(ages) - np.nanmin(ages)) / 30
    youngest, oldest = np.nanquantile(ages[group], [0.1, 0.9]) + np.array([-near, near])
    return bool(np.sum(controls & (ages >= youngest) & (ages <= oldest)) < MIN_ALIKE)
