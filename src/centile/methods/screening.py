"""A first look at each measure: its centre and spread, and whether it can be modelled at all."""

from dataclasses import dataclass

import numpy as np

from centile.arrays import IQR_IN_SDS, Array, PerMeasure, centred, column_means

MIN_PEOPLE = 10
LARGEST_SCORE = 300
"""Whole numbers that are typically under this are counts or marks, which can fall to zero."""

STATUS_MEANINGS = {
    "not_positive": "many of its values are zero or less, which the family cannot take",
    "not_a_proportion": "many of its values are not between 0 and 1, as the family needs",
    "too_few": f"fewer than {MIN_PEOPLE} values, or too few for the terms",
    "constant": "every value is the same",
    "mostly_constant": "over half of the values are the same, or a quarter sit at the lowest",
    "needs_auto": "it has a floor, a ceiling or few values, which only the default method, auto, "
    "can fit",
    "constant_within_site": "the values differ only between sites",
    "determined": "the covariates fix the values exactly",
    "not_converged": "the fit did not converge",
    "poor_fit": "the fitted centiles do not describe the reference's own values",
}


@dataclass(frozen=True)
class MeasureSummary(PerMeasure):
    status: Array
    n: Array
    centre: Array
    spread: Array
    floor: Array
    """The 2nd centile."""


def summarise(y: Array, min_values: int, ties: bool = False) -> MeasureSummary:
    """`y` is (rows, measures), with NaN for missing cells."""
    ordered = np.array(y.T, order="C")
    ordered.sort(axis=1)
    n = np.array([np.searchsorted(row, np.nan) for row in ordered])
    ranks = np.rint(np.maximum(n - 1, 0)[:, None] * [0, 0.02, 0.25, 0.5, 0.75, 1]).astype(np.intp)
    lowest, floor, lower, median, upper, highest = np.take_along_axis(ordered, ranks, axis=1).T
    at_lowest, at_median = (
        np.count_nonzero(ordered == value[:, None], axis=1) for value in (lowest, median)
    )
    tied = (at_median > n / 2) | (lower == upper) | (at_lowest >= np.maximum(n / 4, 10))
    if ties:
        tied = n - np.maximum(at_median, at_lowest) < MIN_PEOPLE
    faults = [n < max(min_values, MIN_PEOPLE), lowest == highest, tied]
    status = np.select(faults, ["too_few", "constant", "mostly_constant"], "ok")
    centre, spread = (lower + 2 * median + upper) / 4, (upper - lower) / IQR_IN_SDS
    if ties:
        spread = np.where(spread > 0, spread, np.sqrt(column_means(centred(y) ** 2)))
    return MeasureSummary(status.astype("U24"), n, centre, spread, floor)


def floor_shares(y: Array, summary: MeasureSummary) -> Array:
    """How near to zero healthy values come. It is rounded, so that it is no one's own value."""
    share = np.round(np.nan_to_num(summary.floor / summary.centre, posinf=0, neginf=0) * 20) / 20
    some = y[:: max(len(y) // 200, 1)]
    marks = ~(some > np.floor(some)).any(axis=0) & (summary.centre < LARGEST_SCORE)
    return np.where(summary.floor < 0, -1, np.where(marks, 0, share))
