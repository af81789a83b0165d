"""The scale on which ComBat sees each measure, and the values that it should not learn from."""

import numpy as np

from centile.arrays import Array, column_quantiles, split_by
from centile.distributions.rescaling import bent

WIDE = 0.3
"""The SD of logs within sites above which a skewed measure is harmonised as its logarithm."""
GROSS = 15
"""In median absolute deviations, which makes about 10 SD."""


@np.errstate(all="ignore")
def working_values(y: Array, site: Array) -> tuple[Array, Array]:
    """The values to learn from, and each measure's knee for `Rescaling`.

    The knee is far above the values of a wide and skewed measure, and far below those of any other
    positive one. A measure with real values below zero has none.
    """
    medians = _site_medians(y, site)
    gross = _gross(y - medians, site)
    positive = ~np.any((y < 0) & ~gross, axis=0)
    above_zero = np.where(y > 0, y, np.nan)
    low, high = _quantiles(above_zero / medians, 0.05, 0.95)
    skew, skew_of_logs = (high + low - 2) / (high - low), np.log(high * low) / np.log(high / low)
    logged = positive & (np.log(high / low) > 3.29 * WIDE) & (np.abs(skew_of_logs) < skew)
    lowest, highest = _quantiles(above_zero, 0.05, 0.95)
    # A power of two is no one's own value.
    knee = 2 ** np.floor(np.log2(np.where(logged, 1e4 * highest, lowest / 3)))
    knee = np.nan_to_num(positive * knee)
    working = np.where(gross, np.nan, y)
    if logged.any():
        logs = bent(above_zero[:, logged], knee[logged])
        working[:, logged] = np.where(_gross(logs - _site_medians(logs, site), site), np.nan, logs)
    return working, knee


def _quantiles(y: Array, *shares: float) -> Array:
    return column_quantiles(y, shares).T


def _site_medians(y: Array, site: Array) -> Array:
    medians, order = np.empty(y.shape), np.argsort(site)
    for rows in split_by(order, site):
        medians[rows] = _quantiles(y[rows], 0.5)
    return medians


def _gross(deviations: Array, site: Array) -> Array:
    """Far out both for everyone's spread and for the site's own."""
    size = np.abs(deviations)
    (usual,) = _quantiles(np.where(size > 0, size, np.nan), 0.5)
    gross = size > GROSS * usual
    if len(some := np.flatnonzero(gross.any(axis=0))):
        gross[:, some] &= size[:, some] > GROSS * _site_medians(size[:, some], site)
    return gross
