"""The default model's sinh-arcsinh family: mu is the median, and sigma is dy/dz there.

SHASHo bends at one SD, which makes a heavy tail come with a sharp peak. This form bends at KNEE
SDs, and so follows Student's t, the gamma and real measures far more closely:

    z = KNEE sinh(tau (asinh(sinh(nu) + u cosh(nu) / (KNEE tau)) - nu)),  u = (y - mu) / sigma.
"""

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
from centile.families.sinh_arcsinh import LARGEST_EXPONENT

KNEE = 4.0


def _inner(u: Array, eta: Eta) -> tuple[Array, Array, Array]:
    """The slope in u of the argument of asinh, the asinh itself, and the argument of sinh."""
    tau = np.exp(eta[3])
    gain = np.cosh(eta[2]) / (KNEE * tau)
    a = np.arcsinh(np.sinh(eta[2]) + gain * u)
    return gain, a, tau * (a - eta[2])


class CentredShash(Family):
    name = "shash-centred"
    description = "sinh-arcsinh about the median, with a skew and a tail weight"
    links = ("identity", "log", "identity", "log")
    shape_start = (0.0, 0.0)

    def z(self, y: Array, eta: Eta) -> Array:
        w = _inner(standardised(y, eta)[0], eta)[2]
        return KNEE * np.sinh(np.clip(w, -LARGEST_EXPONENT, LARGEST_EXPONENT))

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
        u, precision = standardised(y, eta)
        (gain, a, w), tau = _inner(u, eta), np.exp(eta[3])
        by_w = KNEE * np.cosh(w)
        by_v = by_w * tau / np.cosh(a)
        by_log_sigma = -by_v * gain * u
        by_nu = by_v * np.cosh(eta[2]) - by_log_sigma * np.tanh(eta[2]) - by_w * tau
        return [by_v * -gain * precision, by_log_sigma, by_nu, by_log_sigma + by_w * w]

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        u, precision = standardised(y, eta)
        (gain, a, w), tau, tanh_nu = _inner(u, eta), np.exp(eta[3]), np.tanh(eta[2])
        x = gain * u
        v = x + np.sinh(eta[2])
        da = 1 / np.cosh(a)
        sinh, cosh, tanh_a = np.sinh(w), np.cosh(w), v * da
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
