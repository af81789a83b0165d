"""From the cells of people with repeat visits to their histories, and to a model's course."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.arrays import Array, spaced
from centile.data.dataset import Dataset
from centile.data.selection import Column
from centile.distributions.base import PredictiveDistribution
from centile.distributions.bounded import Bounded, between
from centile.errors import counted
from centile.model.cells import Cells, Match, locate, whole_match, without_implausible
from centile.model.histories import Histories
from centile.model.statuses import CODES
from centile.model.submodel import Submodel
from centile.notes import inform, muted
from centile.parallel import tuned_for_small_arrays
lazy from centile.model.course_learning import learn
lazy from centile.model.norm_errors import norm_errors

MIN_FOR_A_COURSE = 15
"""A model keeps a course only if so many people are behind it."""
ENOUGH_CHANGES, ENOUGH_PEOPLE, ENOUGH_RARE = 1_200, 300, 60
"""More than these would take longer, and teach little."""


class Visits(NamedTuple):
    """Of the people with two or more, in the order of their histories."""

    cells: Cells
    histories: Histories


def visit_rows(dataset: Dataset, rows: Array) -> Array:
    """Those of these rows that are one of a person's several visits, in order."""
    earlier, later = dataset.visit_pairs(rows)
    lasts = np.flatnonzero(later != np.append(earlier[1:], -1))
    return np.insert(earlier, lasts + 1, later[lasts])


def enough_rows(dataset: Dataset, rows: Array) -> Array:
    """The visits of enough people to learn from, whatever the order of the table.

    Those who were followed longest, or changed scanner, may be rare, and so are sought out.
    """
    first, visits = np.unique(dataset.person[rows], return_index=True, return_counts=True)[1:]
    most = max(ENOUGH_PEOPLE, ENOUGH_CHANGES * len(first) // max(len(rows) - len(first), 1))
    if len(first) <= most:
        return rows
    ages, sites = dataset.ages[rows], _sites(dataset)[rows]
    hashes = pd.util.hash_array(dataset.names[rows[first]].to_numpy(dtype=object))
    order = np.lexsort([hashes, ages[first + visits - 1] - ages[first]])
    moved = np.maximum.reduceat(sites, first) > np.minimum.reduceat(sites, first)
    rare = spaced(order[moved[order]], ENOUGH_RARE), order[-ENOUGH_RARE // 6 :]
    chosen = np.concatenate([spaced(order, most), *rare])
    return rows[np.isin(np.arange(len(first)), chosen).repeat(visits)]


def visits_of(cells: Cells, rows: Array) -> Visits:
    """`rows` are from `visit_rows`."""
    person, sites = pd.factorize(cells.dataset.person[rows])[0], _sites(cells.dataset)[rows]
    cells = cells.take(rows)
    if not cells.dataset.site_declined:
        # A step between scanners that nothing allows for would pass for change.
        latest = sites[np.cumsum(np.bincount(person)) - 1][person]
        left = (sites != latest) & (np.minimum(sites, latest) >= 0) & unadjusted(cells)
        cells.status[left[:, None] & (cells.status == 0)] = CODES["new_site"]

    def of_tile(tile: PredictiveDistribution, y: Array) -> list[Array]:
        if isinstance(tile, Bounded):
            z = between(*(ends := tile.z_range(y, fitted=True)))[0]
        else:
            ends = (z := tile.fitted_z(y)), z
        return [z, *ends]

    fitted = cells.submodel.predict(cells.covariates, cells.measures, uncertain=False)
    z, low, high = found = fitted.map(of_tile, 3, cells.values)
    found[:, (cells.status != 0) | ~np.isfinite(z)] = np.nan
    error = norm_errors(cells, person, sites, z)
    return Visits(cells, Histories(person, cells.ages, sites, z, low, high, error))


def unadjusted(cells: Cells) -> Array:
    return cells.adjusted_as("none", "average")


def _sites(dataset: Dataset) -> Array:
    return dataset.site.codes if dataset.site else np.zeros(len(dataset), dtype=int)


def without_copies(visits: Visits) -> Histories:
    """A scan that repeats the one before in every measure says nothing of change."""
    cells, histories = visits
    if cells.submodel.bounds is not None or len(cells.measures) < 3:
        return histories
    same = ~np.any(np.abs(np.diff(cells.values, axis=0)) > 0, axis=1)
    same &= np.sum(np.diff(cells.values, axis=0) == 0, axis=1) >= 3
    copies = np.append(False, same & (np.diff(histories.person) == 0))
    return replace(histories, z=np.where(copies[:, None], np.nan, histories.z))


def with_course(submodel: Submodel, columns: Mapping[str, Column], dataset: Dataset) -> Submodel:
    """With the course of its reference, if enough of them came back."""
    if _few_came_back(dataset) or not submodel.usable.any():
        return submodel
    rows = np.sort(enough_rows(dataset, visit_rows(dataset, np.arange(len(dataset)))))
    if not len(rows):
        return submodel
    with muted():
        cells = without_implausible(locate(whole_match(submodel, columns), dataset.take(rows)))
    return _with_course(cells, np.arange(len(rows)))


def _few_came_back(dataset: Dataset) -> bool:
    return dataset.subjects.one_row_each or dataset.person.max() + MIN_FOR_A_COURSE >= len(dataset)


def with_local_course(
    submodels: Sequence[Submodel], cells: Cells, local: Array, sites: Sequence[str]
) -> list[Submodel]:
    """Adapted submodels, where that of these controls has their course too."""
    if _few_came_back(cells.dataset):
        return list(submodels)

    def learnt(submodel: Submodel) -> Submodel:
        match = Match(submodel, cells.measures, cells.names, cells.columns)
        with muted():
            found = locate(match, cells.dataset)
        found = replace(found, status=np.where(cells.status != 0, cells.status, found.status))
        return _with_course(found, np.flatnonzero(local), sites)

    return [learnt(s) if s.measures == cells.submodel.measures else s for s in submodels]


def _with_course(cells: Cells, rows: Array, sites: Sequence[str] = ()) -> Submodel:
    """The cells' submodel, with the course of these rows in place of any from the same sites."""
    submodel, rows = cells.submodel, visit_rows(cells.dataset, rows)
    if len(np.unique(cells.dataset.person[rows])) < MIN_FOR_A_COURSE:
        return submodel
    with tuned_for_small_arrays():
        histories = without_copies(visits_of(cells, enough_rows(cells.dataset, rows)))
        course = learn(histories, cells.measures)
    known = course.measures[course.sizes.people >= MIN_FOR_A_COURSE]
    if not (len(known) and course.longest):
        return submodel
    course = replace(course.of(known), sites=tuple(sites))
    people = counted(int(course.sizes.people.max()), "person", "people")
    inform("course", f"Learnt healthy change from the repeat visits of {people}.")
    others = [
        old.of(rest) if old.sites == course.sites else old
        for old in submodel.courses
        if len(rest := np.setdiff1d(old.measures, known)) or old.sites != course.sites
    ]
    return submodel.with_fields(courses=(*others, course))
