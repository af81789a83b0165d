"""Tests of many measures at once. Arrays are (people, measures), with NaN for no score."""

from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.special import stdtr, stdtrit

from centile.analysis.ties import ZRange
from centile.arrays import Array, centred, column_means, correlation
from centile.data.cells import Labels
from centile.distributions.base import INTERVAL_Z
from centile.errors import listing
from centile.notes import warn

KINDS = ("infranormal", "supranormal")
NOTABLE = 1.15
"""Imbalance is allowed for, and named, once it raises a shift's variance by this factor."""
UNSEEN_SITE = 3
"""A site with no controls is as uncertain as one with this many."""

Columns = dict[str, Array]


def benjamini_hochberg(p: Array) -> Array:
    q, tested = np.full(len(p), np.nan), ~np.isnan(p)
    if tested.any():
        q[tested] = stats.false_discovery_control(p[tested])
    return q


def _described(z: Array) -> tuple[Array, Array, Array]:
    n = np.count_nonzero(~np.isnan(z), axis=0)
    return n, column_means(z), column_means(centred(z) ** 2) * n / (n - 1)


@np.errstate(all="ignore")
def shifts(
    group: Array, controls: Array, imbalance: float = 1.0, tied: Array | bool = False
) -> Columns:
    """Welch's test, and Cohen's d. `imbalance` multiplies the variance of the controls' mean."""
    (n, mean, variance), (m, usual, usual_variance) = _described(group), _described(controls)
    pooled = ((n - 1) * variance + (m - 1) * usual_variance) / (n + m - 2)
    # A small group may by chance all share one value, and would then seem to be known exactly.
    least = np.where(tied, pooled, 0)
    ours, theirs = (
        np.maximum(variance, least) / n,
        imbalance * np.maximum(usual_variance, least) / m,
    )
    df = (ours + theirs) ** 2 / (ours**2 / (n - 1) + theirs**2 / (m - 1))
    shift, error = mean - usual, np.sqrt(ours + theirs)
    d = shift / np.sqrt(pooled)
    reach = stdtrit(df, 0.975) * error
    d_reach = INTERVAL_Z * np.sqrt(1 / n + imbalance / m + d**2 / (2 * (n + m)))
    return {
        "n": n,
        "shift": shift,
        "low": shift - reach,
        "high": shift + reach,
        "d": d,
        "d_low": d - d_reach,
        "d_high": d + d_reach,
        "t": shift / error,
        "p": 2 * stdtr(df, -np.abs(shift / error)),
    }


def despite_ties(test: Callable[..., Columns], *scores: ZRange) -> Columns:
    """Each p is the larger of those with the ties as they are, and with them broken at random.

    How many are tied differs by age and by measure, which alone could pass for an effect.
    """
    found = test(*scores)
    if any(each.tied.any() for each in scores):
        broken = test(*(each.drawn(k) for k, each in enumerate(scores)))
        tests = (name for name in found if name.split("_")[0] == "p")
        found |= {name: np.maximum(found[name], broken[name]) for name in tests}
        adjusted = (name for name in found if name.split("_")[0] == "q")
        found |= {name: benjamini_hochberg(found["p" + name[1:]]) for name in adjusted}
    return found


def fisher_p(extreme: Array, n: Array, usual: Array, m: Array) -> Array:
    """Fisher's exact test of `extreme` in `n` against `usual` in `m`."""
    tables, which = np.unique(
        np.column_stack([extreme, n - extreme, usual, m - usual]), axis=0, return_inverse=True
    )
    p = np.array([stats.fisher_exact(table.reshape(2, 2)).pvalue for table in tables])
    return np.where((n > 0) & (m > 0), p[which.ravel()], np.nan)


@np.errstate(all="ignore")
def left_against_right(left: ZRange, right: ZRange, low: float, high: float) -> Columns:
    """A paired t-test of z, and McNemar's exact test of being extreme on one side only."""
    n, mean, variance = _described(difference := left.mean() - right.mean())
    p = 2 * stdtr(n - 1, -np.abs(mean) / np.sqrt(variance / n))
    columns = {"n": n, "left_minus_right": mean, "p": p, "q": benjamini_hochberg(p)}
    both = ~np.isnan(difference)
    for name, a, b in zip(KINDS, left.beyond(low, high), right.beyond(low, high), strict=True):
        only_left, only_right = np.sum(a & ~b & both, axis=0), np.sum(b & ~a & both, axis=0)
        tail = stats.binom.cdf(np.minimum(only_left, only_right), only_left + only_right, 0.5)
        columns |= {f"left_only_{name}": only_left, f"right_only_{name}": only_right}
        columns[f"p_{name}"] = np.minimum(2 * tail, 1)
    return columns


@np.errstate(all="ignore")
def pearson(scores: ZRange, score: Array) -> Columns:
    z = scores.mean()
    n = np.count_nonzero(~np.isnan(z + score[:, None]), axis=0)
    r = np.where(n > 3, correlation(z, score[:, None]), np.nan)
    p = 2 * stdtr(n - 2, -np.abs(r) * np.sqrt((n - 2) / (1 - r**2)))
    reach = INTERVAL_Z / np.sqrt(n - 3)
    low, high = (np.tanh(np.arctanh(r) + side * reach) for side in (-1, 1))
    return {"n": n, "r": r, "low": low, "high": high, "p": p, "q": benjamini_hochberg(p)}


def kruskal_p(*counts: Array) -> float:
    if np.ptp(np.concatenate(counts)) == 0:
        return 1.0
    return float(stats.kruskal(*counts).pvalue)


def dunnett_p(t: Array, covariance: Array, df: int) -> Array:
    """Each comparison's p, allowing for the others that share its controls."""
    alone = 2 * stdtr(df, -np.abs(t))
    if len(t) == 1:
        return alone
    sd = np.sqrt(np.diag(covariance))
    joint = stats.multivariate_t(shape=covariance / np.outer(sd, sd), df=df, seed=0)
    inside = [
        joint.cdf(np.full(len(t), size), lower_limit=np.full(len(t), -size)) for size in np.abs(t)
    ]
    # The integral is a simulation, and these bounds are tighter where p is tiny.
    return np.clip(1 - np.array(inside), alone, np.minimum(len(t) * alone, 1))


def site_imbalance(sites: Labels, groups: Labels) -> tuple[list[float], list[str]]:
    """For each group, the factor on the variance of the controls' mean; and warnings.

    A group is in effect compared with the controls of its own sites, however many others there are.
    """
    counts = np.zeros((len(groups.names), len(sites.names) + 1))
    np.add.at(counts, (groups.codes, sites.codes), 1)
    controls, factors, warnings = counts[0], [], []
    for name, sizes in zip(groups.names[1:], counts[1:], strict=True):
        share = sizes / sizes.sum()
        # Less what chance alone adds to the squares of the shares.
        squares = np.maximum(sizes * (sizes - 1), 0) / max(sizes.sum() * (sizes.sum() - 1), 1)
        variance = np.sum(squares / np.where(controls > 0, controls, UNSEEN_SITE))
        notable = 1 / sizes.sum() + variance > NOTABLE * (1 / sizes.sum() + 1 / controls.sum())
        factors.append(float(variance * controls.sum()) if notable else 1.0)
        if notable:
            places = np.flatnonzero(share > 2 * controls / controls.sum())
            names = [*sites.names, "no site"]
            where = [
                f"{names[k]} ({sizes[k]:.0f} against {controls[k]:.0f} controls)" for k in places
            ]
            warnings.append(
                f"The group {name} is confounded with site: {listing(where) or 'its sites differ'}."
                " A difference may be the scanner's. The tests of shifts allow for it; the others"
                " do not."
            )
            warn("confounded", warnings[-1])
    return factors, warnings
