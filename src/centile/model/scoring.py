"""Scores with their intervals, as a table."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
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
from centile.model.cells import Cells, names_in_table, row_adjustments, sex_codes
from centile.model.sites import SITE_ADJUSTMENT, adjustment_names
from centile.model.statuses import status_names
from centile.model.submodel import Submodel, measure_order
from centile.notes import tracked, warn
from centile.options import Threshold
from centile.parallel import Workers, slices
from centile.terms.variables import AGE, SEX, SITE, levels_of, take

NUMBER_COLUMNS = (
    *("value", "z", "centile", "centile_low", "centile_high"),
    *("p_below", "p_above", "log_density"),
)
TIE_COLUMNS = ("tie_low", "tie_high")
RANGE_COLUMNS = ("expected", "normal_low", "normal_high")
MAX_CARRIED = 100_000_000
LEAST_RUN = 5_000
"""Runs of so many rows are quicker to move whole than row by row."""
SCORED_AT_ONCE, WRITTEN_AT_ONCE = 2_000_000, 200_000
"""Cells, when they only go to a file. Each run that is scored goes through the whole model."""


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
    return ScoreTable([cells], threshold).whole(workers)


class ScoreTable:
    """A row for each cell: the predictive distribution, evaluated at its value.

    The parts of a model are put side by side as arrays, so that the long table is built once.
    """

    def __init__(
        self,
        located: Sequence[Cells],
        threshold: Threshold,
        submodels: Sequence[Submodel] = (),
        focal: Sequence[Array] = (),
    ) -> None:
        """`focal` are the focal scores of each of `located`."""
        self.located, self.limits, self.focal = located, threshold_z(threshold), focal
        self.dataset = located[0].dataset
        self._tied = any(cells.submodel.bounds is not None for cells in located)
        names = names_in_table(located)
        order = _order(names, submodels)
        self.measures = pd.Index(names).take(order)
        sizes = [len(cells.names) for cells in located]
        self._places = np.split(np.argsort(order), np.cumsum(sizes)[:-1])
        # Models that were combined may each have had their own column in a role.
        readings = list(map(_reading, located))
        distinct = dict(zip(readings, located, strict=True))
        people = [pd.DataFrame(_as_understood(cells), copy=False) for cells in distinct.values()]
        self._people = pd.concat(people, ignore_index=True) if people[1:] else people[0]
        self._reading = np.repeat([list(distinct).index(key) for key in readings], sizes)[order]

    def whole(self, workers: Workers | None = None) -> pd.DataFrame:
        return self._table(slice(None), self._numbers(slice(None), workers, "Scoring"))

    def runs(self, workers: Workers, headers: Mapping[str, str]) -> Iterator[pd.DataFrame]:
        """With the carried columns, a few people at a time."""
        people, count = len(self.dataset), len(self.measures)
        carried = _carried(self.dataset, self._people, headers, people * count)

        def tables(run: slice) -> Iterator[pd.DataFrame]:
            numbers = list(self._numbers(run, workers, ""))
            for some in slices(run.stop - run.start, max(WRITTEN_AT_ONCE // count, 1)):
                rows = slice(run.start + some.start, run.start + some.stop)
                own = (part[:, some].copy() for part in numbers)
                yield _beside(self._table(rows, own), self.dataset, carried)

        runs = slices(people, max(SCORED_AT_ONCE // count, 1))
        return chain.from_iterable(
            map(tables, tracked(runs, len(runs), "Scoring", workers.progress))
        )

    def _numbers(self, run: slice, workers: Workers | None, label: str) -> Iterator[Array]:
        return (_numbers(c, run, self.limits, self._tied, workers, label) for c in self.located)

    def _table(self, run: slice, numbers: Iterator[Array]) -> pd.DataFrame:
        located, rows = self.located, np.arange(len(self.dataset))[run]
        names = [*NUMBER_COLUMNS, *RANGE_COLUMNS, *TIE_COLUMNS * self._tied]
        columns = dict(zip(names, self._joined(numbers), strict=True))
        sites = (
            np.tile(c.site_adjustment[run, None].astype(np.int8), len(c.names)) for c in located
        )
        others = {"z_focal": self._joined(z[run] for z in self.focal)} if self.focal else {}
        others[SITE_ADJUSTMENT] = adjustment_names(self._joined(sites))
        if any(cells.submodel.preparation.fences is not None for cells in located):
            others["outlier"] = self._joined(_outliers(cells, run) for cells in located)
        person = (rows[:, None] + len(self.dataset) * self._reading).ravel()
        columns = {
            **cell_labels(self.dataset, rows, self.measures),
            **{name: columns.pop(name) for name in NUMBER_COLUMNS},
            "status": status_names(self._joined(cells.status[run] for cells in located)),
            **columns,
            **others,
            **{role: column.array.take(person) for role, column in self._people.items()},
        }
        return pd.DataFrame(columns, copy=False)

    def _joined(self, parts: Iterator[Array]) -> Array:
        """(..., cells), from each part's (..., rows, measures)."""
        whole = next(parts)
        if len(self._places) > 1 or np.any(np.diff(self._places[0]) < 0):
            parts = chain([whole], parts)
            whole = np.empty((*whole.shape[:-1], len(self.measures)), whole.dtype)
            for places, part in zip(self._places, parts, strict=True):
                # Most measures keep their neighbours, and a slice is copied far quicker.
                ends = [0, *np.flatnonzero(np.diff(places) != 1) + 1, len(places)]
                for first, last in pairwise(ends):
                    whole[..., places[first] : places[last - 1] + 1] = part[..., first:last]
        return whole.reshape(*whole.shape[:-2], -1)


def _numbers(
    cells: Cells,
    run: slice,
    limits: tuple[float, float],
    tied: bool,
    workers: Workers | None,
    label: str,
) -> Array:
    """(NUMBER_COLUMNS, RANGE_COLUMNS and any TIE_COLUMNS; rows; measures)"""
    low, high = limits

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
        ends = (distribution.quantile(np.array(limit)) for limit in limits)
        median = distribution.fitted_quantile(np.zeros(()))
        # A continuous value is tied with nobody.
        ties = centiles[3:] or centiles[:1] * (2 * tied)
        return [y, z, *centiles[:3], *beyond, log_density, median, *ends, *ties]

    first, last = len(NUMBER_COLUMNS), len(NUMBER_COLUMNS) + len(RANGE_COLUMNS)
    people = take(cells.covariates, run)
    norm = cells.submodel.predict(people, cells.measures, workers, label)
    numbers = norm.map(score_columns, last + 2 * tied, cells.values[run])
    flat, unscored = numbers.reshape(len(numbers), -1), np.flatnonzero(cells.status[run])
    flat[1:first, unscored] = flat[last:, unscored] = np.nan
    flat[first:last, np.flatnonzero(~cells.covered[run])] = np.nan
    least = numbers[first + RANGE_COLUMNS.index("normal_low")]
    for k in np.flatnonzero(
        (least < 0).any(axis=0) & (cells.submodel.floors[cells.measures] >= 0)
    ).tolist():
        if region(cells.names[k]):  # No volume is negative.
            np.maximum(least[:, k], 0, out=least[:, k])
    return numbers


def cell_labels(dataset: Dataset, rows: Array, measures: Sequence[str]) -> dict[str, Any]:
    """The first columns of a table with each measure of these rows."""
    count = len(measures)
    return {
        "row": dataset.rows[rows].repeat(count),
        "id": dataset.ids.take(rows.repeat(count)),
        "measure": pd.Index(measures).take(np.tile(np.arange(count), len(rows))),
    }


def _outliers(cells: Cells, run: slice) -> Array:
    values = cells.values[run]
    outside = np.zeros(values.shape, dtype=bool)
    if (fences := cells.submodel.preparation.fences) is not None:
        covariates = take(cells.covariates, run)
        for *_, rows, people, _ in cells.submodel.split(covariates):
            outside[rows] = fences.outside(people, cells.measures, values[rows])
    return outside


def _reading(cells: Cells) -> str:
    """All that `_as_understood` depends on."""
    columns = [cells.columns.get(role) for role in (AGE, SEX, SITE)]
    return repr(
        (columns, cells.submodel.coding.sex_codes, levels_of(cells.submodel.variables, SEX))
    )


def _as_understood(cells: Cells) -> dict[str, Any]:
    """Age in years, sex in the model's codes, and site, whatever the table calls them."""
    dataset, roles = cells.dataset, [role for role in (SEX, SITE) if role in cells.columns]
    columns = {role: dataset.carried[cells.columns[role].header].array for role in roles}
    if SEX in columns:
        given, codes = labels(pd.Series(columns[SEX])), sex_codes(cells.submodel, dataset)
        sexes = decoded(given, codes)
        if sexes.names != given.names or any(code != sex for code, sex in codes.items()):
            columns[SEX] = sexes.as_column()
    return {AGE: cells.ages} | columns


def with_carried(
    tables: Sequence[pd.DataFrame],
    dataset: Dataset,
    model_headers: Mapping[str, str],
    submodels: Sequence[Submodel] = (),
) -> pd.DataFrame:
    """Tables of scores in the order of the rows, with the columns that the dataset passes on."""
    scores = tables[0]
    if tables[1:]:
        scores = in_order(whole := pd.concat(tables), submodels)
        if scores is whole:
            scores = whole.sort_values("row", kind="stable", ignore_index=True)
        if TIE_COLUMNS[0] in scores:
            # A continuous value is tied with nobody.
            ties = {name: scores.pop(name).fillna(scores["centile"]) for name in TIE_COLUMNS}
            for name, column in ties.items():
                scores.insert(list(scores).index(SITE_ADJUSTMENT), name, column)
    return _beside(scores, dataset, _carried(dataset, scores, model_headers, len(scores)))


def _carried(
    dataset: Dataset, scores: pd.DataFrame, model_headers: Mapping[str, str], rows: int
) -> list[str]:
    there = {
        role for role in (AGE, SEX, SITE) if role in scores and model_headers.get(role) == role
    }
    names = [name for name in dataset.carried if name not in (*there, dataset.roles.get(ID))]
    if len(names) * rows > MAX_CARRIED:
        used = {column.header for column in dataset.covariates}
        names = [name for name in names if name in used or usual_role(name)]
        warn("not_carried", f"The scores are many, so they carry along only {listing(names, 20)}.")
    return names


def _beside(scores: pd.DataFrame, dataset: Dataset, names: Sequence[str]) -> pd.DataFrame:
    rows = np.searchsorted(dataset.rows, scores["row"])
    carried = {
        f"input_{name}" if name in scores else name: dataset.carried[name].array.take(rows)
        for name in names
    }
    return pd.concat([scores, pd.DataFrame(carried, scores.index, copy=False)], axis=1)


def _order(names: Sequence[str], submodels: Sequence[Submodel]) -> Array:
    """Measures that were split by kind go back to the order of the reference's columns."""
    if not any(submodel.follows for submodel in submodels):
        return np.arange(len(names))
    ranks = {meaning(name): k for k, name in enumerate(measure_order(submodels))}
    return np.argsort([ranks.get(meaning(name), len(ranks)) for name in names], kind="stable")


def in_order(table: pd.DataFrame, submodels: Sequence[Submodel]) -> pd.DataFrame:
    """By any `row`, and then with its measures in `_order`."""
    if not any(submodel.follows for submodel in submodels):
        return table
    codes, names = pd.factorize(table["measure"])
    rank = np.argsort(_order(names.tolist(), submodels))[codes]
    if "row" in table:
        rank += table["row"].to_numpy() * len(names)
    order = np.argsort(rank, kind="stable")
    if len(breaks := np.flatnonzero(np.diff(order) != 1) + 1) * LEAST_RUN < len(order):
        runs = (table.iloc[run[0] : run[-1] + 1] for run in np.split(order, breaks))
        return pd.concat(runs, ignore_index=True)
    return table.take(order).reset_index(drop=True)


def wide_scores(
    located: Sequence[Cells], submodels: Sequence[Submodel], workers: Workers
) -> pd.DataFrame:
    """One row for each person, with the z of each measure in its own column."""
    dataset = located[0].dataset
    z = [pd.DataFrame(cells.z(workers), columns=cells.names, copy=False) for cells in located]
    names = pd.DataFrame({"measure": names_in_table(located)})
    table = pd.concat([pd.DataFrame({"row": dataset.rows, "id": dataset.ids}), *z], axis=1)
    ordered = in_order(names, submodels)
    table = table if ordered is names else table[["row", "id", *ordered["measure"]]]
    if not any(cells.submodel.any_site for cells in located):
        return table
    rules = pd.DataFrame({SITE_ADJUSTMENT: adjustment_names(row_adjustments(located))})
    return pd.concat([table, rules], axis=1)
