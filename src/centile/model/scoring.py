"""Scores with their intervals, as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from centile.arrays import Array
from centile.data.cells import labels
from centile.data.dataset import Dataset
from centile.data.headers import ID, usual_role
from centile.data.sexes import decoded
from centile.distributions.base import INTERVAL_Z, PredictiveDistribution
from centile.errors import InputError, listing
from centile.model.cells import Cells, sex_codes
from centile.model.sites import SITE_ADJUSTMENT, adjustment_names
from centile.model.statuses import status_names
from centile.notes import warn
from centile.options import Threshold
from centile.parallel import Workers
from centile.terms.variables import AGE, SEX, SITE

NUMBER_COLUMNS = (
    *("value", "z", "centile", "centile_low", "centile_high"),
    *("p_below", "p_above", "log_density"),
)
RANGE_COLUMNS = ("expected", "normal_low", "normal_high")
MAX_CARRIED = 100_000_000


def threshold_z(threshold: Threshold) -> tuple[float, float]:
    """One centile stands for itself and its mirror image."""
    centiles = pd.to_numeric(np.ravel(threshold), errors="coerce").astype(float)
    if len(centiles) not in (1, 2) or not np.all((centiles > 0) & (centiles < 100)):
        raise InputError(f"threshold must be one or two centiles in (0, 100), not {threshold}.")
    low, high = ndtri(
        np.sort(centiles if len(centiles) == 2 else [*centiles, *100 - centiles]) / 100
    )
    return low, high


def score(cells: Cells, threshold: Threshold, workers: Workers | None = None) -> pd.DataFrame:
    """A row for each cell: the predictive distribution, evaluated at its value."""
    low, high = threshold_z(threshold)

    def score_columns(distribution: PredictiveDistribution, y: Array) -> list[Array]:
        z, log_density, fitted_z, error = distribution.evaluate(y)
        reach = INTERVAL_Z * error
        # Far out, widening can move z by more than the interval reaches.
        interval = np.minimum(fitted_z - reach, z), np.maximum(fitted_z + reach, z)
        beyond = ndtr((low - fitted_z) / error), ndtr((fitted_z - high) / error)
        centiles = (100 * ndtr(part) for part in (z, *interval))
        limits = (distribution.quantile(np.array(limit)) for limit in (low, high))
        median = distribution.fitted_quantile(np.zeros(()))
        return [y, z, *centiles, *beyond, log_density, median, *limits]

    count = len(NUMBER_COLUMNS) + len(RANGE_COLUMNS)
    numbers = cells.predict(workers, "Scoring").map(score_columns, count, cells.values)
    numbers, ranges = np.split(numbers.reshape(count, -1), [len(NUMBER_COLUMNS)])
    numbers[1:, np.flatnonzero(cells.status)] = np.nan
    ranges[:, np.flatnonzero(~cells.covered)] = np.nan
    row = np.repeat(np.arange(len(cells.dataset)), len(cells.measures))
    columns = {
        **cell_labels(cells, np.arange(len(cells.dataset))),
        **dict(zip(NUMBER_COLUMNS, numbers, strict=True)),
        "status": status_names(cells.status),
        **dict(zip(RANGE_COLUMNS, ranges, strict=True)),
        SITE_ADJUSTMENT: adjustment_names(cells.site_adjustment[row]),
        **_outlier_column(cells),
        **{role: column.take(row) for role, column in _as_understood(cells).items()},
    }
    return pd.DataFrame(columns, copy=False)


def cell_labels(cells: Cells, rows: Array) -> dict[str, Any]:
    """The first columns of a table with each measure of these rows."""
    count = len(cells.measures)
    return {
        "row": cells.dataset.rows[rows].repeat(count),
        "id": cells.dataset.ids.take(rows.repeat(count)),
        "measure": pd.Index(cells.names).take(np.tile(np.arange(count), len(rows))),
    }


def _outlier_column(cells: Cells) -> dict[str, Array]:
    if (fences := cells.submodel.preparation.fences) is None:
        return {}
    outside = np.empty(cells.values.shape, dtype=bool)
    for *_, rows, people, _ in cells.submodel.split(cells.covariates):
        outside[rows] = fences.outside(people, cells.measures, cells.values[rows])
    return {"outlier": outside.ravel()}


def _as_understood(cells: Cells) -> dict[str, Any]:
    """Age in years, sex in the model's codes, and site, whatever the table calls them."""
    dataset, roles = cells.dataset, [role for role in (SEX, SITE) if role in cells.columns]
    columns = {role: dataset.carried[cells.columns[role].header].array for role in roles}
    if SEX in columns:
        given, codes = labels(pd.Series(columns[SEX])), sex_codes(cells.submodel, dataset)
        sexes = decoded(given, codes)
        if sexes.names != given.names or any(code != sex for code, sex in codes.items()):
            columns[SEX] = pd.array([*sexes.names, None], "string").take(sexes.codes)
    return {AGE: cells.ages} | columns


def with_carried(
    tables: Sequence[pd.DataFrame], dataset: Dataset, model_headers: Mapping[str, str]
) -> pd.DataFrame:
    """Tables of scores in the order of the rows, with the columns that the dataset passes on."""
    scores = tables[0]
    if tables[1:]:
        scores = pd.concat(tables).sort_values("row", kind="stable", ignore_index=True)
    there = {
        role for role in (AGE, SEX, SITE) if role in scores and model_headers.get(role) == role
    }
    names = [name for name in dataset.carried if name not in (*there, dataset.roles.get(ID))]
    if len(names) * len(scores) > MAX_CARRIED:
        used = {column.header for column in dataset.covariates}
        names = [name for name in names if name in used or usual_role(name)]
        warn("not_carried", f"The scores are many, so they carry along only {listing(names, 20)}.")
    rows = np.searchsorted(dataset.rows, scores["row"])
    carried = {
        f"input_{name}" if name in scores else name: dataset.carried[name].array.take(rows)
        for name in names
    }
    return pd.concat([scores, pd.DataFrame(carried, scores.index, copy=False)], axis=1)


def wide_scores(located: Sequence[Cells], workers: Workers) -> pd.DataFrame:
    """One row for each person, with the z of each measure in its own column."""
    dataset = located[0].dataset
    z = [pd.DataFrame(cells.z(workers), columns=cells.names, copy=False) for cells in located]
    return pd.concat([pd.DataFrame({"row": dataset.rows, "id": dataset.ids}), *z], axis=1)
