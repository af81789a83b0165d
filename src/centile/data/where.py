"""Conditions such as CDR<0.5, and settings such as site=Oslo. They are parsed, and never run."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from centile.arrays import Array
from centile.data.cells import NUMBER, label, labels
from centile.data.table import Table
from centile.errors import InputError, listing
from centile.messages import how
from centile.notes import warn
from centile.options import Where, as_list
from centile.terms.variables import AGE

EVERY_VALUE = "*"
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SIGN = re.compile(r"[<>!=]=|[<>=]")


class AgeColumn(NamedTuple):
    header: str
    years: Callable[[Array], Array]
    """The age at the visit, for some rows."""


def pairs(given: Where | None, option: str) -> dict[str, object]:
    """From a mapping, or from texts like COLUMN=VALUE."""
    if isinstance(given, Mapping):
        return dict(given)
    found: dict[str, list[str]] = defaultdict(list)
    for text in as_list(given):
        name, equals, value = text.partition("=")
        if not equals or not name.strip() or name.endswith(("!", "<", ">")):
            raise InputError(f"Cannot read {option} '{text}'. Write it as COLUMN=VALUE.")
        found[name.strip()].append(value.removeprefix("="))
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def with_settings(table: Table, settings: Where | None) -> Table:
    """Every row gets these values, in place of any that the columns had."""
    columns = {}
    for name, value in pairs(settings, "--set").items():
        if not pd.api.types.is_scalar(value):
            raise InputError(f"--set gives '{name}' one value, not {value}.")
        number = isinstance(value, str) and re.fullmatch(NUMBER, value.strip())
        columns[table.find(name) or name] = pd.to_numeric(value) if number else value
    if not columns:
        return table
    changed = table.changed(pd.DataFrame(columns, range(len(table))))
    for name in columns:
        changed.origin.conflicts.pop(name, None)
    return changed


def select_rows(
    table: Table, where: Where | None, ages: AgeColumn | None
) -> tuple[Array, list[str]]:
    """The rows that meet every condition, and the columns that they were chosen by."""
    wanted: dict[tuple[str, str], list[object]] = defaultdict(list)
    age_limits = []
    for name, sign, value in _conditions(table, where):
        if ages and sign in _COMPARISONS and _means_age(table, name, ages.header):
            age_limits.append((sign, _limit(name, sign, value)))
            continue
        header = table.require(
            name, "named " + how("in --where", "where", plain="to choose rows by")
        )
        wanted[header, sign] += list(value) if isinstance(value, list | tuple | set) else [value]
    keep, headers = np.ones(len(table), dtype=bool), []
    for (header, sign), values in wanted.items():
        if sign in _COMPARISONS:
            for value in values:
                keep &= _compared(table, header, sign, value)
        else:
            marked, absent = _among(table, header, values, sign)
            keep &= marked if sign == "=" else ~marked
            if sign == "!=" and (absent or values == [""]):
                # Leaving out blanks, or a mistyped value, is not knowing of the column's groups.
                continue
        headers.append(header)
    # Ages come last, so that those of the rows that are already out can stop nothing.
    if ages and age_limits and keep.any():
        years = ages.years(np.flatnonzero(keep))
        keep[keep.copy()] = np.all([_COMPARISONS[sign](years, x) for sign, x in age_limits], axis=0)
        headers.append(ages.header)
    if not keep.any():
        raise InputError(
            "No row meets all the conditions" + how(" of --where.", "where", plain=".")
        )
    return np.flatnonzero(keep), headers


def _conditions(table: Table, where: Where | None) -> Iterator[tuple[str, str, object]]:
    if isinstance(where, Mapping):
        yield from ((name, "=", value) for name, value in where.items())
        return
    for text in as_list(where):
        signs = [sign for sign in _SIGN.finditer(text) if text[: sign.start()].strip()]
        if not signs:
            raise InputError(
                f"Cannot read --where '{text}'. Write it as COLUMN=VALUE, or with !=, <, <=, > or "
                ">=, in quotes."
            )
        # A header such as 'Sex (1=M)' has a sign of its own.
        sign = next((s for s in signs[::-1] if text[: s.start()].strip() in table), signs[0])
        yield text[: sign.start()].strip(), sign[0].replace("==", "="), text[sign.end() :].strip()


def _means_age(table: Table, name: str, header: str) -> bool:
    """As in a formula, the name of the role stands for it, unless another column has that name."""
    return name.casefold() == AGE and table.find(name) in (None, header)


def _compared(table: Table, header: str, sign: str, value: object) -> Array:
    """A blank cell meets no comparison."""
    limit = _limit(header, sign, value, table.holds_numbers(header))
    return _COMPARISONS[sign](table.numbers(header), limit)


def _limit(header: str, sign: str, value: object, of_numbers: bool = True) -> float:
    if not re.fullmatch(NUMBER, str(value)) or not of_numbers:
        raise InputError(
            f"--where {header}{sign}{value} needs numbers on both sides. Give each condition as a "
            "--where of its own."
        )
    return float(str(value))


def _among(table: Table, header: str, values: list[object], sign: str) -> tuple[Array, bool]:
    """Which rows have one of the values, and whether any value is in no row."""

    def key(value: object) -> str:
        text = "" if value is None else label(value).casefold()
        return repr(float(text)) if "." in text and re.fullmatch(NUMBER, text) else text

    # Leaving out blanks is also the way past cells that files disagree on.
    blanks_out = sign == "!=" and values == [""] and header in table.unambiguous([header])
    cells = labels(table.whole(header) if blanks_out and header in table else table[header])
    codes = {key(name): code for code, name in enumerate(cells.names)} | {"": -1}
    items: list[object] = []
    for value in values:
        items += value.split(",") if isinstance(value, str) and key(value) not in codes else [value]
    if EVERY_VALUE in items:
        return (cells.codes >= 0) | (sign == "="), False
    if absent := [item for item in items if key(item) not in codes]:
        text = f"No row has {header}={absent[0]}. The column holds {listing(cells.names, 12)}."
        if sign == "=":
            raise InputError(text)
        warn("assumed", text)
    return np.isin(cells.codes, [codes.get(key(item), -2) for item in items]), bool(absent)
