"""Which rows are scans of the same person."""

import re

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import Labels, labels
from centile.data.roles import VISIT
from centile.data.table import Table

_BASELINE = re.compile(r"(ses.?)?(bl|sc|base.*|screen.*|pre\D*|before|first|init.*)", re.IGNORECASE)


def person_codes(table: Table, site: str | None) -> Array:
    """A number for each row's person, in the order of their IDs.

    Sites often number their people from 1, so one ID at two sites is two people, unless it is at
    a different visit at each.
    """
    if table.id_column is None:
        return np.arange(len(table))
    ids = table.ids()
    codes = pd.factorize(ids, sort=True)[0]
    codes = np.where(ids == "", len(codes) + np.arange(len(codes)), codes)
    if site is not None and not ids.is_unique:
        sites = labels(table[site]).codes + 1
        places = pd.DataFrame({"id": codes, "visit": visit_labels(table).codes, "site": sites})
        shared = places.groupby(["id", "visit"])["site"].transform("nunique") > 1
        codes = codes * (sites.max() + 1) + sites * np.isin(codes, codes[shared])
    return np.unique(codes, return_inverse=True)[1]


def visit_labels(table: Table) -> Labels:
    header = next((name for name in table.usual_columns(VISIT) if name != table.id_column), None)
    return labels(table[header]) if header else Labels(np.full(len(table), -1), [])


def _visit_order(table: Table) -> Array:
    """A baseline comes first, and labels go by their number. The rest keep the file's order."""

    def place(name: str) -> float:
        number = re.search(r"\d+\.?\d*", name)
        return -1 if _BASELINE.fullmatch(name) else float(number[0]) if number else np.inf

    codes, names = visit_labels(table)
    return np.array([*map(place, names), np.inf])[codes]


def in_visit_order(table: Table, people: Array, ages: Array, rows: Array) -> Array:
    """These rows, person by person and from each one's first visit."""
    return rows[np.lexsort((_visit_order(table)[rows], ages[rows], people[rows]))]


def visit_pairs(table: Table, people: Array, ages: Array, rows: Array) -> tuple[Array, Array]:
    """The earlier and the later row of each pair of successive visits."""
    order = in_visit_order(table, people, ages, rows[~np.isnan(ages[rows])])
    same = people[order[:-1]] == people[order[1:]]
    return order[:-1][same], order[1:][same]


def one_visit_each(table: Table, site: str | None, ages: Array, rows: Array) -> Array:
    """Which of `rows` to keep. The ID picks the visit, since all first visits would be young."""
    if table.id_column is None or table[table.id_column].is_unique:
        return np.ones(len(rows), dtype=bool)
    people = person_codes(table, site)
    order = in_visit_order(table, people, ages, rows)
    _, first, visits = np.unique(people[order], return_index=True, return_counts=True)
    draws = pd.util.hash_array(table.ids(order[first]).to_numpy(dtype=object))
    return np.isin(rows, order[first + (draws % visits.astype(np.uint64)).astype(np.intp)])
