"""What the families of positive values share."""

from abc import abstractmethod

import numpy as np

from centile.arrays import Array
from centile.families.base import Eta, Family


class PositiveFamily(Family):
    positive = True

    @abstractmethod
    def rough_quantile(self, z: Array, eta: Eta) -> Array:
        """A quantile that may have lost digits to cancellation."""

    @abstractmethod
    def log_density_inside(self, y: Array, eta: Eta) -> Array:
        """The log density where y > 0."""

    def log_density(self, y: Array, eta: Eta) -> Array:
        outside = y <= 0
        return np.where(outside, -np.inf, self.log_density_inside(np.where(outside, 1.0, y), eta))

    def quantile(self, z: Array, eta: Eta) -> Array:
        with np.errstate(all="ignore"):
            y = self.rough_quantile(z, eta)
            # Newton steps in log y make this the exact inverse of `z`.
            for _ in range(20):
                reached = self.z(y, eta)
                step = (z - reached) * np.exp(-self.log_slope(y, reached, eta)) / y
                step = np.where(np.isfinite(step), step, 0.0)
                y = y * np.exp(step)
                if not np.any(np.abs(step) > 1e-8):
                    break
        return y
