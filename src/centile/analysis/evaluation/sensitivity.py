"""How held-out errors change with the sample's size, and when each age bin is fitted alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from centile.analysis.evaluation.cross_validation import CrossValidation, Job
from centile.analysis.evaluation.evaluation_set import recruiting_order
from centile.analysis.evaluation.held_out import Outcome, Plans, Scored
from centile.analysis.evaluation.metrics import subsets
from centile.arrays import Array, column_means, correlation
from centile.errors import InputError
from centile.notes import warn

MIN_PEOPLE, MIN_IN_A_BIN, MAX_SIZES = 20, 40, 1_000
LEVEL = {"mae": 1.0, "log_density": 0.01}
"""A curve has levelled off within this of its end: in percent of MAE, and in log density."""
LEVEL_SPAN = 1.5
"""It must stay there while the sample grows by this factor, for any curve is near its own end."""
MAX_MSLL = 2.0
"""A fit has diverged if its mean log density is this far under that of one normal for everyone."""


def without_diverged(outcome: Outcome, baseline: Array, cells: Array) -> Outcome:
    """A fit can converge on its training rows, and yet find new people all but impossible."""
    loss = column_means(np.where(cells, baseline - outcome.scored.log_density, np.nan))
    diverged = (outcome.status == "ok") & (loss > MAX_MSLL)
    outcome.scored[np.broadcast_to(diverged, cells.shape)] = None
    return replace(outcome, status=np.where(diverged, "diverged", outcome.status))


def _errors(scored: Scored, cells: Array) -> dict[str, Array]:
    residual = np.where(cells, scored.residual.astype(float), np.nan)
    return {
        "cells": np.count_nonzero(~np.isnan(residual), axis=0),
        "mae": column_means(np.abs(residual)),
        "rmse": np.sqrt(column_means(residual**2)),
        "log_density": column_means(np.where(cells, scored.log_density, np.nan)),
    }


def usable_sizes(validation: CrossValidation, sizes: Array) -> list[int]:
    most = len(np.unique(validation.sample.dataset.person[validation.training(0)]))
    wanted = np.unique(sizes)
    if len(wanted) > MAX_SIZES or np.any(wanted % 1) or not MIN_PEOPLE <= wanted[0] <= most:
        raise InputError(
            f"sizes are up to {MAX_SIZES:,} whole numbers, from {MIN_PEOPLE} to the {most:,} "
            "people that a fold trains on."
        )
    if wanted[-1] > most:
        warn("analysis", f"A fold trains on {most:,} people, so the learning curve ends there.")
    return np.unique(np.minimum(wanted, most)).astype(int).tolist()


def learning_curves(
    validation: CrossValidation,
    models: Mapping[str, Plans],
    sizes: Sequence[int],
    gross: Array,
    seed: int,
) -> pd.DataFrame:
    """Nested samples of the first fold's training rows, all judged on the same test cells."""
    sample, test = validation.sample, validation.test(0)
    order = recruiting_order(sample.dataset, validation.training(0), seed)

    def job(name: str, size: int) -> Job:
        return Job(models[name], np.sort(order[:size]), test, 0, pinball=False)

    cells, baseline = ~gross[test], validation.baseline()[test]
    for name in models:
        # The smallest sample covers least, and a measure that it cannot fit limits nothing.
        smallest = validation.outcome(job(name, sizes[0]))
        cells &= ~np.isnan(smallest.scored.z) | (smallest.status != "ok")

    def point(which: tuple[str, int]) -> pd.DataFrame:
        def compute() -> dict[str, Array]:
            outcome = without_diverged(validation.compute(job(*which)), baseline, cells)
            return _errors(outcome.scored, cells) | {"status": outcome.status}

        errors = validation.checkpoints.get((*validation.inputs(job(*which)), cells), compute)
        return pd.DataFrame(dict(model=which[0], size=which[1], measure=sample.measures, **errors))

    points = [(name, size) for name in models for size in sizes]
    tables = validation.workers.map(point, points, "Drawing learning curves", long=True)
    return pd.concat(tables, ignore_index=True)


def distance_from_end(curves: pd.DataFrame) -> pd.DataFrame:
    """For each row, how much worse it is than at the largest size."""
    by_curve = curves.groupby(["model", "measure"])[["mae", "rmse", "log_density"]]
    end = by_curve.transform("last", skipna=False)
    gaps = 100 * (curves[["mae", "rmse"]] / end[["mae", "rmse"]] - 1)
    return curves.assign(**gaps, log_density=end["log_density"] - curves["log_density"])


def levelling_off(curves: pd.DataFrame) -> pd.DataFrame:
    """The size from which the mean over measures stays near its end; NaN if it is still moving."""
    means = distance_from_end(curves).groupby(["model", "size"], sort=False)[list(LEVEL)].mean()
    near = (means <= pd.Series(LEVEL))[::-1].groupby("model", sort=False).cummin()
    sizes = near.mul(near.index.get_level_values("size"), axis=0).where(near)
    sizes = sizes.where(sizes * LEVEL_SPAN <= curves["size"].max())
    return sizes.groupby("model", sort=False).min().add_prefix("levels_off_")


def age_bin_fits(
    validation: CrossValidation,
    models: Mapping[str, Plans],
    overall: Mapping[str, pd.DataFrame],
    gross: Array,
) -> pd.DataFrame:
    """Training and test errors of models fitted within each bin, on the same folds."""
    sample = validation.sample
    bins = {key["level"]: rows for key, rows in subsets(sample) if key["by"] == "age"}
    bins = {
        age: rows[validation.usable[rows]]
        for age, rows in bins.items()
        if len(rows) >= MIN_IN_A_BIN
    }
    if not bins:
        warn("analysis", f"No age bin has the {MIN_IN_A_BIN} people that a fit of its own needs.")
        return pd.DataFrame()

    baseline = validation.baseline()

    def fitted(which: tuple[str, str]) -> pd.DataFrame:
        name, rows = which[0], bins[which[1]]
        held_out, trained = Scored.blank(len(rows), len(sample.measures)), []
        for fold in np.unique(validation.fold[rows]):
            inside = validation.fold[rows] != fold
            outcome = validation.outcome(Job(models[name], rows[inside], rows, fold, False))
            scored = without_diverged(outcome, baseline[rows], ~gross[rows]).scored
            held_out[~inside] = scored[~inside]
            trained.append(_errors(scored[inside], ~gross[rows[inside]]))
        table = pd.DataFrame({"model": name, "age": which[1], "measure": sample.measures})
        table = table.assign(**_errors(held_out, ~gross[rows]))
        for error in ("mae", "rmse"):
            table[f"training_{error}"] = column_means(np.array([each[error] for each in trained]))
            table[f"full_{error}"] = overall[name][error]
            pair = table[[error, f"full_{error}"]].to_numpy().T
            table[f"{error}_correlation"] = correlation(*pair)
        return table

    jobs = [(name, label) for name in models for label in bins]
    tables = validation.workers.map(fitted, jobs, "Fitting age bins", long=True)
    return pd.concat(tables, ignore_index=True)
