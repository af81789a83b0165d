"""Warped BLR's likelihood: a sinh-arcsinh warp of the value itself is normal.

With A = asinh(y) and b = tau, the warp is sinh(b A - nu), shifted and scaled to pass through 0 with
slope 1. That leaves the model as it is, and keeps mu and sigma from trading off with the warp.
"""

import numpy as np

from centile.arrays import Array
from centile.families.base import HALF_LOG_2PI, Derivatives, Eta, Family


def _warp(a: Array, eta: Eta) -> tuple[Array, Array]:
    """The warp at a = asinh(y), and its slope in a."""
    b = np.exp(eta[3])
    half = np.clip(b * a, -300, 300) / 2
    return (
        2 * np.sinh(half) * np.cosh(half - eta[2]) / (b * np.cosh(eta[2])),
        np.cosh(2 * half - eta[2]) / np.cosh(eta[2]),
    )


class WarpedNormal(Family):
    name = "warped-normal"
    description = "normal after a sinh-arcsinh warp"
    links = ("identity", "log", "identity", "log")
    shape_start = (0.0, 0.0)

    def z(self, y: Array, eta: Eta) -> Array:
        return (_warp(np.arcsinh(y), eta)[0] - eta[0]) * np.exp(-eta[1])

    def quantile(self, z: Array, eta: Eta) -> Array:
        b, warped = np.exp(eta[3]), eta[0] + np.exp(eta[1]) * z
        return np.sinh((eta[2] + np.arcsinh(b * warped * np.cosh(eta[2]) - np.sinh(eta[2]))) / b)

    def log_slope(self, y: Array, z: Array, eta: Eta) -> Array:
        a = np.arcsinh(y)
        return np.log(_warp(a, eta)[1] / np.cosh(a)) - eta[1]

    def log_density(self, y: Array, eta: Eta) -> Array:
        z = self.z(y, eta)
        return self.log_slope(y, z, eta) - 0.5 * z * z - HALF_LOG_2PI

    def spread_gradient(self, shapes: Eta) -> list[Array]:
        return []

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        a, b, tanh, precision = np.arcsinh(y), np.exp(eta[3]), np.tanh(eta[2]), np.exp(-eta[1])
        x, (warped, slope) = b * a, _warp(a, eta)
        z, tanh_n = (warped - eta[0]) * precision, 1 - tanh**2
        # The suffixes n and t mark derivatives in nu and log tau; d is the log of the slope.
        d_n = -tanh_n * np.sinh(x) / slope
        d_t = x * np.tanh(x - eta[2])
        z_n = -2 * tanh_n * np.sinh(x / 2) ** 2 / b * precision
        z_t = (a * slope - warped) * precision
        z_nt = a * slope * d_n * precision - z_n
        z_tt = a * slope * d_t * precision - z_t
        nu_score, pull = d_n - z * z_n, z * precision
        return Derivatives(
            np.log(slope / np.cosh(a)) - 0.5 * z * z - (eta[1] + HALF_LOG_2PI),
            [pull, z * z - 1, nu_score, d_t - z * z_t],
            {
                (0, 0): precision**2 * np.ones_like(z),
                (0, 1): 2 * pull,
                (0, 2): -z_n * precision,
                (0, 3): -z_t * precision,
                (1, 1): 2 * z * z,
                (1, 2): -2 * z * z_n,
                (1, 3): -2 * z * z_t,
                (2, 2): z_n**2 + d_n**2 + 2 * tanh * nu_score,
                (2, 3): z_n * z_t + z * z_nt + d_n * d_t + tanh_n * x * np.cosh(x) / slope,
                (3, 3): z_t**2 + z * z_tt + d_t * (d_t - 1) - x * x,
            },
        )
