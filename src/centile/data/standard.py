"""A cohort put in order once, so that it can be pooled with others and needs no options again."""

import numpy as np
import pandas as pd

from centile.data.cells import labels, numbers
from centile.data.dataset import make_dataset
from centile.data.elapsed import is_elapsed
from centile.data.headers import ID, VISIT, usual_role
from centile.data.selection import Selection
from centile.data.sexes import in_words, parse_codes, without_stray_codes
from centile.data.table import with_sources
from centile.terms.variables import AGE, SEX, SITE


def standard_table(selection: Selection) -> pd.DataFrame:
    """The chosen rows, with each role under its own name, ages in years and sexes as declared."""
    table, roles = selection.table, selection.roles
    for name in table.origin.conflicts:
        if name in table and name not in table.ignored:
            table[name]  # An ambiguous column is refused, since the saved table could not show it.
    dataset, frame = make_dataset(selection), table.frame()
    columns: dict[str, object] = {role: table[header].array for role, header in roles.items()}
    if AGE in roles and not np.array_equal(
        dataset.ages, numbers(table[roles[AGE]]), equal_nan=True
    ):
        columns[AGE] = dataset.ages
    if SEX in roles and dataset.sex and (selection.schema.sex_codes or in_words(dataset.sex)):
        if codes := parse_codes(selection.schema.sex_codes):
            typed = labels(table[roles[SEX]]).names
            without_stray_codes(roles[SEX], typed, dataset.sex, [*{*codes.values(), "F", "M"}])
        columns[SEX] = dataset.sex.as_column()
    rest = frame.set_axis(table.names, axis=1).drop(
        columns=[*roles.values(), *table.ignored - {*roles.values()}]
    )
    # Such a column would outrank the standard one when the table is read again.
    outranks = [
        n for n in rest if n.casefold() in roles or (usual_role(n) in roles.keys() & {AGE, VISIT})
    ]
    # With one row each, a later command could not tell that the time is in the ages already.
    outranks += filter(is_elapsed, rest if AGE in roles and dataset.names.is_unique else [])
    rest = rest.rename(columns={name: f"unused_{name}" for name in outranks})
    order = [role for role in (ID, VISIT, AGE, SEX, SITE) if role in columns]
    standard = pd.concat([pd.DataFrame(columns, rest.index)[order], rest], axis=1)
    return with_sources(standard, dataset.source)
