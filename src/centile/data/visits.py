"""Which rows are scans of the same person."""

import re

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import Labels, identifiers, labels
from centile.data.roles import ID, VISIT
from centile.data.table import Table

_BASELINE = re.compile(r"(ses.?)?(bl|sc|base.*|screen.*|pre\D*|before|first|init.*)", re.IGNORECASE)
_SESSION = r"(?i)^(.+?)[_-]ses(?:sion)?(?:[-_]|(?=\d))([a-z0-9]+)(?:[_.].*)?$"
_DAYS = {"d": 1, "w": 7, "m": 30.44, "y": 365.25}
_UNIT = r"d|days?|w|wks?|weeks?|m|mos?|months?|y|yrs?|years?"
_SPAN = re.compile(
    rf"(ses.?)?(?P<before>{_UNIT})?[ _-]?(?P<n>\d+\.?\d*)[ _-]?(?(before)|(?P<after>{_UNIT}))"
)
_ISO_DATE = re.compile(r"\d{4}\D\d\d\D\d\d")


def _sessions(table: Table) -> pd.DataFrame | None:
    """The person and the visit in IDs such as sub-01_ses-2, if there are any."""
    if table.id_column is None or table[table.id_column].dtype.kind in "iuf":
        return None
    ids = table.ids()
    return ids.str.extract(_SESSION) if ids.str.contains("ses", case=False).any() else None


def person_ids(table: Table) -> pd.Index:
    """The IDs; or, where those name scans, what they or another column say of the person."""
    ids, visits = table.ids(), visit_labels(table).codes
    if (sessions := _sessions(table)) is not None and sessions[0].notna().any():
        return pd.Index(sessions[0].where(sessions[0].notna(), ids).to_numpy(), dtype=ids.dtype)
    if table.id_column is not None and visits.max(initial=0) > 0 and ids.is_unique:
        for header in table.unambiguous(table.usual_columns(ID)):
            other = pd.Index(identifiers(table[header]))
            other = other.where(other != "", ids)
            if not other.is_unique and pd.MultiIndex.from_arrays([other, visits]).is_unique:
                return other
    return ids


def person_codes(table: Table, site: str | None) -> Array:
    """A number for each row's person, in the order of their IDs.

    Sites often number their people from 1, so one ID at two sites is two people, unless it is at
    a different visit at each.
    """
    if table.id_column is None:
        return np.arange(len(table))
    ids = person_ids(table)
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
    if header:
        return labels(table[header])
    sessions = _sessions(table)
    return Labels(np.full(len(table), -1), []) if sessions is None else labels(sessions[1])


def _visit_order(table: Table) -> Array:
    """A baseline comes first. The rest go by their labels, or else by the file's order."""
    codes, names = visit_labels(table)
    later = [name.casefold() for name in names if not _BASELINE.fullmatch(name)]
    places = dict(zip(later, _places(later), strict=True))
    return np.array([*(places.get(name.casefold(), -1) for name in names), np.inf])[codes]


def _places(names: list[str]) -> list[float]:
    """From times such as 6m and 1y, dates that start with the year, or labels with one number."""
    spans = [_SPAN.fullmatch(name) for name in names]
    if all(spans):
        return [float(s["n"]) * _DAYS[(s["before"] or s["after"])[0]] for s in spans if s]
    if all(_ISO_DATE.match(name) for name in names):
        return [*np.argsort(np.argsort(names))]
    numbers = [re.findall(r"\d+\.?\d*", name) for name in names]
    return [float(own[0]) if len(own) == 1 else np.inf for own in numbers]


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
    if table.id_column is None or (ids := person_ids(table)).is_unique:
        return np.ones(len(rows), dtype=bool)
    people = person_codes(table, site)
    order = in_visit_order(table, people, ages, rows)
    _, first, visits = np.unique(people[order], return_index=True, return_counts=True)
    draws = pd.util.hash_array(ids[order[first]].to_numpy(dtype=object))
    return np.isin(rows, order[first + (draws % visits.astype(np.uint64)).astype(np.intp)])
