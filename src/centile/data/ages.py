"""Each scan's age in years. One age is never copied to visits that may be years apart."""

import re
from typing import NamedTuple

import numpy as np

from centile.arrays import Array
from centile.data.cells import Labels, numbers, relabelled, unreadable
from centile.data.dates import OF_THE_SCAN
from centile.data.elapsed import Visits, find_elapsed, is_elapsed, read_elapsed
from centile.data.headers import PER_YEAR, age_unit_in, says, unit_in, words_of
from centile.data.roles import NO_COLUMN
from centile.data.subjects import Subjects, years_in_labels
from centile.data.table import Table
from centile.errors import InputError, counted, listing, one_of
from centile.messages import how
from centile.notes import inform, warn
from centile.options import Schema
from centile.terms.variables import AGE

NOT_YEARS = 115
"""A median age above this is not in years."""
_AT_BASELINE = re.compile(r"\b(bl|base ?line|entry|enrol\w*|recruit\w*|t 0)\b")
MIN_TO_JUDGE = 10
"""A file with fewer later visits is judged together with the other such files."""
_HOW = how(
    "Name the time since the first visit, or the dates, with --elapsed (elapsed= in Python). If "
    "the ages are right as they are, use --elapsed none.",
    "elapsed",
)


class VisitAges(NamedTuple):
    years: Array
    undated: str = ""
    """Why later visits have no age, if they have none."""


def age_unit_of(header: str, declared: str | None) -> str:
    """The declared unit, or the one in a header such as age_months."""
    if declared is None:
        return age_unit_in(header, usual_only=True)
    return one_of("age unit", declared.lower(), PER_YEAR)


def read_ages(table: Table, header: str, schema: Schema, subjects: Subjects) -> VisitAges:
    """Of the rows in view. Whether ages are each visit's own is judged on all rows."""
    if not table.holds_numbers(header) and len(odd := unreadable(table[header])):
        raise InputError(
            f"The age column '{header}' holds values such as '{table[header].iloc[odd[0]]}'. Ages "
            "must be single numbers, not ranges or dates."
        )
    per_year = PER_YEAR[age_unit_of(header, schema.age_unit)]
    in_view, named = table.numbers(header) / per_year, schema.elapsed
    if schema.elapsed_unit and not named:
        raise InputError(
            how(
                "--elapsed-unit needs --elapsed too.",
                "elapsed",
                "elapsed_unit",
                plain="The time since the first visit has a unit, but no column.",
            )
        )
    if named and named.lower() == NO_COLUMN and named not in table:
        return VisitAges(in_view)
    if not named and (subjects.names.is_unique or not subjects.trusted):
        return VisitAges(
            _of_single_visits(table, header, in_view, subjects.visits.take(table.rows))
        )
    ages = in_view
    if len(table) < len(subjects.person):
        ages = (
            numbers(table.whole(header) if header in table else table.everyone()[header]) / per_year
        )
    undated = np.zeros(len(ages), dtype=bool)
    for rows in _cohorts(subjects):
        labels = relabelled(*subjects.visits.take(rows))
        visits = Visits(ages[rows], subjects.person[rows], labels, subjects.runs[rows])
        found = _of_cohort(table.view(rows, table.id_column), header, schema, visits)
        # Scans that were each typed with one age, and are not called visits, may be of one day.
        if found is None and visits.same and (labels.names or header in table.origin.about_people):
            undated[rows] = visits.later
        ages[rows] = visits.ages if found is None else found
    if not len(later := np.flatnonzero(undated[table.rows])):
        return VisitAges(ages[table.rows])
    why = f"'{header}' is the same at all of a person's visits, which may be years apart. " + _HOW
    warn(
        "undated", f"No age for {counted(len(later), 'later visit')}: {table.naming(later)}. " + why
    )
    return VisitAges(np.where(undated, np.nan, ages)[table.rows], why)


def _cohorts(subjects: Subjects) -> list[Array]:
    """Each study has its own habits. A person goes with the file of their first row."""
    person, first = subjects.person, np.unique(subjects.person, return_index=True)[1]
    file = subjects.files.codes[first][person]
    later = np.bincount(file) - np.bincount(file[first], minlength=file.max() + 1)
    cohort = np.where(later[file] >= MIN_TO_JUDGE, file, -1)
    return [np.flatnonzero(cohort == k) for k in np.unique(cohort)]


def _of_cohort(table: Table, header: str, schema: Schema, visits: Visits) -> Array | None:
    """None if there is no better age than the one that was given."""
    found = None
    if schema.elapsed:
        name = table.require(schema.elapsed, "named as elapsed")
        found = name, read_elapsed(table, name, schema.elapsed_unit, visits)
    elif visits.same or visits.at_first_only or not np.nansum(visits.ages % 1):
        found = find_elapsed(table, visits)
    if found:
        inform("roles", f"Each visit's age is worked out from {header} and {found[0]}.")
        return visits.aged(found[1])
    if visits.same and (found := _other_ages(table, header, visits)):
        inform("roles", f"Later visits take their ages from {found[0]}.")
    return found[1] if found else None


def _of_single_visits(table: Table, header: str, ages: Array, visits: Labels) -> Array:
    """One row cannot show whether its age is that of the baseline, or of the visit."""
    if says(OF_THE_SCAN, header) or re.search("scan|mri|visit", header, re.IGNORECASE):
        return ages
    at_baseline = says(_AT_BASELINE, header) or header in table.origin.once_a_person
    times = {
        name: numbers(table[name]) / PER_YEAR[str(unit_in(name))]
        for name in table.usable(filter(is_elapsed, table.names))
    }
    if (nominal := years_in_labels(visits)) is not None:
        times["the visits' labels"] = nominal
    for name, years in times.items():
        if at_baseline:
            inform("roles", f"Each visit's age is worked out from {header} and {name}.")
            return ages + np.nan_to_num(years)
        if says(_AT_BASELINE, name) and np.any(years > 0.5):
            raise InputError(
                f"'{name}' shows later visits. "
                + how(
                    f"If '{header}' is each visit's own age, use --elapsed none. If it is the age "
                    f"at the first, use --elapsed {name} (elapsed= in Python).",
                    "elapsed",
                    plain=f"Is '{header}' the age at each visit, or at the first?",
                    columns=[name],
                )
            )
    return ages


def _other_ages(table: Table, header: str, visits: Visits) -> tuple[str, Array] | None:
    """From a column that has each visit's age, or from one for each visit, such as age_ses02."""
    ages, used = np.where(visits.later, np.nan, visits.ages), []
    number = [re.sub(r"\D", "", name).lstrip("0") or None for name in visits.labels.names]
    for name in table.usable(table.usual_columns(AGE)):
        if name == header or not table.holds_numbers(name):
            continue
        years = table.numbers(name) / PER_YEAR[age_unit_in(name)]
        if np.mean(visits.span(years)[visits.later] > 0) > 0.5:
            return name, years
        rows = np.array([*number, None])[visits.labels.codes] == words_of(name)[-1].lstrip("0")
        if (rows := rows & visits.later).any():
            ages[rows] = years[rows]
            used.append(name)
    return (listing(used), ages) if used else None
