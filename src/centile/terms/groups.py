"""Sums over the levels of a factor, for many measures at once."""

from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.terms.shapes import Levels


class Groups:
    def __init__(self, codes: Array, count: int) -> None:
        self.codes = codes
        self._indicators = Levels(count).basis(codes).matrix().T
        self._sizes = np.bincount(codes, minlength=count).astype(float)

    def sums(self, values: Array) -> Array:
        """(groups, columns), from (rows, columns)."""
        return self._indicators @ values

    def counts(self, used: Array) -> Array:
        """`used` marks cells, or says what each counts for."""
        if used.dtype == bool and used.all():
            return np.repeat(self._sizes[:, None], used.shape[1], axis=1)
        return self.sums(used.astype(float))

    def flat(self, y: Array, used: Array) -> tuple[Array, Array]:
        """Where all of a group's values are the same, and how many it has. Unused cells are 0."""
        count, total, squares = self.counts(used), self.sums(y), self.sums(y * y)
        return squares * count - total**2 <= 1e-11 * squares * count, count


class WithinSums(NamedTuple):
    """Sums of products about the site means. `gram` has one entry if no cell is missing."""

    gram: Array
    right: Array
    total: Array
    counts: Array
    """(sites, measures)"""


def within_sums(x: Array, y: Array, sites: Groups, weights: Array | None = None) -> WithinSums:
    """`x` is (rows, columns), and `y` is (rows, measures) with NaN for missing cells.

    `weights` are the rows'.
    """
    present = ~np.isnan(y)
    worth = present if weights is None else present * weights[:, None]
    counts = sites.counts(worth)
    centred = np.where(present, y, 0)
    centred = (
        centred - (sites.sums(centred * worth) / np.maximum(counts, 1e-300))[sites.codes]
    ) * present
    grams = []
    for k in range(1 if present.all() else y.shape[1]):
        rows = x * worth[:, k, None]
        sums = sites.sums(rows)
        grams.append(
            rows.T @ (rows if weights is None else x)
            - sums.T @ (sums / np.maximum(counts[:, k, None], 1e-300))
        )
    weighted = centred if weights is None else centred * worth
    return WithinSums(np.array(grams), weighted.T @ x, np.vecdot(weighted.T, centred.T), counts)
