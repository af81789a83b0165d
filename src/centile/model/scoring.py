"""Scores with their intervals, as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from centile.arrays import Array
from centile.data.cells import labels
from centile.data.dataset import Dataset
from centile.data.headers import ID, meaning, usual_role
from centile.data.regions import region
from centile.data.sexes import decoded
from centile.distributions.base import INTERVAL_Z, PredictiveDistribution
from centile.distributions.bounded import Bounded
from centile.errors import InputError, listing
from centile.model.cells import Cells, row_adjustments, sex_codes
from centile.model.sites import SITE_ADJUSTMENT, adjustment_names
from centile.model.statuses import status_names
from centile.model.submodel import Submodel, measure_order
from centile.notes import warn
from centile.options import Threshold
from centile.parallel import Workers
from centile.terms.variables import AGE, SEX, SITE

NUMBER_COLUMNS = (
    *("value", "z", "centile", "centile_low", "centile_high"),
    *("p_below", "p_above", "log_density"),
)
TIE_COLUMNS = ("tie_low", "tie_high")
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

    tied = cells.submodel.bounds is not None

    def score_columns(distribution: PredictiveDistribution, y: Array) -> list[Array]:
        if isinstance(distribution, Bounded):
            under, through = distribution.sides(y)
            middle, ties = distribution.middle(y, under, through), [under.z, through.z]
        else:
            middle = under = through = distribution.evaluate(y)
            ties = []
        z, log_density, fitted_z, error = middle
        reach = INTERVAL_Z * error
        # Far out, widening can move z by more than the interval reaches.
        interval = np.minimum(fitted_z - reach, z), np.maximum(fitted_z + reach, z)
        # A tied value is beyond a threshold only if everyone who shares it is.
        beyond = (
            ndtr((low - through.fitted_z) / through.standard_error),
            ndtr((under.fitted_z - high) / under.standard_error),
        )
        centiles = [100 * ndtr(part) for part in (z, *interval, *ties)]
        limits = (distribution.quantile(np.array(limit)) for limit in (low, high))
        median = distribution.fitted_quantile(np.zeros(()))
        return [y, z, *centiles[:3], *beyond, log_density, *centiles[3:], median, *limits]

    names = [*NUMBER_COLUMNS, *TIE_COLUMNS * tied, *RANGE_COLUMNS]
    numbers = cells.predict(workers, "Scoring").map(score_columns, len(names), cells.values)
    numbers = numbers.reshape(len(names), -1)
    numbers[1 : -len(RANGE_COLUMNS), np.flatnonzero(cells.status)] = np.nan
    numbers[-len(RANGE_COLUMNS) :, np.flatnonzero(~cells.covered)] = np.nan
    found = dict(zip(names, numbers, strict=True))
    least = found["normal_low"].reshape(cells.values.shape)
    for k in np.flatnonzero(
        (least < 0).any(axis=0) & (cells.submodel.floors[cells.measures] >= 0)
    ).tolist():
        if region(cells.names[k]):  # No volume is negative.
            np.maximum(least[:, k], 0, out=least[:, k])
    row = np.repeat(np.arange(len(cells.dataset)), len(cells.measures))
    columns = {
        **cell_labels(cells, np.arange(len(cells.dataset))),
        **{name: found[name] for name in NUMBER_COLUMNS},
        "status": status_names(cells.status),
        **{name: found[name] for name in (*RANGE_COLUMNS, *TIE_COLUMNS * tied)},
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
    tables: Sequence[pd.DataFrame],
    dataset: Dataset,
    model_headers: Mapping[str, str],
    submodels: Sequence[Submodel] = (),
) -> pd.DataFrame:
    """Tables of scores in the order of the rows, with the columns that the dataset passes on."""
    whole = pd.concat(tables) if tables[1:] else tables[0]
    scores = in_order(whole, submodels)
    if tables[1:]:
        if scores is whole:
            scores = whole.sort_values("row", kind="stable", ignore_index=True)
        if TIE_COLUMNS[0] in scores:
            # A continuous value is tied with nobody.
            ties = {name: scores.pop(name).fillna(scores["centile"]) for name in TIE_COLUMNS}
            for name, column in ties.items():
                scores.insert(list(scores).index(SITE_ADJUSTMENT), name, column)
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


def in_order(table: pd.DataFrame, submodels: Sequence[Submodel]) -> pd.DataFrame:
    """Measures that were split by kind go back to the order of the reference's columns."""
    if not any(submodel.follows for submodel in submodels):
        return table
    ranks = {meaning(name): k for k, name in enumerate(measure_order(submodels))}
    codes, names = pd.factorize(table["measure"])
    rank = np.array([ranks.get(meaning(name), len(ranks)) for name in names])[codes]
    if "row" in table:
        rank += table["row"].to_numpy() * (len(ranks) + 1)
    return table.take(np.argsort(rank, kind="stable")).reset_index(drop=True)


def wide_scores(
    located: Sequence[Cells], submodels: Sequence[Submodel], workers: Workers
) -> pd.DataFrame:
    """One row for each person, with the z of each measure in its own column."""
    dataset = located[0].dataset
    z = [pd.DataFrame(cells.z(workers), columns=cells.names, copy=False) for cells in located]
    names = pd.DataFrame({"measure": [name for cells in located for name in cells.names]})
    table = pd.concat([pd.DataFrame({"row": dataset.rows, "id": dataset.ids}), *z], axis=1)
    ordered = in_order(names, submodels)
    table = table if ordered is names else table[["row", "id", *ordered["measure"]]]
    if not any(cells.submodel.any_site for cells in located):
        return table
    rules = pd.DataFrame({SITE_ADJUSTMENT: adjustment_names(row_adjustments(located))})
    return pd.concat([table, rules], axis=1)
