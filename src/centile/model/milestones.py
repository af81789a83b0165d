"""The median's rate of change and its age at peak, with intervals from draws of the fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.distributions.bounded import Bounded
from centile.distributions.hurdle import Hurdle
from centile.distributions.regression import Regression
from centile.model.curves import Grid, spread_ages
from centile.model.draws import DRAWS, with_draws
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.terms.variables import AGE, Covariates, row_count, take

TAILS = 0.025, 0.975
STEP = 1e-4
"""Of a central difference, as a share of the range of ages."""
PEAK_POINTS = 200


def rates(grid: Grid) -> pd.DataFrame:
    submodel, age = grid.submodel, grid.submodel.age
    sides = grid.covariates[AGE] + STEP * (age.high - age.low) * np.array([[-1], [1]])
    sides = np.clip(sides, age.low, age.high)
    both = take(grid.covariates, np.tile(np.arange(grid.points), 2)) | {AGE: sides.ravel()}
    numbers = np.full((3, len(grid.measures), grid.points), np.nan)
    for k, medians in enumerate(_medians(submodel, both, grid.measures)):
        with np.errstate(all="ignore"):
            slopes = (medians[grid.points :] - medians[: grid.points]) / np.diff(sides.T)
            numbers[:, k] = _with_interval(slopes)
    return grid.table(["rate", "low", "high"], numbers[..., None])


def peaks(submodel: Submodel, held: Mapping[str, float], measures: Array) -> pd.DataFrame:
    ages = spread_ages(submodel.age.minimum, submodel.age.maximum, PEAK_POINTS)
    grid = Grid(submodel, ages, held, measures)
    status = grid.status().reshape(len(measures), -1, len(ages))
    numbers = np.full((4, *status.shape[:2]), np.nan)
    reasons = np.full(status.shape[:2], "", dtype=object)
    for k, medians in enumerate(_medians(submodel, grid.covariates, measures)):
        for sex, curves in enumerate(np.split(medians, status.shape[1])):
            if (supported := status[k, sex] == 0).any():
                numbers[:, k, sex], reasons[k, sex] = _peak(ages, curves, supported)
    # A row for each sex, which has a status only if none of its ages is supported.
    table = Grid(submodel, ages[:1], held, measures).table(
        [AGE, "low", "high", "p_inside"], numbers[..., None], status=status.min(axis=2)
    )
    return table.assign(status=table["status"].where(reasons.ravel() == "", reasons.ravel()))


@np.errstate(all="ignore")
def _peak(ages: Array, curves: Array, supported: Array) -> tuple[Array, str]:
    """The age, its interval and the share of draws that have a peak; or why there is none."""
    padded = np.pad(
        np.where(supported[:, None], curves, -np.inf), ((1, 1), (0, 0)), constant_values=-np.inf
    )
    top, draws = padded[1:-1].argmax(axis=0), np.arange(curves.shape[1])
    around = top + np.arange(3)[:, None]
    x, y = np.pad(ages, 1, mode="edge")[around], padded[around, draws]
    inside = np.isfinite(y).all(axis=0)
    # The vertex of the parabola through the three points, where its slope crosses zero.
    (rise, fall), (before, after) = np.diff(y, axis=0) / np.diff(x, axis=0), (x[1:] + x[:-1]) / 2
    found = np.where(inside, before + (after - before) * rise / (rise - fall), x[1])
    share = inside[1:].mean() if len(draws) > 1 else np.nan
    blank = np.array([np.nan, np.nan, np.nan, share])
    if np.count_nonzero(padded[:, 0] == y[1, 0]) > 2:
        return np.full(4, np.nan), "flat"
    if not inside[0]:
        first, last = np.flatnonzero(supported)[[0, -1]]
        return blank, {first: "at_youngest", last: "at_oldest"}.get(top[0], "at_gap")
    return np.append(_with_interval(found[None]), share), ""


def _with_interval(values: Array) -> Array:
    """(estimate, low and high; rows), from rows of the fit's own value and then its draws'."""
    estimate, draws = values[:, 0], values[:, 1:]
    low, high = np.quantile(draws, TAILS, axis=1) if draws.size else [np.nan * estimate] * 2
    return np.array([estimate, np.minimum(low, estimate), np.maximum(high, estimate)])


def _medians(submodel: Submodel, covariates: Covariates, measures: Array) -> Iterator[Array]:
    """For each measure, (rows, curves): the fit's own median, and then those of any draws."""
    own = submodel.strata[0].norm
    drawn = isinstance(own, Hurdle) or (isinstance(own, Regression) and own.widening != "unknown")
    shares = list(submodel.split(covariates))
    drawn &= all(isinstance(share.norm, Regression | Hurdle) for share in shares)
    if not drawn:
        warn(
            "analysis",
            f"Rates and peaks of '{submodel.method}' have no intervals here, because the model "
            "does not say how its errors at different ages go together.",
        )
    for measure in measures[:, None]:
        medians = np.empty((row_count(covariates), 1 + DRAWS * drawn))
        for share in shares:
            rows, people = share.rows, share.covariates
            columns = np.arange(1 + DRAWS) if drawn else measure
            norm = with_draws(share.norm, measure) if drawn else share.norm
            for run, tile in norm.predict(people, False)[0](columns):
                if submodel.bounds is not None:
                    # Whole steps have no slope, so this is the median before rounding.
                    tile = Bounded(tile, replace(submodel.bounds[measure], step=np.zeros(1)))
                tile = submodel.preparation.in_units(tile, take(people, run), measure)
                with np.errstate(all="ignore"):
                    medians[rows[run]] = tile.fitted_quantile(np.zeros(()))
        yield medians
