"""A table, understood once. Nothing after this looks at a header or an ID again."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.checkpoints import fingerprint
from centile.data.ages import VisitAges, read_ages
from centile.data.cells import Labels, labels, relabelled, row_names
from centile.data.head_size import least_head_size
from centile.data.headers import ID, ROW_INDEX, usual_role
from centile.data.regions import ICV, is_brain_measure, region
from centile.data.roles import NO_COLUMN, role_lines, set_aside
from centile.data.selection import Column, Selection, role_columns
from centile.data.subjects import Subjects, visit_order
from centile.data.table import Table
from centile.data.weighting import families
from centile.errors import listing
from centile.notes import inform, warn
from centile.options import Schema
from centile.terms.variables import AGE, SEX, SITE
from centile.terms.weights import EQUAL, Clustered, Weights


class BlockSource(Protocol):
    """A table's columns, a stack of images, or an array."""

    def read(self, rows: Array, columns: Array) -> Array:
        """A fresh (rows, columns) array in C order, with NaN for missing cells."""


@dataclass(frozen=True)
class InMemory:
    values: Array

    def read(self, rows: Array, columns: Array) -> Array:
        return self.values[np.ix_(rows, columns)]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A row for each scan. Arrays of cells are (rows, measures)."""

    schema: Schema
    """What the user declared."""
    roles: Mapping[str, str]
    """The header of the ID, age, sex and site, for those that the table has."""
    rows: Array
    """Positions in the table as read, in order."""
    subjects: Subjects
    covariates: Mapping[Column, Array | Labels]
    """Ages are in years. Sex codes are as typed, since each model has its own."""
    weight: Array | None
    """Sampling weights, all above zero."""
    carried: pd.DataFrame
    """The columns that are about people and not brains, as typed, to be passed on."""
    measures: tuple[str, ...]
    values: BlockSource
    value_rows: Array
    value_columns: Array
    """Where these rows and measures are in `values`."""
    filters: Sequence[str] = ()
    """The columns that the user chose rows by, or asked to ignore."""
    undated: str = ""
    """Why later visits have no age, if they have none."""
    related: Array | None = None
    """A number that relatives share."""
    least_head: Array | None = None
    """If head size is a covariate, what each row's volumes show that it must exceed."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> Dataset:
        covariates = {
            column: relabelled(*cells.take(rows), True)
            if isinstance(cells, Labels)
            else cells[rows]
            for column, cells in self.covariates.items()
        }
        return replace(
            self,
            rows=self.rows[rows],
            covariates=covariates,
            weight=None if self.weight is None else self.weight[rows],
            related=None if self.related is None else self.related[rows],
            least_head=None if self.least_head is None else self.least_head[rows],
            carried=self.carried.iloc[rows],
            value_rows=self.value_rows[rows],
        )

    def with_values(
        self, measures: Sequence[str], values: BlockSource, columns: Array | None = None
    ) -> Dataset:
        """The same people with other measures. `values` has a row for each."""
        columns = np.arange(len(measures)) if columns is None else columns
        return replace(
            self,
            measures=tuple(measures),
            values=values,
            value_rows=np.arange(len(self)),
            value_columns=columns,
        )

    def of_measures(self, measures: Sequence[str]) -> Dataset:
        if tuple(measures) == self.measures:
            return self
        columns = self.value_columns[[self._positions[name] for name in measures]]
        return replace(self, measures=tuple(measures), value_columns=columns)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: k for k, name in enumerate(self.measures)}

    def block(self, measures: slice = slice(None), rows: Array | slice = slice(None)) -> Array:
        return self.values.read(self.value_rows[rows], self.value_columns[measures])

    def numbers(self, column: Column) -> Array:
        cells = self.covariates[column]
        assert not isinstance(cells, Labels)
        return cells

    def labels(self, column: Column) -> Labels:
        cells = self.covariates[column]
        assert isinstance(cells, Labels)
        return cells

    @cached_property
    def ages(self) -> Array:
        column = role_columns(self.roles).get(AGE)
        return self.numbers(column) if column else np.full(len(self), np.nan)

    @cached_property
    def sex(self) -> Labels | None:
        """In the declared codes. A sex or site that no model is to use is still here."""
        return self.subjects.sex and relabelled(*self.subjects.sex.take(self.rows))

    @cached_property
    def site(self) -> Labels | None:
        return self.subjects.site and relabelled(*self.subjects.site.take(self.rows))

    @property
    def site_declined(self) -> bool:
        """Whether the user asked for site to be left out."""
        return (self.schema.site or "").lower() == NO_COLUMN

    @property
    def source(self) -> Labels:
        """The file that each row came from."""
        return self.subjects.files.take(self.rows)

    @cached_property
    def ids(self) -> pd.Index:
        return self.subjects.ids.take(self.rows)

    @cached_property
    def names(self) -> pd.Index:
        """Of each row's person, where the ID is that of the scan."""
        return self.subjects.names.take(self.rows)

    @cached_property
    def person(self) -> Array:
        """Numbered from 0."""
        return np.unique(self.subjects.person[self.rows], return_inverse=True)[1]

    @cached_property
    def family(self) -> Array:
        """Numbered from 0. Unless relatives are named, each person is a family."""
        related = self.related
        return self.person if related is None else np.unique(related, return_inverse=True)[1]

    def weights(self, rows: Array) -> Weights:
        """What these rows count for, when they are all that is fitted."""
        if self.subjects.one_row_each and self.weight is None and self.related is None:
            return EQUAL
        sampling = np.ones(len(rows)) if self.weight is None else self.weight[rows]
        family = self.family[rows]
        if np.all(sampling == sampling[:1]) and len(np.unique(family)) == len(rows):
            return EQUAL
        return Clustered(self.person[rows], family, sampling)

    @property
    def visit(self) -> Labels:
        return self.subjects.visits.take(self.rows)

    def in_visit_order(self, rows: Array, person: Array | None = None) -> Array:
        """These rows, person by person and from each one's first visit. Those of no age lead."""
        person, ages = self.person if person is None else person, self.ages[rows]
        keys = visit_order(self.visit)[rows], np.nan_to_num(ages, nan=-np.inf), person[rows]
        return rows[np.lexsort(keys)]

    def visit_pairs(self, rows: Array) -> Array:
        """(2, pairs): the earlier and the later row of each pair of successive visits."""
        order = self.in_visit_order(rows[~np.isnan(self.ages[rows])])
        # A visit's further scans are not further visits.
        visit = self.visit.codes[order]
        scans = pd.MultiIndex.from_arrays([self.person[order], self.ages[order], visit])
        order = order[~(scans.duplicated() & ((visit >= 0) | self.subjects.runs[self.rows[order]]))]
        pairs = np.array([order[:-1], order[1:]])
        return pairs[:, self.person[order[:-1]] == self.person[order[1:]]]

    def one_visit_each(self, rows: Array) -> Array:
        """Which of `rows` to keep. The ID picks the visit, as all first visits would be young."""
        if self.subjects.one_row_each:
            return np.ones(len(rows), dtype=bool)
        order = self.in_visit_order(rows)
        _, first, visits = np.unique(self.person[order], return_index=True, return_counts=True)
        draws = pd.util.hash_array(self.names[order[first]].to_numpy(dtype=object))
        return np.isin(rows, order[first + (draws % visits.astype(np.uint64)).astype(np.intp)])

    def row_names(self, rows: Array) -> list[str]:
        return row_names(self.rows[rows], self.ids[rows] if ID in self.roles else None)

    def naming(self, rows: Array) -> str:
        return listing(self.row_names(rows[:6]), total=len(rows))

    def fingerprint(self) -> str:
        """Changes with anything but the values that a fit or its scores depend on."""
        cells: list[object] = [*self.covariates]
        for column in self.covariates.values():
            cells += column if isinstance(column, Labels) else [column]
        people = pd.util.hash_array(self.names.to_numpy(dtype=object)), self.person
        declared = self.schema.sex_codes, self.schema.age_unit, self.roles
        return fingerprint(
            (*cells, *people, visit_order(self.visit), self.weight, self.related, declared)
        )


def make_dataset(
    selection: Selection,
    measures: Sequence[str] = (),
    covariates: Iterable[Column] = (),
    hold_back: Collection[str] = (),
    announce: bool = True,
) -> Dataset:
    """The columns in `hold_back` are not passed on."""
    table, schema, roles = selection.table, selection.schema, selection.roles
    if announce:
        inform("roles", "; ".join(role_lines(table, roles)))
        for name in set_aside(table):
            if name not in roles.values():
                level = warn if usual_role(name) in {SEX, SITE} - {*roles} else inform
                level("roles", f"Set aside '{name}', whose values do not suit its header.")
    subjects = selection.subjects()
    columns = dict.fromkeys([*role_columns(roles).values(), *covariates])
    ages = (
        read_ages(table, roles[AGE], schema, subjects) if AGE in roles else VisitAges(np.zeros(0))
    )
    cells = {c: ages.years if c.kind == "age" else _read(table, c) for c in columns}
    values, related = table.number_columns(measures), None
    if header := selection.related:
        related = families(header, labels(table[header]), subjects.person[table.rows])
    used, unwanted = {column.header for column in columns}, {*measures, *hold_back}
    carried = [n for n in table.names if n not in unwanted and (n in used or _is_about_people(n))]
    return Dataset(
        schema=schema,
        roles=roles,
        rows=table.rows,
        subjects=subjects,
        covariates=cells,
        weight=table.numbers(selection.weights) if selection.weights else None,
        carried=table.as_typed(carried),
        measures=tuple(measures),
        values=values,
        value_rows=np.arange(len(table)),
        value_columns=np.arange(len(measures)),
        filters=(*selection.filters, *sorted(table.ignored)),
        undated=ages.undated,
        related=related,
        least_head=least_head_size(table) if ICV in map(region, used) else None,
    )


def _is_about_people(header: str) -> bool:
    return not (ROW_INDEX.fullmatch(header) or is_brain_measure(header))


def _read(table: Table, column: Column) -> Array | Labels:
    if column.kind == "factor" and column.header.casefold() == "fs_version":
        # The lifespan charts have both custom and Custom.
        return labels(table[column.header], keep_case=True)
    return labels(table[column.header]) if column.kind == "factor" else table.numbers(column.header)
