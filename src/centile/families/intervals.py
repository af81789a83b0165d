"""The likelihood of a value that stands for an interval: F(b) - F(a), under any family."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import ndtr

from centile.arrays import Array
from centile.families.base import HALF_LOG_2PI, Derivatives, Eta, Family, Pairs

FARTHEST = 20.0
"""In z. Products of densities beyond it would be subnormal numbers, which are very slow."""


class Intervals(Family):
    """Here `y` has a last axis of two: the ends, which may be infinite, or equal if it is exact."""

    def __init__(self, inner: Family) -> None:
        self.inner, self.name, self.links = inner, inner.name, inner.links
        self.description = inner.description

    def z(self, y: Array, eta: Eta) -> Array:
        """That of the point in the interval that is nearest to the median."""
        return np.clip(0, self.inner.z(y[..., 0], eta), self.inner.z(y[..., 1], eta))

    def quantile(self, z: Array, eta: Eta) -> Array:
        return np.stack([self.inner.quantile(z, eta)] * 2, axis=-1)

    def log_density(self, y: Array, eta: Eta) -> Array:
        return self.derivatives(y, eta).log_density

    def expected_information(self, eta: Eta) -> Pairs:
        """That of exact values, which is an upper bound."""
        return self.inner.expected_information(eta)

    def spread_gradient(self, shapes: Eta) -> list[Array]:
        return self.inner.spread_gradient(shapes)

    def derivatives(self, y: Array, eta: Eta) -> Derivatives:
        low, high = y[..., 0], y[..., 1]
        wide = low != high
        if wide.all():
            return self._between(low, high, eta)
        result = self.inner.derivatives(np.where(wide, 0, low), eta)
        if wide.any():
            some = [np.broadcast_to(part, wide.shape)[wide] for part in eta]
            found = self._between(low[wide], high[wide], some)
            for whole, part in zip(_arrays(result), _arrays(found), strict=True):
                whole[wide] = part
        return result

    def _between(self, low: Array, high: Array, eta: Eta) -> Derivatives:
        """The information leaves out z's second derivatives, whose share has a mean of zero.

        That makes it cheap, and never indefinite.
        """
        (a, by_a), (b, by_b) = (self._end(end, eta) for end in (low, high))
        # Probabilities near 1 would lose their digits, so the upper tail is mirrored.
        side = np.where(a + b > 0, -1.0, 1.0)
        mass = np.maximum(side * (ndtr(side * b) - ndtr(side * a)), 1e-300)
        at_a, at_b = (np.exp(-0.5 * z * z - HALF_LOG_2PI) / mass for z in (a, b))
        score = [at_b * gb - at_a * ga for ga, gb in zip(by_a, by_b, strict=True)]
        bend_a, bend_b = [at_a * a * g for g in by_a], [at_b * b * g for g in by_b]
        information = {
            (j, k): score[j] * score[k] + bend_b[j] * by_b[k] - bend_a[j] * by_a[k]
            for j, k in combinations_with_replacement(range(len(score)), 2)
        }
        return Derivatives(np.log(mass), score, information)

    def _end(self, y: Array, eta: Eta) -> tuple[Array, list[Array]]:
        z, gradient = self.inner.z_with_gradient(np.where(endless := np.isinf(y), 0, y), eta)
        return np.clip(np.where(endless, y, z), -FARTHEST, FARTHEST), gradient


def _arrays(found: Derivatives) -> list[Array]:
    return [found.log_density, *found.score, *(v for _, v in sorted(found.information.items()))]
