"""Find a model's measures and covariates among a table's headers, and read them as a Dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.ages import age_unit_of
from centile.data.dataset import Dataset, make_dataset
from centile.data.headers import usual_role
from centile.data.namesakes import clearer_names
from centile.data.regions import region
from centile.data.roles import ROLES, find_roles, named_roles
from centile.data.selection import Column, Selection, role_columns, select_table
from centile.data.sides import with_derived
from centile.data.table import Table
from centile.data.totals import OLD_SUBCORTEX, SUBCORTEX, with_totals, without_old_subcortex
from centile.errors import InputError, counted, listing
from centile.messages import how
from centile.model.cells import Cells, Match, names_in_table
from centile.model.guards import all_guarded
from centile.model.submodel import Submodel, select
from centile.notes import inform, warn
from centile.options import Schema, Scoring, Where
from centile.terms.variables import AGE, SEX, Factor

CHARTS = ("lifespan", "pcn")
"""The methods of imported charts, whose totals have known definitions."""


def select_for(
    submodels: Sequence[Submodel], table: Table, schema: Schema, where: Where | None = None
) -> Selection:
    earlier = {k: v for each in submodels[::-1] for k, v in _insisted(each, table).items()}
    units = {submodels[0].headers[AGE]: submodels[0].coding.age_unit}
    return select_table(table, schema, where, earlier, earlier_units=units)


def _insisted(submodel: Submodel, table: Table) -> dict[str, str]:
    """The columns that a model was fitted on. A usual age or sex is chosen afresh, as in a fit."""
    return {
        role: header
        for role, header in submodel.headers.items()
        if role not in (AGE, SEX)
        or role in submodel.coding.named
        or not usual_role(header)
        or not table.usual_columns(role)
    }


def match_table(
    submodels: Sequence[Submodel],
    selection: Selection,
    measures: Sequence[str] | str | None = None,
    covariates: Iterable[Column] = (),
) -> tuple[Dataset, list[Match]]:
    """A match for each submodel that has measures in the table."""
    chosen = select(submodels, measures)
    wanted = [submodel.measures[k] for submodel, positions in chosen for k in positions]
    table = with_derived(_as_expected(selection.table, chosen), wanted)
    selection = replace(selection, table=table)
    found = [(submodel, _match_measures(submodel, table, some)) for submodel, some in chosen]
    present = {submodel.measures[k] for submodel, headers in found for k in headers}
    absent = [name for name in wanted if name not in present]
    if not present:
        raise InputError(
            f"The table has none of the model's measures ({listing(absent, 3)}). "
            f"It has {listing(table.names)}."
        )
    if absent and measures is None and all(submodel.credit for submodel in submodels):
        # Ready-made norms cover more atlases and kinds of measure than most tables do.
        inform("not_scored", f"The table has {len(present):,} of the {len(wanted):,} measures.")
    elif absent:
        warn("not_scored", f"The table lacks {counted(len(absent), 'measure')}: {listing(absent)}.")
    found = [(each, headers) for each, headers in found if headers]
    selection = replace(selection, table=_with_blank_covariates(table, [each for each, _ in found]))
    matches = [
        Match(each, np.array([*headers]), [*headers.values()], match_columns(each, selection))
        for each, headers in found
    ]
    names = dict.fromkeys(names_in_table(matches))
    columns = [*(column for match in matches for column in match.columns.values()), *covariates]
    modelled = [name for submodel in submodels for name in submodel.measures]
    return make_dataset(selection, list(names), columns, hold_back=modelled), matches


def _with_blank_covariates(table: Table, submodels: Sequence[Submodel]) -> Table:
    """A covariate that the table lacks costs only the measures that need it, unless all do."""
    lacking = [_lacking(each, table) for each in submodels]
    if all(lacking) or not any(lacking):
        return table
    headers = list(dict.fromkeys(header for gap in lacking for header in gap))
    warn(
        "not_scored",
        f"The table lacks {listing(headers)}, so the measures that allow for that have no scores.",
    )
    return table.changed(pd.DataFrame(np.nan, range(len(table.everyone())), headers))


def _lacking(submodel: Submodel, table: Table) -> list[str]:
    absent = []
    for name in submodel.variables:
        if name not in ROLES and name not in submodel.assumed:
            try:
                table.require(submodel.headers[name], "a covariate of the model")
            except InputError:
                absent.append(submodel.headers[name])
    return [header for header in absent if header not in table]


def _as_expected(table: Table, chosen: Sequence[tuple[Submodel, Array]]) -> Table:
    """With the totals of published charts, and without an older measure of the same name."""
    charts = [each.measures[k] for each, some in chosen if each.method in CHARTS for k in some]
    subcortex = (
        each.typical[k, 0]
        for each, some in chosen
        for k in some
        if "subcort" in each.measures[k].casefold()
        and region(each.measures[k]) == region(SUBCORTEX)
    )
    if "sGMV" in charts or any(typical < OLD_SUBCORTEX[0] for typical in subcortex):
        table = without_old_subcortex(table)
    return with_totals(table, charts)


def cells_of(
    submodels: Sequence[Submodel],
    table: Table | Selection,
    options: Scoring,
    measures: Sequence[str] | str | None = None,
    covariates: Iterable[Column] = (),
) -> list[Cells]:
    """From a table to its cells, for the commands that need no more of it than that."""
    selection = select_for(submodels, table, options) if isinstance(table, Table) else table
    dataset, matches = match_table(submodels, selection, measures, covariates)
    return all_guarded(matches, dataset, options)


def match_columns(submodel: Submodel, selection: Selection) -> dict[str, Column]:
    """Submodels that were combined may each have had their own column in a role."""
    table, schema = selection.table, selection.schema
    roles = {**selection.roles} | find_roles(table, named_roles(schema), _insisted(submodel, table))
    _check_age_unit(submodel, roles[AGE], schema.age_unit)
    columns = role_columns(roles)
    for name, variable in submodel.variables.items():
        header = submodel.headers[name]
        if name not in ROLES and (name not in submodel.assumed or table.find(header)):
            purpose = "a covariate of the model" + how("", "set", columns=[header])
            header = table.require(header, purpose)
            columns[name] = Column(header, "factor" if isinstance(variable, Factor) else "number")
    return columns


def _check_age_unit(submodel: Submodel, header: str, declared: str | None) -> None:
    """A child of 30 months would pass for an adult, so a declared unit is not left to chance."""
    before = submodel.coding.age_unit
    if (
        declared is None
        and header == submodel.headers[AGE]
        and before not in (None, age_unit_of(header, None))
    ):
        raise InputError(
            f"The model's '{header}' was declared to be in {before}. "
            + how("Declare this table's too, with --age-unit (age_unit= in Python).", "age_unit")
        )


def _match_measures(submodel: Submodel, table: Table, wanted: Array) -> dict[int, str]:
    typical = submodel.typical[:, 0]
    # An older model has the names of its reference as they were typed.
    clearer = clearer_names(submodel.measures, lambda k: typical[k : k + 1])
    claims: dict[str, tuple[bool, bool, int]] = {}
    for k in wanted.tolist():
        header = table.find_measure(submodel.measures[k], typical[k])
        if header is None and k in clearer:
            header = table.find_measure(clearer[k], typical[k])
        # Where the model has two spellings of a region, a fitted one wins, and then the same name.
        if header is not None:
            rank = (submodel.usable[k], header == submodel.measures[k], -k)
            claims[header] = max(claims.get(header, rank), rank)
    header_of = {-rank[2]: header for header, rank in claims.items()}
    return {k: header_of[k] for k in wanted.tolist() if k in header_of}
