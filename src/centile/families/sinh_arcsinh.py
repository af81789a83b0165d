"""What the sinh-arcsinh families share: z is a function of a = asinh((y - mu) / sigma)."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.families.base import (
    HALF_LOG_2PI,
    Derivatives,
    Eta,
    Family,
    Pairs,
    location_scale,
    standardised,
)

LARGEST_EXPONENT = 700.0


class InnerDerivatives(NamedTuple):
    """Derivatives of h = log(dz/da) - z^2 / 2, in a and in the two shapes."""

    z: Array
    slope: Array
    by_a: Array
    by_a_twice: Array
    by_a_and_shape: tuple[Array, Array]
    shape_score: list[Array]
    shape_information: Pairs


class SinhArcsinh(Family):
    @abstractmethod
    def forward(self, a: Array, eta: Eta) -> tuple[Array, Array]:
        """z and dz/da."""

    @abstractmethod
    def backward(self, z: Array, eta: Eta) -> Array:
        """The a that gives z."""

    @abstractmethod
    def inner_derivatives(self, a: Array, eta: Eta) -> InnerDerivatives: ...

    def z(self, y: Array, eta: Eta) -> Array:
        return self.forward(np.arcsinh(standardised(y, eta)[0]), eta)[0]

    def quantile(self, z: Array, eta: Eta) -> Array:
        return eta[0] + np.exp(eta[1]) * np.sinh(self.backward(z, eta))

    def log_density(self, y: Array, eta: Eta) -> Array:
        z = self.z(y, eta)
        return self.log_slope(y, z, eta) - 0.5 * z * z - HALF_LOG_2PI

    def log_slope(self, y: Array, z: Array, eta: Eta) -> Array:
        a = np.arcsinh(standardised(y, eta)[0])
        return np.log(self.forward(a, eta)[1] / np.cosh(a)) - eta[1]

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        # This is the solver's inner loop, so temporaries are reused in place.
        u, precision = standardised(y, eta)
        a = np.arcsinh(u)
        inner = self.inner_derivatives(a, eta)
        da = np.cosh(a, out=a)
        np.divide(1.0, da, out=da)
        tanh = u * da

        log_density = np.log(inner.slope * da)
        log_density -= 0.5 * np.square(inner.z)
        log_density -= eta[1] + HALF_LOG_2PI
        pull = tanh - inner.by_a
        curvature = pull + tanh
        curvature *= tanh
        curvature += inner.by_a_twice
        np.subtract(1.0, curvature, out=curvature)
        curvature *= da
        curvature *= da
        pull *= da
        for cross in inner.by_a_and_shape:
            cross *= da

        result = location_scale(u, precision, log_density, pull, curvature, inner.by_a_and_shape)
        result.score.extend(inner.shape_score)
        result.information.update(inner.shape_information)
        return result
