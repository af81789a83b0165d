"""Tests of many measures at once. Arrays are (people, measures), with NaN for no score."""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaln, stdtr
lazy from scipy.interpolate import CubicSpline
lazy from scipy.stats import multivariate_t

from centile.analysis.ties import ZRange
from centile.arrays import Array
from centile.data.cells import Labels
from centile.errors import listing
from centile.notes import warn

KINDS = ("infranormal", "supranormal")
NOTABLE = 1.15
"""Imbalance is named once it raises a shift's variance by this factor."""
UNSEEN_SITE = 3
"""A site with no controls is as uncertain as one with this many."""

Columns = dict[str, Array]


def benjamini_hochberg(p: Array) -> Array:
    q, tested = np.full(len(p), np.nan), ~np.isnan(p)
    if tested.any():
        order = np.flatnonzero(tested)[np.argsort(-p[tested])]
        q[order] = np.minimum.accumulate(p[order] * len(order) / np.arange(len(order), 0, -1))
    return q


def with_q(columns: Columns) -> Columns:
    """Each p is followed by its q."""
    found = {}
    for name, values in columns.items():
        found[name] = values
        if _is_p(name):
            found["q" + name[1:]] = benjamini_hochberg(values)
    return found


def _is_p(name: str) -> bool:
    return name.split("_")[0] == "p"


def despite_ties(test: Callable[[ZRange], Columns], scores: ZRange) -> Columns:
    """Each p is the larger of those with the ties as they are, and with them broken at random.

    How many are tied differs by age and by measure, which alone could pass for an effect.
    """
    found = test(scores)
    if scores.tied.any():
        broken = test(scores.drawn(0))
        found |= {name: np.maximum(found[name], broken[name]) for name in filter(_is_p, found)}
    return found


def stratified_exact_p(marks: Array, group: Array, strata: Array) -> Array:
    """The exact test of the group's marks, given each stratum's. With one, it is Fisher's."""
    measures = np.arange(marks.shape[1])
    chances, seen = np.ones((1, len(measures))), np.zeros(len(measures), dtype=np.intp)
    for stratum in np.intersect1d(strata[group], strata[~group]):
        ours, theirs = (marks[(strata == stratum) & side] for side in (group, ~group))
        (n, hits), (m, usual) = (
            (np.isfinite(own).sum(axis=0), (own == 1).sum(axis=0)) for own in (ours, theirs)
        )
        total = hits + usual
        fewest = np.maximum(total - m, 0)
        counts = fewest + np.arange(np.max(np.minimum(total, n) - fewest) + 1)[:, None]
        terms = np.exp(
            _log_choose(n, counts) + _log_choose(m, total - counts) - _log_choose(n + m, total)
        )
        summed = np.zeros((len(chances) + len(terms) - 1, len(measures)))
        for k, term in enumerate(terms):
            summed[k : k + len(chances)] += term * chances
        chances, seen = summed, seen + hits - fewest
    as_rare = chances <= chances[seen, measures] * (1 + 1e-7)
    return np.asarray(np.minimum(np.sum(chances, axis=0, where=as_rare), 1))


def _log_choose(n: Array, k: Array) -> Array:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))


def dunnett_p(t: Array, covariance: Array, df: int) -> Array:
    """Each comparison's p, allowing for the others that share its controls."""
    alone = 2 * stdtr(df, -np.abs(t))
    if len(t) == 1:
        return alone
    sd = np.sqrt(np.diag(covariance))
    joint = multivariate_t(shape=covariance / np.outer(sd, sd), df=df, seed=0)
    inside = [
        joint.cdf(np.full(len(t), size), lower_limit=np.full(len(t), -size)) for size in np.abs(t)
    ]
    # The integral is a simulation, and these bounds are tighter where p is tiny.
    return np.clip(1 - np.array(inside), alone, np.minimum(len(t) * alone, 1))


def site_imbalance(sites: Labels, groups: Labels) -> list[str]:
    """Warnings, since a group is in effect compared with the controls of its own sites alone."""
    counts = np.zeros((len(groups.names), len(sites.names) + 1))
    np.add.at(counts, (groups.codes, sites.codes), 1)
    controls, warnings = counts[0], []
    for name, sizes in zip(groups.names[1:], counts[1:], strict=True):
        share = sizes / sizes.sum()
        # Less what chance alone adds to the squares of the shares.
        squares = np.maximum(sizes * (sizes - 1), 0) / max(sizes.sum() * (sizes.sum() - 1), 1)
        variance = np.sum(squares / np.where(controls > 0, controls, UNSEEN_SITE))
        notable = 1 / sizes.sum() + variance > NOTABLE * (1 / sizes.sum() + 1 / controls.sum())
        if notable:
            places = np.flatnonzero(share > 2 * controls / controls.sum())
            names = [*sites.names, "no site"]
            where = [
                f"{names[k]} ({sizes[k]:.0f} against {controls[k]:.0f} controls)" for k in places
            ]
            warnings.append(
                f"The group {name} is confounded with site: {listing(where) or 'its sites differ'}."
                " Only the controls at its own sites can tell a difference from the scanner's."
            )
            warn("confounded", warnings[-1])
    return warnings


def natural_spline(x: Array, knots: Array) -> Array:
    """A basis with no constant, which is x itself if there is only one knot."""
    if len(knots) < 2:
        return x[:, None]
    return np.asarray(CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")(x))
