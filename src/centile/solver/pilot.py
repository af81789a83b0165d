"""A quick, robust fit of the location alone. It starts the solver and spots gross errors."""

from typing import NamedTuple

import numpy as np

from centile.arrays import Array, column_sums
from centile.solver.design import Design
from centile.solver.smoothing import Smoothing

HUBER_LIMIT = 1.5
HUBER_VARIANCE = 0.7785
"""The variance of a standard normal value clipped at the limit."""
MOST_MISSING = 0.05
"""A measure that lacks more rows needs its own factorisation. The shared one would step too short
wherever most of them are."""


class Trend(NamedTuple):
    coefficients: Array
    residuals: Array
    spread: Array


class Pilot:
    """Huber's iteration on clipped residuals, which lets measures share one factorisation."""

    def __init__(self, design: Design, smoothing: Smoothing) -> None:
        self._design = design
        # Looser than the priors: the pilot should follow the data wherever they lead.
        self._precision = smoothing.precision(smoothing.centre[None] + 3)
        self._covariance = design.location_gram.inverse(self._precision)[0]

    def fit(self, y: Array, used: Array, rounds: int) -> Trend:
        """`y` is (rows, measures), centred near 0 with a spread near 1."""
        design, measures = self._design, y.shape[1]
        unused = np.flatnonzero(~used)
        count = len(y) - np.bincount(unused % measures, minlength=measures)
        coefficients, spread = np.zeros((measures, design.structure.size)), np.ones(measures)
        clipped = np.clip(y, -4, 4)
        clipped.put(unused, 0.0)
        if len(sparse := np.flatnonzero(count < (1 - MOST_MISSING) * len(y))):
            own, definite = design.weighted_gram(used[:, sparse]).inverse(
                self._precision[[0] * len(sparse)]
            )
            own, sparse = own[definite], sparse[definite]
        for _ in range(rounds):
            sums = design.empty_sums(measures)
            for panel in design.panels:
                panel.add_score(sums, 0, clipped[panel.rows])
            slope = design.gradient(sums) - self._precision * coefficients
            step = self._covariance.times(slope)
            if len(sparse):
                step[sparse] = own.times(slope[sparse])
            coefficients += step
            residuals = design.predict(coefficients, 0)
            np.subtract(y, residuals, out=residuals)
            residuals.put(unused, 0.0)
            np.minimum(residuals, HUBER_LIMIT * spread, out=clipped)
            np.maximum(clipped, -HUBER_LIMIT * spread, out=clipped)
            spread = np.sqrt(column_sums(np.square(clipped)) / (count * HUBER_VARIANCE) + 1e-16)
        return Trend(coefficients, residuals, spread)
