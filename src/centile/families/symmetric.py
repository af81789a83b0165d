"""The symmetric distributions that a Box-Cox transformed value may follow."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from centile.arrays import Array
from centile.families.base import HALF_LOG_2PI
from centile.families.special import UNDERFLOW, log_gamma_tails

LOG_2 = float(np.log(2))
ZERO = np.array(0.0)
MANY_DF = 200
"""Above this, differences of gamma functions cancel, and their series take over."""


class Slopes(NamedTuple):
    """Derivatives of the log density in t and in r = log tau."""

    t: Array
    tt: Array
    r: Array = ZERO
    tr: Array = ZERO
    rr: Array = ZERO


class Symmetric(ABC):
    @abstractmethod
    def log_density(self, t: Array, tau: Array) -> Array: ...

    @abstractmethod
    def slopes(self, t: Array, tau: Array) -> Slopes: ...

    @abstractmethod
    def log_tail(self, t: Array, tau: Array) -> Array:
        """The log of the probability beyond t >= 0."""

    @abstractmethod
    def tail_point(self, probability: Array, tau: Array) -> Array:
        """The t >= 0 with this probability beyond it."""

    @abstractmethod
    def fisher(self, tau: Array) -> tuple[Array, Array, Array]:
        """R's expected information for location, log scale, and nu (over sigma^2)."""

    def log_cdf(self, t: Array, tau: Array) -> Array:
        tail = self.log_tail(np.abs(t), tau)
        return np.where(t < 0, tail, np.log1p(-np.exp(tail)))


class Gaussian(Symmetric):
    def log_density(self, t: Array, tau: Array) -> Array:
        return -0.5 * t * t - HALF_LOG_2PI

    def slopes(self, t: Array, tau: Array) -> Slopes:
        return Slopes(-t, np.array(-1.0))

    def log_tail(self, t: Array, tau: Array) -> Array:
        return special.log_ndtr(-t)

    def tail_point(self, probability: Array, tau: Array) -> Array:
        return -special.ndtri(probability)

    def fisher(self, tau: Array) -> tuple[Array, Array, Array]:
        return np.array(1.0), np.array(2.0), np.array(7 / 4)


class Student(Symmetric):
    def log_density(self, t: Array, tau: Array) -> Array:
        exact = np.log(special.poch(tau / 2, 0.5)) - 0.5 * np.log(np.pi * tau)
        constant = np.where(tau < MANY_DF, exact, 1 / (24 * tau**3) - 1 / (4 * tau) - HALF_LOG_2PI)
        return constant - 0.5 * (tau + 1) * np.log1p(t * t / tau)

    def slopes(self, t: Array, tau: Array) -> Slopes:
        half, square = tau / 2, t * t
        first = half * (special.digamma(half + 0.5) - special.digamma(half))
        second = half**2 * (special.zeta(2, half + 0.5) - special.zeta(2, half))
        second = np.where(tau < MANY_DF, first + second, 3 / (8 * tau**3) - 1 / (4 * tau))
        first = np.where(tau < MANY_DF, first - 0.5, 1 / (4 * tau) - 1 / (8 * tau**3))
        inverse = 1 / (tau + square)
        share, weight = square * inverse, (tau + 1) * inverse
        log_term = half * np.log1p(square / tau)
        return Slopes(
            t=-weight * t,
            tt=weight * (2 * share - 1),
            r=first - log_term + 0.5 * (tau + 1) * share,
            tr=tau * t * inverse * (weight - 1),
            rr=second - log_term + half * share * (2 - weight),
        )

    def log_tail(self, t: Array, tau: Array) -> Array:
        # Far out, a series for Mills' ratio is good to 1e-10, never underflows, and is far quicker.
        far = np.maximum(t, 7.0)
        ratio = tau / far**2
        series = np.ones_like(ratio)
        for k in range(17, 0, -1):
            series *= ratio
            series *= (1 - 2 * k) / (tau + 2 * k)
            series += 1
        result = np.array(self.log_density(far, tau) + np.log(series * (1 / far + far / tau)))
        t, tau = np.broadcast_arrays(t, tau)
        near = t < 7
        result[near] = np.log(special.stdtr(tau[near], -t[near]))
        return result

    def tail_point(self, probability: Array, tau: Array) -> Array:
        return -special.stdtrit(tau, probability)

    def fisher(self, tau: Array) -> tuple[Array, Array, Array]:
        return (tau + 1) / (tau + 3), 2 * tau / (tau + 3), np.array(7 / 4)


class PowerExponential(Symmetric):
    @staticmethod
    def _log_width(tau: Array) -> Array:
        """log of the t at which the exponent |t / width|^tau is 1, for unit variance."""
        return 0.5 * (special.gammaln(1 / tau) - special.gammaln(3 / tau))

    def _log_exponent(self, t: Array, tau: Array) -> Array:
        return tau * (np.log(np.maximum(np.abs(t), UNDERFLOW)) - self._log_width(tau))

    def log_density(self, t: Array, tau: Array) -> Array:
        constant = np.log(tau) - LOG_2 - self._log_width(tau) - special.gammaln(1 / tau)
        return constant - np.exp(np.minimum(self._log_exponent(t, tau), 700.0))

    def slopes(self, t: Array, tau: Array) -> Slopes:
        # The curvature is unbounded at 0 when tau < 2.
        t = np.copysign(np.maximum(np.abs(t), 1e-6), t)
        inverse = 1 / tau
        one, three = (x * special.digamma(x) for x in (inverse, 3 * inverse))
        one_r, three_r = (x * x * special.zeta(2, x) for x in (inverse, 3 * inverse))
        width_r = 0.5 * (three - one)
        width_rr = 0.5 * (one + one_r - three - three_r)
        log_exponent = np.minimum(self._log_exponent(t, tau), 600.0)
        exponent = np.exp(log_exponent)
        growth = log_exponent - tau * width_r
        by_t = -tau * exponent / t
        return Slopes(
            t=by_t,
            tt=by_t * (tau - 1) / t,
            r=1 - width_r + one - exponent * growth,
            tr=by_t * (1 + growth),
            rr=-width_rr
            - one
            - one_r
            - exponent * (growth * growth + growth - tau * (width_r + width_rr)),
        )

    def log_tail(self, t: Array, tau: Array) -> Array:
        return log_gamma_tails(1 / tau, self._log_exponent(t, tau))[1] - LOG_2

    def tail_point(self, probability: Array, tau: Array) -> Array:
        exponent = special.gammainccinv(1 / tau, 2 * probability)
        return np.exp(self._log_width(tau)) * exponent ** (1 / tau)

    def fisher(self, tau: Array) -> tuple[Array, Array, Array]:
        bounded = np.maximum(tau, 1.05)
        ratio = special.gamma(2 - 1 / bounded) / special.gamma(1 / bounded)
        return bounded**2 * ratio * np.exp(-2 * self._log_width(bounded)), tau, (3 * tau + 1) / 4
