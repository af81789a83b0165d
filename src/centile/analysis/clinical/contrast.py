"""One predictor's effect on many outcomes, by least squares within sites, with robust errors."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from centile.arrays import Array

TINY = 1e-9


class Estimate(NamedTuple):
    effect: Array
    error: Array
    df: Array
    sd: Array
    """Of the residuals."""
    r: Array
    """The partial correlation."""


class Contrast:
    """The coefficient of `x`, beside a mean for each site and the columns of `covariates`."""

    def __init__(self, x: Array, sites: Array, covariates: Array) -> None:
        _, self.site, self.sizes = np.unique(sites, return_inverse=True, return_counts=True)
        n = len(x)
        self.by_site = sparse.csc_array((np.ones(n), self.site, np.arange(n + 1)))
        vectors, lengths, _ = np.linalg.svd(self._within(covariates), full_matrices=False)
        others, within = vectors[:, lengths > 1e-7], self._within(x[:, None])[:, 0]
        self.x = within - others @ (within @ others)
        """What sites and covariates leave of x."""
        self.within_sites, self.information = within @ within, self.x @ self.x
        self.basis = np.column_stack([others, self.x / np.sqrt(max(self.information, TINY))])
        self.leverage = 1 / self.sizes[self.site] + np.vecdot(self.basis, self.basis)
        self.residual_df = n - len(self.sizes) - self.basis.shape[1]

    def _within(self, values: Array) -> Array:
        return np.asarray(values - (self.by_site @ values / self.sizes[:, None])[self.site])

    @np.errstate(all="ignore")
    def estimate(self, y: Array, parts: Array, guarded: Array) -> Estimate:
        """With the HC2 variance. `parts` is (sets of people whose spreads may differ, people).

        A small group of skewed or tied values may show no spread by chance. So a `guarded`
        outcome's variance is at least what it would be if everyone at a site had one spread.
        """
        within = self._within(y)
        squares = (within - self.basis @ (self.basis.T @ within)) ** 2
        squares[:, squares.sum(axis=0) <= TINY**2 * np.sum(y**2, axis=0)] = 0
        weights, free = self.x / self.information, np.maximum(1 - self.leverage, TINY)
        loads = parts * weights**2 / free
        variances, nominal, products = loads @ squares, loads @ free, self._products(loads)
        variance = variances.sum(axis=0)
        # Welch's df is too high just when a small group's spread is too low; Bell and McCaffrey's
        # is too high when the spreads do differ.
        shares = variances / np.maximum(nominal, TINY**2)[:, None]
        welch = variance**2 / np.sum(shares * (products @ shares), axis=0)
        df = np.fmin(welch, nominal.sum() ** 2 / products.sum())
        pooled = (self.by_site @ weights**2 / (self.by_site @ free))[self.site] @ squares
        error = np.sqrt(np.maximum(variance, np.where(guarded, pooled, 0)))
        effect, left = weights @ within, squares.sum(axis=0)
        r = effect / np.sqrt(effect**2 + left / self.information)
        return Estimate(effect, error, df, np.sqrt(left / self.residual_df), r)

    def _products(self, loads: Array) -> Array:
        """trace(A M B M) for each two diagonal matrices of `loads`, where M makes residuals."""
        loaded = [load[:, None] * self.basis for load in loads]
        blocks = [
            (self.by_site @ loads.T).T / self.sizes,
            np.array([self.by_site @ each * np.sqrt(2 / self.sizes)[:, None] for each in loaded]),
            np.array([self.basis.T @ each for each in loaded]),
        ]
        flat = np.hstack([block.reshape(len(loads), -1) for block in blocks])
        return np.asarray((loads * (1 - 2 * self.leverage)) @ loads.T + flat @ flat.T)
