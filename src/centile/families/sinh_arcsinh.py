"""The sinh-arcsinh families, in which z is a function of a = asinh((y - mu) / sigma)."""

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
from centile.families.special import asinh, sinh_cosh

LARGEST_EXPONENT = 700.0
KNEE = 4.0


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
        return self.forward(asinh(standardised(y, eta)[0]), eta)[0]

    def quantile(self, z: Array, eta: Eta) -> Array:
        return eta[0] + np.exp(eta[1]) * np.sinh(self.backward(z, eta))

    def log_density(self, y: Array, eta: Eta) -> Array:
        z = self.z(y, eta)
        return self.log_slope(y, z, eta) - 0.5 * z * z - HALF_LOG_2PI

    def log_slope(self, y: Array, z: Array, eta: Eta) -> Array:
        a = asinh(standardised(y, eta)[0])
        return np.log(self.forward(a, eta)[1] / np.cosh(a)) - eta[1]

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        u, precision = standardised(y, eta)
        inner, da = self.inner_derivatives(asinh(u), eta), 1 / np.sqrt(1 + u * u)
        tanh = u * da
        log_density = np.log(inner.slope * da) - 0.5 * inner.z**2 - (eta[1] + HALF_LOG_2PI)
        pull = tanh - inner.by_a
        curvature = (1 - tanh * (pull + tanh) - inner.by_a_twice) * da**2
        cross = [part * da for part in inner.by_a_and_shape]
        result = location_scale(u, precision, log_density, pull * da, curvature, cross)
        result.score.extend(inner.shape_score)
        result.information.update(inner.shape_information)
        return result


class Shash(SinhArcsinh):
    """The sinh-arcsinh family with a weight for each tail: z = (exp(tau a) - exp(-nu a)) / 2."""

    name = "shash"
    description = "sinh-arcsinh (SHASH), with a weight for each tail"
    links = ("identity", "log", "log", "log")
    shape_start = (0.0, 0.0)

    def forward(self, a: Array, eta: Eta) -> tuple[Array, Array]:
        nu, tau = np.exp(eta[2]), np.exp(eta[3])
        right = 0.5 * np.exp(np.minimum(tau * a, LARGEST_EXPONENT))
        left = 0.5 * np.exp(np.minimum(-nu * a, LARGEST_EXPONENT))
        return right - left, tau * right + nu * left

    def backward(self, z: Array, eta: Eta) -> Array:
        nu, tau = np.exp(eta[2]), np.exp(eta[3])
        near, far = np.where(z > 0, tau, nu), np.where(z > 0, nu, tau)
        twice = 2 * np.abs(z)
        # near * a - log(2|z| + exp(-far * a)) is concave, so Newton from below cannot overshoot.
        a = np.log(np.maximum(twice, 1)) / near
        for _ in range(100):
            rest = np.exp(-far * a)
            step = (np.log(twice + rest) - near * a) / (near + far * rest / (twice + rest))
            a = a + step
            if not np.any(np.abs(step) > 1e-12 * (1 + a)):
                break
        return np.sign(z) * a

    def inner_derivatives(self, a: Array, eta: Eta) -> InnerDerivatives:
        nu, tau = np.exp(eta[2]), np.exp(eta[3])
        p, q = tau * a, -nu * a
        right, left = 0.5 * np.exp(p), 0.5 * np.exp(q)
        z, slope = right - left, tau * right + nu * left
        # The suffixes a, n and t mark derivatives in a, log nu and log tau; d is log slope.
        z_n, z_t = -q * left, p * right
        right_share, left_share = tau * right / slope, nu * left / slope
        d_a = tau * right_share - nu * left_share
        d_n, d_t = left_share * (1 + q), right_share * (1 + p)
        z_slope = z * slope
        by_a_twice = tau**2 * right_share + nu**2 * left_share - d_a * (d_a + z_slope) - slope**2
        by_a_n = -nu * (left_share + d_n) - d_n * (d_a + z_slope) - slope * z_n
        by_a_t = tau * (right_share + d_t) - d_t * (d_a + z_slope) - slope * z_t
        n_score, t_score = d_n - z * z_n, d_t - z * z_t
        return InnerDerivatives(
            z=z,
            slope=slope,
            by_a=d_a - z_slope,
            by_a_twice=by_a_twice,
            by_a_and_shape=(by_a_n, by_a_t),
            shape_score=[n_score, t_score],
            shape_information={
                (2, 2): d_n**2 + z_n**2 - n_score * (1 + q) - left_share * q,
                (2, 3): d_n * d_t + z_n * z_t,
                (3, 3): d_t**2 + z_t**2 - t_score * (1 + p) - right_share * p,
            },
        )


class Shasho(SinhArcsinh):
    """Jones and Pewsey's original sinh-arcsinh family: z = sinh(tau a - nu)."""

    name = "shasho"
    description = "sinh-arcsinh (SHASHo), with a skew and a tail weight"
    links = ("identity", "log", "identity", "log")
    shape_start = (0.0, 0.0)

    def forward(self, a: Array, eta: Eta) -> tuple[Array, Array]:
        tau = np.exp(eta[3])
        w = np.clip(tau * a - eta[2], -LARGEST_EXPONENT, LARGEST_EXPONENT)
        z, cosh = sinh_cosh(w)
        return z, tau * cosh

    def backward(self, z: Array, eta: Eta) -> Array:
        return (np.arcsinh(z) + eta[2]) * np.exp(-eta[3])

    def z_gradient(self, y: Array, eta: Eta) -> list[Array]:
        u, precision = standardised(y, eta)
        a = asinh(u)
        slope = self.forward(a, eta)[1]
        by_u = -slope / np.cosh(a)
        return [by_u * precision, by_u * u, slope * -np.exp(-eta[3]), slope * a]

    def inner_derivatives(self, a: Array, eta: Eta) -> InnerDerivatives:
        tau = np.exp(eta[3])
        scaled = tau * a
        w = scaled - eta[2]
        z, cosh = sinh_cosh(w)
        tanh, square = z / cosh, z * z
        # Minus the first and second derivatives of log cosh(w) - sinh(w)^2 / 2.
        first, second = tanh * square, tanh**2 + 2 * square
        mixed = first + scaled * second
        return InnerDerivatives(
            z=z,
            slope=tau * cosh,
            by_a=first * -tau,
            by_a_twice=second * -(tau * tau),
            by_a_and_shape=(second * tau, mixed * -tau),
            shape_score=[first, 1 - scaled * first],
            shape_information={(2, 2): second, (2, 3): -scaled * second, (3, 3): scaled * mixed},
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


def _inner(u: Array, eta: Eta) -> tuple[Array, Array, Array]:
    """The slope in u of the argument of asinh, the asinh itself, and the argument of sinh."""
    tau = np.exp(eta[3])
    gain = np.cosh(eta[2]) / (KNEE * tau)
    a = asinh(np.sinh(eta[2]) + gain * u)
    return gain, a, tau * (a - eta[2])


class CentredShash(Family):
    """The default model's sinh-arcsinh family: mu is the median, and sigma is dy/dz there.

    SHASHo bends at one SD, which makes a heavy tail come with a sharp peak. This form bends at KNEE
    SDs, and so follows Student's t, the gamma and real measures far more closely:

        z = KNEE sinh(tau (asinh(sinh(nu) + u cosh(nu) / (KNEE tau)) - nu)),  u = (y - mu) / sigma.
    """

    name = "shash-centred"
    description = "sinh-arcsinh about the median, with a skew and a tail weight"
    links = ("identity", "log", "identity", "log")
    shape_start = (0.0, 0.0)

    def z(self, y: Array, eta: Eta) -> Array:
        w = _inner(standardised(y, eta)[0], eta)[2]
        return KNEE * sinh_cosh(np.clip(w, -LARGEST_EXPONENT, LARGEST_EXPONENT))[0]

    def quantile(self, z: Array, eta: Eta) -> Array:
        tau = np.exp(eta[3])
        bent = np.sinh(np.arcsinh(z / KNEE) / tau + eta[2]) - np.sinh(eta[2])
        return eta[0] + np.exp(eta[1]) * (bent * KNEE * tau / np.cosh(eta[2]))

    def log_slope(self, y: Array, z: Array, eta: Eta) -> Array:
        a = _inner(standardised(y, eta)[0], eta)[1]
        return np.log(np.hypot(1, z / KNEE) * np.cosh(eta[2]) / np.cosh(a)) - eta[1]

    def log_density(self, y: Array, eta: Eta) -> Array:
        z = self.z(y, eta)
        return self.log_slope(y, z, eta) - 0.5 * z * z - HALF_LOG_2PI

    def z_gradient(self, y: Array, eta: Eta) -> list[Array]:
        return self._gradient(y, eta)[1]

    def z_with_gradient(self, y: Array, eta: Eta) -> tuple[Array, list[Array]]:
        w, gradient = self._gradient(y, eta)
        return KNEE * np.sinh(w), gradient

    def _gradient(self, y: Array, eta: Eta) -> tuple[Array, list[Array]]:
        u, precision = standardised(y, eta)
        (gain, a, w), tau = _inner(u, eta), np.exp(eta[3])
        by_w = KNEE * np.cosh(w)
        by_v = by_w * tau / np.cosh(a)
        by_log_sigma = -by_v * gain * u
        by_nu = by_v * np.cosh(eta[2]) - by_log_sigma * np.tanh(eta[2]) - by_w * tau
        return w, [by_v * -gain * precision, by_log_sigma, by_nu, by_log_sigma + by_w * w]

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        u, precision = standardised(y, eta)
        (gain, _, w), tau, tanh_nu = _inner(u, eta), np.exp(eta[3]), np.tanh(eta[2])
        x = gain * u
        v = x + np.sinh(eta[2])
        da = 1 / np.sqrt(1 + v * v)
        (sinh, cosh), tanh_a = sinh_cosh(w), v * da
        square, tanh_w = (KNEE * sinh) ** 2, sinh / cosh
        log_density = np.log(cosh * da) - 0.5 * square
        log_density -= eta[1] + (HALF_LOG_2PI - np.log(np.cosh(eta[2])))
        # Minus the derivatives of the log density with v held as a variable of its own: in w, then
        # in v, nu (n) and log tau (t).
        first = tanh_w * (square + (KNEE**2 - 1))
        second = 2 * square + tanh_w**2 + (KNEE**2 - 1)
        mixed = first + w * second
        first_n, second_n, mixed_n = tau * first, tau**2 * second, tau * mixed
        by_v = first_n + tanh_a
        by_vv = (second_n + 1 - tanh_a * (by_v + tanh_a)) * da**2
        by_v *= da
        by_vn, by_vt = second_n * -da, mixed_n * da
        # v itself moves with nu and tau.
        v_n = x * tanh_nu + np.cosh(eta[2])
        along_n, along_t = by_vv * v_n + by_vn, by_vt - by_vv * x
        result = location_scale(
            u,
            precision,
            log_density,
            gain * by_v,
            gain**2 * by_vv,
            ((along_n + tanh_nu * by_v) * -gain, (by_v - along_t) * gain),
        )
        x_by_v = x * by_v
        result.score.extend([first_n - by_v * v_n + tanh_nu, x_by_v - w * first])
        result.information[2, 2] = (along_n + by_vn) * v_n + by_v * v + second_n + (tanh_nu**2 - 1)
        result.information[2, 3] = along_t * v_n - by_vn * x - x_by_v * tanh_nu - mixed_n
        result.information[3, 3] = x_by_v - x * (along_t + by_vt) + w * mixed
        return result
