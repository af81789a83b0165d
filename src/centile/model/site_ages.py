"""The ages at which each site can be scored.

Where sites hardly share ages, the data cannot tell an effect of age from an effect of site. The fit
is then right at each site's own ages, and may be far off at the others.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from centile.arrays import Array, all_present
from centile.methods.regression import MIN_TO_KEEP
from centile.terms.groups import Groups
from centile.terms.support import isolated
from centile.terms.variables import Numeric
from centile.terms.weights import Weights

KNOTS = 13
BEND_SD, SITE_SD = 0.15, 1.0
"""In SDs of a measure: the age curve's second differences at the knots, and the sites' shifts."""
MAX_ERROR = 0.5
"""In SDs of a measure: how much the mixing of site with age may leave a median in doubt."""


@dataclass(frozen=True)
class SiteAges:
    confounding: Array
    """What not knowing the sites' shifts adds to the covariance of the age curve at the knots."""
    limits: Mapping[str, tuple[float, float]]
    """Only for the sites that have any."""
    shared: tuple[float, float] | None = None
    """If many people's sites have limits, the ages within all of them. There may be none."""

    @classmethod
    def of(
        cls, age: Numeric, ages: Array, sites: Array, names: Sequence[str], weights: Weights
    ) -> SiteAges:
        """From the ages and sites alone, so it holds for every measure and method."""
        basis, groups = _hats(age, ages), Groups(sites, len(names))
        bends = np.diff(np.eye(KNOTS), 2, axis=0) / BEND_SD
        shares = weights.shares(all_present(len(ages)))
        alone = basis.T @ (shares * basis) + bends.T @ bends + 1e-3 * np.eye(KNOTS)
        sums, sizes = groups.sums(shares * basis), groups.counts(shares)[:, 0]
        beside_sites = alone - sums.T @ (sums / (sizes + SITE_SD**-2)[:, None])
        confounding = np.linalg.inv(beside_sites) - np.linalg.inv(alone)
        found = cls(confounding, {}).with_sites(age, ages, sites, names, weights)
        if sizes[np.isin(names, [*found.limits])].sum() <= sizes.sum() / 3:
            return found
        lows, highs = zip(*found.limits.values(), strict=True)
        shared = max(lows), min(highs)
        return cls(confounding, {}, shared).with_sites(age, ages, sites, names, weights)

    def with_sites(
        self, age: Numeric, ages: Array, sites: Array, names: Sequence[str], weights: Weights
    ) -> SiteAges:
        """A very small site gets the `shared` limits, as its own would give away its ages."""
        limits = dict(self.limits)
        grid = np.linspace(age.low, age.high, 2 * KNOTS - 1)
        groups, everyone = Groups(sites, len(names)), all_present(len(ages))
        sizes, shares = weights.people_in(groups, everyone)[:, 0], weights.shares(everyone)
        means = groups.sums(shares * _hats(age, ages)) / np.maximum(groups.counts(shares), 1e-9)
        contrasts = _hats(age, grid) - means[:, None]
        sure = np.vecdot(contrasts @ self.confounding, contrasts) <= MAX_ERROR**2
        for site in np.flatnonzero(~sure.all(axis=1) & (sizes >= MIN_TO_KEEP)).tolist():
            own = ages[sites == site]
            # A mistyped age must not stretch them, but a real straggler should be within them.
            core = own[~isolated(own, is_age=True)]
            own = own[np.abs(own - np.clip(own, core.min(), core.max())) <= np.ptp(grid) / 5]
            own = np.interp([own.min(), own.max()], grid, range(len(grid)))
            places = [np.floor(own[0]), np.ceil(own[1]), *np.flatnonzero(sure[site])]
            limits[names[site]] = float(grid[int(min(places))]), float(grid[int(max(places))])
        if self.shared is not None:
            small = np.flatnonzero((sizes > 0) & (sizes < MIN_TO_KEEP)).tolist()
            limits |= {names[site]: self.shared for site in small}
        return replace(self, limits=limits)

    def without(self, names: Collection[str]) -> SiteAges:
        """`names` are case-folded."""
        return replace(
            self, limits={n: s for n, s in self.limits.items() if n.casefold() not in names}
        )

    def beyond(self, ages: Array, sites: Array, names: Sequence[str]) -> Array:
        """For each row. A code under zero is no site in particular."""
        free = -np.inf, np.inf
        spans = np.array([*(self.limits.get(name, free) for name in names), free])
        low, high = spans[np.maximum(sites, -1)].T
        return np.asarray((ages < low) | (ages > high))


def _hats(age: Numeric, ages: Array) -> Array:
    """(rows, knots): the basis of curves that are straight between the knots."""
    place = (ages - age.low) / (age.high - age.low or 1) * (KNOTS - 1)
    before = np.clip(np.floor(place), 0, KNOTS - 2).astype(np.intp)
    basis, rows = np.zeros((len(ages), KNOTS)), np.arange(len(ages))
    for knot in (before, before + 1):
        basis[rows, knot] = np.maximum(1 - np.abs(place - knot), 0)
    return basis
