"""ComBat's empirical Bayes. Arrays are (measures, sites), in SDs within sites.

A site's shift and scale are shrunk towards its mean over all the measures. That fails at a site of
one or two people, whose own traits are in every measure, so its shift is shrunk towards zero.
"""

import numpy as np

from centile.arrays import Array

MIN_TO_ESTIMATE = 3
SMALL_SITE = 10
"""With no other measures to go by, a site of fewer people is shrunk towards the other sites."""


@np.errstate(all="ignore")
def shrunk(mean: Array, variance: Array, n: Array, worth: Array) -> tuple[Array, Array]:
    """`n` counts people, and `worth` is how many unrelated ones would fix the mean as well."""
    df = np.maximum(n - 1, 0)
    within = np.sum(df * variance, axis=1, keepdims=True) / df.sum(axis=1, keepdims=True)
    centre, between = _prior_of_means(mean, worth)
    pools_means = between > 1e-12
    alone = ~pools_means & (worth < SMALL_SITE)
    others, everyone = _between_sites(mean, worth / within)
    between = np.where(alone, np.where(worth < MIN_TO_ESTIMATE, others, everyone), between)
    centre = np.where(alone, 0, centre)

    varies = (n >= MIN_TO_ESTIMATE) & (variance > 1e-12)
    typical, scatter = _moments(variance, varies)
    pools_variances = (scatter > 1e-12) & (n > 0)
    shape, rate = 2 + typical**2 / scatter, typical + typical**3 / scatter
    steadied = (df * variance + (SMALL_SITE - n) * within) / (SMALL_SITE - 1)
    new_variance = np.where(varies, np.where(n < SMALL_SITE, steadied, variance), 1)
    new_mean = mean
    for _ in range(200):
        noise = np.where(alone, within, new_variance)
        weighted = (worth * between * mean + noise * centre) / (worth * between + noise)
        earlier, new_mean = new_mean, np.where(pools_means | alone, weighted, mean)
        squares = df * variance + n * (mean - new_mean) ** 2
        pooled = (rate + squares / 2) / (n / 2 + shape - 1)
        new_variance = np.where(pools_variances, pooled, new_variance)
        if not np.any(np.abs(new_mean - earlier) > 1e-11):
            break
    return np.where(n > 0, new_mean, 0), new_variance


def _moments(values: Array, known: Array) -> tuple[Array, Array]:
    """Over measures. The variance is NaN or 0 where fewer than two are known."""
    centre = np.where(known, values, 0).sum(axis=0) / known.sum(axis=0)
    squares = np.where(known, (values - centre) ** 2, 0)
    return centre, squares.sum(axis=0) / (known.sum(axis=0) - 1)


def _prior_of_means(mean: Array, worth: Array) -> tuple[Array, Array]:
    """A measure that some sites lack has another grand mean, which its offset allows for."""
    known, offset = worth >= MIN_TO_ESTIMATE, np.zeros((len(mean), 1))
    for _ in range(100):
        centre, between = _moments(mean + offset, known)
        gaps = np.where(known, worth * (centre - mean), 0).sum(axis=1)
        earlier, offset = offset, np.nan_to_num(gaps / np.sum(worth * known, axis=1))[:, None]
        if np.abs(offset - earlier).max() < 1e-9:
            break
    return centre - offset, between


def _between_sites(mean: Array, precision: Array) -> tuple[Array, Array]:
    """The variance of true shifts (DerSimonian and Laird): without each site, and with all."""

    def estimate(count: Array, weight: Array, squared: Array, first: Array, second: Array) -> Array:
        excess = second - first**2 / weight - (count - 1)
        return np.where(count > 1, np.maximum(excess / (weight - squared / weight), 0), 0)

    parts = np.array(
        [precision > 0, precision, precision**2, precision * mean, precision * mean**2]
    )
    totals = parts.sum(axis=2, keepdims=True)
    return estimate(*(totals - parts)), estimate(*totals)
