"""What is left in each column of z: dependence on a covariate, or a shape that is not normal."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy.special import chdtrc, fdtrc

from centile.arrays import Array, centred, column_means, normalised_variance
from centile.data.cells import Labels
from centile.terms.groups import Groups, within_sums

DEGREE = 3
MIN_FOR_SHAPE = 20


class Dependence(NamedTuple):
    explained: Array
    total: Array
    df: Array
    n: Array

    @property
    def _noise(self) -> Array:
        with np.errstate(all="ignore"):
            left = self.n - 1 - self.df
            return np.where(
                (left > 0) & (self.df > 0), (self.total - self.explained) / left, np.nan
            )

    @np.errstate(all="ignore")
    def share(self) -> Array:
        """Rescaled R squared, which is 0 on average where there is nothing to explain."""
        return 1 - self._noise / (self.total / (self.n - 1))

    @np.errstate(all="ignore")
    def p(self, inflation: Array) -> Array:
        ratio = self.explained / self.df / self._noise / inflation
        return fdtrc(self.df, self.n - 1 - self.df, ratio)


def dependence(z: Array, predictor: Array | Labels) -> Dependence:
    """On the levels of a factor, or on a cubic in a number."""
    known = predictor.codes >= 0 if isinstance(predictor, Labels) else ~np.isnan(predictor)
    z = z[known].astype(float)
    n = np.count_nonzero(~np.isnan(z), axis=0)
    if not len(z):
        return Dependence(n, n, n, n)
    if isinstance(predictor, Labels):
        groups, deviations = Groups(predictor.codes[known], len(predictor.names)), centred(z)
        counts, deviations = groups.counts(~np.isnan(z)), np.nan_to_num(deviations)
        explained = np.sum(groups.sums(deviations) ** 2 / np.maximum(counts, 1), axis=0)
        df = np.count_nonzero(counts, axis=0) - 1
        return Dependence(explained, np.sum(deviations**2, axis=0), df, n)
    x = predictor[known]
    # Halfway to ranks, so that neither a crowded nor a thin stretch takes all the flexibility.
    position = np.searchsorted(np.sort(x), x) / len(x) + (x - x.min()) / (np.ptp(x) or 1) - 1
    basis = legendre.legvander(position, DEGREE)[:, 1:]
    gram, right, total, _ = within_sums(basis, z, Groups(np.zeros(len(x), dtype=np.intp), 1))
    sizes, directions = np.linalg.eigh(gram)
    real = sizes > 1e-9 * len(x)
    along = (right[:, None] @ directions)[:, 0] ** 2 / np.where(real, sizes, np.inf)
    return Dependence(along.sum(axis=1), total, real.sum(axis=1) + 0 * n, n)


@np.errstate(all="ignore")
def shape_p(z: Array, inflation: Array) -> Array:
    """(2, measures): the chances of such skewness, and of such kurtosis, in a normal sample.

    These are SciPy's `skewtest` and `kurtosistest`, which take one count of values at a time.
    """
    deviations, n = centred(z.astype(float)), np.count_nonzero(~np.isnan(z), axis=0) * 1.0
    squares = deviations * deviations
    variance, third, fourth = map(column_means, (squares, squares * deviations, squares * squares))
    n[(n < MIN_FOR_SHAPE) | ~(variance > 0)] = np.nan
    scores = _skewness_z(third / variance**1.5, n), _kurtosis_z(fourth / variance**2, n)
    return np.asarray(chdtrc(1, np.square(scores) / inflation))


def _skewness_z(skewness: Array, n: Array) -> Array:
    """D'Agostino's."""
    y = skewness * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    beta = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = np.sqrt(2 * (beta - 1)) - 1
    return np.asarray(np.arcsinh(y * np.sqrt((w - 1) / 2)) / np.sqrt(np.log(w) / 2))


def _kurtosis_z(kurtosis: Array, n: Array) -> Array:
    """Anscombe and Glynn's."""
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    x = (kurtosis - 3 * (n - 1) / (n + 1)) / np.sqrt(variance)
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    skew *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    df = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    return -normalised_variance((1 - 2 / df) / (1 + x * np.sqrt(2 / (df - 4))), df)
