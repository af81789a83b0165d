"""Norms that are tables by age: the sliding windows' centiles, and imported L, M and S."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from centile.arrays import Array, PerMeasure
from centile.distributions.base import Evaluated, PredictiveDistribution, Tiles
from centile.distributions.regression import Parametric, Scale
from centile.families import FAMILIES
from centile.families.base import HALF_LOG_2PI
from centile.families.support import POSITIVE, REAL_LINE
from centile.parallel import slices
from centile.terms.variables import AGE, Covariates

_LOWER = [1, 2, 2.5, 5, 10, 15, 20, 25, 30, 40]
CENTILES = np.array([*_LOWER, 50, *(100 - centile for centile in reversed(_LOWER))])
KNOTS = ndtri(CENTILES / 100)
TAIL_KNOTS = 7
"""Beyond the outer centiles, z goes on at its mean slope over this many: from 1 to 25.

Where a window holds a person or two that slope means nothing, so it is held to half the usual.
"""


@dataclass(frozen=True)
class CurveValues(PerMeasure):
    values: Array
    """(measures, ages, centiles), rising along the last axis."""
    people: Array
    """(measures, ages): the effective number of people behind each point."""


@dataclass(frozen=True)
class StoredCurves:
    ages: Array
    estimates: CurveValues
    moves_values: bool = False
    """Whether a new site's effects act on values. In files of format 1, they act on z."""
    family_name = "empirical"
    support = REAL_LINE

    def predict(self, covariates: Covariates, uncertain: bool) -> tuple[Tiles, int]:
        position = np.interp(covariates[AGE], self.ages, np.arange(len(self.ages)))
        before = position.astype(np.intp)
        after, share = np.minimum(before + 1, len(self.ages) - 1), position - before

        def tiles_of(measures: Array) -> Iterator[tuple[slice, PredictiveDistribution]]:
            curves = self.estimates[measures]
            stacked = np.concatenate([curves.values, curves.people[..., None]], axis=2).transpose(
                2, 1, 0
            )
            inner, outer = [TAIL_KNOTS, -1 - TAIL_KNOTS], [0, -1]
            slopes = (curves.values[..., inner] - curves.values[..., outer]) / (
                KNOTS[inner] - KNOTS[outer]
            )
            usual = np.average(
                slopes, axis=1, weights=np.repeat(curves.people[..., None], 2, axis=2)
            )
            for rows in slices(len(position), 500):
                first = stacked[:, before[rows]]
                blended = first + (stacked[:, after[rows]] - first) * share[rows, None]
                yield rows, _Interpolated(blended[:-1], blended[-1], *usual.T / 2)

        return tiles_of, 16

    @np.errstate(all="ignore")
    def smoothed(self) -> StoredCurves:
        """Shifted log-normal curves through the 15th and 85th centiles, of one skew at all ages."""
        values, people = self.estimates.values, self.estimates.people
        low, median, high = (values[..., centile == CENTILES] for centile in (15, 50, 85))
        below, above = (
            np.sum(people[..., None] * half / (high - low), axis=1, keepdims=True)
            for half in (median - low, high - median)
        )
        skew = np.log(above / below) / ndtri(0.85)
        shape = KNOTS * exprel(skew * KNOTS)
        start, end = (shape[..., centile == CENTILES] for centile in (15, 85))
        smooth = low + (high - low) * (shape - start) / (end - start)
        return StoredCurves(self.ages, CurveValues(smooth, people))

    def describe(self, measure: int) -> list[str]:
        people = self.estimates.people[measure]
        return [f"each age rests on about {people.min():.0f} to {people.max():.0f} people"]


@dataclass(frozen=True)
class _Interpolated(PredictiveDistribution):
    """z is piecewise linear in the value."""

    values: Array
    people: Array
    least_lower_slope: Array
    least_upper_slope: Array

    def _piece(self, above: Array) -> tuple[Array, Array, Array]:
        """A point on the piece above this many knots, as value and z, and dy/dz along it."""
        last = len(KNOTS) - 1
        above = np.broadcast_to(above, self.people.shape)
        anchor = np.maximum(above - 1, 0)
        other = np.select([above == 0, above > last], [TAIL_KNOTS, last - TAIL_KNOTS], above)
        start, end = (np.take_along_axis(self.values, k[None], 0)[0] for k in (anchor, other))
        least = (above == 0) * self.least_lower_slope + (above > last) * self.least_upper_slope
        slope = (end - start) / (KNOTS[other] - KNOTS[anchor])
        return start, KNOTS[anchor], np.maximum(slope, least)

    def fitted_z(self, y: Array) -> Array:
        return self.evaluate(y).z

    def fitted_quantile(self, z: Array) -> Array:
        start, knot, slope = self._piece(np.searchsorted(KNOTS, z))
        return start + slope * (z - knot)

    def standard_error(self, z: Array) -> Array:
        """That of a sample quantile."""
        z = np.clip(z, KNOTS[0], KNOTS[-1])
        return np.sqrt(ndtr(z) * ndtr(-z) / self.people) * np.exp(z * z / 2 + HALF_LOG_2PI)

    def evaluate(self, y: Array) -> Evaluated:
        start, knot, slope = self._piece(np.count_nonzero(self.values < y, axis=0))
        z = knot + (y - start) / slope
        return Evaluated(z, -z * z / 2 - HALF_LOG_2PI - np.log(slope), z, self.standard_error(z))


@dataclass(frozen=True)
class LmsValues(PerMeasure):
    values: Array
    """(measures, M, S and L, ages)"""


@dataclass(frozen=True)
class LmsTable:
    ages: Array
    estimates: LmsValues
    family_name = "bccg"
    support = POSITIVE
    widening = "unknown"

    def predict(self, covariates: Covariates, uncertain: bool) -> tuple[Tiles, int]:
        def tiles_of(measures: Array) -> Iterator[tuple[slice, PredictiveDistribution]]:
            same = Scale.identity(len(measures))
            for rows in slices(len(covariates[AGE]), 3_000):
                ages, table = covariates[AGE][rows], self.estimates.values[measures]
                along = [
                    [np.interp(ages, self.ages, curve) for curve in curves] for curves in table
                ]
                m, s, power = np.transpose(along, (1, 2, 0))
                yield (
                    rows,
                    Parametric(FAMILIES["bccg"], same, [m, np.log(s), power], {}, "unknown"),
                )

        return tiles_of, 16

    def describe(self, measure: int) -> list[str]:
        return [f"L, M and S at {len(self.ages):,} ages"]
