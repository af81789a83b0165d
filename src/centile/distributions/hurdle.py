"""A floor whose share has a model of its own: F = p + (1 - p) G. The floor's latent is -inf."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from centile.arrays import Array, PerMeasure
from centile.distributions.base import Evaluated, PredictiveDistribution, Tiles
from centile.distributions.regression import Estimates, Regression
from centile.families.support import REAL_LINE
from centile.terms.variables import Covariates


@dataclass(frozen=True)
class HurdleEstimates(PerMeasure):
    share: Estimates
    size: Estimates


@dataclass(frozen=True)
class Hurdle:
    share: Regression
    """A probit model: a value is at the floor if its normal latent is under zero."""
    size: Regression
    """Of the values above the floor."""
    support = REAL_LINE

    @property
    def family_name(self) -> str:
        return self.size.family_name

    @property
    def estimates(self) -> HurdleEstimates:
        return HurdleEstimates(self.share.estimates, self.size.estimates)

    def predict(self, covariates: Covariates, uncertain: bool) -> tuple[Tiles, int]:
        (shares, _), (sizes, count) = (
            part.predict(covariates, uncertain) for part in (self.share, self.size)
        )

        def tiles_of(measures: Array) -> Iterator[tuple[slice, PredictiveDistribution]]:
            for (rows, share), (_, size) in zip(shares(measures), sizes(measures), strict=True):
                yield rows, _Hurdled(share, size, np.zeros((rows.stop - rows.start, len(measures))))

        return tiles_of, count

    def describe(self, measure: int) -> list[str]:
        return self.size.describe(measure)


@dataclass(frozen=True)
class _Hurdled(PredictiveDistribution):
    share: PredictiveDistribution
    size: PredictiveDistribution
    zeros: Array

    @cached_property
    def _floor(self) -> Evaluated:
        """Its z is the normal quantile of p."""
        return self.share.evaluate(self.zeros)

    @cached_property
    def _fitted_floor(self) -> Array:
        return self.share.fitted_z(self.zeros)

    def fitted_z(self, y: Array) -> Array:
        return _overall(self._fitted_floor, self.size.fitted_z(y))

    def z(self, y: Array) -> Array:
        return _overall(self._floor.z, self.size.z(y))

    def fitted_quantile(self, z: Array) -> Array:
        return self.size.fitted_quantile(_above_floor(self._fitted_floor, z))

    def quantile(self, z: Array) -> Array:
        return self.size.quantile(_above_floor(self._floor.z, z))

    def evaluate(self, y: Array) -> Evaluated:
        at_floor = y == -np.inf
        size = self.size.evaluate(np.where(at_floor, 0, y))
        z, fitted_z = (np.where(at_floor, y, part) for part in (size.z, size.fitted_z))
        return Evaluated(
            _overall(self._floor.z, z),
            size.log_density + log_ndtr(-self._floor.z),
            _overall(self._fitted_floor, fitted_z),
            self._error(fitted_z, size.standard_error),
        )

    def standard_error(self, z: Array) -> Array:
        within = _above_floor(self._fitted_floor, z)
        return self._error(within, self.size.standard_error(np.clip(within, -4, 4)))

    def _error(self, within: Array, error: Array) -> Array:
        """The two parts are fitted apart, so their errors are independent."""
        floor, within = self._fitted_floor, np.minimum(within, 8)
        z = _overall(floor, within)
        by_floor = np.exp(log_ndtr(-within) + (z * z - floor * floor) / 2)
        by_size = np.exp(log_ndtr(-floor) + (z * z - within * within) / 2)
        return np.hypot(by_floor * self._floor.standard_error, by_size * error)


def _overall(floor: Array, within: Array) -> Array:
    """1 - F is (1 - p) (1 - G)."""
    return np.asarray(-ndtri_exp(log_ndtr(-floor) + log_ndtr(-np.minimum(within, 1e100))))


def _above_floor(floor: Array, z: Array) -> Array:
    return np.asarray(-ndtri_exp(np.minimum(log_ndtr(-z) - log_ndtr(-floor), 0)))
