"""Choose each bounded measure's latent scale: the one on which its probit plots are straightest."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from centile.arrays import Array, centred, column_quantiles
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
    poles = np.array([bounds.low_pole, bounds.high_pole])
    for block in training.blocks():
        y = training.values(block)
        y[bounds[block].outside(y)] = np.nan
        orders = np.argsort(_trend(training, y), axis=0)
        for k, column in enumerate(np.take_along_axis(y, orders, axis=0).T, start=block.start):
            if np.fmin.reduce(column) < np.fmax.reduce(column):
                poles[:, k] = _poles(bounds[k : k + 1], column[~np.isnan(column)])
    return replace(bounds, low_pole=poles[0], high_pole=poles[1])


@np.errstate(all="ignore")
def _trend(training: Training, y: Array) -> Array:
    """A rough prediction, good enough to put like people together."""
    covariates, variables = training.covariates, training.variables
    factors = {n: len(each.levels) for n, each in variables.items() if isinstance(each, Factor)}
    numbers = {
        n: (x - x.mean()) / (x.std() or 1) for n, x in covariates.items() if n not in factors
    }
    x = np.column_stack([np.ones(len(y)), numbers[AGE] ** 2, *numbers.values()])
    y = np.nan_to_num(centred(np.clip(y, *column_quantiles(y, [0.05, 0.95]).T)))
    trend = x @ np.linalg.lstsq(x.T @ x, x.T @ y)[0]
    for name, count in factors.items():
        codes = covariates[name]
        sizes = np.bincount(codes, minlength=count)[:, None]
        trend += (Groups(codes, count).sums(y - trend) / (sizes + 20))[codes]
    return np.asarray(trend)


@np.errstate(all="ignore")
def _poles(bounds: Bounds, y: Array) -> tuple[float, float]:
    """Of one measure, whose values are in the order of their trend."""
    (low,), (high,), (step,), (hurdle,) = bounds.low, bounds.high, bounds.step, bounds.hurdle
    y = y[y > low] if hurdle else y
    ordered = np.sort(y)
    # Someone may yet lie past a bound that is not certain, so the scale stays straight there.
    lows = (
        low
        - _knees(ordered - low, step)[: None if low - bounds.least[0] < max(step, 1e-300) else 1]
    )
    highs = high + _knees(high - ordered[::-1], step)[: None if high == bounds.most[0] else 1]
    lows = np.array([low]) if hurdle else lows
    if len(lows) * len(highs) == 1:
        return lows[0], highs[0]
    lows, highs = np.tile(lows, len(highs)), highs.repeat(len(lows))
    cuts = np.unique(ordered[(LEVELS * len(y)).astype(np.intp)])
    cuts, plots = cuts[cuts < high], min(max(len(y) // PEOPLE_IN_A_PLOT, 1), MAX_PLOTS)
    people = y[: len(y) // plots * plots].reshape(plots, -1)
    p = np.array([np.searchsorted(each, cuts, "right") for each in np.sort(people)]) / len(people.T)
    z, inside = ndtri(np.clip(p, 1e-9, 1 - 1e-9)), (p > 0) & (p < 1)
    weight = np.where(inside, len(people.T) * np.exp(-z * z) / (2 * np.pi * p * (1 - p)), 1e-12)
    x = replace(bounds, low_pole=lows, high_pole=highs).latent(cuts[:, None] + step / 2)
    x, total = x - x.mean(axis=0), weight.sum(axis=1, keepdims=True)
    z -= np.vecdot(weight, z)[:, None] / total
    # The sum of squares that a line explains in each plot.
    straight = ((weight * z) @ x) ** 2 / (weight @ (x * x) - (weight @ x) ** 2 / total + 1e-300)
    cost = COST_OF_A_POLE * np.isfinite([lows, highs]).sum(axis=0)
    best = np.argmax(np.nansum(straight, axis=0) - cost)
    return lows[best], highs[best]


def _knees(distances: Array, step: float) -> Array:
    """The distances are from one bound, and rise. The knees are rounded, to be no one's value."""
    if np.isinf(distances[0]):
        return np.array([np.inf])
    apart = distances[distances > 0]
    reach = float(f"{apart[9 * len(apart) // 10]:.1g}")
    return reach * (KNEES if step or distances[0] == 0 else np.array([NEAREST_POLE]))
