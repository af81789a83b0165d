"""Choose the reference rows and the measures."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np

from centile.arrays import Array
from centile.data.cells import label, labels
from centile.data.roles import Headers, usual_role
from centile.data.table import Table
from centile.errors import InputError, listing

Where = Mapping[str, object] | Sequence[str] | str

_INDEX_HEADER = re.compile(r"|unnamed:? ?\d*|index|row|level_\d", re.IGNORECASE)


def as_list(names: Sequence[str] | str | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(map(str, names))


def pairs(options: Where | None, option: str) -> dict[str, object]:
    """From a mapping, or from texts like COLUMN=VALUE."""
    if isinstance(options, Mapping):
        return dict(options)
    found: dict[str, list[str]] = defaultdict(list)
    for text in as_list(options):
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"Cannot read {option} '{text}'. Write it as COLUMN=VALUE.")
        found[name.strip()].append(value.removeprefix("="))
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def select_rows(table: Table, where: Where | None) -> Array:
    """The rows that have one of the wanted values in every column named."""
    keep = np.ones(len(table), dtype=bool)
    for name, wanted in pairs(where, "--where").items():
        header = table.headers.require(name, "named in --where")
        cells = labels(table[header])
        known = [name.casefold() for name in cells.names]
        values = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
        if absent := [value for value in values if label(value).casefold() not in known]:
            raise InputError(
                f"No row has {header}={absent[0]}. The column holds {listing(cells.names, 12)}."
            )
        keep &= np.isin(cells.codes, [known.index(label(value).casefold()) for value in values])
    if not keep.any():
        raise InputError("No row meets all the conditions of --where.")
    return np.flatnonzero(keep)


def select_measures(
    table: Table, patterns: Sequence[str] | str | None, taken: Collection[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """The measures, and the columns passed over for each reason."""
    others = [name for name in table.headers.names if name not in taken]
    named: set[str] = set()
    if patterns is not None:
        matched: dict[str, None] = {}
        for pattern in as_list(patterns):
            found = [name for name in matching(pattern, table.headers) if name not in taken]
            if not found:
                header = table.headers.require(pattern, "named as a measure")
                raise InputError(f"'{header}' already has another role, so it is not a measure.")
            named |= set() if is_glob(pattern) else set(found)
            matched |= dict.fromkeys(found)
        others = list(matched)

    measures, passed_over = [], defaultdict(list)
    for name in others:
        if not table.holds_numbers(name):
            if name in named:
                raise InputError(f"The measure '{name}' does not hold numbers.")
            passed_over["not numbers"].append(name)
        elif patterns is None and _INDEX_HEADER.fullmatch(name):
            passed_over["a row index"].append(name or "(no name)")
        elif patterns is None and (role := usual_role(name)):
            passed_over[f"an unused {role} column"].append(name)
        else:
            measures.append(name)
    if not measures:
        raise InputError(
            f"The table has no numeric column to fit; it has {listing(table.headers.names)}."
        )
    return measures, passed_over


def is_glob(pattern: str) -> bool:
    return bool(set(pattern) & set("*?["))


def matching(pattern: str, headers: Headers) -> list[str]:
    """The name itself, or the names that a glob pattern matches in any letter case."""
    if is_glob(pattern) and pattern not in headers:
        return [name for name in headers.names if fnmatchcase(name.casefold(), pattern.casefold())]
    found = headers.find(pattern)
    return [] if found is None else [found]
