"""Choose the roles and the rows of a table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.ages import read_ages
from centile.data.cells import Labels, labels
from centile.data.dates import ages_from_birth
from centile.data.evidence import MAX_CATEGORIES, is_healthy, names_patients
from centile.data.headers import DIAGNOSIS, ID, VISIT, age_unit_in, unit_in, usual_role
from centile.data.measures import matching
from centile.data.regions import ICV, STIV
from centile.data.roles import find_roles, named_roles, refuse_unclear
from centile.data.sexes import decoded, parse_codes
from centile.data.subjects import Subjects
from centile.data.table import Table
from centile.data.weighting import weighted_rows
from centile.data.where import EVERY_VALUE, AgeColumn, pairs, select_rows
from centile.errors import InputError, counted, listing, with_counts
from centile.messages import how
from centile.notes import muted, warn
from centile.options import Schema, Weighting, Where, as_list
from centile.terms.variables import AGE, SEX, SITE


class Column(NamedTuple):
    """A covariate's header, and how its cells are read."""

    header: str
    kind: Literal["age", "number", "factor"]


@dataclass(frozen=True)
class Selection:
    """A table whose roles and rows are decided. A Dataset is read from it."""

    table: Table
    """With the chosen rows in view."""
    schema: Schema
    roles: Mapping[str, str]
    filters: Sequence[str]
    """The columns that the rows were chosen by."""
    weights: str | None = None
    related: str | None = None

    @property
    def taken(self) -> set[str]:
        return {*self.roles.values(), *self.filters, *filter(None, [self.weights, self.related])}

    @property
    def head_size(self) -> Column | None:
        known = self.table.by_meaning
        return next(map(self.column, known.get(ICV) or known.get(STIV, [])), None)

    @property
    def diagnosis(self) -> str | None:
        header = next(iter(self.table.usual_columns(DIAGNOSIS)), None)
        return None if header == self.roles.get(ID) else header

    def patient_columns(self) -> list[str]:
        """Those that call the chosen rows patients, whatever their headers."""
        table = self.table
        words = (name for name in table.usable(table.names) if not table.holds_numbers(name))
        few = (name for name in words if table[name].nunique() <= MAX_CATEGORIES)
        return [name for name in few if names_patients(name, labels(table[name]).names)]

    def group(self, name: str | None) -> Column | None:
        header = self.table.require(name, "named as the group") if name else self.diagnosis
        return Column(header, "factor") if header else None

    def everyone(self) -> Selection:
        return replace(self, table=self.table.everyone())

    def column(self, header: str, factor: bool = False) -> Column:
        """Numbers are read as numbers, unless they are wanted as categories."""
        if factor or not self.table.holds_numbers(header):
            return Column(header, "factor")
        categories = header in self.table and self.table.whole(header).dtype == "category"
        return Column(header, "factor" if categories else "number")

    def subjects(self) -> Subjects:
        table, roles = self.table, self.roles

        def columns(role: str) -> list[pd.Series]:
            """That in the role, and then the others with its usual headers."""
            usual = [name for name in table.usual_columns(role) if name not in roles.values()]
            named = [roles[role]] if role in roles else []
            return [table.whole(name) for name in table.unambiguous(named + usual)]

        sex, site, visit = (next(iter(columns(role)), None) for role in (SEX, SITE, VISIT))
        if ID in roles:
            table[roles[ID]]  # An ID column that is in doubt is refused.
        ids = columns(ID) if ID in roles else []
        typed = next(iter(ids), None)
        other_ids = [column for column in ids[1:] if usual_role(str(column.name)) == ID]
        return Subjects(
            typed,
            other_ids,
            visit,
            None if sex is None else decoded(labels(sex), parse_codes(self.schema.sex_codes)),
            None if site is None else labels(site),
            table.sources,
            table.rows,
        )

    def refuse_patients(self, covariates: Collection[str] = ()) -> None:
        """Unless the user has shown that they know of the groups, by naming their column."""
        columns = [
            name for name in self.table.usual_columns(DIAGNOSIS) if name != self.roles.get(ID)
        ]
        if not {*self.taken, *covariates} & {*columns}:
            for header in columns:
                refuse_patients_in(header, labels(self.table[header]))


def refuse_patients_in(header: str, groups: Labels) -> None:
    """Patients must not become part of the norm by accident."""
    if groups.names[1:] and not all(map(is_healthy, groups.names)):
        sizes = with_counts(groups.names, groups.counts(), 12)
        raise InputError(
            f"The column '{header}' has several groups: {sizes}. A norm is usually of controls "
            "alone. "
            + how(
                f"Choose them with --where {header}=VALUE, or take everyone with --where "
                f"'{header}={EVERY_VALUE}' (where= in Python).",
                "where",
                columns=[header],
            )
        )
    if names_patients("group", groups.names):
        raise InputError(
            f"The column '{header}' says {with_counts(groups.names, groups.counts(), 1)}, and "
            "names no healthy people. If patients were taken as the norm, their findings would "
            "vanish. "
            + how(
                f"Give healthy people, or take these as they are with --where "
                f"'{header}={EVERY_VALUE}' (where= in Python).",
                "where",
                plain="Use other files, or tick those who are healthy.",
                columns=[header],
            )
        )


def role_columns(roles: Mapping[str, str]) -> dict[str, Column]:
    present = (role for role in (AGE, SEX, SITE) if role in roles)
    return {role: Column(roles[role], "age" if role == AGE else "factor") for role in present}


def select_table(
    table: Table,
    schema: Schema,
    where: Where | None = None,
    earlier: Mapping[str, str] | None = None,
    needs_age: bool = True,
    earlier_units: Mapping[str, str | None] | None = None,
) -> Selection:
    """`earlier` are the headers that a model insists on, and `earlier_units` its ages' unit."""
    if not len(table):
        raise InputError("The table has no rows.")
    table, earlier, named = table.view(table.rows, None), earlier or {}, named_roles(schema)
    table.ignored = frozenset(
        name
        for pattern in as_list(schema.ignore)
        for name in matching(pattern, table)
        or [table.require(pattern, "named " + how("in --ignore", "ignore", plain="to be ignored"))]
    )
    weights, related = (
        name and table.require(name, f"named in --{option}")
        for option, name in vars(Weighting.of(schema)).items()
    )
    table.ignored |= {name for name in (weights, related) if name and not usual_role(name)}
    named |= {k: k for k in pairs(schema.set, "--set") if k in named and named[k] is None}
    # A visit column may be in only some of the files that were joined.
    named[VISIT] = schema.visit and table.find(schema.visit)
    roles = find_roles(table, named, earlier)
    if AGE not in roles and (ages := ages_from_birth(table)) is not None:
        table, roles = table.changed(pd.DataFrame({AGE: ages})), roles | {AGE: AGE}
    if needs_age and AGE not in roles:
        raise InputError(
            "The table has no age column"
            + how(
                f"; it has {listing(table.names)}. Name the column with --age (age= in Python), "
                "add the file that has it, or give one age, as in --set age=28.",
                "age",
                plain=", or none that centile knows as one.",
            )
        )
    schema, header = Schema.of(schema), roles.get(AGE)
    guessed = [role for role in (AGE, SEX, SITE) if role in roles and not named[role]]
    if header and not schema.age_unit and unit_in(header):
        # An unusual header's unit counts if the column was found by it, or if a model went by it.
        unit = age_unit_in(header)
        found = AGE in guessed and not usual_role(header) and header != earlier.get(AGE)
        if found or (earlier_units or {}).get(header) == unit:
            schema = replace(schema, age_unit=unit)

    def ages_of(rows: Array) -> Array:
        return _years(Selection(table.view(rows, roles.get(ID)), schema, roles, ()))

    rows, filters = select_rows(table, where, AgeColumn(header, ages_of) if header else None)
    table = table.view(rows, roles.get(ID))
    if weights:
        table = table.view(weighted_rows(table, weights), roles.get(ID))
    for role in guessed:
        if roles[role] in table.evidence and roles[role] != earlier.get(role):
            refuse_unclear(table, role, roles[role])
    return Selection(table, schema, roles, filters, weights, related)


def _years(selection: Selection) -> Array:
    """The ages that rows are chosen by. How they were worked out is told when they are read."""
    table = selection.table
    with muted():
        ages = read_ages(table, selection.roles[AGE], selection.schema, selection.subjects())
    if len(unknown := np.flatnonzero(np.isnan(ages.years))):
        text = f"--where leaves out {counted(len(unknown), 'row')} with no age"
        warn("undated", f"{text}: {table.naming(unknown)}. {ages.undated}".strip())
    return ages.years
