"""Judge a batch of histories by a course. Arrays of cells are (visits, people, measures)."""

from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.distributions.base import INTERVAL_Z
from centile.model.course import Course, t_as_z, z_as_t
from centile.model.course_ties import TiedChange, truncated
from centile.model.histories import Histories


class Changes(NamedTuple):
    """For each visit but the first."""

    spread: Array
    z_diff: Array
    z_gain: Array
    next_low: Array
    next_high: Array
    """In z."""


class _Filtered(NamedTuple):
    gains: Array
    """Each visit's surprise, over its SD."""
    means: Array
    variances: Array
    """Of each point. The kth of those after the visits knows only the first k + 2 visits."""


def last_scored(scored: Array) -> Array:
    """For each visit but the first, the latest earlier one with a score, or else the one before."""
    visit = np.arange(len(scored) - 1)[:, None, None]
    latest = np.maximum.accumulate(np.where(scored[:-1], visit, -1))
    return np.where(latest < 0, visit, latest)


@np.errstate(all="ignore")
def changes(course: Course, batch: Histories, interval: float) -> Changes:
    visits, sizes, clock, ages = len(batch.ages), course.sizes, course.clock, batch.ages
    mean, variance, covariance = _moments(course, batch, interval)
    before = last_scored(~np.isnan(batch.z))
    plain = bool(np.all(before == np.arange(visits - 1)[:, None, None]))

    def earlier(cells: Array) -> Array:
        return cells[: visits - 1] if plain else np.take_along_axis(cells, before, 0)

    def with_earlier(square: Array) -> Array:
        return np.take_along_axis(square[:, 1:visits], before[None], 0)[0]

    drift = mean[1:visits] - earlier(mean)
    spread = np.sqrt(variance[1:visits] + earlier(variance) - 2 * with_earlier(covariance))
    change = batch.z[1:] - earlier(batch.z) - drift
    if batch.tied:
        low, high = (np.array([earlier(ends), ends[1:]]) for ends in (batch.low, batch.high))
        tied = (low < high).any(axis=0) & ~np.isnan(change)
        ranges = TiedChange(low[:, tied], high[:, tied])
        change[tied] = ranges.moments(drift[tied], spread[tied] ** 2)[0]
    if plain:
        moved = batch.sites[1:] != batch.sites[:-1]
        df = sizes.degrees_of_freedom(clock.parts(ages[:-1], ages[1:], moved))
    else:
        df = with_earlier(_all_degrees_of_freedom(course, batch))
    gains, means, variances = _filtered(batch, mean, variance, covariance)
    z_diff, z_gain = t_as_z(change / spread, df), t_as_z(gains[1:], df)
    if batch.tied:
        stays = np.isneginf(low).all(axis=0) | np.isposinf(high).all(axis=0)
        z_diff[stays] = z_gain[stays] = 0
    ahead = sizes.degrees_of_freedom(clock.parts(ages[1:], ages[1:] + interval))
    reach = z_as_t(INTERVAL_Z, ahead) * np.sqrt(variances[visits:])
    return Changes(spread, z_diff, z_gain, means[visits:] - reach, means[visits:] + reach)


def line_weights(ages: Array, scored: Array) -> Array:
    """Their sum of products with the scored values is the least-squares slope."""
    # From a scored visit's own age, so that equal ages give exactly 0.
    years = ages[..., None] - np.take_along_axis(ages[..., None], scored.argmax(0)[None], 0)
    years = scored * (years - np.sum(years * scored, axis=0) / scored.sum(axis=0))
    return np.asarray(years / np.sum(years**2, axis=0))


@np.errstate(all="ignore")
def slope_z(course: Course, batch: Histories) -> Array:
    """(people, measures)"""
    scored = ~np.isnan(batch.z)
    mean, variance, covariance = _moments(course, batch)
    weights = line_weights(batch.ages, scored)
    z = batch.z
    if batch.tied:
        z = _filtered(batch, mean.copy(), variance, covariance.copy()).means
    slope = np.sum(weights * np.where(scored, z - mean, 0), axis=0)
    spread = np.sqrt(np.sum(weights * np.einsum("ijpm,jpm->ipm", covariance, weights), axis=0))
    if batch.tied:
        floor, ceiling = (np.all(np.isinf(end) | ~scored, 0) for end in (batch.low, batch.high))
        slope[floor | ceiling] = 0
    moved = (batch.sites != batch.sites[0]).any(axis=0)
    parts = course.clock.parts(batch.ages[0], batch.ages[-1], moved)
    return t_as_z(slope / spread, course.sizes.degrees_of_freedom(parts))


def thrive_step(course: Course, age: Array, z: Array, years: float, gain: Array) -> Array:
    """The z after so many years, of people with this `z_gain` since one visit. For one measure."""
    ages = np.array([age, age + years])
    mean, variance, covariance = course.moments(ages, np.zeros(ages.shape), 1)
    df = course.sizes.degrees_of_freedom(course.clock.parts(*ages))
    slope = covariance[0, 1] / variance[0]
    spread = np.sqrt(variance[1] - slope * covariance[0, 1])
    return np.asarray(mean[1] + slope * z[:, None] + z_as_t(gain[:, None], df) * spread)[:, 0]


def _all_degrees_of_freedom(course: Course, batch: Histories) -> Array:
    moved = batch.sites[:, None] != batch.sites
    parts = course.clock.parts(batch.ages[:, None], batch.ages, moved)
    return course.sizes.degrees_of_freedom(parts)


def _moments(
    course: Course, batch: Histories, interval: float | None = None
) -> tuple[Array, Array, Array]:
    """With the norm's own error. An interval adds a point that long after each later visit."""
    ages, sites, error, visits = batch.ages, batch.sites, batch.error, len(batch.ages)
    if interval is not None:
        # The norm's error goes on changing as it did since the visit before.
        pace = np.nan_to_num(np.minimum(interval / np.diff(ages, axis=0), 2))
        pace *= sites[1:] == sites[:-1]
        error = np.concatenate([error, error[1:] + pace[..., None] * np.diff(error, axis=0)])
        ages, sites = np.vstack([ages, ages[1:] + interval]), np.vstack([sites, sites[1:]])
    mean, variance, covariance = course.moments(ages, sites, visits)
    for part in (error.real.copy(), error.imag.copy()):
        covariance += part[:visits, None] * part
        variance += part * part
    return mean, variance, covariance


def _filtered(batch: Histories, mean: Array, variance: Array, covariance: Array) -> _Filtered:
    """Condition on one visit after another, in place. A range is matched by two moments."""
    visits, gains = len(batch.ages), np.empty(batch.z.shape)
    for j in range(visits):
        column, scored = covariance[j], ~np.isnan(batch.z[j])
        spread = np.sqrt(np.maximum(column[j], 1e-12))
        gains[j], learnt = (batch.z[j] - mean[j]) / spread, scored
        if batch.tied:
            ends = ((end[j] - mean[j]) / spread for end in (batch.low, batch.high))
            gains[j], left, _ = truncated(*ends)
            learnt = np.where(scored, 1 - left, 0)
        column /= spread
        column[visits : visits + max(j - 1, 0)] = 0
        mean += column * np.where(scored, gains[j], 0)
        shrunk = column * learnt
        variance -= column * shrunk
        covariance[j + 1 :] -= column[j + 1 : visits, None] * shrunk
    return _Filtered(gains, mean, variance)
