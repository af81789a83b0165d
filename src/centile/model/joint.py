"""How a healthy person's z-scores go together, with scales and cut-offs that hold for new people.

All are learnt on people who were held out from the factors. None is any one person's number.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import ndtr, ndtri

from centile.arrays import Array, column_means, zero_filled
from centile.data.regions import ICV, STIV, is_global, region, swells
from centile.data.sides import is_derived
from centile.methods.factors import (
    Factors,
    Sums,
    conditional,
    fit_factors,
    patterns,
    product_sums,
    sum_variance,
)

FOLDS, MAX_FACTORS, PEOPLE_FOR_A_FACTOR = 5, 24, 20
FALSE_ALARMS = 0.05
SHARES = {"z": 0.4, "focal": 0.4, "global": 0.2}
"""Of the false alarms. z has them all where there are no other scores."""
LEAST_FOCAL_Z = 1.0
"""A focal score is a finding only if z is this far out on the same side. Otherwise a region that
disease has spared would be called large."""
GLOBAL, KINDS = "all", ("thickness", "area", "volume")
MAX_RISE = 1.5
"""Of a cut-off over that of normal scores, so that a few failed scans cannot blind it."""
LOWEST_CUT, CUT_STEP = 1.5, 0.05
CUTS = np.arange(LOWEST_CUT, 7.01, CUT_STEP)
PARTS = 4
"""A count is scaled up for the measures that a person lacks, and kept to one part in this many."""
CENTILES = np.array([1, 5, 10, 25, 50, 75, 90, 95, 97.5])


@dataclass(frozen=True)
class Joint:
    measures: tuple[str, ...]
    loadings: Array
    unique: Array
    focal_scale: Array
    global_scale: Array
    """For all measures, and then for each kind."""
    rises: Array
    """(z and focal; powers of two): how far a cut-off for so many measures lies above that of
    independent normal scores."""
    global_rise: float
    distances: Array
    """The mean of `cube_root`, the SD between people, and the standardised CENTILES."""

    @property
    def factors(self) -> Factors:
        return Factors(self.loadings, self.unique)

    def rise(self, family: int, count: Array) -> Array:
        return np.interp(
            np.log2(np.maximum(count, 1)), range(self.rises.shape[1]), self.rises[family]
        )

    def overall_centile(self, distance: Array, count: Array) -> Array:
        mean, sd, *knots = self.distances
        x = (cube_root(distance, count) - mean) / np.sqrt(sd**2 + 2 / (9 * count))
        z = ndtri(CENTILES / 100)
        # Beyond the last knots, each goes on at its own pace.
        slopes = (z[[1, -1]] - z[[0, -2]]) / np.maximum(np.diff(knots)[[0, -1]], 0.1)
        outside = np.minimum(x - knots[0], 0) * slopes[0] + np.maximum(x - knots[-1], 0) * slopes[1]
        return np.asarray(100 * ndtr(np.interp(x, knots, z) + outside))


def can_join(name: str) -> bool:
    """A total or an index only repeats its parts, so any slip between them would look gross."""
    return not is_derived(name) and not is_global(name)


def normal_cut(alarms: Array | float, count: Array | int) -> Array:
    """That the largest in size of so many independent normal scores passes with this chance."""
    return np.asarray(-ndtri(-np.expm1(np.log1p(-alarms) / np.maximum(count, 1)) / 2))


def cube_root(distance: Array, count: Array) -> Array:
    """Wilson and Hilferty's, which makes a chi-squared over its df normal about 1."""
    return np.asarray(np.cbrt(distance / count) + 2 / (9 * count))


def tissue_weights(names: Sequence[str]) -> Array:
    """(all and each kind; measures): 1 where less is loss of tissue, and -1 where more is.

    Head size and totals have no part, and nor do other names if any is a region's.
    """
    regions = [None if is_derived(name) else region(name) for name in names]
    signs = np.array([-1.0 if swells(name) else 1.0 for name in names])
    parts = np.array([bool(known and known.atlas != "global") for known in regions])
    if not parts.any():
        others = [
            not is_derived(n) and known not in (ICV, STIV)
            for n, known in zip(names, regions, strict=True)
        ]
        parts = np.array(others)
    kinds = np.array([str(known and known.kind) for known in regions])
    return np.array([signs * parts, *(signs * parts * (kinds == kind) for kind in KINDS)])


def sum_sds(factors: Factors, z: Array, weights: Array) -> Array:
    """(rows; all and each kind): the SDs of the weighted sums of the z that each row has."""
    present, pattern = patterns(z)
    return np.sqrt([sum_variance(factors, present * each) for each in weights]).T[pattern]


def focal_evidence(z: Array, focal: Array) -> Array:
    size = np.abs(focal)
    return np.fmax(size * (z * focal >= LEAST_FOCAL_Z * size), 0)


@np.errstate(all="ignore")
def learn_joint(z: Array, names: Sequence[str]) -> Joint:
    """`z` is (people, measures), and as wide as that of new people."""
    count = int(np.clip(min(len(z) // PEOPLE_FOR_A_FACTOR, len(names) // 3), 1, MAX_FACTORS))
    folds = [slice(k, None, FOLDS) for k in range(FOLDS)]
    sums, weights = [product_sums(z[rows]) for rows in folds], tissue_weights(names)
    total = Sums(*(reduce(np.add, parts) for parts in zip(*sums, strict=True)))
    focal, distance, overall = np.empty_like(z), np.empty(len(z)), np.empty((len(weights), len(z)))
    for rows, own in zip(folds, sums, strict=True):
        factors = fit_factors(z, Sums(*map(np.subtract, total, own, strict=True)), count, rows)
        focal[rows], distance[rows] = conditional(factors, z[rows])
        overall[:, rows] = (zero_filled(z[rows]) @ weights.T / sum_sds(factors, z[rows], weights)).T
    focal_scale, global_scale = _scale(focal), _scale(overall.T)
    evidence = np.abs(z), focal_evidence(z, focal / focal_scale.astype(z.dtype))
    rises = np.array([_rises(each, ~np.isnan(z), SHARES["z"] * FALSE_ALARMS) for each in evidence])
    largest = np.fmax.reduce(np.abs(overall) / global_scale[:, None])
    alarms = SHARES["global"] * FALSE_ALARMS
    global_rise = np.nanquantile(np.append(largest, 0), 1 - alarms) - normal_cut(
        alarms, distinct_sums(weights)
    )
    measured = np.count_nonzero(~np.isnan(z), axis=1)
    return Joint(
        tuple(names),
        *fit_factors(z, total, count),
        focal_scale,
        global_scale,
        rises,
        round(float(np.clip(global_rise, 0, MAX_RISE)), 1),
        _distances(cube_root(distance, measured), measured),
    )


def distinct_sums(weights: Array) -> int:
    """Where all measures are of one kind, its global score is the overall one."""
    return len({row.tobytes() for row in weights + 0.0 if row.any()})


def _scale(scores: Array) -> Array:
    return np.nan_to_num(np.sqrt(column_means(np.clip(scores, -7, 7) ** 2)), nan=1)


def _rises(evidence: Array, present: Array, alarms: float) -> Array:
    """Real scores have heavier tails than normal ones, and failed scans have many far out."""
    (people, measures), bins = evidence.shape, len(CUTS) + 1
    far = np.flatnonzero(evidence > LOWEST_CUT)
    passed = np.ceil((evidence.take(far) - LOWEST_CUT) / CUT_STEP).clip(max=len(CUTS))
    # People differ only in how many measures they have beyond each cut. Going down the cuts, each
    # far score takes its person from one such count to the next, and those moves are tabulated.
    person, first_cut = np.divmod(
        np.sort(far // measures * bins + (len(CUTS) - passed.astype(np.intp))), bins
    )
    own = np.bincount(person, minlength=people)
    before = np.arange(len(far)) - np.repeat(own.cumsum() - own, own)
    worth = (measures * PARTS / np.count_nonzero(present, axis=1))[person]
    left, reached = (np.rint(count * worth).astype(np.intp) for count in (before, before + 1))
    beyond = np.arange(reached.max(initial=0) + 1) / PARTS
    arriving, leaving = (
        np.bincount(first_cut * len(beyond) + count, minlength=bins * len(beyond))
        for count in (reached, left)
    )
    people_with = (arriving - leaving).reshape(bins, -1).cumsum(axis=0)[-2::-1].astype(float)
    people_with[:, 0] += people
    rises = []
    for size in 2 ** np.arange(np.ceil(np.log2(measures)) + 1):
        # The share of people who pass each cut in a random choice of so many measures.
        chosen = min(size / measures, 1)
        passing = 1 - people_with @ (1 - chosen) ** beyond / people
        cut = CUTS[min(int(np.sum(passing > alarms)), len(CUTS) - 1)]
        rises.append(cut - normal_cut(alarms, min(int(size), measures)))
    return np.round(np.clip(rises, 0, MAX_RISE), 2)


def _distances(roots: Array, counts: Array) -> Array:
    lower, middle, upper = np.quantile(roots, [0.16, 0.5, 0.84])
    sd = np.sqrt(max(((upper - lower) / 2) ** 2 - np.mean(2 / (9 * counts)), 0))
    knots = np.quantile((roots - middle) / np.sqrt(sd**2 + 2 / (9 * counts)), CENTILES / 100)
    return np.array(
        [round(middle, 3), round(sd, 3), *np.round(knots, 1) + np.arange(len(knots)) / 1e3]
    )
