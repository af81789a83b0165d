"""A table's values after a model's preparation, whether or not the model could score them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.dataset import Dataset, make_dataset
from centile.data.roles import NO_COLUMN
from centile.data.selection import Selection
from centile.data.table import Table
from centile.data.ties import Seen
from centile.errors import InputError, counted, listing
from centile.model.cells import Match, sex_codes
from centile.model.coded import coded
from centile.model.guards import guarded
from centile.model.matching import match_table, select_for
from centile.model.plan import FitPlan
from centile.model.plausibility import implausible
from centile.model.submodel import Submodel
from centile.notes import muted, warn
from centile.options import Scoring
from centile.terms.variables import AGE, AVERAGE, NEW_SITE, SITE, take, within_limits


def with_typed_ages(selection: Selection) -> Selection:
    """Visits that cannot be dated keep the age in their row, as those of travelling heads must."""
    with muted():
        if not make_dataset(selection).undated:
            return selection
    warn(
        "undated",
        f"'{selection.roles[AGE]}' is the same at all of a person's visits, so they are taken to "
        "be close in time. If they are not, name the time since the first visit, or the dates, "
        "with --elapsed (elapsed= in Python).",
    )
    return replace(selection, schema=replace(selection.schema, elapsed=NO_COLUMN))


def without_heavy_ties(plan: FitPlan) -> FitPlan:
    """A shift and a scale would give each site its own zero or top mark, and so mark its people."""
    if not plan.refused:
        return plan
    why = (
        f"ComBat would move apart the many tied values of {listing(plan.refused)}. To allow for "
        "site in such measures, use the scores of `centile fit`."
    )
    if not (measures := tuple(name for name in plan.measures if name not in plan.refused)):
        raise InputError(f"There is nothing to harmonise. {why}")
    warn("harmonize", f"Some measures are left as they are. {why}")
    return replace(plan, measures=measures, refused=())


def prepared_table(
    submodels: Sequence[Submodel],
    table: Table,
    options: Scoring,
    ties: Mapping[str, Seen] | None = None,
) -> pd.DataFrame:
    """The measures in `ties` keep to their bounds."""
    selection = with_typed_ages(select_for(submodels, table, options))
    dataset, matches = match_table(submodels, selection)
    # The guards only refuse a table. What they say of scores is beside the point.
    with muted():
        for match in matches:
            guarded(match, dataset, options)
    values = [pd.DataFrame(prepared_values(m, dataset), columns=m.names) for m in matches]
    for match, prepared in zip(matches, values, strict=True):
        for name, k in zip(match.names, match.measures, strict=True):
            if seen := (ties or {}).get(match.submodel.measures[k]):
                y = dataset.of_measures([name]).block()[:, 0]
                moved = prepared[name].clip(seen.low, seen.high)
                prepared[name] = np.where((y <= seen.low) | (y >= seen.high), y, moved)
    return table.with_columns(pd.concat(values, axis=1))


def prepared_values(match: Match, dataset: Dataset) -> Array:
    """(rows, measures). A value is blank only if what a step takes out of it is unknown."""
    submodel, measures = match.submodel, match.measures
    y, needed = dataset.of_measures(match.names).block(), submodel.preparation.needs()
    _announce(np.isnan(y), match, dataset, "empty in the table, and left so")
    if not submodel.preparation.steps:
        return y
    covariates, lacking = _covariates(match, dataset, needed)
    prepared = submodel.prepared(covariates, measures, y)
    unlearnt = np.zeros(y.shape, dtype=bool)
    if combat := submodel.preparation.combat:
        for *_, rows, people, known in submodel.split(covariates):
            if known is None:
                unlearnt[rows] = combat.unlearnt(people, measures, y[rows])
            else:
                moved = _at_average_site(submodel, take(covariates, rows), measures, y[rows])
                prepared[rows] = moved
                unlearnt[rows] = ~known[measures].T[people[NEW_SITE]] | np.isnan(moved)
    tied = submodel.statuses[measures] == "needs_auto"
    unlearnt &= ~np.isnan(y) & ~lacking[:, None] & ~tied
    _announce(unlearnt, match, dataset, "left blank, as the site had no such values to learn from")
    # Moving a filler such as 0 would make it look real.
    judged = ~np.isnan(y) & ~lacking[:, None] & ~unlearnt
    unreal = implausible(submodel, measures, covariates, y, judged)[0]
    _announce(unreal, match, dataset, "left unchanged, as no real value could be so")
    return np.select([tied | unreal, unlearnt | lacking[:, None]], [y, np.nan], prepared)


def _covariates(
    match: Match, dataset: Dataset, needed: Collection[str]
) -> tuple[dict[str, Array], Array]:
    """And the rows that lack one that is `needed`. Any other gap takes the typical value."""
    submodel, lacking = match.submodel, np.zeros(len(dataset), dtype=bool)
    found = coded(dataset, match.columns, submodel.variables, sex_codes(submodel, dataset))
    covariates, combat = {}, submodel.preparation.combat
    for name, variable in submodel.variables.items():
        if name not in found:
            covariates[name] = np.full(len(dataset), submodel.assumed.get(name, variable.typical))
            continue
        values, unknown = found[name]
        covariates[name] = np.where(unknown, variable.typical, values)
        if not len(rows := np.flatnonzero(unknown)):
            continue
        which = (
            f"{counted(len(rows), 'row')} whose '{match.columns[name].header}' is empty, or is "
            f"not one that was learnt on: {dataset.naming(rows)}."
        )
        if name in needed:
            lacking |= unknown
            warn("harmonize", f"Left blank {which}")
        elif combat and name in {term.column for term in combat.kept.terms}:
            warn("harmonize", f"The typical value stands in for that of {which}")
    return covariates, lacking


def _at_average_site(
    submodel: Submodel, people: Mapping[str, Array], measures: Array, y: Array
) -> Array:
    """From an adapted site, that is the value with the same z."""
    nearest = within_limits(people, submodel.variables)
    z = submodel.fitted_z({**people, **nearest}, measures, y)
    average = {**people, SITE: np.full(len(y), AVERAGE)}
    moved = submodel.fitted_quantile(average | nearest, measures, z)
    return submodel.prepared(average, measures, np.where(submodel.usable[measures], moved, y))


def _announce(cells: Array, match: Match, dataset: Dataset, what: str) -> None:
    rows, columns = np.nonzero(cells)
    if len(rows):
        examples = zip(columns[:6].tolist(), dataset.row_names(rows[:6]), strict=True)
        named = listing((f"{match.names[k]} in {row}" for k, row in examples), total=len(rows))
        verb = "is" if len(rows) == 1 else "are"
        warn("harmonize", f"{counted(len(rows), 'cell')} {verb} {what}: {named}.")
