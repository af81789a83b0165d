"""Jones and Pewsey's original sinh-arcsinh family: z = sinh(tau a - nu)."""

import numpy as np

from centile.arrays import Array
from centile.families.base import Derivatives, Eta, Family, standardised
from centile.families.sinh_arcsinh import LARGEST_EXPONENT, InnerDerivatives, SinhArcsinh


class Shasho(SinhArcsinh):
    name = "shasho"
    description = "sinh-arcsinh (SHASHo), with a skew and a tail weight"
    links = ("identity", "log", "identity", "log")
    shape_start = (0.0, 0.0)

    def forward(self, a: Array, eta: Eta) -> tuple[Array, Array]:
        tau = np.exp(eta[3])
        w = np.clip(tau * a - eta[2], -LARGEST_EXPONENT, LARGEST_EXPONENT)
        return np.sinh(w), tau * np.cosh(w)

    def backward(self, z: Array, eta: Eta) -> Array:
        return (np.arcsinh(z) + eta[2]) * np.exp(-eta[3])

    def z_gradient(self, y: Array, eta: Eta) -> list[Array]:
        u, precision = standardised(y, eta)
        a = np.arcsinh(u)
        slope = self.forward(a, eta)[1]
        by_u = -slope / np.cosh(a)
        return [by_u * precision, by_u * u, slope * -np.exp(-eta[3]), slope * a]

    def inner_derivatives(self, a: Array, eta: Eta) -> InnerDerivatives:
        tau = np.exp(eta[3])
        scaled = tau * a
        w = scaled - eta[2]
        z = np.sinh(w)
        cosh = np.cosh(w, out=w)
        tanh = z / cosh
        square = z * z
        # Minus the first and second derivatives of log cosh(w) - sinh(w)^2 / 2.
        first = tanh * square
        second = np.square(tanh, out=tanh)
        second += square
        second += square
        mixed = scaled * second
        mixed += first
        tau_score = scaled * first
        np.subtract(1.0, tau_score, out=tau_score)
        nu_tau = np.negative(scaled * second, out=square)
        cosh *= tau
        return InnerDerivatives(
            z=z,
            slope=cosh,
            by_a=first * -tau,
            by_a_twice=second * -(tau * tau),
            by_a_and_shape=(second * tau, mixed * -tau),
            shape_score=[first, tau_score],
            shape_information={(2, 2): second, (2, 3): nu_tau, (3, 3): scaled * mixed},
        )


class Shasho2(Family):
    """SHASHo with sigma * tau in place of sigma, so that sigma stays near the SD."""

    name = "shasho2"
    description = "sinh-arcsinh (SHASHo2), with a skew and a tail weight"
    links = Shasho.links
    shape_start = Shasho.shape_start
    _original = Shasho()

    @staticmethod
    def _converted(eta: Eta) -> Eta:
        return [eta[0], eta[1] + eta[3], eta[2], eta[3]]

    def z(self, y: Array, eta: Eta) -> Array:
        return self._original.z(y, self._converted(eta))

    def quantile(self, z: Array, eta: Eta) -> Array:
        return self._original.quantile(z, self._converted(eta))

    def log_density(self, y: Array, eta: Eta) -> Array:
        return self._original.log_density(y, self._converted(eta))

    def log_slope(self, y: Array, z: Array, eta: Eta) -> Array:
        return self._original.log_slope(y, z, self._converted(eta))

    def z_gradient(self, y: Array, eta: Eta) -> list[Array]:
        gradient = self._original.z_gradient(y, self._converted(eta))
        gradient[3] += gradient[1]
        return gradient

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        result = self._original.derivatives(y, self._converted(eta))
        score, information = result.score, result.information
        score[3] += score[1]
        information[3, 3] += information[1, 3]
        for k, with_sigma in enumerate([(0, 1), (1, 1), (1, 2), (1, 3)]):
            information[k, 3] += information[with_sigma]
        return result
