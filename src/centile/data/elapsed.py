"""The time from each person's first visit to their later ones, from whatever a table has."""

import re

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import Labels
from centile.data.dates import (
    BIRTH,
    OF_SOMETHING_ELSE,
    OF_THE_SCAN,
    date_readings,
    is_date,
    one_reading,
)
from centile.data.headers import PER_YEAR, says, unit_in
from centile.data.subjects import visit_order, years_in_labels
from centile.data.table import Table
from centile.errors import InputError, one_of
from centile.messages import how

_SINCE = re.compile(r"\b(bl|base ?line|since|from|elapsed|follow ?up|fu|delay)\b")


def is_elapsed(header: str) -> bool:
    """Such as Years_bl or days_since_baseline."""
    return bool(unit_in(header)) and says(_SINCE, header) and not says(OF_SOMETHING_ELSE, header)


class Visits:
    """Some rows' ages as they were given, person by person."""

    def __init__(self, ages: Array, person: Array, labels: Labels, runs: Array) -> None:
        self.ages, self.labels = ages, labels
        self.person = np.unique(person, return_inverse=True)[1]
        # With no labels each row may be a visit, unless its ID says that it is another run.
        visit = np.where(
            labels.codes >= 0, labels.codes, np.where(runs, -1, -2 - np.arange(len(ages)))
        )
        order = np.lexsort((visit_order(labels), self.person))
        self.first = order[np.unique(self.person[order], return_index=True)[1]][self.person]
        """The row of each person's first visit."""
        self.later = (visit != visit[self.first]) & (visit != -1)
        known = self.later & ~np.isnan(ages)
        self.same = bool(known.any() and np.mean(self.span(ages)[known] == 0) > 0.95)
        """Whether people have one age for all of their visits."""
        self.at_first_only = bool(self.later.any() and not known.any())

    def each(self, values: Array, statistic: str) -> Array:
        """For each row, that of its person."""
        return np.asarray(pd.Series(values).groupby(self.person).transform(statistic))

    def span(self, years: Array) -> Array:
        return self.each(years, "max") - self.each(years, "min")

    def aged(self, elapsed: Array) -> Array:
        elapsed = np.where(np.isnan(elapsed) & ~self.later, 0, elapsed)
        apart, moves = self.span(elapsed + 0 * self.ages), self.span(self.ages) > 0
        # Whole-year ages need not move between visits that are under a year apart.
        if not (moves[apart > 1].mean() > 0.5 if np.any(apart > 1) else moves.any()):
            return self.each(self.ages, "min") + elapsed
        # Each visit has its own age, which may be rounded. The earliest sets the others.
        start = elapsed + 0 * self.ages
        baseline = np.where(start == self.each(start, "min"), self.ages - elapsed, np.nan)
        worked_out = self.each(baseline, "min") + elapsed
        agrees = np.isnan(self.ages) | (np.abs(worked_out - self.ages) <= 1.5)
        return np.where(agrees, worked_out, self.ages)


def read_elapsed(table: Table, name: str, unit: str | None, visits: Visits) -> Array:
    """In years, from a column of times or of dates."""
    if table.holds_numbers(name) and (unit or not is_date(name)):
        if not (unit := unit or unit_in(name)):
            raise InputError(
                f"Say what '{name}' is in"
                + how(
                    ", with --elapsed-unit years, months, weeks or days.",
                    "elapsed",
                    "elapsed_unit",
                    plain=".",
                    columns=[name],
                )
            )
        return table.numbers(name) / PER_YEAR[one_of("elapsed unit", unit.lower(), PER_YEAR)]
    return _from_dates(table, name, date_readings(table[name]), visits)


def _from_dates(table: Table, name: str, readings: list[Array], visits: Visits) -> Array:
    # Without the first visit's date, nothing says how much later the others are.
    dated = (days + 0 * days[visits.first] for days in readings)
    return one_reading(table, name, [d - visits.each(d, "min") for d in dated]) / PER_YEAR["days"]


def find_elapsed(table: Table, visits: Visits) -> tuple[str, Array] | None:
    """A column that starts at zero and grows with the visits; or dates; or labels such as m24."""
    timed = [name for name in table.names if unit_in(name) and table.holds_numbers(name)]
    dates = [name for name in filter(is_date, table.names) if not says(BIRTH, name)]
    dates = [name for name in dates if says(OF_THE_SCAN, name)] or dates
    found = []
    for name in table.usable(n for n in [*timed, *dates] if not says(OF_SOMETHING_ELSE, n)):
        readings = date_readings(table[name]) if name in dates else []
        if name in dates and not readings:
            continue
        try:
            if readings:
                years = _from_dates(table, name, readings, visits)
            else:
                years = read_elapsed(table, name, None, visits)
        except InputError:  # Dates that are unclear matter only where the ages are of no use.
            if visits.same:
                raise
            continue
        grows = visits.span(np.nan_to_num(years))[visits.later] > 0
        from_zero = np.mean(visits.each(np.nan_to_num(years), "min") == 0) > 0.8
        if len(grows) and grows.mean() > 0.8 and (from_zero or is_elapsed(name)):
            found.append((name, years))
    if found:
        # Exact times have more distinct values than nominal ones, such as the planned month.
        return max(found, key=lambda pair: len(np.unique(pair[1].round(3))))
    if visits.same and (nominal := years_in_labels(visits.labels)) is not None:
        return "the visits' labels", nominal
    return None
