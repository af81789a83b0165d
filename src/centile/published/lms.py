"""Tables of L, M and S by age, as growth charts are published."""

from dataclasses import replace

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.ages import age_unit_of
from centile.data.dataset import make_dataset
from centile.data.headers import PER_YEAR, plain
from centile.data.reference import Coding
from centile.data.selection import role_columns, select_table
from centile.data.sexes import parse_codes, reference_sexes
from centile.data.table import Table
from centile.distributions.tabulated import LmsTable, LmsValues
from centile.errors import InputError
from centile.methods.preparation import Preparation
from centile.model.submodel import Submodel
from centile.notes import inform
from centile.options import Schema
from centile.published import given_stratum
from centile.terms.variables import AGE, SEX, Factor, Numeric, Variable

MAX_ROWS = 2_000_000
OLDEST = 120
INFANT_SPANS = ((0, 13), (0, 24), (0, 36), (0, 60), (3, 60), (24, 60), (61, 120))
"""The weeks and months that WHO's and the CDC's charts cover, which could pass for years."""


def lms_submodels(table: Table, name: str, schema: Schema) -> list[Submodel]:
    """One for each measure, which is `name` unless the table has a measure column."""
    if len(table) > MAX_ROWS:
        raise InputError(f"An LMS table has up to {MAX_ROWS:,} rows, not {len(table):,}.")
    schema = _with_age_column(table, schema)
    dataset, codes = make_dataset(select_table(table, schema)), parse_codes(schema.sex_codes)
    frame = pd.DataFrame(
        {k: table.numbers(table.require(k, "needed in an LMS table")) for k in "MSL"}
    )
    frame[AGE] = dataset.ages
    frame["measure"] = table[h].astype(str).to_numpy() if (h := table.find("measure")) else name
    sex = role_columns(dataset.roles).get(SEX)
    sexes = sex and reference_sexes(sex.header, dataset.labels(sex), codes)
    frame[SEX] = sexes.codes if sexes else 0
    frame = frame.dropna(how="all", subset=list("MSL")).drop_duplicates()
    bad = frame.isna().any(axis=1) | (frame["M"] <= 0) | (frame["S"] <= 0) | (frame[SEX] < 0)
    if bad.any():
        raise InputError(
            "Each row needs an age, a sex if any has one, an L, and an M and S above zero. "
            f"See {table.naming(frame.index[bad].to_numpy())}."
        )
    if (twice := frame.duplicated(["measure", SEX, AGE])).any():
        raise InputError(
            f"An age has two sets of values: {table.naming(frame.index[twice].to_numpy())}."
        )
    if frame.empty:
        raise InputError("The table has no values of L, M and S.")
    if schema.age_unit is None and age_unit_of(dataset.roles[AGE], None) == "years":
        _check_years(dataset.roles[AGE], np.unique(frame[AGE]))
    coding = Coding(codes, None)
    return [
        _submodel(str(measure), rows.sort_values(AGE), sexes.names if sexes else [], coding)
        for measure, rows in frame.groupby("measure", sort=False)
    ]


def _with_age_column(table: Table, schema: Schema) -> Schema:
    """WHO's own files head their ages Day, Week or Month."""
    units = {h: unit for unit in PER_YEAR for h in table.names if plain(h) in (unit, unit[:-1])}
    if not units or (schema.age not in units and (schema.age or table.usual_columns(AGE))):
        return schema
    # Where a table gives both years and months, the months count from birth.
    header = schema.age or list(units)[-1]
    return replace(schema, age=header, age_unit=schema.age_unit or units[header])


def _check_years(header: str, ages: Array) -> None:
    """No people come with a chart, so nothing later would show that its unit was mistaken."""
    first, last = ages[[0, -1]]
    as_infants = (first, last) in INFANT_SPANS and len(ages) >= last - first + 1
    if (last > OLDEST or as_infants) and "year" not in header.casefold():
        raise InputError(
            f"The ages in '{header}' run from {first:g} to {last:g}, so they may not be years. "
            "Give the unit with --age-unit days, weeks, months or years (age_unit= in Python)."
        )
    inform("age_unit", f"The ages in '{header}', {first:g} to {last:g}, are taken as years.")


def _with_leeway(first: float, last: float) -> tuple[float, float]:
    """A table in days ends at 1826, and five years are 1826.25 days."""
    day = 1 / PER_YEAR["days"]
    return max(first - day, min(first, 0.0)), last + day


def _submodel(name: str, rows: pd.DataFrame, sexes: list[str], coding: Coding) -> Submodel:
    first, last, middle = (float(age) for age in rows[AGE].quantile([0, 1, 0.5]))
    variables: dict[str, Variable] = {AGE: Numeric(first, last, *_with_leeway(first, last), middle)}
    if sexes:
        variables[SEX] = Factor(tuple(sexes[k] for k in np.unique(rows[SEX])), 0)
    strata = []
    for _, curves in rows.groupby(SEX):
        ages = curves[AGE].to_numpy()
        norm = LmsTable(ages, LmsValues(curves[list("MSL")].to_numpy().T[None]))
        strata.append(given_stratum(norm, variables, 0))
        strata[-1].statistics.coverage.limits[:] = _with_leeway(ages[0], ages[-1])
    fitted = (name,), variables, Preparation(), SEX if sexes else None, tuple(strata), ()
    lines = (
        "Distribution: Box-Cox normal, with L, M and S interpolated from a table",
        "A table does not give its own uncertainty, so there are intervals only at adapted sites.",
    )
    return Submodel(*fitted, "lms-table", 0, {role: role for role in variables}, coding, lines)
