"""The sinh-arcsinh family with a weight for each tail: z = (exp(tau a) - exp(-nu a)) / 2."""

import numpy as np

from centile.arrays import Array
from centile.families.base import Eta
from centile.families.sinh_arcsinh import LARGEST_EXPONENT, InnerDerivatives, SinhArcsinh


class Shash(SinhArcsinh):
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
