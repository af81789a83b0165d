"""Change between visits, and each person's slope, as tables."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from centile.arrays import Array
from centile.data.dataset import Dataset
from centile.errors import InputError, counted
from centile.model.cells import Cells
from centile.model.course import Course
from centile.model.course_choice import Judged
from centile.model.course_scores import Changes, changes, last_scored, line_weights, slope_z
from centile.model.population import as_population
from centile.model.scoring import cell_labels, with_carried
from centile.model.sites import SITE_ADJUSTMENT, adjustment_names
from centile.model.statuses import CODES, cell_status, status_names
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.parallel import tuned_for_small_arrays
from centile.terms.variables import AGE, SITE, take


def whole_table(
    submodels: Sequence[Submodel],
    dataset: Dataset,
    judged: Sequence[Judged],
    table_of: Callable[[Judged], pd.DataFrame],
) -> pd.DataFrame:
    with tuned_for_small_arrays():
        tables = list(map(table_of, judged))
        return with_carried(tables, dataset, {}, submodels if tables[1:] else ())


def next_interval(courses: Sequence[Course], interval: float | None) -> float:
    if interval is None:
        return courses[0].clock.gap if courses else np.nan
    if not interval >= 0:
        raise InputError(f"interval is in years, 0 or more, not {interval}.")
    return interval


def change_scores(judged: Judged, interval: float) -> tuple[Array, Array, Array, Changes]:
    """The later scans; and for their cells, the earlier scans, the statuses and the scores."""
    cells, histories = judged.cells, judged.histories
    found = np.full((len(Changes._fields), *histories.z.shape), np.nan)
    for course, scans, columns, batch, chosen in judged.batches():
        results = np.array(changes(course, batch, interval))
        if interval > course.reach:
            results[-2:] = np.nan
        _fill(found, scans[1:], columns, results, chosen)
    before = np.zeros(histories.z.shape, dtype=np.intp)
    for scans in histories.batches(np.arange(len(histories.visits))):
        before[scans[1:]] = scans[0, :, None] + last_scored(~np.isnan(histories.z[scans]))
    later = np.flatnonzero(np.diff(histories.person) == 0) + 1
    before, found = before[later], found[:, later]
    status = np.take_along_axis(cells.status, before, 0)
    status = np.where(status != 0, status, cells.status[later])
    years = histories.ages[later, None] - histories.ages[before]
    _mark_unsupported(judged, histories.person[later], years, status)
    found[:, status != 0] = np.nan
    return later, before, status, Changes(*found)


def change_table(judged: Judged, interval: float | None) -> pd.DataFrame:
    """A row for each later visit and measure, against the last visit that had the measure."""
    cells, z, interval = judged.cells, judged.histories.z, next_interval(judged.courses, interval)
    later, before, status, found = change_scores(judged, interval)
    if cells.submodel.any_site and (unknown := as_population(cells)).any():
        # An unknown scanner's effect cancels in a change, but not in each visit's own z.
        z = np.where(unknown[:, None], cells.z(), z)
    next_low, next_high = _next_range(cells, later, found, interval)
    numbers = {
        "row_before": cells.dataset.rows[before],
        "years": cells.ages[later, None] - cells.ages[before],
        "next_age": (cells.ages[later] + interval).repeat(len(cells.measures)),
        "value_before": np.take_along_axis(cells.values, before, 0),
        "value": cells.values[later],
        "z_before": np.take_along_axis(z, before, 0),
        "z": z[later],
        "spread": found.spread,
        "z_diff": found.z_diff,
        "centile": 100 * ndtr(found.z_diff),
        "z_gain": found.z_gain,
        "next_low": next_low,
        "next_high": next_high,
    }
    return _table(cells, later, numbers, status)


@np.errstate(all="ignore")
def slope_table(judged: Judged) -> pd.DataFrame:
    """A row for each person and measure, which is labelled with their first visit."""
    cells, histories = judged.cells, judged.histories
    values, people = _at_first_site(judged), np.arange(len(histories.visits))
    visits, years, slope, level = np.empty((4, *judged.choice.shape))
    for scans in histories.batches(people):
        ages, scored = histories.ages[scans], ~np.isnan(histories.z[scans])
        who, own = histories.person[scans[0]], np.where(scored, values[scans], 0)
        visits[who], dated = scored.sum(axis=0), np.where(scored, ages[..., None], np.nan)
        years[who] = np.fmax.reduce(dated) - np.fmin.reduce(dated)
        level[who] = own.sum(axis=0) / visits[who]
        slope[who] = np.sum(line_weights(ages, scored) * (own - level[who]), axis=0)
    z = np.full((1, *slope.shape), np.nan)
    for course, _, columns, batch, chosen in judged.batches():
        _fill(z, batch.person[:1], columns, slope_z(course, batch)[None, None], chosen)
    status = np.maximum.reduceat(cells.status, histories.starts)
    status = np.where(years > 0, 0, np.where(status != 0, status, CODES["too_few"]))
    _mark_unsupported(judged, people, years, status)
    z = np.where(status == 0, z[0], np.nan)
    numbers = {"visits": visits.astype(int), "years": years, "slope": slope}
    numbers["slope_percent"] = np.where(level > 0, 100 * slope / level, np.nan)
    return _table(
        cells, histories.starts, numbers | {"slope_z": z, "centile": 100 * ndtr(z)}, status
    )


def _fill(whole: Array, rows: Array, columns: Array | slice, part: Array, chosen: Array) -> None:
    place = (rows, columns) if isinstance(columns, slice) else (rows[..., None], columns)
    whole[:, *place] = part if chosen.all() else np.where(chosen, part, whole[:, *place])


def _mark_unsupported(judged: Judged, people: Array, years: Array, status: Array) -> None:
    status[(status == 0) & (judged.choice[people] < 0)] = CODES["too_few"]
    reach = judged.of_courses([course.reach for course in judged.courses])[people]
    if (distant := (years > reach) & (status == 0)).any():
        who = counted(len(set(people[distant.any(axis=1)])), "person", "people")
        warn(
            "not_scored",
            f"No change scores for {who} between visits over {reach[distant].min():.3g} years "
            "apart, which is twice as long as any healthy person was followed. They need controls "
            "who were followed for longer.",
        )
    status[distant] = CODES["out_of_range"]


def _table(cells: Cells, rows: Array, numbers: dict[str, Array], status: Array) -> pd.DataFrame:
    sites = adjustment_names(cells.site_adjustment[rows].repeat(len(cells.measures)))
    columns = cell_labels(cells.dataset, rows, cells.names) | {
        name: part.ravel() for name, part in numbers.items()
    }
    last = {"status": status_names(status), SITE_ADJUSTMENT: sites}
    return pd.DataFrame(columns | last, copy=False)


def _at_first_site(judged: Judged) -> Array:
    """The values, without the step that a change of scanner makes."""
    cells, histories = judged.cells, judged.histories
    if (sites := cells.covariates.get(SITE)) is None:
        return cells.values
    scored = ~np.isnan(histories.z).all(axis=1)
    first = np.where(scored, np.arange(len(sites)), len(sites) - 1)
    home = sites[np.minimum.reduceat(first, histories.starts)][histories.person]
    values = cells.values.copy()
    if len(rows := np.flatnonzero(scored & (sites != home))) and cells.submodel.bounds is None:
        there = take(cells.covariates, rows) | {SITE: home[rows]}
        z = np.nan_to_num(histories.z[rows])
        values[rows] = cells.submodel.fitted_quantile(there, cells.measures, z)
    return values


def _next_range(cells: Cells, later: Array, found: Changes, interval: float) -> Array:
    """The 95% range of the next value, in the measure's units."""
    submodel, covariates = cells.submodel, take(cells.covariates, later)
    outside = ~(covariates[AGE] + interval <= submodel.age.high)
    covariates[AGE] = np.where(outside, covariates[AGE], covariates[AGE] + interval)
    status = cell_status(submodel, cells.measures, covariates, outside * CODES["out_of_range"])
    limits = np.nan_to_num([found.next_low, found.next_high])
    norm = submodel.predict(covariates, cells.measures, uncertain=False)
    values = norm.map(lambda tile, *z: list(map(tile.fitted_quantile, z)), 2, *limits)
    values[:, (status != 0) | np.isnan(found.next_low)] = np.nan
    return values
