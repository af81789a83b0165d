"""Site means from people who were scanned more than once, at one site or at several."""

import numpy as np

from centile.arrays import Array
from centile.terms.groups import Groups

USUAL_NOISE, LEAST_NOISE = 0.1, 1e-4
"""Shares of the variance that lie within people. The first is about ON-Harmony's."""


class Attendance:
    """Who was scanned where. A person's scans at one site are a stay, which counts once."""

    def __init__(
        self, person: Array, site: Array, sites: int, sampling: Array | None = None
    ) -> None:
        self.sampling = (
            sampling / sampling.mean() if sampling is not None and np.ptp(sampling) else None
        )
        keys, stay = np.unique(person * sites + site, return_inverse=True)
        self.sites, self._count = Groups(site, sites), sites
        self._stays = Groups(stay, len(keys)) if len(keys) < len(site) else None
        places = np.bincount(keys // sites)
        self._away = np.flatnonzero(places[person] > 1)
        travellers, traveller = np.unique(person[self._away], return_inverse=True)
        self._grid = None
        if len(travellers):
            self._grid = Groups(traveller * sites + site[self._away], len(travellers) * sites)

    def weights(self, present: Array) -> Array:
        if self._stays is None:
            return present.astype(float)
        return present / np.maximum(self._stays.counts(present), 1)[self._stays.codes]

    def efficiency(self, weights: Array, people: Array) -> Array:
        """(sites, measures): the share of the people that their sampling weights are worth."""
        if self.sampling is None:
            return np.ones(())
        once, twice = (self.sites.sums(weights * self.sampling[:, None] ** k) for k in (1, 2))
        return once**2 / np.maximum(twice * people, 1e-300)

    def site_means(
        self, residuals: Array, weights: Array, means: Array, people: Array, variance: Array
    ) -> tuple[Array, Array]:
        """Each site's mean, and how many unrelated people would fix it as well as these do.

        A random effect for each person lets travelling heads be their own controls. `means` and
        `people` are the plain ones, as (sites, measures), and `variance` is that within sites.
        """
        if self._grid is None:
            return means, people
        shape = (len(variance), -1, self._count)
        there, values = (
            self._grid.sums(part[self._away]).T.reshape(shape)
            for part in (weights, weights * residuals)
        )
        there, identity = there.round(), np.eye(self._count)
        places, totals = there.sum(axis=2, keepdims=True), values.sum(axis=2, keepdims=True)

        def normal_equations(pull: Array) -> tuple[Array, Array]:
            """Of the travellers, once `pull` times each one's total is taken out."""
            gram = there.sum(axis=1)[..., None] * identity - there.mT @ (pull * there)
            return gram, np.sum(values - pull * totals * there, axis=1)

        gram, right = normal_equations(own := 1 / np.maximum(places, 1))
        inverse = np.linalg.pinv(gram, rcond=1e-9, hermitian=True)
        left = np.sum((values - own * totals * there) ** 2, axis=(1, 2))
        left -= np.vecdot(right, (inverse @ right[..., None])[..., 0])
        df = np.maximum(places - 1, 0).sum(axis=(1, 2)) - np.sum(inverse * gram, axis=(1, 2))
        # One made-up repeat keeps the share sane when there are hardly any real ones.
        noise = np.clip((left / variance + USUAL_NOISE) / (df + 1), LEAST_NOISE, 1)[:, None, None]
        gram, right = normal_equations((1 - noise) / (noise + places * (1 - noise)))
        gram = gram / noise + (people.T - there.sum(axis=1))[..., None] * identity
        right = right / noise[:, 0] + (people * means).T - values.sum(axis=1)
        solved = np.linalg.solve(gram + (people.T == 0)[..., None] * identity, right[..., None])
        return solved[..., 0].T, gram.diagonal(axis1=1, axis2=2).T.round(9)
