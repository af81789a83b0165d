"""A healthy person's course in z, as a Gaussian process in age. It sees arrays only.

See "Change" in docs/mathematics.md.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import boxcox

from centile.arrays import Array, PerMeasure

NOISE, SCANNER, WANDERING = 0, 1, slice(2, 6)
"""The places of the parts of the variance."""
WAVES = np.arange(1, 7)
"""Of the sines in age that the shared drift may bend by."""
PARTS, DRIFTS = 6, 2 + len(WAVES)
SLOWER = 4.0
GESTATION = 0.75
LONGEST_GAP = 2.0
"""Change grows with time, so a gap may be this many times the longest that was seen."""
LEAST_LASTING = 0.05
MIN_CONTROLS = 5


@dataclass(frozen=True)
class Clock:
    """What depends on age: how fast people change places, and how noisy a scan is."""

    gap: float
    """The usual years between visits."""
    youngest: float
    middle: float
    oldest: float
    """Of the ages that were seen, but for the rare ones at each end."""
    power: float = 1.0
    young_noise: float = 0.0
    old_noise: float = 0.0
    """The logs of the noise of a scan at the two ends, over that at the middle."""

    def noise(self, ages: Array) -> Array:
        way = np.interp(ages, [self.youngest, self.middle, self.oldest], [-1, 0, 1])
        return np.exp(np.where(way < 0, self.young_noise, self.old_noise) * way**2)

    def time(self, ages: Array) -> Array:
        """In usual gaps. Beyond the ages that were seen, it keeps its pace."""
        inside, origin = np.clip(ages, self.youngest, self.oldest), min(self.youngest, 0)
        unit = self.middle - origin + GESTATION
        x = (inside - origin + GESTATION) / unit
        warped = unit * boxcox(x, self.power) + (ages - inside) * x ** (self.power - 1)
        return np.asarray(warped / (self.gap or 1))

    def parts(self, before: Array, after: Array, moved: Array | bool = False) -> Array:
        """(..., PARTS): what each part of the variance is multiplied by, for two scans."""
        h = np.abs(self.time(after) - self.time(before))
        noise = (self.noise(before) + self.noise(after)) / 2
        passing = -np.expm1(-h), -np.expm1(-h / SLOWER)
        return np.stack(np.broadcast_arrays(noise, moved, *passing, h, h * h), axis=-1)

    def drifts(self, before: Array, after: Array, from_first: Array) -> Array:
        """(..., DRIFTS): the time between two visits, a step after the first, and waves in age."""
        ends = [self.youngest, self.oldest + 1e-9]
        a, b = (np.sin(np.interp(t, ends, [0, np.pi])[..., None] * WAVES) for t in (before, after))
        line = np.stack(np.broadcast_arrays((after - before) / (self.gap or 1), from_first), -1)
        return np.concatenate([line, b - a], axis=-1)


@dataclass(frozen=True)
class Sizes(PerMeasure):
    people: Array
    variances: Array
    """(measures, PARTS)"""
    log_covariance: Array
    """Of the logs of those."""
    drift: Array
    """(measures, DRIFTS): what all share."""
    drift_covariance: Array
    pull: Array
    """1 if z keeps its variance as people are followed, and near 0 if they fan out."""

    @property
    def lasting(self) -> Array:
        """The variance of z that is not the noise of one scan."""
        return np.maximum(1 - self.variances[:, NOISE], LEAST_LASTING)

    def wandering(self, parts: Array) -> Array:
        """(..., measures): half the variance of true change."""
        sill = self.lasting / self.pull**2
        rates = -self.variances[:, WANDERING].T / sill
        return np.asarray(np.expm1(product(parts[..., WANDERING], rates)) * -sill)

    def change_variance(self, parts: Array) -> Array:
        noise = product(parts[..., : WANDERING.start], self.variances[:, : WANDERING.start].T)
        return 2 * (noise + self.wandering(parts))

    def drift_variance(self, first: Array, second: Array) -> Array:
        """The covariance of the errors in the shared drift at two visits."""
        return product(outer(first, second), self.drift_covariance.reshape(self.count, -1).T)

    def degrees_of_freedom(self, parts: Array) -> Array:
        """Satterthwaite's, for the variance of a change."""
        covariance = self.log_covariance.reshape(self.count, -1) * outer(*[self.variances] * 2)
        error = product(outer(parts, parts), covariance.T)
        return np.maximum(2 * product(parts, self.variances.T) ** 2 / error, 2)


@dataclass(frozen=True)
class Course:
    clock: Clock
    longest: float
    """The most years that anyone was followed for."""
    sizes: Sizes
    measures: Array
    """Their positions in the submodel."""
    sites: tuple[str, ...] = ()
    """The adapted sites that it was learnt at, or none for the reference's own."""

    @property
    def reach(self) -> float:
        return LONGEST_GAP * self.longest

    def of(self, measures: Array) -> Course:
        """For some of its measures, in the order given."""
        order = np.argsort(self.measures)
        places = order[np.searchsorted(self.measures, measures, sorter=order)]
        return replace(self, sizes=self.sizes[places], measures=measures)

    def has(self, measures: Array) -> Array:
        return np.isin(measures, self.measures[self.sizes.people >= MIN_CONTROLS])

    def is_sound(self, measures: int) -> bool:
        """Whether what a file holds can be a course of a submodel with so many measures."""
        m, sizes, clock = len(self.measures), self.sizes, self.clock
        shapes = [(m,), (m, PARTS), (m, PARTS, PARTS), (m, DRIFTS), (m, DRIFTS, DRIFTS), (m,)]
        numbers = [*vars(sizes).values(), *vars(clock).values(), self.longest]
        return (
            [part.shape for part in vars(sizes).values()] == shapes
            and all(np.isfinite(part).all() for part in numbers)
            and bool(np.all(sizes.variances > 0) and np.all((sizes.pull > 0) & (sizes.pull <= 1)))
            and clock.youngest <= clock.middle <= clock.oldest
            and bool(np.isin(self.measures, range(measures)).all())
            and all(isinstance(site, str) for site in self.sites)
        )

    def moments(self, ages: Array, sites: Array, visits: int) -> tuple[Array, Array, Array]:
        """The means and variances at (points, people), and covariances with the first `visits`.

        They are (points, people, measures), twice, and (visits, points, people, measures).
        """
        clock, sizes, own = self.clock, self.sizes, np.arange(visits)
        noise = clock.noise(ages)[..., None] * sizes.variances[:, NOISE]
        scanner = sizes.variances[:, SCANNER]
        drifts = clock.drifts(ages[0], ages, np.arange(len(ages))[:, None] > 0)
        apart = sizes.wandering(clock.parts(ages[:visits, None], ages))
        fanning = (1 - sizes.pull) * apart[0] + sizes.lasting / 2
        covariance = fanning[:visits, None] + fanning - apart
        covariance += sizes.drift_variance(drifts[:visits, None], drifts)
        covariance[own, own] += noise[:visits]
        variance = 2 * fanning + noise + sizes.drift_variance(drifts, drifts)
        if (away := sites != sites[0]).any():
            shared = (away[:visits, None] & away) * (1 + (sites[:visits, None] == sites))
            covariance += shared[..., None] * scanner
            variance += 2 * away[..., None] * scanner
        return product(drifts, sizes.drift.T), variance, covariance


def product(cells: Array, matrix: Array) -> Array:
    """Over the last axis, as one call to BLAS."""
    return (cells.reshape(-1, cells.shape[-1]) @ matrix).reshape(*cells.shape[:-1], -1)


def outer(first: Array, second: Array) -> Array:
    """Of the last axes, flattened."""
    products = first[..., None] * second[..., None, :]
    return products.reshape(*products.shape[:-2], -1)


def t_as_z(t: Array, df: Array) -> Array:
    """Wallace's approximation, which is many times quicker than the distribution function."""
    return np.copysign((8 * df + 1) / (8 * df + 3) * np.sqrt(df * np.log1p(t * t / df)), t)


def z_as_t(z: Array | float, df: Array) -> Array:
    return np.copysign(np.sqrt(df * np.expm1((z * (8 * df + 3) / (8 * df + 1)) ** 2 / df)), z)
