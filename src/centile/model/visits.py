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
from centile.distributions.regression import FARTHEST_Z, Regression
from centile.errors import counted
from centile.model.cells import Cells, Match, locate, whole_match
from centile.model.course_learning import learn
from centile.model.histories import Histories
from centile.model.submodel import Submodel
from centile.notes import inform, muted
from centile.parallel import slices, tuned_for_small_arrays
from centile.solver.design import Design
from centile.terms.variables import POPULATION, SITE, Covariates, take

PAIRS_AT_ONCE = 1_000
MIN_TO_KEEP = 15
"""A model keeps a course only if so many people are behind it."""
ENOUGH_CHANGES, ENOUGH_PEOPLE, ENOUGH_RARE = 1_200, 300, 60
"""More than these would take longer, and teach little."""
ERROR_STRETCHES = 8
"""The error of a norm that is no regression is taken to renew itself so often over its ages."""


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

    def of_tile(tile: PredictiveDistribution, y: Array) -> list[Array]:
        if isinstance(tile, Bounded):
            z = between(*(ends := tile.z_range(y, fitted=True)))[0]
        else:
            ends = (z := tile.fitted_z(y)), z
        return [z, *ends, tile.standard_error(_near(z))]

    z, low, high, error = found = cells.predict().map(of_tile, 4, cells.values)
    found[:3, (cells.status != 0) | ~np.isfinite(z)] = np.nan
    error = _errors(cells, person, sites, _near(z), np.nan_to_num(error, posinf=0))
    return Visits(cells, Histories(person, cells.ages, sites, z, low, high, error))


def _sites(dataset: Dataset) -> Array:
    return dataset.site.codes if dataset.site else np.zeros(len(dataset), dtype=int)


def _near(z: Array) -> Array:
    return np.clip(np.nan_to_num(z), -FARTHEST_Z, FARTHEST_Z)


@np.errstate(all="ignore")
def _errors(cells: Cells, person: Array, sites: Array, z: Array, error: Array) -> Array:
    """Each scan's is turned from the one before, so that they differ by as much as they should."""
    later = np.flatnonzero(np.diff(person) == 0) + 1
    pairs = np.array([later - 1, later])
    before, after = error[pairs]
    cosine = (before**2 + after**2 - difference_variance(cells, z, pairs)) / (2 * before * after)
    turn = np.arccos(np.clip(cosine, -1, 1))
    age, moved = cells.submodel.age, sites[later] != sites[later - 1]
    share = ERROR_STRETCHES * (cells.ages[later] - cells.ages[later - 1]) / (age.high - age.low)
    usual = np.pi / 2 * np.where(moved, 1, np.nan_to_num(np.minimum(share, 1)))
    turn = np.where(np.isnan(turn), usual[:, None], turn)
    if SITE in cells.covariates:  # Unknown sites share a code, but not their effects.
        turn[moved & (cells.covariates[SITE][later] == POPULATION)] = np.pi / 2
    angle = np.zeros(error.shape)
    angle[later] = turn
    angle = np.cumsum(angle, axis=0)
    angle = (angle - angle[np.searchsorted(person, person)]).astype(np.float32)
    return np.asarray(error.astype(np.float32) * (np.cos(angle) + 1j * np.sin(angle)))


@np.errstate(all="ignore")
def difference_variance(cells: Cells, z: Array, pairs: Array) -> Array:
    """(pairs, measures): what the norm's error adds to a change in z, for (2, pairs) rows.

    It is NaN unless both scans are under one regression.
    """
    variance = np.full((pairs.shape[1], len(cells.measures)), np.nan)
    for share in cells.submodel.split(cells.covariates):
        if not isinstance(share.norm, Regression):
            continue
        inside = np.flatnonzero(np.isin(pairs, share.rows).all(axis=0))
        for some in slices(len(inside), PAIRS_AT_ONCE):
            rows = pairs[:, inside[some]].ravel()
            places = take(share.covariates, np.searchsorted(share.rows, rows))
            variance[inside[some]] = _within(share.norm, places, cells.measures, z[rows])
    return variance


def _within(norm: Regression, covariates: Covariates, measures: Array, z: Array) -> Array:
    """The first half of the rows are the earlier scans. Single precision is ample, and quicker."""
    design, estimates = Design(norm.structure, covariates, False), norm.estimates[measures]
    parameters, identity = range(len(norm.family.links)), np.eye(norm.structure.size)
    eta = [design.predict(estimates.coefficients, k) for k in parameters]
    gradient = norm.family.z_gradient(norm.family.quantile(z, eta), eta)
    slopes = np.array([np.broadcast_to(part, z.shape).T for part in gradient], dtype=np.float32)
    columns = [design.predict(identity, k).T.astype(np.float32) for k in parameters]
    used = [np.flatnonzero(part.any(axis=1)) for part in columns]
    columns = [part[some] for part, some in zip(columns, used, strict=True)]
    order, ends, half = np.concatenate(used), np.cumsum([0, *map(len, used)]), len(z) // 2
    variance = np.empty((len(measures), half))
    both = np.empty((len(order), len(z)), dtype=np.float32)
    for m in range(len(measures)):
        for k in parameters:
            np.multiply(columns[k], slopes[k, m], out=both[ends[k] : ends[k + 1]])
        change = both[:, half:] - both[:, :half]
        covariance = estimates.covariance[m : m + 1].times(identity[order])[:, order]
        variance[m] = np.einsum("cr,cr->r", change, covariance.astype(np.float32) @ change)
    return variance.T


def without_copies(visits: Visits) -> Histories:
    """A scan that repeats the one before in every measure says nothing of change."""
    cells, histories = visits
    if cells.submodel.bounds is not None or len(cells.measures) < 3:
        return histories
    same = ~np.any(np.abs(np.diff(cells.values, axis=0)) > 0, axis=1)
    same &= np.sum(np.diff(cells.values, axis=0) == 0, axis=1) >= 3
    copies = np.append(False, same & (np.diff(histories.person) == 0))
    return replace(histories, z=np.where(copies[:, None], np.nan, histories.z))


def with_course(
    submodel: Submodel,
    columns: Mapping[str, Column],
    dataset: Dataset
) -> Submodel:
    """With the course of its reference, if enough of them came back."""
    if dataset.person.max() + MIN_TO_KEEP >= len(dataset) or not submodel.usable.any():
        return submodel
    rows = np.sort(enough_rows(dataset, visit_rows(dataset, np.arange(len(dataset)))))
    if not len(rows):
        return submodel
    with muted():
        cells = locate(whole_match(submodel, columns), dataset.take(rows))
    return _with_course(cells, np.arange(len(rows)))


def with_local_course(
    submodels: Sequence[Submodel], cells: Cells, local: Array, sites: Sequence[str]
) -> list[Submodel]:
    """Adapted submodels, where that of these controls has their course too."""
    if cells.dataset.person.max() + MIN_TO_KEEP >= len(cells.dataset):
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
    if len(np.unique(cells.dataset.person[rows])) < MIN_TO_KEEP:
        return submodel
    with tuned_for_small_arrays():
        histories = without_copies(visits_of(cells, enough_rows(cells.dataset, rows)))
        course = learn(histories, cells.measures)
    known = course.measures[course.sizes.people >= MIN_TO_KEEP]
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
