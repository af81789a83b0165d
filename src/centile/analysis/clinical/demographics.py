"""What site, age and sex say of a target, so that a prediction can be kept from using it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from centile.analysis.clinical.statistics import natural_spline
from centile.arrays import Array, column_means, zero_filled
from centile.data.dataset import Dataset

PEOPLE_A_KNOT, MAX_KNOTS = 15, 6
AGE_MARGIN = 0.25
"""How far beyond the other group's ages a person is still compared, in SDs of age."""
MIN_INFORMATION = 2.0
"""In the sum of p(1 - p) over people. Four patients and four controls who are alike have this."""
PENALTY = 0.01
"""Keeps the log odds finite where only one group is found."""
NEWTON_STEPS, FILLS, SWAPS = 50, 5, 40


@dataclass(frozen=True)
class Demographics:
    site: Array
    sex: Array
    """Both are codes, with -1 for unknown."""
    age: Array

    @classmethod
    def of(cls, dataset: Dataset) -> Demographics:
        unknown = np.full(len(dataset), -1)
        site, sex = (role.codes if role else unknown for role in (dataset.site, dataset.sex))
        return cls(site, sex, dataset.ages)

    def __getitem__(self, rows: Array) -> Demographics:
        return Demographics(self.site[rows], self.sex[rows], self.age[rows])

    def design(self) -> Array:
        """A column for each site, one for each sex but the first, and a curve in age."""
        sites, sexes = (codes[:, None] == np.unique(codes) for codes in (self.site, self.sex))
        return np.hstack([sites, sexes[:, 1:], _age_curve(self.age)], dtype=float)

    def comparable(self, cases: Array, fewest: int) -> tuple[Array, str]:
        """Who has people of the other group to be compared with; and a status."""
        kept = np.ones(len(cases), dtype=bool)
        for name in ("sex", "site", "age", "site"):
            own, theirs = getattr(self, name)[kept], cases[kept]
            if name == "age":
                kept[kept] = _in_shared_ages(own, theirs)
            # An unknown sex may be either, but an unknown site is another scanner.
            elif name == "site" or own.min() >= 0:
                kept[kept] = np.isin(own, np.intersect1d(own[theirs], own[~theirs]))
            if min(np.sum(cases & kept), np.sum(~cases & kept)) < fewest:
                return kept, f"confounded_with_{name}"
        return kept, "ok"


def _in_shared_ages(age: Array, cases: Array) -> Array:
    known = ~np.isnan(age)
    groups = age[known & cases], age[known & ~cases]
    if not all(map(len, groups)):
        return np.ones(len(age), dtype=bool)
    low, high = max(map(np.min, groups)), min(map(np.max, groups))
    margin = AGE_MARGIN * age[known].std()
    return np.asarray(~((age < low - margin) | (age > high + margin) | (low > high)))


def _age_curve(age: Array) -> Array:
    """A natural cubic spline, in columns of unit variance. An unknown age gets the mean."""
    known = ~np.isnan(age)
    if len(np.unique(age[known])) < 2:
        return np.zeros((len(age), 0))
    count = np.clip(known.sum() // PEOPLE_A_KNOT, 2, MAX_KNOTS)
    knots = np.unique(np.quantile(age[known], np.linspace(0, 1, count), method="nearest"))
    basis = natural_spline(age, knots)
    return np.linalg.qr(np.nan_to_num(basis - column_means(basis)))[0] * np.sqrt(len(age))


def log_odds(design: Array, cases: Array) -> Array:
    """Of being a case, by logistic regression."""
    weights, penalty = np.zeros(design.shape[1]), PENALTY * np.eye(design.shape[1])
    for _ in range(NEWTON_STEPS):
        p = expit(design @ weights)
        slope = design.T @ (cases - p) - penalty @ weights
        step = np.linalg.solve(design.T * (p * (1 - p)) @ design + penalty, slope)
        weights += step
        if np.abs(step).max() < 1e-6:
            break
    return design @ weights


def separated(odds: Array) -> bool:
    """Whether nearly everyone's group can be told from these log odds."""
    return bool(np.sum(expit(odds) * expit(-odds)) < MIN_INFORMATION)


def overlap_weights(odds: Array, signs: Array) -> Array:
    """Each person's chance of being in the other group. So weighted, the groups are alike."""
    return expit(-signs * odds[:, None])


def unexplained(design: Array, target: Array) -> Array:
    """Each value of (people, sets), less what the design predicts for it from the others."""
    hat = design @ np.linalg.pinv(design.T @ design, 1e-10, hermitian=True)
    leverage, target = np.sum(hat * design, axis=1)[:, None], target - target.mean(axis=0)
    return (target - hat @ (design.T @ target)) / np.maximum(1 - leverage, 1e-6)


def adjusted(features: Array, design: Array, training: Array) -> Array:
    """Less what the design predicts, as fitted on the training rows. NaN stays NaN."""
    x, deviations = design[training], features - column_means(features[training])
    inverse = np.linalg.pinv(x.T @ x, 1e-10, hermitian=True)
    known = deviations[training]
    known.put(gaps := np.flatnonzero(np.isnan(known)), 0)
    if len(gaps):
        # The fills are only guesses, so single precision will do.
        rough, basis, solver = (part.astype(np.float32) for part in (known, x, inverse @ x.T))
        for _ in range(FILLS - 1):
            rough.put(gaps, (basis @ (solver @ rough)).take(gaps))
        known.put(gaps, rough.take(gaps))
    left = deviations - design @ (inverse @ (x.T @ known))
    # Rounding error must not be scaled up into a feature.
    sizes = [np.einsum("ij,ij->j", part, part) for part in map(zero_filled, (left, deviations))]
    left[:, sizes[0] <= 1e-16 * sizes[1]] = np.nan
    return left


def shuffled(
    target: Array, cells: Array, odds: Array, count: int, rng: np.random.Generator
) -> Array:
    """(people, count) permutations within cells, each as likely as the log odds make it.

    So patients who are older than the controls are older in each shuffle too. Random pairs swap
    their targets, by Barker's rule.
    """
    targets = np.tile(target[:, None], count)
    if not odds.any():
        for cell in np.unique(cells):
            targets[cells == cell] = rng.permuted(targets[cells == cell], axis=0)
        return targets
    # Sorted by cell, the places that are paired are always the same.
    codes = np.sort(cells)
    second = np.flatnonzero((np.arange(len(cells)) - np.searchsorted(codes, codes)) % 2)
    for _ in range(SWAPS):
        order = np.lexsort((rng.random(len(cells)), cells))
        i, j = order[second - 1], order[second]
        a, b = targets[i], targets[j]
        swap = rng.random(a.shape) < expit((b - a) / 2 * (odds[i] - odds[j])[:, None])
        targets[i], targets[j] = np.where(swap, b, a), np.where(swap, a, b)
    return targets
