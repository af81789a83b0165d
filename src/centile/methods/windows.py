"""Sliding windows, as in Bozek et al.: sample centiles near each year of age, then smoothed."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

from centile.arrays import Array
from centile.distributions.tabulated import CENTILES, KNOTS, CurveValues, StoredCurves
from centile.errors import InputError
from centile.methods.base import BlockFit, Measures, Method, Request, Setup
from centile.terms.groups import Groups
from centile.terms.variables import AGE, SEX, SITE, Covariates, Variables

SMOOTHING_SD = 2.12
"""In years: a full width of 5 at half the maximum."""
MAX_YEARS = 150


class _Years(Setup):
    """People by year of age, and the centres of the windows."""

    averaged = (SITE,)

    def __init__(self, ages: Array) -> None:
        rounded = np.rint(ages)
        if np.ptp(rounded) > MAX_YEARS:
            raise InputError("Sliding windows need ages in years. Declare them with --age-unit.")
        self.ages = ages
        self.years = np.arange(rounded.min(), rounded.max() + 1)
        self.groups = Groups((rounded - self.years[0]).astype(np.intp), len(self.years))
        # A tenth of a year is all that the model file gives away of the youngest age.
        first = np.round(ages.min(), 1) + 0.5
        self.centres = np.arange(first, max(ages.max() + 0.45, first + 0.5))
        self.block_size, self.work = int(np.clip(60_000 // len(ages), 1, 64)), len(ages)


class Window(Method[_Years]):
    accepts = frozenset({"window"})
    usual_size: float
    words: str

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.size = self.usual_size if request.window is None else request.window
        if not 1 <= self.size <= 100:
            raise InputError(f"window must be from 1 to 100, not {self.size:g}.")
        self.by = SEX if SEX in request.roles else None

    @abstractmethod
    def weights(self, distance: Array, counts: Array) -> Array:
        """(measures, centres, years), from (centres, years) and (measures, years).

        A weight goes with the year of age, so people of one age are never split.
        """

    def set_up(self, covariates: Covariates, variables: Variables) -> _Years:
        return _Years(covariates[AGE])

    def fit_block(self, setup: _Years, measures: Measures) -> BlockFit:
        counts, m = setup.groups.counts(measures.present).T, measures.y.shape[1]
        weights = self.weights(setup.years - setup.centres[:, None], counts)
        weights = np.broadcast_to(weights, (m, *weights.shape[1:]))
        totals = np.vecdot(weights, counts[:, None])
        y = np.where(measures.present, measures.y, np.nan).T
        order = np.argsort(y, axis=1)
        ordered = np.take_along_axis(y, order, axis=1)
        cells = setup.groups.codes[order] + len(setup.years) * np.arange(m)[:, None]
        cells[np.isnan(ordered)] = -1
        raw = [
            _centiles(ordered, _untied(np.append(window, 0)[cells], ordered))
            for window in weights.swapaxes(0, 1)
        ]

        filled = totals > 1e-3
        distance = np.subtract.outer(setup.centres, setup.centres)
        blend = (np.exp(-0.5 * (distance / SMOOTHING_SD) ** 2) + 1e-200) * filled[:, None]
        blend /= blend.sum(axis=2, keepdims=True)
        values = blend @ np.nan_to_num(np.stack(raw, axis=1))
        # Tied values can give two centiles one value, and z must still rise.
        values = (
            np.maximum.accumulate(values, axis=2)
            + 1e-7 * measures.summary.spread[:, None, None] * KNOTS
        )
        shares = blend @ (weights / np.where(filled, totals, 1)[..., None])
        estimates = CurveValues(values, 1 / np.vecdot(shares**2, counts[:, None]))

        own_centre = np.minimum(np.arange(len(setup.years)), len(setup.centres) - 1)
        edf = np.zeros((m, 4))
        edf[:, 0] = np.vecdot(shares[:, own_centre, range(len(setup.years))], counts)
        tiles = self.norm(setup, estimates).predict({AGE: setup.ages}, False)[0](np.arange(m))
        log_likelihood = np.zeros(m)
        for rows, tile in tiles:
            density = tile.evaluate(measures.y[rows]).log_density
            log_likelihood += np.sum(density * measures.present[rows], axis=0)
        return BlockFit(estimates, measures.present, log_likelihood, np.ones(m, dtype=bool), edf)

    def blank(self, setup: _Years, measures: int) -> CurveValues:
        shape = (measures, len(setup.centres))
        return CurveValues(np.tile(KNOTS, (*shape, 1)), np.ones(shape))

    def norm(self, setup: _Years, estimates: CurveValues) -> StoredCurves:
        return StoredCurves(setup.centres, estimates, moves_values=True)

    def describe(self, setup: _Years, headers: Mapping[str, str]) -> list[str]:
        size = self.words.format(self.size)
        lines = [f"Centiles: of a sliding window in {headers[AGE]}, {size}, smoothed over 5 years"]
        return lines + ["Windows take no account of site unless the data are harmonised."] * (
            SITE in headers
        )


class FixedWindow(Window):
    usual_size, words = 5, "{:g} years wide"

    def weights(self, distance: Array, counts: Array) -> Array:
        return (np.abs(distance) <= self.size / 2)[None] * 1.0


class GaussianWindow(Window):
    usual_size, words = 5, "Gaussian, {:g} years wide at half its height"

    def weights(self, distance: Array, counts: Array) -> Array:
        return np.exp(-4 * np.log(2) * (distance / self.size) ** 2)[None]


class ShareWindow(Window):
    usual_size, words = 10, "{:g}% of the people"

    def weights(self, distance: Array, counts: Array) -> Array:
        counts = counts[:, None]
        ends, n = counts.cumsum(axis=2), counts.sum(axis=2, keepdims=True)
        gaps = np.where(counts > 0, np.abs(distance), np.inf)
        nearest = counts * (gaps <= gaps.min(axis=2, keepdims=True) + 0.01)
        ranks = np.sum(nearest * (ends - (counts + 1) / 2), axis=2, keepdims=True)
        middle = np.floor(ranks / nearest.sum(axis=2, keepdims=True))
        # It narrows evenly at the ends.
        half = np.minimum(np.floor(n * self.size / 200), np.minimum(middle, n - 1 - middle))
        inside = np.minimum(ends, middle + half + 1) - np.maximum(ends - counts, middle - half)
        return np.maximum(inside, 0) / np.maximum(counts, 1)


def _untied(weights: Array, ordered: Array) -> Array:
    """Equal values share their weight evenly, so that the order of the rows cannot matter."""
    new = np.ones(ordered.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=new[:, 1:])
    if new.all():
        return weights
    run = new.cumsum() - 1
    return (np.bincount(run, weights.ravel()) / np.bincount(run))[run].reshape(weights.shape)


def _centiles(ordered: Array, weights: Array) -> Array:
    """Interpolate cumulative weight against all the sorted values, those of no weight too."""
    m, n = weights.shape
    cumulative = weights.cumsum(axis=1)
    targets = cumulative[:, -1:] * (CENTILES / 100)
    above = np.array(
        [c.searchsorted(t * (1 + 1e-12), "right") for c, t in zip(cumulative, targets, strict=True)]
    )
    below, above = np.maximum(above - 1, 0), np.minimum(above, n - 1)
    if np.any(above == 0):
        # Under the lowest value, their script extends the line to the first rise at 1, 2, 4, ...
        probes = np.minimum(2 ** np.arange(int(np.ceil(np.log2(n)))), n - 1)
        rises = cumulative[:, probes] > cumulative[:, :1] * 1.4
        above = np.where(
            above == 0, np.where(rises.any(axis=1), probes[rises.argmax(axis=1)], 0)[:, None], above
        )
    row = np.arange(m)[:, None]
    rise = cumulative[row, above] - cumulative[row, below]
    share = np.where(rise > 0, (targets - cumulative[row, below]) / rise, 0)
    return ordered[row, below] + share * (ordered[row, above] - ordered[row, below])
