"""Where each measure had reference values, which can be less than the cohort as a whole covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from centile.arrays import UNKNOWN, Array, PerMeasure
from centile.terms.groups import Groups
from centile.terms.support import supported
from centile.terms.variables import AGE, SEX, SITE, Covariates, Factor, Numeric, Variables, age_of
from centile.terms.weights import EQUAL, Weights, whole_counts

OwnCurves = tuple[tuple[str, str], ...]
"""Each number and factor for which every level has a curve of its own."""

AGE_BANDS = 10
STEPS = 200
"""Limits move in steps of this share of the range, so that they give away no one's value."""
OWN_CURVE_MARGIN = 0.1
"""How much further a level with a curve of its own may be from its own people, as a share."""
SHARED_CURVE_MARGIN = 0.25
MIN_IN_A_LEVEL = 5


@dataclass(frozen=True)
class Coverage(PerMeasure):
    limits: Array
    """(measures, ranges, 2): for each number, overall and then in each level that has a curve."""
    seen: Array
    """(measures, the levels of all factors)"""
    thin: Array = UNKNOWN
    """(measures, ranges, STEPS): the steps within the limits that have too few people near."""
    ages: Array = UNKNOWN
    """(measures, AGE_BANDS): the people in equal bands of age."""

    @classmethod
    def everywhere(cls, variables: Variables, own_curves: OwnCurves, measures: int) -> Coverage:
        limits = [
            (variable.low, variable.high) for _, variable, _, _ in _ranges(variables, own_curves)
        ]
        levels = sum(len(variable.levels) for _, variable, _ in _factors(variables))
        return cls(np.tile(limits, (measures, 1, 1)), np.ones((measures, levels), dtype=bool))

    @classmethod
    def of(
        cls,
        variables: Variables,
        curves: OwnCurves,
        covariates: Covariates,
        used: Array,
        weights: Weights = EQUAL,
    ) -> Coverage:
        """Its ranges are those of `with_sexes`."""
        own_curves = with_sexes(variables, curves)
        coverage, thin = cls.everywhere(variables, own_curves, used.shape[1]), []
        for name, factor, place in _factors(variables):
            counts = weights.people_in(Groups(covariates[name], len(factor.levels)), used).T
            # A small site borrows from the others, but one man cannot stand for all men.
            least = np.minimum(counts.sum(axis=1, keepdims=True) / 50, MIN_IN_A_LEVEL) * (
                name != SITE
            )
            coverage.seen[:, place] = counts > np.maximum(least - 1, 0)
        for limits, (name, variable, by, level) in zip(
            coverage.limits.swapaxes(0, 1), _ranges(variables, own_curves), strict=True
        ):
            x, span = covariates[name][:, None], variable.high - variable.low
            inside = used if by is None else used & (covariates[by] == level)[:, None]
            first = np.where(inside, x, x.max()).min(axis=0)
            last = np.where(inside, x, x.min()).max(axis=0)
            share = OWN_CURVE_MARGIN if (name, by) in curves else SHARED_CURVE_MARGIN
            step, margin = span / STEPS or 1.0, 0 if by is None else share * span
            limits[:, 0] += np.maximum(first - variable.minimum - margin, 0) // step * step
            limits[:, 1] -= np.maximum(variable.maximum - last - margin, 0) // step * step
            worth = weights.near(covariates[name], inside)
            counts = Groups(_step_of(variable, covariates[name]), STEPS).counts(worth).T
            thin.append(_thin(variable, name == AGE, counts, margin))
        age = age_of(variables)
        bands = np.digitize(covariates[AGE], age.edges(AGE_BANDS)[1:-1])
        ages = whole_counts(Groups(bands, AGE_BANDS).counts(weights.shares(used)).T)
        return replace(coverage, thin=np.stack(thin, axis=1), ages=ages)

    def with_gaps_of(self, bands: Sequence[int], variables: Variables, own: OwnCurves) -> Coverage:
        """For an older file, which has only the people in each band of age."""
        age, names = age_of(variables), [name for name, *_ in _ranges(variables, own)]
        total = np.interp(
            np.linspace(age.low, age.high, STEPS + 1), age.edges(len(bands)), np.cumsum([0, *bands])
        )
        thin = np.zeros((self.count, len(names), STEPS), dtype=bool)
        thin[:, names.index(AGE)] = _thin(age, True, np.diff(total)[None], 0)
        return replace(self, thin=thin)

    def age_span(self, variables: Variables, own_curves: OwnCurves) -> Array:
        """(measures, 2): the youngest and the oldest age that is scored."""
        k = [name for name, *_ in _ranges(variables, own_curves)].index(AGE)
        age, span = age_of(variables), self.limits[:, k].copy()
        if self.thin.size:
            edges, inside = np.linspace(age.low, age.high, STEPS + 1), ~self.thin[:, k]
            span[:, 0] = np.maximum(span[:, 0], edges[inside.argmax(axis=1)])
            span[:, 1] = np.minimum(span[:, 1], edges[STEPS - inside[:, ::-1].argmax(axis=1)])
        return span

    def levels_seen(self, variables: Variables, name: str) -> Array:
        """(measures, levels). A variable that is absent has no levels."""
        places = {factor: place for factor, _, place in _factors(variables)}
        return self.seen[:, places.get(name, slice(0, 0))]

    def gaps(
        self, variables: Variables, own_curves: OwnCurves, covariates: Covariates
    ) -> Iterator[tuple[str, Array]]:
        """For each variable that some measure covers in part, the cells that it leaves out."""
        for name, _, place in _factors(variables):
            if not self.seen[:, place].all():
                codes = covariates[name]
                yield name, ~self.seen[:, place].T[codes] & (codes >= 0)[:, None]
        for k, (name, variable, by, level) in enumerate(_ranges(variables, own_curves)):
            (low, high), thin = self.limits[:, k].T, self.thin[:, k : k + 1]
            if np.any(low > variable.low) or np.any(high < variable.high) or thin.any():
                outside = (covariates[name][:, None] < low) | (covariates[name][:, None] > high)
                if thin.any():
                    outside |= thin[:, 0].T[_step_of(variable, covariates[name])]
                yield name, outside if by is None else outside & (covariates[by] == level)[:, None]


def with_sexes(variables: Variables, own_curves: OwnCurves) -> OwnCurves:
    """The sexes may age differently, so each has its own ages even where they share a curve."""
    return tuple(sorted({*own_curves, *[(AGE, SEX)] * (SEX in variables)}))


def _step_of(variable: Numeric, values: Array) -> Array:
    share = (values - variable.low) / (variable.high - variable.low or 1)
    return np.clip(share * STEPS, 0, STEPS - 1).astype(np.intp)


def _thin(variable: Numeric, is_age: bool, counts: Array, margin: float) -> Array:
    """From (measures, STEPS) counts. Each stretch gets the margins that the whole range has."""
    step, index = (variable.high - variable.low) / STEPS or 1.0, np.arange(STEPS)
    enough = np.cumsum(supported(variable.low + step * (index + 0.5), counts, is_age), axis=1)
    enough = np.column_stack([np.zeros(len(enough)), enough])
    # The limits hold the two ends exactly, so these may reach a little further.
    below, above = (
        int((reach + margin) / step) + 3
        for reach in (variable.minimum - variable.low, variable.high - variable.maximum)
    )
    near = enough[:, np.minimum(index + below + 1, STEPS)] - enough[:, np.maximum(index - above, 0)]
    return np.asarray(near == 0)


def _factors(variables: Variables) -> Iterator[tuple[str, Factor, slice]]:
    start = 0
    for name, variable in variables.items():
        if isinstance(variable, Factor):
            yield name, variable, slice(start, start + len(variable.levels))
            start += len(variable.levels)


def _ranges(
    variables: Variables, own_curves: OwnCurves
) -> Iterator[tuple[str, Numeric, str | None, int]]:
    for name, variable in variables.items():
        if isinstance(variable, Numeric):
            yield name, variable, None, 0
            for by, factor, _ in _factors(variables):
                levels = len(factor.levels) if (name, by) in own_curves else 0
                yield from ((name, variable, by, level) for level in range(levels))
