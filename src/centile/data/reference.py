"""Learn the covariates of the reference group: their levels, ranges and typical values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from centile.arrays import IQR_IN_SDS, QUARTILES, Array, all_present
from centile.data.ages import NOT_YEARS
from centile.data.cells import Labels, missing, relabelled
from centile.data.dataset import Dataset
from centile.data.regions import is_head_size
from centile.data.selection import Column
from centile.data.sexes import parse_codes, reference_sexes
from centile.data.strays import NARROW_RATIO
from centile.errors import InputError, counted
from centile.messages import how
from centile.notes import warn
from centile.parallel import slices
from centile.terms.support import isolated
from centile.terms.variables import AGE, SEX, SITE, Factor, Numeric, Variable
from centile.terms.weights import EQUAL, Weights

AGE_MARGIN, OTHER_MARGIN = 0.025, 0.1
"""How far scoring may reach past the reference's range, as a share of that range."""
OLDEST_AGE = 125
GROSS_COVARIATE = 6.0
"""In robust SDs."""
MAX_LEVELS = 5_000


@dataclass(frozen=True)
class Coding:
    """What the user has declared about a table's values."""

    sex_codes: Mapping[str, str]
    age_unit: str | None
    disputed: tuple[str, ...] = ()
    """Sex codes that meant one thing in one of the model's tables, and another in another."""
    named: tuple[str, ...] = ()
    """The roles whose columns the user named."""

    def disputing(self, codes: Iterable[str]) -> Coding:
        return replace(self, disputed=tuple(sorted({*self.disputed, *codes})))


@dataclass(frozen=True)
class Reference:
    rows: Array
    """Positions in the dataset, sorted by sex and age, which the solver is fastest on."""
    covariates: dict[str, Array]
    variables: dict[str, Variable]
    gross: dict[str, Array]
    """For each covariate, the rows left out for an implausible value."""
    repeats: Array
    """The rows left out as further visits of someone who is in."""
    weights: Weights

    @property
    def people(self) -> int:
        return self.weights.count(len(self.rows))


def learn_reference(
    dataset: Dataset,
    wanted: Mapping[str, Column],
    robust: bool,
    optional: Mapping[str, bool],
    each_person_once: bool,
    weighted: bool,
) -> Reference:
    """An `optional` covariate is dropped if the site says as much, or, where it is marked true, if
    an earlier covariate does. A person who counts once has all their visits in if the method is
    `weighted`, and otherwise one.
    """
    headers = {name: column.header for name, column in wanted.items()}
    rows = np.arange(len(dataset))
    columns = {name: _checked(dataset, name, column) for name, column in wanted.items()}
    for name, may_be_a_copy in optional.items():
        if _determined_by_site(name, columns):
            warn(
                "covariate_dropped",
                f"'{headers[name]}' never varies within a site, so the site covers it.",
            )
            del columns[name]
        elif may_be_a_copy and (original := _original(name, columns)):
            warn(
                "covariate_dropped",
                f"'{headers[name]}' only repeats '{headers[original]}', and is left out.",
            )
            del columns[name]

    measured = _has_a_value(dataset)
    keep, gross = measured.copy(), {}
    for name, column in columns.items():
        if missing(column)[measured].all():
            raise InputError(f"The column '{headers[name]}' has no usable value.")
        if (absent := missing(column) & measured).any():
            warn(
                "left_out",
                f"Left out {counted(int(absent.sum()), 'row')} with no usable "
                f"'{headers[name]}': {dataset.naming(rows[absent])}.",
            )
        keep &= ~absent
        if not isinstance(column, Labels):
            known = rows[measured & ~absent]
            weights = dataset.weights(known) if each_person_once else EQUAL
            wrong = _gross(np.where(measured, column, np.nan), name == AGE, robust, weights)
            if is_head_size(headers[name]):
                wrong |= _no_head(column, np.asarray(columns[AGE])) & measured
            gross[name] = rows[wrong]
            keep &= ~wrong
    if not keep.any():
        raise InputError("No row has a value for every covariate.")

    sex, age = columns.get(SEX), np.asarray(columns[AGE])
    usable = rows[keep]
    if each_person_once and not weighted:
        keep[usable] = dataset.one_visit_each(usable)
    order = np.flatnonzero(keep)[np.argsort(age[keep])]
    if isinstance(sex, Labels):
        order = order[np.argsort(sex.codes[order].astype(np.int8), kind="stable")]
    weights = dataset.weights(order) if each_person_once and weighted else EQUAL
    worth = weights.cells(all_present(len(order)))[:, 0]
    covariates: dict[str, Array] = {}
    variables: dict[str, Variable] = {}
    for name, column in columns.items():
        if isinstance(column, Labels):
            covariates[name], levels = relabelled(column.codes[order], column.names)
            variables[name] = Factor(
                tuple(levels), int(np.bincount(covariates[name], worth).argmax())
            )
        else:
            covariates[name] = column[order]
            variables[name] = numeric_variable(covariates[name], name == AGE, weights)
    if dataset.schema.age_unit is None and variables[AGE].typical > NOT_YEARS:
        warn(
            "age_unit",
            f"The ages in '{headers[AGE]}' are not years."
            + how(" Declare them with --age-unit.", "age_unit"),
        )
    return Reference(order, covariates, variables, gross, usable[~keep[usable]], weights)


def _has_a_value(dataset: Dataset) -> Array:
    """In a pooled table, whole cohorts may lack the measures. They are behind none of the norms."""
    found = np.zeros(len(dataset), dtype=bool)
    for block in [slice(1), *slices(len(dataset.measures), 200)] if dataset.measures else []:
        if len(rows := np.flatnonzero(~found)):
            found[rows] = ~np.isnan(dataset.block(block, rows)).all(axis=1)
    return found | ~found.any()


def _checked(dataset: Dataset, name: str, column: Column) -> Labels | Array:
    cells = dataset.covariates[column]
    if not isinstance(cells, Labels):
        return cells
    if name == SEX:
        return reference_sexes(column.header, cells, parse_codes(dataset.schema.sex_codes))
    if len(cells.names) > min(MAX_LEVELS, max(len(dataset) / 2, 50)):
        raise InputError(
            f"'{column.header}' has {len(cells.names):,} categories for {len(dataset):,} people. "
            f"The limit is 50, or one for every two people up to {MAX_LEVELS:,}. Is it an ID?"
        )
    return cells


def _determined_by_site(name: str, columns: Mapping[str, Labels | Array]) -> bool:
    site, column = columns.get(SITE), columns[name]
    if name in (AGE, SEX, SITE) or not isinstance(site, Labels):
        return False
    values = (
        np.where(column.codes < 0, np.nan, column.codes) if isinstance(column, Labels) else column
    )
    known = (site.codes >= 0) & ~np.isnan(values)
    one_per_site = np.zeros(len(site.names))
    one_per_site[site.codes[known]] = values[known]
    return bool(known.any() and np.array_equal(one_per_site[site.codes[known]], values[known]))


@np.errstate(invalid="ignore", divide="ignore")
def _original(name: str, columns: Mapping[str, Labels | Array]) -> str | None:
    """An earlier number that this one is a multiple of, give or take a constant."""
    numbers = {other: column for other, column in columns.items() if not isinstance(column, Labels)}
    for other in list(numbers)[: list(numbers).index(name)] if name in numbers else []:
        if abs(pd.Series(numbers[name]).corr(pd.Series(numbers[other]))) > 1 - 1e-12:
            return other
    return None


def _few(wrong: Array, share: float) -> Array:
    """Many odd values are a skewed variable, not errors."""
    return wrong & (np.count_nonzero(wrong) <= max(1, share * len(wrong)))


def _gross(values: Array, is_age: bool, robust: bool, weights: Weights) -> Array:
    """Such a value has so much leverage that it would bend any method's curve."""
    far = far_from_the_rest(values)
    if far.any() and (is_age or not robust):
        known = values[~np.isnan(values)]
        worth = weights.near(known, all_present(len(known)))[:, 0]
        far &= isolated(values, is_age, worth)
    return far | _implausible_ages(values) if is_age else far


def _no_head(sizes: Array, ages: Array) -> Array:
    """A failed registration can give any head size, and so many do that none is isolated."""
    born = (ages >= 1) & ~np.isnan(sizes)
    return born & (sizes < np.median(sizes[born]) / NARROW_RATIO) if born.any() else born


def _implausible_ages(ages: Array) -> Array:
    """Codes such as 999 or -1 among ages in years."""
    odd = _few((ages < 0) | (ages > OLDEST_AGE), 0.05)
    usual = ages[~odd & ~np.isnan(ages)]
    return odd & ((ages > 1.5 * usual.max(initial=0)) | ((ages < 0) & (usual.min(initial=1) >= 1)))


def far_from_the_rest(values: Array) -> Array:
    lower, median, upper = np.nanquantile(values, QUARTILES)
    far = np.abs(values - median) > GROSS_COVARIATE * (upper - lower) / IQR_IN_SDS
    return _few(far & (upper > lower), 0.01)


def numeric_variable(values: Array, is_age: bool, weights: Weights = EQUAL) -> Numeric:
    """Everything is rounded, so that a model file holds no one's own value."""
    minimum, maximum = float(values.min()), float(values.max())
    digits = 2 - int(np.floor(np.log10(maximum - minimum or abs(maximum) or 1)))
    step = 10.0**-digits
    first, last = round(minimum, digits), round(maximum, digits)
    first = first if first <= minimum else round(first - step, digits)
    last = last if last >= maximum else round(last + step, digits)
    if first <= 0 < minimum:
        first = float(10 ** np.floor(np.log10(minimum)))
    margin = (AGE_MARGIN if is_age else OTHER_MARGIN) * (last - first)
    # A margin that is small beside a lifespan is not small for a child.
    below = min(margin, (0.1 if is_age else 0.5) * first) if first >= 0 else margin
    median = np.median(values) if weights is EQUAL else weights.quantiles(values[:, None], [0.5])
    return Numeric(first, last, first - below, last + margin, round(median.item(), digits))
