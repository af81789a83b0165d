"""From a table and options to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.ages import age_header
from centile.data.cells import numbers
from centile.data.reading import Data, as_table
from centile.data.reference import Coding, Reference, learn_reference
from centile.data.roles import ID
from centile.data.selection import (
    Where,
    as_list,
    refuse_mixed_diagnoses,
    select_measures,
    select_rows,
)
from centile.data.sex import SexCodes, parse_codes
from centile.data.table import Table
from centile.errors import InputError, counted, listing
from centile.methods import method_for
from centile.methods.base import Request
from centile.methods.engine import LeftOut, fit_measures
from centile.model.contents import Contents
from centile.model.model import LEFT_OUT_COLUMNS, Model
from centile.model.words import failure_notes, term_words
from centile.notes import log
from centile.parallel import Workers
from centile.terms.formula import parse_formula
from centile.terms.term import TermSpec
from centile.terms.variables import AGE, SEX, SITE

MOST_PEOPLE = 2_000_000
MOST_MEASURES = 1_000_000


def fit(
    data: Data,
    *,
    measures: Sequence[str] | str | None = None,
    covariates: Sequence[str] | str | None = None,
    where: Where | None = None,
    method: str | None = None,
    family: str | None = None,
    mu: str | None = None,
    sigma: str | None = None,
    nu: str | None = None,
    tau: str | None = None,
    id: str | None = None,
    age: str | None = None,
    sex: str | None = None,
    site: str | None = None,
    sex_codes: SexCodes | None = None,
    age_unit: str | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> Model:
    """Fit a normative model to each measure of a table of healthy people.

    Args:
        data: A DataFrame, or paths as for `centile.read`.
        measures: Names or glob patterns. By default, every numeric column with no other role.
        covariates: Columns to adjust for, beyond age, sex and site.
        where: The reference rows, such as `{"diagnosis": "control"}`.
        method: `auto` by default, or `gamlss` if a family or a formula is given.
        family: The distribution family of a GAMLSS.
        mu, sigma, nu, tau: The formula of each of the family's parameters.
        id, age, sex, site: Columns whose headers are not the usual ones, or "none" to use none.
        sex_codes: What numeric codes mean, such as `{1: "M", 2: "F"}`.
        age_unit: months, weeks or days, if ages are not in years. The model uses years.
        workers: The number of cores to use. By default, all.
        progress: Whether to show a progress bar.
    """
    pool = Workers(workers, progress)
    table = as_table(data, id)
    roles = table.roles({ID: id, AGE: age, SEX: sex, SITE: site})
    age_header(table, roles)
    names = _Names(table, roles)
    given = {"mu": mu, "sigma": sigma, "nu": nu, "tau": tau}
    request = Request(
        roles=tuple(role for role in (AGE, SEX, SITE) if role in roles),
        covariates=tuple(names.of(name, "named as a covariate") for name in as_list(covariates)),
        family=family,
        formulas={
            parameter: [names.in_term(spec) for spec in parse_formula(formula)]
            for parameter, formula in given.items()
            if formula is not None
        },
    )
    chosen = method_for(method, request)
    as_factor = chosen.columns()
    headers = {name: roles.get(name, name) for name in as_factor}
    rows, filters = select_rows(table, where)
    taken = {*roles.values(), *headers.values(), *filters}
    refuse_mixed_diagnoses(table, rows, taken)
    columns, passed_over = select_measures(table, measures, taken)
    if not columns:
        raise InputError(f"The table has no numeric column to fit; it has {listing(table.names)}.")
    coding = Coding(parse_codes(sex_codes), age_unit and age_unit.lower())
    if len(rows) > MOST_PEOPLE or len(columns) > MOST_MEASURES:
        raise InputError(
            f"The table has {len(rows):,} people and {len(columns):,} measures. "
            f"The limits are {MOST_PEOPLE:,} and {MOST_MEASURES:,}."
        )
    _note_roles(roles, headers, columns, passed_over)

    reference = learn_reference(
        table, rows, headers, as_factor, coding, chosen.robust, chosen.beside_site()
    )
    variables = reference.variables
    _note_repeats(table, reference.rows)
    formulas = [
        [spec if spec.by in variables else replace(spec, by=None) for spec in specs]
        for specs in chosen.formulas(reference.covariates, variables)
    ]
    formulas = [[spec for spec in specs if spec.column in variables] for specs in formulas]
    fitted, left_out = fit_measures(
        chosen,
        formulas,
        reference.covariates,
        variables,
        table.number_blocks(columns, reference.rows),
        len(columns),
        pool,
    )
    kept = {name: header for name, header in (roles | headers).items() if name in {ID, *variables}}
    terms = tuple(term_words(specs, variables, kept) for specs in formulas)
    contents = Contents(
        chosen.name, tuple(columns), len(reference.rows), kept, coding, terms, fitted
    )
    for note in failure_notes(contents):
        log.warning(note)
    return Model(contents, _left_out(table, reference, contents, left_out))


class _Names:
    """Gives each column its name in the model: its role if it has one, or else its header."""

    def __init__(self, table: Table, roles: Mapping[str, str]) -> None:
        self._table, self._roles = table, roles
        self._role_of = {header: role for role, header in roles.items()}

    def of(self, name: str, purpose: str) -> str:
        header = self._roles.get(name) if name not in self._table else None
        header = header or self._table.require(name, purpose)
        if self._role_of.get(header) == ID:
            raise InputError(f"The ID column '{header}' cannot be a covariate: models hold no IDs.")
        if header not in self._role_of and header in (ID, AGE, SEX, SITE):
            raise InputError(
                f"The column '{header}' is not the one in the {header} role. Rename it to use it."
            )
        return self._role_of.get(header, header)

    def in_term(self, spec: TermSpec) -> TermSpec:
        by = spec.by and self.of(spec.by, "named in a formula")
        return replace(spec, column=self.of(spec.column, "named in a formula"), by=by)


def _note_roles(
    roles: Mapping[str, str],
    headers: Mapping[str, str],
    measures: Sequence[str],
    passed_over: Mapping[str, Sequence[str]],
) -> None:
    for role in (ID, AGE, SEX, SITE):
        unused = " (not in the formulas)" if role in roles and role not in (ID, *headers) else ""
        log.info(f"{'ID' if role == ID else role.title()}: {roles.get(role, 'no column')}{unused}")
    if others := [header for name, header in headers.items() if name not in roles]:
        log.info(f"Covariates: {listing(others, 20)}")
    log.info(f"Measures ({len(measures):,}): {listing(measures[:3], 3, len(measures))}")
    for reason, names in passed_over.items():
        log.info(f"Left out, as {reason}: {listing(names)}")


def _note_repeats(table: Table, rows: Array) -> None:
    if table.id_column is None or table[table.id_column].is_unique:
        return
    ids = table.ids(np.sort(rows))
    if len(repeated := ids[ids.duplicated() & (ids != "")].unique()):
        log.warning(
            f"Each row counts as a person, but {counted(len(repeated), 'ID')} came more than once: "
            f"{listing(repeated)}. To keep one visit, use --where."
        )


def _left_out(
    table: Table, reference: Reference, contents: Contents, cells: LeftOut
) -> pd.DataFrame | None:
    rows = reference.rows[cells.rows]
    reason = "out_of_support" if contents.fitted.family.positive else "gross_error"
    records = [
        (row, contents.measures[measure], value, reason)
        for row, measure, value in zip(rows, cells.measures, cells.values, strict=True)
    ]
    for name, wrong in reference.gross.items():
        header = contents.headers[name]
        column = numbers(table[header]) if len(wrong) else np.zeros(0)
        records[:0] = [(row, header, column[row], "gross_covariate") for row in wrong]
    if not records:
        return None
    listed = pd.DataFrame(records, columns=[name for name in LEFT_OUT_COLUMNS if name != "id"])
    listed.insert(1, "id", table.ids(listed["row"].to_numpy()))
    explanations = {
        "gross_covariate": ("row", "with an implausible covariate"),
        "gross_error": ("value", "as gross errors"),
        "out_of_support": ("value", f"that the {contents.fitted.family.name} family cannot take"),
    }
    for key, group in listed.groupby("reason", sort=False):
        first, (noun, why) = group.head(6), explanations[str(key)]
        examples = zip(table.row_names(first["row"]), first["column"], first["value"], strict=True)
        named = listing((f"{c} = {v:g} in {r}" for r, c, v in examples), total=len(group))
        log.warning(f"Left out {counted(len(group), noun)} {why}: {named}.")
    return listed.sort_values(["row", "column"], ignore_index=True)
