"""A dataset's cells under a model: their covariates in its codes, and which can be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from centile.arrays import Array
from centile.data.cells import Labels, positions_in
from centile.data.dataset import Dataset
from centile.data.selection import Column, role_columns
from centile.data.sexes import check_sexes, decoded, in_words, parse_codes
from centile.distributions.base import Tiled
from centile.errors import InputError, counted, listing
from centile.messages import NO_GUARDS, how
from centile.model.plausibility import implausible, unit_words, with_their_kind
from centile.model.sites import ADJUSTMENTS, adjustments, mark_sites_new_to_their_level, site_codes
from centile.model.statuses import CODES, cell_status, new_level
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.parallel import Workers
from centile.terms.variables import (
    AGE,
    AVERAGE,
    POPULATION,
    SEX,
    SITE,
    Factor,
    Numeric,
    levels_of,
    take,
)

MAX_CELLS = 200_000_000
_GAPS = {
    "out_of_range": "too few people like them in age or a covariate, overall, of their sex, or at "
    "sites that can be compared",
    "new_site": "no such values from their site",
    "new_sex": "too few such values from their sex",
    "new_level": "too few such values from their category",
}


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
    covered: Array
    """Where the model has a norm, whatever the value."""
    site_adjustment: Array
    """For each row, as positions in ADJUSTMENTS."""

    @property
    def ages(self) -> Array:
        """As they are, even where they cannot be scored."""
        return self.dataset.numbers(self.columns[AGE])

    def adjusted_as(self, *rules: str) -> Array:
        """Whether each row's site is allowed for by one of these ADJUSTMENTS."""
        return np.isin(self.site_adjustment, [*map(ADJUSTMENTS.index, rules)])

    def predict(self, workers: Workers | None = None, label: str = "") -> Tiled:
        return self.submodel.predict(self.covariates, self.measures, workers, label)

    def z(self, workers: Workers | None = None) -> Array:
        z = self.predict(workers, "Scoring").z(self.values)
        z[self.status != 0] = np.nan
        return z

    def prepared(self) -> Array:
        return self.submodel.prepared(self.covariates, self.measures, self.values)

    def of_measure(self, measure: int) -> Cells:
        (k,) = columns = np.flatnonzero(self.measures == measure)
        parts = "measures", "values", "status", "covered"
        cut = {name: vars(self)[name][..., columns] for name in parts}
        return replace(self, names=[self.names[int(k)]], **cut)

    def take(self, rows: Array, submodel: Submodel | None = None) -> Cells:
        """Some rows; perhaps under a model that differs only in its adapted sites' effects."""
        covariates, status = take(self.covariates, rows), self.status[rows]
        covered = self.covered[rows]
        if submodel is not None:
            anew = cell_status(submodel, self.measures, covariates, np.zeros(len(rows)))
            status, covered = np.where(status == 0, anew, status), covered & (anew == 0)
        return replace(
            self,
            submodel=submodel or self.submodel,
            dataset=self.dataset.take(rows),
            values=self.values[rows],
            covariates=covariates,
            status=status,
            covered=covered,
            site_adjustment=self.site_adjustment[rows],
        )


def names_in_table(located: Sequence[Match]) -> list[str]:
    """Of the measures of all the parts of a model, one part after another."""
    return [name for match in located for name in match.names]


def names_in_model(located: Sequence[Match]) -> list[str]:
    """The same measures, as the model spells them."""
    return [match.submodel.measures[k] for match in located for k in match.measures]


def locate(
    match: Match, dataset: Dataset, new_sites: str | None = None, fitted_on: bool = False
) -> Cells:
    submodel, measures, names, columns = vars(match).values()
    if len(dataset) * len(measures) > MAX_CELLS:
        raise InputError(
            f"{len(dataset):,} rows by {len(measures):,} measures is over the limit of "
            f"{MAX_CELLS:,} scores in one table. Score them in parts"
            + how(", with --measures.", plain=".")
        )
    columns = {name: columns[name] for name in (*submodel.variables, SITE) if name in columns}
    covariates, row_status, adjustment = _covariates(submodel, columns, dataset, new_sites)
    values = dataset.of_measures(names).block()
    status = cell_status(submodel, measures, covariates, row_status, fitted_on)
    covered = status == 0
    status[np.isnan(values) & covered] = CODES["missing"]
    found = dataset, values, covariates, status, covered, adjustment
    cells = Cells(submodel, measures, names, columns, *found)
    if not covered.all():
        _announce_gaps(cells, (row_status == 0)[:, None] & ~np.isnan(values))
    if submodel.bounds is not None:
        status[submodel.bounds[measures].outside(values) & (status == 0)] = CODES["out_of_support"]
    if (support := submodel.strata[0].norm.support).bounded:
        status[support.excludes(cells.prepared()) & (status == 0)] = CODES["out_of_support"]
    return cells


def _announce_gaps(cells: Cells, wanted: Array) -> None:
    """Those of single measures. A whole row's were named as its covariates were read."""
    for name, why in _GAPS.items():
        if name == "out_of_range" and cells.submodel.any_site:
            continue
        lost = (cells.status == CODES[name]) & wanted
        if len(rows := np.flatnonzero(lost.any(axis=1))):
            measures = listing(compress(cells.names, lost.any(axis=0)), 3)
            warn(
                "not_scored",
                f"No scores for {counted(len(rows), 'row')} in {measures}, as the reference has "
                f"{why}: {cells.dataset.naming(rows)}.",
            )


def without_implausible(cells: Cells) -> Cells:
    return all_without_implausible([cells])[0]


def all_without_implausible(located: Sequence[Cells]) -> list[Cells]:
    """Those values get their status, and are named in one note."""
    marked, named, count = [], [], 0
    powers: list[Array] = []
    for cells in located:
        judged = cells.status == 0
        if cells.submodel.bounds is not None:
            judged |= cells.status == CODES["out_of_support"]
        wrong, found = implausible(
            cells.submodel, cells.measures, cells.covariates, cells.values, judged
        )
        if wrong.any():
            wrong = with_their_kind(cells.submodel, cells.measures, wrong, judged)
            rows, columns = np.nonzero(wrong)
            names = cells.dataset.row_names(rows[:6])
            for k, row, name in zip(columns[:6].tolist(), rows[:6], names, strict=True):
                named.append(f"{cells.names[k]} = {cells.values[row, k]:g} in {name}")
            count, powers = count + len(rows), [*powers, found]
            cells = replace(cells, status=np.where(wrong, CODES["implausible"], cells.status))
        marked.append(cells)
    if count:
        ordered = np.sort(np.concatenate(powers))
        usual = int(ordered[len(ordered) // 2])
        unit = f" Most are {unit_words(usual)}." * bool(usual and np.mean(ordered == usual) > 0.5)
        warn(
            "implausible",
            f"No scores for {counted(count, 'value')} that cannot be real, or would fit only in "
            f"another unit: {listing(named, total=count)}.{unit} " + NO_GUARDS,
        )
    return marked


def sex_codes(submodel: Submodel, dataset: Dataset) -> dict[str, str]:
    declared, levels = parse_codes(dataset.schema.sex_codes), levels_of(submodel.variables, SEX)
    column = role_columns(dataset.roles).get(SEX)
    if column and in_words(dataset.labels(column)) and all(map(str.isdecimal, declared)):
        # A table in words has no use for numbers, so those that were declared are the model's.
        declared = {
            sex.casefold(): code for code, sex in declared.items() if code in levels
        } or declared
    return {**submodel.coding.sex_codes, **declared}


def _covariates(
    submodel: Submodel, columns: Mapping[str, Column], dataset: Dataset, new_sites: str | None
) -> tuple[dict[str, Array], Array, Array]:
    """And each row's status, and how its site is allowed for."""
    sites, site_status = site_codes(submodel, columns.get(SITE), dataset, new_sites)
    covariates = {SITE: sites} if POPULATION in sites else {}
    row_status = np.zeros(len(dataset), dtype=np.int8)
    for name, variable in submodel.variables.items():
        if name == SITE:
            found = sites, site_status
        elif (column := columns.get(name)) is None:
            found = np.full(len(dataset), _assumed(submodel, name)), row_status
        elif isinstance(variable, Factor):
            cells = dataset.labels(column)
            cells = decoded(cells, sex_codes(submodel, dataset)) if name == SEX else cells
            found = _match_factor(name, column.header, variable, cells, name in submodel.assumed)
        else:
            found = _match_numeric(dataset, column, variable, announce=not submodel.any_site)
        covariates[name], row_status = found[0], np.where(row_status == 0, found[1], row_status)
    row_status = np.where(row_status == 0, site_status, row_status)
    if submodel.by and submodel.reference_sites:
        mark_sites_new_to_their_level(submodel, covariates, row_status, new_sites)
    treated = adjustments(submodel, sites) * (site_status == 0)
    if new_sites == "average" and not submodel.reference_sites:
        treated[sites == AVERAGE] = ADJUSTMENTS.index(new_sites)
    return covariates, row_status, treated


def _assumed(submodel: Submodel, name: str) -> int:
    """The code of a factor that the table has no column for."""
    if name not in submodel.assumed:
        raise InputError(
            f"The table has no {name} column, and the model was fitted with "
            f"'{submodel.headers[name]}' ({listing(levels_of(submodel.variables, name))}). "
            + how(f"Add the column, or name it with --{name} ({name}= in Python).", name)
        )
    return submodel.assumed[name]


def _match_factor(
    name: str, header: str, variable: Factor, cells: Labels, optional: bool
) -> tuple[Array, Array]:
    """For an `optional` factor, empty cells and levels that the model lacks are the average."""
    if name == SEX:
        check_sexes(header, cells, variable.levels)
    codes = positions_in(list(variable.levels), cells).codes
    new = (codes < 0) & (cells.codes >= 0)
    unseen = listing(cells.names[k] for k in np.unique(cells.codes[new]))
    if optional:
        if new.any():
            warn(
                "assumed",
                f"The model has no {name} {unseen}, only {listing(variable.levels, 12)}. Those "
                "rows are scored at the average of them.",
                subject=(name, unseen),
            )
        return np.where(codes < 0, AVERAGE, codes), np.zeros(len(codes), dtype=np.int8)
    if new.any():
        warn(
            "not_scored",
            f"No scores for {counted(int(new.sum()), 'row')} whose '{header}' the model has not "
            f"seen: {unseen}. To score them, fit a model that includes controls like them.",
        )
    status = np.select([new, codes < 0], [CODES[new_level(name)], CODES["missing"]])
    return np.where(codes < 0, variable.typical, codes), status


def _match_numeric(
    dataset: Dataset, column: Column, variable: Numeric, announce: bool
) -> tuple[Array, Array]:
    header, values = column.header, dataset.numbers(column)
    outside = (values < variable.low) | (values > variable.high)
    if announce and outside.any():
        warn(
            "not_scored",
            f"No scores for {counted(int(outside.sum()), 'row')} with '{header}' outside "
            f"{variable.low:.4g} to {variable.high:.4g}{' years' * (column.kind == 'age')}: "
            f"{dataset.naming(np.flatnonzero(outside))}.",
            subject=(header, dataset.rows[outside].tobytes()),
        )
    status = np.select([outside, np.isnan(values)], [CODES["out_of_range"], CODES["missing"]])
    return np.where(status == 0, values, variable.typical), status


def row_adjustments(located: Sequence[Cells]) -> Array:
    """One for each row. Where a model's parts differ, it is the one that knows the site least."""
    return np.asarray(np.max([cells.site_adjustment for cells in located], axis=0))
