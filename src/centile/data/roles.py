"""Give each role its column. Every command chooses here, and so all choose alike."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from centile.data.cells import holds_numbers, labels, numbers
from centile.data.evidence import Strength
from centile.data.headers import ID, PER_YEAR, age_unit_in, meaning, usual_role
from centile.data.regions import region
from centile.data.table import Table
from centile.errors import InputError, listing
from centile.messages import how
from centile.options import Schema
from centile.terms.variables import AGE, SEX, SITE

NO_COLUMN = "none"
ROLES = (ID, AGE, SEX, SITE)


def named_roles(schema: Schema) -> dict[str, str | None]:
    return {role: getattr(schema, role) for role in ROLES}


def find_roles(
    table: Table, named: Mapping[str, str | None], earlier: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Each role's column: the one named, the one that a model insists on, or the likeliest."""
    earlier = earlier or {}
    roles = {
        role: table.require(name, f"named as {role}")
        for role, name in named.items()
        if name is not None and (name.lower() != NO_COLUMN or name in table)
    }
    for role in (role for role, name in named.items() if name is None):
        before = [earlier[role]] if role in earlier and earlier[role] in table else []
        choices = [*before, *_best_first(table, role)]
        if role in earlier and not choices:
            choices = table.by_meaning.get(meaning(earlier[role]), [])
        if role == AGE:  # If its cells are not ages, reading them will say why.
            choices = [*choices, *(name for name in set_aside(table) if usual_role(name) == AGE)]
        if found := [h for h in choices if h not in roles.values() and h not in table.ignored]:
            roles[role] = found[0]
    guessed = (
        ID in named
        and named[ID] is None
        and roles.get(ID) not in (earlier.get(ID, ""), *table.usual_headers)
    )
    free = table.names and table.names[0] not in {*roles.values(), *table.ignored}
    if guessed and free and _starts_with_labels(table):
        roles[ID] = table.names[0]
    return roles


def _best_first(table: Table, role: str) -> list[str]:
    """Of sites under unusual headers, the finest tells the most scanners apart."""
    found = table.usual_columns(role)
    if role == SITE and found and table.evidence[found[0]][1] > Strength.USUAL:
        found.sort(key=lambda name: -table.whole(name).nunique())
    return found


def set_aside(table: Table) -> list[str]:
    """Columns whose header is a role's, and whose values are not."""
    return [name for name in table.usual_headers if name not in table.evidence]


def refuse_unclear(table: Table, role: str, header: str) -> None:
    """Nothing ranks two unusual headers, so they must say the same."""
    strength = table.evidence[header][1]
    rivals = [name for name in table.usual_columns(role) if table.evidence[name][1] == strength]
    if strength > Strength.USUAL and not all(_agree(table, role, header, name) for name in rivals):
        raise InputError(
            f"The {role} could be in any of {listing(rivals)}, and they differ. "
            + how(f"Name the right one with --{role} ({role}= in Python).", role, columns=rivals)
        )


def _agree(table: Table, role: str, header: str, rival: str) -> bool:
    if role == AGE:
        a, b = (numbers(table[name]) / PER_YEAR[age_unit_in(name)] for name in (header, rival))
        return bool(np.mean(np.abs(a - b) > 1) < 0.05)
    cells = pd.DataFrame({k: labels(table[name]).codes for k, name in enumerate((header, rival))})
    cells = cells[(cells >= 0).all(axis=1)]
    # Nearly everyone's rival value follows from the chosen one.
    return bool(cells.value_counts().groupby(level=0).max().sum() >= 0.95 * len(cells))


def _starts_with_labels(table: Table) -> bool:
    first = table.whole(table.names[0])
    if first.dtype.kind != "O" or region(table.names[0]) or first.nunique() <= first.count() / 3:
        return False
    return not (holds_numbers(first) and np.nansum(numbers(first) % 1))


def role_lines(table: Table, roles: Mapping[str, str]) -> list[str]:
    """With the other columns that could have had each role."""
    lines = []
    for role, header in (dict.fromkeys(ROLES, "no column") | {**roles}).items():
        others = [name for name in table.usual_columns(role) if name not in roles.values()]
        rather = f" (not {listing(others, 3)})" if others and role != ID else ""
        lines.append(f"{'ID' if role == ID else role.title()}: {header}{rather}")
    return lines
