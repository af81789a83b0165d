"""Where on a covariate's scale a reference has enough people to stand for others."""

import numpy as np

from centile.arrays import Array

WIDEST_GAP = 0.25
"""As a share of the range of the middle nine tenths. A small sample is allowed wider ones."""
MIN_TOGETHER, MAX_TOGETHER = 3, 10
"""People beyond a gap stand for others if they are 1% of all, held within these numbers."""
NEAR_IN_AGE = 1.25
"""A gap is never too wide between ages in this ratio, as between a study's waves."""
YEARS_TO_BIRTH = 0.75
FEW_VALUES = 10
"""A covariate with fewer distinct values enters as a line, which may be read between them."""


def supported(positions: Array, counts: Array, is_age: bool) -> Array:
    """(measures, positions): where there are enough people, or a short way between such places.

    `positions` rise, and `counts` is (measures, positions) of the people at each.
    """
    total, last = np.cumsum(counts, axis=1), len(positions) - 1
    n, index = total[:, -1:], np.arange(len(positions))
    # Not even a small sample's range is set by its one most extreme person.
    tail = np.maximum(0.05 * n, 1)
    low, high = (total > tail).argmax(axis=1), (total >= n - tail).argmax(axis=1)
    share = np.maximum(WIDEST_GAP, 4 / np.sqrt(np.maximum(n, 1)))
    if is_age:
        # Brains change fastest in the young, so a gap must be short on a log scale too.
        lived = np.log(np.maximum(positions - min(positions[0], 0), 0) + YEARS_TO_BIRTH)
        scales = [positions, lived]
    else:
        scales, share = [positions], 2 * share

    def neighbours(occupied: Array) -> tuple[Array, Array, Array]:
        """The nearest occupied position on each side, and whether the gap between is short."""
        before = np.maximum.accumulate(np.where(occupied, index, -1), axis=1)
        after = np.minimum.accumulate(np.where(occupied, index, last + 1)[:, ::-1], axis=1)[:, ::-1]
        # A gap is the step up to a position, so that neighbours which touch have one too.
        before = np.column_stack([np.full(len(before), -1), before[:, :-1]])
        short = (before >= 0) & (after <= last)
        after = np.minimum(after, last)
        within = short.copy()
        for scale in scales:
            within &= scale[after] - scale[before] <= share * (scale[high] - scale[low])[:, None]
        return before, np.where(short, after, -1), within

    occupied = counts > 0
    starts = occupied & ~neighbours(occupied)[2]
    cluster = np.cumsum(starts, axis=1) + (last + 2) * np.arange(len(counts))[:, None]
    sizes = np.bincount(cluster.ravel(), counts.ravel())[cluster]
    needed = np.minimum(np.clip(n / 100, MIN_TOGETHER, MAX_TOGETHER), sizes.max(1, keepdims=True))
    kept = occupied & (sizes >= needed - 1e-9)
    before, after, bridged = neighbours(kept)
    if is_age:
        bridged |= (after >= 0) & (lived[after] - lived[before] <= np.log(NEAR_IN_AGE))
    else:
        bridged |= (after >= 0) & (np.count_nonzero(kept, axis=1)[:, None] < FEW_VALUES)
    return np.asarray(kept | bridged)


def isolated(values: Array, is_age: bool, worth: Array | None = None) -> Array:
    """The values that lie apart from the rest, with too few others near them.

    `worth` is what each value that is not NaN counts for, if not for one person.
    """
    known, found = ~np.isnan(values), np.zeros(len(values), dtype=bool)
    positions, place = np.unique(values[known], return_inverse=True)
    counts = np.bincount(place, worth)
    found[known] = ~supported(positions, counts[None], is_age)[0, place]
    return found
