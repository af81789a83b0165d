"""What is known of a latent z, and of its change, when a tied value gives only its range."""

import numpy as np
from scipy.special import softmax

from centile.arrays import Array
from centile.distributions.bounded import between
from centile.families.base import HALF_LOG_2PI

NODES, WEIGHTS = np.polynomial.legendre.leggauss(8)
FAR, NARROW = 1e3, 1e-6


@np.errstate(all="ignore")
def truncated(low: Array, high: Array) -> tuple[Array, Array, Array]:
    """The mean, variance and log probability of a standard normal in a range, or at a point."""
    low, high = np.clip(low, -FAR, FAR), np.clip(high, -FAR, FAR)
    point, log_mass = high - low < NARROW, between(low, high)[1]
    a, b = (np.exp(-end * end / 2 - HALF_LOG_2PI - log_mass) for end in (low, high))
    mean = np.where(point, low, np.clip(a - b, low, high))
    variance = np.where(point, 0, np.clip(1 + low * a - high * b - mean * mean, 0, 1))
    return mean, variance, np.where(point, -low * low / 2, log_mass)


class TiedChange:
    """From the ends of the ranges at two visits, each (2, cells).

    The narrower range is integrated over by quadrature, and the other exactly.
    """

    def __init__(self, low: Array, high: Array) -> None:
        self._swapped = np.greater(*np.nan_to_num(between(low, high)[1], neginf=-np.inf))
        low, high = (np.where(self._swapped, ends[::-1], ends) for ends in (low, high))
        self._nodes = between(low[0], high[0], (NODES[:, None] + 1) / 2)[0]
        self._other = low[1], high[1]

    def moments(self, drift: Array, variance: Array) -> tuple[Array, Array]:
        """Of the change beyond its expected `drift`, if healthy change has this variance."""
        sign, agreement = np.where(self._swapped, -1, 1), np.clip(1 - variance / 2, 0, 1 - 1e-9)
        centre, spread = agreement * self._nodes + sign * drift, np.sqrt(1 - agreement**2)
        mean, left, log_mass = truncated(*((end - centre) / spread for end in self._other))
        shares = softmax(log_mass + np.log(WEIGHTS)[:, None], axis=0)
        change = (agreement - 1) * self._nodes + spread * mean
        average = np.sum(shares * change, axis=0)
        return sign * average, np.sum(shares * ((change - average) ** 2 + spread**2 * left), axis=0)
