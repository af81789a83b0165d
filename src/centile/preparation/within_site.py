"""Least squares with an intercept for each site, for a block of measures."""

from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.terms.groups import Groups


class WithinSums(NamedTuple):
    """Sums of products about the site means. `gram` has one entry if no cell is missing."""

    gram: Array
    right: Array
    total: Array
    counts: Array
    """(sites, measures)"""


def within_sums(x: Array, y: Array, sites: Groups) -> WithinSums:
    """`x` is (rows, columns), and `y` is (rows, measures) with NaN for missing cells."""
    present = ~np.isnan(y)
    counts = sites.counts(present)
    centred = np.where(present, y, 0)
    centred = (centred - (sites.sums(centred) / np.maximum(counts, 1))[sites.codes]) * present
    grams = []
    for k in range(1 if present.all() else y.shape[1]):
        own = x * present[:, k, None]
        sums = sites.sums(own)
        grams.append(own.T @ own - sums.T @ (sums / np.maximum(counts[:, k, None], 1)))
    return WithinSums(np.array(grams), centred.T @ x, np.vecdot(centred.T, centred.T), counts)
