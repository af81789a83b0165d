"""Change between visits: the z-diff score of Rehak Buckova et al."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from centile.arrays import Array, sorted_quantiles
from centile.data.table import Table
from centile.distributions.regression import Regression
from centile.errors import InputError, counted
from centile.model.cells import Cells
from centile.model.matching import cells_of, select_for
from centile.model.scoring import cell_labels, with_carried
from centile.model.sites import SITE_ADJUSTMENT, adjustment_names
from centile.model.statuses import CODES, cell_status, status_names
from centile.model.submodel import Submodel
from centile.notes import warn
from centile.options import Change
from centile.solver.design import Design
from centile.terms.groups import Groups
from centile.terms.variables import AGE, SITE, Covariates, take

PAIRS_AT_ONCE = 1_000
MIN_CONTROLS = 5
LONGEST_GAP = 2.0
"""Change grows with time, so a gap may be this many times the controls' longest."""
GROSS_CHANGE = 10.0
"""In robust SDs. Such a control's pair of scans does not widen the norm."""


class Pairs(NamedTuple):
    """Successive visits. Arrays of cells are (pairs, measures)."""

    cells: Cells
    rows: Array
    """(2, pairs)"""
    person: Array
    z: Array
    """(2, pairs, measures)"""
    model_variance: Array

    @property
    def years(self) -> Array:
        return np.diff(self.cells.ages[self.rows], axis=0)[0]


def change_scores(
    submodels: Sequence[Submodel], table: Table, controls: Table | None, options: Change
) -> pd.DataFrame:
    if (interval := options.interval) is not None and not interval >= 0:
        raise InputError(f"interval is in years, 0 or more, not {interval}.")
    if controls is None and not options.where:
        text = "No controls were named, so everyone here sets the expected spread of change."
        warn("assumed", text)
    healthy = select_for(submodels, table if controls is None else controls, options, options.where)
    healthy.refuse_mixed_diagnoses()
    people = healthy.everyone() if controls is None else select_for(submodels, table, options)
    theirs = located = cells_of(submodels, people, options, options.measures)
    if controls is not None:
        names = [cells.submodel.measures[k] for cells in located for k in cells.measures]
        theirs = cells_of(submodels, healthy.everyone(), options, names)
    if len(theirs) < len(located):
        raise InputError("The controls lack a whole set of these measures. Choose with --measures.")
    if why := located[0].dataset.undated or theirs[0].dataset.undated:
        raise InputError(why)
    dataset, everyone = located[0].dataset, np.arange(len(table))
    pairs = [_pairs(cells, everyone, "The table") for cells in located]
    if len(alone := np.setdiff1d(everyone, dataset.visit_pairs(everyone))):
        warn(
            "not_scored",
            f"No change scores for {counted(len(alone), 'row')} with no other visit, or no age:"
            f" {dataset.naming(alone)}. Visits at different sites need a visit column.",
        )
    usual = (_pairs(cells, healthy.table.rows, "The table of controls") for cells in theirs)
    tables = [_scores(*both, interval) for both in zip(pairs, usual, strict=True)]
    return with_carried(tables, dataset, {})


def _pairs(cells: Cells, rows: Array, name: str) -> Pairs:
    if not (pairs := cells.dataset.visit_pairs(rows)).size:
        raise InputError(
            f"{name} has nobody with two visits. Give a row for each visit, with the same ID, or a "
            "file for each. If the ID column was not found, name it with --id."
        )
    scans, pairs = np.unique(pairs, return_inverse=True)
    person, cells, pairs = cells.dataset.person[scans], cells.take(scans), pairs.reshape(2, -1)
    *_, z, error = cells.predict().evaluate(cells.values)
    z[cells.status != 0] = np.nan
    variance = difference_variance(cells, error, pairs)
    return Pairs(cells, pairs, person[pairs[0]], z[pairs], variance)


@np.errstate(all="ignore")
def _spread(pairs: Pairs, controls: Pairs) -> tuple[Array, Array]:
    """For each cell, the variance of healthy change and its degrees of freedom.

    Each control counts once, and none counts towards their own score.
    """
    size = np.abs(controls.z[1] - controls.z[0])
    size[size > GROSS_CHANGE / 0.6745 * sorted_quantiles(np.sort(size.T), [0.5]).T] = np.nan
    known, first, codes = np.unique(controls.person, return_index=True, return_inverse=True)
    groups, present = Groups(codes, len(known)), ~np.isnan(size)
    counts = groups.counts(present)
    # What the model's own error adds to the controls' changes is not healthy change.
    squares = np.maximum(size**2 - controls.model_variance, size**2 / 2)
    each = groups.sums(np.where(present, squares, 0)) / np.maximum(counts, 1)
    total, n = each.sum(axis=0), np.count_nonzero(counts, axis=0)

    def identity(some: Pairs, chosen: Array | slice) -> pd.MultiIndex:
        rows = some.rows[0][chosen]
        site = some.cells.covariates.get(SITE, np.zeros(len(some.cells.dataset)))
        return pd.MultiIndex.from_arrays([some.cells.dataset.names[rows], site[rows]])

    places = pd.Series(range(len(known)), identity(controls, first))
    places = places[~places.index.duplicated()].reindex(identity(pairs, slice(None)), fill_value=-1)
    place = places.to_numpy()
    themselves = (place >= 0)[:, None] & (counts[place] > 0)
    position = {k: j for j, k in enumerate(controls.cells.measures.tolist())}
    columns = np.array([position.get(k, -1) for k in pairs.cells.measures.tolist()])
    df = (n - themselves)[:, columns] * (columns >= 0)
    return (total - each[place] * themselves)[:, columns] / df, df


@np.errstate(all="ignore")
def _scores(pairs: Pairs, controls: Pairs, interval: float | None) -> pd.DataFrame:
    cells, (earlier, later) = pairs.cells, pairs.rows
    variance, df = _spread(pairs, controls)
    gaps = controls.years[np.isfinite(controls.z.sum(axis=0)).any(axis=1)]
    if df.max() < MIN_CONTROLS:
        raise InputError(
            f"The spread of healthy change needs {MIN_CONTROLS} other controls with two scored "
            f"visits, and there are {df.max()}. At a new site, adapt the model first."
        )
    status = np.where(cells.status[earlier] != 0, cells.status[earlier], cells.status[later])
    status[(status == 0) & ((df < MIN_CONTROLS) | ~(variance > 0))] = CODES["too_few"]
    longest = LONGEST_GAP * gaps.max()
    if (distant := (pairs.years > longest) & (status == 0).any(axis=1)).any():
        warn(
            "not_scored",
            f"No change scores for {counted(int(distant.sum()), 'pair')} of visits over "
            f"{longest:.3g} years apart, twice the controls' longest gap.",
        )
    status[(status == 0) & distant[:, None]] = CODES["out_of_range"]
    spread = np.sqrt(variance + pairs.model_variance)
    ratio = (pairs.z[1] - pairs.z[0]) / spread
    # The spread is an estimate, so the ratio is Student's t.
    z_diff = -np.sign(ratio) * ndtri(np.maximum(stdtr(df, -np.abs(ratio)), 1e-300))
    interval = float(np.median(gaps)) if interval is None else interval
    next_low, next_high = _next_range(pairs, variance, df, interval) * (
        1 if interval <= longest else np.nan
    )
    numbers = {"value_before": cells.values[earlier], "value": cells.values[later]}
    numbers |= {"z_before": pairs.z[0], "z": pairs.z[1]}
    results = {"spread": spread, "z_diff": z_diff, "centile": 100 * ndtr(z_diff)}
    results |= {"next_low": next_low, "next_high": next_high}
    numbers |= {name: np.where(status == 0, result, np.nan) for name, result in results.items()}
    of_pairs = {"row_before": cells.dataset.rows[earlier], "years": pairs.years}
    of_pairs["next_age"] = cells.ages[later] + interval
    columns = {
        **cell_labels(cells, later),
        **{name: column.repeat(len(cells.measures)) for name, column in of_pairs.items()},
        **{name: column.ravel() for name, column in numbers.items()},
    }
    sites = adjustment_names(cells.site_adjustment[later].repeat(len(cells.measures)))
    return pd.DataFrame(columns | {"status": status_names(status), SITE_ADJUSTMENT: sites})


def _next_range(pairs: Pairs, variance: Array, df: Array, interval: float) -> Array:
    """The 95% range of the next value, with the regression to the mean that the spread implies."""
    cells, submodel = pairs.cells, pairs.cells.submodel
    covariates = take(cells.covariates, pairs.rows[1])
    outside = covariates[AGE] + interval > submodel.age.high
    covariates[AGE] = covariates[AGE] + interval * ~outside
    status = cell_status(submodel, cells.measures, covariates, outside * CODES["out_of_range"])
    agreement = np.clip(1 - variance / 2, 0, 1)
    reach = stdtrit(df, 0.975) * np.sqrt(1 - agreement**2 + pairs.model_variance)
    limits = [np.nan_to_num(agreement * pairs.z[1] + side * reach) for side in (-1, 1)]
    values = [submodel.plain_quantile(covariates, cells.measures, z) for z in limits]
    return np.where(status == 0, values, np.nan)


@np.errstate(all="ignore")
def difference_variance(cells: Cells, error: Array, pairs: Array) -> Array:
    """(pairs, measures), for (2, pairs) rows whose standard errors are `error`.

    Two scans under one regression share most of its error. Others are taken to share none.
    """
    variance = np.nan_to_num(error[pairs] ** 2).sum(axis=0)
    prepared, measures = cells.prepared(), cells.measures
    for share in cells.submodel.split(cells.covariates):
        inside = np.flatnonzero(np.isin(pairs, share.rows).all(axis=0))
        if not isinstance(share.norm, Regression):
            continue
        for start in range(0, len(inside), PAIRS_AT_ONCE):
            batch = inside[start : start + PAIRS_AT_ONCE]
            rows = pairs[:, batch].ravel()
            places = take(share.covariates, np.searchsorted(share.rows, rows))
            variance[batch] = _within(share.norm, places, measures, prepared[rows])
    return variance


def _within(norm: Regression, covariates: Covariates, measures: Array, y: Array) -> Array:
    """The first half of the rows are the earlier scans."""
    design, estimates = Design(norm.structure, covariates, False), norm.estimates[measures]
    parameters = range(len(norm.family.links))
    columns = np.stack([design.predict(np.eye(norm.structure.size), k) for k in parameters], axis=1)
    eta = [design.predict(estimates.coefficients, k) for k in parameters]
    slopes = np.stack(np.broadcast_arrays(*norm.family.z_gradient(estimates.scale.forward(y), eta)))
    variance = np.empty((len(y) // 2, len(measures)))
    for k in range(len(measures)):
        earlier, later = np.split(np.einsum("jr,rjc->rc", slopes[..., k], columns), 2)
        gradient = later - earlier
        variance[:, k] = np.vecdot(gradient, estimates.covariance[k : k + 1].times(gradient))
    return variance
