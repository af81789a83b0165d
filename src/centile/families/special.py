"""Special functions that are quicker than the libraries', or stay accurate where those do not."""

from math import factorial

import numpy as np
from scipy import special

from centile.arrays import Array

UNDERFLOW = 1e-305


def asinh(x: Array) -> Array:
    """Three times as quick as NumPy's. Its error is absolute, so a tiny result has few digits."""
    size = np.minimum(np.abs(x), 1e150)
    return np.copysign(np.log(size + np.sqrt(1 + size * size)), x)


def sinh_cosh(x: Array) -> tuple[Array, Array]:
    """Both from one exponential. As with `asinh`, the error is absolute."""
    rising = 0.5 * np.exp(x)
    falling = 0.25 / rising
    return rising - falling, rising + falling


def exp_remainders(x: Array, order: int) -> list[Array]:
    """[r1, ..., r_order], where r_k = (exp(x) - its first k Taylor terms) / x^k."""
    small = np.abs(x) < 0.1
    near, far = np.where(small, x, 0.0), np.where(small, 1.0, x)
    series = np.full_like(near, 1 / factorial(order + 8))
    for k in range(order + 7, order - 1, -1):
        series *= near
        series += 1 / factorial(k)
    downward, upward = [series], [np.expm1(np.minimum(far, 700.0)) / far]
    for k in range(1, order):
        downward.insert(0, downward[0] * near + 1 / factorial(order - k))
        upward.append((upward[-1] - 1 / factorial(k)) / far)
    return [np.where(small, low, high) for low, high in zip(downward, upward, strict=True)]


def log_gamma_tails(shape: Array, log_x: Array) -> tuple[Array, Array]:
    """The logs of the lower and upper tails of Gamma(shape, 1) at exp(log_x)."""
    x = np.exp(np.minimum(log_x, 700.0))
    lower, upper = special.gammainc(shape, x), special.gammaincc(shape, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        front = shape * log_x - x - special.gammaln(shape)
        far_lower = front - np.log(shape - shape * x / (shape + 1))
        far_upper = front - np.log(x - shape + 1)
        return (
            np.where((lower > UNDERFLOW) & (x > UNDERFLOW), np.log(lower), far_lower),
            np.where(upper > UNDERFLOW, np.log(upper), far_upper),
        )


def log_beta_tail(a: Array, b: Array, x: Array) -> Array:
    """The log of the lower tail of Beta(a, b) at x."""
    tail = special.betainc(a, b, x)
    with np.errstate(divide="ignore", invalid="ignore"):
        front = a * np.log(x) + b * np.log1p(-x) - special.betaln(a, b)
        return np.where(
            tail > UNDERFLOW, np.log(tail), front - np.log(a - a * (a + b) * x / (a + 1))
        )


def z_from_tails(log_lower: Array, log_upper: Array) -> Array:
    """The normal quantile, taken from the smaller tail, which holds the precision."""
    z = special.ndtri_exp(np.minimum(log_lower, log_upper))
    return np.where(log_lower < log_upper, z, -z)
