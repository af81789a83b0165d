"""The normal family."""

import numpy as np

from centile.arrays import Array
from centile.families.base import (
    HALF_LOG_2PI,
    Derivatives,
    Eta,
    Family,
    location_scale,
    standardised,
)


class Normal(Family):
    name = "normal"
    description = "normal"
    links = ("identity", "log")

    def z(self, y: Array, eta: Eta) -> Array:
        return standardised(y, eta)[0]

    def quantile(self, z: Array, eta: Eta) -> Array:
        return eta[0] + np.exp(eta[1]) * z

    def log_density(self, y: Array, eta: Eta) -> Array:
        return -0.5 * self.z(y, eta) ** 2 - (eta[1] + HALF_LOG_2PI)

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        u, precision = standardised(y, eta)
        return location_scale(u, precision, self.log_density(y, eta), u, np.ones_like(u))

    def working_weight(self, parameter: int, eta: Eta, score: Array) -> Array:
        return np.exp(-2 * eta[1]) if parameter == 0 else np.array(2.0)
