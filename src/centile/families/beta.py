"""The beta family, with mean mu and variance sigma^2 mu (1 - mu).

Its usual shapes are a = mu phi and b = (1 - mu) phi, where phi = 1 / sigma^2 - 1.
"""

import numpy as np
from scipy import special

from centile.arrays import Array
from centile.families.base import BoundedFamily, Derivatives, Eta, Pairs
from centile.families.special import log_beta_tail, z_from_tails
from centile.families.support import UNIT_INTERVAL

NEAREST = np.finfo(float).tiny, 1 - np.finfo(float).epsneg


def _shapes(eta: Eta) -> tuple[Array, Array]:
    odds = np.exp(-eta[1])
    phi = odds * (2 + odds)
    return special.expit(eta[0]) * phi, special.expit(-eta[0]) * phi


def _log_phi_slope(eta: Eta) -> Array:
    """In logit sigma."""
    return -2 / (1 + special.expit(eta[1]))


class Beta(BoundedFamily):
    name = "beta"
    description = "beta"
    links = ("logit", "logit")
    support = UNIT_INTERVAL

    def z(self, y: Array, eta: Eta) -> Array:
        (a, b), y = _shapes(eta), np.clip(y, 0, 1)
        return z_from_tails(log_beta_tail(a, b, y), log_beta_tail(b, a, 1 - y))

    def rough_quantile(self, z: Array, eta: Eta) -> Array:
        a, b = _shapes(eta)
        near, far = np.where(z < 0, a, b), np.where(z < 0, b, a)
        distance = special.betaincinv(near, far, special.ndtr(-np.abs(z)))
        return np.clip(np.where(z < 0, distance, 1 - distance), *NEAREST)

    def moved(self, y: Array, change: Array) -> Array:
        return np.clip(special.expit(special.logit(y) + change / (y * (1 - y))), *NEAREST)

    def log_density_inside(self, y: Array, eta: Eta) -> Array:
        a, b = _shapes(eta)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b)

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        (a, b), slope = _shapes(eta), _log_phi_slope(eta)
        both = special.digamma(a + b)
        by_a, by_b = np.log(y) - special.digamma(a) + both, np.log1p(-y) - special.digamma(b) + both
        score = [a * b / (a + b) * (by_a - by_b), slope * (a * by_a + b * by_b)]
        expected = self.expected_information(eta)
        information = {
            (0, 0): expected[0, 0] - score[0] * (b - a) / (a + b),
            (0, 1): expected[0, 1] - score[0] * slope,
            (1, 1): expected[1, 1] + score[1] * (1 + special.expit(-eta[1])),
        }
        return Derivatives(self.log_density_inside(y, eta), score, information)

    def expected_information(self, eta: Eta) -> Pairs:
        (a, b), slope = _shapes(eta), _log_phi_slope(eta)
        of_a, of_b, of_both = (special.zeta(2, shape) for shape in (a, b, a + b))
        shift = a * b / (a + b)
        return {
            (0, 0): shift**2 * (of_a + of_b),
            (0, 1): shift * slope * (a * of_a - b * of_b),
            (1, 1): slope**2 * (a * a * of_a + b * b * of_b - (a + b) ** 2 * of_both),
        }

    def working_weight(self, parameter: int, eta: Eta, score: Array) -> Array:
        return self.expected_information(eta)[parameter, parameter]

    def link_spread(self, eta: Eta) -> Array:
        return self.expected_information(eta)[0, 0] ** -0.5

    def sigma_for(self, mu: Array, spread: Array) -> Array:
        phi = 1 / (special.expit(mu) * special.expit(-mu) * spread**2)
        return -np.log(np.sqrt(1 + phi) - 1)
