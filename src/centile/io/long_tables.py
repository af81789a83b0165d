"""Spread a table with a row for each scan and region into a column for each measure."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import identifiers, labels
from centile.data.headers import ID, ROW_INDEX, plain, usual_role
from centile.data.regions import is_brain_measure, region
from centile.data.table import Origin
from centile.errors import InputError, counted, listing
from centile.messages import how
from centile.notes import inform
from centile.options import Files

# What a column can say of a row's measure, in the order that they take in its name.
SIDE, PLACE, NODE, KIND = range(4)
_HEADERS = {
    SIDE: "hemi|hemisphere|side",
    PLACE: "tract|bundle|pathway|region|brainregion|roi|struct|structure|parcel|nucleus|subfield",
    NODE: "node|segment|point|position|vertex",
    KIND: "measure|measurement|metric|variable|scalar|feature",
}
_KEY = re.compile(f"(?:{'|'.join(f'({w})' for w in _HEADERS.values())})(?:id|name|label|index)?s?")
_OF_SCAN = re.compile(r"(?i)(^|[\W_])(run|acq|date)([\W_]|$)|date$")
_OWN_RESULT = re.compile(r"row|z|z_\w+|centile")
"""Beside `measure`, these mark centile's own results, which are long and stay so."""
_PREDICTED = ["target", "features", "metric"]
"""And these start the tables of a prediction."""
_NAMELESS = ("value", "values", "val", "result")
MAX_COLUMNS = 500
MANY_NAMES = 8
"""This many different words for each scan are regions, whatever their header."""


def spread(table: pd.DataFrame, path: Path, options: Files) -> pd.DataFrame:
    """The table itself, unless it is long."""
    person = _id_column(table, options) if table.shape[1] <= MAX_COLUMNS else None
    if person is None or 1.5 * table[person].nunique() > table[person].count():
        return table
    named = {plain(name) for name in (options.id, options.visit) if name}
    roles = [
        n for n in table if n == person or plain(n) in named or usual_role(n) or _OF_SCAN.search(n)
    ]
    others = [name for name in table if name not in roles and not ROW_INDEX.fullmatch(name)]
    parts = {name: part for name in others if (part := _part(table, name)) is not None}
    if not parts:
        return table
    scan = _groups(table, [person, *_varying(table, roles, _groups(table, [person]))])
    keys = _keys(table, parts, scan)
    if not keys:
        return table
    measure = _groups(table, keys)
    scans, measures = scan.max() + 1, measure.max() + 1
    values = _varying(table, [name for name in others if name not in parts], scan)
    # In a long table scans share their measures, where a label of each scan is its own.
    if not values or measures < 2 or scans * measures >= 2 * len(table):
        return table
    _refuse_repeats(table[[person, *keys, *values]], scan * measures + measure, keys, path)
    # Columns such as a region's number or lobe say the same for everyone.
    of_scans = _varying(table, values, measure)
    values = [n for n in values if n in of_scans or table[n].dtype.kind == "f"] or values

    used = {*keys, *_varying(table, others, scan)}
    carried = [name for name in table if name in roles or (name in others and name not in used)]
    firsts = table[keys].iloc[np.unique(measure, return_index=True)[1]]
    stems = [
        "_".join(filter(None, row))
        for row in zip(*(identifiers(firsts[k]) for k in keys), strict=True)
    ]
    cells = table[values].groupby([scan, measure]).first().unstack()
    cells.columns = [
        stems[k] if plain(name) in _NAMELESS else f"{stems[k]}_{name}" for name, k in cells.columns
    ]
    inform(
        "layout",
        f"{path} has a row for each {listing(keys)} of a scan, and was spread into "
        f"{counted(cells.shape[1], 'column')}, such as '{cells.columns[0]}'.",
    )
    wide = pd.concat([table[carried].groupby(scan).first(), cells], axis=1)
    return Origin.of(table).attached_to(wide.reset_index(drop=True))


def _id_column(table: pd.DataFrame, options: Files) -> str | None:
    """None for centile's own results. An ID under an unusual header comes first."""
    names = [name.lower() for name in table.columns]
    if ("measure" in names and any(map(_OWN_RESULT.fullmatch, names))) or names[:3] == _PREDICTED:
        return None
    found = [name for name in table if options.id and plain(name) == plain(options.id)]
    found += [name for name in table if usual_role(name) == ID]
    first = next((name for name in table if not ROW_INDEX.fullmatch(name)), None)
    if found or first is None or "measure" in names or table[first].dtype.kind == "f":
        return next(iter(found), None)
    return None if usual_role(first) or _part(table, first) is not None else first


def _part(table: pd.DataFrame, name: str) -> int | None:
    """Which part of a measure's name a column could hold, by its header or by its cells."""
    column = table[name]
    if key := _KEY.fullmatch(plain(name)):
        fractions = column.dtype.kind == "f" and column.dropna().mod(1).any()
        return None if fractions else int(key.lastindex or 0) - 1
    if column.dtype.kind != "O":
        return None
    words = [str(word) for word in column.dropna().unique()[:40]]
    if 2 * sum(bool(region(word)) or is_brain_measure(word) for word in words) > len(words):
        return PLACE
    # Visits and dates differ only in their numbers, and a wide table names regions in its header.
    if len({re.sub(r"\d+", "", word) for word in words}) < MANY_NAMES:
        return None
    shared = 2 * column.nunique() <= len(column)
    return PLACE if shared and not any(map(region, table.columns.drop(name))) else None


def _keys(table: pd.DataFrame, parts: dict[str, int], scan: Array) -> list[str]:
    """The columns that tell a scan's rows apart, without those that repeat another."""
    varying = _varying(table, list(parts), scan)
    if not varying:
        return []

    def regions(name: str) -> list[bool]:
        """For each known region in a column, whether it has a side."""
        return [bool(r.side) for word in labels(table[name]).names[:40] if (r := region(word))]

    keys: list[str] = []
    count = 1
    for name in sorted(
        varying, key=lambda n: (parts[n] != PLACE, -len(regions(n)), table[n].dtype.kind != "O")
    ):
        if (more := _groups(table, [*keys, name]).max() + 1) > count:
            keys, count = [*keys, name], more
    # A file of one hemisphere, one tract or one metric still needs that in its names.
    taken = {parts[name] for name in keys} | {SIDE for name in keys if any(regions(name))}
    keys += [
        name
        for name, part in parts.items()
        if part not in taken and _KEY.fullmatch(plain(name)) and table[name].nunique() == 1
    ]
    return sorted(keys, key=parts.__getitem__)


def _groups(table: pd.DataFrame, columns: list[str]) -> Array:
    return table.groupby(columns, sort=False, dropna=False).ngroup().to_numpy()


def _varying(table: pd.DataFrame, columns: list[str], groups: Array) -> list[str]:
    counts = table[columns].groupby(groups).nunique()
    return [name for name in columns if counts[name].max() > 1]


def _refuse_repeats(table: pd.DataFrame, cell: Array, keys: list[str], path: Path) -> None:
    repeated = pd.Index(cell).duplicated(keep=False)
    distinct = table[repeated].set_axis(range(table.shape[1]), axis=1).assign(cell=cell[repeated])
    distinct = distinct.drop_duplicates()
    if len(clashes := distinct[distinct["cell"].duplicated()]):
        person, *measure = clashes.iloc[0, : 1 + len(keys)]
        raise InputError(
            f"{path} has a row for each {listing(keys)} of a scan, but {person} has different rows "
            f"for {listing(map(str, measure))}. Name the visit column"
            + how(" with --visit (visit= in Python)", "visit", choices=map(str, table.columns))
            + ", or give one row for each scan and one column for each measure."
        )
