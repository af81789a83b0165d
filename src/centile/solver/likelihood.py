"""One pass over the data: the log likelihood and its derivatives in the coefficients."""

from dataclasses import dataclass

import numpy as np

from centile.arrays import Array, PerMeasure
from centile.families import Family
from centile.solver.arrow import Arrow
from centile.solver.design import Design
from centile.solver.smoothing import Smoothing


@dataclass(frozen=True)
class Expansion(PerMeasure):
    """The log likelihood to second order around `coefficients`."""

    coefficients: Array
    log_likelihood: Array
    score: Array
    information: Arrow
    df_target: Array


def expand(
    family: Family, design: Design, smoothing: Smoothing, y: Array, used: Array, coefficients: Array
) -> Expansion:
    """`y` and `used` are (rows, measures). An unused cell has zero weight, and any finite value."""
    measures = len(coefficients)
    column_weights = design.column_weights(coefficients)
    total, sums, grid = np.zeros(measures), design.empty_sums(measures), design.empty_grid(measures)
    df_parameters = {penalty.parameter for penalty in smoothing.penalties if penalty.df}
    df_grid = design.empty_grid(measures if df_parameters else 0)
    for panel in design.panels:
        eta = [panel.predictor(k, column_weights) for k in range(len(family.links))]
        log_density, score, information = family.derivatives(y[panel.rows], eta)
        working = {
            k: family.working_weight(k, eta, score[k]) * np.ones_like(log_density)
            for k in df_parameters
        }
        unused = np.flatnonzero(~used[panel.rows])
        if len(unused):
            for part in (log_density, *score, *information.values(), *working.values()):
                part.put(unused, 0.0)
        total += np.ones(len(log_density)) @ log_density
        for k, part in enumerate(score):
            panel.add_score(sums, k, part)
        for pair, part in information.items():
            panel.add_information(grid, pair, part)
        for k, part in working.items():
            panel.add_information(df_grid, (k, k), part)
    if df_parameters:
        df_target = smoothing.df_target(design.basis_gram(df_grid))
    else:
        df_target = np.zeros((measures, len(smoothing.penalties)))
    total[~np.isfinite(grid.sum(axis=0))] = np.nan
    return Expansion(coefficients, total, design.gradient(sums), design.arrow(grid), df_target)
