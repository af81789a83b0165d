"""Choose each bounded measure's latent scale: the one on which its probit plots are straightest."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from centile.arrays import Array
from centile.distributions.bounded import Bounds
from centile.methods.base import Training
from centile.terms.groups import Groups
from centile.terms.variables import AGE, Factor

KNEES = np.array([np.inf, 3, 1, 0.3, 0.1, 0.03, 0.003])
"""How far beyond a bound its pole may lie, as a share of the way from it to the 90th centile."""
NEAREST_POLE = 1e-6
"""The same, for a bound that nobody is at. The scale is then a log or a logit."""
LEVELS = np.array([1, 2.5, 5, *range(10, 100, 10), 95, 97.5, 99]) / 100
PEOPLE_IN_A_PLOT, MAX_PLOTS = 150, 6
COST_OF_A_POLE = 4.0
"""In chi-squared."""


def with_poles(bounds: Bounds, training: Training) -> Bounds:
    columns = _predictors(training)
    poles = np.array([bounds.low_pole, bounds.high_pole])
    for block in training.blocks():
        for k, y in enumerate(training.values(block).T, start=block.start):
            rows = np.flatnonzero((y >= bounds.low[k]) & (y <= bounds.high[k]))
            if len(np.unique(y[rows])) > 1:
                ranks = np.searchsorted(np.sort(y[rows]), y[rows]) / len(rows)
                poles[:, k] = _poles(bounds[k : k + 1], y[rows], _trend(columns, rows, ranks))
    return replace(bounds, low_pole=poles[0], high_pole=poles[1])


def _predictors(training: Training) -> tuple[Array, list[tuple[Array, int]]]:
    """Standardised numbers, and the factors."""
    covariates, variables = training.covariates, training.variables
    factors = {n: len(each.levels) for n, each in variables.items() if isinstance(each, Factor)}
    numbers = {
        n: (x - x.mean()) / (x.std() or 1) for n, x in covariates.items() if n not in factors
    }
    columns = np.column_stack([np.ones(len(numbers[AGE])), numbers[AGE] ** 2, *numbers.values()])
    return columns, [(covariates[name], count) for name, count in factors.items()]


def _trend(columns: tuple[Array, list[tuple[Array, int]]], rows: Array, ranks: Array) -> Array:
    """A rough prediction, good enough to put like people together."""
    x, factors = columns[0][rows], columns[1]
    trend = x @ np.linalg.lstsq(x.T @ x, ranks @ x)[0]
    for codes, count in factors:
        sizes = np.bincount(codes[rows], minlength=count)
        trend += (Groups(codes[rows], count).sums(ranks - trend) / (sizes + 20))[codes[rows]]
    return np.asarray(trend)


@np.errstate(all="ignore")
def _poles(bounds: Bounds, y: Array, trend: Array) -> tuple[float, float]:
    (low,), (high,), (step,) = bounds.low, bounds.high, bounds.step
    hurdle = bounds.hurdle[0]
    trend, y = (part[y > low] if hurdle else part for part in (trend, y))
    lows = np.array([low]) if hurdle else low - _knees(y - low, step)
    lows, highs = (grid.ravel() for grid in np.meshgrid(lows, high + _knees(high - y, step)))
    cuts = np.unique(np.quantile(y, LEVELS, method="lower"))
    cuts = cuts[cuts < high]
    plots = np.array_split(y[np.argsort(trend)], np.clip(len(y) // PEOPLE_IN_A_PLOT, 1, MAX_PLOTS))
    p = np.array([np.mean(people[:, None] <= cuts, axis=0) for people in plots])[..., None]
    z = np.nan_to_num(ndtri(p), posinf=0, neginf=0)
    weight = np.nan_to_num(len(plots[0]) * np.exp(-z * z) / (2 * np.pi * p * (1 - p)), posinf=0)
    x = replace(bounds, low_pole=lows, high_pole=highs).latent(
        cuts[:, None] + step / 2 + 0 * lows.clip(0, 0)
    )

    def centred(values: Array) -> Array:
        return np.nan_to_num(
            values - (weight * values).sum(1, keepdims=True) / weight.sum(1, keepdims=True)
        )

    x, z = centred(x), centred(z)
    straight = np.nan_to_num((weight * x * z).sum(axis=1) ** 2 / (weight * x * x).sum(axis=1))
    best = np.argmax(straight.sum(axis=0) - COST_OF_A_POLE * np.isfinite([lows, highs]).sum(axis=0))
    return lows[best], highs[best]


def _knees(distances: Array, step: float) -> Array:
    """The distances are from one bound. The knees are rounded, so as to be no one's value."""
    if np.isinf(distances).any():
        return np.array([np.inf])
    reach = float(f"{np.quantile(distances[distances > 0], 0.9):.1g}")
    return reach * (KNEES if step or (distances == 0).any() else np.array([NEAREST_POLE]))
