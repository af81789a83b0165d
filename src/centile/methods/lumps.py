"""Find a lump of outliers in one tail, such as patients make among the reference's people.

A fit takes a lump for a heavy tail, and then calls people like them normal. A healthy tail thins
out steadily, so a lump is told by its form: two groups describe it better than any one skewed or
heavy-tailed distribution. Summing the measures that it is in makes that form far plainer.
"""

from typing import NamedTuple

import numpy as np

from centile.arrays import IQR_IN_SDS, QUARTILES, Array, column_quantiles
from centile.families import ALL_FAMILIES
from centile.families.base import HALF_LOG_2PI
from centile.terms.weights import EQUAL, Weights

FARTHEST = 6.0
"""Residuals are held within this many SDs, so that no one value decides."""
LEADS = 4
LEAST_SKEW = 3.0
"""In standard errors. A measure with less is no lead worth following."""
LEAST_SHIFT = 1.5
"""How far, in SDs, a lump's people must lie in a measure for it to be one of theirs."""
LEAST_DISTANCE = 2.5
"""Of the lump from everyone else, in its own SDs, which are no narrower than theirs."""
LEAST_GAIN, GAIN_A_MEMBER = 6.0, 0.03
"""In log likelihood, of two groups over one. No family is exact, so large samples need more."""
FEWEST, LARGEST_SHARE = 5, 0.2
BIN = 0.2


class Lump(NamedTuple):
    rows: Array
    measures: Array
    low: Array
    """For each of those measures, whether the lump is in its lower tail."""
    gain: float


class _Groups(NamedTuple):
    """Two normal distributions: most people's, and the lump's."""

    share: Array
    mean: Array
    sd: Array

    def log_joint(self, x: Array) -> Array:
        u = (x - self.mean[:, None]) / self.sd[:, None]
        return np.log(self.share / self.sd)[:, None] - u * u / 2 - HALF_LOG_2PI


@np.errstate(all="ignore")
def find_lump(everyone: Array, weights: Weights = EQUAL) -> Lump | None:
    """The plainest one. Residuals are (rows, measures), within FARTHEST, with 0 for missing."""
    # The evidence comes from independent rows, and the lump is then found among all of them.
    residuals = everyone
    if weights is not EQUAL:
        residuals = everyone[weights.drawn(np.count_nonzero(everyone, axis=1)[:, None] > 0)[:, 0]]
    n = len(residuals)
    squares = np.einsum("ij,ij->j", residuals, residuals) + 1e-9
    cubes = np.einsum("ij,ij,ij->j", residuals, residuals, residuals)
    skew = cubes / squares**1.5 * (n / 6**0.5)
    leads = np.argsort(-np.abs(skew))[:LEADS]
    leads = leads[np.abs(skew[leads]) > LEAST_SKEW]
    if not len(leads) or n * LARGEST_SHARE < FEWEST:
        return None
    # Each of the most skewed measures is a lead, and so are all measures together.
    starts = [residuals[:, k] * skew[k] for k in leads] + [residuals @ skew]
    distinct = {(signs := _followed(residuals, start)).tobytes(): signs for start in starts}
    lumps = [_lump_in(residuals, signs, everyone) for signs in distinct.values() if signs.any()]
    return max(filter(None, lumps), key=lambda lump: lump.gain, default=None)


def _followed(residuals: Array, composite: Array) -> Array:
    """Go to and fro between the farthest people and the measures in which they stand out.

    Returns their side in each of those measures, and 0 in the others.
    """
    count, before = max(len(residuals) // 40, FEWEST), None
    for _ in range(3):
        if before is not None:
            composite = residuals @ before
        shifts = residuals[np.argpartition(-composite, count)[:count]].mean(axis=0)
        signs = np.sign(shifts).astype(np.int8)
        signs *= np.abs(shifts) > max(LEAST_SHIFT, np.abs(shifts).max() / 2)
        if np.all(signs == before):
            break
        before = signs
    return signs


def _lump_in(residuals: Array, signs: Array, everyone: Array) -> Lump | None:
    own = residuals.T[signs != 0]
    composite = signs[signs != 0] @ own
    # People with no values have no say, nor have those with only gross errors.
    counted = ((own != 0) & (np.abs(own) < FARTHEST)).any(axis=0)
    lower, middle, upper = column_quantiles(composite[counted, None], QUARTILES)[0]
    spread = (upper - lower) / IQR_IN_SDS + 1e-6
    x = (composite - middle) / spread
    bins, counts = np.unique(np.rint(x[counted] / BIN).astype(float), return_counts=True)
    groups = _two_groups(bins * BIN, counts)
    size, distance = groups.share[1] * counts.sum(), np.diff(groups.mean)[0] / groups.sd[1]
    if not (size >= FEWEST and groups.share[1] <= LARGEST_SHARE and distance >= LEAST_DISTANCE):
        return None
    gain = counts @ np.logaddexp(*groups.log_joint(bins * BIN)) - _one_group(bins * BIN, counts)
    x = (everyone @ signs - middle) / spread
    rows = np.flatnonzero((groups.log_joint(x).argmax(axis=0) == 1) & (x > groups.mean[0]))
    if not gain > LEAST_GAIN + GAIN_A_MEMBER * size or len(rows) < FEWEST:
        return None
    shifts = everyone[rows].mean(axis=0)
    # Among many measures, a few people's mean is sometimes large by chance.
    least = np.where(
        signs != 0,
        LEAST_SHIFT,
        max(LEAST_SHIFT, 4 / (len(rows) * len(residuals) / len(everyone)) ** 0.5),
    )
    measures = np.flatnonzero(np.abs(shifts) > least)
    return Lump(rows, measures, shifts[measures] < 0, gain) if len(measures) else None


def _two_groups(x: Array, counts: Array) -> _Groups:
    """By EM, on a histogram."""
    belongs = np.array([x <= LEAST_DISTANCE, x > LEAST_DISTANCE]) + 1e-9
    for _ in range(20):
        weights = belongs * counts
        sizes = weights.sum(axis=1)
        mean = weights @ x / sizes
        sd = np.sqrt(np.vecdot(weights, (x - mean[:, None]) ** 2) / sizes + BIN**2 / 12)
        groups = _Groups(sizes / sizes.sum(), mean, np.maximum(sd, sd[0]))
        joint = groups.log_joint(x)
        belongs = np.exp(joint - np.logaddexp(*joint))
    return groups


def _one_group(x: Array, counts: Array) -> float:
    """The greatest log likelihood of the default model's family on a histogram (BHHH steps)."""
    family, eta = ALL_FAMILIES["shash-centred"], np.array([0, 0, 0.3, -0.5])
    lengths = np.append(0.5 ** np.arange(8), 0)
    for _ in range(30):
        score = np.nan_to_num(family.derivatives(x, list(eta)).score).clip(-1e6, 1e6)
        slope = score @ counts
        step = np.linalg.lstsq((score * counts) @ score.T, slope)[0]
        trials = eta[:, None] + step[:, None] * lengths
        reached = np.nan_to_num(counts @ family.log_density(x[:, None], list(trials)), nan=-np.inf)
        eta = trials[:, reached.argmax()]
        if step @ slope < 0.05:
            break
    return float(reached.max())
