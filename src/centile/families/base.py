"""What every family provides: a map between a value and a standard normal z."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from centile.arrays import Array
from centile.families.support import POSITIVE, REAL_LINE

PARAMETERS = ("mu", "sigma", "nu", "tau")
HALF_LOG_2PI = 0.5 * float(np.log(2 * np.pi))
LINKS: dict[str, tuple[np.ufunc, np.ufunc]] = {
    "identity": (np.positive, np.positive),
    "log": (np.log, np.exp),
    "logit": (logit, expit),
}
"""Each link, and its inverse."""

_NODES = np.linspace(-4.5, 4.5, 19)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()

Eta = Sequence[Array]
"""The parameters on their link scales, in the order of PARAMETERS. They broadcast against y."""

Pairs = dict[tuple[int, int], Array]
"""A symmetric matrix over the parameters, keyed by (j, k) with j <= k."""


class Derivatives(NamedTuple):
    """The log density, its gradient in eta, and minus its Hessian. Each has the shape of y."""

    log_density: Array
    score: list[Array]
    information: Pairs


class Family(ABC):
    """A distribution as R's gamlss defines it, with R's default links."""

    name: str
    description: str
    links: tuple[str, ...]
    support = REAL_LINE
    shape_start: tuple[float, ...] = ()
    """Where nu and tau start, on their link scales."""

    @abstractmethod
    def z(self, y: Array, eta: Eta) -> Array:
        """The normal quantile of the distribution function at y."""

    @abstractmethod
    def quantile(self, z: Array, eta: Eta) -> Array:
        """The inverse of `z`."""

    @abstractmethod
    def log_density(self, y: Array, eta: Eta) -> Array: ...

    @abstractmethod
    def derivatives(self, y: Array, eta: Eta) -> Derivatives: ...

    def z_gradient(self, y: Array, eta: Eta) -> list[Array]:
        """How z at a fixed y changes with each parameter."""
        step, z = 1e-6, self.z(y, eta)
        return [
            (self.z(y, [*eta[:k], eta[k] + step, *eta[k + 1 :]]) - z) / step
            for k in range(len(eta))
        ]

    def z_with_gradient(self, y: Array, eta: Eta) -> tuple[Array, list[Array]]:
        return self.z(y, eta), self.z_gradient(y, eta)

    def working_weight(self, parameter: int, eta: Eta, score: Array) -> Array:
        """The weight that R's gamlss gives each row, which defines the df of `cs`."""
        return score * score

    def expected_information(self, eta: Eta) -> Pairs:
        """The mean product of scores, by quadrature over z. It is never indefinite."""
        total: Pairs = {}
        for z, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
            score = self.derivatives(self.quantile(np.asarray(z), eta), eta).score
            for j, k in combinations_with_replacement(range(len(eta)), 2):
                total[j, k] = total.get((j, k), 0.0) + weight * score[j] * score[k]
        return total

    def spread_gradient(self, shapes: Eta) -> list[Array]:
        """How each shape changes the log standard error of mu, which log sigma changes by 1."""
        if self.support.bounded or not shapes:
            return []
        step = 1e-5
        nudges = step * np.eye(len(shapes), len(shapes) + 1, 1)[:, :, None, None]
        eta = [np.zeros(()), np.zeros(()), *(s + n for s, n in zip(shapes, nudges, strict=True))]
        score = self.derivatives(self.quantile(_NODES[:, None], eta), eta).score[0]
        information = np.log(_NODE_WEIGHTS @ (score * score))
        return list((information[0] - information[1:]) / (2 * step))

    def link_spread(self, eta: Eta) -> Array:
        """About the SD of the values, on the scale of mu's link."""
        return np.exp(eta[1])

    def sigma_for(self, mu: Array, spread: Array) -> Array:
        """Roughly the inverse of `link_spread`. All three are on link scales."""
        return np.log(spread)

    def log_slope(self, y: Array, z: Array, eta: Eta) -> Array:
        """The log of dz/dy."""
        return self.log_density(y, eta) + 0.5 * z * z + HALF_LOG_2PI


def location_scale(
    u: Array,
    precision: Array,
    log_density: Array,
    pull: Array,
    curvature: Array,
    shape_cross: Sequence[Array] = (),
) -> Derivatives:
    """The derivatives in mu and log sigma of a density of u = (y - mu) * precision.

    `pull` and `curvature` are minus the first and second derivatives of the log density in u, and
    `shape_cross` its mixed derivatives in u and each shape. The caller adds the shapes' own.
    """
    mixed = u * curvature + pull
    information = {(0, 0): curvature * precision**2, (0, 1): mixed * precision, (1, 1): mixed * u}
    for k, cross in enumerate(shape_cross, start=2):
        information[0, k] = cross * precision
        information[1, k] = cross * u
    return Derivatives(log_density, [pull * precision, u * pull - 1], information)


def standardised(y: Array, eta: Eta) -> tuple[Array, Array]:
    """(y - mu) / sigma, and 1 / sigma."""
    precision = np.exp(-eta[1])
    return (y - eta[0]) * precision, precision


class BoundedFamily(Family):
    """One whose support has an end."""

    @abstractmethod
    def rough_quantile(self, z: Array, eta: Eta) -> Array:
        """A quantile that may have lost digits to cancellation."""

    @abstractmethod
    def log_density_inside(self, y: Array, eta: Eta) -> Array:
        """The log density within the support."""

    @abstractmethod
    def moved(self, y: Array, change: Array) -> Array:
        """y + change to first order, on a scale that cannot leave the support."""

    def log_density(self, y: Array, eta: Eta) -> Array:
        outside = self.support.excludes(y)
        return np.where(outside, -np.inf, self.log_density_inside(np.where(outside, 0.5, y), eta))

    def quantile(self, z: Array, eta: Eta) -> Array:
        with np.errstate(all="ignore"):
            y = self.rough_quantile(z, eta)
            # Newton steps make this the exact inverse of `z`.
            for _ in range(20):
                reached, last = self.z(y, eta), y
                step = (z - reached) * np.exp(-self.log_slope(y, reached, eta))
                y = np.where(np.isfinite(step / y), self.moved(y, step), y)
                if not np.any(np.abs(y - last) > 1e-8 * last):
                    break
        return y


class PositiveFamily(BoundedFamily):
    support = POSITIVE

    def moved(self, y: Array, change: Array) -> Array:
        return y * np.exp(change / y)
