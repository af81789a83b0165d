"""A dataset's cells under a model: their covariates in its codes, and which can be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import Labels, positions_in
from centile.data.dataset import Dataset
from centile.data.selection import Column, role_columns
from centile.data.sexes import check_sexes, decoded, in_words, parse_codes
from centile.distributions.base import Tiled
from centile.errors import InputError, counted, listing, one_of
from centile.methods.screening import STATUS_MEANINGS
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.parallel import Workers
from centile.terms.variables import (
    AGE,
    AVERAGE,
    NEW_SITE,
    POPULATION,
    SEX,
    SITE,
    Covariates,
    Factor,
    Numeric,
    levels_of,
    take,
)

STATUSES = (
    *("ok", "missing", "out_of_range", "out_of_support", "new_site", "new_sex", "new_level"),
    *STATUS_MEANINGS,
)
CODES = {name: np.int8(code) for code, name in enumerate(STATUSES)}
MAX_CELLS = 200_000_000
_WAYS_FORWARD = (
    "adapt the model on controls from there (`centile adapt`), or, with no controls, score with "
    '--new-sites population (new_sites="population" in Python).'
)
NEW_SITE_CODES = {"population": POPULATION, "average": AVERAGE}


def new_level(variable: str) -> str:
    return f"new_{variable}" if variable in (SITE, SEX) else "new_level"


def cell_status(submodel: Submodel, measures: Array, covariates: Covariates, rows: Array) -> Array:
    """Add each measure's own failure and coverage to the status of the rows."""
    status = np.empty((len(rows), len(measures)), dtype=np.int8)
    for stratum, _, place, people, known in submodel.split(covariates):
        failures = np.array(
            [CODES[name] for name in stratum.statistics.status[measures]], dtype=np.int8
        )
        cells = np.where(failures != 0, failures, rows[place, None].astype(np.int8))
        coverage = stratum.statistics.coverage[measures]
        for name, gap in coverage.gaps(submodel.reference_variables, stratum.own_curves, people):
            factor = isinstance(submodel.variables[name], Factor)
            cells[gap & (cells == 0)] = CODES[new_level(name) if factor else "out_of_range"]
        if known is not None:
            cells[~known[measures].T[people[NEW_SITE]] & (cells == 0)] = CODES["new_site"]
        status[place] = cells
    return status


def status_names(status: Array) -> pd.Index:
    return pd.Index(STATUSES).take(status.ravel())


@dataclass(frozen=True)
class Match:
    """Where a submodel's measures and covariates are in a dataset."""

    submodel: Submodel
    measures: Array
    """Positions in the submodel."""
    names: Sequence[str]
    """The same measures, as the dataset spells them."""
    columns: Mapping[str, Column]


def whole_match(submodel: Submodel, columns: Mapping[str, Column]) -> Match:
    return Match(submodel, np.arange(len(submodel.measures)), submodel.measures, columns)


@dataclass(frozen=True)
class Cells(Match):
    dataset: Dataset
    values: Array
    """(rows, measures)"""
    covariates: dict[str, Array]
    """A row that cannot be scored holds typical values."""
    status: Array
    """(rows, measures), as positions in STATUSES."""

    @property
    def ages(self) -> Array:
        """As they are, even where they cannot be scored."""
        return self.dataset.numbers(self.columns[AGE])

    def predict(self, workers: Workers | None = None, label: str = "") -> Tiled:
        return self.submodel.predict(self.covariates, self.measures, workers, label)

    def z(self, workers: Workers | None = None) -> Array:
        z = self.predict(workers, "Scoring").z(self.values)
        z[self.status != 0] = np.nan
        return z

    def prepared(self) -> Array:
        return self.submodel.prepared(self.covariates, self.measures, self.values)

    def of_measure(self, measure: int) -> "Cells":
        (k,) = columns = np.flatnonzero(self.measures == measure)
        cut = {name: vars(self)[name][..., columns] for name in ("measures", "values", "status")}
        return replace(self, names=[self.names[int(k)]], **cut)

    def take(self, rows: Array, submodel: Submodel | None = None) -> "Cells":
        """Some rows; perhaps under a model that differs only in its adapted sites' effects."""
        covariates, status = take(self.covariates, rows), self.status[rows]
        if submodel is not None:
            anew = cell_status(submodel, self.measures, covariates, np.zeros(len(rows)))
            status = np.where(status == 0, anew, status)
        parts = self.dataset.take(rows), self.values[rows], covariates, status
        return Cells(submodel or self.submodel, self.measures, self.names, self.columns, *parts)


def locate(match: Match, dataset: Dataset, new_sites: str | None = None) -> Cells:
    submodel, measures, names, columns = vars(match).values()
    if len(dataset) * len(measures) > MAX_CELLS:
        raise InputError(
            f"{len(dataset):,} rows by {len(measures):,} measures is over the limit of "
            f"{MAX_CELLS:,} scores in one table. Score them in parts, with --measures."
        )
    columns = {name: columns[name] for name in submodel.variables if name in columns}
    covariates, row_status = _covariates(submodel, columns, dataset, new_sites)
    values = dataset.of_measures(names).block()
    status = cell_status(submodel, measures, covariates, row_status)
    status[np.isnan(values) & (status == 0)] = CODES["missing"]
    cells = Cells(submodel, measures, names, columns, dataset, values, covariates, status)
    if submodel.strata[0].norm.positive:
        status[(cells.prepared() <= 0) & (status == 0)] = CODES["out_of_support"]
    return cells


def sex_codes(submodel: Submodel, dataset: Dataset) -> dict[str, str]:
    declared, levels = parse_codes(dataset.schema.sex_codes), levels_of(submodel.variables, SEX)
    column = role_columns(dataset.roles).get(SEX)
    if column and in_words(dataset.labels(column)) and all(map(str.isdecimal, declared)):
        # A table in words has no use for numbers, so those that were declared are the model's.
        declared = {
            sex.casefold(): code for code, sex in declared.items() if code in levels
        } or declared
    return {**submodel.coding.sex_codes, **declared}


def unseen_sites(submodels: Sequence[Submodel]) -> str | None:
    """A site that a fold lacks is scored as a user with no controls would score it."""
    able = all(each.reference_sites and each.takes_new_sites for each in submodels)
    return "population" if able else None


def _covariates(
    submodel: Submodel, columns: Mapping[str, Column], dataset: Dataset, new_sites: str | None
) -> tuple[dict[str, Array], Array]:
    """And each row's status."""
    covariates, row_status = {}, np.zeros(len(dataset), dtype=np.int8)
    chosen_site = _new_site_code(submodel, new_sites)
    unseen = {name: AVERAGE for name in submodel.assumed if name != SITE} | chosen_site
    for name, variable in submodel.variables.items():
        if (column := columns.get(name)) is None:
            covariates[name] = np.full(len(dataset), _assumed(submodel, name, chosen_site))
            continue
        if isinstance(variable, Factor):
            cells = dataset.labels(column)
            cells = decoded(cells, sex_codes(submodel, dataset)) if name == SEX else cells
            found = _match_factor(name, column.header, variable, cells, unseen.get(name))
        else:
            found = _match_numeric(dataset, column, variable)
        covariates[name], row_status = found[0], np.where(row_status == 0, found[1], row_status)
    covariates |= {
        n: np.full(len(dataset), c) for n, c in chosen_site.items() if n not in covariates
    }
    if submodel.by and submodel.reference_sites:
        _mark_sites_new_to_their_level(submodel, covariates, row_status, chosen_site.get(SITE))
    return covariates, row_status


def _assumed(submodel: Submodel, name: str, chosen_site: Mapping[str, int]) -> int:
    """The code of a factor that the table has no column for."""
    code = {**submodel.assumed, **chosen_site}.get(name)
    if code is None:
        raise InputError(
            f"The table has no {name} column, and the model was fitted with "
            f"'{submodel.headers[name]}' ({listing(levels_of(submodel.variables, name))}). Add "
            f"the column, or name it with --{name} ({name}= in Python)."
            + (f" If they are from another scanner: {_WAYS_FORWARD}" if name == SITE else "")
        )
    if name == SITE and not chosen_site and code == AVERAGE and submodel.demographics is None:
        warn(
            "assumed",
            "These scores are for the average published study, and a real scanner may be "
            f"an SD or more from it. For calibrated scores, {_WAYS_FORWARD}",
        )
    return code


def _mark_sites_new_to_their_level(
    submodel: Submodel, covariates: dict[str, Array], row_status: Array, code: int | None
) -> None:
    """As for a woman at a site whose controls were all men, where each sex has its own model."""
    sites, seen = covariates[SITE], submodel.sites_seen()
    rows = np.flatnonzero(
        (row_status == 0) & (sites >= 0) & (sites < len(submodel.reference_sites))
    )
    rows = rows[~np.any(seen, axis=1)[covariates[str(submodel.by)][rows], sites[rows]]]
    if code is not None:
        sites[rows] = code
    elif len(rows):
        warn(
            "not_scored",
            f"No scores for {counted(len(rows), 'row')} whose site had no control of their "
            f"'{submodel.headers[str(submodel.by)]}': "
            f"{listing(submodel.reference_sites[k] for k in np.unique(sites[rows]))}. Give the "
            f"site a new name and {_WAYS_FORWARD}",
        )


def _new_site_code(submodel: Submodel, choice: str | None) -> dict[str, int]:
    if choice is None:
        return {}
    one_of("new_sites rule", choice, NEW_SITE_CODES)
    require_movable(submodel)
    return {SITE: NEW_SITE_CODES[choice]}


def require_movable(submodel: Submodel) -> None:
    if not submodel.takes_new_sites:
        raise InputError(
            "This model cannot be moved to a new site: its sites have curves of their own, or it "
            "has a random factor with more levels than site."
        )


def _match_factor(
    name: str, header: str, variable: Factor, cells: Labels, fallback: int | None
) -> tuple[Array, Array]:
    """Levels that the model lacks, and empty cells, get the `fallback` code if there is one."""
    if name == SEX:
        check_sexes(header, cells, variable.levels)
    codes = positions_in(list(variable.levels), cells).codes
    new = (codes < 0) & (cells.codes >= 0)
    unseen = listing(cells.names[k] for k in np.unique(cells.codes[new]))
    if fallback is not None:
        if new.any() and name != SITE:
            warn(
                "assumed",
                f"The model has no {name} {unseen}, only {listing(variable.levels, 12)}. Those "
                "rows are scored at the average of them.",
            )
        return np.where(codes < 0, fallback, codes), np.zeros(len(codes), dtype=np.int8)
    if new.any():
        way = _WAYS_FORWARD if name == SITE else "fit a model that includes controls like them."
        warn(
            "not_scored",
            f"No scores for {counted(int(new.sum()), 'row')} whose '{header}' the model has not "
            f"seen: {unseen}. To score them, {way}",
        )
    status = np.select([new, codes < 0], [CODES[new_level(name)], CODES["missing"]])
    return np.where(codes < 0, variable.typical, codes), status


def _match_numeric(dataset: Dataset, column: Column, variable: Numeric) -> tuple[Array, Array]:
    header, values = column.header, dataset.numbers(column)
    outside = (values < variable.low) | (values > variable.high)
    if outside.any():
        warn(
            "not_scored",
            f"No scores for {counted(int(outside.sum()), 'row')} with '{header}' outside "
            f"{variable.low:.4g} to {variable.high:.4g}{' years' * (column.kind == 'age')}: "
            f"{dataset.naming(np.flatnonzero(outside))}.",
        )
    status = np.select([outside, np.isnan(values)], [CODES["out_of_range"], CODES["missing"]])
    return np.where(status == 0, values, variable.typical), status
