"""Whose course each person is judged by: the controls', the model's own, or the table's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.dataset import Dataset
from centile.data.table import Table
from centile.errors import InputError, counted, listing
from centile.messages import how
from centile.model.cells import Cells, names_in_model
from centile.model.course import MIN_CONTROLS, Course
from centile.model.course_learning import GROSS_CHANGE, learn
from centile.model.histories import Histories
from centile.model.matching import cells_of, select_for
from centile.model.statuses import CODES
from centile.model.submodel import Submodel
from centile.model.visits import (
    Visits,
    enough_rows,
    unadjusted,
    visit_rows,
    visits_of,
    without_copies,
)
from centile.notes import warn
from centile.options import Followed
from centile.parallel import tuned_for_small_arrays
from centile.terms.variables import AVERAGE, SITE, levels_of

FOLDS = {12: 12, 60: 8, 300: 3}
"""For up to so many controls. With more, nobody's own share matters."""
SUSPECT_CHANGE = 3.5
"""In SDs. Where nobody is known to be healthy, such a change is taken to be a patient's."""


class Judged(NamedTuple):
    cells: Cells
    histories: Histories
    courses: Sequence[Course]
    choice: Array
    """(people, measures): the position of each one's course, or -1. The first is the usual one."""

    def batches(self) -> Iterator[tuple[Course, Array, Array | slice, Histories, Array]]:
        """A course; scans and columns; their histories; and which (people, measures) it is for."""
        for k, course in enumerate(self.courses):
            chosen = self.choice == k
            some = chosen.any(axis=0)
            columns = slice(None) if some.all() else np.flatnonzero(some)
            course = course.of(self.cells.measures[columns])
            for scans in self.histories.batches(np.flatnonzero(chosen.any(axis=1))):
                batch = self.histories.take(scans, columns)
                yield course, scans, columns, batch, chosen[batch.person[0]][:, columns]

    def of_courses(self, values: Sequence[float]) -> Array:
        """(people, measures), from a number for each course."""
        return np.array([*values, np.nan])[self.choice]


@tuned_for_small_arrays()
def followed(
    submodels: Sequence[Submodel], table: Table, controls: Table | None, options: Followed
) -> tuple[Dataset, list[Judged]]:
    """The whole table, and each submodel's cells of its people with repeat visits."""
    named = controls is not None or bool(options.where)
    healthy = select_for(submodels, table if controls is None else controls, options, options.where)
    people = healthy.everyone() if controls is None else select_for(submodels, table, options)
    theirs = located = cells_of(submodels, people, options, options.measures)
    suited = (_is_for(each, cells).any() for cells in located for each in cells.submodel.courses)
    kept = not named and any(suited)
    if not (kept or named) and any(each.any_site for each in submodels):
        # Their users have a few patients, whose shared decline would pass for healthy.
        raise InputError(
            "These norms do not know how healthy people change in these measures. Name controls "
            "with repeat visits, with --where or --controls."
        )
    if not kept:
        healthy.refuse_patients()
    if controls is not None:
        names = names_in_model(located)
        theirs = cells_of(submodels, healthy.everyone(), options, names)
    if len(theirs) < len(located):
        raise InputError("The controls lack a whole set of these measures. Choose with --measures.")
    if why := located[0].dataset.undated or theirs[0].dataset.undated:
        raise InputError(why)
    dataset, everyone = located[0].dataset, np.arange(len(table))
    rows = _repeats(located[0], everyone, "The table")
    if len(alone := np.setdiff1d(everyone, rows)):
        warn(
            "not_scored",
            f"No change scores for {counted(len(alone), 'row')} with no other visit, or no age:"
            f" {dataset.naming(alone)}. Visits at different sites need a visit column.",
        )
    visits = [visits_of(cells, rows) for cells in located]
    if kept:
        judged = [by_kept_courses(each, each.cells.submodel.courses) for each in visits]
    else:
        rows = _repeats(theirs[0], healthy.table.rows, "The table of controls")
        rows = enough_rows(theirs[0].dataset, rows)
        pairs = zip(visits, theirs, strict=True)
        judged = [_by_controls(own, visits_of(cells, rows), named) for own, cells in pairs]
        _check_enough(judged, named)
    for cells, histories, _, choice in judged:
        lost = (cells.status == CODES["new_site"]).any(axis=1) & unadjusted(cells)
        if lost.any() and len(np.unique(histories.sites)) > 1:
            warn(
                "not_scored",
                "Nothing allows for the change of scanner after "
                f"{cells.dataset.naming(np.flatnonzero(lost))}, "
                "so those visits are not compared."
                + how(" If the scanners agree, add --site none.", "site"),
            )
        unknown = (choice[histories.person] < 0).any(axis=0, where=cells.status == 0)
        if lacking := [cells.names[k] for k in np.flatnonzero(unknown).tolist()]:
            text = f"Too few healthy people had two visits to judge change in {listing(lacking)}."
            warn("not_scored", text + how(" Name controls with --where or --controls." * kept))
    return dataset, judged


def _repeats(cells: Cells, rows: Array, name: str) -> Array:
    if not len(rows := visit_rows(cells.dataset, rows)):
        raise InputError(
            f"{name} has nobody with two visits. Give a row for each visit, with the same ID, or a "
            "file for each. If the ID column was not found, name it with --id."
        )
    return rows


def _check_enough(judged: Sequence[Judged], named: bool) -> None:
    if all((each.choice < 0).all() for each in judged):
        most = max(int(each.courses[0].sizes.people.max()) for each in judged)
        has_own = any(each.cells.submodel.courses for each in judged)
        raise InputError(
            f"The spread of healthy change needs {MIN_CONTROLS} other controls with two scored "
            f"visits, and there are {most} in all. Give healthy people's visits with --controls. "
            "At a new site, adapt the model first."
            + " To use what the model knows of healthy change, name no controls."
            * has_own
        )
    if not named:
        warn(
            "assumed",
            "No controls were named, and the model has no course for these people. So healthy "
            "people are taken to keep their centile, and the bulk of this table sets the spread of "
            "change. Name controls with --where or --controls.",
        )


def controls_course(cells: Cells) -> Course:
    if cells.dataset.undated:
        raise InputError(cells.dataset.undated)
    rows = _repeats(cells, np.arange(len(cells.dataset)), "The table of controls")
    return learn(without_copies(visits_of(cells, enough_rows(cells.dataset, rows))), cells.measures)


def by_kept_courses(visits: Visits, courses: Sequence[Course]) -> Judged:
    """An adapted site's course is for the people last seen there, and for nobody else."""
    cells, histories = visits
    lasts = histories.starts + histories.visits - 1
    choice = np.full((len(lasts), len(cells.measures)), -1)
    for k, course in sorted(enumerate(courses), key=lambda each: bool(each[1].sites)):
        choice[_is_for(course, cells)[lasts, None] & course.has(cells.measures)] = k
    return Judged(cells, histories, courses, choice)


def _is_for(course: Course, cells: Cells) -> Array:
    levels = levels_of(cells.submodel.variables, SITE)
    sites = cells.covariates.get(SITE, np.full(len(cells.ages), AVERAGE))
    own = [code for code, name in enumerate(levels) if name in course.sites]
    return np.isin(sites, own) | (not course.sites)


def _by_controls(visits: Visits, controls: Visits, healthy: bool) -> Judged:
    """A control is judged by a course that was learnt without them."""
    histories, measures = without_copies(controls), controls.cells.measures
    known, count = _identities(controls), len(histories.visits)

    def course_of(people: Array) -> Course:
        course = learn(histories.of_people(people), measures, gross)
        # A decline that patients share must not pass for healthy.
        sizes = course.sizes
        none = replace(sizes, drift=0 * sizes.drift, drift_covariance=0 * sizes.drift_covariance)
        return course if healthy else replace(course, sizes=none)

    gross = GROSS_CHANGE if healthy else SUSPECT_CHANGE
    courses = [course_of(np.ones(count, dtype=bool))]
    which = np.zeros(len(visits.histories.visits), dtype=int)
    if count > 1 and (folds := next((k for most, k in FOLDS.items() if count <= most), 0)):
        fold = np.argsort(known.argsort()) % folds
        theirs = pd.Series(fold, known)[~known.duplicated()]
        theirs = theirs.reindex(_identities(visits), fill_value=-1).to_numpy()
        for k in np.unique(theirs[theirs >= 0]):
            which[theirs == k] = len(courses)
            courses.append(replace(course_of(fold != k), longest=courses[0].longest))
    has = np.array([course.has(visits.cells.measures) for course in courses])
    return Judged(*visits, courses, np.where(has[which], which[:, None], -1))


def _identities(visits: Visits) -> pd.MultiIndex:
    cells, first = visits.cells, visits.histories.starts
    site = cells.covariates.get(SITE, np.zeros(len(cells.dataset)))
    return pd.MultiIndex.from_arrays([cells.dataset.names[first].astype(str), site[first]])
