"""Values that cannot be real, or that fit only in another unit. Severe disease is neither."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from centile.arrays import Array, sorted_quantiles
from centile.data.regions import is_lesion, region, swells
from centile.data.strays import FILLERS
from centile.distributions.bounded import Bounds
from centile.model.submodel import Submodel
from centile.terms.variables import Covariates, take

CLEAR_OF_ZERO = 0.15
"""Zero is no healthy value if the 2nd centile is this share of the typical one, or more."""
NARROW = 0.2
"""An SD under this share of the median. No disease multiplies such a measure by ten."""
FAR_SDS, ABSURD_SDS = 6, 100
AGREEMENT = 0.8
"""The share of a scan's values of one kind that condemns the rest."""
MIN_TO_AGREE = 3

_UNIT_HINTS = {
    -6: "litres for mm3",
    -3: "cm3 (ml) for mm3",
    -2: "cm2 for mm2",
    -1: "cm for mm",
    1: "mm for cm",
    2: "mm2 for cm2",
    3: "mm3 for cm3 (ml)",
    6: "mm3 for litres",
}


def unit_words(power: int) -> str:
    hint = f" (such as {_UNIT_HINTS[power]})" if power in _UNIT_HINTS else ""
    return f"about {10.0**power:g} times the model's, so they seem to be in another unit{hint}"


def kinds_of(names: Sequence[str]) -> Array:
    """volume, thickness or area; or nothing, for a name that is not a known region's."""
    return np.array([known.kind or "cortex" if known else "" for known in map(region, names)])


@np.errstate(all="ignore")
def implausible(
    submodel: Submodel, measures: Array, covariates: Covariates, values: Array, judged: Array
) -> tuple[Array, Array]:
    """The `judged` cells that are implausible; and, of those, the powers of ten that they are off.

    That power is 0 for a filler such as -99. A cheap screen spares nearly all cells the model.
    """
    if submodel.bounds is not None:
        powers = _in_other_units(submodel, measures, np.where(judged, values, np.nan))
        wrong = _beyond_bounds(submodel, submodel.bounds, measures, covariates, values)
        wrong = judged & (wrong | (powers != 0) & (values != 0))
        return wrong, np.broadcast_to(powers, wrong.shape)[wrong]
    centre, spread = submodel.typical[measures].T
    size = np.maximum(np.abs(centre), spread)
    far = (values < np.where(submodel.floors[measures] >= 0, centre / 4, -3 * size)) | (
        values > np.minimum(3 * size, centre + FAR_SDS * spread)
    )
    far &= judged
    rows, columns = np.flatnonzero(far.any(axis=1)), np.flatnonzero(far.any(axis=0))
    if not len(rows):
        return far, np.zeros(0)
    some, cells = measures[columns], np.ix_(rows, columns)
    norm = submodel.predict(take(covariates, rows), some, uncertain=False)
    lower, median, upper = norm.map(
        lambda tile: [tile.fitted_quantile(np.array(z)) for z in (-1.0, 0.0, 1.0)], 3
    )
    y, sd, names = values[cells], (upper - lower) / 2, [submodel.measures[k] for k in some]
    distance, ratio = np.abs(y - median) / sd, y / median
    floor, anatomy = submodel.floors[some], kinds_of(names) != ""
    clear = (floor >= CLEAR_OF_ZERO) & (median > 0)
    lesion = np.array(list(map(is_lesion, names)))
    narrow = clear & (sd < NARROW * median) & [not swells(name) for name in names]
    least = np.select([narrow, anatomy & ~lesion], [1 / 7, 1 / 30], 1 / 300)
    most = np.select([narrow & anatomy, narrow], [3, 7], 300)
    wrong = (y < 0) & (floor >= 0) & (anatomy | (distance > FAR_SDS))
    wrong |= clear & ((y > 0) | (y == 0) & ~lesion) & ((ratio < least) | (ratio > most))
    wrong |= (distance > ABSURD_SDS) & (floor < 0)
    wrong |= (distance > 10 * ABSURD_SDS) & ~clear
    fillers = np.isin(y, FILLERS) & (distance > FAR_SDS) & (narrow | (y < 0) | (floor < 0))
    far[cells] &= wrong | fillers
    exponents = np.log10(np.where(fillers, 1, np.abs(ratio)))
    powers = np.where(np.abs(exponents - np.rint(exponents)) < 0.4, np.rint(exponents), 0)
    return far, np.nan_to_num(powers, neginf=0, posinf=0)[far[cells]]


def _in_other_units(submodel: Submodel, measures: Array, values: Array) -> Array:
    """For each bounded measure, the power of ten that a whole column is off by, or 0.

    One small lesion may be real, so only the table's median can tell.
    """
    levels, powers = np.linspace(0.01, 0.99, 50), np.zeros(len(measures))
    count = np.count_nonzero(np.abs(values) > 0, axis=0)
    if count.max() < 2:
        return powers
    row = take(submodel.typical_row(0), np.zeros(len(levels), dtype=np.intp))
    healthy = submodel.fitted_quantile(row, measures, ndtri(levels)[:, None])
    sizes = (np.sort(np.abs(np.where(part != 0, part, np.nan)).T) for part in (values, healthy))
    exponents = np.log10(np.divide(*(sorted_quantiles(part, [0.5])[:, 0] for part in sizes)))
    narrow = (submodel.floors[measures] >= 0.5) & (count >= 5)
    off = (np.abs(exponents) > np.where(narrow, 0.85, 2.5)) & (count >= 2)
    powers[off] = np.rint(exponents[off])
    return powers


def _beyond_bounds(
    submodel: Submodel, bounds: Bounds, measures: Array, covariates: Covariates, values: Array
) -> Array:
    """Or, on an open side, far beyond nearly all healthy people."""
    bounds, size = bounds[measures], np.abs(submodel.typical[measures]).sum(axis=1)
    past = (values < bounds.low) | (values > bounds.high)
    wrong = bounds.outside(values) | past & np.isin(values, FILLERS)
    # A narrow measure that merely has a range is still no hundredth of itself.
    narrow = (submodel.floors[measures] >= CLEAR_OF_ZERO) & (bounds.step == 0)
    wrong |= narrow & (values > 0) & (values < submodel.typical[measures, 0] / 50)
    if len(rows := np.flatnonzero((np.abs(values) > 5 * size).any(axis=1))):
        y = values[rows]
        high = submodel.fitted_quantile(take(covariates, rows), measures, np.array(2.5))
        times = np.where(np.isin(y, FILLERS), 5, ABSURD_SDS)
        open_side = np.isinf(np.where(y > 0, bounds.most, bounds.least))
        wrong[rows] |= open_side & (np.abs(y) > times * np.maximum(np.abs(high), size))
    return wrong


def with_their_kind(submodel: Submodel, measures: Array, wrong: Array, judged: Array) -> Array:
    """A tiny structure may be near zero in health, and so cannot show its unit. The others do."""
    rows = np.flatnonzero(np.count_nonzero(wrong, axis=1) >= MIN_TO_AGREE)
    if not len(rows):
        return wrong
    kinds, wrong = kinds_of([submodel.measures[k] for k in measures]), wrong.copy()
    telling = judged[rows] & (submodel.floors[measures] >= CLEAR_OF_ZERO)
    for kind in set(kinds) - {""}:
        votes, voters = ((part & (kinds == kind)).sum(axis=1) for part in (wrong[rows], telling))
        lost = rows[votes >= np.maximum(AGREEMENT * voters, MIN_TO_AGREE)]
        wrong[lost] |= judged[lost] & (kinds == kind)
    return wrong
