"""Measures with a floor, a ceiling or few values, as the coarse view of a continuous latent one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr, ndtri_exp

from centile.arrays import Array, PerMeasure
from centile.distributions.base import (
    Evaluated,
    PredictiveDistribution,
    Predicts,
    Tiles,
    Transformed,
)
from centile.terms.variables import Covariates


@dataclass(frozen=True)
class Bounds(PerMeasure):
    """The values that each measure can take, and the latent scale that they are read from.

    The latent value is log(y - low_pole) - log(high_pole - y), without the term of a pole that is
    infinite, and y itself if both are. All latent values past a bound are seen as that bound.
    """

    low: Array
    high: Array
    step: Array
    """The distance between neighbouring values, or 0 if the measure is continuous."""
    low_pole: Array
    high_pole: Array
    least: Array
    most: Array
    """What is possible. A value past a bound, but within these, stands for itself and beyond."""

    @classmethod
    def none(cls, measures: int) -> Bounds:
        return cls(
            *np.tile([[-np.inf], [np.inf], [0], [-np.inf], [np.inf], [-np.inf], [np.inf]], measures)
        )

    @property
    def hurdle(self) -> Array:
        """Where no latent value reaches the floor, so that being there has a model of its own."""
        return np.asarray(np.isfinite(self.low) & (self.low_pole == self.low))

    def outside(self, y: Array) -> Array:
        return np.asarray((y < self.least) | (y > self.most))

    @np.errstate(all="ignore")
    def latent(self, y: Array) -> Array:
        above, below = np.isfinite(self.low_pole), np.isfinite(self.high_pole)
        if not (above | below).any():
            return y
        up = np.log(np.where(above, np.maximum(y - self.low_pole, 0), 1))
        down = np.log(np.where(below, np.maximum(self.high_pole - y, 0), 1))
        return np.where(above | below, up - down, y)

    @np.errstate(all="ignore")
    def log_slope(self, y: Array) -> Array:
        slope = 1 / (y - self.low_pole) + 1 / (self.high_pole - y)
        return np.log(np.where(slope > 0, slope, 1))

    @np.errstate(all="ignore")
    def value(self, latent: Array) -> Array:
        """What is seen of a latent value."""
        low, high = self.low_pole, self.high_pole
        poles = [np.isfinite(low + high), np.isfinite(low), np.isfinite(high)]
        forms = low + (high - low) * expit(latent), low + np.exp(latent), high - np.exp(-latent)
        y = np.select(poles, forms, latent)
        origin = np.select([np.isfinite(self.low), np.isfinite(self.high)], [self.low, self.high])
        on_steps = np.round(origin + np.rint((y - origin) / self.step) * self.step, 9) + 0.0
        least = self.low + self.step * (self.hurdle & (latent > -np.inf))
        return np.clip(np.where(self.step > 0, on_steps, y), least, self.high)

    def ends(self, y: Array) -> tuple[Array, Array]:
        """The latent interval that each value stands for. An exact value's ends are equal."""
        # Near a pole the scale stretches without end, so a value goes only half of the way to it.
        reach = (self.low + self.low_pole) / 2, (self.high + self.high_pole) / 2
        y, half = np.clip(y, *reach), self.step / 2
        low, high = self.latent(y - half), self.latent(y + half)
        high = np.where(self.hurdle & (y == self.low), -np.inf, high)
        # Above a hurdle, the first step takes all that is left below it.
        lowest = y <= self.low + 1.001 * self.step * self.hurdle
        return np.where(lowest, -np.inf, low), np.where(y >= self.high, np.inf, high)

    def intervals(self, y: Array) -> Array:
        return np.stack(self.ends(y), axis=-1)


@np.errstate(all="ignore")
def between(low: Array, high: Array, share: Array | float = 0.5) -> tuple[Array, Array]:
    """The z at this share of the probability between two z, and the log of that probability."""
    mirrored = low + high > 0
    near, far = log_ndtr(np.where(mirrored, -low, high)), log_ndtr(np.where(mirrored, -high, low))
    ratio, weight = np.exp(far - near), np.where(mirrored, 1 - share, share)
    z = ndtri_exp(near + np.log(weight + (1 - weight) * ratio))
    return np.where(low == high, low, np.where(mirrored, -z, z)), near + np.log1p(-ratio)


@dataclass(frozen=True)
class Bounded(Transformed):
    """A tied value's z is at the middle of the probability that it shares with its like."""

    bounds: Bounds

    def sides(self, y: Array) -> tuple[Evaluated, Evaluated]:
        """Those of the two ends of each value's interval."""
        low, high = self.bounds.ends(y)
        first, last = y <= self.bounds.low, y >= self.bounds.high
        # An endless end takes its other numbers from the other end.
        ends = np.where(first, high, low), np.where(last, low, high)
        a, b = (self.inner.evaluate(end.copy()) for end in ends)
        a = a._replace(**{n: np.where(first, low, getattr(a, n)) for n in _Z})
        return a, b._replace(**{n: np.where(last, high, getattr(b, n)) for n in _Z})

    def z_range(self, y: Array, fitted: bool = False) -> tuple[Array, Array]:
        low, high = self.bounds.ends(y)
        z = self.inner.fitted_z if fitted else self.inner.z
        return np.where(y <= self.bounds.low, low, z(low)), np.where(high == np.inf, high, z(high))

    def fitted_z(self, y: Array) -> Array:
        return between(*self.z_range(y, fitted=True))[0]

    def z(self, y: Array) -> Array:
        return between(*self.z_range(y))[0]

    def z_within(self, y: Array, share: Array, fitted: bool = False) -> Array:
        return between(*self.z_range(y, fitted), share)[0]

    def evaluate(self, y: Array) -> Evaluated:
        return self.middle(y, *self.sides(y))

    def middle(self, y: Array, a: Evaluated, b: Evaluated) -> Evaluated:
        (z, log_mass), (fitted_z, _) = between(a.z, b.z), between(a.fitted_z, b.fitted_z)
        exact = np.equal(*self.bounds.ends(y)) & (y > self.bounds.low)
        log_density = np.where(exact, a.log_density + self.bounds.log_slope(y), log_mass)
        # The two ends err together, each moving the middle by its own density.
        parts = (np.exp((fitted_z**2 - end.fitted_z**2) / 2) * end.standard_error for end in (a, b))
        return Evaluated(z, log_density, fitted_z, np.maximum(sum(parts) / 2, 1e-150))

    def seen(self, inner: Array) -> Array:
        return self.bounds.value(inner)


@dataclass(frozen=True)
class BoundedNorm:
    latent: Predicts
    bounds: Bounds

    def predict(self, covariates: Covariates, uncertain: bool) -> tuple[Tiles, int]:
        tiles, size = self.latent.predict(covariates, uncertain)

        def tiles_of(measures: Array) -> Iterator[tuple[slice, PredictiveDistribution]]:
            return ((rows, Bounded(tile, self.bounds[measures])) for rows, tile in tiles(measures))

        return tiles_of, size


_Z = "z", "fitted_z"
